// The source of every choice that hardware leaves open, so that a seed repeats a run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace simulator {

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // SplitMix64.
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint32_t below(std::uint64_t bound) { return ((next() >> 32) * bound) >> 32; }

  // No byte is zero, so that memory which nothing wrote never passes for cleared memory.
  void fill_with_garbage(std::span<std::byte> bytes) {
    const std::uint64_t word = next() | 0x4141414141414141;
    std::size_t done = 0;
    for (; done + sizeof word <= bytes.size(); done += sizeof word) {
      std::memcpy(&bytes[done], &word, sizeof word);
    }
    std::ranges::fill(bytes.subspan(done), static_cast<std::byte>(word));
  }

 private:
  std::uint64_t state_;
};

}  // namespace simulator
