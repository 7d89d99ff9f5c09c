#include "taichi_lite/analysis/cooperation.h"

#include <algorithm>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::analysis {

using namespace ir;

std::span<const Level> cell_order(const Kernel& kernel, const Node& loop) {
  if (loop.domain == plain_box) return {};
  const Domain& domain = kernel.domains[static_cast<std::size_t>(loop.domain)];
  if (!domain.buffer || kernel.buffer(*domain.buffer).components.empty()) return {};
  const std::vector<Level>& levels = kernel.buffer(*domain.buffer).components[0].placement.levels;
  std::vector<std::int64_t> covered(domain.extents.size(), 1);
  for (const Level& level : levels) {
    if (level.axis >= std::ssize(covered)) return {};
    covered[static_cast<std::size_t>(level.axis)] *= level.extent;
  }
  const bool is_row_major =
      levels.size() == covered.size() && std::ranges::is_sorted(levels, {}, &Level::axis);
  if (is_row_major || covered != domain.extents) return {};
  return levels;
}

std::set<int> shared_buffers(const Kernel& kernel, const Region& region) {
  std::set<int> buffers;
  walk(region, [&](const Node& node) {
    if (is_shared_access(kernel, node)) buffers.insert(node.buffer());
  });
  return buffers;
}

BlockFacts::BlockFacts(const Kernel& kernel, const Graph& graph, Variant variant)
    : kernel_(kernel), accesses_(kernel, graph.root, variant), facts_(graph) {
  for (const Node& node : graph.nodes) facts_[&node].varies = node.op == Op::lane_index;
  for (const Node* node : parallel_loop(graph).regions[0].body) visit(*node);
}

bool BlockFacts::any_varies(std::span<const Value> values) const {
  return std::ranges::any_of(values, [&](Value value) { return varies(value); });
}

bool BlockFacts::diverges(const Node& node) const {
  if (node.op != Op::loop) return any_varies(node.operands);
  return std::ranges::any_of(Loop(node).body().body, [&](Value each) {
    return each->op == Op::exit_if && varies(Exit(*each).condition());
  });
}

// Returns whether that made a receiver vary. None ever stops varying, so a loop's facts settle.
bool BlockFacts::pass_on(std::span<const Value> values, const Values& receivers) {
  bool changed = false;
  for (std::size_t k = 0; k < receivers.size(); ++k) {
    if (!varies(values[k]) || varies(receivers[k])) continue;
    facts_[receivers[k]].varies = changed = true;
  }
  return changed;
}

void BlockFacts::visit(const Node& node) {
  if (!node.regions.empty()) return visit_control(node);
  const bool is_settled_load = node.op == Op::load && !node.relaxed &&
                               kernel_.buffer(node.buffer()).kind != Buffer::Kind::local &&
                               accesses_.is_read_only(node.buffer());
  const bool is_common =
      (node.is_movable() || is_settled_load || node.op == Op::check || node.op == Op::exit_if) &&
      !any_varies(node.operands);
  facts_[&node] = {.varies = !is_common && node.op != Op::count_threads,
                   .is_common = is_common,
                   .converges = node.traits().convergent,
                   .waits = is_block_barrier(node)};
}

void BlockFacts::visit_control(const Node& node) {
  const bool is_loop = node.op == Op::loop;
  if (is_loop) pass_on(Loop(node).initial(), Loop(node).carried());
  Facts own;
  do {
    own = {.is_common = !any_varies(node.operands)};
    for (const Region& region : node.regions) {
      for (const Node* nested : region.body) {
        visit(*nested);
        own.is_common = own.is_common && is_common(*nested);
        own.converges = own.converges || converges(*nested);
        own.waits = own.waits || waits(*nested);
        if (nested->op == Op::exit_if) pass_on(Exit(*nested).results(), node.results);
      }
      own.is_common = own.is_common && !any_varies(region.yields);
      if (!is_loop) pass_on(region.yields, node.results);
    }
  } while (is_loop && pass_on(Loop(node).next(), Loop(node).carried()));
  facts_[&node] = own;
  // Only the whole block together computes a result once.
  if (own.is_common || (own.waits && !diverges(node))) return;
  for (const Value result : node.results) facts_[result].varies = true;
}

}  // namespace taichi_lite::analysis
