#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

bool asks_what_is_active(const Kernel& kernel, const Node& node) {
  return node.op == Op::is_active || node.op == Op::length ||
         (node.op == Op::parallel && kernel.sparse_domain(node));
}

TreeChanges::TreeChanges(const Kernel& kernel)
    : kernel_(kernel), places_(*kernel.tasks[0].graph), uses_(kernel.trees.size()) {
  if (kernel.trees.empty()) return;
  const Region& root = kernel.tasks[0].graph->root;
  number(root, nullptr);
  walk(root, [&](const Node& node) {
    if (node.op == Op::deactivate) note_deactivation(node);
  });
  walk(root, [&](const Node& node) {
    if (node.op == Op::activate || node.op == Op::append)
      note_activation(node, kernel.tree_node_of(node));
    if (!analysis::is_access(node)) return;
    for (const TreeNode holder : kernel.buffer(node.buffer()).holders) {
      uses_[holder.tree].accesses = true;
      if (node.traits().writes) note_activation(node, holder);
    }
  });
}

void TreeChanges::number(const Region& region, const Node* outermost_loop) {
  for (const Node* node : region.body) {
    places_[node] = {order_++, outermost_loop};
    const bool is_outermost =
        outermost_loop == nullptr && (node->op == Op::loop || node->op == Op::parallel);
    for (const Region& nested : node->regions) number(nested, is_outermost ? node : outermost_loop);
  }
}

void TreeChanges::note_deactivation(const Node& node) {
  const auto [tree, named] = kernel_.tree_node_of(node);
  const sparse::SparseLayout& layout = *kernel_.tree(tree).layout;
  uses_[tree].deactivates = true;
  for (int below = 0; below < std::ssize(layout.nodes()); ++below) {
    if (layout.node(below).kind != sparse::Kind::dense &&
        layout.is_at_or_below(below, layout.top_of(named))) {
      changes_.push_back({&node, {tree, below}});
    }
  }
}

void TreeChanges::note_activation(const Node& cause, TreeNode cell) {
  const Tree& tree = kernel_.tree(cell.tree);
  for (const int node : tree.layout->path_to(cell.node)) {
    if (tree.layout->node(node).kind == sparse::Kind::dense) continue;
    if (analysis::is_access(cause) && (cause.keeps_inactive || tree.kept_inactive.contains(node) ||
                                       stays_active(cause, {cell.tree, node}))) {
      continue;
    }
    uses_[cell.tree].activates = true;
    changes_.push_back({&cause, {cell.tree, node}});
  }
}

// Whether the write goes to the cell of a struct-for's own iteration, which is active in this node.
bool TreeChanges::stays_active(const Node& write, TreeNode node) const {
  const Node* loop = places_[&write].outermost_loop;
  if (loop == nullptr || loop->op != Op::parallel || deactivates(node.tree)) return false;
  const auto cells = kernel_.sparse_domain(*loop);
  if (!cells || cells->tree != node.tree) return false;
  const sparse::SparseLayout& layout = *kernel_.tree(node.tree).layout;
  const Domain& domain = kernel_.domains[loop->domain];
  const Buffer& field = kernel_.buffer(write.buffer());
  const auto has_same_axes = [&](TreeNode holder) {
    return holder.tree != node.tree ||
           std::ranges::equal(layout.node(holder.node).shape, layout.node(cells->node).shape, {},
                              &Layout::Axis::number, &Layout::Axis::number);
  };
  return layout.is_at_or_below(cells->node, node.node) && field.extents == domain.extents &&
         field.origin == domain.origin && std::ranges::all_of(field.holders, has_same_axes) &&
         std::ranges::equal(LogicalAccess(write).indices(), Parallel(*loop).indices());
}

bool TreeChanges::refills(int tree) const {
  return deactivates(tree) && (activates(tree) || use_of(tree).accesses);
}

bool TreeChanges::deactivates(const Buffer& buffer) const {
  return std::ranges::any_of(buffer.holders, [&](TreeNode each) { return deactivates(each.tree); });
}

bool TreeChanges::activates(const Buffer& buffer) const {
  return std::ranges::any_of(buffer.holders, [&](TreeNode each) { return activates(each.tree); });
}

TreeNode TreeChanges::asked_by(const Node& asker) const {
  const auto domain = asker.op == Op::parallel ? kernel_.sparse_domain(asker) : std::nullopt;
  return domain ? *domain : kernel_.tree_node_of(asker);
}

bool TreeChanges::may_follow(const Node& later, const Node& earlier) const {
  const Place& first = places_[&earlier];
  const Place& second = places_[&later];
  return first.order < second.order ||
         (first.outermost_loop != nullptr && first.outermost_loop == second.outermost_loop);
}

const Node* TreeChanges::find_change(TreeNode cell,
                                     const std::function<bool(const Node&)>& test) const {
  cell.node = kernel_.tree(cell.tree).layout->nearest_sparse(cell.node);
  const auto found = std::ranges::find_if(
      changes_, [&](const Change& change) { return change.node == cell && test(*change.cause); });
  return found == changes_.end() ? nullptr : found->cause;
}

const Node* TreeChanges::change_after(const Node& asker) const {
  return find_change(asked_by(asker), [&](const Node& cause) { return may_follow(cause, asker); });
}

const Node* TreeChanges::change_in(const Node& loop, const Node& asker) const {
  return find_change(asked_by(asker),
                     [&](const Node& cause) { return places_[&cause].outermost_loop == &loop; });
}

const Node* TreeChanges::deactivation_after(const Node& access) const {
  const auto deactivates_later = [&](const Node& cause) {
    return cause.op == Op::deactivate && may_follow(cause, access);
  };
  for (const TreeNode holder : kernel_.buffer(access.buffer()).holders) {
    if (const Node* found = find_change(holder, deactivates_later)) return found;
  }
  return nullptr;
}

bool TreeChanges::may_drop(const Node& write) const {
  const Node* loop = places_[&write].outermost_loop;
  // A struct-for's write to its own cell does not activate that again.
  const auto deactivates_in_loop = [&](const Change& change) {
    return change.cause->op == Op::deactivate && places_[change.cause].outermost_loop == loop;
  };
  const Buffer& buffer = kernel_.buffer(write.buffer());
  const bool is_in_struct_for = loop != nullptr && asks_what_is_active(kernel_, *loop);
  if (is_in_struct_for && deactivates(buffer) && std::ranges::any_of(changes_, deactivates_in_loop))
    return true;
  return std::ranges::any_of(buffer.holders, [&](TreeNode holder) {
    const Tree& tree = kernel_.tree(holder.tree);
    return std::ranges::any_of(tree.kept_inactive, [&](int kept) {
      return tree.layout->is_at_or_below(holder.node, kept);
    });
  });
}

}  // namespace taichi_lite::passes::autodiff
