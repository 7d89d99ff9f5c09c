// The state of the threads that are resident on the device.
#pragma once

#include <bit>
#include <span>
#include <type_traits>
#include <vector>

#include "machine/launch.h"

namespace simulator {

struct Block {
  std::uint64_t number = 0;
  int multiprocessor = 0;
  std::span<Warp> warps;
  Segments shared_segments;
  std::vector<std::byte> shared;
  int live_threads = 0;
  int threads_at_barrier = 0;
  int barrier_votes = 0;  // threads that brought a true predicate
  std::uint32_t barrier_number = 0;
};

// Lanes that are at the same instruction.
struct Path {
  std::uint32_t position;
  Mask lanes;
};

template <class T>
using Stored = std::conditional_t<(sizeof(T) >= 4), T, std::uint32_t>;

struct Warp {
  template <class T>
  Stored<T>* row(Operand operand) const {
    return reinterpret_cast<Stored<T>*>(banks[static_cast<int>(operand.bank)] + operand.offset);
  }

  Mask predicate(Operand operand) const { return *row<Mask>(operand) ^ -Mask{operand.negated}; }

  void set_predicate(Operand operand, Mask value, Mask lanes) const {
    Mask& stored = *row<Mask>(operand);
    stored = (stored & ~lanes) | (value & lanes);
  }

  // Lets the lanes run from this position, together with any that are there already.
  void resume(std::uint32_t position, Mask lanes);

  // Runs about this many instructions, or fewer if every lane comes to wait or exits.
  void run(int budget);

  std::array<std::byte*, 2> banks{};
  Launch* launch = nullptr;
  Block* block = nullptr;
  int number = 0;              // within the block
  std::byte* local = nullptr;  // each lane's frame in turn

  Mask live = 0;
  std::vector<Path> paths;  // those that can run, the earliest last
  int starvation = 0;       // work done while a later path could have run
  bool scheduled = false;

  Mask at_collective = 0;
  Mask at_barrier = 0;
  std::array<std::uint32_t, warp_size> waiting_position{};
  std::array<std::uint64_t, warp_size> offered{};  // what each lane brings to a collective
  Mask participants = 0;                           // of the collective that is completing
};

template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// Hardware promises no order among lanes that write to one address.
template <class Visit>
[[gnu::always_inline]] inline void for_each_lane_in_any_order(Warp& warp, Mask lanes, Visit visit) {
  const int first = static_cast<int>(warp.launch->random->below(warp_size));
  for_each_lane(std::rotr(lanes, first), [&](int lane) { visit((lane + first) % warp_size); });
}

}  // namespace simulator
