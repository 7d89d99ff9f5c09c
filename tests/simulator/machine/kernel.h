// An entry function, decoded once into instructions that each run for a warp's lanes together.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/syntax.h"

namespace simulator {

inline constexpr int warp_size = 32;
using Mask = std::uint32_t;
inline constexpr Mask all_lanes = ~Mask{0};

struct Warp;
struct Instruction;
using Handler = void (*)(const Instruction&, Warp&, Mask);

// Where a value lives. A predicate is one Mask. Any other value is a row with an element for each
// lane, of 64 bits if the value has 64 and otherwise of 32.
struct Operand {
  enum class Bank : std::uint8_t { constants, registers };
  std::uint32_t offset = 0;  // in bytes; the constant at zero is the true predicate
  Bank bank = Bank::constants;
  bool negated = false;
};

struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

// Each of these tells the scheduler something about an instruction.
enum class Flow : std::uint8_t {
  next,
  poll,     // may be waiting for another thread's write
  observe,  // sees which lanes are converged
  branch,   // to `immediate`
  exit,
  collective,  // waits for the lanes that a mask names, except those that have exited
  shuffle,     // a collective that must not name an exited lane
  barrier,     // waits for the block
};

struct Instruction {
  Handler execute = nullptr;
  std::array<Operand, 7> operands{};  // results first
  Operand guard;
  Flow flow = Flow::next;
  Space space = Space::generic;
  // Belongs to the same PTX operation as the one before. No other lanes run between the two, since
  // they would reuse its temporaries with another layout.
  bool continues = false;
  int line = 0;
  std::int64_t immediate = 0;
  Handler inner = nullptr;  // what `execute` wraps, if anything

  bool is_guarded() const { return guard.bank == Operand::Bank::registers; }
};

// Where collectives and barriers keep their operands.
namespace slot {
inline constexpr int result = 0;
inline constexpr int flag = 1;
inline constexpr int offered = 2;  // a 64-bit row that the other lanes see
inline constexpr int members = 3;  // the mask of a collective, or the number of a barrier
inline constexpr int lane = 4;
inline constexpr int clamp = 5;
}  // namespace slot

// The variables of one state space. Their addresses lie far apart, so that an overrun of one
// cannot land in the next.
struct Segments {
  static constexpr int address_bits = 20;
  struct Segment {
    std::uint64_t start;
    std::uint64_t bytes;
  };

  // Returns the variable's address.
  std::uint64_t add(std::uint64_t size, std::uint64_t alignment) {
    const std::uint64_t start = (bytes + alignment - 1) / alignment * alignment;
    bytes = start + size;
    segments.push_back({start, size});
    return segments.size() << address_bits;
  }

  std::vector<Segment> segments;
  std::uint64_t bytes = 0;
};

struct SpecialRegister {
  Operand operand;
  std::uint32_t (*value)(const Warp&, int lane);
};

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<CacheLine> constants;
  std::uint32_t register_bytes = 0;  // of one warp; a whole number of cache lines
  std::vector<SpecialRegister> special_registers;
  Segments parameters;
  Segments shared;  // the first is the dynamic shared memory, which each launch sizes
  Segments local;
  int most_threads = 0;
  int required_threads = 0;
  int target = 0;
  bool has_read_only_loads = false;
  std::uint64_t dynamic_shared_limit = 0;
};

}  // namespace simulator
