// Learns from a loop's launches whether the calling thread alone is faster than a team.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

#include "taichi_lite/runtime/cpu/kernel_abi.h"

namespace taichi_lite::cpu {

using Seconds = std::chrono::duration<double>;

// No estimate knows how often threads want the same cache line, or how long an inner loop is. So
// now and then the caller starts a loop alone, against the time that the team last took. It calls
// the team for the rest as soon as it falls behind, which bounds what a wrong guess costs.
// A result that repeats is checked ever more seldom.
class LoopHistory {
 public:
  // The time within which the caller has to finish alone, or nothing if the team should start.
  // `threads_meet` says that the team needs atomics or copies which one thread does not.
  [[nodiscard]] std::optional<Seconds> time_to_beat(bool threads_meet) const;

  void record_team(Seconds time);
  void record_alone(bool finished_in_time);

 private:
  // The team's launches since the caller was last alone.
  struct Series {
    std::int64_t launches = 0;
    Seconds total{};
    Seconds best = Seconds::max();
  };

  Series team_;
  bool is_teams_turn_ = true;
  int least_launches_ = 2;  // in the team's turn. The first touches new pages or finds cold caches.
  int launches_after_loss_ = 4;
  std::int64_t wins_ = 0;
  int wins_per_team_launch_ = 1;  // before the team gets another turn
};

// The histories of the loops that ran lately. Losing one, or finding that of unloaded code at the
// same address, costs only a few launches' time.
class LoopHistories {
 public:
  // Launches share a history if they have the same width and about the same length.
  LoopHistory& of(const ParallelLoop& loop, int width);

 private:
  static constexpr int index_bits = 10;

  struct Entry {
    std::uint64_t key = 0;
    LoopHistory history;
  };

  std::array<Entry, std::size_t{1} << index_bits> entries_;
};

}  // namespace taichi_lite::cpu
