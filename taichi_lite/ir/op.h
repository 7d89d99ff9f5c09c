// The operations of the IR, and the table that declares each of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/reduction.h"

namespace taichi_lite::ir {

// Operands are listed in parentheses, and operands.h gives them names. A node's `immediate`, and
// its `buffer`, `variable` and other subjects, are among its Attributes.
enum class Op : std::uint8_t {
  // Leaves. They stand in no region and can be used anywhere.
  constant,      // `immediate` holds the Bits
  argument,      // the low bits of argument slot `immediate`, as a scalar or a pointer
  seed,          // u64 that differs from launch to launch
  scratch_base,  // pointer to the launch's scratch slots
  local_base,    // pointer to local `buffer`
  stack_words,   // i32 size of the part of the call stack, `buffer`, that each lane has
  private_base,  // pointer that stands in for the task's `copied_target`
  is_private,    // whether that pointer exists
  range_begin,   // i64 bounds of the iterations that this call of the task runs
  range_end,
  lane_index,   // i32 among the lanes that run a task together: a vector's, or a GPU block's
  block_index,  // i32
  block_count,
  shared_base,  // pointer to shared `buffer`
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

  // The hardware's estimates, which take a subnormal operand or result for zero. Zeros, infinities
  // and NaNs give what the exact function does. passes/math/estimates.h has their errors.
  rsqrt_estimate,       // 1 / sqrt(x). On x64 only vectors have it, and those of f64 with AVX-512
  reciprocal_estimate,  // 1 / x, on a GPU
  exp2_estimate,        // 2 ** x for f32, on a GPU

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
  spectral_value,   // (value, f64, u1): a singular value or eigenvalue; see `separate_spectra`
  spectral_vector,  // (value, f64): likewise an entry of a singular vector or eigenvector
  least_gap,        // (fine, coarse): the first, unless `separate_spectra` needs the second
  random_bits,      // (value): the value, which another launch would not repeat
  stop_gradient,    // loads of `buffer` in the enclosing branch or loop have no derivative

  // Access to `variable`, which holds one or more scalars; indices are i32.
  declare,  // starts its life, with every element zero; it ends with the region
  get,      // (index)
  set,      // (index, value)
  modify,   // (index, value) or (index, expected, value): an atomic that gives the old value

  // Logical access to `buffer`. Indices have any integer type; the component is i32.
  load,    // (component, indices...)
  store,   // (component, indices..., value)
  atomic,  // (component, indices..., value) or (..., expected, value): gives the old value
  // (i64 index) into a contiguous 1-D array of scalars, which need not exist. It becomes a
  // prefetch,
  // and is for the CPU only.
  look_ahead,

  // On a cell of sparse `tree_node`, whose indices count from 0. Those of `append` and `length`
  // leave out the list's own axis.
  activate,    // (indices...): the cell and those above it
  deactivate,  // (indices...): the cell and those below it. Of a list, all its cells, by the head
  is_active,   // (indices...)
  append,      // (indices...): lengthens the list, and gives the i32 index of its new cell. A full
               // list stays as it is, and gives its length
  length,      // (indices...)
  // What `lower_sparse` leaves of those on the CPU; see sparse::BlockEditor.
  claim_block,    // (position): gives the i32 number of the block
  release_block,  // (position)

  // Physical access to a run of neighbouring scalars of `buffer`. Lane k starts at element
  // `offset + immediate + k * lane_stride` from the pointer.
  read,    // (pointer, offset, mask): one result for each scalar
  write,   // (pointer, offset, mask, values...)
  update,  // (pointer, offset, value) or (pointer, offset, expected, value): gives the old value.
  // An add whose result is unused may take one value for each scalar of a run.

  prefetch,  // (pointer, offset): asks the cache for `offset + immediate`, which need not exist

  fence,  // other threads see the accesses before it happen before those after it. Unless
          // `immediate` is 1, they may still see a read after it pass a write before it

  print,  // (values...) of `message`
  check,  // (u1, values...): stops the kernel with `message` unless it holds

  // Control flow.
  branch,     // (u1): runs the first or the second region, whose yields become the results
  loop,       // (initial values...): repeats its region, whose yields are the next arguments
  exit_if,    // (u1, values...): directly in a loop's region; ends it with these results
  parallel,   // (begin, end for each axis): its region runs once for each index, in any order.
              // `immediate` has a bit for each axis that the program counts down. It has `hints`,
              // and a `domain` if the indices are those of a field or an array
  lane_loop,  // (i32 count): in a parallel loop, whose index is then the same in all lanes. Its
              // region runs once for each index below the count, and those take the lanes
  in_turns,   // (integer): runs its region, but never in two lanes at once that have the same value
  scope,      // runs its region, which has a `label`. A failed check leaves a scope, or the task
  leave,      // jumps past the end of the enclosing scope with this `label`
  call,       // (arguments...): gives the results of recursive function `immediate`. Only the
              // frontend has it; see frontend/recursion/recursion.h

