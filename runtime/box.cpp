#include "taichi_lite/runtime/box.h"

#include <algorithm>
#include <numeric>

namespace taichi_lite {
namespace {

constexpr std::size_t most_boxes = 32;

bool overlap(const Box& first, const Box& second) {
  return std::ranges::equal(first, second, [](const auto& a, const auto& b) {
    return std::max(a.first, b.first) < std::min(a.second, b.second);
  });
}

bool contains(const Box& outer, const Box& inner) {
  return std::ranges::equal(outer, inner, [](const auto& a, const auto& b) {
    return a.first <= b.first && b.second <= a.second;
  });
}

// Whether their hull holds nothing but them.
bool can_join(const Box& first, const Box& second) {
  int differences = 0;
  bool touch = true;
  for (std::size_t axis = 0; axis < first.size(); ++axis) {
    differences += first[axis] == second[axis] ? 0 : 1;
    touch = touch && first[axis].first <= second[axis].second &&
            second[axis].first <= first[axis].second;
  }
  return (differences <= 1 && touch) || contains(first, second) || contains(second, first);
}

// Appends the parts of `box` that lie outside `hole`, and gives the part within.
Box cut(Box box, const Box& hole, std::vector<Box>& outside) {
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const auto [first, end] = hole[axis];
    if (box[axis].first < first) {
      outside.emplace_back(box)[axis].second = first;
      box[axis].first = first;
    }
    if (box[axis].second > end) {
      outside.emplace_back(box)[axis].first = end;
      box[axis].second = end;
    }
  }
  return box;
}

}  // namespace

bool is_empty(const Box& box) {
  return std::ranges::any_of(box, [](const auto& axis) { return axis.first >= axis.second; });
}

Box hull(Box first, const Box& second) {
  for (std::size_t axis = 0; axis < first.size(); ++axis) {
    first[axis] = {std::min(first[axis].first, second[axis].first),
                   std::max(first[axis].second, second[axis].second)};
  }
  return first;
}

void BoxSet::add(Box box) {
  if (is_empty(box)) return;
  while (true) {
    const auto partner =
        std::ranges::find_if(boxes_, [&](const Box& b) { return can_join(b, box); });
    if (partner == boxes_.end()) break;
    box = hull(std::move(box), *partner);
    boxes_.erase(partner);
  }
  boxes_.push_back(std::move(box));
  limit_count();
}

std::optional<Box> BoxSet::take(const Box& box) {
  const auto hit = std::ranges::partition(boxes_, [&](const Box& b) { return !overlap(b, box); });
  if (hit.empty()) return std::nullopt;
  const std::vector<Box> members(hit.begin(), hit.end());
  boxes_.erase(hit.begin(), hit.end());
  std::optional<Box> taken;
  for (const Box& member : members) {
    const Box within = cut(member, box, boxes_);
    taken = hull(taken.value_or(within), within);
  }
  limit_count();
  return taken;
}

void BoxSet::limit_count() {
  if (boxes_.size() <= most_boxes) return;
  boxes_ = {std::accumulate(boxes_.begin(), boxes_.end(), boxes_.front(), hull)};
}

}  // namespace taichi_lite
