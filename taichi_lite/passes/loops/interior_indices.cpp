#include "taichi_lite/passes/loops/interior_indices.h"

#include <limits>

#include "taichi_lite/passes/loops/linear_sum.h"

namespace taichi_lite::passes {

using namespace ir;

Bounds interior_indices(GraphBuilder& b, const analysis::Interior& interior, Bounds row,
                        Value origin, const std::function<Value(Value)>& recompute) {
  const auto number = [&](std::int64_t value) { return b.integer(DType::i64, value); };
  const auto add = [&](Value left, Value right) { return b.binary(Op::add, left, right); };
  for (const analysis::Interior::Bound& bound : interior.bounds) {
    const Value shift = linear_sum(b, bound.shift, recompute);
    const Value at_origin = add(b.cast(origin, DType::i64), b.cast(shift, DType::i64));
    const Value limit =
        bound.limit != nullptr ? b.cast(recompute(bound.limit), DType::i64) : number(0);
    using Limits = std::numeric_limits<std::int32_t>;
    const Value least = bound.above ? add(limit, number(bound.margin)) : number(Limits::min());
    const Value most = bound.above ? number(Limits::max()) : add(limit, number(-bound.margin));
    row.begin = b.binary(Op::max, row.begin, b.binary(Op::sub, least, at_origin));
    row.end = b.binary(Op::min, row.end, b.binary(Op::sub, add(most, number(1)), at_origin));
  }
  return row;
}

}  // namespace taichi_lite::passes
