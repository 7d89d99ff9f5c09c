// The operands of an Accumulation by name, as the kernels that carry it out see them.
#pragma once

#include "taichi_lite/ops/accumulate.h"
#include "taichi_lite/ops/walk.h"

namespace taichi_lite::ops {

// `totals` stands for the job's target, and the job has an `other`.
inline Walk walk_updates(const Accumulation& job, const Array& totals, std::int64_t items = 1) {
  return {job.index.extents, {&totals, &job.index, &job.source, job.other}, job.axis, items};
}

struct UpdateLines {
  // `operands` are those of `walk_updates`.
  static UpdateLines of(const Lines& operands) {
    return {operands[0], operands[1], operands[2], operands[3]};
  }

  [[nodiscard]] UpdateLines shifted(const Number& columns) const {
    return {totals.shifted(columns), index.shifted(columns), source.shifted(columns),
            other.shifted(columns)};
  }

  // What the source's element at `position` brings to the total at `slot`.
  [[nodiscard]] Number contribution(Part part, const Number& position, const Number& slot) const {
    return part_of(part, totals.dtype(), source[position], position,
                   other[part == Part::product ? position : slot]);
  }

  // Combines that with the total, which lies at `place`, with no atomic.
  void update(Fold fold, const Number& position, const Number& slot, const Number& place) const {
    totals.at(place) =
        combined(fold.combine, totals[place], contribution(fold.part, position, slot));
  }

  Line totals;
  Line index;
  Line source;
  Line other;
};

}  // namespace taichi_lite::ops
