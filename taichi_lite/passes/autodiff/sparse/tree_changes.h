// Where a kernel may change which cells of its sparse trees are active. A backward pass runs after
// all of those changes, so it cannot ask again what the kernel asked before them:
//
//   for i in x:             the backward loop would also visit the cells that this one activates
//       x[i + 1] += w[i]
#pragma once

#include <functional>
#include <vector>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// Whether the node's value, or the set of a loop's iterations, depends on what is active.
bool asks_what_is_active(const ir::Kernel& kernel, const ir::Node& node);

class TreeChanges {
 public:
  // The kernel is one task still, and its variables are promoted.
  explicit TreeChanges(const ir::Kernel& kernel);

  [[nodiscard]] bool activates(int tree) const { return use_of(tree).activates; }
  [[nodiscard]] bool deactivates(int tree) const { return use_of(tree).deactivates; }
  // Whether it deactivates cells of the tree, and also activates some or accesses a field there.
  // What is active before and after the launch then does not tell which derivatives it has ended.
  [[nodiscard]] bool refills(int tree) const;
  // These two are true if the above hold for a tree in which the buffer has a scalar.
  [[nodiscard]] bool deactivates(const ir::Buffer& buffer) const;
  [[nodiscard]] bool activates(const ir::Buffer& buffer) const;

  // The cells that a node which `asks_what_is_active` is about.
  [[nodiscard]] ir::TreeNode asked_by(const ir::Node& asker) const;
  // A change that may come during or after such a node, and alter the answer.
  [[nodiscard]] const ir::Node* change_after(const ir::Node& asker) const;
  // The same, among those within an outermost loop.
  [[nodiscard]] const ir::Node* change_in(const ir::Node& loop, const ir::Node& asker) const;
  // A deactivation that may come after the access and zero its element.
  [[nodiscard]] const ir::Node* deactivation_after(const ir::Node& access) const;
  // Whether a write may meet an inactive cell and be dropped.
  [[nodiscard]] bool may_drop(const ir::Node& write) const;

 private:
  struct Use {
    bool activates = false;
    bool deactivates = false;
    bool accesses = false;
  };
  struct Change {
    const ir::Node* cause;
    ir::TreeNode node;  // a sparse one
  };
  struct Place {
    int order = 0;
    const ir::Node* outermost_loop = nullptr;
  };

  [[nodiscard]] const Use& use_of(int tree) const { return uses_[static_cast<std::size_t>(tree)]; }
  void number(const ir::Region& region, const ir::Node* outermost_loop);
  void note_deactivation(const ir::Node& node);
  void note_activation(const ir::Node& cause, ir::TreeNode cell);
  [[nodiscard]] bool stays_active(const ir::Node& write, ir::TreeNode node) const;
  [[nodiscard]] bool may_follow(const ir::Node& later, const ir::Node& earlier) const;
  [[nodiscard]] const ir::Node* find_change(ir::TreeNode cell,
                                            const std::function<bool(const ir::Node&)>& test) const;

  const ir::Kernel& kernel_;
  ir::NodeMap<Place> places_;
  std::vector<Use> uses_;
  std::vector<Change> changes_;
  int order_ = 0;
};

}  // namespace taichi_lite::passes::autodiff
