#include "taichi_lite/analysis/index_ranges.h"

#include <algorithm>
#include <array>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// A sum of three such numbers does not wrap in 32 bits.
bool is_small(std::int64_t number) { return number > -(1 << 29) && number < (1 << 29); }

}  // namespace

IndexRanges::IndexRanges(const Kernel& kernel, const Graph& graph) {
  const auto add = [&](Value counter, Bounds bounds) {
    const auto begin = bounds.begin->integer();
    auto end = bounds.end->integer();
    if (bounds.end->op == Op::length) {
      const TreeNode list = kernel.tree_node_of(*bounds.end);
      end = kernel.tree(list.tree).layout->node(list.node).max_length;
    }
    if (begin && end && is_small(*begin) && is_small(*end)) counters_[counter] = {*begin, *end};
  };
  walk(graph.root, [&](const Node& node) {
    if (node.op == Op::loop) {
      if (const auto counter = find_counter(node))
        add(counter->index, {counter->begin, counter->end});
    } else if (node.op == Op::parallel) {
      const Parallel loop(node);
      for (std::size_t axis = 0; axis < loop.axes(); ++axis)
        add(loop.indices()[axis], loop.bounds(axis));
    }
  });
}

std::optional<std::int64_t> IndexRanges::end_of(Value index, std::int64_t origin) const {
  const LinearForm form = linear_form(index, std::max(32, bit_width(index->dtype())));
  if (form.terms.size() != 1 || form.terms[0].second != 1) return std::nullopt;
  const auto counter = counters_.find(form.terms[0].first);
  if (counter == counters_.end() || !is_small(form.constant) || !is_small(origin))
    return std::nullopt;
  const std::int64_t shift = form.constant - origin;
  return counter->second.begin + shift >= 0 ? std::optional(counter->second.end + shift)
                                            : std::nullopt;
}

bool is_range_test(const Kernel& kernel, Value condition) {
  if (kernel.trees.empty()) return false;
  if (condition->op == Op::bit_and) {
    return is_range_test(kernel, condition->left()) && is_range_test(kernel, condition->right());
  }
  if (condition->op == Op::less_equal) return condition->left()->integer().value_or(0) > 1;
  // A table's cell is compared with 1, to see whether it needs a block.
  return condition->op == Op::less && condition->right()->integer().value_or(0) > 1;
}

}  // namespace taichi_lite::analysis
