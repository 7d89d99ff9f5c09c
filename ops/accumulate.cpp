#include "taichi_lite/ops/accumulate.h"

#include <algorithm>

#include "taichi_lite/ops/atomic_scatter.h"
#include "taichi_lite/ops/sweep.h"
#include "taichi_lite/ops/update_lines.h"

namespace taichi_lite::ops {
namespace {

// A thread is brought in for each this many elements of the source.
constexpr std::int64_t work_per_thread = 1 << 15;
// Private copies pay while filling and merging them costs a fraction of the pass itself.
constexpr std::int64_t updates_per_copied_element = 4;
constexpr std::int64_t copy_limit_bytes = std::int64_t{64} << 20;
// Buckets read the source out of order, which wastes little of a cache line with rows this wide.
// They take over when a copy would leave a core's own cache, since their speed and their memory do
// not depend on the size of the target.
constexpr std::int64_t narrowest_bucketed_row_bytes = 32;
constexpr std::int64_t own_cache_bytes = std::int64_t{1} << 20;
// A part that owns some of the slots reads the whole index, which only a row of this many elements,
// or few owners, repays.
constexpr std::int64_t narrowest_owned_row = 4;
constexpr std::int64_t most_gpu_owners = 1024;
constexpr std::int64_t updates_per_gpu_owner = 256;

bool assigns(const Accumulation& job) { return job.fold.combine == Combine::assign; }

// Elects the last position for each slot, once for all the columns that share an index.
bool assign_to_last(Context& context, Accumulation job) {
  const Array distinct = job.index.without_repeats(job.axis);
  const Array last =
      context.allocate(DType::i64, distinct.extents.with(job.axis, job.slot_count()));
  const Array unread = Array::filled(DType::i64, 0, job.index.extents);
  if (!accumulate(context, {last, job.axis, distinct, unread, {Combine::max, Part::ordinal}})) {
    return false;
  }
  const Array winners = last.resized(job.index.extents.with(job.axis, job.slot_count()));
  job.other = &winners;
  return scatter_atomically(context, job);
}

bool accumulate_on_gpu(Context& context, const Accumulation& job) {
  if (assigns(job) && !job.source.constant) return assign_to_last(context, job);
  if (assigns(job) || !job.in_order) return scatter_atomically(context, job);
  const std::int64_t owners = divide_up(job.position_count(), updates_per_gpu_owner);
  return sweep_by_slot(context, job, std::min({owners, job.slot_count(), most_gpu_owners}));
}

// `work` is the number of updates.
bool accumulate_on_cpu(Context& context, const Accumulation& job, std::int64_t work) {
  const std::int64_t threads = std::min<std::int64_t>(context.threads(), work / work_per_thread);
  if (threads <= 1) return sweep_by_slot(context, job, 1);
  const Walk shape = walk_updates(job, job.target);
  // Rows that no index connects need no more than a thread each.
  if (shape.rows() >= threads) return sweep_by_slot(context, job, 1);
  const std::int64_t parts = divide_up(threads, shape.rows());
  const bool in_order = job.in_order || assigns(job);
  const std::int64_t copied_slots = job.slot_count() * (parts - 1);
  const int size = byte_size(job.target.dtype);
  const std::int64_t copy_bytes = work / job.position_count() * job.slot_count() * size;
  const bool has_buckets = shape.columns() * size >= narrowest_bucketed_row_bytes &&
                           Buckets::can_hold(job.index, job.axis, job.slot_count());
  const std::int64_t room = has_buckets ? own_cache_bytes * parts : copy_limit_bytes;
  if (!in_order && copied_slots * updates_per_copied_element <= job.position_count() &&
      copy_bytes * parts <= room) {
    return sweep_into_copies(context, job, parts);
  }
  if (has_buckets) return sweep_by_bucket(context, job);
  // The runtime may merge copies of its own over the target's whole span, gaps included.
  const bool is_dense = job.target.span().count == job.target.count();
  const bool is_narrow = shape.columns() < narrowest_owned_row;
  if (!in_order && is_dense && parts > 4 && is_narrow) return scatter_atomically(context, job);
  // Two owners of single elements lose more to mispredicted branches than they gain.
  if (parts <= 2 && is_narrow) return sweep_by_slot(context, job, 1);
  return sweep_by_slot(context, job, std::min(parts, job.slot_count()));
}

}  // namespace

bool accumulate(Context& context, const Accumulation& job) {
  const std::int64_t work = job.index.count();
  if (work == 0) return true;
  if (job.slot_count() == 0) return false;
  const Array zeros = Array::filled(DType::i64, 0, job.index.extents);
  Accumulation complete = job;
  if (complete.other == nullptr) complete.other = &zeros;
  return context.is_gpu() ? accumulate_on_gpu(context, complete)
                          : accumulate_on_cpu(context, complete, work);
}

}  // namespace taichi_lite::ops
