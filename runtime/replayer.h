// Runs a list of launches again and again, for a device that can start many as one.
#pragma once

#include <cstddef>
#include <span>

#include "taichi_lite/runtime/device.h"

namespace taichi_lite {

struct BoundLaunch {
  Executable* code = nullptr;
  std::span<const Slot> arguments;
};

// Any thread may use it.
class Replayer {
 public:
  Replayer() = default;
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  virtual ~Replayer() = default;

  // Has the effect of launching `steps[number]` for each number in `order`, which is the same in
  // every call. Any step's code and arguments may differ from those of the last call.
  virtual void launch(std::span<const BoundLaunch> steps, std::span<const std::size_t> order,
                      std::span<Slot> results) = 0;
};

}  // namespace taichi_lite
