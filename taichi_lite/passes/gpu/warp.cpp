#include "taichi_lite/passes/gpu/warp.h"

#include "taichi_lite/passes/atomics/cell.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

Value low_bits(GraphBuilder& b, Value value, int count) {
  return b.binary(Op::bit_and, value, b.integer(value->dtype(), count - 1));
}
Value is_zero(GraphBuilder& b, Value value) {
  return b.binary(Op::equal, value, b.integer(value->dtype(), 0));
}

// Afterwards every thread has the total of its aligned group of `width`.
Value butterfly(GraphBuilder& b, AtomicOp op, Value value, int width) {
  const Value everyone = whole_warp(b);
  const Value lane = lane_in_warp(thread_in_block(b)).value;
  for (int distance = width / 2; distance > 0; distance /= 2) {
    const Value partner = b.binary(Op::bit_xor, lane, b.integer(DType::i32, distance));
    value = apply_atomic(b, op, value, Values{b.shuffle(everyone, value, partner)});
  }
  return value;
}

}  // namespace

Value reduce_in_block(GraphBuilder& b, Kernel& kernel, int block_size, AtomicOp op, Value value) {
  value = butterfly(b, op, value, warp_size);
  const int warps = block_size / warp_size;
  if (warps == 1) return value;
  const int buffer =
      add_shared_buffer(kernel, concatenate("warps", kernel.buffers.size()), value->dtype(), warps);
  const auto total_of = [&](Value warp) {
    return Cell(
        b, buffer, value->dtype(),
        {b.leaf(Op::shared_base, Type::pointer(), {.subject = Subject::buffer(buffer)}), warp});
  };
  const Value thread = thread_in_block(b).value;
  b.when(is_zero(b, low_bits(b, thread, warp_size)), [&] {
    total_of(b.binary(Op::floor_div, thread, b.integer(DType::i32, warp_size))).write(value);
  });
  b.barrier();
  return butterfly(b, op, total_of(low_bits(b, thread, warps)).read(), warps);
}

Value count_repeated_keys(GraphBuilder& b, Value key) {
  const Scalar peers{&b, b.matching_threads(whole_warp(b), key)};
  const Scalar own =
      peers.constant(1).apply(Op::shift_left, lane_in_warp(thread_in_block(b)).as(DType::u32));
  const Scalar repeats = (peers & (own - 1)).as(DType::u1);
  return b.unary(Op::popcount, b.ballot(whole_warp(b), repeats.value));
}

// The threads with one key form a list in lane order. In each round every thread takes in its
// successor's totals and moves on to that one's successor, so the head has them all after as many
// rounds as the longest list's length has bits.
Value combine_equal_keys(GraphBuilder& b, Value key, AtomicOp op, Values& values) {
  const Value one = b.integer(DType::u32, 1);
  const Value members = b.active_threads();
  const Value peers = b.matching_threads(members, key);
  const Value lane = lane_in_warp(thread_in_block(b)).value;
  const Value own = b.binary(Op::shift_left, one, b.cast(lane, DType::u32));
  const Value earlier = b.binary(Op::bit_and, peers, b.binary(Op::sub, own, one));
  const Value later = b.binary(Op::bit_xor, peers, b.binary(Op::bit_or, earlier, own));
  // The number of trailing zeros, which is `warp_size` at the end of a list.
  const Value below_next =
      b.binary(Op::bit_and, b.unary(Op::bit_not, later), b.binary(Op::sub, later, one));
  values.push_back(b.cast(b.unary(Op::popcount, below_next), DType::i32));
  values = b.loop(values, [&](const Values& held) {
    const Value has_next = b.binary(Op::less, held.back(), b.integer(DType::i32, warp_size));
    b.exit_if(is_zero(b, b.ballot(members, has_next)), held);
    const Value source = b.select(has_next, held.back(), lane);
    Values next;
    for (const Value value : held) {
      const Value other = b.shuffle(members, value, source);
      const bool is_link = next.size() + 1 == held.size();
      next.push_back(
          is_link ? other : b.select(has_next, apply_atomic(b, op, value, Values{other}), value));
    }
    return next;
  });
  values.pop_back();
  return is_zero(b, earlier);
}

}  // namespace taichi_lite::passes
