#include "taichi_lite/analysis/linear_form.h"

#include <algorithm>

namespace taichi_lite::analysis {
namespace {

using ir::Op;

// Shared subexpressions would make an unbounded search exponential.
constexpr int depth_limit = 6;

std::int64_t multiply_add(std::int64_t sum, std::int64_t value, std::int64_t factor, int bits) {
  const Bits wrapped =
      static_cast<Bits>(sum) + (static_cast<Bits>(value) * static_cast<Bits>(factor));
  const DType type = signed_integer(bits);
  return decode_integer(type, wrapped & bit_mask(type));
}

LinearForm expand(ir::Value value, int bits, int depth) {
  LinearForm form{.bits = bits};
  const auto add = [&](ir::Value operand, std::int64_t factor) {
    form.add(expand(operand, bits, depth + 1), factor);
    return form;
  };
  if (const auto constant = value->integer()) {
    form.constant = multiply_add(0, *constant, 1, bits);
    return form;
  }
  // Narrower arithmetic wraps at a width that the form knows nothing of.
  if (depth < depth_limit && bit_width(value->dtype()) >= bits) {
    const bool by_constant = value->operands.size() == 2 && value->right()->is_constant();
    const std::int64_t right = by_constant ? value->right()->integer().value_or(0) : -1;
    if (value->op == Op::add || value->op == Op::sub) {
      add(value->left(), 1);
      return add(value->right(), value->op == Op::add ? 1 : -1);
    }
    if (value->op == Op::neg) return add(value->operand(), -1);
    if (value->op == Op::mul && by_constant) return add(value->left(), right);
    if (value->op == Op::shift_left && right >= 0 && right < 31)
      return add(value->left(), 1 << right);
    if (value->op == Op::cast || value->op == Op::index_cast) {
      const DType from = value->operand_type();
      if (is_integer(from) && bit_width(from) >= bits) return add(value->operand(), 1);
    }
  }
  form.terms.emplace_back(value, 1);
  return form;
}

}  // namespace

void LinearForm::add(const LinearForm& other, std::int64_t factor) {
  constant = multiply_add(constant, other.constant, factor, bits);
  for (const Multiple& term : other.terms) {
    auto place = std::ranges::lower_bound(terms, term.first->id, {},
                                          [](const Multiple& held) { return held.first->id; });
    if (place == terms.end() || place->first != term.first)
      place = terms.emplace(place, term.first, 0);
    place->second = multiply_add(place->second, term.second, factor, bits);
    if (place->second == 0) terms.erase(place);
  }
}

std::int64_t LinearForm::take(ir::Value value) {
  const auto place = std::ranges::find(terms, value, &Multiple::first);
  if (place == terms.end()) return 0;
  const std::int64_t coefficient = place->second;
  terms.erase(place);
  return coefficient;
}

LinearForm linear_form(ir::Value value, int bits) { return expand(value, bits, 0); }

}  // namespace taichi_lite::analysis
