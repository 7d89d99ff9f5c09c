#include "taichi_lite/passes/nests/chain_updates.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/nests/jammer.h"
#include "taichi_lite/passes/nests/whole_groups.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr int trips = 4;
// In a longer body, the element's load and store are a small part of the work.
constexpr int longest_body = 32;
// Each takes an analysis of the whole graph.
constexpr std::size_t most_chains = 8;

struct Chain {
  analysis::Counter counter;
  const Node* row;  // the inner loop
  NodeMap<bool> by_trip;
};

bool carries_only_its_counter(const Node& loop) {
  return Loop(loop).carried().size() == 1 && loop.results.empty() &&
         analysis::find_fixed_counter(loop) && analysis::has_one_exit(loop);
}

bool is_short_update(const Node& row) {
  const Region& body = row.regions[0];
  return row.independent && carries_only_its_counter(row) &&
         analysis::code_size(body) <= longest_body &&
         std::ranges::all_of(body.body, [](const Node* node) {
           return node->regions.empty() && node->op != Op::atomic;
         });
}

std::optional<Chain> find_chain(const Kernel& kernel, const Graph& graph, const Node& loop,
                                Variant variant) {
  const Region& body = loop.regions[0];
  const Node* row = body.body.back();
  const auto counter = analysis::find_fixed_counter(loop);
  if (!counter || !carries_only_its_counter(loop) || row->op != Op::loop ||
      !is_short_update(*row) || analysis::estimate_trips(loop).value_or(trips) < trips) {
    return std::nullopt;
  }
  const analysis::Accesses accesses(kernel, body, variant);
  bool runs_early = true;
  walk(body, [&](const Node& node) {
    // Nodes are numbered in order of definition.
    if (node.id > Loop(*row).carried().front()->id) return;
    runs_early = runs_early &&
                 (node.is_movable() || node.op == Op::exit_if || node.op == Op::branch ||
                  (node.op == Op::load && !node.relaxed && accesses.is_read_only(node.buffer())));
  });
  if (!runs_early) return std::nullopt;

  Chain chain{*counter, row, analysis::find_dependence(graph, loop, body.arguments, accesses)};
  const auto by_trip = [&](Value value) { return chain.by_trip[value]; };
  for (const Node* node : row->regions[0].body) {
    if (node->op != Op::store) continue;
    const Values& all = accesses.to(node->buffer());
    if (kernel.buffer(node->buffer()).kind == Buffer::Kind::local ||
        !analysis::are_equal_or_apart(all) || std::ranges::any_of(all, [&](Value each) {
          return std::ranges::any_of(LogicalAccess(*each).address(), by_trip);
        })) {
      return std::nullopt;
    }
  }
  if (by_trip(row) || by_trip(Loop(*row).carried().front())) return std::nullopt;
  return chain;
}

class Chainer : public Jammer {
 public:
  Chainer(const Graph& graph, const std::map<Value, Chain>& chains)
      : Jammer(graph), chains_(chains) {}

 private:
  void rewrite(const Node& node) override {
    const auto found = chains_.find(&node);
    if (found == chains_.end()) return copy(node);
    const Chain& chain = found->second;
    const auto group = [&](const Values& index) -> Values {
      start_group(chain.counter.index, index[0], trips, chain.by_trip);
      for (const Node* each : node.regions[0].body) {
        if (each->op != Op::exit_if && each != chain.row) jam(*each);
      }
      builder().set_location(chain.row->location);
      builder().loop(
          mapped(Loop(*chain.row).initial()),
          [&](const Values& column) { return update(*chain.row, column); }, *chain.row);
      return {builder().binary(Op::add, index[0], builder().integer(index[0]->dtype(), trips))};
    };
    Values rest = run_whole_groups(builder(), mapped(Loop(node).initial()), 0,
                                   mapped(chain.counter.end), trips, group);
    builder().loop(std::move(rest), copy_region(node.regions[0]), for_few_trips(node));
  }

  Values update(const Node& row, const Values& column) {
    const Values inputs = analysis::outside_values(row);
    replace(Loop(row).carried(), column);
    std::map<std::pair<int, Values>, Value> stored;
    for (int trip = 0; trip < trips; ++trip) {
      for (const Value input : inputs) select_copy(input, trip);
      for (const Node* node : row.regions[0].body) {
        if (!analysis::is_access(*node)) {
          if (node->op != Op::exit_if || trip == 0) visit(*node);
          continue;
        }
        // An index that the row loads is a new value in each trip, so the source's serves as key.
        const auto address = LogicalAccess(*node).address();
        const std::pair element(node->buffer(), Values(address.begin(), address.end()));
        if (node->op == Op::store) {
          stored[element] = mapped(LogicalAccess(*node).value());
          if (trip == trips - 1) visit(*node);
        } else if (const auto known = stored.find(element); known != stored.end()) {
          replace(node, known->second);
        } else {
          visit(*node);
        }
      }
    }
    return mapped(Loop(row).next());
  }

  const std::map<Value, Chain>& chains_;
};

}  // namespace

void chain_updates(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    std::map<Value, Chain> chains;
    walk(task.graph->root, [&](const Node& node) {
      if (node.op != Op::loop || node.rolled || chains.size() == most_chains) return;
      std::optional<Chain> chain = find_chain(kernel, *task.graph, node, variant);
      if (!chain) return;
      chains.emplace(&node, std::move(*chain));
      task.remarks.push_back(
          {node.location,
           concatenate(trips, " trips share one pass over the row that they update")});
    });
    if (!chains.empty()) task.graph = Chainer(*task.graph, chains).run();
  }
}

}  // namespace taichi_lite::passes
