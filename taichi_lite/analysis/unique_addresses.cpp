#include "taichi_lite/analysis/unique_addresses.h"

#include <algorithm>
#include <cmath>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

// Whether different values of the loop index `i` give different indices on one axis of the buffer.
// They do if every access has `factor * i + shared + constant` there, with the same factor and the
// same shared part, and the constants lie less than the factor apart:
//
//   x[3 * i + n], x[3 * i + n + 2]    yes: i = 0 has n and n + 2, and i = 1 starts at n + 3
//   x[3 * i + n], x[3 * i + n + 3]    no: i = 0 and i = 1 both come to n + 3
//   x[3 * i + a[i]]                   no: the data can make up for the step
bool keeps_apart(const ir::Node& loop, std::size_t loop_axis, const ir::Values& accesses,
                 std::size_t buffer_axis, const ir::NodeMap<bool>& shared) {
  const ir::Value index = ir::Parallel(loop).indices()[loop_axis];
  const auto form_of = [&](ir::Value access) {
    return linear_form(ir::LogicalAccess(*access).index(buffer_axis), bit_width(index->dtype()));
  };
  // The range of the constants, counted from the first access's.
  LinearForm first = form_of(accesses[0]);
  double lowest = 0;
  double highest = 0;
  for (const ir::Value access : accesses) {
    LinearForm difference = form_of(access);
    difference.add(first, -1);
    if (!difference.terms.empty()) return false;
    lowest = std::min(lowest, static_cast<double>(difference.constant));
    highest = std::max(highest, static_cast<double>(difference.constant));
  }
  const std::int64_t factor = first.take(index);
  const double step = std::abs(static_cast<double>(factor));
  if (highest - lowest >= step) return false;
  if (!std::ranges::all_of(first.terms, [&](const auto& term) { return shared[term.first]; })) {
    return false;
  }
  // Integers wrap: in 32 bits, `4 * i` is the same for i = 0 and i = 2^30. An odd factor never
  // gives one product twice. With any other, or with several constants, the loop has to be too
  // short to wrap.
  if (factor % 2 != 0 && highest == lowest) return true;
  const auto extent = static_extent(loop, loop_axis);
  return extent && static_cast<double>(*extent) * step < 0x1p31;
}

}  // namespace

bool axis_separates(const ir::Node& loop, std::size_t loop_axis, const ir::Values& accesses,
                    const ir::NodeMap<bool>& fixed) {
  const std::size_t rank = ir::LogicalAccess(*accesses[0]).indices().size();
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (keeps_apart(loop, loop_axis, accesses, axis, fixed)) return true;
  }
  // An axis with one index has no two iterations to tell apart.
  return static_extent(loop, loop_axis).value_or(2) <= 1;
}

bool changes_are_disjoint(const ir::Node& loop, const ir::Values& accesses,
                          const ir::NodeMap<bool>& invariant) {
  ir::Values changes = accesses;
  std::erase_if(changes, [](ir::Value access) { return !changes_memory(*access); });
  if (changes.empty()) return true;
  // Any two iterations differ on some axis.
  for (std::size_t loop_axis = 0; loop_axis < ir::Parallel(loop).axes(); ++loop_axis) {
    if (!axis_separates(loop, loop_axis, changes, invariant)) return false;
  }
  return true;
}

}  // namespace taichi_lite::analysis
