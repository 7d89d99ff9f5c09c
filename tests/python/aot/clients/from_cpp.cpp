// Calls the module that test_installed.py saves, through its header and by name.

#include <cstdlib>
#include <iostream>
#include <source_location>
#include <string_view>
#include <type_traits>

#define SHOUT "a macro with a kernel's name"
#include "class/module.h"

namespace {

namespace aot = taichi_lite::aot;
using Kernels = taichi_lite::modules::class_::Kernels;
using Floats = std::vector<float>;
using Points = std::vector<std::array<double, 2>>;

template <typename... Arguments>
constexpr bool saxpy_takes = std::is_invocable_v<decltype(&Kernels::saxpy), Kernels, Arguments...>;
static_assert(saxpy_takes<float, const Floats&, Floats&>);
static_assert(saxpy_takes<int, std::span<const float>, std::span<float>>);
static_assert(saxpy_takes<float, aot::Array<float, 1>, aot::Array<float, 1>>);
static_assert(!saxpy_takes<float, Floats&>);
static_assert(!saxpy_takes<float, std::vector<double>&, Floats&>);
static_assert(!saxpy_takes<float, Floats&, const Floats&>);
static_assert(!saxpy_takes<float, Floats&, Floats>);
static_assert(!saxpy_takes<float, Floats&, aot::Array<const float, 1>>);
static_assert(!saxpy_takes<float, aot::Array<float, 2>, Floats&>);
static_assert(!saxpy_takes<Floats&, Floats&, Floats&>);
static_assert(std::is_invocable_v<decltype(&Kernels::new_), Kernels, int, long>);
static_assert(!std::is_invocable_v<decltype(&Kernels::new_), Kernels, int, float>);
static_assert(std::string_view(SHOUT).starts_with("a macro"));

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << "the check on line " << where.line() << " failed\n";
  std::exit(1);
}

void refused(std::string_view problem, const auto& action,
             std::source_location where = std::source_location::current()) {
  std::string message;
  try {
    action();
  } catch (const taichi_lite::Error& error) {
    message = error.what();
  }
  std::cerr << message << '\n';
  check(message.find(problem) != std::string::npos, where);
}

void call_through_the_header(const aot::Module& module) {
  const Kernels kernels(module);
  const Floats x = {1, 2, 3, 4};
  Floats y(4, 10);
  kernels.saxpy(2, x, y);
  check(y == Floats{12, 14, 16, 18});
  kernels.saxpy(1, {&x[3], {2}, {-1}}, {y.data(), {2}, {2}});
  check(y == Floats{16, 14, 19, 18});
  kernels.saxpy(1, Floats{}, y);
  check(y == Floats{16, 14, 19, 18});

  const Points points = {{1, 2}, {3, 4}};
  const auto [sum, count] = kernels.transformed_sum(points, {{{0, 1}, {2, 0}}});
  check(sum == std::array<double, 2>{6, 8} && count == 2);
  check(kernels.new_(-3, 1L << 40) == (1L << 40) - 3);
  check(kernels.new_(-128, true) == -127 && kernels.new_(127U, 'a') == 224);
  refused("128 is outside the range of i8", [&] { kernels.new_(128, 0); });
  refused("9223372036854775808 is outside the range of i64", [&] { kernels.new_(0, 1UL << 63); });
  check(kernels.a_b(1, 2) == 3 && kernels.a_b_2(3, 4) == 7 && kernels.std(5, 6) == 11);
  check(kernels.include_nothing(1, 1) == 2 && kernels.Kernels_(2, 2) == 4);

  const auto resident = module.device()->allocate(4 * sizeof(float));
  aot::Array<float, 1> view(reinterpret_cast<float*>(resident->address()), {4});
  view.on_device = true;
  kernels.saxpy(3, x, view);
  module.device()->copy_to_host(y.data(), resident->address(), resident->bytes());
  check(y == Floats{3, 6, 9, 12});
}

