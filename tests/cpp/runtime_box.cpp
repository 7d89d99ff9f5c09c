#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/box.h"
#include "testing.h"

namespace taichi_lite {
namespace {

using Points = std::set<std::pair<std::int64_t, std::int64_t>>;

Points points_of(const std::vector<Box>& boxes) {
  Points points;
  for (const Box& box : boxes) {
    for (std::int64_t i = box[0].first; i < box[0].second; ++i) {
      for (std::int64_t j = box[1].first; j < box[1].second; ++j) points.emplace(i, j);
    }
  }
  return points;
}

Box random_box(std::mt19937& random) {
  Box box(2);
  for (auto& [first, end] : box) {
    first = std::uniform_int_distribution(-4, 20)(random);
    end = first + std::uniform_int_distribution(1, 4)(random);
  }
  return box;
}

TEST_CASE("A box set never forgets an element that has not been taken") {
  std::mt19937 random(GENERATE(range(0U, 10U)));
  BoxSet set;
  Points members;
  for (int step = 0; step < 200; ++step) {
    const Box box = random_box(random);
    if (step % 3 != 2) {
      set.add(box);
      members.merge(points_of({box}));
      continue;
    }
    const std::optional<Box> taken = set.take(box);
    const Points given = taken ? points_of({*taken}) : Points();
    for (const auto& point : points_of({box})) {
      if (members.erase(point) != 0) REQUIRE(given.contains(point));
    }
    REQUIRE(std::ranges::includes(points_of(set.boxes()), members));
  }
}

TEST_CASE("Successive rows of a box set become one box") {
  BoxSet set;
  for (std::int64_t row = 0; row < 100; ++row) set.add({{row, row + 1}, {0, 8}});
  REQUIRE(set.boxes() == std::vector<Box>{{{0, 100}, {0, 8}}});
  REQUIRE_FALSE(set.take({{100, 101}, {0, 8}}).has_value());
}

}  // namespace
}  // namespace taichi_lite
