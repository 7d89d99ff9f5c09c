// Cuts a very long function into parts that are functions of their own.
//
// Many of LLVM's passes, register allocation above all, take time that is quadratic in a function's
// length. Parts of a bounded length make the whole compile linear.
#pragma once

namespace llvm {
class Module;
}

namespace taichi_lite::codegen {

// Functions of a usual length, and those that give a value, stay as they are. Each part takes its
// function's first argument and attributes. A part that returns 0 makes it return at once.
void split_into_parts(llvm::Module& module);

}  // namespace taichi_lite::codegen
