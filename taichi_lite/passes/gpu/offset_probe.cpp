#include "taichi_lite/passes/gpu/offset_probe.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Builds each value when it is first needed. That is under all the conditions that guard it in the
// loop, and perhaps more.
class ProbeWriter {
 public:
  ProbeWriter(const OffsetProbe& probe, GraphBuilder& builder, const Values& indices,
              Value otherwise)
      : probe_(probe),
        b_(builder),
        otherwise_(otherwise),
        invariant_(analysis::invariant_values(probe.graph, probe.loop)),
        built_(probe.graph, nullptr),
        read_of_(probe.graph, nullptr),
        start_of_(probe.graph, nullptr) {
    for (std::size_t axis = 0; axis < indices.size(); ++axis)
      built_[Parallel(probe.loop).indices()[axis]] = indices[axis];
    find_safe_reads();
  }

  Value run() {
    const Value offset = follow(Parallel(probe_.loop).body().body);
    return has_failed_ ? nullptr : offset;
  }

 private:
  // Those that come before any change to their memory, and before any wait for another thread.
  void find_safe_reads() {
    std::set<int> changed;
    bool may_have_waited = false;
    walk(Parallel(probe_.loop).body(), [&](const Node& node) {
      if (node.op == Op::read) {
        const auto overlaps = [&](int buffer) {
          return analysis::may_alias(probe_.kernel, probe_.variant, buffer, node.buffer());
        };
        may_have_waited = may_have_waited || node.relaxed;
        if (may_have_waited || std::ranges::any_of(changed, overlaps)) return;
        for (const Value result : node.results) read_of_[result] = &node;
      } else if (analysis::changes_memory(node) && !(node.op == Op::update && node.used)) {
        changed.insert(node.buffer());
      } else if (node.category() != Category::control && !node.is_movable()) {
        may_have_waited = true;
      }
    });
  }

  Value value_of(Value value) {
    if (built_[value] != nullptr) return built_[value];
    if (invariant_[value]) return probe_.recompute(value);
    if (start_of_[value] != nullptr) return value_of(start_of_[value]);
    const Node* read = read_of_[value];
    if (has_failed_ || (read == nullptr && !value->is_movable())) {
      has_failed_ = true;
      return b_.constant(value->dtype(), 0);
    }
    Values operands;
    for (const Value operand : (read != nullptr ? read : value)->operands)
      operands.push_back(value_of(operand));
    if (read == nullptr) {
      b_.set_fast_math(value->fast);
      return built_[value] = b_.arithmetic(value->op, value->dtype(), std::move(operands));
    }
    const std::vector<Type> types(read->results.size(), value->type);
    const Node* copied = b_.append(Op::read, {}, std::move(operands), *read, {}, types);
    for (std::size_t k = 0; k < types.size(); ++k) built_[read->results[k]] = copied->results[k];
    return built_[value];
  }

  [[nodiscard]] bool holds_update(const Region& region) const {
    bool found = false;
    walk(region, [&](const Node& node) { found = found || &node == &probe_.update; });
    return found;
  }

  Value follow_if(Value condition, bool wanted, std::span<const Node* const> nodes) {
    const Value holds = wanted ? value_of(condition) : b_.unary(Op::bit_not, value_of(condition));
    return b_.branch(
        holds, [&] { return Values{follow(nodes)}; }, [&] { return Values{otherwise_}; })[0];
  }

  // Takes the way to the atomic, through the first trip of each loop around it.
  Value follow(std::span<const Node* const> nodes) {
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      const Node& node = *nodes[k];
      if (&node == &probe_.update)
        return b_.cast(value_of(PhysicalAccess(node).offset()), DType::i32);
      if (node.op == Op::exit_if)
        return follow_if(Exit(node).condition(), false, nodes.subspan(k + 1));
      const auto region = std::ranges::find_if(
          node.regions, [&](const Region& each) { return holds_update(each); });
      if (region == node.regions.end()) continue;
      if (node.op == Op::branch)
        return follow_if(Branch(node).condition(), region == node.regions.begin(), region->body);
      const Loop loop(node);
      for (std::size_t position = 0; position < loop.carried().size(); ++position)
        start_of_[loop.carried()[position]] = loop.initial()[position];
      return follow(region->body);
    }
    throw InternalError("a probe's atomic is in its loop");
  }

  const OffsetProbe& probe_;
  GraphBuilder& b_;
  Value otherwise_;
  NodeMap<bool> invariant_;
  NodeMap<Value> built_;
  NodeMap<const Node*> read_of_;  // a result, if the read may be made early
  NodeMap<Value> start_of_;       // a value that a loop around the atomic carries
  bool has_failed_ = false;
};

}  // namespace

Value OffsetProbe::emit(GraphBuilder& builder, const Values& indices, Value otherwise) const {
  return ProbeWriter(*this, builder, indices, otherwise).run();
}

}  // namespace taichi_lite::passes
