#include "taichi_lite/passes/autodiff/loop_shape.h"

#include <algorithm>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

LoopShape::LoopShape(const Node& loop) : body_(loop.regions[0]), defined_(body_.arguments) {
  for (const Node* node : body_.body) {
    if (node->op == Op::exit_if) exits_.push_back(node);
    defined_.push_back(node);
    defined_.insert(defined_.end(), node->results.begin(), node->results.end());
  }
  std::ranges::sort(defined_);
}

bool LoopShape::is_outside(Value value) const {
  return !std::ranges::binary_search(defined_, value);
}

std::optional<std::size_t> LoopShape::position(Value value) const {
  const auto found = std::ranges::find(body_.arguments, value);
  if (found == body_.arguments.end()) return std::nullopt;
  return found - body_.arguments.begin();
}

bool LoopShape::exits_between_iterations() const {
  if (exits_.size() != 1) return false;
  bool has_effects = false;
  walk(Region{.body = {body_.body.begin(), std::ranges::find(body_.body, exit())}},
       [&](const Node& node) { has_effects = has_effects || info(node.op).must_run(); });
  return !has_effects && std::ranges::all_of(Exit(*exit()).results(),
                                             [&](Value v) { return is_outside(v) || position(v); });
}

Value LoopShape::step(std::size_t argument) const {
  const Value next = body_.yields[argument];
  if (next->op != Op::add || is_float(next->dtype())) return nullptr;
  for (std::size_t side = 0; side < 2; ++side) {
    const Value other = next->operands[1 - side];
    if (next->operands[side] == body_.arguments[argument] && is_outside(other)) return other;
  }
  return nullptr;
}

std::optional<UnitRange> LoopShape::unit_range() const {
  const Value done = Exit(*exit()).condition();
  if (done->op != Op::less_equal) return std::nullopt;
  for (const bool rises : {true, false}) {
    const auto counter = position(rises ? done->right() : done->left());
    const Value end = rises ? done->left() : done->right();
    if (!counter || !is_outside(end) || bit_width(end->dtype()) < 32) continue;
    const Value stride = step(*counter);
    if (stride != nullptr && stride->integer() == (rises ? 1 : -1)) {
      return UnitRange{*counter, end, rises};
    }
  }
  return std::nullopt;
}

}  // namespace taichi_lite::passes::autodiff
