// Ops that give a value for each group, and their gradients. A gradient takes and gives the arrays
// that the table in grouped_ops.cpp lists.
#pragma once

#include "taichi_lite/ops/groups.h"

namespace taichi_lite::ops::grouped {

using Arrays = std::span<const Array>;
using Results = std::vector<Array>;

Results gather(Groups& groups, Arrays arrays);

// Of an empty group, the sum and the mean are 0 and the product is 1.
Results sum(Groups& groups, Arrays arrays);
Results product(Groups& groups, Arrays arrays);
Results mean(Groups& groups, Arrays arrays);
// The best values and the first position of each. A NaN never wins, and with no winner they are 0
// and the number of members. Unless `as_i64`, the positions are i32 where that is enough.
Results extremes(Groups& groups, const Array& src, Combine best, bool as_i64);
Results squared_deviations(Groups& groups, Arrays arrays);
// As torch_scatter's, whose divisor is the count, or one less, but at least 1, plus 1e-6. It also
// gives the means, and the slopes: what a member's deviation from the mean is multiplied by to give
// its derivative. They are 0 where all the members are equal.
Results standard_deviations(Groups& groups, const Array& src, bool is_unbiased);

Results mean_gradient(Groups& groups, Arrays arrays);
// It is right where a factor is zero too.
Results product_gradient(Groups& groups, Arrays arrays);
// All of a group's gradient goes to its winner.
Results winner_gradient(Groups& groups, Arrays arrays);
// The members that equal the best value share it, as in PyTorch.
Results tie_gradient(Groups& groups, Arrays arrays);
Results squared_deviations_gradient(Groups& groups, Arrays arrays);
Results standard_deviations_gradient(Groups& groups, Arrays arrays);

}  // namespace taichi_lite::ops::grouped
