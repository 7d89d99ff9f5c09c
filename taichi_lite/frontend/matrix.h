// Operations on whole vectors and matrices, unrolled into scalar arithmetic.
#pragma once

#include <optional>
#include <span>

#include "taichi_lite/frontend/arithmetic.h"

namespace taichi_lite::frontend {

// Lays the elements of the parts out in one shape, in `type` or else in their promoted type.
Tensor assemble(Tracer& tracer, std::span<const Tensor> parts, Shape shape,
                std::optional<DType> type = {});

// Combines all the elements, from the first to the last.
Tensor reduce(Tracer& tracer, Binary op, const Tensor& value);

// A vector counts as a row on the left and as a column on the right.
Tensor matrix_product(Tracer& tracer, const Tensor& left, const Tensor& right);
Tensor dot(Tracer& tracer, const Tensor& left, const Tensor& right);
// A vector for three entries, and a scalar for two.
Tensor cross(Tracer& tracer, const Tensor& left, const Tensor& right);
Tensor outer_product(Tracer& tracer, const Tensor& left, const Tensor& right);

Tensor transpose(Tracer& tracer, const Tensor& matrix);
Tensor trace(Tracer& tracer, const Tensor& matrix);
// Both take at most four rows. An inverse is at least as wide as the default float.
Tensor determinant(Tracer& tracer, const Tensor& matrix);
Tensor inverse(Tracer& tracer, const Tensor& matrix);

// Throws unless the value is a square matrix whose size is within these limits.
void require_square(std::string_view operation, const Tensor& value, int least, int most);

}  // namespace taichi_lite::frontend
