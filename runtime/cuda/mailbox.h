// The host's side of the Mailbox: what one launch printed, and the check that it failed.
#pragma once

#include <cstdint>
#include <vector>

#include "taichi_lite/runtime/cuda/driver.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::cuda {

class Mail {
 public:
  // For both of these, the context is current and no other launch is using the mailbox.
  static void clear(const Driver& driver, DeviceAddress mailbox);
  // Waits for the launch.
  static Mail collect(const Driver& driver, DeviceAddress mailbox);

  // Hands the output to the sink, then throws the failure if there is one.
  void deliver(const Signature& signature, const PrintSink& sink) const;

 private:
  std::vector<Bits> prints_;
  std::vector<Bits> failure_;  // empty if no check failed
  bool dropped_output_ = false;
};

}  // namespace taichi_lite::cuda
