#include "taichi_lite/runtime/cpu/thread_copies.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "taichi_lite/runtime/cpu/waiting.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cpu {
namespace {

// Cycles beyond those of a plain update, for a locked instruction on a line that others also want.
constexpr double atomic_cycles = 24;
// The cache misses with which a copy starts and ends. They matter only beside one update a chunk.
constexpr double copy_miss_cycles = 2000;
// A copy of this size leaves its core's own cache, so that filling it takes the memory's time.
constexpr std::int64_t large_copy_bytes = std::int64_t{1} << 20;
// Large copies start no earlier in a thread's memory, so that other loops' small ones spare them.
constexpr std::int64_t small_copies_bytes = std::int64_t{64} << 10;
// About this many cores use up a socket's memory bandwidth.
constexpr double memory_bound_threads = 16;
// The unit in which copies are filled and passed over. It stays in the first-level cache.
constexpr std::int64_t piece_bytes = 4096;

std::int64_t bytes_of(const ReductionTarget& target) {
  return target.count * byte_size(target.dtype);
}

bool is_large(const ReductionTarget& target) {
  return target.count >= large_copy_bytes / byte_size(target.dtype);
}

// Cycles to fill one element of a copy and later merge it.
double copy_cycles(const ReductionTarget& target) {
  if (is_half(target.dtype)) return 6;
  return target.dense ? 0.5 * byte_size(target.dtype) : 4;
}

// The cycles by which copies delay a loop's end.
double copying_time(const ReductionTarget& target, double width) {
  const double sharers = is_large(target) ? std::min(width, memory_bound_threads) : width;
  return (target.updates == 0 ? copy_miss_cycles : 0) +
         (copy_cycles(target) * static_cast<double>(target.count) * (width - 1) / sharers);
}

// The same for atomics, of which each cache line serves one at a time.
double atomics_time(const ReductionTarget& target, double width, double iterations, double chunks) {
  if (target.updates == 0) return atomic_cycles * chunks;
  const double lines =
      std::ceil(static_cast<double>(target.count) * byte_size(target.dtype) / cache_line);
  return atomic_cycles * iterations * static_cast<double>(target.updates) /
         (target.count > 0 ? std::min(width, lines) : width);
}

std::byte* first_element(const ReductionTarget& target, std::byte* base) {
  return base + (target.first * byte_size(target.dtype));
}

void fill_with_identity(const ReductionTarget& target, std::byte* start, std::int64_t bytes) {
  const std::int64_t size = byte_size(target.dtype);
  const Bits neutral = identity(target.reduction, target.dtype);
  std::memcpy(start, &neutral, static_cast<std::size_t>(size));
  for (std::int64_t filled = size; filled < bytes;) {
    const std::int64_t more = std::min({filled, piece_bytes, bytes - filled});
    std::memcpy(start + filled, start, static_cast<std::size_t>(more));
    filled += more;
  }
}

using Piece = std::array<std::byte, piece_bytes>;

Piece neutral_piece(const ReductionTarget& target) {
  Piece piece;
  fill_with_identity(target, piece.data(), piece_bytes);
  return piece;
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

// A large copy, and after it a flag for each of its pieces that the last merge found touched.
class TrackedCopy {
 public:
  TrackedCopy(const ReductionTarget& target, std::byte* base)
      : target_(target), start_(first_element(target, base)), bytes_(bytes_of(target)) {}

  // What follows the copy's own bytes.
  static std::int64_t extra_bytes(const ReductionTarget& target) {
    return cache_line + (bytes_of(target) / piece_bytes) + 1;
  }

  void touch_all() const { std::fill_n(flags(), (bytes_ / piece_bytes) + 1, 1); }

  // Gives the identity to the touched pieces, and returns their bytes.
  [[nodiscard]] std::int64_t reset() const {
    const Piece neutral = neutral_piece(target_);
    std::int64_t filled = 0;
    for (std::int64_t at = 0; at < bytes_; at += piece_bytes) {
      if (std::exchange(flags()[at / piece_bytes], 0) == 0) continue;
      const std::int64_t length = std::min(piece_bytes, bytes_ - at);
      std::copy_n(neutral.begin(), length, start_ + at);
      filled += length;
    }
    return filled;
  }

  // Combines what is touched of bytes [begin, end) into the target, and returns how many that is.
  [[nodiscard]] std::int64_t merge(std::int64_t begin, std::int64_t end,
                                   const Piece& neutral) const {
    std::int64_t merged = 0;
    for (std::int64_t at = begin, length = 0; at < end; at += length) {
      length = std::min(piece_bytes - (at % piece_bytes), end - at);
      if (std::memcmp(start_ + at, neutral.data(), static_cast<std::size_t>(length)) == 0) continue;
      combine_into(target_.reduction, target_.dtype, first_element(target_, target_.base) + at,
                   start_ + at, length / byte_size(target_.dtype), target_.dense);
      // Two threads may each merge a part of one piece.
      std::atomic_ref(flags()[at / piece_bytes]).store(1, std::memory_order_relaxed);
      merged += length;
    }
    return merged;
  }

 private:
  [[nodiscard]] std::uint8_t* flags() const {
    return reinterpret_cast<std::uint8_t*>(start_ + bytes_ + cache_line);
  }

  const ReductionTarget& target_;
  std::byte* start_;
  std::int64_t bytes_;
};

}  // namespace

ThreadCopies::ThreadCopies(int threads) : threads_(static_cast<std::size_t>(threads)) {}

void ThreadCopies::describe(const ParallelLoop& loop, std::span<PageReservation* const> growing) {
  targets_.assign(loop.targets, loop.targets + loop.target_count);
  growing_.assign(growing.begin(), growing.end());
  growing_.resize(targets_.size());
  iterations_ = loop.count;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    ReductionTarget& target = targets_[index];
    if (growing_[index] != nullptr) target.count = committed_count(target, *growing_[index]);
  }
}

