// Puts our work, which all goes to the legacy default stream, in order with other streams'.
#pragma once

#include <mutex>

#include "taichi_lite/runtime/cuda/context.h"

namespace taichi_lite::cuda {

// Any thread may use it. The GPU does the waiting, so the host goes on. Only where the driver has
// no events for a whole context does the host wait, in the two functions for all streams.
class StreamOrder {
 public:
  explicit StreamOrder(const Context& context) : context_(context) {}
  StreamOrder(const StreamOrder&) = delete;
  StreamOrder& operator=(const StreamOrder&) = delete;
  ~StreamOrder();

  // What is queued on `second` from now on runs after what is on `first` now.
  void chain(StreamHandle first, StreamHandle second);
  // Our later work runs after all that is queued now, on any stream.
  void follow_all();
  // The later work of every stream runs after ours.
  void precede_all();

 private:
  EventHandle event();

  const Context& context_;
  std::mutex mutex_;  // keeps each recording of the event together with the wait for it
  // A wait is for the recording that was the last when it was queued, so one event serves all.
  EventHandle event_ = nullptr;
};

}  // namespace taichi_lite::cuda
