#include "taichi_lite/frontend/tracer.h"

#include <algorithm>
#include <utility>

namespace taichi_lite::frontend {

Tracer::Tracer(std::string name, LanguageOptions options) : options_(options) {
  if (!is_float(options.default_float) || !is_integer(options.default_integer)) {
    throw Error(ErrorKind::argument, "default_fp must be a float type and default_ip an integer");
  }
  kernel_.signature.name = std::move(name);
  kernel_.iterations = options.iterations;
  builder_.set_fast_math(options.fast_math);
}

int Tracer::add_location(SourceLocation location) {
  kernel_.locations.push_back(std::move(location));
  return static_cast<int>(kernel_.locations.size()) - 1;
}

void Tracer::warn(std::string text) {
  const int location = builder_.location();
  if (std::ranges::find(warnings_, location, &Warning::location) != warnings_.end()) return;
  warnings_.push_back({location, std::move(text)});
}

Parameter& Tracer::add_parameter(Parameter parameter) {
  Signature& signature = kernel_.signature;
  parameter.slot = signature.argument_slots;
  signature.argument_slots += parameter.slot_count();
  return signature.parameters.emplace_back(std::move(parameter));
}

Tensor Tracer::add_value_parameter(std::string name, DType dtype, Shape shape) {
  const int slot = add_parameter({.name = std::move(name), .dtype = dtype, .shape = shape}).slot;
  return generate(shape, [&](int index) { return builder_.argument(dtype, slot + index); });
}

int Tracer::add_array_parameter(std::string name, DType dtype, Shape element, int rank,
                                ArrayTraits traits) {
  const int parameter = static_cast<int>(kernel_.signature.parameters.size());
  add_parameter({Parameter::Kind::array, name, dtype, element, rank});
  kernel_.buffers.push_back(
      {ir::Buffer::Kind::array, std::move(name), dtype, element, rank, parameter});
  traits_.push_back(traits);
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

int Tracer::add_memory_parameter(std::int64_t bytes) {
  const int parameter = static_cast<int>(kernel_.signature.parameters.size());
  add_parameter(
      {.kind = Parameter::Kind::memory, .name = concatenate("memory", parameter), .bytes = bytes});
  return parameter;
}

int Tracer::add_tree(std::shared_ptr<const sparse::SparseLayout> layout) {
  const int handle = add_memory_parameter(0);
  for (const sparse::Column& column : layout->columns()) {
    add_memory_parameter(layout->most_items(column) * column.item_bytes);
    kernel_.signature.parameters.back().grows = column.pool != sparse::none;
  }
  kernel_.trees.push_back({std::move(layout), handle});
  return static_cast<int>(kernel_.trees.size()) - 1;
}

void Tracer::keep_inactive(ir::TreeNode node) {
  ir::Tree& tree = kernel_.trees.at(node.tree);
  const int top = tree.layout->top_of(node.node);
  for (int each = node.node; each >= top; each = tree.layout->node(each).parent) {
    if (tree.layout->node(each).kind != sparse::Kind::dense) tree.kept_inactive.insert(each);
  }
}

const ir::Node* Tracer::add_tree_op(ir::Op op, ir::TreeNode node, ir::Values indices) {
  ir::Type type;
  if (op == ir::Op::is_active) type = ir::Type::of(DType::u1);
  if (op == ir::Op::append || op == ir::Op::length) type = ir::Type::of(DType::i32);
  // The handle stands for what is active, and a deactivation zeroes fields too.
  const ir::Tree& tree = kernel_.tree(node.tree);
  std::vector<Parameter>& parameters = kernel_.signature.parameters;
  if (info(op).must_run()) parameters[tree.parameter].written = true;
  for (int column = 0; op == ir::Op::deactivate && column < std::ssize(tree.layout->columns());
       ++column) {
    if (tree.layout->is_at_or_below(tree.layout->column(column).node, node.node)) {
      parameters[tree.parameter_of(column)].written = true;
    }
  }
  return builder_.append(op, type, std::move(indices), {.subject = kernel_.subject_for(node)});
}

int Tracer::add_field(ir::Buffer field) {
  expect(!field.is_sparse() || field.holders.size() == field.components.size(),
         "every component of a sparse field has a holder");
  expect(std::ssize(field.components) == field.element.count(), "a field places every component");
  expect(std::ssize(field.extents) == field.rank && std::ssize(field.origin) == field.rank,
         "a field has an extent and an origin for each axis");
  const int buffer = static_cast<int>(kernel_.buffers.size());
  if (field.name.empty()) field.name = concatenate("field", buffer);
  kernel_.buffers.push_back(std::move(field));
  traits_.emplace_back();
  return buffer;
}

ir::Value Tracer::array_extent(int buffer, int axis) {
  const Parameter& array = kernel_.signature.parameters.at(kernel_.buffers.at(buffer).parameter);
  const ir::Value extent = builder_.argument(DType::i64, array.extent_slot(axis));
  return traits(buffer).wide ? extent : builder_.cast(extent, DType::i32);
}

void Tracer::mark_written(int buffer, ir::Value component) {
  const ir::Buffer& target = kernel_.buffers.at(buffer);
  if (target.kind == ir::Buffer::Kind::shared) return;
  std::vector<Parameter>& parameters = kernel_.signature.parameters;
  for (const ir::TreeNode holder : target.holders) {
    parameters[kernel_.tree(holder.tree).parameter].written = true;
  }
  if (target.kind == ir::Buffer::Kind::array) {
    parameters[target.parameter].written = true;
  } else if (const auto known = component->integer()) {
    parameters[target.components.at(*known).parameter].written = true;
  } else {
    for (const auto& each : target.components) parameters[each.parameter].written = true;
  }
}

int Tracer::call_stack() {
  std::vector<ir::Buffer>& buffers = kernel_.buffers;
  const auto number = std::ranges::find_if(buffers, &ir::Buffer::is_call_stack) - buffers.begin();
  if (number == std::ssize(buffers)) {
    // 12 MiB, which leaves a CPU's frame room for all else. A GPU gets less; see `size_call_stack`.
    constexpr std::int64_t words = std::int64_t{3} << 20;
    const Level level{.extent = words, .stride = byte_size(DType::u32)};
    buffers.push_back({.kind = ir::Buffer::Kind::local,
                       .name = "call_stack",
                       .dtype = DType::u32,
                       .rank = 1,
                       .extents = {words},
                       .origin = {0},
                       .components = {{.placement = {.levels = {level}}}},
                       .is_call_stack = true});
    traits_.emplace_back();
  }
  return static_cast<int>(number);
}

int Tracer::add_variable(std::string name, DType dtype, int size) {
  kernel_.variables.push_back({std::move(name), dtype, size});
  return static_cast<int>(kernel_.variables.size()) - 1;
}

int Tracer::add_hints(ir::LoopHints hints) {
  kernel_.hints.push_back(hints);
  return static_cast<int>(kernel_.hints.size()) - 1;
}

int Tracer::add_domain(ir::Domain domain) {
  kernel_.domains.push_back(std::move(domain));
  return static_cast<int>(kernel_.domains.size()) - 1;
}

int Tracer::add_message(std::vector<MessagePart> parts) {
  std::vector<Message>& messages = kernel_.signature.messages;
  messages.push_back({std::move(parts), kernel_.locations.at(builder_.location())});
  return static_cast<int>(messages.size()) - 1;
}

void Tracer::open_region() {
  if (depth_ == max_nesting) {
    throw Error(ErrorKind::limit,
                concatenate("branches and loops are nested more than ", max_nesting, " deep"));
  }
  ++depth_;
  builder_.open_region();
}

ir::Region Tracer::close_region(ir::Values yields) {
  expect(depth_ > 0, "only an open region is closed");
  --depth_;
  return builder_.close_region(std::move(yields));
}

ir::Kernel Tracer::finish(std::span<const Tensor> results) {
  expect(depth_ == 0, "every region is closed before the kernel ends");
  Signature& signature = kernel_.signature;
  ir::Values yields;
  for (const Tensor& result : results) {
    signature.results.push_back({result.dtype, result.shape});
    yields.insert(yields.end(), result.elements.begin(), result.elements.end());
  }
  signature.result_slots = signature.scratch_slots = static_cast<int>(yields.size());
  kernel_.tasks.push_back({.graph = builder_.finish(std::move(yields))});
  return std::move(kernel_);
}

}  // namespace taichi_lite::frontend
