#include "taichi_lite/analysis/long_sums.h"

#include <algorithm>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

constexpr double fewest_trips = 16;

class SumFinder {
 public:
  explicit SumFinder(const Graph& graph) : is_total_(graph, false), sums_(graph, false) {
    visit(graph.root, nullptr);
  }

  NodeMap<bool> take() { return std::move(sums_); }

 private:
  [[nodiscard]] bool any_total(const Values& values) const {
    return std::ranges::any_of(values, [&](Value value) { return is_total_[value]; });
  }

  void visit_loop(const Node& loop) {
    const Region& body = loop.regions[0];
    const bool is_long = estimate_trips(loop).value_or(fewest_trips) >= fewest_trips;
    for (std::size_t k = 0; k < body.arguments.size(); ++k) {
      const Op last_step = body.yields[k]->op;
      const bool may_add =
          last_step == Op::add || last_step == Op::select || last_step == Op::result;
      is_total_[body.arguments[k]] = may_add && (is_long || is_total_[Loop(loop).initial()[k]]);
    }
    visit(body, is_long && !body.arguments.empty() ? body.arguments[0] : nullptr);
  }

  // As in `for k in range(n): c[i, j] += ...`. Values are numbered in order of definition.
  void visit_store(const Node& store, Value loop_start) {
    const Value sum = LogicalAccess(store).value();
    const auto address = LogicalAccess(store).address();
    const auto stays = [&](Value index) {
      return index->is_constant() || index->id < loop_start->id;
    };
    if (sum->op != Op::add || !std::ranges::all_of(address, stays)) return;
    for (const Value term : sum->operands) {
      if (term->op == Op::load && term->buffer() == store.buffer() &&
          std::ranges::equal(LogicalAccess(*term).address(), address))
        sums_[sum] = true;
    }
  }

  // `loop_start` is the first value of the innermost loop, if that is long.
  void visit(const Region& region, Value loop_start) {
    for (const Node* node : region.body) {
      if (node->op == Op::add || node->op == Op::select)
        is_total_[node] = any_total(node->operands);
      if (node->op == Op::add) sums_[node] = is_total_[node];
      if (node->op == Op::store && loop_start != nullptr) visit_store(*node, loop_start);
      if (node->op == Op::loop) {
        visit_loop(*node);
        continue;
      }
      for (const Region& side : node->regions) {
        visit(side, loop_start);
        for (std::size_t k = 0; k < side.yields.size(); ++k) {
          if (is_total_[side.yields[k]]) is_total_[node->results[k]] = true;
        }
      }
    }
  }

  NodeMap<bool> is_total_;  // whether a value is such a sum so far
  NodeMap<bool> sums_;
};

}  // namespace

NodeMap<bool> find_long_sums(const Graph& graph) { return SumFinder(graph).take(); }

}  // namespace taichi_lite::analysis
