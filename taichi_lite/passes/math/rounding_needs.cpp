#include "taichi_lite/passes/math/rounding_needs.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/long_sums.h"
#include "taichi_lite/analysis/signs.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr Need nothing = 0;
constexpr Need sign = 1;  // it is zero, positive or negative when that one is
// It is stored, so another kernel may compute it again and expect the same, unless it is a long
// sum.
constexpr Need repeatable = 2;
constexpr Need bits = 4;
// Its products may fuse, but it is no product with a reciprocal. A sum of one term, 41 / 41, is 1.
constexpr Need quotients = 8;
constexpr Need whole = 16;  // it reaches an integer; this comes with `bits`

constexpr int fewest_written_terms = 16;

bool makes_whole(const Node& node) {
  switch (node.op) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round:
    case Op::round_even:
    case Op::rem:
    case Op::floor_div:
    case Op::floor_mod: return true;
    default: return node.op == Op::cast && !is_float(node.dtype());
  }
}

// The number of terms in the longest chain of additions that ends at each one.
NodeMap<int> count_terms(const Graph& graph) {
  NodeMap<int> terms(graph, 1);
  walk(graph.root, [&](const Node& node) {
    if (node.op == Op::add) terms[&node] = std::max(terms[node.left()], terms[node.right()]) + 1;
  });
  return terms;
}

// The buffers in which one atomic's term may cancel another's.
std::set<int> find_subtracted_from(const Graph& graph) {
  std::set<int> buffers;
  walk(graph.root, [&](const Node& node) {
    if (node.op == Op::atomic && is_float(node.dtype()) &&
        analysis::is_negated(LogicalAccess(node).value()))
      buffers.insert(node.buffer());
  });
  return buffers;
}

// Walks a task backwards, from each use to its operands and from each load to the earlier stores.
class NeedFinder {
 public:
  NeedFinder(const Kernel& kernel, const Graph& graph, Variant variant, OtherSums sums,
             std::vector<Need>& of_buffers)
      : kernel_(kernel),
        variant_(variant),
        sums_(sums),
        of_buffers_(of_buffers),
        terms_(count_terms(graph)),
        subtracted_from_(find_subtracted_from(graph)),
        never_negative_(analysis::never_negative(kernel, graph)),
        long_sums_(analysis::find_long_sums(graph)),
        of_values_(graph, nothing) {
    visit(graph.root, nullptr);
  }

  [[nodiscard]] Need own_need(const Node& node) const {
    const Need need = of_values_[&node];
    if (long_sums_[&node]) return need & ~(repeatable | quotients);
    return terms_[&node] >= fewest_written_terms ? as_other_sum(need) : need;
  }

 private:
  [[nodiscard]] Need as_other_sum(Need need) const {
    const bool is_freed = sums_ == OtherSums::fused && (need & repeatable) != 0;
    return is_freed ? (need & ~repeatable) | quotients : need;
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
    Need of_value = of_target | repeatable;
    if (!subtracted_from_.contains(node.buffer())) of_value = as_other_sum(of_value);
    for (const Value operand : node.operands)
      require(operand,
              operand == value && only_accumulates ? of_value : bits | (of_target & whole));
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
        const Need reach = makes_whole(*node)        ? whole
                           : is_float(node->dtype()) ? of_values_[node] & whole
                                                     : nothing;
        for (std::size_t k = 0; k < node->operands.size(); ++k)
          require(node->operands[k], need_of_operand(*node, k) | reach);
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
  OtherSums sums_;
  std::vector<Need>& of_buffers_;
  NodeMap<int> terms_;
  std::set<int> subtracted_from_;
  NodeMap<bool> never_negative_;
  NodeMap<bool> long_sums_;
  NodeMap<Need> of_values_;
  std::int64_t changes_ = 0;
};

}  // namespace

RoundingNeeds::RoundingNeeds(const Kernel& kernel, const Graph& graph, Variant variant,
                             OtherSums sums, std::vector<Need>& of_buffers)
    : needs_(graph, nothing) {
  const NeedFinder finder(kernel, graph, variant, sums, of_buffers);
  for (const Node& node : graph.nodes) needs_[&node] = finder.own_need(node);
}

bool RoundingNeeds::allows_fast_math(const Node& node) const {
  const bool only_fuses = node.op == Op::add || node.op == Op::mul;
  return (needs_[&node] & (repeatable | bits | (only_fuses ? nothing : quotients))) == 0;
}

bool RoundingNeeds::reaches_integer(const Node& node) const { return (needs_[&node] & whole) != 0; }

}  // namespace taichi_lite::passes
