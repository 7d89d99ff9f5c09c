#include "taichi_lite/dsl/tree.h"

#include "taichi_lite/dsl/host_elements.h"
#include "taichi_lite/dsl/tree_storage.h"
#include "taichi_lite/runtime/quant/packed_view.h"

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

WordHandle NodeHandle::add_word(int bits, std::span<const std::int64_t> offset, Where where) const {
  WordHandle word{*this, 0, {offset.begin(), offset.end()}};
  located(where, [&] {
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      require_indices_fit(tree->index(), offset[axis], extents[axis]);
    }
    tree->describe([&](Description& described) {
      const quant::Word empty = quant::Word::empty(bits);
      word.leaf = described.layout.add_leaf(id, empty.dtype);
      described.words[word.leaf] = empty;
    });
  });
  return word;
}

FieldHandle WordHandle::place(std::string name, Form element, const quant::Format& format,
                              bool shared_exponent, Where where) const {
  FieldHandle field{node, {std::move(name), element, origin, leaf}};
  std::vector formats(static_cast<std::size_t>(element.shape.count()), format);
  for (quant::Format& each : formats) each.compute = element.dtype;
  located(where, [&] {
    node.tree->describe([&](Description& described) {
      quant::Word& word = described.words.at(leaf);
      field.placed.first_member = word.size();
      word.add(formats, shared_exponent);
      described.fields[node.id].push_back(field.placed);
    });
  });
  return field;
}

FieldHandle NodeHandle::place_array(std::string name, DType dtype, const quant::Format& format,
                                    std::span<const std::int64_t> per_word, int bits,
                                    Where where) const {
  const std::size_t rank = std::max(extents.size(), per_word.size());
  std::vector counts(per_word.begin(), per_word.end());
  counts.resize(rank, 1);
  quant::Format stored = format;
  stored.compute = dtype;
  const quant::Word word = located(where, [&] { return quant::Word::array(bits, stored, counts); });
  // The tree's cells are whole words, so it needs only the axes that it lacks.
  const std::vector<std::int64_t> ones(rank, 1);
  FieldHandle field{rank == extents.size() ? *this : add_grid(Layout::Kind::dense, ones, where),
                    {std::move(name), {.dtype = dtype}, std::vector<std::int64_t>(rank), 0, 0}};
  located(where, [&] {
    field.node.extents = word.field_extents(field.node.extents);
    for (const std::int64_t extent : field.node.extents)
      require_indices_fit(tree->index(), 0, extent);
    tree->describe([&](Description& described) {
      field.placed.first_leaf = described.layout.add_leaf(field.node.id, word.dtype);
      described.words[field.placed.first_leaf] = word;
    });
  });
  return field;
}

void NodeHandle::deactivate_all() const {
  const TreeStorage::Allocated* const memory = tree->if_allocated();
  if (memory == nullptr || !memory->sparse) return;
  memory->sparse->deactivate_all(memory->sparse->layout().node_of(id));
}

FieldHandle FieldHandle::words() const {
  const Layout& layout = node.tree->allocated().layout;
  const Form element{.dtype = layout.at(placed.first_leaf).dtype};
  FieldHandle field{node, {placed.name + "_words", element, placed.origin, placed.first_leaf}};
  field.node.extents = layout.extents(node.id);
  return field;
}

FieldView FieldHandle::view(Where where) const {
  const auto& memory = *located(where, [&] { return &node.tree->allocated(); });
  if (placed.first_member) {
    const quant::Word& word = memory.words.at(placed.first_leaf);
    const FieldView stored = words().view(where);
    std::vector<quant::PackedView::Component> components;
    components.reserve(static_cast<std::size_t>(placed.element.shape.count()));
    for (int k = 0; k < placed.element.shape.count(); ++k)
      components.push_back({stored, {word, *placed.first_member + k}});
    return quant::packed_view(placed.element.shape, placed.origin, std::move(components));
  }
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
  std::vector<ElementScalar> scalars;
  scalars.reserve(whole.components.size());
  for (int k = 0; k < whole.element.count(); ++k) scalars.push_back({&whole, k});
  located(where, [&] { read_scalars_at(indices, scalars); });
  std::vector<Bits> entries;
  entries.reserve(scalars.size());
  for (const ElementScalar& scalar : scalars) entries.push_back(scalar.value);
  return {whole.dtype, whole.element, std::move(entries)};
}

void FieldHandle::write(std::span<const std::int64_t> indices, const Constant& value,
                        Where where) const {
  const FieldView whole = view(where);
  std::vector<ElementScalar> scalars;
  for (int k = 0; const Bits entry : value.entries()) scalars.push_back({&whole, k++, entry});
  located(where, [&] { write_scalars_at(indices, scalars); });
}

}  // namespace taichi_lite::dsl::detail
