#include <cstddef>
#include <vector>

#include "dsl_testing.h"

namespace {

using Int = ti::Value<int>;
using Format = ti::quant::Format;
using Pair = ti::Vector<float, 2>;

TEST_CASE("bitpacked fields share a word and spare each other", "[dsl][quant]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto word = tree.dense({4}).bitpacked(32, {-2});
  const auto hits = word.place<int>("hits", Format::integer(9));
  const auto velocity = word.place<Pair>("velocity", Format::floating(5, 9), true);
  velocity.write({-1}, Pair{100.F, 0.3F});
  jit.compile(ti::Kernel("count", [&](ti::Builder& k) {
    k.parallel_for(400, [&](const Int& i) { k.buffer(hits)[(i % 4) - 2] -= 1; });
  }))();
  CHECK(hits.to_vector() == std::vector(4, -100));
  CHECK(velocity.read({-1}) == Pair{100.F, 0.5F});
  CHECK_THROWS_AS(ti::Tree(jit.device()).bitpacked(8).place<int>("wide", Format::integer(9)),
                  ti::Error);
}

TEST_CASE("a loop over a sparse quant array visits the elements of active words", "[dsl][quant]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto bits = tree.pointer({4}).quant_array<int>("bits", Format::integer(1, false), {8}, 8);
  bits.write({17}, 1);
  jit.compile(ti::Kernel("invert", [&](ti::Builder& k) {
    const auto cells = k.buffer(bits);
    k.parallel_for(cells, [&](const Int& i) { cells[i] = 1 - cells[i]; });
  }))();
  std::vector expected(32, 0);
  for (std::size_t i = 16; i < 24; ++i) expected[i] = i == 17 ? 0 : 1;
  CHECK(bits.to_vector() == expected);
}

}  // namespace
