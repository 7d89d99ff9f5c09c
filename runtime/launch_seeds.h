// The seeds of a device's launches. They depend on nothing but the user's seed and the order of the
// launches that draw random numbers, so every backend draws the same ones.
#pragma once

#include <atomic>
#include <cstdint>

namespace taichi_lite {

// Any thread may use it.
class LaunchSeeds {
 public:
  explicit LaunchSeeds(std::uint64_t random_seed) : next_(mix(random_seed)) {}

  std::uint64_t next() { return mix(next_++); }

  // The user's seed that would give the launches which are still to come.
  [[nodiscard]] std::uint64_t state() const { return unmix(next_); }
  void restart(std::uint64_t random_seed) { next_ = mix(random_seed); }

 private:
  // The finaliser of SplitMix64: a bijection in which every bit affects every other.
  static std::uint64_t mix(std::uint64_t word) {
    word += 0x9e3779b97f4a7c15;
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
    return word ^ (word >> 31);
  }

  // Its factors are the inverses of those in `mix`, modulo 2^64.
  static std::uint64_t unmix(std::uint64_t word) {
    word = (word ^ (word >> 31) ^ (word >> 62)) * 0x319642b2d24d8ec3;
    word = (word ^ (word >> 27) ^ (word >> 54)) * 0x96de1b173f119089;
    return (word ^ (word >> 30) ^ (word >> 60)) - 0x9e3779b97f4a7c15;
  }

  std::atomic<std::uint64_t> next_;
};

}  // namespace taichi_lite
