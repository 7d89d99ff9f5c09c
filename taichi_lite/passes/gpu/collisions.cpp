#include "taichi_lite/passes/gpu/collisions.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// How a value changes from one thread of a warp to the next.
enum class Change : std::uint8_t { seldom, steadily, unknown };

// Whether it is a quotient that stays the same for at least four dividends.
bool is_coarse(const Node& node) {
  if (is_float(node.dtype())) return false;
  if (node.op == Op::shift_right) return node.right()->integer().value_or(2) >= 2;
  return (node.op == Op::div || node.op == Op::floor_div) &&
         node.right()->integer().value_or(4) >= 4;
}

class ChangeFinder {
 public:
  ChangeFinder(const Graph& graph, const Node& loop)
      : changes_(graph, Change::seldom), collisions_(graph) {
    changes_[Parallel(loop).indices().back()] = Change::steadily;
    walk(Parallel(loop).body(), [&](const Node& node) { visit(node); });
  }

  NodeMap<Collisions> take() { return std::move(collisions_); }

 private:
  [[nodiscard]] Change of_operands(const Node& node) const {
    Change most = Change::seldom;
    for (const Value operand : node.operands) most = std::max(most, changes_[operand]);
    return most;
  }

  [[nodiscard]] Change of_arithmetic(const Node& node) const {
    const Change most = of_operands(node);
    if (most != Change::steadily) return most;
    if (is_coarse(node) && changes_[node.right()] == Change::seldom) return Change::seldom;
    const bool is_linear = node.op == Op::add || node.op == Op::sub || node.op == Op::mul ||
                           node.op == Op::neg || node.op == Op::cast || node.op == Op::index_cast;
    return is_linear && !is_float(node.dtype()) ? Change::steadily : Change::unknown;
  }

  void visit(const Node& node) {
    if (node.is_movable()) {
      changes_[&node] = of_arithmetic(node);
      return;
    }
    if (node.op == Op::update) {
      const Change change = changes_[PhysicalAccess(node).offset()];
      collisions_[&node] = change == Change::seldom     ? Collisions::likely
                           : change == Change::steadily ? Collisions::unlikely
                                                        : Collisions::by_data;
    }
    changes_[&node] = Change::unknown;
    const bool is_shared_read = node.op == Op::read && of_operands(node) == Change::seldom &&
                                PhysicalAccess(node).pointer()->op != Op::local_base;
    for (const Value result : node.results)
      changes_[result] = is_shared_read ? Change::seldom : Change::unknown;
    if (node.op != Op::loop) return;
    for (const Value carried : Loop(node).carried()) changes_[carried] = Change::unknown;
    if (const auto counter = analysis::find_counter(node))
      changes_[counter->index] = changes_[counter->begin];
  }

  NodeMap<Change> changes_;
  NodeMap<Collisions> collisions_;
};

}  // namespace

NodeMap<Collisions> predict_collisions(const Graph& graph, const Node& loop) {
  return ChangeFinder(graph, loop).take();
}

}  // namespace taichi_lite::passes
