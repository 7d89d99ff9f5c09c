#include "taichi_lite/passes/gpu/thread_estimate.h"

#include <algorithm>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr std::int64_t largest_scale = std::int64_t{1} << 31;
// Each `n = n * n` doubles their number.
constexpr std::size_t most_factors = 16;

// Multiplies the estimate by the bound, if that is about a product of arguments and constants.
bool multiply_by(ThreadEstimate& estimate, Value bound) {
  const analysis::LinearForm form = analysis::linear_form(bound, 32);
  if (form.terms.size() > 1) return false;
  const std::int64_t factor = form.terms.empty() ? form.constant : form.terms[0].second;
  if (factor <= 0 || (!form.terms.empty() && form.constant > 2 * factor)) return false;
  estimate.scale = std::min(estimate.scale * factor, largest_scale);
  if (form.terms.empty()) return true;
  const Value term = form.terms[0].first;
  if (term->op == Op::mul)
    return multiply_by(estimate, term->left()) && multiply_by(estimate, term->right());
  if (term->op != Op::argument || estimate.slots.size() == most_factors) return false;
  estimate.slots.push_back(static_cast<int>(term->immediate));
  return true;
}

}  // namespace

ThreadEstimate estimate_iterations(const Node& node) {
  const Parallel loop(node);
  ThreadEstimate estimate{.scale = 1};
  for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
    const bool starts_near_zero = loop.begin(axis)->integer().value_or(-3) >= -2;
    if (loop.end(axis)->dtype() != DType::i32 || !starts_near_zero ||
        !multiply_by(estimate, loop.end(axis)))
      return {};
  }
  return estimate;
}

}  // namespace taichi_lite::passes
