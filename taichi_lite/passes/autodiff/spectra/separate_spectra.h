// Prepares a kernel for differentiation where singular values or eigenvalues may be equal. There U
// log(S) V^T has a derivative, but U and V turn infinitely fast, and the chain rule gives 0 / 0.
//
// The frontend supplies each factor a second time, in f64 and with its values at least a hair
// apart, so that the quotient is its limit. This pass repeats on those factors what the kernel
// computes from the first ones, and takes the derivative of what is written from the repetition:
//
//   Before                              After
//   s = spectral_value(s0, s1)
//   u = spectral_vector(u0, u1)         y0 = u0 * log(s0) * v0
//   v = spectral_vector(v0, v1)         y1 = u1 * log(s1) * v1
//   out[i] = u * log(s) * v             out[i] = with_derivative(y0, cast(y1))
//
// So no result changes, and each condition, minimum and maximum is decided as the kernel decides
// it. A value that is only linear in the vectors, such as U or U S, has no limit to find. It keeps
// the derivative of the first factors, which is finite.
#pragma once

#include <set>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes {

enum class Differentiation : bool { forward, reverse };

// The kernel's variables must have been promoted, and in reverse mode its loads reused. `shadows`
// are the buffers that have derivatives.
void separate_spectra(ir::Kernel& kernel, const autodiff::Shadows& shadows, Differentiation mode);

// The same for a kernel with companions. A store to one of the `receivers` takes the repetition's
// value. `stores_narrow` tells that factors are kept in less than f64. A later kernel may sum
// their terms in that precision, so forward mode sets the values further apart.
void separate_spectra_into(ir::Kernel& kernel, std::set<int> receivers, Differentiation mode,
                           bool stores_narrow);

}  // namespace taichi_lite::passes
