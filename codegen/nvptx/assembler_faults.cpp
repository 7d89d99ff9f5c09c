#include "taichi_lite/codegen/nvptx/assembler_faults.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

#include <set>

namespace taichi_lite::codegen::nvptx {
namespace {

using llvm::StringRef;

constexpr StringRef minus_zero = "0f80000000";
constexpr StringRef f32_one = "0f3F800000";
constexpr StringRef f64_one = "0d3FF0000000000000";

struct Instruction {
  std::string opcode;
  llvm::SmallVector<StringRef, 4> operands;  // the result first

  explicit Instruction(StringRef line) {
    const auto [name, rest] = llvm::getToken(line);
    opcode = name;
    llvm::SplitString(rest, operands, " \t,;");
  }

  [[nodiscard]] std::string text() const {
    return opcode + " \t" + llvm::join(operands, ", ") + ';';
  }
};

// Gives the instructions a register, `hidden`, whose value the assembler cannot know. It is zero,
// since every grid has one row of blocks.
std::string with_hidden_zero(const std::string& bits, const std::string& instructions) {
  return "\t{ .reg .b32 row; .reg .b" + bits + " hidden; mov.u32 row, %ctaid.y; cvt.u" + bits +
         ".u32 hidden, row; " + instructions + " }";
}

// The operand is one of the instruction's own.
std::string with_hidden_operand(const std::string& bits, Instruction& instruction,
                                StringRef& operand) {
  const std::string copy = "xor.b" + bits + " hidden, hidden, " + operand.str() + "; ";
  operand = "hidden";
  return with_hidden_zero(bits, copy + instruction.text());
}

bool is_negative_f32(StringRef operand) {
  return operand.consume_front("0f") && operand.front() >= '8';
}

class PtxRewriter {
 public:
  std::string rewrite(StringRef line) {
    Instruction instruction(line);
    const std::string opcode = instruction.opcode;
    auto& operands = instruction.operands;
    if (StringRef bits = opcode; bits.consume_front("neg.s")) {
      instruction.opcode = "sub.s" + bits.str();
      operands.insert(operands.begin() + 1, "hidden");
      return with_hidden_zero(bits.str(), instruction.text());
    }
    if (opcode == "abs.s16") {
      const std::string result = operands[0].str();
      return with_hidden_zero(
          "16", instruction.text() + " add.s16 " + result + ", " + result + ", hidden;");
    }
    if (opcode == "mul.hi.u32") high_products_.insert(operands[0]);
    if (opcode == "cvt.u64.u32" && high_products_.contains(operands[1]))
      return with_hidden_operand("32", instruction, operands[1]);
    if (opcode == "selp.f32" && llvm::is_contained(operands, minus_zero)) {
      instruction.opcode = "selp.b32";
      return '\t' + instruction.text();
    }
    const bool compares =
        opcode.ends_with(".f32") &&
        (opcode.starts_with("setp.") || opcode.starts_with("min.") || opcode.starts_with("max."));
    for (StringRef& operand : operands) {
      if (compares && (is_negative_f32(operand) || (opcode == "min.f32" && operand == f32_one)))
        return with_hidden_operand("32", instruction, operand);
      if (opcode == "min.f64" && operand == f64_one)
        return with_hidden_operand("64", instruction, operand);
    }
    return line.str();
  }

 private:
  std::set<StringRef> high_products_;  // their registers
};

}  // namespace

std::string avoid_assembler_faults(std::string_view ptx) {
  PtxRewriter rewriter;
  std::string text;
  for (const StringRef line : llvm::split(StringRef(ptx).rtrim('\n'), '\n'))
    text += rewriter.rewrite(line) + '\n';
  return text;
}

}  // namespace taichi_lite::codegen::nvptx
