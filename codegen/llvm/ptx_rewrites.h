// Last changes to a GPU's function, for the sake of the PTX that it becomes. Call them after
// optimising, which would undo or stumble over them.
#pragma once

namespace llvm {
class Function;
}

namespace taichi_lite::codegen {

// On sm_90 and later, NVIDIA's assembler (seen in 13.0) joins `max(max(-a, -b), c)` into one
// instruction and loses a minus sign. This hides from it each negation that an integer minimum or
// maximum takes.
void hide_negated_extremes(llvm::Function& function);

// LLVM writes `atom` for every atomic. This writes `red`, which sends no value back, for the float
// additions to global memory whose result nothing uses.
void use_reduction_instructions(llvm::Function& function);

}  // namespace taichi_lite::codegen
