// Measures what this machine can do at best, in loops that do nothing else, on all its cores.
//
//   machine_limits          prints the f32 operations in a second
//   machine_limits BYTES    prints the bytes read and written in a second, over this much memory
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/core_count.h"

namespace {

using Clock = std::chrono::steady_clock;

#ifdef __AVX512F__
using Vector = __m512;
constexpr int registers = 32;
void stream(Vector* to, Vector value) { _mm512_stream_ps(reinterpret_cast<float*>(to), value); }
#elif defined(__AVX__)
using Vector = __m256;
constexpr int registers = 16;
void stream(Vector* to, Vector value) { _mm256_stream_ps(reinterpret_cast<float*>(to), value); }
#else
using Vector = __m128;
constexpr int registers = 16;
void stream(Vector* to, Vector value) { _mm_stream_ps(reinterpret_cast<float*>(to), value); }
#endif

constexpr std::int64_t vector_bytes = sizeof(Vector);

// The compiler must have the value in a register here, and knows nothing of it afterwards.
void use(Vector& value) { asm volatile("" : "+v"(value)); }

// The most that all cores together do in a second. `work(core)` says how much it did. Samples are
// short, so that some escape the other tenants of a shared host.
double best_rate(int cores, int samples, const std::function<double(int core)>& work) {
  std::atomic<int> arrivals = 0;
  std::atomic<double> done = 0;
  double best = 0;
  const auto take_samples = [&](int core) {
    int awaited = 0;
    const auto meet = [&] {
      awaited += cores;
      for (++arrivals; arrivals < awaited;) std::this_thread::yield();
    };
    for (int sample = 0; sample < samples; ++sample) {
      const Clock::time_point start = Clock::now();
      meet();
      done += work(core);
      meet();
      if (core != 0) continue;
      const std::chrono::duration<double> seconds = Clock::now() - start;
      best = std::max(best, done.exchange(0) / seconds.count());
    }
  };
  std::vector<std::jthread> others;
  for (int core = 1; core < cores; ++core) others.emplace_back(take_samples, core);
  take_samples(0);
  return best;
}

// Independent chains of multiply-adds, and of additions for the cores that have pipes just for
// them.
template <int MultiplyAdds, int Additions>
double calculate(int /*core*/) {
  constexpr int rounds = 200'000;
  Vector chains[MultiplyAdds + Additions] = {};
  Vector operand = {};
  use(operand);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (int chain = 0; chain < MultiplyAdds + Additions; ++chain) {
      chains[chain] = (chain < MultiplyAdds ? chains[chain] * operand : chains[chain]) + operand;
      use(chains[chain]);
    }
  }
  constexpr std::int64_t lanes = vector_bytes / sizeof(float);
  return static_cast<double>(rounds * lanes * ((2 * MultiplyAdds) + Additions));
}

double flop_rate(int cores) {
  constexpr int chains = registers - 2;
  return std::max(best_rate(cores, 100, calculate<chains, 0>),
                  best_rate(cores, 100, calculate<chains / 2, chains / 2>));
}

enum class Stores : std::uint8_t { cached, streamed };

// One pass over the vectors, as this many equal arrays that are read and written side by side.
template <int Read, int Written, Stores Kind, int PrefetchBytes>
std::int64_t sweep(Vector* vectors, std::int64_t count) {
  // An odd length keeps the arrays from competing for the same cache sets.
  const std::int64_t length = ((count / (Read + Written)) - 1) | 1;
  Vector value = {};
  for (Vector* at = vectors; at < vectors + length; ++at) {
#pragma GCC unroll 8
    for (int array = 0; array < Read + Written; ++array) {
      Vector* const place = at + (array * length);
      if (array < Read) {
        if (PrefetchBytes > 0) __builtin_prefetch(place + (PrefetchBytes / vector_bytes));
        value = *place;
        use(value);
      } else if (Kind == Stores::streamed) {
        stream(place, value);
      } else {
        *place = value;
      }
    }
  }
  _mm_sfence();
  return length * (Read + Written) * vector_bytes;
}

template <int PrefetchBytes>
constexpr std::array sweeps = {
    sweep<1, 0, Stores::cached, PrefetchBytes>,   sweep<2, 0, Stores::cached, PrefetchBytes>,
    sweep<4, 0, Stores::cached, PrefetchBytes>,   sweep<1, 1, Stores::cached, PrefetchBytes>,
    sweep<2, 1, Stores::cached, PrefetchBytes>,   sweep<2, 2, Stores::cached, PrefetchBytes>,
    sweep<1, 1, Stores::streamed, PrefetchBytes>, sweep<2, 1, Stores::streamed, PrefetchBytes>,
    sweep<2, 2, Stores::streamed, PrefetchBytes>};

double bandwidth(int cores, std::int64_t bytes) {
  const std::int64_t each = std::max<std::int64_t>(bytes / cores / vector_bytes, 64);
  const std::int64_t passes = std::max<std::int64_t>((8 << 20) / (each * vector_bytes), 1);
  const auto memory = taichi_lite::cpu::Allocator().allocate(cores * each * vector_bytes);
  const auto share = [&](int core) {
    return reinterpret_cast<Vector*>(memory->address()) + (core * each);
  };
  // Untouched pages would all be one page of zeros, and a page lies near the core that touches it.
  best_rate(cores, 1, [&](int core) {
    std::memset(share(core), 1, static_cast<std::size_t>(each * vector_bytes));
    return 0.0;
  });
  double best = 0;
  for (const auto& kinds : {sweeps<0>, sweeps<2048>}) {
    for (const auto pass : kinds) {
      const auto repeat = [&](int core) {
        std::int64_t moved = 0;
        for (std::int64_t turn = 0; turn < passes; ++turn) moved += pass(share(core), each);
        return static_cast<double>(moved);
      };
      best = std::max(best, best_rate(cores, 12, repeat));
    }
  }
  return best;
}

}  // namespace

int main(int count, char** arguments) {
  const int cores = taichi_lite::cpu::usable_cores();
  std::printf("%g\n", count > 1 ? bandwidth(cores, std::stoll(arguments[1])) : flop_rate(cores));
}
