#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <tuple>
#include <vector>

#include "damage.h"
#include "dsl_testing.h"
#include "taichi_lite/runtime/module/module.h"

namespace {

using Ints = std::vector<int>;
using Int = ti::Value<int>;
using Pair = ti::Vector<int, 2>;

// Traces the function, and runs it once with no arguments.
template <typename Body>
auto run(const ti::Jit& jit, Body body, const ti::KernelOptions& options = {}) {
  return jit.compile(ti::Kernel("tested", body, options))();
}

// A bit for each index that a loop over the 1-D field or node visits.
template <typename Cells>
int visited_in(const ti::Jit& jit, const Cells& cells) {
  return run(jit, [&](ti::Builder& k) {
    auto bits = k.variable(0);
    k.parallel_for(cells, [&](const Int& i) { bits += 1 << i; });
    return bits;
  });
}

TEST_CASE("a scatter activates blocks, and a loop visits their cells", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto cells = tree.pointer({4, 5}).dense({3, 2});
  const auto mass = cells.place<float>("mass", {-6, -4});
  const auto sum = cells.place<Pair>("sum", {-6, -4});
  const ti::Kernel deposit("deposit", [&](ti::Builder& k, ti::Buffer<const Pair> points) {
    const auto masses = k.buffer(mass);
    k.parallel_for(points, [&](const Int& p) {
      ti::scatter(masses, points[p], 0.5, ti::Reduction::add);
      k.buffer(sum)[points[p]] += points[p];
    });
  });
  std::vector<Pair> points(1000, {-6, -4});
  points.resize(1200, {5, 5});
  jit.compile(deposit)(points);
  CHECK(mass.read({-6, -4}) == 500);
  CHECK(sum.read({5, 5}) == Pair{1000, 1000});
  std::vector<float> expected(120);
  expected.front() = 500;
  expected.back() = 100;
  CHECK(mass.to_vector() == expected);

  const auto measure = [&](ti::Builder& k) {
    auto count = k.variable(0);
    auto moment = k.variable(0.0F);
    const auto masses = k.buffer(mass);
    k.parallel_for(masses, [&](const Int& i, const Int& j) {
      count += 1;
      moment += masses(i, j) * (i + j);
    });
    return std::tuple(count, moment, masses.extent(1));
  };
  CHECK(run(jit, measure) == std::tuple(12, -4000.0F, 10));
  tree.deactivate_all();
  CHECK(run(jit, measure) == std::tuple(0, 0.0F, 10));
}

TEST_CASE("the host reads, writes, fills and copies a field", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto masked = tree.pointer({3}).bitmasked({2});
  const auto x = masked.place<int>("x", {10});
  const auto flags = masked.place<bool>("flags");
  const auto frame = tree.place<ti::Matrix<double, 2, 2>>("frame");
  const auto plain = tree.dense({2}).dense({1, 2}).place<int>("plain");
  CHECK(std::tuple(x.name(), x.extent(0), x.offset(0), masked.extent(0)) ==
        std::tuple(std::string("x"), 6, 10, 6));
  x.write({13}, 0);
  flags.write({0}, true);
  x.fill(7);
  CHECK(x.to_vector() == Ints{7, 0, 0, 7, 0, 0});
  CHECK(flags.to_vector() == std::vector{true, false, false, false, false, false});
  x.copy_from(Ints{0, 0, 0, 1, 0, 2});
  CHECK(x.to_vector() == Ints{0, 0, 0, 1, 0, 2});
  CHECK(visited_in(jit, masked) == 0b101001);

  frame.write({}, {1, 2, 3, 4});
  plain.copy_from(Ints{1, 2, 3, 4});
  run(jit, [&](ti::Builder& k) {
    k.parallel_for(plain, [&](const Int& i, const Int& j) {
      k.buffer(plain)(i, j) *= ti::cast<int>(k.buffer(frame)()(j, i));
    });
  });
  tree.deactivate_all();
  CHECK(plain.to_vector() == Ints{1, 6, 6, 16});
  CHECK(frame.read({})(1, 0) == 3);
  CHECK_THROWS_WITH(x.read({9}), contains("dsl_trees.cpp") && contains("out of range"));
  CHECK_THROWS_WITH(x.copy_from(Ints(5)), contains("6 elements, not 5"));
}

TEST_CASE("a kernel activates, asks about and deactivates cells", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const auto blocks = ti::Tree(jit.device()).pointer({4});
  const auto cells = blocks.bitmasked({4});
  const auto x = cells.place<int>("x");
  run(jit, [&](ti::Builder& k) {
    k.activate(blocks, 0);
    k.activate(cells, 6);
    k.buffer(x)[13] = 5;
    k.buffer(x)[14] = 6;
  });
  CHECK(visited_in(jit, blocks) == 0b1011);
  CHECK(visited_in(jit, x) == 0b0110'0000'0100'0000);
  const auto is_active = jit.compile(
      ti::Kernel("is_active", [&](ti::Builder& k, const Int& i) { return k.is_active(cells, i); }));
  CHECK(is_active(6));
  CHECK_FALSE(is_active(7));

  run(jit, [&](ti::Builder& k) {
    k.no_activate(blocks);
    k.parallel_for(4, [&](const Int& block) { k.buffer(x)[4 * block] = 1; });
  });
  CHECK(visited_in(jit, x) == 0b0111'0000'0101'0001);
  run(jit, [&](ti::Builder& k) {
    k.deactivate(blocks, 1);
    k.parallel_for(
        x, [&](const Int& i) { k.if_(k.buffer(x)[i] == 5, [&] { k.deactivate(cells, i); }); });
  });
  CHECK(visited_in(jit, x) == 0b0101'0000'0000'0001);
  CHECK(x.read({13}) == 0);
  run(jit, [&](ti::Builder& k) { k.deactivate_all(cells); });
  CHECK(visited_in(jit, x) == 0);
  CHECK(visited_in(jit, blocks) == 0b1001);
  blocks.deactivate_all();
  CHECK(visited_in(jit, blocks) == 0);
}

TEST_CASE("lists take a value for each of their fields", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto bins = tree.pointer({3}).dynamic(50, 8);
  const auto id = bins.place<int>("id");
  const auto weight = bins.place<ti::Vector<double, 2>>("weight", {1, -2});
  const auto log = tree.dynamic(2);
  const auto logged = log.place<std::uint8_t>("logged");
  const auto lengths = [&](ti::Builder& k) {
    return make_vector(k.length(bins, 0), k.length(bins, 1), k.length(bins, 2), k.length(log, {}));
  };
  const auto slots = run(jit, [&](ti::Builder& k) {
    k.parallel_for(100, [&](const Int& i) { k.append(bins, ti::select(i < 20, 0, 2), i, 0.1); });
    const auto first = k.append(log, {}, 7);
    const auto second = k.append(log, {}, 8);
    return make_vector(first, second, k.append(log, {}, 9));
  });
  CHECK(slots == ti::Vector<int, 3>{0, 1, 2});
  CHECK(logged.to_vector() == std::vector<std::uint8_t>{7, 8});
  CHECK(run(jit, lengths) == ti::Vector<int, 4>{20, 0, 50, 2});
  Ints first_bin = id.to_vector();
  first_bin.resize(20);
  Ints expected(20);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(std::ranges::is_permutation(first_bin, expected));
  CHECK(weight.read({1, 17}) == ti::Vector<double, 2>{0.1, 0.1});
  CHECK(weight.read({1, 18}) == ti::Vector<double, 2>{});
  CHECK_THROWS_WITH(run(jit, [&](ti::Builder& k) { k.append(log, {}, 1); }, {.debug = true}),
                    contains("dsl_trees.cpp") && contains("greatest length of 2"));

  run(jit, [&](ti::Builder& k) { k.deactivate(bins, 2); });
  CHECK(run(jit, lengths) == ti::Vector<int, 4>{20, 0, 0, 2});
  run(jit, [&](ti::Builder& k) { k.deactivate_all(bins); });
  CHECK(run(jit, lengths) == ti::Vector<int, 4>{0, 0, 0, 2});
  run(jit, [&](ti::Builder& k) { k.deactivate_all(tree); });
  CHECK(run(jit, lengths) == ti::Vector<int, 4>{});
}

TEST_CASE("a serial loop over a sparse field nests, and can be left", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const auto x = ti::Tree(jit.device()).pointer({5}).bitmasked({2}).place<int>("x", {-3});
  for (const int i : {-3, 0, 1, 6}) x.write({i}, i + 4);
  Ints sums(10);
  jit.compile(ti::Kernel("prefix_sums", [&](ti::Builder& k, ti::Buffer<int> out) {
    k.parallel_for(x, [&](const Int& i) {
      k.serial_for(x, [&](const Int& j) {
        k.if_(j > i, [&] { k.break_(); });
        out[i + 3] += 100 + k.buffer(x)[j];
      });
    });
  }))(sums);
  CHECK(sums == Ints{101, 0, 0, 205, 310, 0, 0, 0, 0, 420});
}

TEST_CASE("a tree with 64-bit indices reaches far", "[dsl][trees]") {
  constexpr std::int64_t half = std::int64_t{1} << 39;
  const ti::Jit jit(tested_arch());
  const ti::Tree<std::int64_t> tree(jit.device());
  const auto leaves = tree.pointer({1024, 1024}).pointer({1024}).pointer({1024}).bitmasked({1024});
  const auto x = leaves.place<int>("x", {-half, 0});
  x.write({half - 1, 3}, 2);
  const auto sum = run(jit, [&](ti::Builder& k) {
    auto total = k.variable<std::int64_t>(0);
    k.buffer(x)(-half + 5, 1) = 1;
    k.parallel_for(x, [&](ti::Value<std::int64_t> i, ti::Value<std::int64_t> j) {
      total += (i * k.buffer(x)(i, j)) + j;
    });
    return total;
  });
  CHECK(sum == half + 7);
  const auto wide = ti::Tree(jit.device()).pointer({1 << 16});
  CHECK_THROWS_WITH(wide.pointer({1 << 15}), contains("index type is int64_t"));
  CHECK_THROWS_WITH(wide.place<int>("x", {(1LL << 31) - 9}), contains("index type is int64_t"));
  CHECK_THROWS_WITH(wide.pointer({1, 1 << 24, 1 << 24}).place<int>("x").to_vector(),
                    contains("no memory can hold"));
}

TEST_CASE("parameters may be declared before and after a tree is used", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const auto make = [&] {
    const auto x = ti::Tree(jit.device()).pointer({4}).place<int>("x");
    return jit.compile(ti::DynamicKernel("add", [&](ti::Builder& k) {
      const auto index = k.parameter("index", ti::DType::i32);
      const auto counts = k.buffer(x);
      counts[index] += k.buffer("terms", {.dtype = ti::DType::i32})[1];
      return counts[index];
    }));
  };
  const ti::DynamicFunction add = make();  // it alone keeps the tree alive
  const Ints terms = {0, 21};
  add({2, ti::view_of(terms)});
  CHECK(add({2, ti::view_of(terms)})[0].as<int>() == 42);
  CHECK_THROWS_WITH(add({2}), contains("takes 2 arguments, not 1"));
}

TEST_CASE("mistakes with trees say what is wrong", "[dsl][trees]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto blocks = tree.pointer({4});
  const auto cells = blocks.dense({4});
  const auto x = cells.place<int>("x");
  const auto list = blocks.dynamic(8);
  list.place<int>("item");
  CHECK_THROWS_WITH(blocks.dense({2, 0}), contains("must be positive"));
  CHECK_THROWS_WITH(ti::Tree(nullptr), contains("needs a device"));
  const auto refused = [&](const std::string& problem, const auto& body) {
    CHECK_THROWS_WITH(ti::DynamicKernel("failing", body),
                      contains("dsl_trees.cpp") && contains(problem));
  };
  refused("pointer or bitmasked node", [&](ti::Builder& k) { k.is_active(list, 0); });
  refused("or dynamic node", [&](ti::Builder& k) { k.deactivate(cells, 0); });
  refused("a dynamic node", [&](ti::Builder& k) { k.length(blocks, 0); });
  refused("takes 1 index, not 2", [&](ti::Builder& k) { k.activate(blocks, {0, 0}); });
  refused("1 field(s), not 2", [&](ti::Builder& k) { k.append(list, 0, 1, 2); });
  refused("may lose precision", [&](ti::Builder& k) { k.append(list, 0, k.random()); });
  refused("axis of a grid",
          [&](ti::Builder& k) { k.parallel_for(ti::grid(x, 2), [](const Int&, const Int&) {}); });
  CHECK_THROWS_WITH(cells.place<int>("late"), contains("layout is fixed"));
  CHECK_THROWS_WITH(run(jit, [&](ti::Builder& k) { k.buffer(x)[16] = 1; }, {.debug = true}),
                    contains("out of bounds for 'x'"));

  const ti::Jit other(ti::Arch::x64);
  const auto y = ti::Tree(other.device()).place<int>("y");
  refused("on one device", [&](ti::Builder& k) { k.buffer(x)[0] = k.buffer(y)(); });
  CHECK_THROWS_WITH(run(other, [&](ti::Builder& k) { k.activate(blocks, 0); }),
                    contains("tree on another device"));
}

TEST_CASE("an exported kernel brings its trees and what it only reads", "[dsl][trees]") {
  const ti::Jit jit(ti::Arch::x64);
  const ti::Tree tree(jit.device());
  const auto table = tree.pointer({8}).bitmasked({4}).place<int>("table", {-16});
  const auto factor = tree.place<int>("factor");
  const auto list = tree.dynamic(4);
  const auto found = list.place<int>("found");
  const ti::Kernel find("find", [&](ti::Builder& k, const Int& wanted) {
    k.parallel_for(table, [&](const Int& i) {
      k.if_(k.buffer(table)[i] == wanted, [&] { k.append(list, {}, i * k.buffer(factor)()); });
    });
    return k.length(list, {});
  });
  table.write({-9}, 0);
  table.write({12}, 5);
  factor.write({}, 10);
  found.write({2}, 1);

  const TemporaryFolder folder;
  ti::Exporter exporter(tested_arch());
  ti::add_kernel(exporter, find);
  ti::add_field(exporter, found);
  CHECK_THROWS_WITH(ti::add_field(exporter, found), contains("already has"));
  exporter.save(folder.path());
  const auto module = taichi_lite::aot::Module::load(folder.path());
  const auto length_after = [&](int wanted) {
    int length = -1;
    module.kernel("find").call({wanted}, {length});
    return length;
  };
  CHECK(length_after(0) == 1);
  CHECK(length_after(5) == 2);
  Ints indices(4);
  module.read_field("found", indices);
  CHECK(indices == Ints{-90, 120, 0, 0});
  module.deactivate_all("found");
  CHECK(length_after(5) == 1);
  module.deactivate_all();
  CHECK(length_after(5) == 0);
}

}  // namespace
