// Keeps a call in order with the streams of the libraries whose GPU arrays it takes, so that it
// acts as if it had been queued on each of them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory_resource>
#include <vector>

#include "dlpack.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::python {

// Asks Python where the library of an array queues its work.
class StreamFinder {
 public:
  // Nothing if the library does not say.
  std::optional<std::uintptr_t> find(py::handle object, int gpu);

 private:
  py::object stream_of_;  // empty until the first call
};

class ForeignStreams {
 public:
  explicit ForeignStreams(std::pmr::memory_resource* memory = std::pmr::get_default_resource())
      : named_(memory) {}

  // `array` was read from `object`, and lies on the GPU of the call. It needs the GIL.
  void add(StreamFinder& finder, py::handle object, const ImportedArray& array);

  // What `work` queues runs after all that the streams hold now, and before all that they get
  // later, even if it throws. So a library may free or reuse an array as soon as this returns.
  void run(Device& device, const auto& work) const {
    if (named_.empty() && !has_unnamed_ && !has_managed_) return work();
    run_in_order(device, work);
  }

 private:
  void run_in_order(Device& device, const std::function<void()>& work) const;

  std::pmr::vector<std::uintptr_t> named_;  // without the one that our own work goes to
  bool has_unnamed_ = false;
  bool has_managed_ = false;
};

}  // namespace taichi_lite::python
