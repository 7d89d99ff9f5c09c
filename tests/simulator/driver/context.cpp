#include "driver/context.h"

#include "driver/settings.h"

namespace simulator {
namespace {

// What the first size takes is not counted, like the rest of a fresh context.
std::uint64_t memory_for_stack(std::uint64_t bytes) {
  return (std::max(bytes, Context::first_stack_bytes) - Context::first_stack_bytes) *
         settings::multiprocessors() * settings::threads_per_multiprocessor;
}

}  // namespace

Context::Context(int device) : device(device), random(settings::seed()), memory(device) {}

std::uint64_t Context::free_bytes() const {
  const std::uint64_t total = settings::memory_bytes();
  return total - std::min(total, memory.bytes_in_use() + memory_for_stack(stack_bytes_));
}

void Context::resize_stack(std::uint64_t bytes) {
  if (memory_for_stack(bytes) > free_bytes() + memory_for_stack(stack_bytes_)) {
    throw Failure(Status::out_of_memory, "");
  }
  stack_bytes_ = bytes;
}

void Context::reset() {
  streams.reset();
  instances.clear();
  graphs.clear();
  modules.clear();
  events.clear();
  memory.free_all();
  stack_bytes_ = first_stack_bytes;
}

}  // namespace simulator
