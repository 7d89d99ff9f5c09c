// Keeps the time that LLVM's back end takes in proportion to the length of an unrolled kernel.
#pragma once

#include <cstddef>
#include <vector>

namespace llvm {
class BasicBlock;
class Function;
class LoopInfo;
}  // namespace llvm

namespace taichi_lite::codegen {

// Marks a part of a function that was too long to stay whole.
inline constexpr const char* part_attribute = "taichi-lite-part";

// Changes settings that all of this process's copy of LLVM shares. Call it before compiling.
void tune_back_end();

// The loop vectoriser takes time that is quadratic in the length of a loop's body.
void keep_long_loops_scalar(const llvm::LoopInfo& loops);

// To show that a value is the same in all lanes, it follows every path to its operands, which may
// double with each instruction. Call this after all that can be hoisted has been.
void keep_tangled_loops_scalar(const llvm::LoopInfo& loops);

// Cuts each block of more than `longest_whole` instructions into pieces, and gives the new blocks.
std::vector<llvm::BasicBlock*> cut_blocks(llvm::Function& function, std::size_t longest_whole,
                                          std::size_t length);

// Instruction selection and scheduling take time that is quadratic in a block's length.
void split_long_blocks(llvm::Function& function);

}  // namespace taichi_lite::codegen
