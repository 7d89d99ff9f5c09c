#include "taichi_lite/codegen/aot/saved_trees.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::aot {
namespace {

using sparse::ColumnScalar;
using sparse::SparseLayout;

std::shared_ptr<sparse::Tree> tree_at(int parameter, const KernelSource& source) {
  const auto given = std::ranges::find_if(
      source.memory, [&](const auto& each) { return each.first == parameter && each.second; });
  if (given == source.memory.end() || given->second->bytes() != 0) {
    throw Error(ErrorKind::argument,
                concatenate("parameter ", parameter, " of the kernel ",
                            source.traced.signature.name, " needs the handle of a sparse tree"));
  }
  return sparse::Tree::of_handle(reinterpret_cast<Slot>(given->second->address()))
      .shared_from_this();
}

// The sparse nodes at and above this one, less the pointers within a dynamic node.
std::vector<int> sparse_path(const SparseLayout& layout, int node) {
  std::vector<int> path;
  for (node = layout.nearest_sparse(node); node != sparse::none;
       node = layout.nearest_sparse(layout.node(layout.top_of(node)).parent)) {
    path.push_back(node);
  }
  return path;
}

ColumnScalar scalar_of(const FieldView& field, std::size_t component) {
  return {field.sparse[component].column, field.components[component].placement.offset,
          field.packed ? field.packed->components[component].words.dtype : field.dtype};
}

}  // namespace

void SavedTrees::Entry::note_activation(const ir::Tree& tree_in_kernel, int node) {
  for (const int each : sparse_path(*layout, node)) {
    if (!tree_in_kernel.kept_inactive.contains(each)) activated.insert(each);
  }
}

std::map<int, std::vector<ColumnScalar>> SavedTrees::Entry::kept() const {
  std::map<int, std::vector<ColumnScalar>> nodes;
  const auto keep_path_to = [&](int node) {
    for (const int each : sparse_path(*layout, node)) nodes.try_emplace(each);
  };
  for (const auto& [scalar, use] : uses) {
    if (use.kept() == 0) continue;
    const int holder = layout->column(scalar.column).node;
    nodes[holder].push_back(scalar);
    keep_path_to(holder);
  }
  for (const int node : asked) {
    if (!activated.contains(node)) keep_path_to(node);
  }
  return nodes;
}

int SavedTrees::number_of(const std::shared_ptr<sparse::Tree>& tree,
                          const std::shared_ptr<const SparseLayout>& layout) {
  auto found =
      std::ranges::find_if(entries_, [&](const Entry& each) { return each.tree.lock() == tree; });
  if (found == entries_.end()) found = entries_.insert(found, {.tree = tree, .layout = layout});
  if (layout->columns().size() > found->layout->columns().size()) found->layout = layout;
  return static_cast<int>(found - entries_.begin());
}

SavedTrees::Entry& SavedTrees::entry_of(const std::vector<KernelRecord::Tree>& trees,
                                        int tree_in_kernel) {
  return entries_[static_cast<std::size_t>(trees[static_cast<std::size_t>(tree_in_kernel)].tree)];
}

void SavedTrees::note_fields(const ir::Kernel& traced,
                             const std::vector<KernelRecord::Tree>& trees) {
  const auto uses = find_bit_uses(traced);
  for (int number = 0; number < std::ssize(traced.buffers); ++number) {
    const ir::Buffer& buffer = traced.buffer(number);
    for (std::size_t k = 0; !buffer.packed && k < buffer.holders.size(); ++k) {
      const auto [tree, holder] = buffer.holders[k];
      const auto& [parameter, placement] = buffer.components[k];
      const int column = parameter - traced.tree(tree).parameter_of(0);
      const ColumnScalar scalar{column, placement.offset, buffer.dtype};
      Entry& entry = entry_of(trees, tree);
      entry.needed_columns = std::max(entry.needed_columns, column + 1);
      entry.uses[scalar].add(uses.at({number, k}));
      if (uses.at({number, k}).written != 0) entry.note_activation(traced.tree(tree), holder);
    }
  }
}

