// The operations of the IR, and the table that declares each of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/reduction.h"

namespace taichi_lite::ir {

// Operands are listed in parentheses. `target` and `immediate` are fields of the node.
enum class Op : std::uint8_t {
  // Leaves. They stand in no region and can be used anywhere.
  constant,      // `immediate` holds the Bits
  argument,      // the low bits of argument slot `immediate`, as a scalar or a pointer
  seed,          // u64 that differs from launch to launch
  scratch_base,  // pointer to the launch's scratch slots
  local_base,    // pointer to local buffer `target`
  private_base,  // pointer that stands in for the task's reduction target `target`
  is_private,    // whether that pointer exists
  range_begin,   // i64 bounds of the iterations that this call of the task runs
  range_end,
  lane_index,   // i32 among the lanes that run a task together: a vector's, or a GPU block's
  block_index,  // i32
  block_count,
  shared_base,  // pointer to shared buffer `target`
  stopped,      // whether a check of this launch has failed

  // Values that another node defines.
  region_argument,
  result,

  // Arithmetic. Operands share one type. Every operation is defined for all values, so any of
  // them may be computed where its result is not needed. Integers wrap.
  neg,
  abs,
  bit_not,  // logical on u1
  popcount,
  count_leading_zeros,
  sqrt,
  floor,
  ceil,
  trunc,
  round,       // ties away from zero
  round_even,  // ties to even
  add,
  sub,
  mul,
  div,        // integers round toward zero, and give 0 when divided by zero
  rem,        // has the dividend's sign, as C's % and fmod; 0 for an integer divisor of zero
  floor_div,  // Python's //
  floor_mod,  // Python's %
  min,        // a number beats a NaN; either zero may win
  max,
  ordered_min,  // as min and max, with -0.0 below +0.0
  ordered_max,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   // the count is taken modulo the width
  shift_right,  // arithmetic for signed types
  equal,
  not_equal,
  less,
  less_equal,
  select,      // (u1, if true, if false)
  mul_add,     // (a, b, c): a * b + c, rounded once where the target has such an instruction
  cast,        // to u1 it tests for nonzero; a float out of an integer's range gives any value
  bit_cast,    // between types of one width
  index_cast,  // i32 to i64, of a value that is a valid index wherever it is used

  // Functions that `expand_math` writes out. Float `rem`, `floor_div` and `floor_mod` go with them.
  exp,
  log,
  log2,
  sin,
  cos,
  tan,
  asin,
  acos,
  tanh,
  atan2,
  pow,

  // What differentiation needs to know. `drop_hints` removes these from code that is to run.
  with_derivative,  // (value, stand-in): the value, with the derivative of the stand-in
  spectral_value,   // (value, f64): a singular value or eigenvalue; see `separate_spectra`
  spectral_vector,  // (value, f64): likewise an entry of a singular vector or eigenvector
  least_gap,        // (fine, coarse): the first, unless `separate_spectra` needs the second
  random_bits,      // (value): the value, which another launch would not repeat
  stop_gradient,    // loads of buffer `target` in the enclosing branch or loop have no derivative

  // Variables, numbered by `target`. Each holds one or more scalars; indices are i32.
  declare,  // starts its life, with every element zero; it ends with the region
  get,      // (index)
  set,      // (index, value)
  modify,   // (index, value) or (index, expected, value): an atomic that gives the old value

  // Logical access to buffer `target`. Indices have any integer type; the component is i32.
  load,    // (component, indices...)
  store,   // (component, indices..., value)
  atomic,  // (component, indices..., value) or (..., expected, value): gives the old value

  // Physical access to a run of neighbouring scalars of buffer `target`. Lane k starts at element
  // `offset + immediate + k * lane_stride` from the pointer.
  read,    // (pointer, offset, mask): one result for each scalar
  write,   // (pointer, offset, mask, values...)
  update,  // (pointer, offset, value) or (pointer, offset, expected, value): gives the old value.
  // An add whose result is unused may take one value for each scalar of a run.

  fence,  // other threads see the accesses before it happen before those after it

  print,  // (values...) of message `target`
  check,  // (u1, values...): stops the kernel with message `target` unless it holds

  // Control flow.
  branch,    // (u1): runs the first or the second region, whose yields become the results
  loop,      // (initial values...): repeats its region, whose yields are the next arguments
  exit_if,   // (u1, values...): directly in a loop's region; ends it with these results
  parallel,  // (begin, end for each axis): its region runs once for each index, in any order.
             // `immediate` has a bit for each axis that the program counts down
  scope,     // runs its region; `target` is a label. A failed check leaves a scope, or the task
  leave,     // jumps past the end of the enclosing scope labelled `target`

  // Between the threads of a GPU. `members` is a u32 with a bit for each thread of the warp that
  // takes part, and all of those must.
  active_threads,    // the members that happen to be here together
  matching_threads,  // (members, value): those whose value equals this thread's
  ballot,            // (members, u1): those for which it holds
  shuffle,           // (members, value, i32): the value of that member
  barrier,           // waits for the whole block

  // Across lanes.
  any_lane,      // (u1)
  first_lane,    // (value, mask): its value in the first active lane, which exists
  swap_lanes,    // (value): each lane takes the value of lane `own number xor immediate`
  reduce_lanes,  // (value): combines the lanes that run a task together, with the node's reduction
  per_lane,      // (mask, values...): runs its region on the scalars of each active lane in turn
};

enum class Category : std::uint8_t {
  leaf,
  projection,
  arithmetic,  // pure, and the same in every lane
  cross_lane,  // pure, but depends on the other lanes
  reading,     // observes memory or a variable
  effect,
  control,
};

// The operand types that an arithmetic op accepts.
enum class Domain : std::uint8_t { any, integers, floats };

enum class TypeRule : std::uint8_t {
  same,        // the result has the operands' type
  comparison,  // the result is u1
  special,     // stated beside the op
};

// Computes an op on constants of the operands' type. Nothing means that it is left for run time.
using Folder = std::optional<Bits> (*)(DType type, std::span<const Bits> operands);

class Builder;
struct Node;

// One partial derivative of an arithmetic op on floats, at certain values.
struct Partial {
  std::span<const Node* const> operands;
  const Node* result;
  int operand;  // with respect to which
};

// Builds `factor` times the partial derivative, which serves forward and reverse mode alike. Null
// stands for zero.
using Derivative = const Node* (*)(Builder & builder, const Partial& partial, const Node* factor);

inline constexpr int variadic = -1;

struct OpInfo {
  Op op;
  std::string_view name;
  Category category;
  int arity;
  TypeRule rule = TypeRule::special;
  Domain domain = Domain::any;
  int cost = 1;  // roughly, in simple instructions
  Folder fold = nullptr;
  bool commutative = false;
  Derivative derivative = nullptr;  // every op from floats to a float has one
};

const OpInfo& info(Op op);

// What an atomic does. The first seven are the reductions, in the same order.
enum class AtomicOp : std::uint8_t {
  add,
  mul,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  exchange,
  compare_exchange,  // compares bit patterns
};

std::string_view name(AtomicOp op);
std::optional<Reduction> reduction_of(AtomicOp op);
// The arithmetic op that combines two values under this reduction.
Op combining_op(Reduction reduction);

}  // namespace taichi_lite::ir
