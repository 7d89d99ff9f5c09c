#include "taichi_lite/passes/autodiff/spectra/stored_factors.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/autodiff/contention.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/spectra/factor_flow.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

constexpr Contents holds_both = holds_values | holds_vectors;

Contents contents_of(const Node& node, const Holdings& holdings) {
  if (is_factor(node)) return node.op == Op::spectral_value ? holds_values : holds_vectors;
  return analysis::reads_memory(node) && holdings.contains(node.buffer())
             ? holdings.at(node.buffer())
             : 0;
}

// Marks what changes with the factors that have all these bits.
NodeMap<bool> dependents_of(const FactorFlow& flow, const Holdings& holdings, Contents bits) {
  return flow.dependents(
      [&](const Node& node) { return (contents_of(node, holdings) & bits) == bits; });
}

// Tells what a write of each value puts in its buffer.
class Classifier {
 public:
  Classifier(const FactorFlow& flow, const Holdings& holdings)
      : on_values_(dependents_of(flow, holdings, holds_values)),
        on_either_(dependents_of(flow, holdings, holds_both)),
        on_unfollowed_(dependents_of(flow, holdings, unfollowed)),
        on_vectors_(flow.dependents([&](const Node& node) {
          return (contents_of(node, holdings) & holds_both) == holds_vectors;
        })),
        has_limit_(
            flow.dependents([&](const Node& node) { return is_nonlinear(node, on_vectors_); })),
        is_sum_(flow.dependents([&](const Node& node) { return adds_terms(node); })),
        is_mixed_(flow.dependents([&](const Node& node) { return mixes_vectors(node); })),
        is_in_frame_(flow.dependents([&](const Node& node) { return changes_frame(node); })),
        is_combined_(flow.dependents([&](const Node& node) { return combines_values(node); })) {}

  [[nodiscard]] Contents of(const Node& write, bool counts_combinations) const {
    const Value data = LogicalAccess(write).value();
    if (has_limit_[data]) {
      // One vector's outer product still turns without bound. A later kernel takes it for linear.
      // So does a matrix in the vectors' frame, such as U^T W V.
      const bool turns = !on_values_[data] && (!is_sum_[data] || is_in_frame_[data]);
      return write.op == Op::store && turns ? holds_vectors | unfollowed : 0;
    }
    const Contents lost = on_unfollowed_[data] ? unfollowed : 0;
    if (on_either_[data]) return holds_both | lost;
    if (on_vectors_[data]) return holds_vectors | lost;
    const bool counts = on_values_[data] && (counts_combinations || !is_combined_[data]);
    return counts ? holds_values | lost : 0;
  }

 private:
  [[nodiscard]] bool adds_terms(const Node& node) const {
    return has_limit_[&node] &&
           (node.op == Op::add || node.op == Op::sub || node.op == Op::mul_add);
  }

  // As a row of U^T W does.
  [[nodiscard]] bool mixes_vectors(const Node& node) const {
    const bool adds = node.op == Op::add || node.op == Op::sub || node.op == Op::mul_add;
    const auto is_linear = [&](Value value) { return on_vectors_[value] && !has_limit_[value]; };
    return adds && std::ranges::count_if(node.operands, is_linear) >= 2;
  }

  [[nodiscard]] bool changes_frame(const Node& node) const {
    const auto is_mixed = [&](Value value) { return is_mixed_[value] && !has_limit_[value]; };
    return is_nonlinear(node, on_vectors_) && std::ranges::any_of(node.operands, is_mixed);
  }

  [[nodiscard]] bool combines_values(const Node& node) const {
    return node.category() == Category::arithmetic && !is_factor(node) &&
           node.operands.size() >= 2 && node.left() != node.right() && on_values_[node.left()] &&
           on_values_[node.right()];
  }

  NodeMap<bool> on_values_;
  NodeMap<bool> on_either_;  // read from a buffer that holds both kinds, so of unknown degree
  NodeMap<bool> on_unfollowed_;
  NodeMap<bool> on_vectors_;
  NodeMap<bool> has_limit_;  // a function of the matrix, whose own derivative is right
  NodeMap<bool> is_sum_;
  NodeMap<bool> is_mixed_;
  NodeMap<bool> is_in_frame_;
  NodeMap<bool> is_combined_;
};

// The atomics at which iterations may meet. No iteration knows the separated version of their sum.
NodeMap<bool> find_contended(const Kernel& kernel) {
  const Graph& graph = *kernel.tasks[0].graph;
  NodeMap<bool> contended(graph);
  walk(graph.root, [&](const Node& loop) {
    if (loop.op != Op::parallel || kernel.hints[loop.hints()].in_order) return;
    const std::set<int> buffers = contended_buffers(kernel, graph, loop);
    walk(loop.regions[0], [&](const Node& node) {
      contended[&node] = node.op == Op::atomic && buffers.contains(node.buffer());
    });
  });
  return contended;
}

}  // namespace

Holdings follow_factors(Kernel traced, Holdings before, const std::set<int>& differentiated,
                        bool any_are_stored) {
  if (before.empty() && std::ranges::none_of(traced.tasks[0].graph->nodes, is_factor)) return {};
  expose_values(traced);
  const FactorFlow flow(traced);
  const NodeMap<bool> contended = find_contended(traced);
  while (true) {
    const Classifier classifier(flow, before);
    Holdings after = before;
    walk(traced.tasks[0].graph->root, [&](const Node& node) {
      if (!analysis::changes_memory(node) || !differentiated.contains(node.buffer())) return;
      Contents added = classifier.of(node, any_are_stored || !before.empty());
      if (contended[&node]) {
        // A sum of values over many matrices, such as an energy, is no factor any more.
        const bool is_lost =
            before.contains(node.buffer()) || (added & holds_both) == holds_vectors;
        added = is_lost ? added | unfollowed : 0;
      }
      if (added != 0) after[node.buffer()] |= added;
    });
    if (after == before) return after;
    before = std::move(after);
  }
}

NodeMap<bool> find_mismatches(const Kernel& kernel, const Holdings& holdings) {
  const FactorFlow flow(kernel);
  const NodeMap<bool> on_values = dependents_of(flow, holdings, holds_values);
  const NodeMap<bool> on_vectors = dependents_of(flow, holdings, holds_vectors);
  const NodeMap<bool> lost = dependents_of(flow, holdings, unfollowed);
  // Unfollowed vectors suit one another, as in U V^T, since neither turns across a closed gap.
  const auto is_mismatch = [&](Value vector, Value other) {
    if (!on_vectors[vector]) return false;
    if (on_values[other]) return lost[vector] || lost[other];
    return on_vectors[other] && lost[vector] != lost[other];
  };
  NodeMap<bool> found(*kernel.tasks[0].graph);
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    if (node.op != Op::mul && node.op != Op::mul_add && node.op != Op::div) return;
    found[&node] = is_mismatch(node.left(), node.right()) || is_mismatch(node.right(), node.left());
  });
  return found;
}

}  // namespace taichi_lite::passes::autodiff
