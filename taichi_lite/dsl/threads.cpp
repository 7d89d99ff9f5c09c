#include "taichi_lite/dsl/threads.h"

#include "taichi_lite/dsl/trace.h"

namespace taichi_lite::dsl {

using detail::Access;

Thread::Int Thread::global_index(Where where) const {
  return Access::make<Int>(trace_->wrap(frontend::global_thread_index(trace_->at(where).tracer())));
}

Thread::Int Thread::index(Where where) const {
  return Access::make<Int>(trace_->wrap(frontend::thread_index(trace_->at(where).tracer())));
}

Thread::Int Thread::lane(Where where) const {
  return Access::make<Int>(trace_->wrap(frontend::lane_in_warp(trace_->at(where).tracer())));
}

void Thread::sync_block(Where where) const { frontend::sync_block(trace_->at(where).tracer()); }

void Thread::fence(Where where) const { frontend::fence_grid(trace_->at(where).tracer()); }

void Thread::sync_warp(Where where) const { frontend::sync_warp(trace_->at(where).tracer(), {}); }

detail::BufferHandle Thread::add_array(detail::Form form, std::span<const std::int64_t> extents,
                                       Where where) const {
  const int buffer = frontend::add_shared_array(trace_->at(where).tracer(), form.dtype, form.shape,
                                                {extents.begin(), extents.end()});
  return {trace_, buffer, {form.dtype, static_cast<int>(extents.size()), form.shape}};
}

Thread::Term Thread::count(const Term& condition, Where where) const {
  frontend::Tracer& tracer = trace_->at(where).tracer();
  return trace_->wrap(vote_in_block(tracer, frontend::BlockVote::count, trace_->read(condition)));
}

Thread::Mask Thread::mask_of(MaskFunction function, const Term& value, Where where) const {
  frontend::Tracer& tracer = trace_->at(where).tracer();
  return Access::make<Mask>(trace_->wrap(function(tracer, {}, trace_->read(value))));
}

Thread::Term Thread::take(const Term& value, const Term& lane, Where where) const {
  frontend::Tracer& tracer = trace_->at(where).tracer();
  return trace_->wrap(frontend::shuffle(tracer, frontend::Shuffle::index, {}, trace_->read(value),
                                        trace_->read(lane)));
}

Thread::Term Thread::combine(const Term& value, Reduction reduction, frontend::Extent extent,
                             Where where) const {
  frontend::Tracer& tracer = trace_->at(where).tracer();
  const frontend::Tensor combined = combine_in_warp(tracer, reduction, extent, trace_->read(value));
  // The frontend counts booleans, where C++ keeps their type.
  return trace_->wrap(frontend::cast(tracer, combined, value.dtype()));
}

}  // namespace taichi_lite::dsl
