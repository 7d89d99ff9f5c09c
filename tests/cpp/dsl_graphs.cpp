#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "damage.h"
#include "dsl_testing.h"
#include "taichi_lite/runtime/module/c_api.h"
#include "taichi_lite/runtime/module/module.h"

namespace {

using Floats = std::vector<float>;

auto scale() {
  return ti::Kernel("scale", [](ti::Builder& k, ti::Value<float> a, ti::Buffer<float> x) {
    k.parallel_for(x, [&](ti::Value<int> i) { x[i] *= a; });
  });
}

auto carry() {
  return ti::Kernel("carry", [](ti::Builder& k, ti::Buffer<const float> x, ti::Buffer<float> y) {
    k.serial_for(ti::range(1, x.size()), [&](ti::Value<int> i) { y[i] += x[i - 1]; });
    return x.size();
  });
}

// Twice over, it scales y and then adds x to it, moved by one place.
ti::Graph steps() {
  ti::Graph graph("steps");
  graph.dispatch(scale(), {"a", "y"});
  graph.dispatch(carry(), {"x", "y"});
  graph.append(graph);
  return graph;
}

TEST_CASE("a graph runs its kernels in order, whether or not its arrays overlap", "[dsl]") {
  const auto run = ti::Jit(tested_arch()).compile(steps());
  const Floats x = {1, 2, 3};
  Floats y = {1, 1, 1};
  run({{"x", ti::view_of(x)}, {"y", ti::view_of(y)}, {"a", 2}});
  CHECK(y == Floats{4, 7, 10});
  run({{"a", 1}, {"x", ti::view_of(y)}, {"y", ti::view_of(y)}});
  CHECK(y == Floats{4, 15, 36});
}

TEST_CASE("each of a graph's many runs takes its own numbers and arrays", "[dsl]") {
  const auto run = ti::Jit(tested_arch()).compile(steps());
  for (const int a : {2, 2, 2, 3, 1}) {
    const Floats x(static_cast<std::size_t>(300 * a), 1);
    Floats y = x;
    run({{"x", ti::view_of(x)}, {"y", ti::view_of(y)}, {"a", a}});
    CHECK(y.back() == static_cast<float>(((a + 1) * a) + 1));
  }
}

TEST_CASE("a graph's kernels share a sparse field", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const ti::Tree tree(jit.device());
  const auto cells = tree.pointer({8}).place<int>("cells");
  ti::Graph graph("mark");
  graph.dispatch(
      ti::Kernel("mark", [&](ti::Builder& k, ti::Value<int> i) { k.buffer(cells)[i] += 1; }),
      {"i"});
  graph.dispatch(ti::Kernel("triple", [&](ti::Builder& k) {
    const auto grid = k.buffer(cells);
    k.parallel_for(grid, [&](ti::Value<int> i) { grid[i] *= 3; });
  }));
  const auto run = jit.compile(graph);
  run({{"i", 2}});
  run({{"i", 5}});
  CHECK(cells.to_vector() == std::vector{0, 0, 9, 0, 0, 3, 0, 0});
}

TEST_CASE("a graph refuses what does not fit, and then runs nothing", "[dsl]") {
  ti::Graph graph = steps();
  CHECK_THROWS_WITH(graph.dispatch(scale(), {"a"}), contains("scale takes 2 arguments, not 1"));
  CHECK_THROWS_WITH(graph.dispatch(scale(), {"new", "a"}),
                    contains("uses 'a' as f32, but scale needs a 1-D array of f32"));
  const auto run = ti::Jit(tested_arch()).compile(graph);
  Floats y = {1, 1, 1};
  const std::vector<int> integers(3);
  const ti::ArrayView view = ti::view_of(y);
  CHECK_THROWS_WITH(run({{"a", 2}, {"y", view}}), contains("is missing the argument 'x'"));
  CHECK_THROWS_WITH(run({{"a", 2}, {"z", view}}), contains("has no argument 'z'"));
  CHECK_THROWS_WITH(run({{"a", 2}, {"a", 3}}), contains("got two values for 'a'"));
  CHECK_THROWS_WITH(run({{"a", 2}, {"y", view}, {"x", ti::view_of(integers)}}),
                    contains("'x' of steps: expected an array of f32"));
  CHECK(y == Floats{1, 1, 1});
}

TEST_CASE("a saved graph runs from C++ and from C", "[dsl]") {
  const TemporaryFolder folder;
  ti::Exporter exporter(tested_arch());
  ti::add_graph(exporter, steps());
  CHECK_THROWS_WITH(ti::add_graph(exporter, steps()), contains("already has a graph"));
  exporter.save(folder.path());

  const auto module = taichi_lite::aot::Module::load(folder.path());
  CHECK(module.kernel_names().empty());
  CHECK(module.graph_names() == std::vector<std::string>{"steps"});
  const auto graph = module.graph("steps");
  const Floats x = {1, 2, 3};
  Floats y = {1, 1, 1};
  CHECK_THROWS_WITH(graph.run({{"x", y}, {"y", x}, {"a", 2.0F}}),
                    contains("'y' of steps() is read"));
  CHECK_THROWS_WITH(graph.run({{"x", x}, {"y", y}, {"a", 2}}), contains("must have the dtype f32"));
  graph.run({{"x", x}, {"y", y}, {"a", 2.0F}});
  CHECK(y == Floats{4, 7, 10});

  taichi_lite_module* loaded = nullptr;
  REQUIRE(taichi_lite_load(folder.path().c_str(), &loaded) == TAICHI_LITE_OK);
  CHECK(std::string(taichi_lite_graph_name(loaded, 0)) == "steps");
  CHECK(taichi_lite_graph_name(loaded, 1) == nullptr);
  float a = 1;
  const std::int64_t extent = 3;
  const taichi_lite_view array = {y.data(), TAICHI_LITE_F32, 1, &extent};
  const std::array views = {array, array, taichi_lite_view{&a, TAICHI_LITE_F32}};
  const std::array names = {"x", "y", "a"};
  const auto run = [&](const char* name, const char* const* given, std::size_t count) {
    return taichi_lite_run_graph(loaded, name, given, views.data(), count);
  };
  CHECK(run("steps", names.data(), 2) == TAICHI_LITE_BAD_ARGUMENT);
  CHECK(std::string(taichi_lite_last_error()) == "the graph 'steps' is missing the argument 'a'");
  CHECK(run("steps", nullptr, 3) == TAICHI_LITE_BAD_ARGUMENT);
  CHECK(run("absent", names.data(), 3) == TAICHI_LITE_BAD_ARGUMENT);
  CHECK(run("steps", names.data(), 3) == TAICHI_LITE_OK);
  CHECK(y == Floats{4, 15, 36});
  taichi_lite_unload(loaded);
}

}  // namespace
