#include "taichi_lite/passes/cpu/lane_scans.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

Value lane_numbers(GraphBuilder& b) { return b.leaf(Op::lane_index, Type::of(DType::i32, true)); }

// Each step doubles the blocks of lanes that know their own total. The upper half of a block adds
// the lower half's.
PrefixSums scan(GraphBuilder& b, int lanes, Value addends) {
  const Value zero = b.constant(addends->dtype(), 0);
  Value before = zero;
  Value total = addends;
  for (int half = 1; half < lanes; half *= 2) {
    const Value other = b.swap_lanes(total, half);
    const Value bit = b.binary(Op::bit_and, lane_numbers(b), b.integer(DType::i32, half));
    before = b.binary(Op::add, before, b.select(b.cast(bit, DType::u1), other, zero));
    total = b.binary(Op::add, total, other);
  }
  return {before, b.first_lane(total, b.boolean(true))};
}

}  // namespace

PrefixSums prefix_sums(GraphBuilder& b, int lanes, Value addends, Value mask) {
  const DType type = addends->dtype();
  if (addends->type.varying) return scan(b, lanes, b.select(mask, addends, b.constant(type, 0)));
  const Value earlier =
      mask->type.varying ? scan(b, lanes, b.cast(mask, DType::i32)).before : lane_numbers(b);
  const Value active = mask->type.varying ? b.count_lanes(mask) : b.integer(DType::i32, lanes);
  return {b.binary(Op::mul, b.cast(earlier, type), addends),
          b.binary(Op::mul, b.cast(active, type), addends)};
}

Value repeats_key(GraphBuilder& b, Value keys, Value mask) {
  Value repeats = b.binary(Op::equal, keys, b.rotate_lanes(keys, 1));
  for (const Value condition : {mask, b.rotate_lanes(mask, 1), b.cast(lane_numbers(b), DType::u1)})
    repeats = b.binary(Op::bit_and, repeats, condition);
  return repeats;
}

// `reach` is nonzero in the lanes whose run goes back at least `distance` lanes. Lane 0 never
// repeats, so nothing wraps around.
Value reduce_runs(GraphBuilder& b, int lanes, AtomicOp op, Value values, Value repeats) {
  Value reach = b.cast(repeats, DType::i32);
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Value joined = apply_atomic(b, op, b.rotate_lanes(values, distance), Values{values});
    values = b.select(b.cast(reach, DType::u1), joined, values);
    reach = b.binary(Op::bit_and, reach, b.rotate_lanes(reach, distance));
  }
  return values;
}

// Only 32-bit values have an instruction that takes all the lanes at once.
Value pack_active(GraphBuilder& b, Value value, Value mask) {
  const DType type = value->dtype();
  if (!value->type.varying || !mask->type.varying) return value;
  if (bit_width(type) == 32) return b.pack_lanes(value, mask);
  const DType raw = is_float(type) ? unsigned_integer(bit_width(type)) : type;
  const auto pack_low_bits = [&](Value bits) {
    return b.pack_lanes(b.cast(bits, DType::u32), mask);
  };
  const Value bits = b.bit_cast(value, raw);
  Value packed = b.cast(pack_low_bits(bits), raw);
  if (bit_width(type) == 64) {
    const Value shift = b.integer(raw, 32);
    const Value high = b.cast(pack_low_bits(b.binary(Op::shift_right, bits, shift)), raw);
    packed = b.binary(Op::bit_or, packed, b.binary(Op::shift_left, high, shift));
  }
  return b.bit_cast(packed, type);
}

}  // namespace taichi_lite::passes
