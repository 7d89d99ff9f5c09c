#include <algorithm>
#include <vector>

#include "taichi_lite/runtime/cpu/thread_copies.h"
#include "testing.h"

namespace taichi_lite::cpu {
namespace {

constexpr int threads = 3;
constexpr std::int64_t large =
    (1 << 18) + 77;  // elements, in a copy whose touched pieces are tracked

struct Copies {
  // Each thread combines `value` into an element of its own and into the last. The rest must stay.
  // Returns the bytes that were merged.
  std::int64_t launch(Reduction reduction, std::int64_t count, float value, bool dense = true) {
    std::vector<float>& cells = count >= large ? many : few;
    cells.assign(static_cast<std::size_t>(count), 2);
    const ReductionTarget target{
        reinterpret_cast<std::byte*>(cells.data() + 1), -1, count, 1, DType::f32, reduction, dense};
    copies.describe({.count = 1 << 30, .target_count = 1, .targets = &target});
    copies.plan(threads, threads);
    copies.reserve();
    std::vector<float> expected = cells;
    const auto update = [&](float& cell) {
      cell = reduction == Reduction::add ? cell + value : cell * value;
    };
    for (int thread = 0; thread < threads; ++thread) {
      float* const copy = reinterpret_cast<float*>(copies.enter(thread)[0]) - 1;
      for (const std::int64_t at : {thread * count / threads, count - 1}) {
        update(copy[at]);
        update(expected[static_cast<std::size_t>(at)]);
      }
    }
    const std::int64_t merged = copies.merge(0, 0, count / 5) + copies.merge(0, count / 5, count);
    CHECK(std::ranges::equal(cells, expected));
    return merged;
  }

  ThreadCopies copies{threads};
  std::vector<float> many;
  std::vector<float> few;
};

}  // namespace

TEST_CASE_METHOD(Copies, "a large copy is merged and filled again only where it was touched") {
  const bool dense = GENERATE(true, false);
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    CHECK(launch(Reduction::add, large, value, dense) <= 4 * 4096);
    launch(Reduction::mul, 10, value);
  }
  CHECK(copies.filled_bytes() <= (threads - 1) * ((4 * large) + (4 * 4096)));
}

TEST_CASE_METHOD(Copies, "a large copy is filled again after another has used its memory") {
  for (int round = 0; round < 2; ++round) {
    launch(Reduction::add, large, 3);
    launch(Reduction::mul, large, 3);
    launch(Reduction::add, large, 3);
    launch(Reduction::mul, large / 2, 3);
    launch(Reduction::add, large, 3);
    launch(Reduction::add, 2 * large, 3);
  }
}

}  // namespace taichi_lite::cpu
