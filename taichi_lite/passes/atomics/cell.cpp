#include "taichi_lite/passes/atomics/cell.h"

namespace taichi_lite::passes {

using namespace ir;

Value Cell::read(bool relaxed) const {
  Attributes attributes = place_;
  attributes.relaxed = relaxed;
  return builder_.read(address_, builder_.boolean(true), attributes, Type::of(type_))[0];
}

void Cell::write(Value value) const {
  builder_.write(address_, builder_.boolean(true), place_, Values{value});
}

Value Cell::update(AtomicOp op, const Values& data) const {
  Attributes attributes = place_;
  attributes.atomic = op;
  return builder_.update(address_, attributes, data);
}

Value Cell::update_by_swapping(AtomicOp op, Value operand, Value seen) const {
  return builder_.loop({seen}, [&](const Values& old) -> Values {
    const Value next = apply_atomic(builder_, op, old[0], Values{operand});
    // An update that changes nothing need not take the cache line from the other cores.
    builder_.exit_if(same_bits(builder_, next, old[0]), old);
    const Value found = update(AtomicOp::compare_exchange, {old[0], next});
    builder_.exit_if(same_bits(builder_, found, old[0]), old);
    return {found};
  })[0];
}

}  // namespace taichi_lite::passes
