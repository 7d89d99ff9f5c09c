#include <numeric>
#include <vector>

#include "dsl_testing.h"

TEST_CASE("plain updates of shared variables lose nothing", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<double> x) {
    auto scratch = k.variable(0.0);
    auto sum = k.variable(0.0);
    auto product = k.variable(1.0);
    k.parallel_for(x, [&](ti::Value<int> i) {
      scratch = x[i] + ti::cast<double>(i);
      sum = sum + scratch;
      product *= x[i];
      x[i] = scratch;
    });
    return ti::make_vector(sum, product);
  });
  std::vector x(64, 2.0);
  const auto totals = run(x);
  CHECK(totals[0] == 128 + (63 * 32));
  CHECK(totals[1] == 0x1p64);
  for (int i = 0; i < 64; ++i) CHECK(x[i] == 2 + i);
}

TEST_CASE("one thread runs the iterations in order", "[dsl]") {
  const ti::Kernel count("count", [](ti::Builder& k, ti::Buffer<int> x) {
    k.parallel_for(ti::range(1, x.size()), [&](ti::Value<int> i) { x[i] = x[i - 1] + 1; });
  });
  std::vector<int> x(1000);
  std::vector<int> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  ti::Jit(ti::Arch::x64, {.max_threads = 1}).compile(count)(x);
  CHECK(x == expected);
}

TEST_CASE("fast math leaves whole results whole", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Value<float> width, ti::Buffer<int> out) {
    k.parallel_for(out, [&](ti::Value<int> i) {
      const auto power = ti::cast<float>(k.constant(1) << i);
      out[i] = ti::cast<int>(ti::log2(power)) + ti::cast<int>(ti::cast<float>(41 * i) / width);
    });
  });
  std::vector<int> out(31);
  run(41.0F, out);
  for (int i = 0; i < 31; ++i) CHECK(out[i] == 2 * i);
}
