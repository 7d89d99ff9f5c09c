// Reads one operation's modifiers and operands, and emits the instructions that carry it out.
// A modifier or an operand that nothing reads is an error.
#pragma once

#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

#include "failure.h"
#include "ptx/kernel_builder.h"

namespace simulator {

// `ld`, `st` and `cvt` accept a register that is wider than their type.
enum class Fit : std::uint8_t { exact, or_wider };

class Decoder {
 public:
  static void decode(KernelBuilder& builder, const Operation& operation);

  KernelBuilder& builder() const { return builder_; }
  std::string_view name() const { return name_; }
  // The last type among the modifiers, by which overloaded names such as `add` are told apart.
  std::optional<Type> last_type() const;

  bool has(std::string_view modifier) const;
  bool accept(std::string_view modifier);
  // The position in the list of the modifier that is present, or -1.
  int accept_one(std::initializer_list<std::string_view> modifiers);
  int expect_one(std::initializer_list<std::string_view> modifiers);
  // Takes the next type, which must be one of the space-separated names.
  Type type(std::string_view allowed);
  void require_target(int target) const;

  std::size_t operand_count() const { return operation_.operands.size(); }
  const ParsedOperand& parsed_operand(std::size_t index);
  Symbol symbol(const std::string& name) const;
  Operand source(const ParsedOperand& parsed, Type type, Fit fit = Fit::exact);
  // Also accepts the name of a variable, which stands for its address.
  Operand source_or_address(const ParsedOperand& parsed, Type type);
  Operand destination(const ParsedOperand& parsed, Type type, Fit fit = Fit::exact);
  Operand source(std::size_t index, Type type) { return source(parsed_operand(index), type); }
  Operand destination(std::size_t index, Type type) {
    return destination(parsed_operand(index), type);
  }
  // Reads an operand of the form `d` or `d|p`. An absent predicate becomes a temporary.
  std::pair<Operand, Operand> destination_and_flag(Type type);
  Operand constant(std::uint64_t bits, int width = 32) { return builder_.constant(bits, width); }

  Instruction& emit(Handler handler, const std::vector<Operand>& operands);
  // Emits an instruction whose result is a new temporary.
  Operand evaluate(Handler handler, std::vector<Operand> sources);
  // Emits an instruction on the operation's own operands, which have these types.
  void compute(Handler handler, Type result, std::initializer_list<Type> sources);
  void copy(Operand to, Operand from, Type type);
  Operand widen(Operand narrow);

 private:
  Decoder(KernelBuilder& builder, const Operation& operation);
  Symbol register_for(const ParsedOperand& parsed, Type type, Fit fit) const;
  void finish();

  KernelBuilder& builder_;
  const Operation& operation_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  std::uint32_t operands_read_ = 0;
  Operand guard_;
  bool has_emitted_ = false;
  std::vector<std::pair<Handler, std::vector<Operand>>> epilogue_;
};

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  fail(Status::invalid_ptx, parts...);
}

using InstructionSet = std::map<std::string_view, void (*)(Decoder&)>;

// The first three hold the overloads for their types, and the rest names that are not overloaded.
InstructionSet integer_instructions();
InstructionSet float_instructions();
InstructionSet half_instructions();
InstructionSet bit_instructions();
InstructionSet comparison_instructions();
InstructionSet conversion_instructions();
InstructionSet memory_instructions();
InstructionSet atomic_instructions();
InstructionSet collective_instructions();
InstructionSet control_instructions();

}  // namespace simulator
