// Finds the array arguments whose old values a kernel does without, so that a launch on a GPU need
// not upload them:
//
//   for i in x:                    out: x.shape[0] rows of 2
//       out[i, 0] = x[i]
//       out[i, 1] = -x[i]
//
// Whether that is all of `out` depends on the arguments, so each launch compares the extents.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// Sets `Parameter::overwritten` throughout a traced kernel, which is to get no bounds checks. A
// kernel that may stop at a failed check overwrites nothing for certain.
void mark_overwritten_arrays(ir::Kernel& kernel);

}  // namespace taichi_lite::analysis
