#include <limits>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/printer.h"
#include "taichi_lite/ir/verifier.h"
#include "testing.h"

using namespace taichi_lite;
using namespace taichi_lite::ir;

namespace {

Kernel kernel_of(GraphBuilder& builder, Values yields) {
  Kernel kernel;
  kernel.tasks.push_back({.graph = builder.finish(std::move(yields))});
  return kernel;
}

// Too costly for a branch around it to become a select.
Value costly(GraphBuilder& b, Value x) { return b.unary(Op::exp, x); }

}  // namespace

TEST_CASE("constants fold with the wrapping and rounding of their type") {
  GraphBuilder b;
  const auto fold = [&](Op op, DType type, std::int64_t left, std::int64_t right) {
    return b.binary(op, b.integer(type, left), b.integer(type, right))->integer();
  };
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  CHECK(fold(Op::add, DType::i8, 100, 100) == -56);
  CHECK(fold(Op::floor_div, DType::i32, -11, 4) == -3);
  CHECK(fold(Op::floor_mod, DType::i32, 11, -4) == -1);
  CHECK(fold(Op::div, DType::i32, 5, 0) == 0);
  CHECK(fold(Op::div, DType::i64, lowest, -1) == lowest);
  CHECK(fold(Op::less, DType::u32, -1, 1) == 0);
  CHECK(fold(Op::shift_right, DType::i16, -8, 1) == -4);
  CHECK(b.binary(Op::add, b.real(DType::f16, 2048), b.real(DType::f16, 1)) ==
        b.real(DType::f16, 2048));
}

TEST_CASE("float identities that fail for zeros or NaN are not applied") {
  GraphBuilder b;
  const Value x = b.argument(DType::f32, 0);
  CHECK(b.binary(Op::add, x, b.real(DType::f32, -0.0)) == x);
  CHECK(b.binary(Op::add, x, b.real(DType::f32, 0.0))->op == Op::add);
  CHECK(b.binary(Op::mul, x, b.real(DType::f32, 0.0))->op == Op::mul);
  CHECK(b.binary(Op::equal, x, x)->op == Op::equal);
}

TEST_CASE("equal computations share a node only where it is visible") {
  GraphBuilder b;
  const Value x = b.argument(DType::i32, 0);
  const Value y = b.argument(DType::i32, 1);
  const Value sum = b.binary(Op::add, x, y);
  b.open_region();
  CHECK(b.binary(Op::add, y, x) == sum);
  const Value product = b.binary(Op::mul, x, y);
  b.close_region();
  CHECK_FALSE(b.is_visible(product));
  CHECK(b.binary(Op::mul, x, y) != product);
}

TEST_CASE("a cheap branch becomes a select and a costly one stays") {
  GraphBuilder b;
  const Value x = b.argument(DType::f32, 0);
  const Value condition = b.argument(DType::u1, 1);
  const auto keep = [&] { return Values{x}; };
  CHECK(
      b.branch(condition, [&] { return Values{b.unary(Op::neg, x)}; }, keep)[0]->op == Op::select);
  CHECK(b.branch(condition, [&] { return Values{costly(b, x)}; }, keep)[0]->op == Op::result);
}

TEST_CASE("a carried value that nothing needs is removed with its code") {
  GraphBuilder b;
  const Values results =
      b.loop({b.integer(DType::i32, 0), b.real(DType::f32, 1)}, [&](const Values& held) -> Values {
        b.exit_if(b.binary(Op::less, b.argument(DType::i32, 0), held[0]), held);
        return {b.binary(Op::add, held[0], b.integer(DType::i32, 1)), costly(b, held[1])};
      });
  const Kernel kernel = kernel_of(b, {results[0]});
  verify(kernel);
  CHECK(to_text(kernel) == R"(kernel 
task {
  %0: i32 = loop 0_i32 { |%1: i32|
    %2: u1 = less $slot0, %1
    exit_if %2, %1
    %3: i32 = add %1, 1_i32
    yield %3
  }
  yield %0
}
)");
}

TEST_CASE("the verifier rejects broken IR") {
  GraphBuilder b;
  const Value x = b.argument(DType::f32, 0);
  const auto keep = [&] { return Values{x}; };
  Value broken = nullptr;
  SECTION("operands of different types") {
    broken = b.binary(Op::add, x, b.argument(DType::f64, 1));
  }
  SECTION("an op on a type that it does not accept") { broken = b.unary(Op::popcount, x); }
  SECTION("a value used outside its region") {
    b.branch(b.argument(DType::u1, 1), [&] { return Values{broken = costly(b, x)}; }, keep);
  }
  SECTION("a branch on a varying condition") {
    const Value lane = b.leaf(Op::lane_index, Type::of(DType::i32, true));
    broken = b.branch(b.cast(lane, DType::u1), [&] { return Values{costly(b, x)}; }, keep)[0];
  }
  CHECK_THROWS_AS(verify(kernel_of(b, {broken})), InternalError);
}
