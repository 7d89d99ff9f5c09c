#include "taichi_lite/passes/cpu/accumulate_in_loops.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/atomics/atomic_report.h"
#include "taichi_lite/passes/cpu/local_accesses.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Beyond this many in one loop, accumulators are spilled, and gain little.
constexpr std::size_t accumulator_limit = 16;

// Whether the same arithmetic gives both from the same values.
bool is_same_value(Value left, Value right, int depth = 8) {
  if (left == right) return true;
  return depth > 0 && left->is_movable() && left->op == right->op && left->type == right->type &&
         std::ranges::equal(left->operands, right->operands, [&](Value first, Value second) {
           return is_same_value(first, second, depth - 1);
         });
}

bool is_same_element(const Node& first, const Node& second) {
  const PhysicalAccess left(first);
  const PhysicalAccess right(second);
  return static_cast<const Attributes&>(first) == static_cast<const Attributes&>(second) &&
         left.pointer() == right.pointer() && left.run_length() == right.run_length() &&
         is_same_value(left.offset(), right.offset());
}

// Nothing reads a copied target, and the loads of a relaxed extreme need not see its latest value.
bool may_wait(const Kernel& kernel, const Node& node) {
  if (node.op != Op::update) return false;
  const bool is_extreme = node.atomic == AtomicOp::min || node.atomic == AtomicOp::max;
  return node.sharing == Sharing::copied ||
         (is_extreme && node.relaxed && !node.used && !kernel.buffer(node.buffer()).is_bookkeeping);
}

// Finds, for each update that may wait, the outermost loop in which its address is fixed.
class FixedAddresses {
 public:
  FixedAddresses(const Kernel& kernel, const Graph& graph, Variant variant)
      : kernel_(kernel), accesses_(kernel, graph.root, variant), depth_(graph, 0) {
    visit(graph.root);
  }

  std::unordered_map<Value, Values> updates_by_loop;

 private:
  [[nodiscard]] bool follows_from_operands(const Node& node) const {
    if (node.op != Op::read) return node.is_movable();
    // The blocks of a sparse tree also change in ways that are no accesses.
    const Buffer& buffer = kernel_.buffer(node.buffer());
    return accesses_.is_read_only(node.buffer()) && !buffer.column_of;
  }

  void visit(const Region& region) {
    for (const Value argument : region.arguments) depth_[argument] = loops_.size();
    for (const Node* node : region.body) {
      std::size_t depth = loops_.size();
      if (follows_from_operands(*node)) {
        depth = 0;
        for (const Value operand : node->operands) depth = std::max(depth, depth_[operand]);
      }
      depth_[node] = depth;
      for (const Value result : node->results) depth_[result] = depth;
      if (may_wait(kernel_, *node)) note(*node);
      if (node->op == Op::loop) loops_.push_back(node);
      const std::size_t outside = outside_lanes_;
      if (node->op == Op::per_lane) outside_lanes_ = loops_.size();
      for (const Region& nested : node->regions) visit(nested);
      outside_lanes_ = outside;
      if (node->op == Op::loop) loops_.pop_back();
    }
  }

  void note(const Node& update) {
    const std::size_t depth = std::max(depth_[PhysicalAccess(update).offset()], outside_lanes_);
    if (depth == loops_.size()) return;
    Values& updates = updates_by_loop[loops_[depth]];
    std::size_t scalars = PhysicalAccess(update).run_length();
    for (const Value earlier : updates) scalars += PhysicalAccess(*earlier).run_length();
    if (scalars <= accumulator_limit) updates.push_back(&update);
  }

  const Kernel& kernel_;
  analysis::Accesses accesses_;
  NodeMap<std::size_t> depth_;  // how many of the enclosing loops a value changes with
  Values loops_;
  // How many of them lie around a `per_lane` region, whose lanes need not be active out there.
  std::size_t outside_lanes_ = 0;
};

class Accumulator : public Rewriter {
 public:
  Accumulator(Kernel& kernel, Task& task, const FixedAddresses& fixed)
      : Rewriter(*task.graph),
        kernel_(kernel),
        task_(task),
        fixed_(fixed),
        owner_(source(), nullptr),
        partials_(source()) {
    walk(source().root, [&](const Node& node) {
      for (const Value result : node.results) owner_[result] = &node;
    });
  }

