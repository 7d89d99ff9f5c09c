#include "taichi_lite/passes/limit_fast_math.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/signs.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// What its uses need a float to have in common with the one that rounding as written gives.
enum class Need : std::uint8_t {
  nothing,
  sign,  // it is zero, positive or negative when that one is
  bits,
};

// Walks a task backwards, from each use to its operands and from each load to the earlier stores.
class Needs {
 public:
  // `of_buffers` has what the later tasks need, and gains what this one does.
  Needs(const Kernel& kernel, const Graph& graph, Variant variant, std::vector<Need>& of_buffers)
      : kernel_(kernel),
        variant_(variant),
        of_buffers_(of_buffers),
        never_negative_(analysis::never_negative(graph)),
        of_(graph, Need::nothing) {
    visit(graph.root, nullptr);
  }

  [[nodiscard]] bool allows_fast_math(const Node& node) const { return of_[&node] != Need::bits; }

 private:
  void raise(Need& held, Need need) {
    if (need <= held) return;
    held = need;
    ++changes_;
  }

  void require(Value value, Need need) { raise(of_[value], need); }

  void pass_back(std::span<const Value> values, const Values& receivers) {
    for (std::size_t k = 0; k < values.size(); ++k) require(values[k], of_[receivers[k]]);
  }

  [[nodiscard]] bool may_cancel(const Node& sum) const {
    if (std::ranges::any_of(sum.operands, analysis::is_negated)) return true;
    return of_[&sum] == Need::sign &&
           !std::ranges::all_of(sum.operands, [&](Value term) { return never_negative_[term]; });
  }

  [[nodiscard]] Need need_of_operand(const Node& node, std::size_t operand) const {
    const Need need = is_float(node.dtype()) ? of_[&node] : Need::bits;
    switch (node.op) {
      case Op::add:
      case Op::mul:
      case Op::abs:
      case Op::select:
      case Op::cast: return need;
      case Op::min:
      case Op::max: return need == Need::nothing ? need : Need::bits;
      case Op::div: return operand == 0 ? need : std::max(need, Need::sign);
      case Op::sqrt: return std::max(need, Need::sign);
      default: return Need::bits;
    }
  }

  void visit_access(const Node& node) {
    if (node.op != Op::store) {
      for (int buffer = 0; of_[&node] != Need::nothing && buffer < std::ssize(of_buffers_);
           ++buffer) {
        if (analysis::may_alias(kernel_, variant_, node.target, buffer))
          raise(of_buffers_[buffer], of_[&node]);
      }
    }
    if (node.op == Op::store) require(node.operands.back(), of_buffers_[node.target]);
    if (node.op != Op::atomic) return;
    if (analysis::rounds_by_order(node) && of_buffers_[node.target] == Need::nothing) return;
    for (const Value operand : node.operands) require(operand, Need::bits);
  }

  void visit_loop(const Node& loop) {
    const Region& body = loop.regions[0];
    std::int64_t seen = 0;
    do {
      seen = changes_;
      pass_back(body.yields, body.arguments);
      visit(body, &loop);
    } while (seen != changes_);
    pass_back(loop.operands, body.arguments);
  }

  void visit(const Region& region, const Node* owner) {
    for (const Node* node : std::views::reverse(region.body)) {
      if (node->category() == Category::arithmetic) {
        if (node->op == Op::add && is_float(node->dtype()) && may_cancel(*node))
          require(node, Need::bits);
        for (std::size_t k = 0; k < node->operands.size(); ++k)
          require(node->operands[k], need_of_operand(*node, k));
      } else if (analysis::is_access(*node)) {
        visit_access(*node);
      } else if (node->op == Op::loop) {
        visit_loop(*node);
      } else if (node->op == Op::exit_if) {
        pass_back(std::span(node->operands).subspan(1), owner->results);
      } else {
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
  NodeMap<Need> of_;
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
  std::vector<Need> of_buffers(kernel.buffers.size(), Need::nothing);
  for (Task& task : std::views::reverse(kernel.tasks)) {
    const Needs needs(kernel, *task.graph, variant, of_buffers);
    if (std::ranges::any_of(task.graph->nodes, &Node::fast))
      task.graph = Limiter(*task.graph, needs).run();
  }
}

}  // namespace taichi_lite::passes
