#include "taichi_lite/dsl/tree.h"

#include "taichi_lite/dsl/tree_storage.h"

namespace taichi_lite::dsl::detail {
namespace {

using Description = TreeStorage::Description;

// Gives the errors of `work` the user's line.
auto located(Where where, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw placed(error, location_of(where));
  }
}

// A loop counts up to the index after the last.
void require_indices_fit(DType index, std::int64_t first, std::int64_t extent) {
  std::int64_t end = 0;
  if (__builtin_add_overflow(first, extent, &end)) {
    throw Error(ErrorKind::argument, "a field's last index does not fit in 64 bits");
  }
  if (index == DType::i64 ||
      (std::in_range<std::int32_t>(first) && std::in_range<std::int32_t>(end) &&
       std::in_range<std::int32_t>(extent))) {
    return;
  }
  throw Error(ErrorKind::argument, concatenate("the indices from ", first, " to ", end,
                                               " need a Tree whose index type is int64_t"));
}

NodeHandle add_node(const NodeHandle& parent, std::span<const std::int64_t> sizes, Where where,
                    const std::function<Layout::NodeId(Layout&)>& add) {
  NodeHandle child{parent.tree};
  located(where, [&] {
    if (std::ranges::min(sizes) <= 0) {
      throw Error(ErrorKind::argument, "every extent of a node must be positive");
    }
    parent.tree->describe([&](Description& tree) {
      child.id = add(tree.layout);
      child.extents = tree.layout.extents(child.id);
      child.is_sparse = tree.layout.is_sparse(child.id);
      for (const std::int64_t extent : child.extents) {
        require_indices_fit(parent.tree->index(), 0, extent);
      }
    });
  });
  return child;
}

}  // namespace

NodeHandle NodeHandle::make_root(std::shared_ptr<Device> device, DType index, Where where) {
  if (!device) throw error_at(ErrorKind::argument, "a tree needs a device", where);
  return {std::make_shared<TreeStorage>(std::move(device), index)};
}

NodeHandle NodeHandle::add_grid(Layout::Kind kind, std::span<const std::int64_t> sizes,
                                Where where) const {
  std::vector<Layout::Axis> axes;
  axes.reserve(sizes.size());
  for (const std::int64_t size : sizes) axes.push_back({static_cast<int>(axes.size()), size});
  return add_node(*this, sizes, where, [&](Layout& layout) {
    if (kind == Layout::Kind::pointer) return layout.add_pointer(id, axes);
    if (kind == Layout::Kind::bitmasked) return layout.add_bitmasked(id, axes);
    return layout.add_dense(id, axes);
  });
}

NodeHandle NodeHandle::add_list(std::int64_t max_length, std::int64_t chunk_size,
                                Where where) const {
  return add_node(*this, {&max_length, 1}, where, [&](Layout& layout) {
    return layout.add_dynamic(id, {static_cast<int>(extents.size()), max_length}, chunk_size);
  });
}

FieldHandle NodeHandle::place(std::string name, Form element, std::span<const std::int64_t> offset,
                              Where where) const {
  FieldHandle field{*this, {std::move(name), element, {offset.begin(), offset.end()}}};
  located(where, [&] {
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      require_indices_fit(tree->index(), offset[axis], extents[axis]);
    }
    tree->describe([&](Description& described) {
      field.placed.first_leaf = described.layout.size();
      for (int k = 0; k < element.shape.count(); ++k) described.layout.add_leaf(id, element.dtype);
      described.fields[id].push_back(field.placed);
    });
  });
  return field;
}

void NodeHandle::deactivate_all() const {
  const TreeStorage::Allocated* const memory = tree->if_allocated();
  if (memory == nullptr || !memory->sparse) return;
  memory->sparse->deactivate_all(memory->sparse->layout().node_of(id));
}

FieldView FieldHandle::view(Where where) const {
  const auto& memory = *located(where, [&] { return &node.tree->allocated(); });
  FieldView whole{node.tree->device(), placed.element.dtype, placed.element.shape, node.extents,
                  placed.origin};
  for (int k = 0; k < whole.element.count(); ++k) {
    const Layout::NodeId leaf = placed.first_leaf + k;
    if (!node.is_sparse) {
      whole.components.push_back({memory.dense, memory.layout.placement(leaf)});
      continue;
    }
    const sparse::SparseLayout& layout = memory.sparse->layout();
    const int column = layout.column_of_leaf(leaf);
    whole.components.push_back(
        {{memory.sparse, &memory.sparse->column(column)}, layout.placement_of_leaf(leaf)});
    whole.sparse.push_back({memory.sparse, column});
  }
  return whole;
}

FieldView FieldHandle::view_to_copy(Where where) const {
  std::int64_t bytes = std::int64_t{placed.element.shape.count()} * byte_size(placed.element.dtype);
  for (const std::int64_t extent : node.extents) {
    if (!__builtin_mul_overflow(bytes, extent, &bytes)) continue;
    throw error_at(ErrorKind::out_of_memory,
                   concatenate("no memory can hold every cell of the field '", placed.name,
                               "'; read and write single ones, or loop over it in a kernel"),
                   where);
  }
  return view(where);
}

Constant FieldHandle::read(std::span<const std::int64_t> indices, Where where) const {
  const FieldView whole = view(where);
  std::vector<Bits> entries;
  entries.reserve(whole.components.size());
  for (int k = 0; k < whole.element.count(); ++k) {
    entries.push_back(located(where, [&] { return whole.read(indices, k); }));
  }
  return {whole.dtype, whole.element, std::move(entries)};
}

void FieldHandle::write(std::span<const std::int64_t> indices, const Constant& value,
                        Where where) const {
  const FieldView whole = view(where);
  for (int k = 0; const Bits entry : value.entries()) {
    located(where, [&] { whole.write(indices, k++, entry); });
  }
}

}  // namespace taichi_lite::dsl::detail
