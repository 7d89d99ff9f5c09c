#include <vector>

#include "taichi_lite/runtime/cpu/chunk_queue.h"
#include "taichi_lite/runtime/cpu/loop_history.h"
#include "taichi_lite/runtime/cpu/loop_plan.h"
#include "testing.h"

namespace taichi_lite::cpu {
namespace {

// For a million iterations of this many cycles, each of which updates the target once.
int planned_width(int cores, std::int64_t cycles, std::int64_t elements) {
  const ReductionTarget target{nullptr, 0, elements, 1, DType::i32, Reduction::add, true};
  ThreadCopies copies(cores);
  return plan_loop({nullptr, 1 << 20, 16, 16 * cycles, 0, 1, &target}, {cores, cores}, copies)
      .width;
}

// Plays launches that take these times, and returns the time of them all.
double play(LoopHistory& history, int launches, double team, double alone, bool threads_meet) {
  double total = 0;
  for (int launch = 0; launch < launches; ++launch) {
    const auto limit = history.time_to_beat(threads_meet);
    if (!limit) {
      history.record_team(Seconds(team));
      total += team;
      continue;
    }
    const bool wins = alone <= limit->count();
    history.record_alone(wins);
    total += wins ? alone : limit->count() + team;
  }
  return total;
}

}  // namespace

TEST_CASE("atomics without copies keep a cheap loop on one thread unless there are many") {
  CHECK(planned_width(2, 8, 0) == 1);
  CHECK(planned_width(64, 8, 0) == 64);
  CHECK(planned_width(2, 200, 0) == 2);
}

TEST_CASE("a loop gets fewer threads than there are where more copies would cost more") {
  const ReductionTarget target{nullptr, 0, 1 << 20, 100, DType::f32, Reduction::add, true};
  ThreadCopies copies(128);
  const Split split = plan_loop({nullptr, 1 << 20, 16, 16 * 50, 0, 1, &target}, {128, 128}, copies);
  CHECK(split.width >= 8);
  CHECK(split.width <= 32);
  CHECK(planned_width(128, 50, 256) == 128);
}

TEST_CASE("many copies of a small target are merged by many threads, and a few by one") {
  const Split many = plan_merge(4096, DType::i64, 128, {128, 128});
  CHECK(many.width >= 64);
  CHECK(many.chunk * many.width <= 2 * 4096);
  CHECK(plan_merge(4096, DType::i64, 2, {128, 128}).width == 1);
  CHECK(plan_merge(1, DType::u8, 128, {128, 128}).width == 1);
}

TEST_CASE("one cursor finds every chunk of each deal, whatever the last deal left") {
  ChunkQueue queue(21);
  for (const int width : {21, 3, 8, 9, 20, 1, 17}) {
    for (const std::int64_t count : {1, 50, 1000}) {
      // This one is abandoned, as after a stop, and is long enough to make the marks start over.
      queue.deal({0, width == 9 ? std::int64_t{1} << 62 : 500}, 1, 2);
      CHECK(ChunkQueue::Cursor(queue, 1).take());
      queue.deal({5, 5 + count}, 7, width);
      std::vector<int> runs(static_cast<std::size_t>(5 + count));
      ChunkQueue::Cursor cursor(queue, width / 2);
      while (const auto chunk = cursor.take()) {
        for (auto at = chunk->begin; at < chunk->end; ++at) ++runs[static_cast<std::size_t>(at)];
      }
      CHECK(std::count(runs.begin() + 5, runs.end(), 1) == count);
    }
  }
}

TEST_CASE("a thread does not look at the shares of a group that another found empty") {
  ChunkQueue queue(128);
  queue.deal({0, 1000}, 1, 128);
  for (ChunkQueue::Cursor first(queue, 0); first.take();) continue;
  ChunkQueue::Cursor second(queue, 77);
  CHECK_FALSE(second.take());
  CHECK(second.misses() == 0);
}

TEST_CASE("a history settles on the faster of the team and the caller, and follows a change") {
  LoopHistory history;
  CHECK(play(history, 5000, 5, 1, true) < 5000 * 1.05);
  CHECK(play(history, 5000, 0.1, 1, true) < (512 * 1) + (5000 * 0.105));
  // The series in which the team slows down still gives its best time, so it takes one more.
  CHECK(play(history, 5000, 5, 1, true) < (2 * 512 * 5) + (5000 * 1.05));
}

TEST_CASE("threads that do not meet are only kept out of a loop of a few microseconds") {
  LoopHistory slow;
  CHECK(play(slow, 100, 1, 0.5, false) == 100);
  LoopHistory middling;
  CHECK(play(middling, 100, 40e-6, 20e-6, false) >= 100 * 40e-6);
  LoopHistory tiny;
  CHECK(play(tiny, 20'000, 10e-6, 1e-6, false) < 20'000 * 1.2e-6);
}

TEST_CASE("a team is not judged by the launches in which its workers wake up") {
  LoopHistory history;
  play(history, 5, 50e-6, 35e-6, true);
  CHECK(play(history, 100, 20e-6, 35e-6, true) < 100 * 21e-6);
}

TEST_CASE("launches of another length or width have another history") {
  LoopHistories histories;
  play(histories.of({.count = 1100}, 2), 2, 1, 1, true);
  CHECK(histories.of({.count = 1101}, 2).time_to_beat(true));
  CHECK_FALSE(histories.of({.count = 1500}, 2).time_to_beat(true));
  CHECK_FALSE(histories.of({.count = 1100}, 4).time_to_beat(true));
}

}  // namespace taichi_lite::cpu
