// Counts what the scheduler's work on a loop comes to on 2 to 128 cores, on any machine.
//
// The runtime's own plan, queue and copies are used, and one real thread plays every worker in
// turn, a chunk at a time. The counts are those of a loop's second launch.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>

#include "taichi_lite/runtime/cpu/chunk_queue.h"
#include "taichi_lite/runtime/cpu/loop_plan.h"
#include "taichi_lite/runtime/cpu/thread_copies.h"

namespace taichi_lite::cpu {
namespace {

// A loop that adds into an array of f32, or into none.
struct Example {
  const char* title;
  std::int64_t iterations;
  std::int64_t cycles;  // of one iteration
  std::int64_t elements;
  std::int64_t updates;  // as in `ReductionTarget`
  bool is_local;         // each iteration adds at its own place in the array, not all over it
};

constexpr Example examples[] = {
    {"A map of 2^24 elements", 1 << 24, 1, 0, 0, false},
    {"A sum of 2^22 elements", 1 << 22, 1, 1, 0, false},
    {"A histogram of 2^24 values in 4,096 bins", 1 << 24, 4, 4096, 1, false},
    {"2^20 sorted particles onto a grid of 4 MB", 1 << 20, 200, 1'000'000, 27, true},
    {"2^21 springs onto 12 MiB of forces", 1 << 21, 40, 3 << 20, 6, true}};

struct Counts {
  int threads = 1;
  std::int64_t chunks = 0;
  int misses = 0;  // looks at an empty share
  std::int64_t atomics = 0;
  std::int64_t filled_bytes = 0;
  std::int64_t read_bytes = 0;
  std::int64_t merged_bytes = 0;
  int merging_threads = 0;
};

class Rehearsal {
 public:
  Rehearsal(const Example& example, int cores)
      : example_(example),
        capacity_{cores, cores},
        array_(static_cast<std::size_t>(example.elements)),
        queue_(cores),
        copies_(cores) {}

  Counts launch() {
    auto* const base = reinterpret_cast<std::byte*>(array_.data());
    const ReductionTarget target{
        base, 0, example_.elements, example_.updates, DType::f32, Reduction::add, true};
    const ParallelLoop loop{.count = example_.iterations,
                            .step = 16,
                            .cost = 16 * example_.cycles,
                            .target_count = array_.empty() ? 0 : 1,
                            .targets = &target};
    const Split split = plan_loop(loop, capacity_, copies_);
    Counts counts{.threads = split.width, .filled_bytes = -copies_.filled_bytes()};
    if (split.width > 1) run_in_turns(split, counts);
    counts.filled_bytes += copies_.filled_bytes();
    return counts;
  }

 private:
  void run_in_turns(Split split, Counts& counts) {
    copies_.reserve();
    queue_.deal({0, example_.iterations}, split.chunk, split.width);
    std::vector<ChunkQueue::Cursor> cursors;
    std::vector<std::byte* const*> bases;
    for (int thread = 0; thread < split.width; ++thread) {
      cursors.emplace_back(queue_, thread);
      bases.push_back(copies_.enter(thread));
    }
    for (std::int64_t before = -1; before != counts.chunks;) {
      before = counts.chunks;
      for (std::size_t thread = 0; thread < cursors.size(); ++thread) {
        const auto chunk = cursors[thread].take();
        if (!chunk) continue;
        ++counts.chunks;
        if (!array_.empty()) counts.atomics += add(*chunk, bases[thread][0]);
      }
    }
    for (const ChunkQueue::Cursor& cursor : cursors) counts.misses += cursor.misses();
    if (array_.empty() || !copies_.needs_merge(0)) return;
    counts.read_bytes = (split.width - 1) * example_.elements * byte_size(DType::f32);
    counts.merged_bytes = copies_.merge(0, 0, example_.elements);
    counts.merging_threads =
        plan_merge(example_.elements, DType::f32, split.width, capacity_).width;
  }

  // Returns the atomics that the chunk needs.
  std::int64_t add(ChunkQueue::Chunk chunk, std::byte* copy) const {
    if (copy == nullptr) {
      return std::max<std::int64_t>((chunk.end - chunk.begin) * example_.updates, 1);
    }
    if (!example_.is_local) chunk = {0, example_.iterations};
    const auto place = [&](std::int64_t iteration) {
      return reinterpret_cast<float*>(copy) + (iteration * example_.elements / example_.iterations);
    };
    std::fill(place(chunk.begin), place(chunk.end), 1.0F);
    return 0;
  }

  const Example& example_;
  Capacity capacity_;
  std::vector<float> array_;
  ChunkQueue queue_;
  ThreadCopies copies_;
};

void report(const Example& example) {
  std::printf("\n%s\n%6s%9s%8s%14s%10s%12s%10s%12s%9s\n", example.title, "cores", "threads",
              "chunks", "empty shares", "atomics", "KiB filled", "KiB read", "KiB merged",
              "mergers");
  const auto kibibytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / 1024; };
  for (int cores = 2; cores <= 128; cores *= 2) {
    Rehearsal rehearsal(example, cores);
    rehearsal.launch();
    const Counts counts = rehearsal.launch();
    std::printf("%6d%9d%8ld%14d%10ld%12.1f%10.1f%12.1f%9d\n", cores, counts.threads, counts.chunks,
                counts.misses, counts.atomics, kibibytes(counts.filled_bytes),
                kibibytes(counts.read_bytes), kibibytes(counts.merged_bytes),
                counts.merging_threads);
  }
}

}  // namespace
}  // namespace taichi_lite::cpu

int main() {
  for (const auto& example : taichi_lite::cpu::examples) taichi_lite::cpu::report(example);
}