void SavedTrees::note_nodes(const ir::Kernel& traced,
                            const std::vector<KernelRecord::Tree>& trees) {
  for (const ir::Domain& domain : traced.domains) {
    if (!domain.sparse) continue;
    Entry& entry = entry_of(trees, domain.sparse->tree);
    const int node = entry.layout->nearest_sparse(domain.sparse->node);
    if (node != sparse::none) entry.asked.insert(node);
  }
  for (const ir::Task& task : traced.tasks) {
    walk(task.graph->root, [&](const ir::Node& op) {
      if (!analysis::is_tree_op(op)) return;
      const auto [tree, node] = traced.tree_node_of(op);
      Entry& entry = entry_of(trees, tree);
      if (op.op == ir::Op::deactivate) {
        const auto known = static_cast<int>(traced.tree(tree).layout->columns().size());
        entry.zeroed_columns = std::min(entry.zeroed_columns, known);
      } else if (op.op == ir::Op::activate || op.op == ir::Op::append) {
        entry.note_activation({}, node);
      } else {
        entry.asked.insert(node);
      }
    });
  }
}

void SavedTrees::check_columns() const {
  for (const Entry& entry : entries_) {
    if (entry.needed_columns <= entry.zeroed_columns) continue;
    throw Error(ErrorKind::argument,
                "a sparse tree has gained a gradient or a dual since a kernel that deactivates its "
                "cells was added to this module; place those first, as ti.root.lazy_grad() does");
  }
}

std::vector<KernelRecord::Tree> SavedTrees::add_kernel(const ir::Kernel& traced,
                                                       const KernelSource& source) {
  std::vector<KernelRecord::Tree> trees;
  trees.reserve(traced.trees.size());
  for (const ir::Tree& tree : traced.trees) {
    trees.push_back({number_of(tree_at(tree.parameter, source), tree.layout), tree.parameter,
                     static_cast<int>(tree.layout->columns().size())});
  }
  note_fields(traced, trees);
  note_nodes(traced, trees);
  for (const FieldView& field : source.looped) {
    for (std::size_t k = 0; k < field.sparse.size(); ++k) {
      const auto& tree = field.sparse[k].tree;
      const int number = number_of(tree, tree->shared_layout());
      const Bits bits = field.packed ? bits_of(field.packed->components[k].packing) : ~Bits{0};
      entries_[static_cast<std::size_t>(number)].uses[scalar_of(field, k)].add({.used = bits});
    }
  }
  check_columns();
  for (Entry& entry : entries_)
    entry.kept_alive = entry.kept().empty() ? nullptr : entry.tree.lock();
  return trees;
}

std::vector<FieldRecord::SparseComponent> SavedTrees::add_field(const FieldView& field) {
  std::vector<FieldRecord::SparseComponent> components;
  for (const auto& [tree, column] : field.sparse) {
    const int number = number_of(tree, tree->shared_layout());
    int& needed = entries_[static_cast<std::size_t>(number)].needed_columns;
    needed = std::max(needed, column + 1);
    components.push_back({number, column, scalar_of(field, components.size()).offset});
  }
  check_columns();
  return components;
}

std::vector<TreeRecord> SavedTrees::read(const FileSink& add_file) const {
  std::vector<TreeRecord> records;
  for (const Entry& entry : entries_) {
    TreeRecord& record = records.emplace_back(record_of(*entry.layout));
    for (auto& [node, scalars] : entry.kept()) {
      std::vector<Bits> masks;
      for (const ColumnScalar& scalar : scalars) masks.push_back(entry.uses.at(scalar).kept());
      std::string bytes = sparse::store_cells(*entry.kept_alive, node, scalars, masks);
      if (bytes.empty()) continue;
      record.contents.push_back({node, std::move(scalars), add_file(std::move(bytes))});
    }
  }
  return records;
}

}  // namespace taichi_lite::aot
