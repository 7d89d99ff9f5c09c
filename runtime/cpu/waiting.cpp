#include "taichi_lite/runtime/cpu/waiting.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace taichi_lite::cpu {
namespace {

constexpr std::uint32_t held = 1;
constexpr std::uint32_t awaited = 2;

}  // namespace

void sleep_while(const std::atomic<std::uint32_t>& word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void wake_one(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

std::uint32_t fork_generation() {
  // Forking is a fact about the whole process, and asking for the process id takes a system call.
  static std::atomic<std::uint32_t> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

void ForkSafeMutex::lock() {
  const std::uint32_t mine = (fork_generation() << 2) | held;
  std::uint32_t seen = 0;
  if (state_.compare_exchange_strong(seen, mine, std::memory_order_acquire)) return;
  while ((state_.exchange(mine | awaited, std::memory_order_acquire) & ~awaited) == mine) {
    sleep_while(state_, mine | awaited);
  }
}

void ForkSafeMutex::unlock() {
  if ((state_.exchange(0, std::memory_order_release) & awaited) != 0) wake_one(state_);
}

}  // namespace taichi_lite::cpu
