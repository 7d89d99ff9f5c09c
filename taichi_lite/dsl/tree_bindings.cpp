#include "taichi_lite/dsl/tree_bindings.h"

#include "taichi_lite/dsl/tree_storage.h"
#include "taichi_lite/frontend/quantized.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::dsl::detail {

TreeBindings::Bound& TreeBindings::bind(const std::shared_ptr<TreeStorage>& tree) {
  if (device_ && device_ != tree->device()) {
    throw Error(ErrorKind::argument, "all the trees that a kernel uses must be on one device");
  }
  device_ = tree->device();
  return trees_[tree];
}

ir::TreeNode TreeBindings::node_of(const NodeHandle& node) {
  std::optional<int>& number = bind(node.tree).sparse_tree;
  sparse::Tree& tree = *node.tree->allocated().sparse;
  if (!number) {
    number = tracer_.add_tree(tree.shared_layout());
    int parameter = tracer_.kernel().tree(*number).parameter;
    for (auto& allocation : tree.allocations()) {
      memory_.emplace_back(parameter++, std::move(allocation));
    }
  }
  return {*number, tree.layout().node_of(node.id)};
}

int TreeBindings::buffer_of(const FieldHandle& field) {
  Bound& bound = bind(field.node.tree);
  const std::pair place{field.placed.first_leaf, field.placed.first_member};
  if (bound.buffers.contains(place)) return bound.buffers.at(place);
  const FieldView view = field.view({});
  if (view.packed) {
    const int words = buffer_of(field.words());
    ir::PackedField packed;
    for (const auto& each : view.packed->components)
      packed.components.push_back({words, each.packing});
    return bound.buffers[place] = frontend::add_packed_field(
               tracer_, field.placed.name, view.element, view.origin, std::move(packed));
  }
  ir::Buffer buffer{.name = field.placed.name,
                    .dtype = view.dtype,
                    .element = view.element,
                    .rank = static_cast<int>(view.extents.size()),
                    .extents = view.extents,
                    .origin = view.origin};
  for (std::size_t k = 0; k < view.components.size(); ++k) {
    const auto& [memory, placement] = view.components[k];
    if (view.is_sparse()) {
      const int tree = node_of(field.node).tree;
      const ir::Tree& described = tracer_.kernel().tree(tree);
      const int column = view.sparse[k].column;
      buffer.components.push_back({described.parameter_of(column), placement});
      buffer.holders.push_back({tree, described.layout->column(column).node});
      continue;
    }
    if (!bound.dense_parameter) {
      bound.dense_parameter = tracer_.add_memory_parameter(memory->bytes());
      memory_.emplace_back(*bound.dense_parameter, memory);
    }
    buffer.components.push_back({*bound.dense_parameter, placement});
  }
  return bound.buffers[place] = tracer_.add_field(std::move(buffer));
}

int TreeBindings::domain_of(const NodeHandle& node) {
  ir::Domain domain{"a layout node", std::nullopt, node.extents,
                    std::vector<std::int64_t>(node.extents.size())};
  if (node.is_sparse) domain.sparse = node_of(node);
  return tracer_.add_domain(std::move(domain));
}

int TreeBindings::domain_of(int buffer) {
  const ir::Buffer& cells = tracer_.kernel().buffer(buffer);
  if (cells.kind == ir::Buffer::Kind::array) return tracer_.add_domain({.buffer = buffer});
  ir::Domain domain{cells.name, buffer, cells.extents, cells.origin};
  if (cells.is_sparse()) domain.sparse = cells.holders.front();
  if (cells.is_sparse() && cells.packed)
    domain.per_word = cells.packed->components.front().packing.word.per_word;
  return tracer_.add_domain(std::move(domain));
}

}  // namespace taichi_lite::dsl::detail
