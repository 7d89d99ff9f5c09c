// Runs the lanes of one warp. The earliest path goes first, and the code is laid out so that this
// brings divergent lanes back together. Now and then a later path overtakes, as it may on hardware.
#include "machine/warp.h"

#include <algorithm>
#include <limits>

#include "failure.h"
#include "machine/synchronization.h"

namespace simulator {
namespace {

// A lane that spins may be waiting for a lane of its own warp. The limit still lets all 32 lanes
// get through a compare-and-swap loop on one address before any moves on.
constexpr int poll_cost = 1024;
constexpr int starvation_limit = 48 * poll_cost;
constexpr int overtaking_odds = 64;
constexpr int splitting_odds = 16;

// Follows one path until it meets another, diverges, waits or uses up the budget.
void follow(Warp& warp, std::size_t choice, int& budget) {
  const Instruction* const code = warp.launch->kernel->code.data();
  auto [position, active] = warp.paths[choice];
  const std::uint32_t next_path =
      choice > 0 ? warp.paths[choice - 1].position : std::numeric_limits<std::uint32_t>::max();
  warp.paths.erase(warp.paths.begin() + static_cast<std::ptrdiff_t>(choice));
  Random& random = *warp.launch->random;

  try {
    do {
      --budget;
      const Instruction& instruction = code[position];
      const Mask lanes = active & warp.predicate(instruction.guard);
      if (lanes == 0) {
        ++position;
        continue;
      }
      if (instruction.flow == Flow::next) {
        instruction.execute(instruction, warp, lanes);
        ++position;
        continue;
      }
      Mask leaving = lanes;
      switch (instruction.flow) {
        case Flow::branch:
          if (lanes == active) {
            position = instruction.immediate;
            continue;
          }
          warp.resume(instruction.immediate, lanes);
          break;
        case Flow::observe:
          if (const Mask late = lanes & random.next(); late && !random.below(splitting_odds)) {
            instruction.execute(instruction, warp, late);
            instruction.execute(instruction, warp, lanes & ~late);
          } else {
            instruction.execute(instruction, warp, lanes);
          }
          leaving = 0;
          break;
        case Flow::exit: exit_lanes(warp, lanes); break;
        case Flow::collective:
        case Flow::shuffle: arrive_at_collective(warp, position, lanes); break;
        case Flow::barrier: arrive_at_barrier(warp, position, lanes); break;
        default:
          instruction.execute(instruction, warp, lanes);
          warp.starvation += poll_cost;
          ++position;
          continue;
      }
      warp.resume(position + 1, active & ~leaving);
      return;
    } while ((budget > 0 && position < next_path) || code[position].continues);
  } catch (const Failure& failure) {
    fail(failure.status, "line ", code[position].line, ", block ", warp.block->number, ", warp ",
         warp.number, ": ", failure.what());
  }
  warp.resume(position, active);
}

}  // namespace

void Warp::resume(std::uint32_t position, Mask lanes) {
  if (lanes == 0) return;
  auto place = paths.end();
  while (place != paths.begin() && place[-1].position <= position) --place;
  if (place != paths.end() && place->position == position) {
    place->lanes |= lanes;
  } else {
    paths.insert(place, {position, lanes});
  }
}

void Warp::run(int budget) {
  if (paths.size() == 1) {
    starvation = 0;
  } else if (starvation > starvation_limit || launch->random->below(overtaking_odds) == 0) {
    starvation = 0;
    follow(*this, launch->random->below(paths.size() - 1), budget);
  }
  starvation += budget;
  while (budget > 0 && !paths.empty()) follow(*this, paths.size() - 1, budget);
}

}  // namespace simulator
