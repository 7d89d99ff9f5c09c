#include <cstdint>
#include <numeric>
#include <vector>

#include "dsl_testing.h"

namespace {

TEST_CASE("a block reverses its part of an array through shared memory", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<float> x, ti::Buffer<int> odd) {
    const auto body = [&](ti::Value<int> i) {
      const ti::Thread thread(k);
      const auto pad = thread.shared_array<float, 2>({4, 16});
      const auto t = thread.index();
      pad(t / 16, t % 16) = x[i];
      odd[thread.global_index()] = thread.count_in_block(t % 2 == 1);
      x[i] = pad(pad.extent(0) - 1 - (t / 16), 15 - (t % 16));
      thread.sync_block();
      thread.fence();
    };
    k.parallel_for(x, body, {.block_size = 64});
  });
  std::vector<float> x(192);
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<int> odd(192);
  run(x, odd);
  for (int i = 0; i < 192; ++i) CHECK(x[i] == static_cast<float>(i ^ 63));
  CHECK(odd == std::vector(192, 32));
}

TEST_CASE("the threads of a warp exchange and combine their values", "[dsl]") {
  using Wide = std::int64_t;
  const auto run = compiled([](ti::Builder& k, ti::Buffer<Wide> out) {
    k.parallel_for(40, [&](ti::Value<int> i) {
      const ti::Thread thread(k);
      out[6 * i] = thread.shuffle(i, thread.lane() ^ 1);
      out[(6 * i) + 1] = thread.reduce(i, ti::Reduction::max);
      out[(6 * i) + 2] = thread.inclusive_scan(2, ti::Reduction::add);
      out[(6 * i) + 3] = thread.exclusive_scan(2, ti::Reduction::add);
      thread.sync_warp();
      out[(6 * i) + 4] = thread.ballot(i % 32 < 3);
      out[(6 * i) + 5] = thread.match(i / 2);
    });
  });
  std::vector<Wide> out(240);
  run(out);
  std::vector<Wide> expected;
  for (Wide i = 0; i < 40; ++i) {
    expected.insert(expected.end(), {i ^ 1, i < 32 ? 31 : 39, (i % 32 * 2) + 2, i % 32 * 2, 7,
                                     Wide{3} << (i % 32 / 2 * 2)});
  }
  CHECK(out == expected);
}

}  // namespace
