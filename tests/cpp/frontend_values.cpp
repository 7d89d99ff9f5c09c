// Typing rules and matrices. Constant operands fold, so their values are checked with no backend.
#include <array>
#include <initializer_list>
#include <vector>

#include "taichi_lite/frontend/decomposition.h"
#include "taichi_lite/frontend/matrix.h"
#include "taichi_lite/frontend/place.h"
#include "testing.h"

using namespace taichi_lite;
using namespace taichi_lite::frontend;

namespace {

Tensor reals(Tracer& tracer, Shape shape, std::initializer_list<double> entries) {
  return generate(shape,
                  [&](int k) { return tracer.builder().real(DType::f64, entries.begin()[k]); });
}

void require_entries(const Tensor& tensor, const std::vector<double>& expected) {
  REQUIRE(tensor.elements.size() == expected.size());
  for (std::size_t k = 0; k < expected.size(); ++k) {
    REQUIRE(tensor.elements[k]->is_constant());
    CHECK(decode_float(tensor.dtype, tensor.elements[k]->bits()) ==
          Approx(expected[k]).margin(1e-13));
  }
}

}  // namespace

TEST_CASE("promotion is symmetric, and holds the wider operand") {
  for (const DType left : all_dtypes) {
    for (const DType right : all_dtypes) {
      const DType both = promote(left, right);
      CHECK(both == promote(right, left));
      CHECK(is_float(both) == (is_float(left) || is_float(right)));
      if (is_float(left) == is_float(right)) CHECK(bit_width(both) >= bit_width(left));
    }
  }
  CHECK(promote(DType::i32, DType::u32) == DType::u32);
  CHECK(promote(DType::i64, DType::u32) == DType::i64);
  CHECK(promote(DType::u64, DType::f16) == DType::f16);
}

TEST_CASE("a literal must fit its type") {
  Tracer tracer("literals", {});
  CHECK(signed_literal(tracer, DType::i8, -128)[0]->integer() == -128);
  CHECK(unsigned_literal(tracer, DType::u64, ~Bits{0})[0]->bits() == ~Bits{0});
  CHECK_THROWS_WITH(signed_literal(tracer, DType::i8, 128), contains("outside the range of i8"));
  CHECK_THROWS_AS(signed_literal(tracer, DType::u64, -1), Error);
  CHECK_THROWS_AS(real_literal(tracer, DType::i32, 0.5), Error);
}

TEST_CASE("a large integer literal of a float type is rounded once") {
  Tracer tracer("literals", {});
  const std::int64_t past_tie = (std::int64_t{1} << 62) + (std::int64_t{1} << 38) + 1;
  CHECK(signed_literal(tracer, DType::f32, -past_tie)[0]->bits() == 0xde800001);
  CHECK(unsigned_literal(tracer, DType::bf16, 0x8080000000000001)[0]->bits() == 0x5f01);
}

TEST_CASE("integer operators follow Python, and the raw ones C") {
  Tracer tracer("integers", {});
  const auto compute = [&](Binary op, std::int64_t left, std::int64_t right) {
    const Tensor first = signed_literal(tracer, DType::i8, left);
    return binary(tracer, op, first, signed_literal(tracer, DType::i8, right))[0]->integer();
  };
  CHECK(compute(Binary::floor_div, -7, 2) == -4);
  CHECK(compute(Binary::floor_mod, -7, 2) == 1);
  CHECK(compute(Binary::raw_div, -7, 2) == -3);
  CHECK(compute(Binary::raw_mod, -7, 2) == -1);
  CHECK(compute(Binary::pow, -3, 3) == -27);
  CHECK(compute(Binary::pow, -1, -3) == -1);
  CHECK(compute(Binary::pow, 3, -64) == 0);
  CHECK(compute(Binary::shift_right_logical, -128, 7) == 1);
  CHECK(compute(Binary::greater, 2, -1) == 1);
}

TEST_CASE("matrix operations give their closed forms") {
  Tracer tracer("matrices", {});
  const Tensor a = reals(tracer, Shape::matrix(3, 3), {1, 2, 3, 0, 1, 4, 5, 6, 0});
  const Tensor v = reals(tracer, Shape::vector(3), {1, -1, 2});
  require_entries(determinant(tracer, a), {1});
  require_entries(inverse(tracer, a), {-24, 18, 5, 20, -15, -4, -5, 4, 1});
  require_entries(matrix_product(tracer, a, v), {5, 7, -1});
  require_entries(matrix_product(tracer, v, a), {11, 13, -1});
  require_entries(solve(tracer, a, v, DType::f64), {-32, 27, -7});

  const std::array<Selector, 2> column = {std::vector{2, 0}, signed_literal(tracer, DType::i32, 1)};
  require_entries(subscript(tracer, a, column), {6, 2});
  CHECK_THROWS_WITH(binary(tracer, Binary::add, a, v), contains("one shape"));
}

TEST_CASE("a store warns once, and only if it may lose something") {
  Tracer tracer("stores", {});
  const Place count = declare(tracer, "count", signed_literal(tracer, DType::u8, 0));
  store(tracer, count, signed_literal(tracer, DType::i32, 255));
  CHECK(tracer.warnings().empty());
  store(tracer, count, signed_literal(tracer, DType::i32, 256));
  store(tracer, count, tracer.add_value_parameter("x", DType::f32, {}));
  CHECK(tracer.warnings().size() == 1);
}
