#include "machine/synchronization.h"

#include <utility>

#include "failure.h"

namespace simulator {
namespace {

const Instruction& awaited(const Warp& warp, int lane) {
  return warp.launch->kernel->code[warp.waiting_position[lane]];
}

Mask named_lanes(const Warp& warp, int lane) {
  return warp.row<Mask>(awaited(warp, lane).operands[slot::members])[lane];
}

// Visits the waiting lanes in groups that wait at one position.
template <class Visit>
void for_each_position(const Warp& warp, Mask lanes, Visit visit) {
  while (lanes != 0) {
    const std::uint32_t position = warp.waiting_position[std::countr_zero(lanes)];
    Mask group = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
      group |= Mask{warp.waiting_position[lane] == position} << lane;
    }
    visit(position, group & lanes);
    lanes &= ~group;
  }
}

void release(Warp& warp, Mask lanes) {
  for_each_position(warp, lanes, [&](std::uint32_t position, Mask group) {
    const Instruction& instruction = warp.launch->kernel->code[position];
    if (instruction.execute) instruction.execute(instruction, warp, group);
    warp.resume(position + 1, group);
  });
}

// From sm_70 on, lanes meet if they run the same kind of collective with the same mask, even at
// different places in the code.
void complete_collectives(Warp& warp) {
  for (Mask pending = warp.at_collective; pending != 0;) {
    const int first = std::countr_zero(pending);
    const Instruction& instruction = awaited(warp, first);
    const Mask named = named_lanes(warp, first);
    if (instruction.flow == Flow::shuffle && (named & ~warp.live) != 0) {
      fail(Status::illegal_instruction, "the shuffle at line ", instruction.line, " has the mask ",
           Hexadecimal{named}, ", which names the exited lanes ", Hexadecimal{named & ~warp.live});
    }
    Mask arrived = 0;
    for_each_lane(pending & named, [&](int lane) {
      const bool matches =
          awaited(warp, lane).execute == instruction.execute && named_lanes(warp, lane) == named;
      arrived |= Mask{matches} << lane;
    });
    pending &= ~arrived;
    if (arrived != (named & warp.live)) continue;
    warp.at_collective &= ~arrived;
    warp.participants = arrived;
    release(warp, arrived);
  }
}

void complete_barrier(Block& block) {
  if (block.threads_at_barrier == 0 || block.threads_at_barrier < block.live_threads) return;
  for (Warp& warp : block.warps) release(warp, std::exchange(warp.at_barrier, 0));
  block.threads_at_barrier = 0;
  block.barrier_votes = 0;
}

}  // namespace

void arrive_at_collective(Warp& warp, std::uint32_t position, Mask lanes) {
  const Instruction& instruction = warp.launch->kernel->code[position];
  const Mask* named = warp.row<Mask>(instruction.operands[slot::members]);
  const std::uint64_t* values = warp.row<std::uint64_t>(instruction.operands[slot::offered]);
  for_each_lane(lanes, [&](int lane) {
    if ((named[lane] >> lane & 1) == 0) {
      fail(Status::illegal_instruction, "the mask ", Hexadecimal{named[lane]},
           " omits the calling lane ", lane);
    }
    warp.waiting_position[lane] = position;
    warp.offered[lane] = values[lane];
  });
  warp.at_collective |= lanes;
  complete_collectives(warp);
}

void arrive_at_barrier(Warp& warp, std::uint32_t position, Mask lanes) {
  const Instruction& instruction = warp.launch->kernel->code[position];
  Block& block = *warp.block;
  const bool aligned = instruction.immediate != 0;
  if (aligned && warp.at_barrier != 0) {
    const Instruction& other = awaited(warp, std::countr_zero(warp.at_barrier));
    if (&other != &instruction) {
      fail(Status::illegal_instruction, "lanes of one warp reach different aligned barriers; the ",
           "other is at line ", other.line);
    }
  }
  const std::uint32_t* numbers = warp.row<std::uint32_t>(instruction.operands[slot::members]);
  if (block.threads_at_barrier == 0) block.barrier_number = numbers[std::countr_zero(lanes)];
  for_each_lane(lanes, [&](int lane) {
    if (numbers[lane] > 15)
      fail(Status::illegal_instruction, "there is no barrier ", numbers[lane]);
    if (numbers[lane] != block.barrier_number) {
      fail(Status::launch_timeout, "deadlock: the block waits at both barrier ", numbers[lane],
           " and barrier ", block.barrier_number);
    }
    warp.waiting_position[lane] = position;
  });
  warp.at_barrier |= lanes;
  block.threads_at_barrier += std::popcount(lanes);
  block.barrier_votes += std::popcount(lanes & warp.predicate(instruction.operands[slot::flag]));
  complete_barrier(block);
}

void exit_lanes(Warp& warp, Mask lanes) {
  warp.live &= ~lanes;
  warp.block->live_threads -= std::popcount(lanes);
  complete_collectives(warp);
  complete_barrier(*warp.block);
}

std::string describe_waits(const Block& block) {
  std::ostringstream text;
  for (const Warp& warp : block.warps) {
    const Mask waiting = warp.at_collective | warp.at_barrier;
    for_each_position(warp, waiting, [&](std::uint32_t position, Mask group) {
      text << "\n  lanes " << Hexadecimal{group} << " of warp " << warp.number << " wait at line "
           << warp.launch->kernel->code[position].line;
    });
  }
  return text.str();
}

}  // namespace simulator
