#include "taichi_lite/passes/autodiff/shadows.h"

#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

int add_parameter(Kernel& kernel, Parameter parameter) {
  Signature& signature = kernel.signature;
  parameter.slot = signature.argument_slots;
  signature.argument_slots += parameter.slot_count();
  signature.parameters.push_back(std::move(parameter));
  return static_cast<int>(signature.parameters.size()) - 1;
}

Buffer& add_copy(Kernel& kernel, int buffer, std::string_view role) {
  Buffer shadow = kernel.buffers.at(buffer);
  shadow.name = concatenate(shadow.name, ".", role);
  shadow.stored_with.reset();
  return kernel.buffers.emplace_back(std::move(shadow));
}

// The handle stands for what is active, and a deactivation zeroes fields too.
void mark_tree_change(Kernel& kernel, const Node& op) {
  const TreeNode named = kernel.tree_node_of(op);
  const Tree& tree = kernel.tree(named.tree);
  std::vector<Parameter>& parameters = kernel.signature.parameters;
  parameters[tree.parameter].written = true;
  if (op.op != Op::deactivate) return;
  for (int column = 0; column < std::ssize(tree.layout->columns()); ++column) {
    if (tree.layout->is_at_or_below(tree.layout->column(column).node, named.node))
      parameters[tree.parameter_of(column)].written = true;
  }
}

}  // namespace

int add_memory_parameter(Kernel& kernel, std::int64_t bytes) {
  const std::string name = concatenate("memory", kernel.signature.parameters.size());
  return add_parameter(kernel, {.kind = Parameter::Kind::memory, .name = name, .bytes = bytes});
}

int add_tree(Kernel& kernel, std::shared_ptr<const sparse::SparseLayout> layout) {
  const int handle = add_memory_parameter(kernel, 0);
  for (const sparse::Column& column : layout->columns()) {
    add_memory_parameter(kernel, layout->most_items(column) * column.item_bytes);
    kernel.signature.parameters.back().grows = column.pool != sparse::none;
  }
  kernel.trees.push_back({std::move(layout), handle});
  return static_cast<int>(kernel.trees.size()) - 1;
}

int add_array(Kernel& kernel, const std::string& name, DType type, int rank) {
  const int parameter = add_parameter(kernel, {Parameter::Kind::array, name, type, {}, rank});
  kernel.buffers.push_back({Buffer::Kind::array, name, type, {}, rank, parameter});
  return static_cast<int>(kernel.buffers.size()) - 1;
}

int add_field_shadow(Kernel& kernel, int buffer, std::string_view role,
                     std::vector<Buffer::Component> components, std::vector<TreeNode> holders) {
  expect(components.size() == kernel.buffers.at(buffer).components.size(),
         "a shadow places every component");
  for (int known = 0; known < std::ssize(kernel.buffers); ++known) {
    const Buffer& field = kernel.buffer(known);
    if (field.kind == Buffer::Kind::field &&
        field.components[0].parameter == components[0].parameter &&
        field.components[0].placement.offset == components[0].placement.offset) {
      return known;
    }
  }
  for (const TreeNode holder : holders) {
    expect(holder.node < std::ssize(kernel.tree(holder.tree).layout->nodes()),
           "a kernel is traced after its sparse fields' shadows are placed");
  }
  Buffer& shadow = add_copy(kernel, buffer, role);
  shadow.components = std::move(components);
  shadow.holders = std::move(holders);
  return static_cast<int>(kernel.buffers.size()) - 1;
}

int add_array_shadow(Kernel& kernel, int buffer, std::string_view role) {
  Buffer& shadow = add_copy(kernel, buffer, role);
  expect(shadow.kind == Buffer::Kind::array, "the shadow of an array is an array");
  Parameter parameter = kernel.parameter(shadow.parameter);
  parameter.name = concatenate(parameter.name, "_", role);
  shadow.parameter = add_parameter(kernel, std::move(parameter));
  return static_cast<int>(kernel.buffers.size()) - 1;
}

int add_internal_shadow(Kernel& kernel, int buffer, std::string_view role) {
  const Buffer& model = kernel.buffer(buffer);
  const auto add = model.kind == Buffer::Kind::local ? add_local_buffer : add_scratch_buffer;
  return add(kernel, concatenate(model.name, ".", role), model.dtype, model.element.count());
}

void mark_written_parameters(Kernel& kernel) {
  std::vector<Parameter>& parameters = kernel.signature.parameters;
  for (Parameter& parameter : parameters) parameter.written = false;
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    if (analysis::is_tree_op(node) && node.traits().side_effect) mark_tree_change(kernel, node);
    if (!analysis::changes_memory(node)) return;
    const Buffer& buffer = kernel.buffer(node.buffer());
    if (buffer.kind == Buffer::Kind::array) parameters[buffer.parameter].written = true;
    if (buffer.kind != Buffer::Kind::field) return;
    for (const Buffer::Component& each : buffer.components)
      parameters[each.parameter].written = true;
    for (const TreeNode holder : buffer.holders) {
      if (!node.keeps_inactive) parameters[kernel.tree(holder.tree).parameter].written = true;
    }
  });
}

}  // namespace taichi_lite::passes::autodiff
