#include "taichi_lite/frontend/matrix.h"

#include <bit>
#include <limits>

#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {

using ir::Scalar;
namespace {

[[noreturn]] void reject(std::string_view need, const Tensor& left, const Tensor& right) {
  throw Error(ErrorKind::type,
              concatenate(need, ", not ", left.describe(), " and ", right.describe()));
}

// Reads both operands in their promoted type.
struct Factors {
  Factors(Tracer& tracer, const Tensor& first, const Tensor& second)
      : builder(&tracer.builder()),
        left(cast(tracer, first, promote(first.dtype, second.dtype))),
        right(cast(tracer, second, left.dtype)) {}

  [[nodiscard]] Scalar product(int left_index, int right_index) const {
    return Scalar{builder, left[left_index]} * Scalar{builder, right[right_index]};
  }

  ir::GraphBuilder* builder;
  Tensor left;
  Tensor right;
};

// The determinant of the rows and columns whose bits are set, expanded along the first row.
// Value numbering shares the smaller minors.
Scalar minor_of(ir::GraphBuilder& builder, const Tensor& matrix, unsigned rows, unsigned columns) {
  if (rows == 0) return {&builder, builder.integer(matrix.dtype, 1)};
  const int row = std::countr_zero(rows);
  const unsigned other_rows = rows & (rows - 1);
  Scalar sum;
  for (unsigned rest = columns, count = 0; rest != 0; rest &= rest - 1, ++count) {
    const int column = std::countr_zero(rest);
    Scalar term{&builder, matrix.at(row, column)};
    if (other_rows != 0) {
      term = term * minor_of(builder, matrix, other_rows, columns & ~(1U << column));
    }
    if (count == 0) {
      sum = term;
    } else {
      sum = count % 2 == 0 ? sum + term : sum - term;
    }
  }
  return sum;
}

}  // namespace

void require_square(std::string_view operation, const Tensor& value, int least, int most) {
  const Shape shape = value.shape;
  if (shape.rank != 2 || shape.rows != shape.columns) {
    throw Error(ErrorKind::type,
                concatenate(operation, " needs a square matrix, not ", value.describe()));
  }
  if (shape.rows < least || shape.rows > most) {
    const std::string sizes = least == most ? concatenate(least) : concatenate(least, " to ", most);
    throw Error(ErrorKind::type, concatenate(operation, " supports matrices of ", sizes,
                                             " rows, not ", value.describe()));
  }
}

Tensor assemble(Tracer& tracer, std::span<const Tensor> parts, Shape shape,
                std::optional<DType> type) {
  if (parts.empty()) throw Error(ErrorKind::type, "a vector or matrix needs at least one entry");
  Tensor result{parts.front().dtype, shape, {}};
  for (const Tensor& part : parts) result.dtype = promote(result.dtype, part.dtype);
  result.dtype = type.value_or(result.dtype);
  for (const Tensor& part : parts) {
    for (const ir::Value element : part.elements) {
      result.elements.push_back(tracer.literals().convert(element, result.dtype));
    }
  }
  if (std::ssize(result.elements) != shape.count()) {
    throw Error(ErrorKind::type, concatenate(result.describe(), " cannot be made from ",
                                             result.elements.size(), " values"));
  }
  return type ? explicit_cast(tracer, result, *type) : result;
}

Tensor reduce(Tracer& tracer, Binary op, const Tensor& value) {
  Tensor result = Tensor::of(value[0]);
  for (int k = 1; k < value.shape.count(); ++k) {
    result = binary(tracer, op, result, Tensor::of(value[k]));
  }
  return result;
}

