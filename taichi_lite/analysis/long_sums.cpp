#include "taichi_lite/analysis/long_sums.h"

#include <algorithm>
#include <set>
#include <utility>
#include <variant>
#include <vector>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/signs.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

constexpr double fewest_trips = 16;

class SumFinder {
 public:
  explicit SumFinder(const Graph& graph) : total_of_(graph, nullptr), sums_(graph, false) {
    visit(graph.root, nullptr);
  }

  NodeMap<bool> take() {
    for (const auto& [addition, total] : subtractions_)
      sums_[addition] = !with_plain_terms_.contains(total);
    return std::move(sums_);
  }

 private:
  // Tells one sum from another: by the carried value that starts it, or by its buffer.
  using Total = std::variant<Value, int>;

  [[nodiscard]] Value total_among(const Values& values) const {
    const auto found = std::ranges::find_if(values, [&](Value value) { return total_of_[value]; });
    return found == values.end() ? nullptr : total_of_[*found];
  }

  void add_step(Value addition, Total total) {
    if (std::ranges::any_of(addition->operands, is_negated)) {
      subtractions_.emplace_back(addition, total);
    } else {
      sums_[addition] = true;
      with_plain_terms_.insert(total);
    }
  }

  void visit_loop(const Node& loop) {
    const Region& body = loop.regions[0];
    const bool is_long = estimate_trips(loop).value_or(fewest_trips) >= fewest_trips;
    for (std::size_t k = 0; k < body.arguments.size(); ++k) {
      const Op last_step = body.yields[k]->op;
      if (last_step != Op::add && last_step != Op::select && last_step != Op::result) continue;
      const Value outer = total_of_[Loop(loop).initial()[k]];
      total_of_[body.arguments[k]] = outer == nullptr && is_long ? body.arguments[k] : outer;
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
        add_step(sum, store.buffer());
    }
  }

  // `loop_start` is the first value of the innermost loop, if that is long.
  void visit(const Region& region, Value loop_start) {
    for (const Node* node : region.body) {
      if (node->op == Op::add || node->op == Op::select)
        total_of_[node] = total_among(node->operands);
      if (node->op == Op::add && total_of_[node] != nullptr) add_step(node, total_of_[node]);
      if (node->op == Op::store && loop_start != nullptr) visit_store(*node, loop_start);
      if (node->op == Op::loop) {
        visit_loop(*node);
        continue;
      }
      for (const Region& side : node->regions) {
        visit(side, loop_start);
        for (std::size_t k = 0; k < side.yields.size(); ++k) {
          if (const Value total = total_of_[side.yields[k]]) total_of_[node->results[k]] = total;
        }
      }
    }
  }

  NodeMap<Value> total_of_;  // of a value that is such a sum so far
  std::vector<std::pair<Value, Total>> subtractions_;
  std::set<Total> with_plain_terms_;
  NodeMap<bool> sums_;
};

}  // namespace

NodeMap<bool> find_long_sums(const Graph& graph) { return SumFinder(graph).take(); }

}  // namespace taichi_lite::analysis
