// The backward pass of a parallel loop is a parallel loop over the same indices. Each iteration
// computes its values again and goes back through them:
//
//   s = ...                     for i in x:
//   for i in x:          =>         g = y.grad[i]; y.grad[i] = 0
//       y[i] = s * x[i]             x.grad[i] += g * s
//                                   sum += g * x[i]
//                               the adjoint of s is sum
//
// An outer value such as `s` gets a part from every iteration, so those are added up in scratch.
#include <utility>

#include "taichi_lite/passes/autodiff/contention.h"
#include "taichi_lite/passes/autodiff/reverse/racing_stores.h"
#include "taichi_lite/passes/autodiff/reverse/reverser.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

void Reverser::reverse_parallel(const Node& loop, Adjoints& adjoints) {
  GraphBuilder& b = builder();
  const bool is_sparse = kernel_.sparse_domain(loop).has_value();
  if (is_sparse) check_struct_for(loop);
  if (!kernel_.hints[loop.hints()].in_order)
    contended_ = contended_buffers(kernel_, source(), loop);
  std::set<int> racing = racing_buffers(kernel_, source(), loop, gradients_);
  met_races_ = met_races_ || !racing.empty();
  if (!racing.empty() && settles_races_) {
    const int flag = add_scratch_buffer(kernel_, "deferred stores", DType::i32, 1);
    races_.emplace(Races{std::move(racing), {b, flag, DType::i32, b.integer(DType::i32, 0)}});
  }
  std::vector<Bounds> bounds = mapped_bounds(loop);
  reverse_round(loop, bounds, loop, adjoints);
  if (races_) races_->second_round = true;
  if (races_ && is_sparse) {
    // Its bounds have to stay those of its domain.
    reverse_round(loop, bounds, loop, adjoints);
  } else if (races_) {
    // Unless a store has waited for it, this round has no iterations.
    Bounds& outermost = bounds.front();
    outermost.end =
        b.select(b.cast(races_->deferred.load(), DType::u1), outermost.end, outermost.begin);
    reverse_round(loop, bounds, over_plain_box(loop), adjoints);
  }
  races_.reset();
  contended_.clear();
}

void Reverser::reverse_round(const Node& loop, const std::vector<Bounds>& bounds,
                             Attributes attributes, Adjoints& adjoints) {
  GraphBuilder& b = builder();
  b.open_region();
  for (const Value index : Parallel(loop).indices())
    replace(index, b.add_region_argument(index->type));
  std::vector<std::pair<Value, Element>> sums;
  for (const auto& [outer, adjoint] : sweep_and_reverse(loop, Parallel(loop).body(), {})) {
    const int buffer = add_scratch_buffer(kernel_, "a variable's gradient", outer->dtype(), 1);
    const Element sum{b, buffer, outer->dtype(), b.integer(DType::i32, 0)};
    sum.update(AtomicOp::add, adjoint.value);
    sums.emplace_back(outer, sum);
  }
  // If the loop turns out to need its order, its gradient needs the opposite one on every axis.
  if (!kernel_.sparse_domain(loop)) attributes.immediate = ~loop.immediate;
  b.parallel(bounds, b.close_region(), attributes);
  for (const auto& [outer, sum] : sums) gather(adjoints, outer, {sum.load(), true});
}

Reverser::Adjoint Reverser::reverse_racing_store(const Node& store, const Element& gradient) {
  GraphBuilder& b = builder();
  const Value in_memory = reload(store);
  const Value stayed = is_same_but_for_rounding(b, mapped(LogicalAccess(store).value()), in_memory);
  const Value waits = b.unary(Op::bit_not, stayed);
  if (!races_->second_round) races_->deferred.update(AtomicOp::bit_or, b.cast(waits, DType::i32));
  return {consume_if(races_->second_round ? waits : stayed, store, gradient), true};
}

}  // namespace taichi_lite::passes::autodiff
