#include "taichi_lite/passes/gpu/block_copies.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/passes/gpu/warp.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/runtime/cuda/kernel_abi.h"

namespace taichi_lite::passes {

using namespace ir;

// Each operand that waits holds a register.
constexpr std::size_t waiting_limit = 32;
// About as many as a large GPU holds at once.
constexpr int usual_blocks = 1024;

bool may_fit_in_block(const Kernel& kernel, const CopiedTarget& target) {
  const int size = byte_size(kernel.buffer(target.buffer).dtype);
  return analysis::span_of(kernel, target).count * size <= cuda::shared_memory_limit;
}

Value BlockCopies::global_base(int number) {
  if (target(number).slot < 0) return builder_.leaf(Op::scratch_base, Type::pointer());
  return builder_.leaf(Op::argument, Type::pointer(), {.immediate = target(number).slot});
}

Value BlockCopies::copy_base(int number) {
  return builder_.leaf(Op::private_base, Type::pointer(),
                       {.subject = Subject::copied_target(number)});
}

// Of the two signs of NaN, this is the one that an integer atomic replaces by itself.
Value BlockCopies::empty_value(int number) {
  const DType type = kernel_.buffer(target(number).buffer).dtype;
  const Reduction reduction = target(number).reduction;
  Bits bits = identity(reduction, type);
  if (is_float(type) && reduction == Reduction::max) bits |= sign_bit(type);
  if (is_float(type) && reduction == Reduction::min) bits &= ~sign_bit(type);
  return builder_.constant(type, bits);
}

// The threads of the block share out the elements of each copy in use.
void BlockCopies::for_each_element(const std::function<void(int, Value)>& visit) {
  GraphBuilder& b = builder_;
  for (int number = 0; number < std::ssize(in_use_); ++number) {
    b.when(in_use_[static_cast<std::size_t>(number)], [&] {
      const Value count = b.cast(span_count(b, kernel_, target(number)), DType::i32);
      const Value first = b.integer(DType::i64, analysis::span_of(kernel_, target(number)).first);
      b.loop({b.leaf(Op::lane_index, Type::of(DType::i32))}, [&](const Values& element) -> Values {
        b.exit_if(b.binary(Op::less_equal, count, element[0]), {});
        visit(number, b.binary(Op::add, b.cast(element[0], DType::i64), first));
        return {b.binary(Op::add, element[0], b.integer(DType::i32, task_.block_size))};
      });
    });
  }
}

// A copy pays once a block makes more updates than merging it takes.
Value BlockCopies::is_worth_copying(int number, Value iterations) {
  GraphBuilder& b = builder_;
  if (!may_fit_in_block(kernel_, target(number))) return b.boolean(false);
  const Scalar span{&b, span_count(b, kernel_, target(number))};
  const bool is_settled = span.value->is_constant() && iterations->is_constant();
  const Scalar count{&b, iterations};
  const Scalar blocks =
      is_settled ? ((count / count.constant(task_.block_size)) + 1)
                       .apply(Op::min, count.constant(usual_blocks))
                 : Scalar{&b, b.leaf(Op::block_count, Type::of(DType::i32))}.as(DType::i64);
  const Scalar merges = blocks * span;
  const Scalar pays = (merges / merges.constant(static_cast<double>(target(number).updates)))
                          .apply(Op::less_equal, count);
  if (is_settled && task_.copied.size() == 1) return pays.value;
  const Scalar fits{
      &b, b.leaf(Op::is_private, Type::of(DType::u1), {.subject = Subject::copied_target(number)})};
  return (fits & pays).value;
}

bool BlockCopies::has_none() const {
  return std::ranges::all_of(in_use_, [](Value used) { return used->integer() == 0; });
}

bool BlockCopies::takes_all() const {
  return std::ranges::all_of(in_use_, [](Value used) { return used->integer() == 1; });
}

void BlockCopies::specialize(const std::function<void()>& build) {
  GraphBuilder& b = builder_;
  if (std::ranges::all_of(in_use_, &Node::is_constant)) return build();
  const Values decided = in_use_;
  Value any = b.boolean(false);
  for (const Value used : decided) any = b.binary(Op::bit_or, any, used);
  const auto assuming = [&](const Values& in_use) {
    return [&, in_use] {
      in_use_ = in_use;
      build();
      return Values{};
    };
  };
  b.branch(any, assuming(decided.size() == 1 ? Values{b.boolean(true)} : decided),
           assuming(Values(decided.size(), b.boolean(false))));
  in_use_ = decided;
}

void BlockCopies::open(Value iterations) {
  GraphBuilder& b = builder_;
  for (int number = 0; number < std::ssize(task_.copied); ++number)
    in_use_.push_back(is_worth_copying(number, iterations));
  if (has_none()) return;
  for_each_element([&](int number, Value offset) {
    const Value empty = empty_value(number);
    Cell(b, target(number).buffer, empty->dtype(), {copy_base(number), offset}).write(empty);
  });
  b.barrier();
}

// An element that is still empty may belong to another field, so it is left alone.
void BlockCopies::merge() {
  GraphBuilder& b = builder_;
  if (has_none()) return;
  b.barrier();
  for_each_element([&](int number, Value offset) {
    const Value empty = empty_value(number);
    const int buffer = target(number).buffer;
    const Value total = Cell(b, buffer, empty->dtype(), {copy_base(number), offset}).read();
    b.when(b.unary(Op::bit_not, same_bits(b, total, empty)), [&] {
      Cell(b, buffer, empty->dtype(), {global_base(number), offset})
          .update(static_cast<AtomicOp>(target(number).reduction), {total});
    });
  });
}

void BlockCopies::add(const Node& update, Value offset, Value operand, Collisions collisions) {
  const int number = analysis::copied_target_of(task_, update);
  auto group = std::ranges::find_if(
      waiting_, [&](const Group& held) { return held.target == number && held.offset == offset; });
  if (group == waiting_.end()) group = waiting_.insert(group, {number, offset, collisions});
  // Each rounding of a half would lose much, and a sum of two could overflow.
  const auto same = std::ranges::find(group->updates, update.immediate, &Node::immediate);
  if (same != group->updates.end() && !is_half(update.dtype())) {
    Value& held = group->operands[static_cast<std::size_t>(same - group->updates.begin())];
    held = apply_atomic(builder_, update.atomic, held, Values{operand});
    return;
  }
  group->updates.push_back(&update);
  group->operands.push_back(operand);
  if (++waiting_operands_ == waiting_limit) flush();
}

void BlockCopies::flush() {
  for (Group& group : std::exchange(waiting_, {})) emit(group);
  waiting_operands_ = 0;
}

void BlockCopies::emit(Group& group) {
  GraphBuilder& b = builder_;
  const Node& first = *group.updates[0];
  const auto apply = [&](Value base) {
    for (std::size_t k = 0; k < group.updates.size(); ++k) {
      Attributes attributes = *group.updates[k];
      attributes.sharing = Sharing::shared;
      b.update({base, group.offset}, attributes, Values{group.operands[k]});
    }
    return Values{};
  };
  const auto combined = [&](const std::function<void()>& emit_updates) {
    const Values own = group.operands;
    b.when(combine_equal_keys(b, group.offset, first.atomic, group.operands), emit_updates);
    group.operands = own;
  };
  const auto to_global = [&] {
    if (group.collisions != Collisions::by_data) return apply(global_base(group.target));
    combined([&] { apply(global_base(group.target)); });
    return Values{};
  };
  const auto to_either = [&] {
    const Value is_copied = in_use_[static_cast<std::size_t>(group.target)];
    b.branch(is_copied, [&] { return apply(copy_base(group.target)); }, to_global);
  };
  group.collisions == Collisions::likely ? combined(to_either) : to_either();
}

}  // namespace taichi_lite::passes
