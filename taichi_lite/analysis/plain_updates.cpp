#include "taichi_lite/analysis/plain_updates.h"

#include <algorithm>
#include <set>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

constexpr int most_steps = 256;

// The builder turns some integer divisions into shifts, and `x ^ -1` into a negation.
bool needs_swap(Op op) {
  return op == Op::div || op == Op::floor_div || op == Op::shift_right || op == Op::bit_not;
}

std::optional<AtomicOp> atomic_for(Op op) {
  switch (op) {
    case Op::add:
    case Op::sub: return AtomicOp::add;
    case Op::mul: return AtomicOp::mul;
    case Op::min: return AtomicOp::min;
    case Op::max: return AtomicOp::max;
    case Op::bit_and: return AtomicOp::bit_and;
    case Op::bit_or: return AtomicOp::bit_or;
    case Op::bit_xor: return AtomicOp::bit_xor;
    default: return std::nullopt;
  }
}

// Whether casting the operand to the element's type first gives the same, up to rounding.
bool commutes_with_cast(AtomicOp op, DType element, DType wider) {
  if (is_float(element) || is_float(wider)) return is_float(element) && is_float(wider);
  return element != DType::u1 && bit_width(wider) >= bit_width(element) && op != AtomicOp::min &&
         op != AtomicOp::max;
}

std::optional<PlainUpdate> classify(Values steps) {
  std::set<std::optional<AtomicOp>> kinds;
  for (const Value step : std::span(steps).subspan(1)) {
    if (step->op != Op::cast) kinds.insert(atomic_for(step->op));
  }
  if (steps.size() == 1) return PlainUpdate{.steps = std::move(steps)};
  // Products and quotients go together, as sums and differences do.
  if (kinds.contains(std::nullopt)) kinds.erase(AtomicOp::mul);
  if (kinds.size() != 1) return std::nullopt;
  PlainUpdate update{.steps = std::move(steps), .atomic = *kinds.begin()};
  for (const Value step : update.steps) {
    if (step->op != Op::cast) continue;
    update.is_exact = false;
    if (update.atomic &&
        !commutes_with_cast(*update.atomic, update.steps[0]->dtype(), step->dtype()))
      update.atomic.reset();
  }
  return update;
}

}  // namespace

PlainUpdateFinder::PlainUpdateFinder(const Kernel& kernel, const Graph& graph, Variant variant,
                                     const Reach& reach)
    : kernel_(kernel),
      variant_(variant),
      reach_(reach),
      uses_(graph, 0),
      regions_(graph, nullptr),
      positions_(graph, 0) {
  survey(parallel_loop(graph).regions[0]);
}

void PlainUpdateFinder::survey(const Region& region) {
  for (const Node* node : region.body) {
    regions_[node] = &region;
    positions_[node] = changes_.size();
    if (changes_memory(*node) || deactivates(*node) || node->traits().convergent)
      changes_.push_back(node);
    for (const Value operand : node->operands) ++uses_[operand];
    for (const Region& nested : node->regions) survey(nested);
  }
  for (const Value value : region.yields) ++uses_[value];
}

bool PlainUpdateFinder::is_undisturbed(const Node& load, const Node& store) const {
  const auto between =
      std::span(changes_).subspan(positions_[&load], positions_[&store] - positions_[&load]);
  return std::ranges::none_of(between, [&](Value change) {
    if (change->traits().convergent) return true;  // other threads change memory meanwhile
    if (deactivates(*change)) {
      return lies_in_tree(kernel_.buffer(store.buffer()), kernel_.tree_node_of(*change).tree);
    }
    if (!may_alias(kernel_, variant_, change->buffer(), store.buffer())) return false;
    return change->buffer() != store.buffer() || !reach_.are_apart(*change, store);
  });
}

bool PlainUpdateFinder::trace_back(Value value, const Node& store, Values& steps, int depth) const {
  if (uses_[value] != 1 || regions_[value] != regions_[&store] || depth == most_steps) return false;
  const auto leads_back = [&](Value operand) {
    return trace_back(operand, store, steps, depth + 1);
  };
  bool found = false;
  if (value->op == Op::load) {
    found = value->buffer() == store.buffer() && !reach_.are_apart(*value, store) &&
            is_undisturbed(*value, store);
  } else if (value->op == Op::cast || needs_swap(value->op) || atomic_for(value->op)) {
    found =
        leads_back(value->left()) || (info(value->op).commutative && leads_back(value->right()));
  }
  if (found) steps.push_back(value);
  return found;
}

PlainUpdates PlainUpdateFinder::find(int buffer) const {
  PlainUpdates updates;
  for (const Node* store : reach_.accesses().to(buffer)) {
    Values steps;
    if (store->op != Op::store || !trace_back(LogicalAccess(*store).value(), *store, steps, 0))
      continue;
    auto update = classify(std::move(steps));
    if (!update) continue;
    update->is_certain = reach_.address(*update->steps[0]) == reach_.address(*store);
    if (update->is_certain || !update->changes_nothing())
      updates.emplace(store, std::move(*update));
  }
  return updates;
}

}  // namespace taichi_lite::analysis
