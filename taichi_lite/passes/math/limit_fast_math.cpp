#include "taichi_lite/passes/math/limit_fast_math.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/long_sums.h"
#include "taichi_lite/analysis/signs.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// What its uses need a float to have in common with the one that rounding as written gives.
// It is a set of these flags.
using Need = std::uint8_t;
constexpr Need nothing = 0;
constexpr Need sign = 1;  // it is zero, positive or negative when that one is
// It is stored, so another kernel may compute it again and expect the same, unless it is a long
// sum.
constexpr Need repeatable = 2;
constexpr Need bits = 4;

// Walks a task backwards, from each use to its operands and from each load to the earlier stores.
class Needs {
 public:
  // `of_buffers` has what the later tasks need, and gains what this one does.
  Needs(const Kernel& kernel, const Graph& graph, Variant variant, std::vector<Need>& of_buffers)
      : kernel_(kernel),
        variant_(variant),
        of_buffers_(of_buffers),
        never_negative_(analysis::never_negative(kernel, graph)),
        long_sums_(analysis::find_long_sums(graph)),
        of_values_(graph, nothing) {
    visit(graph.root, nullptr);
  }

  [[nodiscard]] bool allows_fast_math(const Node& node) const {
    return (own_need(node) & (repeatable | bits)) == 0;
  }

 private:
  [[nodiscard]] Need own_need(const Node& node) const {
    return long_sums_[&node] ? of_values_[&node] & ~repeatable : of_values_[&node];
  }

  void raise(Need& held, Need need) {
    if ((need & ~held) == 0) return;
    held |= need;
    ++changes_;
  }

  void require(Value value, Need need) { raise(of_values_[value], need); }

  void pass_back(std::span<const Value> values, const Values& receivers) {
    for (std::size_t k = 0; k < values.size(); ++k) require(values[k], of_values_[receivers[k]]);
  }

  [[nodiscard]] bool may_cancel(const Node& sum) const {
    if (!long_sums_[&sum] && std::ranges::any_of(sum.operands, analysis::is_negated)) return true;
    return (of_values_[&sum] & sign) != 0 &&
           !std::ranges::all_of(sum.operands, [&](Value term) { return never_negative_[term]; });
  }

  [[nodiscard]] Need need_of_operand(const Node& node, std::size_t operand) const {
    const Need need = is_float(node.dtype()) ? own_need(node) : bits;
    switch (node.op) {
      case Op::add:
      case Op::mul:
      case Op::neg:
      case Op::abs:
      case Op::tanh:
      case Op::select:
      case Op::cast: return need;
      case Op::min:
      case Op::max: return (need & sign) == 0 ? need : bits;
      case Op::div: return operand == 0 ? need : need | sign;
      // What keeps its sign has not cancelled, so it is off only in its last digits.
      case Op::sqrt:
      case Op::exp: return need | sign;
      case Op::log: return (need & sign) == 0 ? need | sign : bits;
      case Op::pow: return node.right()->is_constant() ? need | sign : bits;
      default: return bits;
    }
  }

  void visit_access(const Node& node) {
    if (node.traits().reads) {
      for (int buffer = 0; of_values_[&node] != nothing && buffer < std::ssize(of_buffers_);
           ++buffer) {
        if (analysis::may_alias(kernel_, variant_, node.buffer(), buffer))
          raise(of_buffers_[buffer], of_values_[&node]);
      }
    }
    if (node.op == Op::store)
      require(LogicalAccess(node).value(), of_buffers_[node.buffer()] | repeatable);
    if (node.op != Op::atomic) return;
    const Need of_target = of_buffers_[node.buffer()];
    const Value value = LogicalAccess(node).value();
    const bool only_accumulates = node.atomic == AtomicOp::add && !node.used &&
                                  (of_target & sign) == 0 && !analysis::is_negated(value);
    for (const Value operand : node.operands)
      require(operand, operand == value && only_accumulates ? of_target | repeatable : bits);
  }

  void visit_loop(const Node& loop) {
    const Region& body = loop.regions[0];
    std::int64_t seen = 0;
    do {
      seen = changes_;
      pass_back(body.yields, body.arguments);
      visit(body, &loop);
    } while (seen != changes_);
    pass_back(Loop(loop).initial(), body.arguments);
  }

  void visit(const Region& region, const Node* owner) {
    for (const Node* node : std::views::reverse(region.body)) {
      if (node->category() == Category::arithmetic) {
        if (node->op == Op::add && is_float(node->dtype()) && may_cancel(*node))
          require(node, bits);
        for (std::size_t k = 0; k < node->operands.size(); ++k)
          require(node->operands[k], need_of_operand(*node, k));
      } else if (analysis::is_access(*node)) {
        visit_access(*node);
      } else if (node->op == Op::loop) {
        visit_loop(*node);
      } else if (node->op == Op::exit_if) {
        pass_back(Exit(*node).results(), owner->results);
      } else {
        for (const Value operand : node->operands) require(operand, repeatable);
        for (const Region& nested : node->regions) {
          pass_back(nested.yields, node->results);
          visit(nested, node);
        }
      }
    }
  }

  const Kernel& kernel_;
  Variant variant_;
  std::vector<Need>& of_buffers_;
  NodeMap<bool> never_negative_;
  NodeMap<bool> long_sums_;
  NodeMap<Need> of_values_;
  std::int64_t changes_ = 0;
};

class Limiter : public Rewriter {
 public:
  Limiter(const Graph& graph, const Needs& needs) : Rewriter(graph), needs_(needs) {}

 private:
  void rewrite(const Node& node) override {
    if (node.category() == Category::arithmetic && !needs_.allows_fast_math(node))
      builder().set_fast_math(false);
    copy(node);
  }

  const Needs& needs_;
};

}  // namespace

void limit_fast_math(Kernel& kernel, Variant variant) {
  std::vector<Need> of_buffers(kernel.buffers.size(), nothing);
  for (Task& task : std::views::reverse(kernel.tasks)) {
    const Needs needs(kernel, *task.graph, variant, of_buffers);
    if (std::ranges::any_of(task.graph->nodes, &Node::fast))
      task.graph = Limiter(*task.graph, needs).run();
  }
}

}  // namespace taichi_lite::passes
