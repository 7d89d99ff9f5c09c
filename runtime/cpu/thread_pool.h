// Threads that join in with whatever job the calling thread is doing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "taichi_lite/runtime/cpu/openmp_team.h"

namespace taichi_lite::cpu {

// One thread at a time may use it. Workers start when first needed, and again after a fork.
class ThreadPool {
 public:
  // At most this many threads write any one cache line as they join and leave a job.
  static constexpr int group_size = 8;

  // `threads` counts the caller. Those beyond the first `cores` never spin.
  ThreadPool(int threads, int cores);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] int cores() const { return cores_; }

  // Jobs then run on that team while it is usable. Its stacks may be too small for recursion.
  void borrow(const OpenMpTeam& team) { borrowed_ = team; }

  // Calls `job(0)` on this thread, and `job(k)` on each worker 0 < k < width that arrives before
  // that call ends. So `job(0)` must finish all the work that nobody else takes. Returns when
  // every call has. The job does not throw.
  template <typename Job>
  void run(int width, const Job& job) {
    run(width, &job,
        [](const void* erased, int thread) { (*static_cast<const Job*>(erased))(thread); });
  }

 private:
  class Team;
  using Call = void (*)(const void* job, int thread);

  void run(int width, const void* job, Call call);
  void abandon_inherited_team();

  int threads_;
  int cores_;
  std::uint32_t generation_ = 0;
  std::unique_ptr<Team> team_;
  std::optional<OpenMpTeam> borrowed_;
};

}  // namespace taichi_lite::cpu
