// Lanes that wait for one another. Each function resumes the lanes whose wait it ends.
#pragma once

#include <string>

#include "machine/warp.h"

namespace simulator {

void arrive_at_collective(Warp& warp, std::uint32_t position, Mask lanes);
void arrive_at_barrier(Warp& warp, std::uint32_t position, Mask lanes);
void exit_lanes(Warp& warp, Mask lanes);

// Says where the lanes of a block wait.
std::string describe_waits(const Block& block);

}  // namespace simulator
