#include <cmath>
#include <cstdint>
#include <filesystem>
#include <numbers>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "dsl_testing.h"
#include "taichi_lite/runtime/module/module.h"

namespace {

using Ints = std::vector<int>;

template <typename Expression, typename T>
constexpr bool has_type = std::same_as<Expression, ti::Value<T>>;

// The error that tracing the function throws.
template <typename Body>
ti::Error failure_of(Body body) {
  try {
    const ti::DynamicKernel kernel("failing", body);
  } catch (const ti::Error& error) {
    return error;
  }
  return {ti::ErrorKind::device, "nothing was thrown"};
}

TEST_CASE("a histogram counts every sample", "[dsl]") {
  const ti::Kernel histogram(
      "histogram", [](ti::Builder& k, ti::Buffer<const float> samples, ti::Buffer<int> bins) {
        k.parallel_for(samples, [&](ti::Value<int> i) {
          const auto bin = ti::cast<int>(samples[i] * bins.size());
          ti::scatter(bins, bin, 1, ti::Reduction::add);
        });
      });
  std::vector<float> samples(1024);
  for (int i = 0; i < 1024; ++i) samples[i] = static_cast<float>(i * 37 % 1024) / 1024;
  Ints bins(8);
  ti::Jit(tested_arch()).compile(histogram)(samples, bins);
  CHECK(bins == Ints(8, 128));
}

TEST_CASE("a host's number takes the type of the float beside it", "[dsl]") {
  const auto run = compiled([](ti::Builder&, ti::Value<float> x, ti::Value<double> y,
                               ti::Value<int> n, ti::Value<std::uint8_t> byte) {
    static_assert(has_type<decltype(x * 0.5), float>);
    static_assert(has_type<decltype(2 * x), float>);
    static_assert(has_type<decltype(n * 0.5), double>);
    static_assert(has_type<decltype(n < x), bool>);
    static_assert(has_type<decltype(byte + ~byte), std::uint8_t>);
    return std::tuple(x * 0.1, y * 0.1, n * (std::int64_t{1} << 40), byte + byte, byte + 100,
                      byte << 1);
  });
  CHECK(run(3, 3, 5, 200) == std::tuple(3 * 0.1F, 3 * 0.1, std::int64_t{5} << 40, 144, 300, 144));
}

TEST_CASE("a host's large integer is rounded once on its way to a float", "[dsl]") {
  const std::int64_t past_tie = (std::int64_t{1} << 62) + (std::int64_t{1} << 38) + 1;
  CHECK(ti::Constant(-past_tie).as<float>() == -0x1.000002p62F);
  const auto run = compiled([&](ti::Builder&, ti::Value<float> x) { return x * past_tie; });
  CHECK(run(1) == 0x1.000002p62F);
}

TEST_CASE("integer operators mean what they do in C++", "[dsl]") {
  const auto run = compiled([](ti::Builder&, ti::Value<int> a, ti::Value<int> b) {
    return std::tuple(a / b, a % b, floor_div(a, b), floor_mod(a, b), (-a ^ ~b) >> 1, 10 - a,
                      a == b, 2 != b, !(a >= b), pow(a, 3), clamp(a, -3, 3), popcount(b));
  });
  CHECK(run(-7, 2) ==
        std::tuple(-3, -1, -4, 1, (7 ^ ~2) >> 1, 17, false, false, true, -343, -3, 1));
}

TEST_CASE("math functions agree with the standard library", "[dsl]") {
  const auto run = compiled([](ti::Builder&, ti::Value<double> x) {
    return make_vector(sqrt(x), rsqrt(x), exp(x), log(x), sin(x), cos(x), tan(x), asin(x), acos(x),
                       tanh(x), atan2(x, 2), pow(x, 1.5), pow(2, x), floor(x), ceil(x), round(x),
                       abs(-x), min(x, 0.5), max(x, 0.5), select(x > 0, 1.5, x));
  });
  const double x = 0.7;
  const std::array<double, 20> expected = {std::sqrt(x),
                                           1 / std::sqrt(x),
                                           std::exp(x),
                                           std::log(x),
                                           std::sin(x),
                                           std::cos(x),
                                           std::tan(x),
                                           std::asin(x),
                                           std::acos(x),
                                           std::tanh(x),
                                           std::atan2(x, 2),
                                           std::pow(x, 1.5),
                                           std::pow(2, x),
                                           0,
                                           1,
                                           1,
                                           x,
                                           0.5,
                                           x,
                                           1.5};
  const auto actual = run(x);
  for (int n = 0; n < 20; ++n) CHECK(actual[n] == Approx(expected[n]).epsilon(1e-14));
}

TEST_CASE("a named element keeps the value that it had", "[dsl]") {
  const auto swap = compiled([](ti::Builder& k, ti::Buffer<int> a, ti::Buffer<int> b) {
    k.parallel_for(a, [&](ti::Value<int> i) {
      auto old = a[i];
      a[i] = b[i];
      b[i] = old;
    });
  });
  Ints a = {1, 2, 3};
  Ints b = {4, 5, 6};
  swap(a, b);
  CHECK(a == Ints{4, 5, 6});
  CHECK(b == Ints{1, 2, 3});
}

TEST_CASE("variables copy and swap as C++ variables do", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Value<int> n) {
    auto a = k.variable(n);
    auto b = a;
    const ti::Value<int> before = a;
    a *= 3;
    b -= 1;
    std::swap(a, b);
    auto entries = k.variable<ti::Vector<int, 3>>(7);
    entries[n % 3] = 0;
    entries[0] += 1;
    return std::tuple(before, a, b, entries);
  });
  CHECK(run(5) == std::tuple(5, 4, 15, ti::Vector<int, 3>{8, 7, 0}));
}

