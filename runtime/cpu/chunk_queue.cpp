#include "taichi_lite/runtime/cpu/chunk_queue.h"

#include <algorithm>

namespace taichi_lite::cpu {
namespace {

// The pool orders a deal before its cursors, and the chunks' work before the next deal.
constexpr auto relaxed = std::memory_order_relaxed;
// A share has fewer than 2^63 chunks, so no mark wraps.
constexpr std::uint64_t largest_origin = std::uint64_t{1} << 62;

int groups_of(int threads) { return ((threads - 1) / ChunkQueue::group_size) + 1; }

}  // namespace

ChunkQueue::ChunkQueue(int threads)
    : shares_(static_cast<std::size_t>(threads)),
      emptied_(static_cast<std::size_t>(groups_of(threads))) {}

void ChunkQueue::deal(Chunk range, std::int64_t size, int width) {
  ++deal_;
  origin_ += static_cast<std::uint64_t>(chunks_each_) + 1;
  if (origin_ > largest_origin) {
    origin_ = 0;
    for (Share& share : shares_) share.mark.store(0, relaxed);
  }
  const std::int64_t chunks = ((range.end - range.begin - 1) / size) + 1;
  range_ = range;
  size_ = size;
  chunks_each_ = chunks / width;
  longer_shares_ = static_cast<int>(chunks % width);
  width_ = width;
  groups_ = groups_of(width);
}

std::optional<ChunkQueue::Chunk> ChunkQueue::take_from(int share) {
  std::atomic<std::uint64_t>& mark = shares_[static_cast<std::size_t>(share)].mark;
  const std::int64_t length = chunks_each_ + (share < longer_shares_ ? 1 : 0);
  // Only reading an empty share keeps its line from bouncing between cores.
  for (std::uint64_t seen = mark.load(relaxed);;) {
    const std::uint64_t next = std::max(seen, origin_);
    const auto taken = static_cast<std::int64_t>(next - origin_);
    if (taken >= length) return std::nullopt;
    if (!mark.compare_exchange_weak(seen, next + 1, relaxed)) continue;
    const std::int64_t number = (share * chunks_each_) + std::min(share, longer_shares_) + taken;
    const std::int64_t begin = range_.begin + (number * size_);
    return Chunk{begin, begin + std::min(size_, range_.end - begin)};
  }
}

ChunkQueue::Cursor::Cursor(ChunkQueue& queue, int thread)
    : queue_(queue),
      seat_(thread % group_size),
      group_(thread / group_size),
      groups_left_(queue.groups_) {}

std::optional<ChunkQueue::Chunk> ChunkQueue::Cursor::take() {
  for (; groups_left_ > 0; --groups_left_, group_ = (group_ + 1) % queue_.groups_, tried_ = 0) {
    std::atomic<std::uint64_t>& emptied = queue_.emptied_[static_cast<std::size_t>(group_)];
    const auto is_known_empty = [&] { return emptied.load(relaxed) == queue_.deal_; };
    const int first = group_ * group_size;
    const int members = std::min(group_size, queue_.width_ - first);
    for (; tried_ < members && !is_known_empty(); ++tried_, ++misses_) {
      if (const auto chunk = queue_.take_from(first + ((seat_ + tried_) % members))) return chunk;
    }
    if (queue_.groups_ > 1 && !is_known_empty()) emptied.store(queue_.deal_, relaxed);
  }
  return std::nullopt;
}

}  // namespace taichi_lite::cpu
