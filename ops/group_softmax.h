// The softmax within each group, its relatives, and their gradients. Each subtracts the group's
// largest value first, so that no exponential overflows.
//
// A group of nothing but -inf has a softmax of NaN, and a log-softmax and a log-sum-exp of -inf.
#pragma once

#include "taichi_lite/ops/group_reductions.h"

namespace taichi_lite::ops::grouped {

Results softmax(Groups& groups, Arrays arrays);
Results log_softmax(Groups& groups, Arrays arrays);
Results logsumexp(Groups& groups, Arrays arrays);

Results softmax_gradient(Groups& groups, Arrays arrays);
Results log_softmax_gradient(Groups& groups, Arrays arrays);
Results logsumexp_gradient(Groups& groups, Arrays arrays);

}  // namespace taichi_lite::ops::grouped