Tensor matrix_product(Tracer& tracer, const Tensor& left, const Tensor& right) {
  const int rows = left.shape.rank == 2 ? left.shape.rows : 1;
  const int inner = left.shape.count() / rows;
  const int columns = right.shape.columns;
  if (left.is_scalar() || right.is_scalar() || inner != right.shape.rows) {
    reject("'@' needs as many columns on the left as rows on the right", left, right);
  }
  Shape shape;
  if (left.shape.rank == 2) {
    shape = right.shape.rank == 2 ? Shape::matrix(rows, columns) : Shape::vector(rows);
  } else if (right.shape.rank == 2) {
    shape = Shape::vector(columns);
  }
  const Factors factors(tracer, left, right);
  return generate(shape, [&](int index) {
    const int start = index / columns * inner;
    const int column = index % columns;
    Scalar sum = factors.product(start, column);
    for (int k = 1; k < inner; ++k) sum = sum + factors.product(start + k, (k * columns) + column);
    return sum.value;
  });
}

Tensor dot(Tracer& tracer, const Tensor& left, const Tensor& right) {
  if (left.shape.rank != 1 || left.shape != right.shape) {
    reject("dot() needs two vectors of one length", left, right);
  }
  return matrix_product(tracer, left, right);
}

Tensor cross(Tracer& tracer, const Tensor& left, const Tensor& right) {
  const int size = left.shape.rows;
  if (left.shape.rank != 1 || left.shape != right.shape || size < 2 || size > 3) {
    reject("cross() needs two vectors of 2 entries or two of 3", left, right);
  }
  const Factors factors(tracer, left, right);
  const auto area = [&](int i, int j) {
    const Scalar forward = factors.product(i, j);
    return (forward - factors.product(j, i)).value;
  };
  if (size == 2) return Tensor::of(area(0, 1));
  return generate(left.shape, [&](int k) { return area((k + 1) % 3, (k + 2) % 3); });
}

Tensor outer_product(Tracer& tracer, const Tensor& left, const Tensor& right) {
  if (left.shape.rank != 1 || right.shape.rank != 1) {
    reject("outer_product() needs two vectors", left, right);
  }
  const Factors factors(tracer, left, right);
  const int columns = right.shape.rows;
  return generate(Shape::matrix(left.shape.rows, columns),
                  [&](int k) { return factors.product(k / columns, k % columns).value; });
}

Tensor transpose(Tracer& /*tracer*/, const Tensor& matrix) {
  if (matrix.shape.rank != 2) {
    throw Error(ErrorKind::type, concatenate("transpose() needs a matrix, not ", matrix.describe(),
                                             "; for a @ b.transpose(), write a.outer_product(b)"));
  }
  const int rows = matrix.shape.rows;
  return generate(Shape::matrix(matrix.shape.columns, rows),
                  [&](int k) { return matrix.at(k % rows, k / rows); });
}

Tensor trace(Tracer& tracer, const Tensor& matrix) {
  require_square("trace()", matrix, 1, std::numeric_limits<int>::max());
  const Shape diagonal = Shape::vector(matrix.shape.rows);
  return reduce(tracer, Binary::add, generate(diagonal, [&](int k) { return matrix.at(k, k); }));
}

Tensor determinant(Tracer& tracer, const Tensor& matrix) {
  require_square("determinant()", matrix, 1, 4);
  const unsigned all = (1U << matrix.shape.rows) - 1;
  return Tensor::of(minor_of(tracer.builder(), matrix, all, all).value);
}

Tensor inverse(Tracer& tracer, const Tensor& matrix) {
  require_square("inverse()", matrix, 1, 4);
  const DType type = promote(matrix.dtype, tracer.options().default_float);
  const Tensor real = cast(tracer, matrix, type);
  const int size = matrix.shape.rows;
  const unsigned all = (1U << size) - 1;
  // Its reciprocal may overflow, and 41 * (1 / 41) is not 1.
  const Scalar whole = minor_of(tracer.builder(), real, all, all);
  return generate(matrix.shape, [&](int k) {
    const int row = k / size;
    const int column = k % size;
    const Scalar entry =
        minor_of(tracer.builder(), real, all & ~(1U << column), all & ~(1U << row)) / whole;
    return ((row + column) % 2 == 0 ? entry : -entry).value;
  });
}

}  // namespace taichi_lite::frontend
