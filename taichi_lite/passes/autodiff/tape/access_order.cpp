#include "taichi_lite/passes/autodiff/tape/access_order.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

AccessOrder::AccessOrder(const Kernel& kernel, Variant variant)
    : kernel_(kernel), variant_(variant), changes_(kernel), places_(*kernel.tasks[0].graph) {
  const Region& root = kernel.tasks[0].graph->root;
  walk(root, [&](const Node& node) {
    if (analysis::changes_memory(node)) writes_.push_back(&node);
  });
  survey(root, {});
}

void AccessOrder::survey(const Region& region, const Place& outer) {
  for (const Node* node : region.body) {
    const bool is_root = outer.statement == nullptr;
    const bool is_movable = node->is_movable();
    const auto all_operands = [&](auto test) {
      return std::ranges::all_of(node->operands, [&](Value v) { return (this->*test)(v); });
    };
    const auto may_change_it = [&](Value write) {
      return analysis::may_alias(kernel_, variant_, write->buffer(), node->buffer());
    };
    const bool repeats = is_movable || (node->op == Op::load && !is_deactivated(node->buffer()) &&
                                        std::ranges::none_of(writes_, may_change_it));
    Place place{order_++, outer.depth, is_root ? node : outer.statement, outer.outermost_loop};
    place.is_known_at_root =
        is_root || (is_movable && all_operands(&AccessOrder::is_known_at_root));
    place.is_invariant = outer.depth == 0 || (repeats && all_operands(&AccessOrder::is_invariant));
    for (const Value result : node->results) places_[result] = place;
    if (analysis::is_access(*node)) {
      for (const Value index : LogicalAccess(*node).address())
        place.address.push_back(analysis::linear_form(index, 32));
    }
    places_[node] = place;
    if (node->op == Op::loop || node->op == Op::parallel) {
      if (place.depth++ == 0) place.outermost_loop = node;
    }
    for (const Region& nested : node->regions) survey(nested, place);
  }
}

bool AccessOrder::is_known_at_root(Value value) const {
  return value->category() == Category::leaf || places_[value].is_known_at_root;
}

bool AccessOrder::is_invariant(Value value) const {
  return value->category() == Category::leaf || places_[value].is_invariant;
}

bool AccessOrder::may_meet(const Node& first, const Node& second) const {
  if (!analysis::may_alias(kernel_, variant_, first.buffer(), second.buffer())) return false;
  // An array with a stride of zero has one element at many indices.
  if (first.buffer() != second.buffer() ||
      (variant_.aliased && kernel_.buffer(first.buffer()).kind == Buffer::Kind::array)) {
    return true;
  }
  const auto may_be_equal = [&](const analysis::LinearForm& a, const analysis::LinearForm& b) {
    return a.constant == b.constant || a.terms != b.terms ||
           !std::ranges::all_of(a.terms,
                                [&](const auto& term) { return is_invariant(term.first); });
  };
  return std::ranges::equal(places_[&first].address, places_[&second].address, may_be_equal);
}

bool AccessOrder::may_precede(const Node& first, const Node& second) const {
  const Place& a = places_[&first];
  const Place& b = places_[&second];
  return a.order < b.order || (a.depth > 0 && a.outermost_loop == b.outermost_loop);
}

Values AccessOrder::writes_before(const Node& access) const {
  Values found;
  for (const Value write : writes_) {
    if (may_precede(*write, access) && may_meet(*write, access)) found.push_back(write);
  }
  return found;
}

Values AccessOrder::writes_after(const Node& access) const {
  Values found;
  for (const Value write : writes_) {
    if (may_precede(access, *write) && may_meet(access, *write)) found.push_back(write);
  }
  return found;
}

}  // namespace taichi_lite::passes::autodiff
