#include <limits>
#include <vector>

#include "taichi_lite/runtime/cuda/grid.h"
#include "testing.h"

using namespace taichi_lite;
using cuda::grid_size;

TEST_CASE("a grid covers a short loop and is bounded for a long one") {
  constexpr std::int64_t resident = 100;
  CHECK(grid_size({.block_size = 1, .iterations = -1}, {}, 0, resident) == 1);
  CHECK(grid_size({.block_size = 128, .iterations = 0}, {}, 0, resident) == 1);
  CHECK(grid_size({.block_size = 128, .iterations = 128}, {}, 0, resident) == 1);
  CHECK(grid_size({.block_size = 128, .iterations = 129}, {}, 0, resident) == 2);
  CHECK(grid_size({.block_size = 128, .iterations = -1}, {}, 0, resident) == resident);
  cuda::TaskLaunch task{.block_size = 128, .iterations = std::numeric_limits<std::int64_t>::max()};
  CHECK(grid_size(task, {}, 0, resident) == resident);
  task.extra_waves = 3;
  CHECK(grid_size(task, {}, 0, resident) == 4 * resident);
  task.shared_targets = {{.bytes = 64}};
  CHECK(grid_size(task, {}, 64, resident) == resident);
}

TEST_CASE("a grid follows the arguments that bound its loop") {
  const cuda::TaskLaunch task{.block_size = 128,
                              .count_scale = 2,
                              .count_slots = {0, 2},
                              .count_divisor = 1,
                              .extra_waves = 3};
  const auto blocks = [&](std::int32_t rows, std::int32_t columns) {
    const std::vector<Slot> arguments = {static_cast<std::uint32_t>(rows), 0,
                                         static_cast<std::uint32_t>(columns)};
    return grid_size(task, arguments, 0, 100);
  };
  CHECK(blocks(10, 64) == 10);
  CHECK(blocks(0, 64) == 1);
  CHECK(blocks(-10, -64) == 1);
  CHECK(blocks(1 << 30, 1 << 30) == 400);
}

TEST_CASE("shared memory holds the targets that still fit, in order") {
  const Signature signature{.parameters = {{.kind = Parameter::Kind::array, .rank = 2}}};
  const auto bytes = [&](std::vector<cuda::SharedTarget> targets, Slot rows, Slot columns) {
    const std::vector<Slot> arguments = {0, rows, columns, columns, 1};
    return cuda::shared_memory_bytes({.shared_targets = std::move(targets)}, signature, arguments);
  };
  CHECK(bytes({{4}, {17}}, 0, 0) == 16 + 32);
  CHECK(bytes({{20000}, {20000}, {12768}, {1}}, 0, 0) == cuda::shared_memory_limit);
  CHECK(bytes({{4, 0}}, 3, 5) == 64);
  CHECK(bytes({{4, 0}, {8}}, 8193, 1) == 16);
  CHECK(bytes({{4, 0}}, Slot{1} << 40, 0) == 0);
  CHECK(bytes({{8, 0}, {8}}, Slot{1} << 61, (Slot{1} << 32) + 1) == 16);
}
