#include "taichi_lite/analysis/unique_addresses.h"

#include <algorithm>
#include <cmath>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

// Whether the index on one axis of the buffer tells the loop's index on one of its own axes. It
// does if all the changes use `factor * index + invariant + constant`, with constants closer
// together than the factor, and the product cannot wrap onto itself.
bool determines(const ir::Node& loop, std::size_t loop_axis, const ir::Values& changes,
                std::size_t buffer_axis, const ir::NodeMap<bool>& invariant) {
  const ir::Value index = loop.regions[0].arguments[loop_axis];
  const int bits = bit_width(index->dtype());
  LinearForm first = linear_form(changes[0]->operands[1 + buffer_axis], bits);
  double lowest = 0;
  double highest = 0;
  for (const ir::Value change : changes) {
    LinearForm difference = linear_form(change->operands[1 + buffer_axis], bits);
    difference.add(first, -1);
    if (!difference.terms.empty()) return false;
    lowest = std::min(lowest, static_cast<double>(difference.constant));
    highest = std::max(highest, static_cast<double>(difference.constant));
  }
  const std::int64_t factor = first.take(index);
  const double distance = std::abs(static_cast<double>(factor));
  if (highest - lowest >= distance) return false;
  if (!std::ranges::all_of(first.terms, [&](const auto& term) { return invariant[term.first]; })) {
    return false;
  }
  // Multiplying by an odd number permutes the integers modulo a power of two.
  if (factor % 2 != 0 && highest == lowest) return true;
  const auto extent = static_extent(loop, loop_axis);
  return extent && static_cast<double>(*extent) * distance < 0x1p31;
}

}  // namespace

bool axis_separates(const ir::Node& loop, std::size_t loop_axis, const ir::Values& accesses,
                    int rank, const ir::NodeMap<bool>& fixed) {
  for (std::size_t axis = 0; axis < static_cast<std::size_t>(rank); ++axis) {
    if (determines(loop, loop_axis, accesses, axis, fixed)) return true;
  }
  return static_extent(loop, loop_axis).value_or(2) <= 1;
}

bool changes_are_disjoint(const ir::Node& loop, const ir::Values& accesses, int rank,
                          const ir::NodeMap<bool>& invariant) {
  ir::Values changes = accesses;
  std::erase_if(changes, [](ir::Value access) { return !changes_memory(*access); });
  if (changes.empty()) return true;
  for (std::size_t loop_axis = 0; loop_axis < loop.regions[0].arguments.size(); ++loop_axis) {
    if (!axis_separates(loop, loop_axis, changes, rank, invariant)) return false;
  }
  return true;
}

}  // namespace taichi_lite::analysis
