// Lets a kernel be stopped in the middle of a long loop.
#pragma once

namespace llvm {
class Function;
class LoopInfo;
class ScalarEvolution;
}  // namespace llvm

namespace taichi_lite::codegen {

// Its value is the offset, from the function's first argument, of a 64-bit flag.
inline constexpr const char* stop_flag_attribute = "taichi-lite-stop-flag";

// Makes each loop that may be long return from the function once the flag is nonzero. It comes
// after optimisation, where a second exit would keep a loop from being vectorised.
void add_stop_polls(llvm::Function& function, const llvm::LoopInfo& loops,
                    llvm::ScalarEvolution& evolution);

}  // namespace taichi_lite::codegen
