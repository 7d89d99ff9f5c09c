// Writes out a call of a recursive function as two loops: one enters functions, and the other
// resumes those that wait for a result.
//
//   Before                              After
//   def fib(n):                         loop:
//       if n < 2: return n                  if n < 2: result = n
//       a = fib(n - 1)                      else: push(0, n); n = n - 1; continue
//       b = fib(n - 2)                      loop:
//       return a + b                            if the stack is empty: leave both loops
//                                               point, kept = pop()
//                                               if point == 1: result = kept + result
//                                               else: push(1, result); n = kept - 2; break
#pragma once

#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/frontend/recursion/definition.h"

namespace taichi_lite::frontend {

// Calls the first of the functions in the open region, and gives its results. The variables from
// `first_own_variable` on are those that the functions declare.
ir::Values build_call_loop(Tracer& tracer, ControlFlow& control, Definitions definitions,
                           const ir::Values& arguments, int first_own_variable);

}  // namespace taichi_lite::frontend
