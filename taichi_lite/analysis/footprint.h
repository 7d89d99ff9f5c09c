// How much memory a task's reduction targets and local buffers occupy.
#pragma once

#include <cstdint>
#include <optional>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

struct Span {
  std::int64_t first = 0;  // in scalars from the target's address
  std::int64_t count = 0;
  bool dense = true;  // nothing else lies within it
};

// For a contiguous array, this is the span of one element.
Span span_of(const ir::Kernel& kernel, const ir::CopiedTarget& target);

// The position in `Task::copied` of the target of an `update`.
int copied_target_of(const ir::Task& task, const ir::Node& update);

// Whether the code can tell where the memory behind a physical access's pointer ends.
bool has_known_end(const ir::Kernel& kernel, Variant variant, const ir::Node& access);

// The position there of a target that is private exactly when one thread runs the loop.
std::optional<int> in_place_target(const ir::Task& task);

// Whether the code keeps frames of recursive calls.
bool uses_call_stack(const ir::Kernel& kernel, const ir::Region& region);

// The size of one lane's local buffers, without the call stack. Throws an Error of kind `limit` if
// it exceeds the limit.
std::int64_t local_bytes(const ir::Kernel& kernel, const ir::Task& task, std::int64_t limit);

}  // namespace taichi_lite::analysis
