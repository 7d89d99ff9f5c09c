// Ways for threads to wait on each other that stay usable in the child of a fork.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

namespace taichi_lite::cpu {

// Sleeps while `word` holds `value`. It may return early.
void sleep_while(const std::atomic<std::uint32_t>& word, std::uint32_t value);
void wake_one(const std::atomic<std::uint32_t>& word);

// Polls until `ready()` holds or `limit` has passed, and says whether it held. It offers its core
// every few microseconds, because the thread that it waits for may need that very core.
template <typename Condition>
bool spin_until(const Condition& ready, std::chrono::microseconds limit) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (std::chrono::steady_clock::now() < deadline) {
    for (int poll = 0; poll < 64; ++poll) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();
  }
  return ready();
}

// A number that is larger in the child of a fork than in its parent.
std::uint32_t fork_generation();

// A mutex that a forked child finds unlocked, since the thread that held it is not there.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  // Zero when free. Otherwise the holder's fork generation, above two flag bits.
  std::atomic<std::uint32_t> state_ = 0;
};

}  // namespace taichi_lite::cpu
