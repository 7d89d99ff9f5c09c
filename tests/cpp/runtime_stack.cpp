
#include <array>
#include <atomic>
#include <stdexcept>
#include <thread>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/cpu/stack.h"
#include "testing.h"

namespace taichi_lite::cpu {
namespace {

// Touches each page of a frame that is nearly the largest allowed, and counts them.
[[gnu::noinline]] Slot fill_frame() {
  std::array<volatile char, frame_limit - page_bytes> frame;
  Slot pages = 0;
  for (std::size_t at = frame.size(); at > 0; at -= page_bytes) {
    frame[at - 1] = 1;
    pages += frame[at - 1];
  }
  return pages;
}

// Each of two iterations waits for the other, so a worker runs one of them.
void meet_and_fill(KernelContext* context, std::int64_t /*begin*/, std::int64_t /*end*/,
                   std::byte* const* /*bases*/) {
  const std::atomic_ref arrived(context->scratch[1]);
  for (++arrived; arrived < 2;) std::this_thread::yield();
  std::atomic_ref(context->scratch[0]) += fill_frame();
}

}  // namespace

TEST_CASE("the caller and the workers have room for the largest frame") {
  const auto executable =
      CpuDevice::create({.max_threads = 2})
          ->load(
              {.result_slots = 1, .scratch_slots = 2},
              [](KernelContext* context) {
                const ParallelLoop loop{meet_and_fill, 2, 1, std::int64_t{1} << 40};
                context->services->parallel_for(context, &loop);
              },
              nullptr);
  std::array<Slot, 1> result{};
  executable->launch({}, result);
  CHECK(result[0] == 2 * ((frame_limit / page_bytes) - 1));
}

TEST_CASE("results and exceptions come back from another stack") {
  CHECK_THROWS_WITH(run_on_large_stack([] { throw std::runtime_error("lost"); }), "lost");
  CHECK(on_large_stack([] { return on_large_stack(fill_frame); }) ==
        (frame_limit / page_bytes) - 1);
}

}  // namespace taichi_lite::cpu
