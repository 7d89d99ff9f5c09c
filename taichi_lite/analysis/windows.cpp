#include "taichi_lite/analysis/windows.h"

#include <vector>

#include "taichi_lite/analysis/linear_form.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// One way to read a bound: as `value` clamped by `border`, plus a constant.
struct Reading {
  Value value;
  Value border = nullptr;
  std::int64_t shift = 0;
};

std::vector<Reading> readings_of(Value bound, Op clamp) {
  std::vector<Reading> readings{{bound}};
  const bool is_inclusive =
      clamp == Op::min && bound->op == Op::add && bound->right()->integer() == 1;
  const Value clamped = is_inclusive ? bound->left() : bound;
  if (clamped->op == clamp) {
    readings.push_back({clamped->left(), clamped->right(), is_inclusive ? 1 : 0});
    readings.push_back({clamped->right(), clamped->left(), is_inclusive ? 1 : 0});
  }
  return readings;
}

}  // namespace

std::optional<Window> find_window(const Node& loop) {
  const std::optional<Counter> counter = find_fixed_counter(loop);
  if (!counter) return std::nullopt;
  const int bits = bit_width(counter->index->dtype());
  for (const Reading& begin : readings_of(counter->begin, Op::max)) {
    if (begin.value->is_constant()) continue;
    for (const Reading& end : readings_of(counter->end, Op::min)) {
      LinearForm width = linear_form(end.value, bits);
      width.add(linear_form(begin.value, bits), -1);
      width.add({.constant = end.shift, .bits = bits});
      if (width.terms.empty() && width.constant > 0)
        return Window{*counter, begin.value, width.constant, begin.border, end.border, end.shift};
    }
  }
  return std::nullopt;
}

}  // namespace taichi_lite::analysis
