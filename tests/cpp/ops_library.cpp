#include <algorithm>
#include <cstdint>
#include <numeric>
#include <thread>
#include <vector>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/ops/ops.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "testing.h"

namespace {

using namespace taichi_lite;
using ops::Reduce;
using Numbers = std::vector<std::int64_t>;

ops::Array view_of(Numbers& values, const ops::Sizes& extents) {
  return ops::Array::contiguous(reinterpret_cast<std::byte*>(values.data()), DType::i64, extents);
}

struct Ops {
  [[nodiscard]] ops::Array array(Numbers values, const ops::Sizes& extents) const {
    ops::Array made = context.allocate(DType::i64, extents);
    device->copy_from_host(made.address, values.data(), std::ssize(values) * 8);
    return made;
  }
  [[nodiscard]] ops::Array array(const Numbers& values) const {
    return array(values, {std::ssize(values)});
  }
  [[nodiscard]] Numbers numbers(const ops::Array& result) const {
    Numbers values(static_cast<std::size_t>(result.count()));
    context.download(result, view_of(values, result.extents));
    return values;
  }

  std::shared_ptr<Device> device = cpu::CpuDevice::create({.max_threads = 4});
  ops::Context context{device, codegen::Compiler::create(device, {})};
};

}  // namespace

TEST_CASE_METHOD(Ops, "scatter combines duplicates as a serial loop does", "[ops]") {
  const std::size_t count = GENERATE(0, 7, 200'000);
  const std::size_t bins = GENERATE(5, 100'000);
  Numbers index(count);
  Numbers source(count);
  Numbers sums(bins, -3);
  Numbers largest = sums;
  Numbers last = sums;
  const ops::Array input = array(sums);
  for (std::size_t at = 0; at < count; ++at) {
    const std::size_t bin = at * at % bins;
    index[at] = static_cast<std::int64_t>(bin);
    source[at] = static_cast<std::int64_t>(at * 7919 % 1000) - 900;
    sums[bin] += source[at];
    largest[bin] = std::max(largest[bin], source[at]);
    last[bin] = source[at];
  }
  const auto scattered = [&](Reduce reduce) {
    return numbers(ops::scatter(context, input, 0, array(index), array(source), {reduce}).values);
  };
  CHECK((scattered(Reduce::add) == sums));
  CHECK((scattered(Reduce::max) == largest));
  CHECK((scattered(Reduce::none) == last));
}

TEST_CASE_METHOD(Ops, "gathers and scatters follow indices of several axes", "[ops]") {
  const ops::Array table = array({1, 2, 3, 4, 5, 6}, {2, 3});
  const ops::Array pairs = array({1, 2, 0, 1}, {2, 2});
  CHECK(numbers(ops::gather(context, table, 1, pairs)) == Numbers{2, 3, 4, 5});
  CHECK(numbers(ops::gather_nd(context, table, pairs)) == Numbers{6, 2});
  CHECK(numbers(ops::scatter_nd(context, table, pairs, array({10, 20}), Reduce::mul)) ==
        Numbers{1, 40, 3, 4, 5, 60});
}

TEST_CASE_METHOD(Ops, "segments are reduced from offsets and from indices", "[ops]") {
  const ops::Array source = array({-4, -2, -7, -9});
  const ops::Array offsets = array({0, 2, 2, 4});
  const ops::Reduced largest = ops::segment_csr(context, source, offsets, Reduce::max, true);
  CHECK(numbers(largest.values) == Numbers{-2, 0, -7});
  CHECK(numbers(largest.arg.value()) == Numbers{1, -1, 2});
  CHECK(numbers(ops::segment_coo(context, source, array({0, 0, 2, 2})).values) ==
        Numbers{-6, 0, -16});
  CHECK(numbers(ops::gather_csr(context, array({5, 6, 7}), offsets)) == Numbers{5, 5, 7, 7});
}

TEST_CASE_METHOD(Ops, "an index out of range leaves the destination as it was", "[ops]") {
  const ops::Array input = array({1, 2, 3});
  CHECK_THROWS_AS(ops::scatter_(context, input, 0, array({0, 3}), array({9, 9}), {Reduce::add}),
                  Error);
  CHECK(numbers(input) == Numbers{1, 2, 3});
}

TEST_CASE_METHOD(Ops, "threads share a context from its first call", "[ops]") {
  Numbers source(1000);
  std::iota(source.begin(), source.end(), 0);
  std::vector<Numbers> sums(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(sums.size());
    for (Numbers& sum : sums) {
      threads.emplace_back([&, result = &sum] {
        *result = numbers(ops::segment_csr(context, array(source), array({0, 10, 1000})).values);
      });
    }
  }
  CHECK(sums == std::vector<Numbers>(4, {45, 499'455}));
}
