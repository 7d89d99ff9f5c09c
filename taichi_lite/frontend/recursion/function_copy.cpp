#include "taichi_lite/frontend/recursion/function_copy.h"

#include <utility>

namespace taichi_lite::frontend {

using namespace ir;

FunctionCopy::FunctionCopy(Tracer& tracer, ControlFlow& control, const ValueOrigins& origins,
                           Observer observer)
    : tracer_(tracer),
      builder_(tracer.builder()),
      control_(control),
      origins_(origins),
      observer_(std::move(observer)) {}

std::optional<Values> FunctionCopy::from_start(const Region& body) { return copy_from(body, 0); }

std::optional<Values> FunctionCopy::from_point(const ResumePoint& point,
                                               const std::function<void()>& restore) {
  for (const auto& [region, index] : point.path) {
    for (const Node* node : std::span(region->body).first(index)) {
      if (node->op != Op::declare) continue;
      const int variable = node->variable();
      // Clearing an array takes time, and one that is not live is never touched again.
      if (!origins_.is_array(variable) ||
          point.live.elements.contains({variable, LiveValues::whole_array}))
        declare(variable);
    }
  }
  restore();
  return resume(point.path);
}

Value FunctionCopy::mapped(Value value) {
  value = origins_.origin(value);
  if (builder_.is_visible(value)) return value;
  const auto known = values_.find(value);
  if (known != values_.end() && builder_.is_visible(known->second)) return known->second;
  expect(value->is_movable(), "a frame keeps every live value that cannot be computed again");
  return compute(*value);
}

Values FunctionCopy::mapped(const Values& values) {
  Values copies;
  copies.reserve(values.size());
  for (const Value value : values) copies.push_back(mapped(value));
  return copies;
}

void FunctionCopy::replace(const Values& values, const Values& replacements) {
  for (std::size_t k = 0; k < values.size(); ++k) values_[values[k]] = replacements[k];
}

CallStack::Names FunctionCopy::names() {
  return {[this](Value value) { return mapped(value); },
          [this](Value value, Value copy) { values_[value] = copy; },
          [this](int variable) { return variables_.at(variable); }};
}

Value FunctionCopy::compute(const Node& node) {
  Values operands = mapped(node.operands);
  const bool fast = builder_.fast_math();
  builder_.set_fast_math(node.fast);
  const Value result = builder_.arithmetic(node.op, node.dtype(), std::move(operands));
  builder_.set_fast_math(fast);
  return values_[&node] = result;
}

void FunctionCopy::declare(int variable) {
  const Variable model = tracer_.kernel().variables[static_cast<std::size_t>(variable)];
  builder_.declare(variables_[variable] =
                       tracer_.add_variable(model.name, model.dtype, model.size));
}

FunctionCopy::Yields FunctionCopy::copy_from(const Region& region, std::size_t first) {
  for (const Node* node : std::span(region.body).subspan(first)) {
    builder_.set_location(node->location);
    if ((node->op != Op::call && !copy(*node)) || !observer_(*this, *node)) return std::nullopt;
  }
  return mapped(region.yields);
}

Region FunctionCopy::close_region(const Region& original, const Yields& yields) {
  if (yields) return builder_.close_region(*yields);
  Values unused;
  for (const Value value : original.yields) unused.push_back(builder_.constant(value->dtype(), 0));
  return builder_.close_region(std::move(unused));
}

void FunctionCopy::leave(int label) {
  left_.insert(label);
  builder_.leave(label);
}

bool FunctionCopy::in_scope(const std::function<bool(int label)>& body) {
  const int label = control_.add_label();
  builder_.open_region();
  const bool ends = body(label);
  builder_.scope(label, builder_.close_region());
  return ends || left_.contains(label);
}

bool FunctionCopy::copy_branch(const Node& node) {
  const Value condition = mapped(Branch(node).condition());
  bool ends = false;
  const auto side = [&](const Region& region) {
    builder_.open_region();
    const Yields yields = copy_from(region, 0);
    ends = ends || yields.has_value();
    return close_region(region, yields);
  };
  Region if_true = side(Branch(node).if_true());
  Region if_false = side(Branch(node).if_false());
  builder_.set_location(node.location);
  replace(node.results, builder_.branch(condition, std::move(if_true), std::move(if_false)));
  return ends;
}

void FunctionCopy::copy_loop(const Node& node, Values initial) {
  const Region& body = Loop(node).body();
  const std::optional<int> outer = std::exchange(exit_label_, std::nullopt);
  builder_.open_region();
  for (const Value argument : body.arguments)
    values_[argument] = builder_.add_region_argument(argument->type);
  Region copied = close_region(body, copy_from(body, 0));
  exit_label_ = outer;
  builder_.set_location(node.location);
  replace(node.results, builder_.loop(std::move(initial), std::move(copied), node));
}

bool FunctionCopy::copy(const Node& node) {
  if (origins_.origin(&node) != &node) return true;
  if (node.category() == Category::arithmetic) {
    compute(node);
  } else if (node.op == Op::declare) {
    declare(node.variable());
  } else if (node.op == Op::branch) {
    return copy_branch(node);
  } else if (node.op == Op::loop) {
    copy_loop(node, mapped(Loop(node).initial()));
  } else if (node.op == Op::scope) {
    return in_scope([&](int label) {
      labels_[node.label()] = label;
      return copy_from(node.regions[0], 0).has_value();
    });
  } else if (node.op == Op::leave) {
    leave(labels_.at(node.label()));
    return false;
  } else if (node.op == Op::exit_if && exit_label_) {
    builder_.open_region();
    leave(*exit_label_);
    Region leaving = builder_.close_region();
    builder_.branch(mapped(Exit(node).condition()), std::move(leaving), {});
  } else {
    Attributes attributes = node;
    if (node.subject.kind == SubjectKind::variable && origins_.is_own(node.variable()))
      attributes.subject = Subject::variable(variables_.at(node.variable()));
    std::vector<Type> types;
    types.reserve(node.results.size());
    for (const Value result : node.results) types.push_back(result->type);
    const Node* copied =
        builder_.append(node.op, node.type, mapped(node.operands), attributes, {}, types);
    values_[&node] = copied;
    replace(node.results, copied->results);
  }
  return true;
}

bool FunctionCopy::resume_inside(const Node& node, std::span<const Position> path) {
  if (node.op == Op::branch) {
    const Yields yields = resume(path);
    if (yields) replace(node.results, *yields);
    return yields.has_value();
  }
  return in_scope([&](int label) {
    if (node.op == Op::scope) {
      labels_[node.label()] = label;
      return resume(path).has_value();
    }
    // The rest of the trip, and then the whole loop again for those that remain.
    expect(node.results.empty(), "a loop that calls a function has no results");
    const std::optional<int> outer = std::exchange(exit_label_, label);
    const Yields next = resume(path);
    exit_label_ = outer;
    if (next) copy_loop(node, *next);
    return next.has_value();
  });
}

FunctionCopy::Yields FunctionCopy::resume(std::span<const Position> path) {
  const Position here = path.front();
  if (path.size() > 1 &&
      !(resume_inside(here.node(), path.subspan(1)) && observer_(*this, here.node())))
    return std::nullopt;
  return copy_from(*here.region, here.index + 1);
}

}  // namespace taichi_lite::frontend