 private:
  // The masked tail of a row is a branch just after its loop, and shares the loop's accumulators.
  void rewrite_body(const Region& region) override {
    Values held;
    const auto finish_held = [&] {
      for (const Value update : std::exchange(held, {})) finish(*update);
    };
    for (const Node* node : region.body) {
      if (node->op == Op::branch) {
        for (const Value update : held) share_with(Branch(*node).if_true(), *update);
      } else if (!node->is_movable()) {
        finish_held();
      }
      const auto found = fixed_.updates_by_loop.find(node);
      if (found != fixed_.updates_by_loop.end()) {
        held = found->second;
        for (const Value update : held) start(*update);
      }
      visit(*node);
      if (node->op == Op::branch) finish_held();
    }
    finish_held();
  }

  void share_with(const Region& region, const Node& update) {
    for (const Node* node : region.body) {
      if (node->op == Op::update && partials_[node].empty() && is_same_element(*node, update))
        partials_[node] = partials_[&update];
      if (node->op != Op::branch) continue;
      for (const Region& side : node->regions) share_with(side, update);
    }
  }

  void rewrite(const Node& node) override {
    partials_[&node].empty() ? copy(node) : accumulate(node);
  }

  // The lanes' copies of a local scalar lie side by side.
  Value lane() {
    GraphBuilder& b = builder();
    return task_.lanes == 1 ? b.integer(DType::i32, 0)
                            : b.leaf(Op::lane_index, Type::of(DType::i32));
  }

  Value load(int partial) { return read_local(builder(), kernel_, partial, lane()); }
  void store(int partial, Value value) { write_local(builder(), partial, lane(), value); }

  static DType partial_type(const Node& update) {
    return is_half(update.dtype()) ? DType::f32 : update.dtype();
  }

  Value identity_of(const Node& update) {
    const DType type = partial_type(update);
    return builder().constant(type, identity(static_cast<Reduction>(update.atomic), type));
  }

  void start(const Node& update) {
    for (std::size_t k = 0; k < PhysicalAccess(update).run_length(); ++k) {
      const int partial = add_local_buffer(kernel_, concatenate("partial", kernel_.buffers.size()),
                                           partial_type(update), 1);
      partials_[&update].push_back(partial);
      store(partial, identity_of(update));
    }
    add_to_report(kernel_, task_, update,
                  "along a row or an inner loop the element stays the same, so the updates "
                  "accumulate in a register first");
  }

  void accumulate(const Node& update) {
    GraphBuilder& b = builder();
    const Values data = mapped(PhysicalAccess(update).data());
    for (std::size_t k = 0; k < data.size(); ++k) {
      const int partial = partials_[&update][k];
      const Values operand = {b.cast(data[k], partial_type(update))};
      store(partial, apply_atomic(b, update.atomic, load(partial), operand));
    }
  }

  // Computes again what the loop computed from the values before it.
  Value restore(Value value) {
    if (builder().is_visible(mapped(value))) return mapped(value);
    const Node& node = value->op == Op::result ? *owner_[value] : *value;
    for (const Value operand : node.operands) restore(operand);
    visit(node);
    return mapped(value);
  }

  // A total that is still the identity is not applied: the loop may never have reached the update,
  // and its address need not be valid then.
  void finish(const Node& update) {
    GraphBuilder& b = builder();
    b.set_location(update.location);
    Values totals;
    Value changed = b.boolean(false);
    for (const int partial : partials_[&update]) {
      const Value total = load(partial);
      changed = b.binary(Op::bit_or, changed,
                         b.unary(Op::bit_not, same_bits(b, total, identity_of(update))));
      totals.push_back(b.cast(total, update.dtype()));
    }
    b.when(changed, [&] {
      const PhysicalAccess access(update);
      const Address address{mapped(access.pointer()), restore(access.offset())};
      b.set_location(update.location);
      b.update(address, update, totals);
    });
  }

  Kernel& kernel_;
  Task& task_;
  const FixedAddresses& fixed_;
  NodeMap<Value> owner_;                // of a result
  NodeMap<std::vector<int>> partials_;  // of an update: a local buffer for each scalar of its run
};

}  // namespace

void accumulate_in_loops(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    const auto waits = [&](const Node& node) { return may_wait(kernel, node); };
    if (std::ranges::none_of(task.graph->nodes, waits)) continue;
    const FixedAddresses fixed(kernel, *task.graph, variant);
    if (!fixed.updates_by_loop.empty()) task.graph = Accumulator(kernel, task, fixed).run();
  }
}

}  // namespace taichi_lite::passes