  // Between the threads of a block. `members` is a u32 with a bit for each thread of the warp that
  // takes part. Until `converge_threads`, those that are not here are left out, and a `relaxed`
  // node is one that expects that. Afterwards all members must come.
  active_threads,    // the members that happen to be here together
  matching_threads,  // (members, value): those whose value equals this thread's
  ballot,            // (members, u1): those for which it holds
  shuffle,           // (members, value, i32): the value of that member
  scan_threads,      // (value): combines it with those of the warp's earlier threads that are here
  warp_barrier,      // (members): waits for them
  barrier,           // waits for the whole block
  count_threads,     // (u1): a barrier that gives the i32 number of threads for which it holds
  thread_number,     // i32 of this iteration in its loop or, if `immediate` is 1, in its block

  // Across lanes.
  any_lane,      // (u1)
  first_lane,    // (value, mask): its value in the first active lane, which exists
  swap_lanes,    // (value): each lane takes the value of lane `own number xor immediate`
  rotate_lanes,  // (value): each lane takes that of the lane `immediate` before it, cyclically
  pack_lanes,    // (32-bit value, mask): the active lanes' values in order, and then any values
  count_lanes,   // (mask): the i32 number of active lanes
  reduce_lanes,  // (value): combines the lanes that run a task together, with the node's reduction
  per_lane,      // (mask, values...): runs its region on the scalars of each active lane in turn.
                 // Before `mask_lanes`, the region has all the lanes to itself
};

enum class Category : std::uint8_t {
  leaf,
  projection,
  arithmetic,  // pure, and the same in every lane
  cross_lane,  // pure, but depends on the other lanes
  statement,   // its traits say what it observes and changes
  control,     // has regions, or ends a loop
};

// How an op names the memory that it touches.
enum class Addressing : std::uint8_t {
  none,
  variable,  // a variable and an index
  logical,   // a buffer, a component and indices
  physical,  // a buffer, a pointer and an offset
};

// What a node's subject is the number of.
enum class SubjectKind : std::uint8_t {
  none,
  buffer,         // in Kernel::buffers
  variable,       // in Kernel::variables
  message,        // in Signature::messages
  label,          // of a scope
  hints,          // in Kernel::hints
  copied_target,  // in Task::copied
  tree_node,      // in Kernel::tree_nodes
  literal,        // tells apart constants with equal bits; see frontend/literals.h
};

// What the builder and the passes may assume of an op, and may do with it.
struct Traits {
  SubjectKind subject = SubjectKind::none;
  Addressing addressing = Addressing::none;
  bool reads = false;        // the memory that it addresses
  bool writes = false;       // likewise
  bool side_effect = false;  // any other, as on the output or on which code runs next
  // Several threads run it together, and each counts on the others being there. So it is never
  // dropped, merged with an equal node, or moved to where other threads would run it.
  bool convergent = false;
  bool divides = false;        // it gives a quotient or a remainder
  bool math_function = false;  // on floats, `expand_math` writes it out
  bool hint = false;           // only differentiation needs it
};

// The operand types that an arithmetic op accepts.
enum class OperandTypes : std::uint8_t { any, integers, floats };

enum class TypeRule : std::uint8_t {
  same,        // the result has the operands' type
  comparison,  // the result is u1
  special,     // stated beside the op
};

// Computes an op on constants of the operands' type. Nothing means that it is left for run time.
using Folder = std::optional<Bits> (*)(DType type, std::span<const Bits> operands);

class GraphBuilder;
struct Node;

// One partial derivative of an arithmetic op on floats, at certain values.
struct Partial {
  std::span<const Node* const> operands;
  const Node* result;
  int operand;  // with respect to which

  [[nodiscard]] const Node* first() const { return operands[0]; }
  [[nodiscard]] const Node* second() const { return operands[1]; }
};

// Builds `factor` times the partial derivative, which serves forward and reverse mode alike. Null
// stands for zero.
using Derivative = const Node* (*)(GraphBuilder & builder, const Partial& partial,
                                   const Node* factor);

inline constexpr int variadic = -1;

struct OpInfo {
  Op op;
  std::string_view name;
  Category category;
  int arity;
  TypeRule rule = TypeRule::special;
  OperandTypes accepts = OperandTypes::any;
  int cost = 1;  // roughly, in simple instructions
  Folder fold = nullptr;
  bool commutative = false;
  Derivative derivative = nullptr;  // every op from floats to a float has one
  Traits traits = {};

  // Whether it has to run even if nothing uses its value.
  [[nodiscard]] constexpr bool must_run() const {
    return traits.writes || traits.side_effect || traits.convergent;
  }
  // Whether its value depends on its operands alone, so that equal nodes may be one.
  [[nodiscard]] constexpr bool is_pure() const {
    return !must_run() && !traits.reads && category != Category::projection &&
           category != Category::control;
  }
  // Whether it may be computed anywhere that its operands are known, and any number of times.
  [[nodiscard]] constexpr bool is_movable() const {
    return category == Category::arithmetic && is_pure();
  }
};

// One row for each op, in the order of the enumeration.
extern const std::span<const OpInfo> op_table;

inline const OpInfo& info(Op op) { return op_table[static_cast<std::size_t>(op)]; }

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

constexpr bool is_bitwise(AtomicOp op) {
  return op == AtomicOp::bit_and || op == AtomicOp::bit_or || op == AtomicOp::bit_xor;
}

// Whether it replaces the value in memory without computing on it.
constexpr bool is_exchange(AtomicOp op) {
  return op == AtomicOp::exchange || op == AtomicOp::compare_exchange;
}
// The arithmetic op that combines two values under this reduction.
Op combining_op(Reduction reduction);

}  // namespace taichi_lite::ir
