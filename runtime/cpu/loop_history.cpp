#include "taichi_lite/runtime/cpu/loop_history.h"

#include <algorithm>
#include <cmath>

namespace taichi_lite::cpu {
namespace {

// A tie goes to the team, whose caches the next loop probably wants.
constexpr double margin = 0.9;
// Threads that do not meet lose only in a loop that is too short to repay starting them,
constexpr Seconds short_loop{4e-6};
// and a team of any size ends such a loop within this time.
constexpr Seconds short_loop_in_team{50e-6};
// Workers fall asleep while the caller is alone, so a shorter turn would not show the team at work.
constexpr Seconds shortest_turn{500e-6};
constexpr int most_launches_after_loss = 512;
constexpr int most_wins_per_team_launch = 256;

}  // namespace

std::optional<Seconds> LoopHistory::time_to_beat(bool threads_meet) const {
  if (is_teams_turn_) return std::nullopt;
  if (threads_meet) return margin * team_.best;
  if (team_.best > short_loop_in_team) return std::nullopt;
  return std::min(margin * team_.best, short_loop);
}

void LoopHistory::record_team(Seconds time) {
  team_ = {team_.launches + 1, team_.total + time, std::min(team_.best, time)};
  is_teams_turn_ = team_.launches < least_launches_ || team_.total < shortest_turn;
}

void LoopHistory::record_alone(bool finished_in_time) {
  if (finished_in_time) {
    launches_after_loss_ = 1;
    if (++wins_ < wins_per_team_launch_ * team_.launches) return;
    // The team may have been unlucky.
    least_launches_ = 2;
    wins_per_team_launch_ = std::min(4 * wins_per_team_launch_, most_wins_per_team_launch);
  } else {
    least_launches_ = launches_after_loss_;
    launches_after_loss_ = std::min(4 * launches_after_loss_, most_launches_after_loss);
    wins_per_team_launch_ = 1;
  }
  team_ = {};
  is_teams_turn_ = true;
  wins_ = 0;
}

LoopHistory& LoopHistories::of(const ParallelLoop& loop, int width) {
  // Four classes of length in each doubling: a time is compared with one for up to 25% more work.
  int exponent = 0;
  const double fraction = std::frexp(static_cast<double>(loop.count), &exponent);
  const auto length = static_cast<std::uint64_t>(4 * (exponent + (2 * fraction)));
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  std::uint64_t key = reinterpret_cast<std::uintptr_t>(loop.body) * golden_ratio;
  key = (key + (length << 16) + static_cast<std::uint64_t>(width)) * golden_ratio;
  Entry& entry = entries_[key >> (64 - index_bits)];
  if (entry.key != key) entry = {key, {}};
  return entry.history;
}

}  // namespace taichi_lite::cpu
