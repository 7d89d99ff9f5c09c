// Joins the accesses to neighbouring scalars into runs, and states the alignment of each that is
// known without a test. A GPU moves up to 16 aligned bytes with one instruction. With `v` a field
// of 4-vectors of f32:
//
//   Before                              After
//   a = read(v_pointer, 4 * k, +0)      a, b, c = read(v_pointer, 4 * k, +0), aligned to 16
//   b = read(v_pointer, 4 * k, +1)
//   c = read(v_pointer, 4 * k, +2)
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

inline constexpr int widest_access_bytes = 16;

// For each integer, the greatest power of two up to `widest_access_bytes` that surely divides it.
ir::NodeMap<int> find_known_divisors(const ir::Graph& graph);

// Whether the memory behind a buffer's pointer starts on a multiple of `widest_access_bytes`. An
// array's need not.
bool is_always_aligned(const ir::Buffer& buffer);

void widen_accesses(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
