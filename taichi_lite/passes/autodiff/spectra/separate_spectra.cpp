#include "taichi_lite/passes/autodiff/spectra/separate_spectra.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/derivatives.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/prepare/reuse_loads.h"
#include "taichi_lite/passes/autodiff/spectra/factor_flow.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

using Place = std::pair<int, Values>;  // a buffer and an address

Place place_of(const Node& access) {
  const std::span address = LogicalAccess(access).address();
  return {access.buffer(), Values(address.begin(), address.end())};
}

struct Dependence {
  NodeMap<bool> on_factors;
  NodeMap<bool> has_limit;  // nonlinear in the vectors, so their turns may cancel
};

Dependence find_dependence(const Kernel& kernel, const Graph& graph,
                           const autodiff::Shadows& shadows) {
  const FactorFlow flow(kernel, shadows);
  const NodeMap<bool> on_vectors =
      flow.dependents([](const Node& node) { return node.op == Op::spectral_vector; });
  NodeMap<bool> has_limit =
      flow.dependents([&](const Node& node) { return is_nonlinear(node, on_vectors); });
  // Memory holds only the first version, and separated vectors do not fit those values.
  std::set<Place> stored;
  const NodeMap<bool> through_memory = flow.dependents([&](const Node& node) {
    if (node.op == Op::store && LogicalAccess(node).value()->op == Op::spectral_value)
      stored.insert(place_of(node));
    return node.op == Op::load && stored.contains(place_of(node));
  });
  for (const Node& node : graph.nodes)
    has_limit[&node] = has_limit[&node] && !through_memory[&node];
  return {flow.dependents(is_factor), std::move(has_limit)};
}

bool writes_limit(const Node& node, const Dependence& dependence) {
  return analysis::changes_memory(node) && dependence.has_limit[LogicalAccess(node).value()];
}

// Whether an element narrower than f64 may be built up term by term, as by `stress[p] += ...` for
// each eigenvector. In forward mode the turns then cancel in that element's precision.
bool sums_terms_in_memory(const Graph& graph, const Dependence& dependence) {
  const auto is_term = [&](const Node& node) {
    return writes_limit(node, dependence) && LogicalAccess(node).value()->dtype() != DType::f64;
  };
  bool found = false;
  std::set<Place> written;
  walk(graph.root, [&](const Node& node) {
    if (is_term(node) && !written.insert(place_of(node)).second) found = true;
    if (node.op != Op::loop) return;
    bool has_term = false;
    bool has_factor = false;
    walk(node.regions[0], [&](const Node& inner) {
      has_term = has_term || is_term(inner);
      has_factor = has_factor || is_factor(inner);
    });
    found = found || (has_term && !has_factor);
  });
  return found;
}

class Separator : public Rewriter {
 public:
  Separator(const Graph& graph, const Dependence& dependence, bool coarse,
            std::set<int> receivers = {})
      : Rewriter(graph),
        dependence_(dependence),
        coarse_(coarse),
        receivers_(std::move(receivers)),
        separated_(graph, nullptr) {}

 private:
  Value widened(Value value) { return builder().cast(mapped(value), DType::f64); }

  Value separated(Value value) {
    return dependence_.on_factors[value] ? separated_[value] : widened(value);
  }

  // The first version, with the better of the two derivatives.
  Value with_limit(Value value) {
    if (!dependence_.has_limit[value]) return mapped(value);
    const Value stand_in = builder().cast(separated(value), value->dtype());
    return builder().binary(Op::with_derivative, mapped(value), stand_in);
  }

  // The values, then the separated versions of those whose receivers have one.
  Values both_versions(std::span<const Value> values, const Values& receivers) {
    Values all = mapped(values);
    for (std::size_t k = 0; k < receivers.size(); ++k) {
      if (dependence_.on_factors[receivers[k]]) all.push_back(separated(values[k]));
    }
    return all;
  }

