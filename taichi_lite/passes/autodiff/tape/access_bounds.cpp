#include "taichi_lite/passes/autodiff/tape/access_bounds.h"

#include <algorithm>
#include <map>
#include <set>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

AccessBounds::AccessBounds(const Kernel& kernel, const AccessOrder& order, const Values& accesses)
    : ranges_(kernel, order, list_indices(kernel, accesses)) {}

Values AccessBounds::list_indices(const Kernel& kernel, const Values& accesses) {
  std::map<int, Values> by_buffer;
  for (const Value access : accesses) by_buffer[access->buffer()].push_back(access);
  Values indices;
  for (const auto& [number, own] : by_buffer) {
    const Buffer& buffer = kernel.buffer(number);
    if (analysis::is_internal(buffer)) continue;
    Target& target = targets_.emplace_back(number, std::vector<Axis>());
    for (int k = 0; k < buffer.rank; ++k) {
      Axis axis = buffer.kind == Buffer::Kind::field
                      ? Axis{buffer.origin[k], buffer.extents[k]}
                      : Axis{.extent_slot = kernel.parameter(buffer.parameter).extent_slot(k)};
      std::set<Value> seen;
      for (const Value access : own) {
        const Value index = LogicalAccess(*access).index(k);
        if (seen.insert(index).second) indices.push_back(index);
      }
      axis.indices = seen.size();
      target.axes.push_back(axis);
    }
  }
  return indices;
}

std::vector<int> AccessBounds::buffers() const {
  std::vector<int> numbers;
  numbers.reserve(targets_.size());
  for (const Target& target : targets_) numbers.push_back(target.buffer);
  return numbers;
}

std::vector<std::pair<int, Box>> AccessBounds::evaluate(const LaunchInputs& inputs) const {
  const std::vector<Range> ranges = ranges_.evaluate(inputs);
  auto next = ranges.begin();
  std::vector<std::pair<int, Box>> boxes;
  boxes.reserve(targets_.size());
  for (const Target& target : targets_) {
    Box box;
    for (const Axis& axis : target.axes) {
      const auto first = static_cast<double>(axis.origin);
      const double end =
          first + (axis.extent_slot < 0 ? static_cast<double>(axis.extent)
                                        : static_cast<double>(inputs.arguments[axis.extent_slot]));
      double low = end;
      double high = first;
      for (std::size_t k = 0; k < axis.indices; ++k, ++next) {
        low = std::min(low, std::max(next->low, first));
        high = std::max(high, std::min(next->high + 1, end));
      }
      box.emplace_back(static_cast<std::int64_t>(low), static_cast<std::int64_t>(high));
    }
    if (!is_empty(box)) boxes.emplace_back(target.buffer, std::move(box));
  }
  return boxes;
}

}  // namespace taichi_lite::passes::autodiff
