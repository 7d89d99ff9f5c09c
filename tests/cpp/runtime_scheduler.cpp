#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "taichi_lite/runtime/cpu/scheduler.h"
#include "taichi_lite/runtime/cpu/waiting.h"
#include "testing.h"

namespace taichi_lite::cpu {
namespace {

constexpr std::int64_t heavy = 1 << 20;  // a cost that brings in every thread

using Body = std::function<void(std::int64_t begin, std::int64_t end, std::byte* const* bases)>;

struct Context : KernelContext {
  Body body;

  void run(Scheduler& scheduler, ParallelLoop loop) {
    loop.body = [](KernelContext* self, std::int64_t begin, std::int64_t end,
                   std::byte* const* bases) {
      static_cast<Context*>(self)->body(begin, end, bases);
    };
    scheduler.run(*this, loop);
  }
};

void run(Scheduler& scheduler, const ParallelLoop& loop, Body body) {
  Context{{}, std::move(body)}.run(scheduler, loop);
}

// Holds each thread in its first chunk until enough have come, so that a test sees them all work.
class Meeting {
 public:
  explicit Meeting(std::size_t expected) : expected_(expected) {}

  void attend() {
    const std::scoped_lock lock(mutex_);
    threads_.insert(std::this_thread::get_id());
    count_ = threads_.size();
  }
  void attend_and_wait() {
    attend();
    spin_until([&] { return count_ >= expected_; }, std::chrono::seconds(20));
  }
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  std::size_t expected_;
  std::mutex mutex_;
  std::set<std::thread::id> threads_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace

TEST_CASE("every iteration runs once, in chunks that start on a step") {
  Scheduler scheduler(GENERATE(1, 2, 7, 19), 2);
  for (const std::int64_t count : {1, 15, 16, 17, 1000, 20'011}) {
    for (const std::int64_t cost : {std::int64_t{1}, std::int64_t{500}, heavy}) {
      std::vector<int> runs(static_cast<std::size_t>(count));
      std::atomic<int> misaligned = 0;
      run(scheduler, {.count = count, .step = 16, .cost = cost},
          [&](std::int64_t begin, std::int64_t end, std::byte* const*) {
            misaligned += begin % 16 == 0 && begin < end ? 0 : 1;
            for (auto at = begin; at < end; ++at) ++runs[static_cast<std::size_t>(at)];
          });
      CHECK(std::ranges::count(runs, 1) == count);
      CHECK(misaligned == 0);
    }
  }
}

TEST_CASE("chunks of a loop past 2^32 iterations add up") {
  Scheduler scheduler(3, 3);
  const std::int64_t count = (std::int64_t{1} << 34) + 5;
  std::atomic<std::int64_t> total = 0;
  run(scheduler, {.count = count, .step = 8, .cost = 1},
      [&](std::int64_t begin, std::int64_t end, std::byte* const*) { total += end - begin; });
  CHECK(total == count);
}

TEST_CASE("a cheap loop stays on the calling thread and a limit on threads holds") {
  Scheduler scheduler(6, 6);
  Meeting cheap(1);
  run(scheduler, {.count = 100, .step = 1, .cost = 16}, [&](auto...) { cheap.attend(); });
  cheap.attend();
  CHECK(cheap.count() == 1);
  for (const int limit : {6, 3, 1}) {
    Meeting meeting(static_cast<std::size_t>(limit));
    run(scheduler, {.count = 1000, .step = 1, .cost = heavy, .max_threads = limit},
        [&](auto...) { meeting.attend_and_wait(); });
    CHECK(meeting.count() == static_cast<std::size_t>(limit));
  }
}

TEST_CASE("loops in quick succession never run each other's chunks") {
  Scheduler scheduler(4, 4);
  int wrong = 0;
  for (std::int64_t round = 0; round < 5000; ++round) {
    std::atomic<std::int64_t> total = 0;
    run(scheduler, {.count = 8 + (round % 5), .step = 1, .cost = heavy, .max_threads = round % 5},
        [&](std::int64_t begin, std::int64_t end, std::byte* const*) { total += end - begin; });
    wrong += total == 8 + (round % 5) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a worker joins only the jobs that are wide enough, and none outlasts its job") {
  constexpr int threads = (2 * ThreadPool::group_size) + 3;
  ThreadPool pool(threads, threads);
  std::atomic<int> wrong = 0;
  for (int round = 0; round < 3000; ++round) {
    const int width = 2 + (round * 7 % (threads - 1));
    std::vector<int> calls(threads);
    pool.run(width, [&](int thread) {
      wrong += thread < width && ++calls[static_cast<std::size_t>(thread)] == 1 ? 0 : 1;
      if (round % 3 == 0) std::this_thread::yield();
    });
    wrong += calls[0] == 1 && std::ranges::count(calls, 1) <= width ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a loop has the same chunks and sums whether the caller starts alone or the team does") {
  Scheduler scheduler(3, 3);
  std::int64_t total = 0;
  const ReductionTarget target{
      reinterpret_cast<std::byte*>(&total), 0, 1, 1, DType::i64, Reduction::add, true};
  std::set<std::pair<std::int64_t, std::int64_t>> chunks;
  std::size_t first_chunks = 0;
  std::mutex mutex;
  constexpr std::int64_t count = 5003;
  for (int launch = 1; launch <= 40; ++launch) {
    // A stall makes the caller fall behind in some launches, and the team look slow in others.
    const std::int64_t stall_at = launch % 3 == 0 ? launch * 997 % count : -1;
    run(scheduler, {nullptr, count, 4, 16'000, 0, 1, &target},
        [&](std::int64_t begin, std::int64_t end, std::byte* const* bases) {
          *reinterpret_cast<std::int64_t*>(bases[0]) += end - begin;
          if (begin <= stall_at && stall_at < end)
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
          const std::scoped_lock lock(mutex);
          chunks.emplace(begin, end);
        });
    if (launch == 1) first_chunks = chunks.size();
    CHECK(total == launch * count);
  }
  CHECK(chunks.size() == first_chunks);
}

TEST_CASE("a stop ends a loop between chunks") {
  Scheduler scheduler(GENERATE(1, 3), 3);
  std::atomic<int> chunks = 0;
  Context context{};
  context.body = [&](auto...) {
    ++chunks;
    std::atomic_ref(context.stopped) = 1;
  };
  context.run(scheduler, {.count = 100'000, .step = 1, .cost = heavy});
  CHECK(chunks <= scheduler.threads());
}

TEST_CASE("each thread updates memory of its own, and the copies are merged") {
  Scheduler scheduler(3, 3);
  const std::int64_t span = GENERATE(5, 50'000);
  // Sums lie at even offsets and maxima at odd ones, on both sides of the base.
  std::vector<std::int32_t> cells(static_cast<std::size_t>(2 * span), -5);
  auto* const base = reinterpret_cast<std::byte*>(&cells[4]);
  const std::vector<ReductionTarget> targets = {
      {base, -4, (2 * span) - 1, 1, DType::i32, Reduction::add, false},
      {base, -3, (2 * span) - 1, 1, DType::i32, Reduction::max, false}};
  for (int round = 1; round <= 2; ++round) {
    Meeting meeting(3);
    std::atomic<int> shared = 0;
    run(scheduler, {nullptr, 4 * span, 1, heavy * 16, 0, 2, targets.data()},
        [&](std::int64_t begin, std::int64_t end, std::byte* const* bases) {
          meeting.attend_and_wait();
          if (bases[0] == nullptr || bases[1] == nullptr) return void(++shared);
          for (std::int64_t at = begin; at < end; ++at) {
            const std::int64_t offset = (2 * (at % span)) - 4;
            ++reinterpret_cast<std::int32_t*>(bases[0])[offset];
            std::int32_t& largest = reinterpret_cast<std::int32_t*>(bases[1])[offset + 1];
            largest = std::max(largest, static_cast<std::int32_t>(-2 - (at / span)));
          }
        });
    REQUIRE(shared == 0);
    CHECK(std::ranges::count(cells, -5 + (4 * round)) == span);
    CHECK(std::ranges::count(cells, -2) == span);
  }
}

TEST_CASE("a target is left to atomics when copies would cost too much time or memory") {
  const std::int64_t span = GENERATE(std::int64_t{1} << 20, std::int64_t{1} << 40);
  const std::int64_t updates = span > (1 << 20) ? span : 1;
  std::int32_t cell = 0;
  const ReductionTarget target{
      reinterpret_cast<std::byte*>(&cell), 0, span, updates, DType::i32, Reduction::add, true};
  for (const int threads : {1, 2}) {
    Scheduler scheduler(threads, threads);
    std::atomic<std::int64_t> as_expected = 0;
    run(scheduler, {nullptr, 100, 1, heavy * updates, 0, 1, &target},
        [&](std::int64_t begin, std::int64_t end, std::byte* const* bases) {
          if (bases[0] == (threads == 1 ? target.base : nullptr)) as_expected += end - begin;
        });
    CHECK(as_expected == 100);
  }
}

TEST_CASE("a forked child gets workers of its own and finds a held lock free") {
  Scheduler scheduler(3, 3);
  const auto threads_that_meet = [&] {
    Meeting meeting(3);
    run(scheduler, {.count = 1000, .step = 1, .cost = heavy},
        [&](auto...) { meeting.attend_and_wait(); });
    return meeting.count();
  };
  REQUIRE(threads_that_meet() == 3);
  ForkSafeMutex mutex;
  const std::scoped_lock held(mutex);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    mutex.lock();
    _exit(threads_that_meet() == 3 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace taichi_lite::cpu