void call_by_name(const aot::Module& module) {
  check(module.kernel_names().front() == "saxpy");
  const aot::Kernel saxpy = module.kernel("saxpy");
  check(saxpy.parameters().size() == 3 && saxpy.parameters()[2].name == "y");
  Floats y = {1, 2};
  saxpy.call({2.0F, y, y});
  check(y == Floats{3, 6});
  std::int64_t sum = 0;
  module.kernel("a b").call({std::int8_t{1}, std::int64_t{2}}, {sum});
  check(sum == 3);

  std::vector<std::array<double, 3>> triples(2);
  const std::array<std::array<double, 2>, 2> matrix = {};
  const auto floats = [](float* address, std::int64_t size) {
    return aot::Array<float, 1>(address, {size});
  };
  refused("no kernel named 'axpy'; it has saxpy", [&] { std::ignore = module.kernel("axpy"); });
  refused("takes 3 argument(s) but got 1", [&] { saxpy.call({y}); });
  refused("'a' of saxpy() must have the dtype f32, not f64", [&] { saxpy.call({2.0, y, y}); });
  refused("'a' of saxpy() must be one f32", [&] { saxpy.call({y, y, y}); });
  refused("'x' of saxpy() must have rank 1", [&] { saxpy.call({2.0F, 1.0F, y}); });
  refused("'y' of saxpy() is read-only", [&] { saxpy.call({2.0F, y, Floats(2)}); });
  refused("null pointer", [&] { saxpy.call({2.0F, y, floats(nullptr, 2)}); });
  refused("negative extent", [&] { saxpy.call({2.0F, floats(y.data(), -1), y}); });
  refused("larger than any memory", [&] { saxpy.call({2.0F, floats(y.data(), 1L << 62), y}); });
  refused("gives 0 result(s), not 1", [&] { saxpy.call({2.0F, y, y}, {sum}); });
  refused("must end in the axes of a vector(2, f64), but has the shape (2, 3)",
          [&] { module.kernel("transformed_sum").call({triples, matrix}); });
  check(y == Floats{3, 6});
}

void use_fields(const aot::Module& module) {
  using Grid = std::array<std::array<std::int32_t, 3>, 2>;
  check(module.field_names() == std::vector<std::string>{"grid", "marks", "vast"});
  module.write_field("grid", Grid{{{1, 2, 3}, {4, 5, 6}}});
  Kernels(module).double_grid();
  std::vector<std::int32_t> flat(6);
  module.read_field("grid", flat);
  check(flat == std::vector<std::int32_t>{2, 4, 6, 8, 10, 12});  // by a factor from a saved field
  using View = aot::Array<std::int32_t, 2>;
  refused("shape (2, 3), not (3, 2)",
          [&] { module.read_field("grid", View(flat.data(), {3, 2})); });
  refused("contiguous", [&] { module.read_field("grid", View(flat.data(), {2, 3}, {1, 2})); });
  refused("dtype i32, not f32", [&] { module.write_field("grid", Floats(6)); });
}

void use_sparse_fields(const aot::Module& module) {
  const Kernels kernels(module);
  check(kernels.count_marks() == 1);
  module.field("marks").write(std::array<std::int64_t, 1>{2}, 0, 7);
  std::vector<std::int32_t> marks(6, -1);
  module.read_field("marks", marks);
  check(kernels.count_marks() == 2 && marks == std::vector<std::int32_t>{0, 0, 7, 0, 0, 9});

  const std::array<std::int64_t, 3> far = {4'000'000, 0, 3'000'000};
  module.field("vast").write(far, 0, 5);
  std::vector<std::int32_t> none;
  refused("no memory can hold", [&] { module.read_field("vast", none); });
  module.deactivate_all("marks");
  check(kernels.count_marks() == 0 && module.field("vast").read(far, 0) == 5);
  module.deactivate_all();
  check(module.field("vast").read(far, 0) == 0);
}

void run_a_graph(const aot::Module& module) {
  const Floats x = {1, 2};
  Floats y(2, 10);
  std::vector<std::int32_t> cells(6, 1);
  module.write_field("grid", cells);
  Kernels(module).three_steps(2, x, y);
  check(y == Floats{36, 42});
  module.graph("three steps").run({{"y", y}, {"x", x}, {"a", 1.0F}});
  module.read_field("grid", cells);
  check(y == Floats{74, 88} && cells.back() == 4);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const auto module = aot::Module::load(arguments[1]);
  call_through_the_header(module);
  call_by_name(module);
  use_fields(module);
  use_sparse_fields(module);
  run_a_graph(module);
  std::cout << module.target() << '\n';
}
