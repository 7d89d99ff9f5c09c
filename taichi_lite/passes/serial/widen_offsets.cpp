#include "taichi_lite/passes/serial/widen_offsets.h"

#include <algorithm>
#include <map>
#include <utility>

#include "taichi_lite/analysis/inductions.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// More counters would not stay in registers.
constexpr std::size_t most_offsets = 8;
// Shared subexpressions would make an unbounded search exponential.
constexpr int deepest_offset = 8;

// Finds what each iteration adds to an integer, modulo 2^32.
class Steps {
 public:
  explicit Steps(const Node& loop) : loop_(loop), inductions_(loop) {}

  [[nodiscard]] bool is_invariant(Value value) const { return inductions_.is_invariant(value); }

  // The invariant that is added to a carried value, or null.
  [[nodiscard]] Value addend_of(Value carried) const {
    const auto place = std::ranges::find(loop_.carried(), carried);
    if (place == loop_.carried().end()) return nullptr;
    const Value next = loop_.next()[static_cast<std::size_t>(place - loop_.carried().begin())];
    if (next->op != Op::add || (next->left() != carried && next->right() != carried))
      return nullptr;
    const Value addend = next->left() == carried ? next->right() : next->left();
    return is_invariant(addend) ? addend : nullptr;
  }

  [[nodiscard]] bool is_steady(Value value, int depth = 0) const {
    if (is_invariant(value)) return true;
    if (depth > deepest_offset || is_float(value->dtype()) || bit_width(value->dtype()) < 32)
      return false;
    if (value->op == Op::region_argument) return addend_of(value) != nullptr;
    const bool is_linear =
        value->op == Op::add || value->op == Op::sub || value->op == Op::neg ||
        value->op == Op::cast ||
        (value->op == Op::mul && (is_invariant(value->left()) || is_invariant(value->right())));
    return is_linear &&
           std::ranges::all_of(value->operands, [&](Value v) { return is_steady(v, depth + 1); });
  }

 private:
  Loop loop_;
  analysis::Inductions inductions_;
};

// An access directly in the loop's region runs in every iteration until the loop ends. Each of its
// offsets is then valid. Valid offsets lie less than 2^31 apart, so no step from one of them to
// another wraps, whichever access takes it.
Values steady_offsets(const Node& loop) {
  const Region& body = Loop(loop).body();
  bool is_innermost = true;
  walk(body, [&](const Node& node) { is_innermost = is_innermost && node.op != Op::loop; });
  if (!is_innermost || loop.rolled) return {};
  const Steps steps(loop);
  Values offsets;
  for (const Node* node : body.body) {
    if (!analysis::is_access(*node)) continue;
    const Value offset = PhysicalAccess(*node).offset();
    if (offset->type == Type::of(DType::i32) && !steps.is_invariant(offset) &&
        steps.is_steady(offset) && std::ranges::count(offsets, offset) == 0) {
      offsets.push_back(offset);
    }
    if (offsets.size() > most_offsets) return {};
  }
  return offsets;
}

class OffsetWidener : public Rewriter {
 public:
  OffsetWidener(const Graph& graph, std::map<Value, Values> offsets)
      : Rewriter(graph), offsets_(std::move(offsets)) {}

 private:
  Value step_of(const Steps& steps, Value value) {
    GraphBuilder& b = builder();
    const auto invariant = [&](Value each) { return b.cast(recompute(each), DType::i32); };
    if (steps.is_invariant(value)) return b.integer(DType::i32, 0);
    if (value->op == Op::region_argument) return invariant(steps.addend_of(value));
    const Value first = step_of(steps, value->left());
    if (value->op == Op::cast) return first;
    if (value->op == Op::neg) return b.unary(Op::neg, first);
    const Value second = step_of(steps, value->right());
    if (value->op != Op::mul) return b.binary(value->op, first, second);
    return steps.is_invariant(value->left()) ? b.binary(Op::mul, invariant(value->left()), second)
                                             : b.binary(Op::mul, first, invariant(value->right()));
  }

  void rewrite_loop(const Node& node, const Values& offsets) {
    GraphBuilder& b = builder();
    const Loop loop(node);
    const Steps steps(node);
    Values initial = mapped(loop.initial());
    replace(loop.carried(), initial);
    Values strides;
    for (const Value offset : offsets) {
      initial.push_back(b.cast(recompute(offset), DType::i64));
      strides.push_back(b.cast(step_of(steps, offset), DType::i64));
    }
    const auto iteration = [&](const Values& state) {
      replace(loop.carried(), state);
      const auto wide = std::span(state).last(offsets.size());
      for (std::size_t k = 0; k < offsets.size(); ++k) widened_[offsets[k]] = wide[k];
      rewrite_body(loop.body());
      widened_.clear();
      Values next = mapped(loop.next());
      for (std::size_t k = 0; k < offsets.size(); ++k)
        next.push_back(b.binary(Op::add, wide[k], strides[k]));
      return next;
    };
    replace(node.results, b.loop(std::move(initial), iteration, node));
  }

  void rewrite(const Node& node) override {
    if (const auto found = offsets_.find(&node); found != offsets_.end())
      return rewrite_loop(node, found->second);
    const Value offset = analysis::is_access(node) ? PhysicalAccess(node).offset() : nullptr;
    if (!widened_.contains(offset)) return copy(node);
    // The offset may also be the value that a write stores, which has to keep its type.
    Values operands = mapped(node.operands);
    *std::ranges::find(operands, mapped(offset)) = widened_[offset];
    std::vector<Type> types;
    for (const Value result : node.results) types.push_back(result->type);
    const Node* access = builder().append(node.op, node.type, std::move(operands), node, {}, types);
    replace(&node, access);
    replace(node.results, access->results);
  }

  std::map<Value, Values> offsets_;
  std::map<Value, Value> widened_;  // in the loop that is being rewritten
};

}  // namespace

void widen_offsets(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.lanes > 1) continue;
    std::map<Value, Values> offsets;
    walk(task.graph->root, [&](const Node& node) {
      if (node.op != Op::loop) return;
      if (Values found = steady_offsets(node); !found.empty()) offsets[&node] = std::move(found);
    });
    if (!offsets.empty()) task.graph = OffsetWidener(*task.graph, std::move(offsets)).run();
  }
}

}  // namespace taichi_lite::passes
