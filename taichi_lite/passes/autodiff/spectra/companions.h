// Gives each buffer that holds factors a companion, an array of f64 for their separated version.
// That takes `separate_spectra` from the loop that computes them to the loop that uses them. Here
// `C` is the companion of `S`:
//
//   Before                              After
//   S[i] = spectral_value(s0, s1)       S[i] = s0; C[i, 0] = s0; C[i, 1] = s1
//   ...                                 ...
//   s = S[i]                            separated = C[i, 1] if C[i, 0] == S[i] else S[i]
//                                       s = spectral_value(S[i], separated)
//
// The comparison catches a write that passed the companion by. A zero in C[i, 1] also means that
// there is no separated version, so a companion starts as zeros.
#pragma once

#include <vector>

#include "taichi_lite/passes/autodiff/spectra/separate_spectra.h"
#include "taichi_lite/passes/autodiff/spectra/stored_factors.h"

namespace taichi_lite::passes::autodiff {

// A companion has its buffer's axes, from 0, and then one with this many numbers for each scalar.
inline constexpr int companion_width = 2;

// Gives the buffers of the new last parameters. The first is an array of one i32, which the kernel
// sets when it finds equal values, and which makes it fail at a product of unfollowed factors. Then
// comes a companion for each of the other holdings, in order. The kernel is left with no factors.
std::vector<int> add_companions(ir::Kernel& traced, const Holdings& holdings, Differentiation mode);

}  // namespace taichi_lite::passes::autodiff
