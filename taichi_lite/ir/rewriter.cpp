#include "taichi_lite/ir/rewriter.h"

#include <utility>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ir {

std::shared_ptr<const Graph> Rewriter::run() {
  rewrite_body(source_.root);
  return builder_.finish(mapped(source_.root.yields));
}

void Rewriter::rewrite_body(const Region& region) {
  for (const Node* node : region.body) visit(*node);
}

void Rewriter::visit(const Node& node) {
  builder_.set_location(node.location);
  builder_.set_fast_math(node.fast);
  rewrite(node);
}

Region Rewriter::copy_region(const Region& region) {
  const int location = builder_.location();
  builder_.open_region();
  for (const Value argument : region.arguments) {
    replace(argument, builder_.add_region_argument(argument->type));
  }
  rewrite_body(region);
  builder_.set_location(location);
  return builder_.close_region(mapped(region.yields));
}

void Rewriter::copy(const Node& node) {
  Values operands = mapped(node.operands);
  if (node.category() == Category::arithmetic) {
    replace(&node, builder_.arithmetic(node.op, node.dtype(), std::move(operands)));
    return;
  }
  std::vector<Region> regions;
  regions.reserve(node.regions.size());
  for (const Region& region : node.regions) regions.push_back(copy_region(region));
  if (node.op == Op::branch) {
    replace(node.results, builder_.branch(mapped(Branch(node).condition()), std::move(regions[0]),
                                          std::move(regions[1])));
  } else if (node.op == Op::loop) {
    replace(node.results, builder_.loop(std::move(operands), std::move(regions[0]), node));
  } else {
    std::vector<Type> types;
    types.reserve(node.results.size());
    for (const Value result : node.results) types.push_back(result->type);
    const Node* copied =
        builder_.append(node.op, node.type, std::move(operands), node, std::move(regions), types);
    replace(&node, copied);
    replace(node.results, copied->results);
  }
}

void Rewriter::copy_with_value(const Node& write, Value value) {
  const LogicalAccess access(write);
  const Element element = mapped_element(write);
  if (write.op == Op::store) return element.store(value);
  Values data;
  if (write.atomic == AtomicOp::compare_exchange) data.push_back(mapped(access.expected()));
  data.push_back(value);
  replace(&write, element.update(write, data));
}

void Rewriter::copy_with_variable(const Node& access, int variable) {
  Attributes attributes = access;
  attributes.subject = Subject::variable(variable);
  replace(&access, builder_.append(access.op, access.type, mapped(access.operands), attributes));
}

Value Rewriter::mapped(Value value) {
  Value& replacement = mapping_[value];
  if (replacement == nullptr) {
    expect(value->category() == Category::leaf, "a value is rewritten before its uses");
    replacement = value->is_constant() ? builder_.constant(value->dtype(), value->bits())
                                       : builder_.leaf(value->op, value->type, *value);
  }
  return replacement;
}

Values Rewriter::mapped(std::span<const Value> values) {
  Values replacements;
  replacements.reserve(values.size());
  for (const Value value : values) replacements.push_back(mapped(value));
  return replacements;
}

Element Rewriter::mapped_element(const Node& access) {
  const LogicalAccess view(access);
  return {builder_,
          view.buffer(),
          view.dtype(),
          mapped(view.component()),
          mapped(view.indices()),
          access.keeps_inactive};
}

Address Rewriter::mapped_address(const Node& access) {
  const PhysicalAccess view(access);
  return {mapped(view.pointer()), mapped(view.offset())};
}

std::vector<Bounds> Rewriter::mapped_bounds(const Node& loop) {
  const Parallel view(loop);
  std::vector<Bounds> axes;
  axes.reserve(view.axes());
  for (std::size_t axis = 0; axis < view.axes(); ++axis)
    axes.push_back({mapped(view.begin(axis)), mapped(view.end(axis))});
  return axes;
}

void Rewriter::replace(std::span<const Value> old_values, std::span<const Value> new_values) {
  for (std::size_t k = 0; k < old_values.size(); ++k) replace(old_values[k], new_values[k]);
}

Value Rewriter::recompute(Value value) {
  const Value known = mapping_[value];
  if (known != nullptr && builder_.is_visible(known)) return known;
  if (!value->is_movable()) return mapped(value);
  Values operands;
  for (const Value operand : value->operands) operands.push_back(recompute(operand));
  const bool fast = builder_.fast_math();
  builder_.set_fast_math(value->fast);
  replace(value, builder_.arithmetic(value->op, value->dtype(), std::move(operands)));
  builder_.set_fast_math(fast);
  return mapping_[value];
}

}  // namespace taichi_lite::ir
