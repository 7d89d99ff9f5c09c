#include "taichi_lite/passes/sparse/lowered_fields.h"

#include <algorithm>
#include <tuple>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::passes {

using namespace ir;

LoweredFields::LoweredFields(const Kernel& kernel, const Task& task,
                             std::vector<TreeColumns*> trees,
                             const std::set<int>& exclusive_columns)
    : kernel_(kernel), trees_(std::move(trees)) {
  std::set<int> accessed;
  walk(task.graph->root, [&](const Node& node) {
    if (analysis::is_access(node) && kernel.buffer(node.buffer()).is_sparse())
      accessed.insert(node.buffer());
  });
  for (const int column : exclusive_columns) join_exclusive(accessed, column);
  join_copied(task.copied);
}

// A tree's columns follow its handle among the parameters.
int LoweredFields::tree_of(int parameter) const {
  const auto comes_before = [&](const Tree& tree) { return tree.parameter < parameter; };
  return static_cast<int>(std::ranges::count_if(kernel_.trees, comes_before)) - 1;
}

void LoweredFields::add(const std::vector<int>& fields, int tree, std::optional<int> stored_with,
                        bool is_exclusive) {
  const int buffer = trees_[static_cast<std::size_t>(tree)]->add_fields(fields, stored_with);
  int first = 0;
  for (const int field : fields) {
    fields_[{field, tree}] = {buffer, first, is_exclusive};
    first += kernel_.buffer(field).element.count();
  }
}

LoweredField LoweredFields::of(int field, int tree) {
  if (!fields_.contains({field, tree})) add({field}, tree, std::nullopt, false);
  return fields_.at({field, tree});
}

// A write to such a column may put back what it has read of the other fields there, so all of them
// are one storage.
void LoweredFields::join_exclusive(const std::set<int>& accessed, int column) {
  std::map<DType, std::vector<int>> by_type;
  for (const int field : accessed) {
    const Buffer& buffer = kernel_.buffer(field);
    const auto inside =
        std::ranges::count(buffer.components, column, &Buffer::Component::parameter);
    if (inside == 0) continue;
    // A u1 does not keep the bits of a byte that is not its own.
    if (inside != std::ssize(buffer.components) || buffer.dtype == DType::u1) return;
    by_type[buffer.dtype].push_back(field);
  }
  const int tree = tree_of(column);
  std::optional<int> first;
  for (const auto& [type, fields] : by_type) {
    add(fields, tree, first, true);
    first = first.value_or(of(fields.front(), tree).buffer);
  }
}

void LoweredFields::join_copied(const std::vector<CopiedTarget>& targets) {
  const auto tree_of_target = [&](const CopiedTarget& target) {
    const std::vector<Parameter>& all = kernel_.signature.parameters;
    return tree_of(
        static_cast<int>(std::ranges::find(all, target.slot, &Parameter::slot) - all.begin()));
  };
  std::map<std::tuple<int, int, DType, Reduction>, std::vector<int>> alike;
  for (const CopiedTarget& target : targets) {
    const Buffer& buffer = kernel_.buffer(target.buffer);
    if (buffer.is_sparse() &&
        std::ranges::count(targets, target.buffer, &CopiedTarget::buffer) == 1) {
      alike[{tree_of_target(target), target.slot, buffer.dtype, target.reduction}].push_back(
          target.buffer);
    }
  }
  for (const auto& [kind, fields] : alike) add(fields, std::get<0>(kind), std::nullopt, false);
  for (CopiedTarget target : targets) {
    if (kernel_.buffer(target.buffer).is_sparse())
      target.buffer = of(target.buffer, tree_of_target(target)).buffer;
    const auto same = std::ranges::find_if(copied_, [&](const CopiedTarget& other) {
      return other.buffer == target.buffer && other.slot == target.slot;
    });
    if (same == copied_.end()) {
      copied_.push_back(target);
    } else {
      same->updates += target.updates;
    }
  }
}

}  // namespace taichi_lite::passes