TEST_CASE("while, break and continue steer each iteration on its own", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<int> steps, ti::Buffer<int> odd_sums) {
    k.parallel_for(steps, [&](ti::Value<int> i) {
      k.if_(i == 0, [&] { k.continue_(); });
      auto n = k.variable(i);
      k.while_([&] { return n != 1; },
               [&] {
                 n = k.if_(n % 2 == 0, [&] { return n / 2; }, [&] { return (3 * n) + 1; });
                 steps[i] += 1;
               });
      k.serial_for(1000, [&](ti::Value<int> j) {
        k.if_(j >= 2 * i, [&] { k.break_(); });
        k.if_(j % 2 == 0, [&] { k.continue_(); }, [&] { odd_sums[i] += j; });
      });
    });
  });
  Ints steps(10);
  Ints odd_sums(10);
  run(steps, odd_sums);
  CHECK(steps == Ints{0, 0, 1, 7, 2, 5, 8, 16, 3, 19});
  CHECK(odd_sums == Ints{0, 1, 4, 9, 16, 25, 36, 49, 64, 81});
}

TEST_CASE("loops run over grids and stepped ranges", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const ti::Kernel kernel("grid", [](ti::Builder& k, ti::Buffer<int, 3> cells,
                                     ti::Buffer<int, 0> digits, ti::Value<std::uint32_t> large) {
    k.parallel_for(ti::grid(2, ti::range(1, 3), ti::range(3, -1, -2)),
                   [&](ti::Value<int> a, ti::Value<int> b, ti::Value<int> c) {
                     cells(a, b, c) = (100 * a) + (10 * b) + cells[{a, b, c}] + c;
                   });
    k.serial_for(ti::range(9, 0, -4),
                 [&](ti::Value<int> digit) { digits() = (10 * digits()) + digit; });
    auto total = k.variable<std::int64_t>(0);
    k.parallel_for(ti::range(large - 2, large), [&](ti::Value<std::int64_t> i) { total += i; });
    return total;
  });
  ti::Array<int, 3> cells(jit.device(), {2, 3, 4});
  ti::Array<int, 0> digits(jit.device(), {});
  cells.fill(1000);
  CHECK(jit.compile(kernel)(cells, digits, 4'000'000'000U) == 7'999'999'997);
  CHECK(digits.to_vector() == Ints{951});
  const Ints actual = cells.to_vector();
  for (int n = 0; n < 24; ++n) {
    const bool visited = n / 4 % 3 > 0 && n % 2 == 1;
    CHECK(actual[n] == 1000 + (visited ? (100 * (n / 12)) + (10 * (n / 4 % 3)) + (n % 4) : 0));
  }
}

TEST_CASE("if_ computes only the side that is taken", "[dsl]") {
  const auto run = compiled(
      [](ti::Builder& k, ti::Buffer<const float> x) {
        auto total = k.variable(0U);
        k.parallel_for(std::vector{x.size() + 30},
                       [&](const auto& index) {
                         total += ti::bit_cast<unsigned>(k.if_(
                             index[0] < x.size(), [&] { return x[index]; }, [] { return 0; }));
                       },
                       {.lanes = 4});
        return total;
      },
      {.debug = true});
  CHECK(run(std::vector{1.0F, 2.0F}) == 0x3f80'0000U + 0x4000'0000U);
}

TEST_CASE("random numbers are uniform and follow the seed", "[dsl]") {
  static constexpr int count = 4096;
  const ti::Kernel kernel("darts", [](ti::Builder& k) {
    auto hits = k.variable(0);
    k.parallel_for(count, [&](ti::Value<int>) {
      const auto x = k.random();
      const auto y = k.random<double>();
      hits += (x * x) + (y * y) < 1;
    });
    return std::tuple(hits, k.random<std::uint64_t>());
  });
  const auto with_seed = [&](ti::Arch arch, std::uint64_t seed) {
    return ti::Jit(arch, {.random_seed = seed}).compile(kernel)();
  };
  const auto first = with_seed(tested_arch(), 1);
  // The standard deviation is 0.026.
  CHECK(4.0 * std::get<0>(first) / count == Approx(std::numbers::pi).margin(0.13));
  CHECK(first == with_seed(ti::Arch::x64, 1));
  CHECK(first != with_seed(ti::Arch::x64, 2));
}

TEST_CASE("print fills in its fields", "[dsl]") {
  std::string text;
  const ti::Jit jit(tested_arch(), {.print = [&](std::string_view part) { text += part; }});
  jit.compile(ti::Kernel("show", [](ti::Builder& k, ti::Value<float> x) {
    k.print("{{x}} = {:.2f}, {}", x, ti::Vector<int, 2>{1, 2});
  }))(1.5);
  jit.device()->synchronize();
  CHECK(text == "{x} = 1.50, [1, 2]\n");
}

TEST_CASE("a debug kernel reports failed asserts and bad indices with their line", "[dsl]") {
  const int line = __LINE__;
  const auto body = [](ti::Builder& k, ti::Buffer<const int> values, ti::Value<int> i) {
    k.assert_(i != 1, "{} is taken", i);
    return values[i];
  };
  const Ints values = {5, 6, 7};
  const auto checked = compiled(body, {.parameter_names = {"values", "i"}, .debug = true});
  CHECK(checked(values, 2) == 7);
  CHECK_THROWS_WITH(checked(values, 1), contains(std::to_string(line + 2) + ": 1 is taken"));
  CHECK_THROWS_WITH(checked(values, 3), contains(std::to_string(line + 3) +
                                                 ": index [3] is out of bounds for 'values'"));
  CHECK(compiled(body)(values, 1) == 6);
}

TEST_CASE("a mistake that C++ cannot see throws with the user's line", "[dsl]") {
  const int line = __LINE__;
  const ti::Error error = failure_of([](ti::Builder& k) {
    const auto x = k.parameter("x", ti::DType::f32);
    return x & 1;
  });
  CHECK(error.kind() == ti::ErrorKind::type);
  CHECK(error.location().line == line + 3);
  CHECK_THAT(error.location().file, contains("dsl_language.cpp"));
  CHECK_THAT(error.what(), contains("'&' takes integers, not f32"));

  const auto message = [](void (*body)(ti::Builder&)) {
    return std::string(failure_of(body).what());
  };
  CHECK_THAT(
      message([](ti::Builder& k) { k.parallel_for(4, [&](ti::Value<int>) { k.break_(); }); }),
      contains("break_ belongs in the body of a serial_for"));
  CHECK_THAT(message([](ti::Builder& k) { k.continue_(); }), contains("continue_ belongs"));
  CHECK_THAT(message([](ti::Builder& k) {
               k.if_(true, [&] { k.parallel_for(4, [](ti::Value<int>) {}); });
             }),
             contains("parallel_for cannot stand inside"));
  CHECK_THAT(message([](ti::Builder& k) { k.variable<std::uint8_t>(256); }),
             contains("256 is outside the range of u8"));
  CHECK_THAT(message([](ti::Builder& k) { k.variable(0) = k.parameter("x", ti::DType::i64); }),
             contains("converting i64 to i32 may lose precision"));
  CHECK_THAT(message([](ti::Builder& k) { k.constant(ti::Vector<int, 2>{})[2]; }),
             contains("index 2 is out of range"));
  CHECK_THAT(message([](ti::Builder& k) { k.print("{} {}", 1); }), contains("more fields"));
  CHECK_THAT(message([](ti::Builder& k) { k.print("{", 1); }), contains("has a brace"));
}

TEST_CASE("a value cannot leave its loop or its kernel", "[dsl]") {
  // On the heap, where a body's change to it goes unnoticed.
  std::vector<std::optional<ti::Value<int>>> holder(1);
  std::optional<ti::Value<int>>& kept = holder.front();
  const ti::Error error = failure_of([&](ti::Builder& k) {
    k.serial_for(3, [&](ti::Value<int> i) { kept.emplace(i); });
    return *kept + 1;
  });
  CHECK_THAT(error.what(), contains("inside a branch or loop that has ended"));
  CHECK_THROWS_WITH(*kept + 1, contains("whose function has returned"));
  CHECK_THAT(failure_of([&](ti::Builder& k) { k.print("{}", *kept); }).what(),
             contains("belongs to another kernel"));
}

TEST_CASE("one function serves any type and rank chosen at run time", "[dsl]") {
  const auto sum_for = [](ti::DType dtype, int rank) {
    return ti::Jit(tested_arch()).compile(ti::DynamicKernel("sum", [&](ti::Builder& k) {
      const auto source =
          k.buffer("source", {.dtype = dtype, .rank = rank, .index = ti::DType::i64});
      auto total = k.variable(k.parameter("start", dtype));
      k.parallel_for(source, [&](const auto& index) { total += source[index]; });
      return total;
    }));
  };
  std::vector<std::int16_t> numbers(24);
  std::iota(numbers.begin(), numbers.end(), 1);
  const ti::ArrayView cube{numbers.data(), ti::DType::i16, {2, 3, 4}};
  CHECK(sum_for(ti::DType::i16, 3)({cube, 1000})[0].as<int>() == 1300);

  const auto sum = sum_for(ti::DType::f64, 1);
  const std::vector reals = {0.5, 1.0, 2.0, 4.0};
  CHECK(sum({ti::view_of(reals), 0})[0].as<double>() == 7.5);
  CHECK(sum({ti::ArrayView{&reals[3], ti::DType::f64, {2}, {-2}}, 0})[0].as<double>() == 5.0);
  CHECK(sum({ti::view_of(std::vector<double>()), 2})[0].as<double>() == 2.0);

  CHECK_THROWS_WITH(sum({cube, 0}),
                    contains("'source' of sum: expected an array of f64, not of i16"));
  CHECK_THROWS_WITH(sum({ti::ArrayView{reals.data(), ti::DType::f64, {2, 2}}, 0}),
                    contains("expected a 1-D array of f64, not one of shape (2, 2)"));
  CHECK_THROWS_WITH(sum({1, 0}), contains("expected an array"));
  CHECK_THROWS_WITH(sum({ti::view_of(reals)}), contains("takes 2 arguments, not 1"));
}

TEST_CASE("a launch refuses what the kernel cannot take", "[dsl]") {
  const auto set = compiled([](ti::Builder&, ti::Buffer<int> target, ti::Value<std::int8_t> value) {
    target[0] = value;
  });
  Ints target(1);
  set(target, -128);
  CHECK(target == Ints{-128});
  CHECK_THROWS_WITH(set(target, 128), contains("128 is outside the range of i8"));
  CHECK_THROWS_WITH(set(ti::view_of(std::as_const(target)), 0), contains("is read-only"));
  const ti::ArrayView huge{target.data(), ti::DType::i32, {std::int64_t{1} << 31}, {0}};
  CHECK_THROWS_WITH(set(huge, 0), contains("needs a buffer whose index type is int64_t"));
}

TEST_CASE("overlapping spans see each other's writes", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<const int> from, ti::Buffer<int> to) {
    k.serial_for(to, [&](ti::Value<int> i) { to[i] = 2 * from[i]; });
  });
  Ints values = {1, 0, 0, 0, 0};
  run(std::span(values).first(4), std::span(values).last(4));
  CHECK(values == Ints{1, 2, 4, 8, 16});
}

