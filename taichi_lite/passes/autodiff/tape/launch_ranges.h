// Bounds a kernel's integers for one launch, before that runs.
//
//   def step(t: int):                    in step(7):
//       for i in range(n):                 i is in [0, n - 1]
//           x[t + 1, i] = ...              t + 1 is in [8, 8]
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "taichi_lite/passes/autodiff/tape/access_order.h"

namespace taichi_lite::passes::autodiff {

// What is known of a launch beforehand.
struct LaunchInputs {
  std::span<const Slot> arguments;
  // Gives a number from a field or an array, or nothing. The address starts with the component.
  std::function<std::optional<double>(int buffer, const std::vector<std::int64_t>& address)> read;
};

// Both ends are included. Doubles hold every index exactly, and their products cannot overflow.
// A float that may be anything, NaN too, has infinite ends.
struct Range {
  double low = 0;
  double high = 0;

  [[nodiscard]] bool is_exact() const { return low == high; }
};

class LaunchRanges {
 public:
  LaunchRanges(const ir::Kernel& kernel, const AccessOrder& order, const ir::Values& values);

  // The range of each of those values.
  [[nodiscard]] std::vector<Range> evaluate(const LaunchInputs& inputs) const;

 private:
  class Planner;

  enum class Rule : std::uint8_t {
    unknown,
    leaf,
    arithmetic,
    load,     // of an element that the launch has not changed by then
    between,  // it lies within the ranges of the operands, or between them
    index,    // from the first operand up to, but not including, the second
  };
  struct Step {
    ir::Value value;
    Rule rule = Rule::unknown;
    std::vector<std::size_t> operands = {};
  };

  std::shared_ptr<const ir::Graph> graph_;
  std::vector<Step> steps_;
  std::vector<std::size_t> outputs_;
};

}  // namespace taichi_lite::passes::autodiff
