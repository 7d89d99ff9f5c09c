// Computes on 8-bit and 16-bit data in the narrowest type that holds every result, where the
// program has widened it further. A register then holds more lanes.
//
//   Before                                   After
//   s = i32(a[i]) + i32(a[i + 1])            s = u16(a[i]) + u16(a[i + 1])
//   o[i] = u8(s // 3)                        o[i] = u8(s // 3)
#pragma once

#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void narrow_integers(ir::Kernel& kernel);

// Whether most of the values that differ between lanes are integers of 8 or 16 bits.
bool is_mostly_narrow(const ir::Region& body, const ir::NodeMap<analysis::Variation>& variation);

}  // namespace taichi_lite::passes