TEST_CASE("an array stays on its device between launches", "[dsl]") {
  const ti::Jit jit(tested_arch());
  const auto negate = jit.compile(ti::Kernel("negate", [](ti::Builder& k, ti::Buffer<bool> flags) {
    k.parallel_for(flags, [&](ti::Value<int> i) { flags[i] = !flags[i]; });
  }));
  ti::Array<bool> flags(jit.device(), {3});
  flags.copy_from(std::vector{true, false, false});
  for (int round = 0; round < 3; ++round) negate(flags);
  CHECK(flags.to_vector() == std::vector{false, true, true});
  ti::Array<bool> none(jit.device(), {0});
  negate(none);
  CHECK(none.to_vector().empty());
  CHECK_THROWS_WITH(flags.copy_from(std::array{true}), contains("has 3 elements, not 1"));
}

TEST_CASE("a kernel is exported with one call", "[dsl]") {
  const ti::Kernel weigh("weigh",
                         [](ti::Builder& k, ti::ColumnMajorBuffer<const int, 2, std::int64_t> table,
                            ti::Value<int> scale) {
                           auto total = k.variable<std::int64_t>(0);
                           k.parallel_for(table, [&](auto row, auto column) {
                             total += scale * row * table(row, column);
                           });
                           return total;
                         },
                         {.parameter_names = {"table", "scale"}});
  ti::Exporter exporter(tested_arch());
  ti::add_kernel(exporter, weigh);
  CHECK_THROWS_WITH(ti::add_kernel(exporter, weigh), contains("dsl_language.cpp"));
  std::string folder = std::filesystem::temp_directory_path() / "dsl_module_XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  exporter.save(folder);
  const auto loaded = taichi_lite::aot::Module::load(folder).kernel("weigh");
  std::filesystem::remove_all(folder);

  const std::vector<std::array<int, 3>> columns = {{1, 2, 3}, {4, 5, 6}};
  std::int64_t total = 0;
  loaded.call({columns, 10}, {total});
  CHECK(total == 10 * ((2 + 5) + (2 * (3 + 6))));
  CHECK(loaded.parameters()[1].name == "scale");
}

}  // namespace
