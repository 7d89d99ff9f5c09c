#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/placement.h"
#include "testing.h"

namespace taichi_lite {
namespace {

using Sizes = std::vector<std::int64_t>;

// 6 x 8 f32s in blocks of 2 x 4, which start 100 bytes into their allocation.
Placement blocked() { return {100, {{0, 2, 3, 64}, {1, 4, 2, 32}, {0, 1, 2, 16}, {1, 1, 4, 4}}}; }

// The same layout as a C array: float[3][2][2][4].
std::int64_t blocked_offset(std::int64_t i, std::int64_t j) {
  const std::int64_t block = (i / 2 * 2) + (j / 4);
  return 100 + (4 * ((block * 8) + (i % 2 * 4) + (j % 4)));
}

// An AddressSum that spells the formula out.
struct Formula {
  static std::string index(int axis) { return axis == 0 ? "i" : "j"; }
  static std::string quotient(const std::string& cell, std::int64_t divisor) {
    return concatenate(cell, "/", divisor);
  }
  static std::string remainder(const std::string& cell, std::int64_t extent) {
    return concatenate(cell, "%", extent);
  }
  void add(const std::string& cell, std::int64_t stride) {
    text += concatenate(" + ", cell, "*", stride);
  }
  void add_bytes(std::int64_t bytes) { text += concatenate(bytes); }

  std::string text;
};

std::string formula(const Placement& placement, const Sizes& extents = {}) {
  Formula sum;
  placement.locate(sum, extents);
  return sum.text;
}

struct Component {
  int allocation = 0;
  Placement placement;
};

}  // namespace

TEST_CASE("a blocked placement gives the offsets of the equivalent C array") {
  const Sizes origin = {-3, 10};
  for (std::int64_t i = 0; i < 6; ++i) {
    for (std::int64_t j = 0; j < 8; ++j) {
      CHECK(blocked().offset_of(Sizes{i - 3, j + 10}, origin) == blocked_offset(i, j));
    }
  }
  CHECK(blocked().last_offset() == blocked_offset(5, 7));
  CHECK(blocked().element_count() == 48);
}

TEST_CASE("the formula takes no remainder that the extents make needless") {
  CHECK(formula(blocked()) == "100 + i/2%3*64 + j/4%2*32 + i%2*16 + j%4*4");
  CHECK(formula(blocked(), {6, 8}) == "100 + i/2*64 + j/4*32 + i%2*16 + j%4*4");
  CHECK(formula(Placement::strided(Sizes{6, 8}, Sizes{32, 4}), {6, 8}) == "0 + i*32 + j*4");
  CHECK(formula({12, {}}) == "12");
}

TEST_CASE("levels that follow one another in memory merge, and no others") {
  const Placement rows{8, {{0, 4, 3, 16}, {1, 1, 1, 16}, {0, 1, 4, 4}}};
  CHECK(rows.merged() == Placement{8, {{0, 1, 12, 4}}});
  CHECK(blocked().merged() == blocked());
}

TEST_CASE("an axis has a uniform stride only where its blocks leave no gaps") {
  const Placement rows{0, {{0, 4, 3, 16}, {1, 1, 1, 16}, {0, 1, 4, 4}}};
  CHECK(rows.uniform_stride(0) == std::optional<std::int64_t>(4));
  CHECK(rows.uniform_stride(1) == std::optional<std::int64_t>(0));
  CHECK_FALSE(rows.innermost_stride(1));
  CHECK_FALSE(blocked().uniform_stride(0));
  CHECK(blocked().innermost_stride(0) == std::optional<std::int64_t>(16));
  CHECK(blocked().innermost_stride(1) == std::optional<std::int64_t>(4));
}

TEST_CASE("only row-major order with no gaps is contiguous") {
  CHECK(Placement::strided(Sizes{6, 8}, Sizes{32, 4}).is_contiguous(4));
  CHECK_FALSE(Placement::strided(Sizes{6, 8}, Sizes{64, 8}).is_contiguous(4));
  CHECK_FALSE(Placement{0, {{1, 1, 8, 24}, {0, 1, 6, 4}}}.is_contiguous(4));
  CHECK_FALSE(blocked().is_contiguous(4));
}

TEST_CASE("a slice of whole blocks keeps its elements where they were") {
  Placement part = blocked();
  REQUIRE(part.block_extent(0) == 2);
  REQUIRE(part.block_extent(1) == 4);
  part.slice(0, 2, 6);
  part.slice(1, 4, 8);
  CHECK(part.element_count() == 16);
  for (std::int64_t i = 2; i < 6; ++i) {
    for (std::int64_t j = 4; j < 8; ++j) {
      CHECK(part.offset_of(Sizes{i, j}, Sizes{2, 4}) == blocked_offset(i, j));
    }
  }
}

TEST_CASE("a placement's loops copy each element of an array to its offset") {
  std::vector<std::int32_t> array(48);
  for (int k = 0; k < 48; ++k) array[k] = k;
  std::vector<std::int32_t> memory(25 + 48);
  const StridedCopy copy(4, blocked().loops_from(Sizes{32, 4}));
  copy.run(reinterpret_cast<std::byte*>(&memory[25]), reinterpret_cast<std::byte*>(array.data()), 0,
           copy.count());
  for (int k = 0; k < 48; ++k) CHECK(memory[blocked_offset(k / 8, k % 8) / 4] == k);
}

TEST_CASE("components have a spacing only if it is even, in one allocation, with the same levels") {
  using Components = std::vector<Component>;
  const std::vector<Level> levels = {{0, 1, 5, 24}};
  const Component x{0, {0, levels}};
  const Component y{0, {8, levels}};
  CHECK(component_spacing(Components{x}, 4) == std::optional<std::int64_t>(4));
  CHECK(component_spacing(Components{x, y, {0, {16, levels}}}, 4) ==
        std::optional<std::int64_t>(8));
  CHECK_FALSE(component_spacing(Components{x, y, {0, {20, levels}}}, 4));
  CHECK_FALSE(component_spacing(Components{x, {1, {8, levels}}}, 4));
  CHECK_FALSE(component_spacing(Components{x, {0, {8, {{0, 1, 5, 4}}}}}, 4));
}

TEST_CASE("a placement that does not fit its field or its allocation says why") {
  const auto defect = [](const Placement& placement, const Sizes& extents, std::int64_t bytes) {
    return std::string(placement.defect(extents, 4, bytes));
  };
  CHECK(defect(blocked(), {6, 8}, 292).empty());
  CHECK(defect({0, {{0, 1, 1, 4}}}, {0}, 0).empty());
  CHECK_THAT(defect(blocked(), {6, 8}, 291), contains("ends after"));
  CHECK_THAT(defect(blocked(), {6, 9}, 292), contains("does not match"));
  CHECK_THAT(defect(blocked(), {6}, 292), contains("impossible"));
  CHECK_THAT(defect({-4, {}}, {}, 8), contains("starts before"));
  CHECK_THAT(defect({2, {}}, {}, 8), contains("not aligned"));
  CHECK_THAT(defect({0, {{0, 1, 2, 0}}}, {2}, 8), contains("overlap"));
  const std::int64_t huge = std::numeric_limits<std::int64_t>::max() - 3;
  CHECK_THAT(defect({0, {{0, 1, 3, huge}}}, {3}, 8), contains("impossible"));
}

}  // namespace taichi_lite
