// Reorders code so that running a warp's earliest lanes first makes its lanes reconverge.
#pragma once

#include <vector>

#include "machine/kernel.h"

namespace simulator {

// In the result, every branch goes forward except one at the end of each loop. Lanes that skip
// ahead, leave a loop or start its next iteration thus wait for those that are behind.
// The code must end in an unguarded exit.
std::vector<Instruction> order_blocks(const std::vector<Instruction>& code);

}  // namespace simulator
