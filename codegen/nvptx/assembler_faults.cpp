#include "taichi_lite/codegen/nvptx/assembler_faults.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen::nvptx {
namespace {

// Gives the instructions a `zero` that the assembler cannot see through. Every grid has one row of
// blocks.
std::string with_hidden_zero(std::string_view bits, const std::string& instructions) {
  return concatenate("\t{ .reg .b32 row; .reg .b", bits, " zero; mov.u32 row, %ctaid.y; cvt.u",
                     bits, ".u32 zero, row; ", instructions, " }");
}

std::string rewritten(llvm::StringRef line) {
  const auto [opcode, operands] = llvm::getToken(line);
  const auto [first, rest] = operands.trim().split(',');
  const std::string_view result = first;
  const std::string_view source = rest;  // with the closing semicolon
  if (llvm::StringRef bits = opcode; bits.consume_front("neg.s"))
    return with_hidden_zero(bits, concatenate("sub.s", bits.str(), ' ', result, ", zero,", source));
  if (opcode == "abs.s16")
    return line.str() + '\n' +
           with_hidden_zero("16", concatenate("add.s16 ", result, ", ", result, ", zero;"));
  if (opcode == "selp.f32" && operands.contains("0f80000000")) return "\tselp.b32" + operands.str();
  return line.str();
}

}  // namespace

std::string avoid_assembler_faults(std::string_view ptx) {
  std::string text;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(ptx).rtrim('\n'), '\n'))
    text += rewritten(line) + '\n';
  return text;
}

}  // namespace taichi_lite::codegen::nvptx
