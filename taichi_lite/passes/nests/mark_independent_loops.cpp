#include "taichi_lite/passes/nests/mark_independent_loops.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// With a smaller step, an index cannot wrap round to where it was within a few vectors.
constexpr std::int64_t largest_step = 1 << 20;
// Each change is compared with every access to its buffer.
constexpr std::size_t most_accesses = 64;

// The local buffers in which each lane has a share of one reduction. Any lane's share will do.
std::set<int> find_accumulators(const Graph& graph) {
  std::set<int> buffers;
  for (const Node* node : graph.root.body) {
    if (node->op == Op::reduce_lanes && node->operand()->op == Op::load)
      buffers.insert(node->operand()->buffer());
  }
  return buffers;
}

class IndependenceTest {
 public:
  IndependenceTest(const Kernel& kernel, const Node& loop, Value counter, Variant variant)
      : kernel_(kernel),
        loop_(loop),
        counter_(counter),
        has_loops_(analysis::has_loops(loop.regions[0])),
        accesses_(kernel, loop.regions[0], variant) {}

  [[nodiscard]] bool passes(const std::set<int>& accumulators) const {
    bool is_plain = true;
    walk(loop_.regions[0], [&](const Node& node) {
      is_plain =
          is_plain && (node.is_movable() || analysis::is_access(node) || node.op == Op::branch ||
                       node.op == Op::loop || node.op == Op::exit_if);
    });
    for (int buffer = 0; is_plain && buffer < std::ssize(kernel_.buffers); ++buffer)
      is_plain = accesses_.to(buffer).empty() || accumulators.contains(buffer) || allows(buffer);
    return is_plain;
  }

 private:
  // Whether the two indices differ whenever they are those of different iterations. With
  // `second_may_lead`, the second may also come to a place in an earlier iteration than the first.
  [[nodiscard]] bool keeps_apart(Value first, Value second, bool second_may_lead) const {
    analysis::LinearForm index = analysis::linear_form(first, 32);
    analysis::LinearForm distance = analysis::linear_form(second, 32);
    distance.add(index, -1);
    const std::int64_t factor = index.take(counter_);
    const std::int64_t step = std::abs(factor);
    if (!distance.terms.empty() || step > largest_step ||
        !std::ranges::all_of(index.terms, [&](const auto& term) {
          return analysis::is_fixed_in(loop_, term.first);
        })) {
      return false;
    }
    if (step == 0) return distance.constant != 0;
    const std::int64_t lead = factor > 0 ? distance.constant : -distance.constant;
    return lead > -step && lead < (second_may_lead ? largest_step : step);
  }

  [[nodiscard]] bool may_run_in_step(const Node& first, const Node& second) const {
    // In step, all lanes load before any stores, so `a[j] = a[j + 1]` reads what it would in order.
    const bool loads_before = second.op == Op::load && second.id < first.id && !has_loops_;
    const auto left = LogicalAccess(first).address();
    const auto right = LogicalAccess(second).address();
    for (std::size_t k = 0; k < left.size(); ++k) {
      if (keeps_apart(left[k], right[k], loads_before)) return true;
    }
    return false;
  }

  [[nodiscard]] bool allows(int number) const {
    const Buffer& buffer = kernel_.buffer(number);
    if (buffer.kind == Buffer::Kind::local || buffer.is_sparse()) return false;
    if (accesses_.is_read_only(number)) return true;
    if (accesses_.is_aliased(number)) return false;
    const Values& all = accesses_.to(number);
    const auto needs_order = [&](Value v) { return analysis::needs_program_order(kernel_, *v); };
    if (analysis::is_one_reduction(all) && std::ranges::none_of(all, needs_order)) return true;
    if (all.size() > most_accesses || std::ranges::count(all, Op::atomic, &Node::op) > 0)
      return false;
    return std::ranges::all_of(all, [&](Value change) {
      return change->op == Op::load || std::ranges::all_of(all, [&](Value other) {
               return may_run_in_step(*change, *other);
             });
    });
  }

  const Kernel& kernel_;
  const Node& loop_;
  Value counter_;
  bool has_loops_;
  analysis::Accesses accesses_;
};

class Marker : public Rewriter {
 public:
  Marker(const Graph& graph, const std::set<Value>& loops) : Rewriter(graph), loops_(loops) {}

 private:
  void rewrite(const Node& node) override {
    if (!loops_.contains(&node)) return copy(node);
    Attributes attributes = node;
    attributes.independent = true;
    Values initial = mapped(Loop(node).initial());
    replace(node.results,
            builder().loop(std::move(initial), copy_region(Loop(node).body()), attributes));
  }

  const std::set<Value>& loops_;
};

}  // namespace

void mark_independent_loops(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || kernel.sparse_domain(analysis::parallel_loop(*task.graph))) continue;
    const std::set<int> accumulators = find_accumulators(*task.graph);
    std::set<Value> loops;
    walk(task.graph->root, [&](const Node& node) {
      const auto counter = node.op == Op::loop ? analysis::find_fixed_counter(node) : std::nullopt;
      if (counter && IndependenceTest(kernel, node, counter->index, variant).passes(accumulators))
        loops.insert(&node);
    });
    if (!loops.empty()) task.graph = Marker(*task.graph, loops).run();
  }
}

}  // namespace taichi_lite::passes