  void receive(const Values& receivers, const Values& all) {
    replace(receivers, all);
    for (std::size_t next = receivers.size(); const Value receiver : receivers) {
      if (dependence_.on_factors[receiver]) separated_[receiver] = all[next++];
    }
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::store && receivers_.contains(node.buffer()))
      return copy_with_value(node, separated(LogicalAccess(node).value()));
    if (writes_limit(node, dependence_))
      return copy_with_value(node, with_limit(LogicalAccess(node).value()));
    switch (node.op) {
      case Op::branch: return rewrite_branch(node);
      case Op::loop: return rewrite_loop(node);
      case Op::exit_if:
        return builder().exit_if(mapped(Exit(node).condition()),
                                 both_versions(Exit(node).results(), loop_->results));
      case Op::least_gap:
        return replace(&node, mapped(coarse_ ? Hint(node).coarse() : Hint(node).value()));
      case Op::spectral_value:
      case Op::spectral_vector: replace(&node, with_limit(Hint(node).value())); break;
      default: copy(node);
    }
    if (dependence_.on_factors[&node]) separated_[&node] = repeat(node);
  }

  void rewrite_branch(const Node& node) {
    const auto side = [&](const Region& region) {
      return [&] {
        rewrite_body(region);
        return both_versions(region.yields, node.results);
      };
    };
    const Branch branch(node);
    receive(node.results, builder().branch(mapped(branch.condition()), side(branch.if_true()),
                                           side(branch.if_false())));
  }

  void rewrite_loop(const Node& node) {
    const Region& body = node.regions[0];
    const auto iterate = [&](const Values& carried) {
      const Node* outer = std::exchange(loop_, &node);
      receive(body.arguments, carried);
      rewrite_body(body);
      loop_ = outer;
      builder().set_location(node.location);
      return both_versions(body.yields, body.arguments);
    };
    receive(node.results,
            builder().loop(both_versions(Loop(node).initial(), body.arguments), iterate, node));
  }

  // The separated version of an arithmetic op. It stays on the kernel's own side of each kink.
  Value repeat(const Node& node) {
    GraphBuilder& b = builder();
    if (is_factor(node)) return separated(Hint(node).separated());
    if (node.op == Op::cast) return separated(node.operand());
    if (node.op == Op::with_derivative && Hint(node).stand_in()->op == Op::load)
      return separated(Hint(node).value());
    if (node.op == Op::select) {
      const Select select(node);
      return b.select(mapped(select.condition()), separated(select.if_true()),
                      separated(select.if_false()));
    }
    if (info(node.op).derivative == derivative::extremum) {
      const Value second_wins = b.binary(Op::equal, mapped(&node), mapped(node.right()));
      return b.select(second_wins, separated(node.right()), separated(node.left()));
    }
    Values wide;
    for (const Value operand : node.operands) wide.push_back(separated(operand));
    if (node.op == Op::abs) {
      const Value first = widened(node.operand());
      return derivative::abs(b, {std::span(&first, 1), nullptr, 0}, wide[0]);
    }
    wide[0] = within_domain(node, wide[0]);
    return b.arithmetic(node.op, DType::f64, std::move(wide));
  }

  // The kernel's own guard, as in `sqrt(max(x, 0))`, has only seen the first version of the
  // operand. That takes the place of a separated one which has left the op's domain.
  Value within_domain(const Node& node, Value operand) {
    GraphBuilder& b = builder();
    const bool is_arc = node.op == Op::asin || node.op == Op::acos;
    const bool needs_positive =
        node.op == Op::sqrt || node.op == Op::log || node.op == Op::log2 || node.op == Op::pow;
    if (!is_arc && !needs_positive) return operand;
    const auto is_inside = [&](Value x) {
      return is_arc ? b.binary(Op::less, b.unary(Op::abs, x), b.real(DType::f64, 1))
                    : b.binary(Op::less, b.real(DType::f64, 0), x);
    };
    const Value first = widened(node.left());
    const Value has_left =
        b.binary(Op::bit_and, is_inside(first), b.unary(Op::bit_not, is_inside(operand)));
    return b.binary(Op::with_derivative, b.select(has_left, first, operand), operand);
  }

  const Dependence& dependence_;
  bool coarse_;
  std::set<int> receivers_;
  NodeMap<Value> separated_;
  const Node* loop_ = nullptr;  // the innermost serial one
};

}  // namespace

void separate_spectra(Kernel& kernel, const autodiff::Shadows& shadows, Differentiation mode) {
  if (std::ranges::none_of(kernel.tasks[0].graph->nodes, is_factor)) return;
  const bool forward = mode == Differentiation::forward;
  if (forward) autodiff::reuse_loads(kernel);
  const Graph& graph = *kernel.tasks[0].graph;
  const Dependence dependence = find_dependence(kernel, graph, shadows);
  const bool coarse = forward && sums_terms_in_memory(graph, dependence);
  kernel.tasks[0].graph = Separator(graph, dependence, coarse).run();
}

void separate_spectra_into(Kernel& kernel, std::set<int> receivers, Differentiation mode,
                           bool stores_narrow) {
  const Graph& graph = *kernel.tasks[0].graph;
  const Dependence dependence = find_dependence(kernel, graph, {});
  const bool coarse = mode == Differentiation::forward &&
                      (stores_narrow || sums_terms_in_memory(graph, dependence));
  kernel.tasks[0].graph = Separator(graph, dependence, coarse, std::move(receivers)).run();
}

}  // namespace taichi_lite::passes