double ThreadCopies::plan(int width, std::int64_t chunks) {
  width_ = static_cast<std::size_t>(width);
  offsets_.assign(targets_.size(), not_copied);
  bytes_ = 0;
  const std::int64_t allowance = memory_limit / (width - 1);
  double cycles = 0;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    const ReductionTarget& target = targets_[index];
    const std::int64_t size = byte_size(target.dtype);
    const double with_atomics =
        atomics_time(target, width, static_cast<double>(iterations_), static_cast<double>(chunks));
    const double with_copies = copying_time(target, width);
    // A copy sits in its cache lines as the target does, so aligned accesses stay aligned.
    const auto skew = static_cast<std::int64_t>(
        reinterpret_cast<std::uintptr_t>(first_element(target, target.base)) % cache_line);
    const std::int64_t start = is_tracked(index) ? std::max(bytes_, small_copies_bytes) : bytes_;
    const std::int64_t offset = (((start / cache_line) + 2) * cache_line) + skew;
    if (target.count <= 0 || with_copies > with_atomics ||
        target.count > (allowance - offset) / size) {
      cycles += with_atomics;
      continue;
    }
    cycles += with_copies;
    offsets_[index] = offset;
    if (growing_[index] == nullptr) bytes_ = end_of(index);
  }
  return cycles;
}

bool ThreadCopies::is_tracked(std::size_t target) const {
  return growing_[target] == nullptr && is_large(targets_[target]);
}

std::int64_t ThreadCopies::end_of(std::size_t target) const {
  const ReductionTarget& original = targets_[target];
  return offsets_[target] + bytes_of(original) +
         (is_tracked(target) ? TrackedCopy::extra_bytes(original) : 0);
}

void ThreadCopies::provide_memory() {
  if (width_ <= provided_.threads && bytes_ <= provided_.bytes) return;
  provided_.threads = 0;
  const auto size_of = [](const Thread& thread) {
    return thread.memory ? thread.memory->bytes() : 0;
  };
  std::int64_t total = 0;
  for (std::size_t thread = 1; thread < threads_.size(); ++thread) {
    total += std::max(size_of(threads_[thread]), thread < width_ ? bytes_ : 0);
  }
  for (std::size_t thread = 1; thread < threads_.size(); ++thread) {
    Thread& worker = threads_[thread];
    const bool is_short = thread < width_ && size_of(worker) < bytes_;
    if (total <= memory_limit && !is_short) continue;
    worker.memory.reset();
    worker.tracked.clear();
    if (thread < width_) worker.memory = allocator_.allocate(bytes_);
  }
  provided_.threads = width_;
  provided_.bytes = size_of(*std::ranges::min_element(workers(), {}, size_of));
}

