// Carries out an Accumulation with no atomics. A sweep goes through positions in order, and sweeps
// that run at once never touch the same element. With two parts, 100 positions and 10 slots:
//
//   sweep_by_slot       part 0 reads positions 0-99 and applies those whose slots are 0-4
//                       part 1 reads positions 0-99 and applies those whose slots are 5-9
//   sweep_into_copies   part 0 applies positions 0-49 to the target
//                       part 1 applies positions 50-99 to a copy, which is then merged into it
//   sweep_by_bucket     the positions are first sorted into buckets of slots (buckets.h), and each
//                       bucket is a sweep over its own positions
//
// The job has an `other`. Each gives false if an index is out of range.
#pragma once

#include "taichi_lite/ops/accumulate.h"

namespace taichi_lite::ops {

// Each element takes its updates in order. With one part, threads still share out the rows.
[[nodiscard]] bool sweep_by_slot(Context& context, const Accumulation& job, std::int64_t parts);
[[nodiscard]] bool sweep_into_copies(Context& context, const Accumulation& job, std::int64_t parts);
// On the CPU. Each element takes its updates in order.
[[nodiscard]] bool sweep_by_bucket(Context& context, const Accumulation& job);

}  // namespace taichi_lite::ops
