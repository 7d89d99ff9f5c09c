#include "taichi_lite/passes/expand_atomics.h"

#include <algorithm>
#include <map>
#include <span>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool has_hardware_atomic(AtomicOp op, DType type) {
  if (op == AtomicOp::add) return !is_half(type) && type != DType::u1;
  return op >= AtomicOp::bit_and;
}

class AtomicExpander : public Rewriter {
 public:
  explicit AtomicExpander(const Task& task) : Rewriter(*task.graph), task_(task) {}

 private:
  static bool is_copied(const Node* node) {
    return node->op == Op::update && node->sharing == Sharing::copied;
  }

  // Nothing else in the task touches a copied target, so its updates may wait for one another and
  // share one test of whether the launch made a copy.
  void rewrite_body(const Region& region) override {
    std::map<int, Values> waiting;
    const auto flush = [&] {
      for (const auto& [target, updates] : waiting) emit_copied(target, updates);
      waiting.clear();
    };
    for (const Node* node : region.body) {
      if (is_copied(node)) {
        waiting[copied_target(*node)].push_back(node);
        continue;
      }
      flush();
      visit(*node);
    }
    flush();
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::reduce_lanes) {
      replace(&node, reduce_lanes(node));
    } else if (node.op != Op::update) {
      copy(node);
    } else if (node.sharing == Sharing::exclusive) {
      replace(&node, emit_plain(node, mapped(node.operands[0])));
    } else {
      replace(&node, emit_shared(node));
    }
  }

  Value reduce_lanes(const Node& node) {
    Builder& b = builder();
    Value value = mapped(node.operands[0]);
    for (int distance = task_.lanes / 2; distance > 0; distance /= 2) {
      const Values other = {
          b.append(Op::swap_lanes, value->type, {value}, {.immediate = distance})};
      value = apply_atomic(b, node.atomic, value, other);
    }
    return b.append(Op::first_lane, node.type, {value, b.boolean(true)});
  }

  [[nodiscard]] int copied_target(const Node& update) const {
    const Value pointer = update.operands[0];
    const std::int64_t slot = pointer->op == Op::argument ? pointer->immediate : -1;
    const auto found = std::ranges::find_if(task_.copied, [&](const CopiedTarget& target) {
      return target.buffer == update.target && target.slot == slot;
    });
    expect(found != task_.copied.end(), "a copied update has a target");
    return static_cast<int>(found - task_.copied.begin());
  }

  void emit_copied(int target, const Values& updates) {
    Builder& b = builder();
    b.set_location(updates[0]->location);
    const Value base = b.leaf(Op::private_base, Type::pointer(), {.target = target});
    b.branch(
        b.leaf(Op::is_private, Type::of(DType::u1), {.target = target}),
        [&] {
          for (const Value update : updates) emit_plain(*update, base);
          return Values{};
        },
        [&] {
          for (const Value update : updates) emit_shared(*update);
          return Values{};
        });
  }

  static Attributes place_of(const Node& update) {
    return {.immediate = update.immediate, .target = update.target};
  }

  Value read(const Node& update, Value pointer, bool relaxed) {
    Attributes attributes = place_of(update);
    attributes.relaxed = relaxed;
    const Values operands = {pointer, mapped(update.operands[1]), builder().boolean(true)};
    return builder().append(Op::read, {}, operands, attributes, {}, {update.type})->results[0];
  }

  Value same_bits(Value left, Value right) {
    const DType raw =
        is_float(left->dtype()) ? unsigned_integer(bit_width(left->dtype())) : left->dtype();
    return builder().binary(Op::equal, builder().bit_cast(left, raw),
                            builder().bit_cast(right, raw));
  }

  Value emit_plain(const Node& update, Value pointer) {
    Builder& b = builder();
    const Values data = mapped(std::span(update.operands).subspan(2));
    const Value old = read(update, pointer, false);
    // A running extreme seldom changes, and one comparison shows when it does not.
    Value may_change = b.boolean(true);
    if (is_float(old->dtype()) &&
        (update.atomic == AtomicOp::min || update.atomic == AtomicOp::max)) {
      const bool lowers = update.atomic == AtomicOp::min;
      may_change =
          b.unary(Op::bit_not, b.binary(Op::less, lowers ? old : data[0], lowers ? data[0] : old));
    }
    b.when(may_change, [&] {
      b.append(Op::write, {},
               {pointer, mapped(update.operands[1]), b.boolean(true),
                apply_atomic(b, update.atomic, old, data)},
               place_of(update));
    });
    return old;
  }

  Value emit_shared(const Node& update) {
    Builder& b = builder();
    const Values operands = mapped(update.operands);
    Attributes attributes = place_of(update);
    if (has_hardware_atomic(update.atomic, update.dtype())) {
      attributes.atomic = update.atomic;
      return b.append(Op::update, update.type, operands, attributes);
    }
    attributes.atomic = AtomicOp::compare_exchange;
    return b.loop({read(update, operands[0], true)}, [&](const Values& old) -> Values {
      const Value next = apply_atomic(b, update.atomic, old[0], std::span(operands).subspan(2));
      // An update that changes nothing need not take the cache line from the other cores.
      b.exit_if(same_bits(next, old[0]), old);
      const Value seen =
          b.append(Op::update, update.type, {operands[0], operands[1], old[0], next}, attributes);
      b.exit_if(same_bits(seen, old[0]), old);
      return {seen};
    })[0];
  }

  const Task& task_;
};

}  // namespace

void expand_atomics(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.parallel) task.graph = AtomicExpander(task).run();
  }
}

}  // namespace taichi_lite::passes
