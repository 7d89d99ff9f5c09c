// The seeds of a device's launches. They depend on nothing but the user's seed and the order of the
// launches that draw random numbers, so every backend draws the same ones.
#pragma once

#include <cstdint>

namespace taichi_lite {

class LaunchSeeds {
 public:
  explicit LaunchSeeds(std::uint64_t random_seed) : next_(mix(random_seed)) {}

  std::uint64_t next() { return mix(next_++); }

 private:
  // The finaliser of SplitMix64: a bijection in which every bit affects every other.
  static std::uint64_t mix(std::uint64_t word) {
    word += 0x9e3779b97f4a7c15;
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
    return word ^ (word >> 31);
  }

  std::uint64_t next_;
};

}  // namespace taichi_lite
