#include "taichi_lite/ops/atomic_scatter.h"

#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/update_lines.h"

namespace taichi_lite::ops {
namespace {

// Hardware minima and maxima drop NaN. A total only moves one way, so a value that loses to a
// stale one needs no atomic at all.
void update_by_swapping(dsl::Builder& builder, Combine combine, const Line& totals,
                        const Number& slot, const Number& next) {
  const DType word = unsigned_integer(bit_width(next.dtype()));
  const auto bits = [&](const Number& value) { return dsl::bit_cast(value, word); };
  auto seen = builder.variable(totals[slot]);
  builder.while_([&] { return bits(combined(combine, seen, next)) != bits(seen); },
                 [&] {
                   const Number wanted = combined(combine, seen, next);
                   const Number old = dsl::atomic_cas(totals.at(slot), seen, wanted);
                   seen = dsl::select(bits(old) == bits(seen), wanted, old);
                 });
}

void update_atomically(dsl::Builder& builder, Fold fold, const UpdateLines& lines,
                       const Number& position, const Number& slot) {
  const Line& totals = lines.totals;
  const Number next = lines.contribution(fold.part, position, slot);
  if (fold.combine == Combine::assign) {
    builder.if_((lines.other[slot] == position + 1) | (lines.other[slot] == 0),
                [&] { totals.at(slot) = next; });
  } else if (fold.combine == Combine::add) {
    dsl::atomic_add(totals.at(slot), next);
  } else if (fold.combine == Combine::mul) {
    dsl::atomic_mul(totals.at(slot), next);
  } else if (is_float(next.dtype())) {
    update_by_swapping(builder, fold.combine, totals, slot, next);
  } else if (fold.combine == Combine::min) {
    dsl::atomic_min(totals.at(slot), next);
  } else {
    dsl::atomic_max(totals.at(slot), next);
  }
}

}  // namespace

bool scatter_atomically(Context& context, const Accumulation& job) {
  const Fold fold = job.fold;
  const bool is_checked = job.is_checked;
  const auto generate = [fold, is_checked](const WalkKernel& kernel) {
    dsl::Builder& builder = kernel.builder();
    auto failed = builder.variable(kernel.integer(0));
    kernel.for_each([&](const Number& position, const Lines& operands) {
      const UpdateLines lines = UpdateLines::of(operands);
      const Number slot = index_at(lines.index, position);
      builder.if_(
          is_within(slot, lines.totals.length()),
          [&] { update_atomically(builder, fold, lines, position, slot); },
          [&] {
            if (!is_checked) failed = 1;
          });
    });
    return is_checked ? std::nullopt : std::optional<Number>(failed);
  };
  return walk_updates(job, job.target, job.position_count())
             .run(context, "scatter",
                  {static_cast<int>(fold.combine), static_cast<int>(fold.part), is_checked}, {},
                  generate) == 0;
}

}  // namespace taichi_lite::ops
