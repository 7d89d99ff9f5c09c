// Turns a linear form back into arithmetic.
#pragma once

#include <functional>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

// The sum is a signed integer of the form's width. `value_of` gives the builder's value for a term.
inline ir::Value linear_sum(ir::GraphBuilder& builder, const analysis::LinearForm& form,
                            const std::function<ir::Value(ir::Value)>& value_of) {
  const DType type = signed_integer(form.bits);
  ir::Value sum = builder.integer(type, form.constant);
  for (const auto& [term, factor] : form.terms) {
    const ir::Value multiple = builder.binary(ir::Op::mul, builder.cast(value_of(term), type),
                                              builder.integer(type, factor));
    sum = builder.binary(ir::Op::add, sum, multiple);
  }
  return sum;
}

}  // namespace taichi_lite::passes
