// Which writes of a launch may come before or after an access, at the same element.
#pragma once

#include <vector>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"

namespace taichi_lite::passes::autodiff {

// In doubt, it takes two accesses to meet. `x[t, i]` and `x[t + 1, j]` do not, if `t` stays the
// same throughout the launch.
class AccessOrder {
 public:
  // The kernel is one task still, and its variables are promoted.
  AccessOrder(const ir::Kernel& kernel, Variant variant);

  [[nodiscard]] bool may_meet(const ir::Node& first, const ir::Node& second) const;
  // These include the access itself, if it is a write in a loop.
  [[nodiscard]] ir::Values writes_before(const ir::Node& access) const;
  [[nodiscard]] ir::Values writes_after(const ir::Node& access) const;

  // Whether the launch may deactivate cells of the buffer's tree, which is no write of those above.
  [[nodiscard]] bool is_deactivated(int buffer) const {
    return changes_.deactivates(kernel_.buffer(buffer));
  }

  // The node of the root region that holds this one, or is this one.
  [[nodiscard]] const ir::Node* statement_of(const ir::Node& node) const {
    return places_[&node].statement;
  }
  [[nodiscard]] int loops_around(const ir::Node& node) const { return places_[&node].depth; }
  // Whether the root region has the value, or can compute it by arithmetic alone.
  [[nodiscard]] bool is_known_at_root(ir::Value value) const;

 private:
  struct Place {
    int order = 0;
    int depth = 0;
    const ir::Node* statement = nullptr;
    const ir::Node* outermost_loop = nullptr;
    bool is_known_at_root = false;
    bool is_invariant = false;                  // it has one value in a launch
    std::vector<analysis::LinearForm> address;  // of an access
  };

  void survey(const ir::Region& region, const Place& outer);
  [[nodiscard]] bool is_invariant(ir::Value value) const;
  [[nodiscard]] bool may_precede(const ir::Node& first, const ir::Node& second) const;

  const ir::Kernel& kernel_;
  Variant variant_;
  TreeChanges changes_;
  ir::NodeMap<Place> places_;
  ir::Values writes_;
  int order_ = 0;
};

}  // namespace taichi_lite::passes::autodiff
