#include "taichi_lite/runtime/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <span>
#include <tuple>
#include <vector>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/cpu/waiting.h"

namespace taichi_lite::cpu {
namespace {

// Long enough to bridge the Python code between two launches; waking a sleeper takes about 50 us.
constexpr std::chrono::microseconds spin_time{200};

// The gate is one word: the job's number, and whether workers may still enter. Idle workers poll
// it, and each write makes them all fetch it again, so only the caller writes it, twice for each
// job.
constexpr std::uint64_t gate_open = 1;
constexpr std::uint64_t next_job = 2;

std::uint64_t job_number(std::uint64_t gate) { return gate / next_job; }

// Lets one thread sleep until a condition holds. Whoever makes it hold then rings, which costs a
// system call only if that thread is really asleep. Both sides are sequentially consistent.
class alignas(cache_line) Bell {
 public:
  template <typename Condition>
  void wait(const Condition& ready, std::chrono::microseconds spin) {
    if (spin_until(ready, spin)) return;
    for (asleep_ = 1; !ready(); asleep_ = 1) sleep_while(asleep_, 1);
    asleep_ = 0;
  }

  void ring() {
    if (asleep_ != 0 && asleep_.exchange(0) != 0) wake_one(asleep_);
  }

 private:
  std::atomic<std::uint32_t> asleep_ = 0;
};

// How many of a group of workers are inside the gate. One count for all would make them queue.
struct alignas(cache_line) Attendance {
  std::atomic<int> inside = 0;
};

std::size_t group_of(int thread) {
  return static_cast<std::size_t>(thread / ThreadPool::group_size);
}

// New threads inherit the signal mask. With this one, signals go to the program's own threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

class ThreadPool::Team {
 public:
  Team(int threads, int cores)
      : cores_(cores), bells_(static_cast<std::size_t>(threads)), groups_(group_of(threads) + 1) {
    workers_.reserve(bells_.size());
    const SignalsBlocked blocked;
    // A std::thread's stack would follow `ulimit -s`.
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kernel_stack_bytes);
    for (int thread = 1; thread < threads; ++thread) {
      Worker& worker = workers_.emplace_back(Worker{this, thread, {}});
      if (pthread_create(&worker.handle, &attributes, start, &worker) == 0) continue;
      // No job depends on a worker arriving, so a limit on threads costs only speed.
      workers_.pop_back();
      break;
    }
    pthread_attr_destroy(&attributes);
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    dismissed_ = true;
    for (Bell& bell : bells_) bell.ring();
    for (const Worker& worker : workers_) pthread_join(worker.handle, nullptr);
  }

  void run(int width, const void* job, Call call) {
    job_ = job;
    call_ = call;
    width_ = width;
    gate_ += next_job + gate_open;
    wake_followers(0, width);
    call(job, 0);
    gate_ -= gate_open;
    // Whoever enters a group after this look finds the gate shut, or open for the next job.
    for (const Attendance& group : std::span(groups_).first(group_of(width - 1) + 1)) {
      bells_[0].wait([&] { return group.inside == 0; }, spin_time);
    }
  }

 private:
  struct Worker {
    Team* team;
    int thread;
    pthread_t handle;
  };

  static void* start(void* erased) {
    const auto* worker = static_cast<const Worker*>(erased);
    worker->team->serve(worker->thread);
    return nullptr;
  }

  // Waking fans out as a binary tree, so no thread makes more than two system calls for it.
  void wake_followers(int thread, int width) {
    for (int follower = (2 * thread) + 1; follower < std::min((2 * thread) + 3, width);
         ++follower) {
      bells_[static_cast<std::size_t>(follower)].ring();
    }
  }

  void serve(int thread) {
    pthread_setname_np(pthread_self(), "taichi_lite");
    const auto spin = thread < cores_ ? spin_time : std::chrono::microseconds{0};
    std::uint64_t seen = 0;
    const auto is_wanted = [&] {
      return dismissed_ || (job_number(gate_) != seen && thread < width_);
    };
    while (true) {
      bells_[static_cast<std::size_t>(thread)].wait(is_wanted, spin);
      if (dismissed_) return;
      const std::uint64_t gate = gate_;
      seen = job_number(gate);
      // Even a latecomer wakes the others, so that the next job finds them spinning.
      wake_followers(thread, width_);
      if ((gate & gate_open) != 0) seen = take_part(thread);
    }
  }

  // Returns the number of the job that it found. While it is inside, a job that wants it cannot be
  // replaced. One that does not want it can, so the width counts only if the gate has not moved.
  std::uint64_t take_part(int thread) {
    std::atomic<int>& inside = groups_[group_of(thread)].inside;
    ++inside;
    const std::uint64_t gate = gate_;
    if ((gate & gate_open) != 0 && thread < width_ && gate_ == gate) call_(job_, thread);
    if (--inside == 0) bells_[0].ring();
    return job_number(gate);
  }

  alignas(cache_line) std::atomic<std::uint64_t> gate_ = 0;
  std::atomic<int> width_ = 0;
  std::atomic<bool> dismissed_ = false;
  const void* job_ = nullptr;
  Call call_ = nullptr;

  alignas(cache_line) int cores_;
  std::vector<Bell> bells_;  // the caller's, then each worker's
  std::vector<Attendance> groups_;
  std::vector<Worker> workers_;
};

ThreadPool::ThreadPool(int threads, int cores) : threads_(threads), cores_(cores) {}

ThreadPool::~ThreadPool() { abandon_inherited_team(); }

void ThreadPool::abandon_inherited_team() {
  if (generation_ == fork_generation()) return;
  // Its threads exist only in the parent, so it can be neither used nor joined.
  std::ignore = team_.release();
  generation_ = fork_generation();
}

void ThreadPool::run(int width, const void* job, Call call) {
  if (borrowed_ && borrowed_->is_usable())
    return borrowed_->run(threads_, std::min(width, threads_), job, call);
  abandon_inherited_team();
  if (!team_) team_ = std::make_unique<Team>(threads_, cores_);
  team_->run(std::min(width, threads_), job, call);
}

}  // namespace taichi_lite::cpu
