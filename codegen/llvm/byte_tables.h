// Looks bytes up in a table that is held in registers; see analysis/byte_tables.h.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace taichi_lite::codegen {

// The table is a vector of 256 bytes, and there are up to 32 indices. It takes AVX-512.
llvm::Value* emit_table_lookup(llvm::IRBuilder<>& builder, llvm::Value* table,
                               llvm::Value* indices);

}  // namespace taichi_lite::codegen
