// Makes what a kernel computes a constant, for a `no_grad` function. An element whose new value
// comes from its old one keeps its derivative, and any other store ends that:
//
//   Before                              After
//   x[i] = round(x[i])                  x[i] = with_derivative(round(x[i]), x[i])
//   y[i] = 2 * x[i]                     y[i] = with_derivative(2 * x[i], 0)
#pragma once

#include <map>
#include <set>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

struct HeldConstant {
  ir::Kernel kernel;
  std::set<int> reset;  // the buffers with a store that ends a derivative
  // For each written buffer, those from whose elements the data are computed, smoothly or not.
  std::map<int, std::set<int>> sources;
};

HeldConstant hold_constant(ir::Kernel traced, Variant variant);

}  // namespace taichi_lite::passes::autodiff
