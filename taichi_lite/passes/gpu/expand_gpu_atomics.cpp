#include "taichi_lite/passes/gpu/expand_gpu_atomics.h"

#include <span>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/atomics/cell.h"
#include "taichi_lite/passes/gpu/warp.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class GpuAtomicExpander : public Rewriter {
 public:
  GpuAtomicExpander(Kernel& kernel, const Task& task)
      : Rewriter(*task.graph), kernel_(kernel), block_size_(task.block_size) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op == Op::reduce_lanes) {
      replace(&node, reduce_in_block(builder(), kernel_, block_size_, node.atomic,
                                     mapped(node.operand())));
    } else if (node.op == Op::update) {
      replace(&node, expand(node));
    } else {
      copy(node);
    }
  }

  Value expand(const Node& update) {
    const AtomicOp op = update.atomic;
    const DType type = update.dtype();
    const Values data = mapped(PhysicalAccess(update).data());
    const Cell cell(builder(), update, mapped_address(update));
    if (is_bitwise(op) || is_exchange(op)) return cell.update(op, data);
    const bool adds_halves = is_half(type) && op == AtomicOp::add;
    if (op == AtomicOp::mul || (bit_width(type) < 32 && !adds_halves))
      return cell.update_by_swapping(op, data[0], cell.read_relaxed());
    if (is_float(type) && op != AtomicOp::add) return float_extreme(cell, op, data[0]);
    const Op base = PhysicalAccess(update).pointer()->op;
    const bool in_global_memory = base != Op::private_base && base != Op::shared_base;
    const bool may_flush = update.fast && !update.used;
    return type == DType::f32 && in_global_memory && !may_flush
               ? add_keeping_subnormals(cell, data[0])
               : cell.update(op, data);
  }

  Value choose(Value condition, const std::function<Value()>& if_true,
               const std::function<Value()>& if_false) {
    return builder().branch(
        condition, [&] { return Values{if_true()}; }, [&] { return Values{if_false()}; })[0];
  }

  // The hardware's f32 add flushes subnormals to zero, which only a scatter under fast math may do.
  // With an operand of 2^-100 or more, a subnormal in memory is lost in rounding anyway, and the
  // sum cannot be one.
  Value add_keeping_subnormals(const Cell& cell, Value operand) {
    GraphBuilder& b = builder();
    const Value is_tiny =
        b.binary(Op::less, b.unary(Op::abs, operand), b.real(DType::f32, 0x1p-100));
    return choose(
        is_tiny,
        [&] { return cell.update_by_swapping(AtomicOp::add, operand, cell.read_relaxed()); },
        [&] { return cell.update(AtomicOp::add, {operand}); });
  }

  // Against an operand whose sign bit is clear, floats order as signed integers do. Against one
  // whose sign bit is set they order as unsigned integers, in reverse.
  Value as_integer_extreme(const Cell& cell, AtomicOp op, Value operand) {
    GraphBuilder& b = builder();
    const int bits = bit_width(operand->dtype());
    const auto update_as = [&](DType integer, AtomicOp integer_op) {
      return b.bit_cast(cell.update(integer_op, {b.bit_cast(operand, integer)}), operand->dtype());
    };
    return choose(
        has_sign_bit(operand),
        [&] {
          return update_as(unsigned_integer(bits),
                           op == AtomicOp::max ? AtomicOp::min : AtomicOp::max);
        },
        [&] { return update_as(signed_integer(bits), op); });
  }

  // In that order a positive NaN is above every number and a negative one below. The one that wins
  // has to be swapped out.
  Value float_extreme(const Cell& cell, AtomicOp op, Value operand) {
    GraphBuilder& b = builder();
    // Most updates of an extreme change nothing, and a load does not queue as an atomic does.
    const Value seen = cell.read_relaxed();
    const Value is_beaten = same_bits(b, apply_atomic(b, op, seen, Values{operand}), seen);
    return choose(
        b.binary(Op::bit_or, is_nan(operand), is_beaten), [&] { return seen; },
        [&] {
          const Value old = as_integer_extreme(cell, op, operand);
          const Value winning_sign =
              b.binary(Op::equal, has_sign_bit(old), b.boolean(op == AtomicOp::min));
          return choose(
              b.binary(Op::bit_and, is_nan(old), winning_sign),
              [&] { return cell.update_by_swapping(op, operand, old); }, [&] { return old; });
        });
  }

  Value is_nan(Value value) { return builder().binary(Op::not_equal, value, value); }

  Value has_sign_bit(Value value) {
    const DType integer = signed_integer(bit_width(value->dtype()));
    return builder().binary(Op::less, builder().bit_cast(value, integer),
                            builder().integer(integer, 0));
  }

  Kernel& kernel_;
  int block_size_;
};

}  // namespace

void expand_gpu_atomics(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.parallel) task.graph = GpuAtomicExpander(kernel, task).run();
  }
}

}  // namespace taichi_lite::passes
