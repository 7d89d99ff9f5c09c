#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "dsl_testing.h"
#include "taichi_lite/ops/algorithms.h"

namespace {

using Integers = std::vector<int>;
using ti::DType;

TEST_CASE("a sort is stable, on a device's arrays and the host's together", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const ti::Algorithms algorithms(jit);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp)
  std::vector<double> unsorted(3000);
  for (double& key : unsorted) key = static_cast<double>(random() % 99) - 50;
  Integers expected(unsorted.size());
  std::iota(expected.begin(), expected.end(), 0);
  Integers places = expected;
  std::ranges::stable_sort(expected, {}, [&](int place) { return unsorted.at(place); });

  ti::Array<double> keys(jit.device(), {3000});
  ti::Array<int> order(jit.device(), {3000});
  keys.copy_from(unsorted);
  algorithms.argsort(keys, order);
  CHECK(order.to_vector() == expected);
  CHECK(keys.to_vector() == unsorted);
  algorithms.sort(keys, places);
  CHECK(places == expected);
  CHECK(std::ranges::is_sorted(keys.to_vector()));
}

TEST_CASE("vectors and strided views move with their keys", "[dsl]") {
  const ti::Algorithms algorithms{ti::Jit(tested_arch())};
  Integers pairs = {3, 30, 1, 10, 2, 20};
  std::vector<ti::Vector<float, 2>> points = {{3, -3}, {1, -1}, {2, -2}};
  const ti::ArrayView keys{pairs.data(), DType::i32, {3}, {2}};
  algorithms.sort(keys, points, ti::ArrayView{pairs.data(), DType::i32, {3, 2}});
  CHECK(pairs == Integers{1, 10, 2, 20, 3, 30});
  CHECK((points[0][1] == -1 && points[1][1] == -2 && points[2][1] == -3));
}

TEST_CASE("a prefix sum goes to another array or to its own", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const ti::Algorithms algorithms(jit);
  const std::vector<std::uint8_t> counts = {200, 100, 7};
  ti::Array<int> sums(jit.device(), {3});
  algorithms.prefix_sum(counts, sums, ti::Sum::exclusive);
  CHECK(sums.to_vector() == Integers{0, 200, 300});
  algorithms.prefix_sum(sums, sums);
  CHECK(sums.to_vector() == Integers{0, 200, 500});
}

TEST_CASE("arrays that do not suit an algorithm are refused, and stay as they are", "[dsl]") {
  const ti::Algorithms algorithms{ti::Jit(tested_arch())};
  Integers keys = {2, 1};
  Integers longer(3);
  const Integers fixed = {2, 1};
  std::vector<float> floats(2);
  ti::Array<int> foreign(ti::Jit(ti::Arch::x64).device(), {2});
  CHECK_THROWS_WITH(algorithms.sort(keys, longer), contains("values must have length 2"));
  CHECK_THROWS_WITH(algorithms.sort(keys, fixed), contains("values is read-only"));
  CHECK_THROWS_WITH(algorithms.sort(keys, foreign), contains("values is on another device"));
  CHECK_THROWS_WITH(algorithms.sort(keys, ti::ArrayView{longer.data(), DType::i32, {2}, {0}}),
                    contains("share memory"));
  CHECK_THROWS_WITH(algorithms.argsort(keys, floats), contains("i32 or i64"));
  CHECK_THROWS_WITH(algorithms.prefix_sum(floats, keys), contains("cannot be stored as i32"));
  CHECK(keys == fixed);
}

TEST_CASE("a graph that repeats its algorithms has their temporaries once", "[dsl]") {
  const ti::GraphArray keys{"keys", DType::i32};
  const ti::GraphArray order{"order", DType::i32};
  ti::Graph graph("ranks");
  ti::dispatch_argsort(graph, tested_arch(), keys, order);
  ti::dispatch_sort(graph, tested_arch(), keys, {{"points", DType::f32, ti::Shape::vector(2)}});
  ti::dispatch_prefix_sum(graph, tested_arch(), order, keys);
  const std::size_t temporaries = graph.outline().temporaries.size();
  graph.append(graph);
  CHECK(graph.outline().temporaries.size() == temporaries);
  CHECK(graph.outline().arguments == std::vector<std::string>{"keys", "order", "points"});
  CHECK_THROWS_WITH(ti::dispatch_sort(graph, tested_arch(), {"keys", DType::f32}),
                    contains("uses 'keys' as a 1-D array of i32"));

  const auto run = ti::Jit(tested_arch()).compile(graph);
  Integers given = {5, 9, 1};
  Integers places(3);
  std::vector<ti::Vector<float, 2>> points = {{5, 0}, {9, 0}, {1, 0}};
  run({{"keys", ti::view_of(given)},
       {"order", ti::view_of(places)},
       {"points", ti::view_of(points)}});
  // The first round leaves the keys 2, 2, 3.
  CHECK(given == Integers{0, 1, 3});
  CHECK((points[0][0] == 1 && points[1][0] == 5 && points[2][0] == 9));
  CHECK_THROWS_WITH(run({{"keys", ti::view_of(given)},
                         {"order", ti::view_of(given)},
                         {"points", ti::view_of(points)}}),
                    contains("overlaps 'order'"));
}

TEST_CASE("steps that were made for the other backend give the same answers", "[dsl]") {
  const ti::Arch other = tested_arch() == ti::Arch::x64 ? ti::Arch::cuda : ti::Arch::x64;
  const ti::GraphArray keys{"keys", DType::i32};
  ti::Graph graph("steps");
  ti::dispatch_sort(graph, other, keys);
  ti::dispatch_prefix_sum(graph, other, keys, keys);
  Integers given(40'000);
  std::iota(given.rbegin(), given.rend(), 0);
  Integers expected(given.rbegin(), given.rend());
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  ti::Jit(tested_arch()).compile(graph)({{"keys", ti::view_of(given)}});
  CHECK(given == expected);
}

TEST_CASE("a graph's own temporary has the extents of the array that it is like", "[dsl]") {
  const ti::Kernel flip("flip",
                        [](ti::Builder& k, ti::Buffer<const int, 2> from, ti::Buffer<int, 2> to) {
                          k.parallel_for(to, [&](ti::Value<int> i, ti::Value<int> j) {
                            to(i, j) = 10 * from(from.extent(0) - 1 - i, j);
                          });
                        });
  ti::Graph graph("twice");
  graph.add_temporary("between", "x");
  graph.dispatch(flip, {"x", "between"});
  graph.dispatch(flip, {"between", "x"});
  CHECK_THROWS_WITH(graph.add_temporary("x", "between"), contains("already uses 'x'"));
  CHECK_THROWS_WITH(graph.add_temporary("between", "x", {.extra = 1}), contains("already uses"));
  Integers x = {1, 2, 3, 4, 5, 6};
  ti::Jit(tested_arch()).compile(graph)({{"x", ti::ArrayView{x.data(), DType::i32, {2, 3}}}});
  CHECK(x == Integers{100, 200, 300, 400, 500, 600});
}

}  // namespace
