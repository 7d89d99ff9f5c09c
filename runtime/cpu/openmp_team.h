// The threads of another library's OpenMP runtime. After each of that library's loops they spin
// for milliseconds, and would keep threads of our own from their cores.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace taichi_lite::cpu {

class OpenMpTeam {
 public:
  using Call = void (*)(const void* job, int thread);

  // Nothing unless a shared library of this name is loaded, and is linked to an OpenMP runtime.
  // Nothing in the child of a fork either.
  static std::optional<OpenMpTeam> of(const std::string& library);

  // Not in the child of a fork, where GNU's runtime would wait for the parent's threads.
  [[nodiscard]] bool is_usable() const;
  // As `ThreadPool::run`. `threads` is the size of that library's own teams, since a runtime ends
  // the threads that a smaller team leaves out.
  void run(int threads, int width, const void* job, Call call) const;

 private:
  // GOMP_parallel, which the runtimes of LLVM and Intel have too.
  using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

  explicit OpenMpTeam(Parallel parallel);

  Parallel parallel_;
  std::uint32_t generation_;
};

}  // namespace taichi_lite::cpu
