// Follows the factors of a matrix through fields and arrays, from one loop or kernel to the next.
#pragma once

#include <map>
#include <set>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// What some elements of a buffer may hold, as a set of these bits.
using Contents = int;
inline constexpr Contents holds_values = 1;   // functions of singular values or eigenvalues
inline constexpr Contents holds_vectors = 2;  // linear functions of the vectors
inline constexpr Contents unfollowed = 4;     // their separated version was lost on the way

using Holdings = std::map<int, Contents>;  // by buffer, for those that hold factors

// What the buffers hold during and after the kernel. Only the `differentiated` ones gain contents.
// A mere combination of values, such as their product, counts only with `any_are_stored`.
Holdings follow_factors(ir::Kernel traced, Holdings before, const std::set<int>& differentiated,
                        bool any_are_stored);

// The products that are wrong at equal values, since a factor is unfollowed. The kernel has been
// through `expose_values`.
ir::NodeMap<bool> find_mismatches(const ir::Kernel& kernel, const Holdings& holdings);

}  // namespace taichi_lite::passes::autodiff
