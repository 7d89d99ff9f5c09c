#include "taichi_lite/runtime/cpu/thread_copies.h"

#include <algorithm>
#include <cstring>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cpu {
namespace {

// Cycles beyond those of a plain update, for a locked instruction on a line that others also want.
constexpr double atomic_cycles = 24;

// Cycles to fill one element of a copy and later merge it.
double copy_cycles(const ReductionTarget& target) {
  if (is_half(target.dtype)) return 6;
  return target.dense ? 0.5 * byte_size(target.dtype) : 4;
}

std::byte* first_element(const ReductionTarget& target, std::byte* base) {
  return base + (target.first * byte_size(target.dtype));
}

void fill_with_identity(const ReductionTarget& target, std::byte* start) {
  constexpr std::int64_t pattern_bytes = 4096;  // stays in the first-level cache
  const std::int64_t size = byte_size(target.dtype);
  const std::int64_t bytes = target.count * size;
  const Bits neutral = identity(target.reduction, target.dtype);
  std::memcpy(start, &neutral, static_cast<std::size_t>(size));
  for (std::int64_t filled = size; filled < bytes;) {
    const std::int64_t more = std::min({filled, pattern_bytes, bytes - filled});
    std::memcpy(start + filled, start, static_cast<std::size_t>(more));
    filled += more;
  }
}

}  // namespace

ThreadCopies::ThreadCopies(int threads) : threads_(static_cast<std::size_t>(threads)) {}

double ThreadCopies::plan(const ParallelLoop& loop, int width) {
  targets_ = {loop.targets, static_cast<std::size_t>(loop.target_count)};
  width_ = static_cast<std::size_t>(width);
  offsets_.assign(targets_.size(), not_copied);
  bytes_ = 0;
  const std::int64_t allowance = memory_limit / (width - 1);
  double cycles = 0;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    const ReductionTarget& target = targets_[index];
    const std::int64_t size = byte_size(target.dtype);
    const double with_atomics =
        atomic_cycles * static_cast<double>(loop.count) * static_cast<double>(target.updates);
    const double with_copies =
        copy_cycles(target) * static_cast<double>(target.count) * (width - 1);
    // A copy sits in its cache lines as the target does, so aligned accesses stay aligned.
    const auto skew = static_cast<std::int64_t>(
        reinterpret_cast<std::uintptr_t>(first_element(target, target.base)) % cache_line);
    const std::int64_t offset = (((bytes_ / cache_line) + 2) * cache_line) + skew;
    if (target.count <= 0 || with_copies > with_atomics ||
        target.count > (allowance - offset) / size) {
      cycles += with_atomics;
      continue;
    }
    cycles += with_copies;
    offsets_[index] = offset;
    bytes_ = offset + (target.count * size);
  }
  return cycles;
}

void ThreadCopies::provide_memory() {
  const auto size_of = [](const Thread& thread) {
    return thread.memory ? thread.memory->bytes() : 0;
  };
  const auto is_short = [&](const Thread& thread) { return size_of(thread) < bytes_; };
  if (std::ranges::none_of(workers(), is_short)) return;
  std::int64_t total = 0;
  for (std::size_t thread = 1; thread < threads_.size(); ++thread) {
    total += std::max(size_of(threads_[thread]), thread < width_ ? bytes_ : 0);
  }
  for (std::size_t thread = 1; thread < threads_.size(); ++thread) {
    Thread& worker = threads_[thread];
    if (total > memory_limit) worker.memory.reset();
    if (thread < width_ && is_short(worker)) worker.memory = allocator_.allocate(bytes_);
  }
}

void ThreadCopies::reserve() {
  if (targets_.empty()) return;
  try {
    provide_memory();
  } catch (const Error&) {
    std::ranges::fill(offsets_, not_copied);
  }
  for (Thread& thread : std::span(threads_).first(width_)) {
    if (thread.bases.size() < targets_.size()) thread.bases.resize(targets_.size());
    thread.entered = false;
  }
}

std::byte* const* ThreadCopies::enter(int thread) {
  if (targets_.empty()) return nullptr;
  Thread& self = threads_[static_cast<std::size_t>(thread)];
  self.entered = true;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    const ReductionTarget& target = targets_[index];
    if (offsets_[index] == not_copied) {
      self.bases[index] = nullptr;
    } else if (thread == 0) {
      self.bases[index] = target.base;
    } else {
      std::byte* const start = self.memory->address() + offsets_[index];
      fill_with_identity(target, start);
      self.bases[index] = start - (target.first * byte_size(target.dtype));
    }
  }
  return self.bases.data();
}

std::byte* const* ThreadCopies::in_place(const ParallelLoop& loop) {
  std::vector<std::byte*>& bases = threads_[0].bases;
  const auto count = static_cast<std::size_t>(loop.target_count);
  if (bases.size() < count) bases.resize(count);
  for (std::size_t index = 0; index < count; ++index) bases[index] = loop.targets[index].base;
  return bases.data();
}

bool ThreadCopies::needs_merge(std::size_t target) const {
  return offsets_[target] != not_copied && std::ranges::any_of(workers(), &Thread::entered);
}

void ThreadCopies::merge(std::size_t target, std::int64_t begin, std::int64_t end) const {
  const ReductionTarget& into = targets_[target];
  const std::int64_t skipped = begin * byte_size(into.dtype);
  for (const Thread& worker : workers()) {
    if (!worker.entered) continue;
    combine_into(into.reduction, into.dtype, first_element(into, into.base) + skipped,
                 first_element(into, worker.bases[target]) + skipped, end - begin, into.dense);
  }
}

}  // namespace taichi_lite::cpu
