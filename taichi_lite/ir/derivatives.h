// The rules that the op table's `derivative` column names. Each is an `ir::Derivative`.
//
// All but the products give zero for a factor of zero, even where the partial derivative is
// infinite or NaN: a root or a quotient that nothing depends on must not spoil a gradient.
#pragma once

#include <type_traits>

#include "taichi_lite/ir/op.h"

namespace taichi_lite::ir::derivative {

using Rule = std::remove_pointer_t<Derivative>;

Rule zero, one, neg, sub, select, of_value, of_stand_in;
Rule mul, mul_add;
Rule abs, extremum, div, remainder, sqrt, exp, log, log2, sin, cos, tan, asin, acos, tanh, atan2,
    pow;

// The term, or zero where the factor is.
const Node* unless_zero(GraphBuilder& builder, const Node* factor, const Node* term);

}  // namespace taichi_lite::ir::derivative
