#include "taichi_lite/analysis/inductions.h"

#include <algorithm>

namespace taichi_lite::analysis {

using namespace ir;

LinearForm offset_form(const Node& access) {
  const Value offset = PhysicalAccess(access).offset();
  return linear_form(offset, bit_width(offset->dtype()));
}

Inductions::Inductions(const Node& node, const Accesses* accesses) {
  const Loop loop(node);
  for (std::size_t k = 0; k < loop.carried().size(); ++k) {
    const Value carried = loop.carried()[k];
    const Value next = loop.next()[k];
    const bool counts = next->op == Op::add && next->left() == carried && next->right()->integer();
    if (counts) steps_[carried] = *next->right()->integer();
    changing_[carried] = !counts;
  }
  walk(loop.body(), [&](const Node& inner) {
    const bool waits =
        std::ranges::any_of(inner.operands, [&](Value v) { return is_recurrent(v); });
    const bool is_fixed_read = accesses != nullptr && inner.op == Op::read && !inner.relaxed &&
                               accesses->is_read_only(inner.buffer());
    if ((inner.is_movable() || is_fixed_read) &&
        std::ranges::all_of(inner.operands, [&](Value v) { return is_invariant(v); })) {
      return;
    }
    changing_[&inner] = waits;
    for (const Value result : inner.results) changing_[result] = waits || !inner.regions.empty();
    for (const Region& region : inner.regions) {
      for (const Value argument : region.arguments) changing_[argument] = true;
    }
  });
}

bool Inductions::is_recurrent(Value value) const {
  const auto found = changing_.find(value);
  return found != changing_.end() && found->second;
}

std::optional<std::int64_t> Inductions::step_of(const LinearForm& sum) const {
  LinearForm total{.bits = sum.bits};
  for (const auto& [term, coefficient] : sum.terms) {
    if (is_invariant(term)) continue;
    const auto step = step_of(term);
    if (!step || bit_width(term->dtype()) < sum.bits) return std::nullopt;
    total.add({.constant = *step}, coefficient);
  }
  return total.constant;
}

std::optional<std::int64_t> Inductions::step_of(Value carried) const {
  const auto step = steps_.find(carried);
  return step != steps_.end() ? std::optional(step->second) : std::nullopt;
}

}  // namespace taichi_lite::analysis
