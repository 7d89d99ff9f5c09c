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

std::int64_t committed_count(const ReductionTarget& target, const PageReservation& column) {
  return (column.committed() / byte_size(target.dtype)) - target.first;
}

// Gives the identity to the elements of a copy that started as zeros and still are, since the span
// may hold other data there. Gives false, and touches nothing, if that is all of them.
bool neutralize_zeros(const ReductionTarget& target, std::byte* start, std::int64_t count) {
  const std::int64_t size = byte_size(target.dtype);
  const auto are_zeros = [](std::span<const std::byte> bytes) {
    return std::ranges::all_of(bytes, [](std::byte each) { return each == std::byte{0}; });
  };
  if (are_zeros({start, start + (count * size)})) return false;
  const Bits neutral = identity(target.reduction, target.dtype);
  for (std::byte* at = start; at < start + (count * size); at += size) {
    if (are_zeros({at, at + size})) std::memcpy(at, &neutral, static_cast<std::size_t>(size));
  }
  return true;
}

}  // namespace

ThreadCopies::ThreadCopies(int threads) : threads_(static_cast<std::size_t>(threads)) {}

double ThreadCopies::plan(const ParallelLoop& loop, int width,
                          std::span<PageReservation* const> growing) {
  targets_.assign(loop.targets, loop.targets + loop.target_count);
  growing_.assign(growing.begin(), growing.end());
  growing_.resize(targets_.size());
  width_ = static_cast<std::size_t>(width);
  offsets_.assign(targets_.size(), not_copied);
  bytes_ = 0;
  const std::int64_t allowance = memory_limit / (width - 1);
  double cycles = 0;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    ReductionTarget& target = targets_[index];
    if (growing_[index] != nullptr) target.count = committed_count(target, *growing_[index]);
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
    if (growing_[index] == nullptr) bytes_ = offset + (target.count * size);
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
  for (Thread& thread : std::span(threads_).first(width_)) {
    if (thread.bases.size() < targets_.size()) thread.bases.resize(targets_.size());
    thread.entered = false;
  }
  try {
    provide_memory();
    provide_spares();
  } catch (const Error&) {
    std::ranges::fill(offsets_, not_copied);
  }
}

// Targets of different types or reductions may lie in one column, and each needs its own copies.
void ThreadCopies::provide_spares() {
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    PageReservation* const column = growing_[index];
    if (column == nullptr || offsets_[index] == not_copied) continue;
    const auto earlier =
        static_cast<std::size_t>(std::ranges::count(std::span(growing_).first(index), column));
    for (std::size_t thread = 1; thread < width_; ++thread) {
      threads_[thread].bases[index] = column->spare((earlier * threads_.size()) + thread);
    }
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
    } else if (growing_[index] != nullptr) {
      fill_with_identity(target, first_element(target, self.bases[index]));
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

std::int64_t ThreadCopies::merged_count(std::size_t target) const {
  const PageReservation* const column = growing_[target];
  return column == nullptr ? targets_[target].count : committed_count(targets_[target], *column);
}

void ThreadCopies::merge(std::size_t target, std::int64_t begin, std::int64_t end) const {
  const ReductionTarget& into = targets_[target];
  const auto element = [&](std::byte* base, std::int64_t number) {
    return first_element(into, base) + (number * byte_size(into.dtype));
  };
  const std::int64_t gained = std::clamp(into.count, begin, end);
  for (const Thread& worker : workers()) {
    if (!worker.entered) continue;
    std::byte* const copy = worker.bases[target];
    const std::int64_t last =
        neutralize_zeros(into, element(copy, gained), end - gained) ? end : gained;
    combine_into(into.reduction, into.dtype, element(into.base, begin), element(copy, begin),
                 last - begin, into.dense);
  }
}

}  // namespace taichi_lite::cpu
