#include "taichi_lite/passes/simt/warp_exchanges.h"

#include <array>

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Threads exchange integers of 32 or 64 bits.
Value to_word(GraphBuilder& b, Value value) {
  const int bits = bit_width(value->dtype());
  if (is_float(value->dtype())) value = b.bit_cast(value, unsigned_integer(bits));
  return b.cast(value, bits == 64 ? DType::u64 : DType::u32);
}

Scalar shuffle(Scalar value, Scalar source) {
  GraphBuilder& b = *value.builder;
  const DType type = value.value->dtype();
  const Value word = b.shuffle(whole_warp(b), to_word(b, value.value), source.value);
  if (!is_float(type)) return {&b, b.cast(word, type)};
  return {&b, b.bit_cast(b.cast(word, unsigned_integer(bit_width(type))), type)};
}

// Each step doubles the number of threads whose values a thread has combined.
Scalar scan(AtomicOp op, Scalar value, Scalar active) {
  GraphBuilder& b = *value.builder;
  b.set_fast_math(false);
  const Scalar lane = lane_in_warp(thread_in_block(b));
  value = select(active, value,
                 value.with_bits(identity(static_cast<Reduction>(op), value.value->dtype())));
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Scalar before = shuffle(value, lane_in_warp(lane - distance));
    value = select(lane < distance, value,
                   {&b, apply_atomic(b, op, before.value, std::array{value.value})});
  }
  return value;
}

}  // namespace

Scalar threads_where(Scalar condition) {
  GraphBuilder& b = *condition.builder;
  if (condition.value->integer() == 1) return {&b, whole_warp(b)};
  return {&b, b.ballot(whole_warp(b), condition.value)};
}

Value exchange_in_whole_warp(const Node& node, Scalar active,
                             const std::function<Value(Value)>& mapped) {
  GraphBuilder& b = *active.builder;
  if (node.op == Op::active_threads) return threads_where(active).value;
  if (node.op == Op::scan_threads)
    return scan(node.atomic, {&b, mapped(node.operand())}, active).value;
  if (node.op == Op::warp_barrier) return b.append(Op::warp_barrier, {}, {whole_warp(b)});
  const WarpExchange exchange(node);
  const Scalar members{&b, mapped(exchange.members())};
  const Scalar value{&b, mapped(exchange.value())};
  if (node.op == Op::ballot) return (members & threads_where(active & value)).value;
  if (node.op == Op::shuffle)
    return shuffle(select(active, value, value.with_bits(0)), {&b, mapped(exchange.source())})
        .value;
  const Scalar matching{&b, b.matching_threads(whole_warp(b), to_word(b, value.value))};
  return (members & threads_where(active) & matching).value;
}

}  // namespace taichi_lite::passes