void ThreadCopies::reserve() {
  if (targets_.empty()) return;
  ++launch_;
  if (generation_ != fork_generation()) {
    // Another thread of the parent may have been between using its copies and merging them.
    for (Thread& thread : threads_) thread.tracked.clear();
    generation_ = fork_generation();
  }
  if (provided_.targets < targets_.size()) {
    for (Thread& thread : threads_) {
      // The spare room keeps two threads' bases out of one cache line.
      thread.bases.resize(targets_.size() + (cache_line / sizeof(std::byte*)));
      thread.tracked.reserve(2 * targets_.size());
    }
    null_bases_.resize(targets_.size());
    provided_.targets = targets_.size();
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

bool ThreadCopies::Thread::occupy(const Extent& extent, bool keeps) {
  if (std::ranges::find(tracked, extent) != tracked.end()) return true;
  std::erase_if(tracked, [&](const Extent& other) {
    return other.begin < extent.end && extent.begin < other.end;
  });
  // A worker must not throw, so the list does not grow here.
  if (keeps && tracked.size() < tracked.capacity()) tracked.push_back(extent);
  return false;
}

void ThreadCopies::prepare_copy(Thread& thread, std::size_t target) const {
  const ReductionTarget& original = targets_[target];
  std::byte*& base = thread.bases[target];
  if (growing_[target] == nullptr) {
    const Extent extent{offsets_[target], end_of(target), original.dtype, original.reduction};
    base = thread.memory->address() + extent.begin - (original.first * byte_size(original.dtype));
    const bool is_as_merged = thread.occupy(extent, is_tracked(target));
    if (is_tracked(target)) {
      const TrackedCopy copy(original, base);
      if (!is_as_merged) copy.touch_all();
      thread.filled_bytes += copy.reset();
      return;
    }
  }
  fill_with_identity(original, first_element(original, base), bytes_of(original));
  thread.filled_bytes += bytes_of(original);
}

std::byte* const* ThreadCopies::enter(int thread) {
  Thread& self = threads_[static_cast<std::size_t>(thread)];
  self.entered = launch_;
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    if (offsets_[index] == not_copied) {
      self.bases[index] = nullptr;
    } else if (thread == 0) {
      self.bases[index] = targets_[index].base;
    } else {
      prepare_copy(self, index);
    }
  }
  return self.bases.data();
}

std::byte* const* ThreadCopies::shared_bases() const {
  const bool copies = std::ranges::count(offsets_, not_copied) < std::ssize(offsets_);
  return copies ? nullptr : null_bases_.data();
}

std::byte* const* ThreadCopies::in_place(const ParallelLoop& loop) {
  std::vector<std::byte*>& bases = threads_[0].bases;
  const auto count = static_cast<std::size_t>(loop.target_count);
  if (bases.size() < count) bases.resize(count);
  for (std::size_t index = 0; index < count; ++index) bases[index] = loop.targets[index].base;
  return bases.data();
}

bool ThreadCopies::needs_merge(std::size_t target) const {
  return offsets_[target] != not_copied &&
         std::ranges::find(workers(), launch_, &Thread::entered) != workers().end();
}

std::int64_t ThreadCopies::merged_count(std::size_t target) const {
  const PageReservation* const column = growing_[target];
  return column == nullptr ? targets_[target].count : committed_count(targets_[target], *column);
}

std::int64_t ThreadCopies::merge(std::size_t target, std::int64_t begin, std::int64_t end) const {
  const ReductionTarget& into = targets_[target];
  const std::int64_t size = byte_size(into.dtype);
  const auto element = [&](std::byte* base, std::int64_t number) {
    return first_element(into, base) + (number * size);
  };
  std::int64_t merged = 0;
  if (is_tracked(target)) {
    const Piece neutral = neutral_piece(into);
    for (const Thread& worker : workers()) {
      if (worker.entered != launch_) continue;
      merged += TrackedCopy(into, worker.bases[target]).merge(begin * size, end * size, neutral);
    }
    return merged;
  }
  const std::int64_t gained = std::clamp(into.count, begin, end);
  for (const Thread& worker : workers()) {
    if (worker.entered != launch_) continue;
    std::byte* const copy = worker.bases[target];
    const std::int64_t last =
        neutralize_zeros(into, element(copy, gained), end - gained) ? end : gained;
    combine_into(into.reduction, into.dtype, element(into.base, begin), element(copy, begin),
                 last - begin, into.dense);
    merged += (last - begin) * size;
  }
  return merged;
}

std::int64_t ThreadCopies::filled_bytes() const {
  return std::transform_reduce(threads_.begin(), threads_.end(), std::int64_t{0}, std::plus(),
                               [](const Thread& thread) { return thread.filled_bytes; });
}

}  // namespace taichi_lite::cpu
