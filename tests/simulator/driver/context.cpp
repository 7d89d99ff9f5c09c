#include "driver/context.h"

#include <cstdio>

#include "driver/settings.h"

namespace simulator {

Context::Context(int device) : device(device), random(settings::seed()), memory(device) {}

std::uint64_t Context::enqueue(std::function<void()> work) {
  constexpr std::size_t queue_depth = 256;
  if (queue_.size() == queue_depth) wait_for(finished_ + 1);
  queue_.push_back(std::move(work));
  return finished_ + queue_.size();
}

void Context::run_next() {
  const std::function<void()> work = std::move(queue_.front());
  queue_.pop_front();
  ++finished_;
  if (fault_ != Status::success) return;
  try {
    work();
  } catch (const Failure& failure) {
    std::fprintf(stderr, "PTX simulator: %s\n", failure.what());
    fault_ = failure.status;
  }
}

void Context::wait_for(std::uint64_t ticket) {
  while (finished_ < ticket) run_next();
  check_for_fault();
}

bool Context::poll(std::optional<std::uint64_t> ticket) {
  if (finished_ >= ticket.value_or(finished_ + queue_.size())) return true;
  wait_for(finished_ + 1);
  return false;
}

void Context::check_for_fault() const {
  if (fault_ != Status::success) throw Failure(fault_, "");
}

void Context::check_stream(const Stream* stream) {
  // Null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD name default streams.
  if (reinterpret_cast<std::uintptr_t>(stream) > 2) find_handle(streams, stream);
}

std::uint64_t Context::free_bytes() const {
  const std::uint64_t total = settings::memory_bytes();
  return total - std::min(total, memory.bytes_in_use());
}

void Context::reset() {
  while (!queue_.empty()) run_next();
  modules.clear();
  streams.clear();
  events.clear();
  memory.free_all();
}

}  // namespace simulator
