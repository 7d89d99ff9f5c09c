// The passes, in order.
//
// The header of each pass shows a few lines of a kernel before and after it. They are written like
// Python, with `parallel for` for a parallel loop, and leave out what the pass does not touch. To
// see the real IR at that point, call `ti.inspect(kernel, ...).ir_after("name_of_the_pass")`.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/options.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// When a pass runs.
struct Condition {
  bool holds;
  std::string_view description;  // completes "it runs only ...", as in "on the CPU"
};

// One pass, with its arguments for one kernel, variant and target.
struct Pass {
  std::string_view name;  // of its function and its header
  Condition condition;
  std::function<void(ir::Kernel&)> apply;
};

// Every pass in order, those whose condition does not hold included.
std::vector<Pass> pipeline(const ir::Kernel& traced, Variant variant, const CompileOptions& options,
                           const Target& target);

// Applies those passes whose condition holds, and verifies the IR after each.
ir::Kernel run(ir::Kernel kernel, std::span<const Pass> passes);

// Runs the whole pipeline, from the frontend's form to the one that code generation accepts.
ir::Kernel lower(const ir::Kernel& traced, Variant variant, const CompileOptions& options,
                 const Target& target);

}  // namespace taichi_lite::passes
