#include "taichi_lite/ops/sweep.h"

#include <array>

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/update_lines.h"

namespace taichi_lite::ops {
namespace {

// Processors fetch cache lines in pairs, so copies lie this far apart.
constexpr std::int64_t copy_gap_bytes = 128;
// A sweep prefetches once its totals leave the nearest caches, or its source is a long stream.
constexpr std::int64_t cached_bytes = 1 << 20;

// Part `p` reads `positions` positions from `p * position_step` on, and owns `slots` slots from
// `p * slot_step` on. If there are copies, each part after the first has one, `copy_step` apart.
struct Shares {
  std::int64_t parts = 1;
  std::int64_t position_step = 0;
  std::int64_t positions = 0;
  std::int64_t slot_step = 0;
  std::int64_t slots = 0;
  const Array* copies = nullptr;
  std::int64_t copy_step = 0;
};

struct Form {
  Fold fold;
  bool has_copies = false;
  bool prefetches_totals = false;
  bool prefetches_source = false;
};

// One part's sweep, into the totals from `first_total` on.
void trace_part(const WalkKernel& kernel, Form form, const Number& part, const Number& lane,
                const UpdateLines& row, const Number& first_total,
                const std::function<void()>& fail) {
  dsl::Builder& builder = kernel.builder();
  const Number& slot_count = kernel.scalar("slot_count");
  const Number begin = part * kernel.scalar("position_step");
  const Number end = dsl::min(begin + kernel.scalar("positions"), row.index.length());
  const Number first_slot = part * kernel.scalar("slot_step");
  const Number owned = dsl::max(dsl::min(kernel.scalar("slots"), slot_count - first_slot), 0);

  const auto if_owned = [&](const Number& slot, const std::function<void()>& update) {
    if (form.has_copies) return builder.if_(is_within(slot, slot_count), update, fail);
    builder.if_(is_within(slot - first_slot, owned), update,
                [&] { builder.if_(!is_within(slot, slot_count), fail); });
  };
  const auto update = [&](const Number& position, const Number& slot, const Number& shift) {
    row.shifted(shift).update(form.fold, position, slot, first_total + slot);
  };
  const auto prefetch = [&](const Number& later) {
    if (form.prefetches_source) kernel.prefetch_row(row.source, later);
    if (!form.prefetches_totals) return;
    const Number slot = index_at(row.index, later);
    kernel.prefetch_row(row.totals, first_total + slot);
    kernel.prefetch_row(row.other, form.fold.part == Part::product ? later : slot);
  };
  builder.serial_for(dsl::range(begin, end), [&](const Number& position) {
    if (row.index.is_same_in_every_column()) {
      prefetch(dsl::min(position + kernel.scalar("ahead"), end - 1));
      const Number slot = index_at(row.index, position);
      if_owned(slot, [&] {
        kernel.for_columns(lane, [&](const Number& shift) { update(position, slot, shift); });
      });
      return;
    }
    kernel.for_columns(lane, [&](const Number& shift) {
      const Number slot = index_at(row.index.shifted(shift), position);
      if_owned(slot, [&] { update(position, slot, shift); });
    });
  });
}

// The kernel gives 1 if an index is out of range.
Number trace_sweep(const WalkKernel& kernel, Form form) {
  auto failed = kernel.builder().variable(kernel.integer(0));
  kernel.for_each_row([&](const Number& part, const Number& lane, const Lines& operands) {
    const UpdateLines row = UpdateLines::of(operands);
    const auto sweep_into = [&](const Line& totals, const Number& first) {
      trace_part(kernel, form, part, lane, {totals, row.index, row.source, row.other}, first,
                 [&] { failed = 1; });
    };
    const auto into_target = [&] { sweep_into(row.totals, kernel.integer(0)); };
    const auto into_copy = [&] {
      sweep_into(operands[4], (part - 1) * kernel.scalar("copy_step"));
    };
    form.has_copies ? kernel.builder().if_(part == 0, into_target, into_copy) : into_target();
  });
  return failed;
}

bool sweep(Context& context, const Accumulation& job, const Shares& shares) {
  const std::array operands{&job.target, &job.index, &job.source, job.other, shares.copies};
  const bool has_copies = shares.copies != nullptr;
  Walk walk(job.index.extents, std::span(operands).first(has_copies ? 5 : 4), job.axis,
            shares.parts);
  walk.has_inner_loops(context, job.index.count(), 32);
  // An owner of some of the slots would prefetch for all the others too.
  const bool applies_all = !context.is_gpu() && shares.slots == job.slot_count();
  const std::int64_t row_bytes = walk.columns() * byte_size(job.target.dtype);
  const Form form{.fold = job.fold,
                  .has_copies = has_copies,
                  .prefetches_totals = applies_all && shares.slots * row_bytes > cached_bytes,
                  .prefetches_source = applies_all && walk.columns() >= 8 &&
                                       shares.positions * row_bytes > cached_bytes};
  return walk.run(context, "sweep",
                  {static_cast<int>(form.fold.combine), static_cast<int>(form.fold.part),
                   has_copies, form.prefetches_totals, form.prefetches_source},
                  {{"slot_count", job.slot_count()},
                   {"ahead", walk.prefetch_distance(job.target.dtype) / 2},
                   {"position_step", shares.position_step},
                   {"positions", shares.positions},
                   {"slot_step", shares.slot_step},
                   {"slots", shares.slots},
                   {"copy_step", shares.copy_step}},
                  [&](const WalkKernel& kernel) { return trace_sweep(kernel, form); }) == 0;
}

void trace_buckets(const WalkKernel& kernel, Fold fold) {
  kernel.for_each_row([&](const Number& bucket, const Number& lane, const Lines& operands) {
    const UpdateLines row = UpdateLines::of(operands);
    const BucketLines buckets{operands[4], operands[5], kernel.scalar("slot_count")};
    const Number end = buckets.start(bucket + 1);
    const auto apply = [&](const Number& entry) {
      const BucketLines::Entry later = buckets[dsl::min(entry + kernel.scalar("ahead"), end - 1)];
      kernel.prefetch_row(row.source, later.position);
      kernel.prefetch_row(row.totals, later.slot);
      kernel.prefetch_row(row.other, fold.part == Part::product ? later.position : later.slot);
      const BucketLines::Entry next = buckets[entry];
      kernel.for_columns(lane, [&](const Number& shift) {
        row.shifted(shift).update(fold, next.position, next.slot, next.slot);
      });
    };
    kernel.builder().serial_for(dsl::range(buckets.start(bucket), end), apply);
  });
}

void merge(Context& context, const Accumulation& job, const Array& copy) {
  const Combine combine = job.fold.combine;
  const auto generate = [combine](const WalkKernel& kernel) {
    kernel.for_each([&](const Number& slot, const Lines& operands) {
      const Line& totals = operands[0];
      const Line& partial = operands[1];
      totals.at(slot) = combined(combine, totals[slot], partial[slot]);
    });
    return std::nullopt;
  };
  Walk(job.index.extents, {&job.target, &copy}, job.axis, job.slot_count())
      .run(context, "merge", {static_cast<int>(combine)}, {}, generate);
}

}  // namespace

bool sweep_by_slot(Context& context, const Accumulation& job, std::int64_t parts) {
  const std::int64_t slots = divide_up(job.slot_count(), parts);
  return sweep(
      context, job,
      {.parts = parts, .positions = job.position_count(), .slot_step = slots, .slots = slots});
}

bool sweep_by_bucket(Context& context, const Accumulation& job) {
  std::optional<Buckets> own;
  std::optional<Buckets>& buckets = job.buckets != nullptr ? *job.buckets : own;
  if (!buckets) {
    const std::int64_t row_bytes =
        walk_updates(job, job.target).columns() * byte_size(job.target.dtype);
    buckets = Buckets::of(context, job.index, job.axis, job.slot_count(), row_bytes);
    if (!buckets) return false;
  }
  const Array entries = buckets->entries.spread(job.axis, job.index.extents);
  const Array starts = buckets->starts.spread(job.axis, job.index.extents);
  Walk walk(job.index.extents, {&job.target, &job.index, &job.source, job.other, &entries, &starts},
            job.axis, buckets->count());
  walk.has_inner_loops(context, job.index.count(), 32);
  const Fold fold = job.fold;
  walk.run(context, "sweep_buckets", {static_cast<int>(fold.combine), static_cast<int>(fold.part)},
           {{"slot_count", job.slot_count()}, {"ahead", walk.prefetch_distance(job.source.dtype)}},
           [fold](const WalkKernel& kernel) {
             trace_buckets(kernel, fold);
             return std::nullopt;
           });
  return true;
}

// The copies follow one another along the axis.
bool sweep_into_copies(Context& context, const Accumulation& job, std::int64_t parts) {
  const DType dtype = job.target.dtype;
  const Sizes& extents = job.index.extents;
  const std::int64_t slot_bytes = product(extents.from(job.axis + 1)) * byte_size(dtype);
  const std::int64_t copy_step = job.slot_count() + divide_up(copy_gap_bytes, slot_bytes);
  const Array copies = full(context, dtype, identity(job.fold.combine, dtype),
                            extents.with(job.axis, (parts - 1) * copy_step));
  const std::int64_t positions = divide_up(job.position_count(), parts);
  const Shares shares{.parts = parts,
                      .position_step = positions,
                      .positions = positions,
                      .slots = job.slot_count(),
                      .copies = &copies,
                      .copy_step = copy_step};
  if (!sweep(context, job, shares)) return false;
  for (std::int64_t part = 0; part < parts - 1; ++part) {
    merge(context, job, copies.sliced(job.axis, part * copy_step, job.slot_count()));
  }
  return true;
}

}  // namespace taichi_lite::ops
