// What a compiled kernel takes and gives. Arguments and results travel in 8-byte slots.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/message.h"

namespace taichi_lite {

// A scalar's Bits, an address, an extent or a stride.
using Slot = std::uint64_t;

// A number that each launch knows: the argument in a slot, or else a constant.
struct BoxExtent {
  int slot = -1;
  std::int64_t constant = 0;
  bool operator==(const BoxExtent&) const = default;
};

struct Parameter {
  enum class Kind : std::uint8_t {
    value,   // a scalar, vector or matrix: one slot for each element
    array,   // the address, `rank` extents, then `rank + shape.rank` strides counted in scalars
    memory,  // the address of an allocation that holds fields, whose layout is in the code
  };

  Kind kind = Kind::value;
  std::string name;
  DType dtype = DType::u8;
  Shape shape;             // of the value, or of one element of the array
  int rank = 0;            // array
  std::int64_t bytes = 0;  // memory
  int slot = 0;            // the first of its slots
  bool written = false;    // array and memory: the kernel may change it
  bool grows = false;      // memory: it is a Reservation, and `bytes` is only an upper bound
  // Array: the extent of each axis, and then the element's number of scalars, of a box from index 0
  // that every launch writes in full before it reads the array. Empty if none is known.
  std::vector<BoxExtent> overwritten = {};

  [[nodiscard]] int extent_slot(int axis) const { return slot + 1 + axis; }
  [[nodiscard]] int stride_slot(int axis) const { return slot + 1 + rank + axis; }
  [[nodiscard]] int slot_count() const {
    if (kind == Kind::array) return 1 + (2 * rank) + shape.rank;
    return kind == Kind::value ? shape.count() : 1;
  }
};

// A returned value. The results fill consecutive slots, one for each element.
struct Result {
  DType dtype = DType::i32;
  Shape shape;
};

// What a kernel does to the pools of a sparse tree that it takes.
struct TreeUse {
  int parameter = 0;  // the memory parameter that takes `sparse::Tree::handle()`
  bool claims_blocks = false;
  bool releases_blocks = false;
  bool may_write_released_blocks = false;  // or masked cells, by a race, so they need zeroing again
};

struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Result> results;
  std::vector<Message> messages;
  int argument_slots = 0;
  int result_slots = 0;
  // Working memory for one launch: the results, then the values that pass between tasks.
  int scratch_slots = 0;
  bool uses_random = false;
  std::vector<TreeUse> trees;  // known once the kernel is lowered
};

// Memory that spans fewer scalars than this is addressed with 32-bit offsets. The spare bit lets
// constant displacements be split off an offset without wrapping it.
inline constexpr std::int64_t narrow_offset_limit = std::int64_t{1} << 30;

// The assumptions about array arguments that a compiled kernel does without. Code compiled with
// all three set is right for any arguments.
struct Variant {
  bool strided = false;  // some array is not C-contiguous
  bool wide = false;     // some array reaches `narrow_offset_limit` scalars from its address
  bool aliased = false;  // memory that is written can be reached by two different names or indices
  // An assumption that only the JIT makes: the last extent of each array that has several axes and
  // a very short last one. Each of the first parameters has `bits_per_row` bits, which are 0 if
  // none.
  std::uint64_t short_rows = 0;

  static constexpr int bits_per_row = 4;
  [[nodiscard]] int short_row(int parameter) const {
    const int shift = parameter * bits_per_row;
    return shift < 64 ? static_cast<int>((short_rows >> shift) & ((1U << bits_per_row) - 1)) : 0;
  }

  // Of the combinations of the three flags.
  static constexpr int count = 8;
  [[nodiscard]] int number() const {
    return (strided ? 1 : 0) + (wide ? 2 : 0) + (aliased ? 4 : 0);
  }
  bool operator==(const Variant&) const = default;
};

// The fastest variant that is right for these arguments. It allocates nothing.
Variant variant_for(const Signature& signature, std::span<const Slot> arguments);
// The same with its short rows.
Variant jit_variant_for(const Signature& signature, std::span<const Slot> arguments);

}  // namespace taichi_lite
