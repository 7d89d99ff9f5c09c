// Which of a parallel loop's iterations come to the element that an access names.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/flat_index.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// In `for i, j in a`, the element `a[i, j]` is the iteration's own, `total[i]` is plainly shared,
// and `bins[a[i, j]]` is neither: only the data can tell.
class Reach {
 public:
  Reach(const ir::Kernel& kernel, const ir::Graph& graph, Variant variant);

  [[nodiscard]] const Accesses& accesses() const { return accesses_; }

  // The component and the indices, as values that are identical if they are known to be equal.
  [[nodiscard]] ir::Values address(const ir::Node& access) const;

  // Whether two values are known to be equal, as two loads of `x[i]` with no store between are.
  [[nodiscard]] bool are_equal(ir::Value left, ir::Value right) const {
    return first_equal(left) == first_equal(right);
  }

  // Whether no two iterations name the same element in these accesses, given valid indices.
  [[nodiscard]] bool are_own(const ir::Values& accesses) const;
  // Whether the address ignores one of the loop's axes or, as `i // 2` does, a part of one, and no
  // test such as `i == 0` makes up for that.
  [[nodiscard]] bool is_plainly_shared(const ir::Node& access) const;
  // Whether the value is an inner loop's doing, and the same in every iteration.
  [[nodiscard]] bool is_inner_index(ir::Value value) const {
    return axes_[value] == 0 && counted_[value];
  }
  // Whether the index's range leaves the constant out.
  [[nodiscard]] bool excludes(ir::Value index, ir::Value constant) const;

  // Whether one iteration's two accesses to a buffer are a nonzero constant apart on some axis.
  [[nodiscard]] bool are_apart(const ir::Node& first, const ir::Node& second) const;

  // Whether no other access of the iteration, and no other run of this one, names its element.
  [[nodiscard]] bool is_only_update(const ir::Node& access) const;

 private:
  using Axes = std::uint64_t;  // a bit for each axis of the loop

  // What equations say about the axes: `i == 0` fixes one, and `i == j` only ties two together.
  struct Guard {
    Axes fixed = 0;
    Axes tied = 0;

    Guard operator|(Guard other) const { return {fixed | other.fixed, tied | other.tied}; }
  };

  struct Condition {
    Guard if_true;
    Guard if_false;
  };

  void number_values();
  [[nodiscard]] ir::Value first_equal(ir::Value value) const {
    return same_[value] != nullptr ? same_[value] : value;
  }
  void find_axes(const ir::Region& region);
  void find_axes_of_loop(const ir::Node& loop);
  [[nodiscard]] Axes axes_of(std::span<const ir::Value> values) const;
  [[nodiscard]] Condition meaning_of(const ir::Node& condition) const;
  void find_guards(const ir::Region& region, Guard guard, const ir::Node* inner_loop);
  [[nodiscard]] bool is_invariant(ir::Value value) const {
    return axes_[value] == 0 && !counted_[value];
  }
  [[nodiscard]] bool tell_iterations_apart(const ir::Values& accesses) const;
  [[nodiscard]] bool is_coarse(ir::Value index) const;
  [[nodiscard]] bool moves_on(const ir::Node& access) const;

  const ir::Node& loop_;
  Accesses accesses_;
  Axes all_axes_ = 0;
  ir::NodeMap<ir::Value> same_;  // an equal value that comes earlier, or null
  ir::NodeMap<Axes> axes_;       // that a value may depend on
  ir::NodeMap<bool> counted_;    // whether it may differ between the trips of an inner loop
  ir::NodeMap<Condition> conditions_;
  ir::NodeMap<Guard> guards_;                // of the branches around a node
  ir::NodeMap<const ir::Node*> inner_loop_;  // the nearest around a node
  std::map<ir::Value, ir::Bounds> ranges_;
  std::set<ir::Value> dividends_;  // of which the loop takes a remainder
};

}  // namespace taichi_lite::analysis
