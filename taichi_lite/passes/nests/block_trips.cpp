#include "taichi_lite/passes/nests/block_trips.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/nests/jammer.h"
#include "taichi_lite/passes/nests/whole_groups.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Each takes two analyses of the whole graph.
constexpr int most_candidates = 8;

struct Block {
  analysis::Counter counter;
  int trips;
  NodeMap<bool> by_trip;
  Values early;  // the nodes of the body that can run before earlier trips have ended
};

std::optional<Block> choose_block(const Kernel& kernel, const Graph& graph, const Node& loop,
                                  const NodeMap<bool>& by_lane, Variant variant,
                                  const Target& target) {
  const Region& body = loop.regions[0];
  const auto counter = analysis::find_fixed_counter(loop);
  if (!counter || by_lane[&loop] || !analysis::has_one_exit(loop) ||
      analysis::sends_messages(body) || analysis::has_tree_ops(body)) {
    return std::nullopt;
  }
  const analysis::Accesses accesses(kernel, body, variant);
  Values state = body.arguments;
  std::erase(state, counter->index);
  NodeMap<bool> is_late = analysis::find_dependence(graph, loop, state, accesses);
  Block block{
      *counter, 1, analysis::find_dependence(graph, loop, Values{counter->index}, accesses), {}};
  for (const Node* node : body.body) {
    bool waits = node->op == Op::exit_if || is_late[node];
    for (const Region& region : node->regions)
      walk(region, [&](const Node& nested) { waits = waits || is_late[&nested]; });
    for (const Value input : analysis::outside_values(*node)) waits = waits || is_late[input];
    if (waits) {
      is_late[node] = true;
      for (const Value result : node->results) is_late[result] = true;
      continue;
    }
    block.early.push_back(node);
    block.trips = std::max(block.trips, count_worth_jamming(*node, block.by_trip, by_lane, target));
  }
  while (block.trips > analysis::estimate_trips(loop).value_or(block.trips)) block.trips /= 2;
  block.trips = limit_by_size(block.trips, body, block.by_trip);
  return block.trips > 1 ? std::optional(std::move(block)) : std::nullopt;
}

class TripJammer : public Jammer {
 public:
  TripJammer(const Graph& graph, const std::map<Value, Block>& blocks)
      : Jammer(graph), blocks_(blocks) {}

 private:
  void rewrite(const Node& node) override {
    const auto found = blocks_.find(&node);
    if (found == blocks_.end()) return copy(node);
    const Block& block = found->second;
    const Loop loop(node);
    Values carried = run_whole_groups(
        builder(), mapped(loop.initial()), block.counter.position, mapped(block.counter.end),
        block.trips, [&](Values now) { return run_block(loop, block, std::move(now)); });
    replace(node.results,
            builder().loop(std::move(carried), copy_region(loop.body()), for_few_trips(node)));
  }

  Values run_block(const Loop& loop, const Block& block, Values carried) {
    start_group(block.counter.index, carried[block.counter.position], block.trips, block.by_trip);
    for (const Node* node : block.early) jam(*node);
    for (int trip = 0; trip < block.trips; ++trip) {
      replace(loop.carried(), carried);
      for (const Node* node : loop.body().body) {
        if (std::ranges::count(block.early, node) > 0) {
          if (node->type.kind != Type::Kind::none) select_copy(node, trip);
          for (const Value result : node->results) select_copy(result, trip);
        } else if (node->op != Op::exit_if) {
          visit(*node);
        }
      }
      carried = mapped(loop.next());
    }
    return carried;
  }

  const std::map<Value, Block>& blocks_;
};

// Of loops that lie in one another, it takes the outermost that gains.
void find_blocks(const Region& region, const auto& choose, std::map<Value, Block>& blocks) {
  for (const Node* node : region.body) {
    if (std::optional<Block> block = choose(*node)) {
      blocks.emplace(node, std::move(*block));
      continue;
    }
    for (const Region& nested : node->regions) find_blocks(nested, choose, blocks);
  }
}

}  // namespace

void block_trips(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.rows > 1 || task.hints.lanes != 0) continue;
    const Graph& graph = *task.graph;
    const Node& loop = analysis::parallel_loop(graph);
    if (kernel.sparse_domain(loop) || !analysis::has_loops(graph.root)) continue;
    // A load must not move ahead of a lock.
    const auto may_lock = [](const Node& node) { return node.op == Op::fence || node.relaxed; };
    if (std::ranges::any_of(graph.nodes, may_lock)) continue;
    const NodeMap<bool> by_lane = analysis::find_dependence_on_axis(
        graph, Parallel(loop).axes() - 1, analysis::Accesses(kernel, graph.root, variant));
    int candidates = 0;
    const auto choose = [&](const Node& node) -> std::optional<Block> {
      if (node.op != Op::loop || !analysis::has_loops(node.regions[0]) ||
          ++candidates > most_candidates)
        return {};
      std::optional<Block> block = choose_block(kernel, graph, node, by_lane, variant, target);
      if (block) {
        task.remarks.push_back(
            {node.location,
             concatenate(block->trips,
                         " trips run together, since they share what their inner loop loads")});
      }
      return block;
    };
    std::map<Value, Block> blocks;
    find_blocks(loop.regions[0], choose, blocks);
    if (!blocks.empty()) task.graph = TripJammer(graph, blocks).run();
  }
}

}  // namespace taichi_lite::passes
