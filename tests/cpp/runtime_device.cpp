#include <array>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "testing.h"

namespace taichi_lite::cpu {
namespace {

Slot result_of(Executable& executable, Slot argument = 0) {
  std::array<Slot, 1> result{};
  executable.launch(std::array{argument}, result);
  return result[0];
}

Signature one_to_one() {
  return {.messages = {{.parts = {{"value "}, {"", DType::i32}}, .location = {"user.py", 7}}},
          .argument_slots = 1,
          .result_slots = 1,
          .scratch_slots = 2};
}

}  // namespace

TEST_CASE("a launch starts with zeroed scratch and keeps its device alive") {
  const auto executable = CpuDevice::create()->load(
      one_to_one(),
      [](KernelContext* context) {
        context->scratch[1] += context->arguments[0];
        context->scratch[0] += context->scratch[1];
      },
      nullptr);
  CHECK(result_of(*executable, 5) == 5);
  CHECK(result_of(*executable, 6) == 6);
}

TEST_CASE("the first failure is thrown with its place, after what was printed") {
  std::string printed;
  const auto device = CpuDevice::create({.print = [&](std::string_view text) { printed += text; }});
  const auto executable = device->load(
      one_to_one(),
      [](KernelContext* context) {
        context->services->print(context, 0, context->arguments);
        if (context->arguments[0] == 0) return;
        context->services->fail(context, 0, context->arguments);
        context->services->fail(context, 0, context->scratch);
      },
      nullptr);
  try {
    result_of(*executable, 3);
    FAIL("the launch did not throw");
  } catch (const Error& error) {
    CHECK(error.kind() == ErrorKind::assertion);
    CHECK(error.what() == std::string("value 3"));
    CHECK(error.location().line == 7);
  }
  result_of(*executable, 0);
  CHECK(printed == "value 3value 0");
}

TEST_CASE("a sink that throws stops the kernel and its exception reaches the caller") {
  const auto device =
      CpuDevice::create({.print = [](std::string_view) { throw std::length_error("full"); }});
  const auto executable = device->load(
      one_to_one(),
      [](KernelContext* context) {
        while (context->stopped == 0) context->services->print(context, 0, context->arguments);
      },
      nullptr);
  CHECK_THROWS_AS(result_of(*executable), std::length_error);
}

TEST_CASE("seeds depend only on the device's seed and on earlier random launches") {
  const auto seeds = [](std::uint64_t seed, bool interleave) {
    const auto device = CpuDevice::create({.random_seed = seed});
    const KernelFunction give_seed = [](KernelContext* context) {
      context->scratch[0] = context->seed;
    };
    Signature signature = one_to_one();
    const auto plain = device->load(signature, give_seed, nullptr);
    signature.uses_random = true;
    const auto random = device->load(signature, give_seed, nullptr);
    const Slot first = result_of(*random);
    if (interleave) result_of(*plain);
    return std::array{first, result_of(*random)};
  };
  CHECK(seeds(1, false) == seeds(1, true));
  CHECK(seeds(1, false)[0] != seeds(1, false)[1]);
  CHECK(seeds(1, false)[1] != seeds(2, false)[0]);
}

TEST_CASE("launches from several threads run one after another") {
  const auto executable = CpuDevice::create()->load(
      one_to_one(),
      [](KernelContext* context) {
        auto& counter = *reinterpret_cast<int*>(context->arguments[0]);
        const int seen = counter;
        if (seen % 64 == 0) std::this_thread::yield();
        counter = seen + 1;
      },
      nullptr);
  int counter = 0;
  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int launch = 0; launch < 2000; ++launch) {
          result_of(*executable, reinterpret_cast<Slot>(&counter));
        }
      });
    }
  }
  CHECK(counter == 8000);
}

}  // namespace taichi_lite::cpu
