#include "taichi_lite/passes/loops/collapse_nests.h"

#include <algorithm>
#include <optional>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Lanes along a row that is known to be shorter would mostly idle.
constexpr std::int64_t shortest_row = 16;
constexpr std::size_t most_axes = 3;

// A loop that counts up by one between bounds which all iterations share, and carries nothing else.
struct InnerLoop {
  const Node* loop;
  const Node* exit;
  Value end;
};

bool is_arithmetic(const Node* node) { return node->category() == Category::arithmetic; }

std::optional<InnerLoop> find_inner_loop(const Graph& graph) {
  const Values& outer = analysis::parallel_loop(graph).regions[0].body;
  if (outer.empty() || outer.back()->op != Op::loop) return std::nullopt;
  const auto can_repeat = [](const Node* node) {
    return node->is_movable() || node->op == Op::load;
  };
  if (!std::all_of(outer.begin(), outer.end() - 1, can_repeat)) return std::nullopt;

  const Node& loop = *outer.back();
  const Region& body = loop.regions[0];
  if (body.arguments.size() != 1 || !analysis::has_one_exit(loop)) {
    return std::nullopt;
  }
  const std::optional<analysis::Counter> counter = analysis::find_counter(loop);
  if (!counter) return std::nullopt;
  const DType type = counter->index->dtype();
  if (!is_signed_integer(type) || bit_width(type) < 32) return std::nullopt;
  const NodeMap<bool> invariant = analysis::invariant_values(graph);
  if (!invariant[counter->begin] || !invariant[counter->end]) return std::nullopt;
  return InnerLoop{&loop, *std::ranges::find_if_not(body.body, is_arithmetic), counter->end};
}

class Collapser : public Rewriter {
 public:
  Collapser(const Graph& graph, InnerLoop inner) : Rewriter(graph), inner_(inner) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) {
      rewrite_parallel(node);
    } else if (&node == inner_.loop) {
      rewrite_body(node.regions[0]);
    } else if (&node != inner_.exit) {
      copy(node);
    }
  }

  void rewrite_parallel(const Node& node) {
    GraphBuilder& b = builder();
    std::vector<Bounds> bounds = mapped_bounds(node);
    bounds.push_back({recompute(Loop(*inner_.loop).initial().front()), recompute(inner_.end)});
    Values indices = node.regions[0].arguments;
    indices.push_back(inner_.loop->regions[0].arguments[0]);
    b.open_region();
    for (const Value index : indices) replace(index, b.add_region_argument(index->type));
    rewrite_body(node.regions[0]);
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), over_plain_box(node));
  }

  InnerLoop inner_;
};

// Updates that the outer iterations already make to one another's elements, in no fixed order.
bool is_shared_reduction(const Kernel& kernel, const Graph& nest, const Values& accesses) {
  const auto needs_order = [&](Value access) {
    return analysis::needs_program_order(kernel, *access);
  };
  return analysis::is_one_reduction(accesses) && std::ranges::none_of(accesses, needs_order) &&
         !analysis::changes_are_disjoint(analysis::parallel_loop(nest), accesses,
                                         analysis::invariant_values(nest));
}

bool is_order_free(const Kernel& kernel, Variant variant, const Graph& nest,
                   const Graph& collapsed) {
  const Node& loop = analysis::parallel_loop(collapsed);
  if (analysis::sends_messages(loop.regions[0])) return false;
  const analysis::Accesses before(kernel, nest.root, variant);
  const analysis::Accesses after(kernel, collapsed.root, variant);
  const std::size_t axis = loop.regions[0].arguments.size() - 1;
  const NodeMap<bool> fixed_in_row = analysis::invariant_values(collapsed, axis);
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    if (after.to(buffer).empty() || after.is_read_only(buffer)) continue;
    if (after.is_aliased(buffer) || kernel.buffer(buffer).kind == Buffer::Kind::local) return false;
    if (!analysis::axis_separates(loop, axis, after.to(buffer), fixed_in_row) &&
        !is_shared_reduction(kernel, nest, before.to(buffer))) {
      return false;
    }
  }
  return true;
}

// Whether more accesses move along their buffer's last axis with the new index than across it.
bool follows_memory(const Node& loop) {
  const Region& body = loop.regions[0];
  const std::size_t axis = body.arguments.size() - 1;
  if (analysis::static_extent(loop, axis).value_or(shortest_row) < shortest_row) return false;
  int balance = 0;
  walk(body, [&](const Node& node) {
    if (!analysis::is_access(node)) return;
    auto indices = LogicalAccess(node).indices();
    // A constant after the row and the column picks the channel of a pixel.
    if (indices.size() > 2 && indices.back()->is_constant())
      indices = indices.first(indices.size() - 1);
    for (std::size_t position = 0; position < indices.size(); ++position) {
      if (analysis::linear_form(indices[position], 32).take(body.arguments[axis]) != 0) {
        balance += position + 1 == indices.size() ? 1 : -1;
      }
    }
  });
  return balance > 0;
}

}  // namespace

void collapse_nests(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    // A block size or a lane count was chosen for the loop as it is written.
    if (!task.parallel || task.hints.block_size != 0 || task.hints.lanes != 0) continue;
    if (task.in_order || kernel.sparse_domain(analysis::parallel_loop(*task.graph)) ||
        analysis::has_tree_ops(task.graph->root)) {
      continue;
    }
    // A middle loop follows memory only together with the one inside it.
    std::shared_ptr<const Graph> nest = task.graph;
    while (analysis::parallel_loop(*nest).regions[0].arguments.size() < most_axes) {
      const std::optional<InnerLoop> inner = find_inner_loop(*nest);
      if (!inner) break;
      std::shared_ptr<const Graph> collapsed = Collapser(*nest, *inner).run();
      if (!analysis::has_parallel_loop(*collapsed)) break;
      if (!is_order_free(kernel, variant, *nest, *collapsed)) break;
      nest = std::move(collapsed);
      if (follows_memory(analysis::parallel_loop(*nest))) task.graph = nest;
    }
  }
}

}  // namespace taichi_lite::passes
