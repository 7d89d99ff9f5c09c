// Recognises `table[byte]` on a table of bytes, as a change of brightness or of case is written.
// All 256 entries fit in four AVX-512 registers, so such a read needs no gather.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {

// The u8 that picks the entry of a physical access, or null if it is no such read.
inline ir::Value table_index(const ir::Kernel& kernel, const ir::Node& access) {
  const ir::Buffer& table = kernel.buffer(access.buffer());
  const ir::PhysicalAccess view(access);
  const bool is_byte_read = access.op == ir::Op::read && view.run_length() == 1 &&
                            (table.dtype == DType::u8 || table.dtype == DType::i8) &&
                            access.immediate == 0 && !access.relaxed;
  const bool is_table = view.pointer()->op == ir::Op::argument && table.rank == 1 &&
                        table.element.count() == 1 && !table.column_of;
  const ir::Value offset = view.offset();
  const bool is_byte = offset->op == ir::Op::cast && offset->operand_type() == DType::u8;
  return is_byte_read && is_table && is_byte ? offset->operand() : nullptr;
}

}  // namespace taichi_lite::analysis
