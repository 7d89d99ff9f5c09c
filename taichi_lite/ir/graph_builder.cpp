#include "taichi_lite/ir/graph_builder.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/ir/prune.h"
#include "taichi_lite/ir/simplify.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ir {
namespace {

// Computing both sides of a branch beats a jump up to about this cost.
constexpr int speculation_budget = 8;

int speculation_cost(const Region& region) {
  int cost = 0;
  for (const Node* node : region.body) {
    if (!node->is_movable()) return speculation_budget + 1;
    cost += info(node->op).cost;
  }
  return cost;
}

bool is_never(Value condition) { return condition->is_constant() && condition->bits() == 0; }

}  // namespace

GraphBuilder::GraphBuilder() : graph_(std::make_shared<Graph>()), open_(1) {}

Node& GraphBuilder::create(Op op, Type type, Values operands, Attributes attributes) {
  constexpr std::size_t most_nodes = 2'000'000;
  if (visible_.size() == most_nodes) {
    throw Error(ErrorKind::limit, concatenate("the kernel unrolls to more than ", most_nodes,
                                              " scalar operations; use plain loops over fields in "
                                              "place of large matrices or ti.static loops"));
  }
  expect(attributes.subject.kind == info(op).traits.subject, "a node has its op's kind of subject");
  Node& node = graph_->nodes.emplace_back();
  static_cast<Attributes&>(node) = attributes;
  node.op = op;
  node.type = type;
  node.id = static_cast<int>(visible_.size());
  node.location = location_;
  node.operands = std::move(operands);
  visible_.push_back(true);
  return node;
}

// Nodes of closed regions stay in the table until an equal one takes their place.
Value GraphBuilder::visible_equal(const Node& node) {
  Value& known = numbered_.entry_for(&node);
  if (!visible_[static_cast<std::size_t>(known->id)]) known = &node;
  return known;
}

Value GraphBuilder::number(Op op, Type type, Values operands, Attributes attributes) {
  const Node& node = create(op, type, std::move(operands), attributes);
  const Value known = visible_equal(node);
  if (known != &node) {
    graph_->nodes.pop_back();
    visible_.pop_back();
  } else if (node.category() != Category::leaf) {
    open_.back().body.push_back(&node);
  }
  return known;
}

// Moves a node of a closed region into the open one.
void GraphBuilder::place(const Node& node) {
  open_.back().body.push_back(&node);
  visible_[static_cast<std::size_t>(node.id)] = true;
  for (const Value result : node.results) visible_[static_cast<std::size_t>(result->id)] = true;
  if (node.is_movable()) visible_equal(node);
}

Value GraphBuilder::constant(DType type, Bits bits) {
  return leaf(Op::constant, Type::of(type),
              {.immediate = static_cast<std::int64_t>(bits & bit_mask(type)),
               .subject = Subject::literal(0)});
}

Value GraphBuilder::integer(DType type, std::int64_t value) {
  const auto bits = static_cast<Bits>(value);
  return constant(type, is_float(type) ? integer_to_float(DType::i64, bits, type) : bits);
}

Value GraphBuilder::argument(DType type, int slot) {
  return leaf(Op::argument, Type::of(type), {.immediate = slot});
}

Value GraphBuilder::leaf(Op op, Type type, Attributes attributes) {
  return number(op, type, {}, attributes);
}

Value GraphBuilder::unary(Op op, Value operand) {
  return arithmetic(op, operand->dtype(), {operand});
}

Value GraphBuilder::binary(Op op, Value left, Value right) {
  const bool compares = info(op).rule == TypeRule::comparison;
  return arithmetic(op, compares ? DType::u1 : left->dtype(), {left, right});
}

Value GraphBuilder::select(Value condition, Value if_true, Value if_false) {
  return arithmetic(Op::select, if_true->dtype(), {condition, if_true, if_false});
}

Value GraphBuilder::mul_add(Value a, Value b, Value c) {
  return arithmetic(Op::mul_add, a->dtype(), {a, b, c});
}

Value GraphBuilder::cast(Value operand, DType type) {
  return arithmetic(Op::cast, type, {operand});
}

Value GraphBuilder::bit_cast(Value operand, DType type) {
  return arithmetic(Op::bit_cast, type, {operand});
}

Value GraphBuilder::arithmetic(Op op, DType type, Values operands) {
  const OpInfo& declared = info(op);
  expect(declared.category == Category::arithmetic && std::ssize(operands) == declared.arity,
         "an arithmetic op has its declared operands");
  if (declared.commutative) {
    const auto order = [](Value value) { return std::pair(value->is_constant(), value->id); };
    if (order(operands[1]) < order(operands[0])) std::swap(operands[0], operands[1]);
  }
  if (const Value simpler = simplify(*this, op, type, operands)) return simpler;
  const bool varying = std::ranges::any_of(operands, [](Value v) { return v->type.varying; });
  const bool fast = fast_math_ && is_float(type) && declared.rule == TypeRule::same;
  return number(op, Type::of(type, varying), std::move(operands), {.fast = fast});
}

const Node* GraphBuilder::append(Op op, Type type, Values operands, Attributes attributes,
                                 std::vector<Region> regions,
                                 const std::vector<Type>& result_types) {
  const OpInfo& declared = info(op);
  // Where all lanes hold the same, looking across them finds that.
  if (declared.category == Category::cross_lane && op != Op::count_lanes &&
      !operands.front()->type.varying)
    return operands.front();
  if (declared.is_pure()) return number(op, type, std::move(operands), attributes);
  // An atomic passes its float rules on to the arithmetic that replaces it.
  const Traits& traits = declared.traits;
  if (traits.reads && traits.writes && traits.addressing != Addressing::physical)
    attributes.fast = fast_math_ && is_float(type.dtype);
  Node& node = create(op, type, std::move(operands), attributes);
  node.regions = std::move(regions);
  for (const Type result : result_types)
    node.results.push_back(&create(Op::result, result, {}, {}));
  open_.back().body.push_back(&node);
  return &node;
}

void GraphBuilder::open_region() { open_.emplace_back(); }

Value GraphBuilder::add_region_argument(Type type) {
  return open_.back().arguments.emplace_back(&create(Op::region_argument, type, {}, {}));
}

Region GraphBuilder::close_region(Values yields) {
  expect(open_.size() > 1, "a region is open");
  Region region = std::move(open_.back());
  open_.pop_back();
  region.yields = std::move(yields);
  const auto hide = [&](Value value) { visible_[static_cast<std::size_t>(value->id)] = false; };
  std::ranges::for_each(region.arguments, hide);
  for (const Node* node : region.body) {
    hide(node);
    std::ranges::for_each(node->results, hide);
  }
  return region;
}

bool GraphBuilder::is_visible(Value value) const {
  const auto id = static_cast<std::size_t>(value->id);
  return id < visible_.size() && &graph_->nodes[id] == value && visible_[id];
}

Values GraphBuilder::branch(Value condition, Region if_true, Region if_false) {
  expect(if_true.yields.size() == if_false.yields.size(), "both sides yield as many values");
  if (condition->is_constant()) {
    Region& taken = is_never(condition) ? if_false : if_true;
    // A `leave` has to stay last in its region.
    if (taken.body.empty() || taken.body.back()->op != Op::leave) {
      for (const Node* node : taken.body) place(*node);
      return std::move(taken.yields);
    }
  }
  if (speculation_cost(if_true) + speculation_cost(if_false) <= speculation_budget) {
    for (Region* side : {&if_true, &if_false}) {
      for (const Node* node : std::exchange(side->body, {})) place(*node);
    }
  }
  const Values from_true = std::exchange(if_true.yields, {});
  const Values from_false = std::exchange(if_false.yields, {});
  Values results(from_true.size(), nullptr);
  std::vector<Type> types;
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (is_visible(from_true[k]) && is_visible(from_false[k])) {
      results[k] = select(condition, from_true[k], from_false[k]);
      continue;
    }
    if_true.yields.push_back(from_true[k]);
    if_false.yields.push_back(from_false[k]);
    types.push_back(
        Type::of(from_true[k]->dtype(), from_true[k]->type.varying || from_false[k]->type.varying));
  }
  if (if_true.body.empty() && if_false.body.empty()) return results;
  std::vector<Region> sides;
  sides.push_back(std::move(if_true));
  sides.push_back(std::move(if_false));
  auto next = append(Op::branch, {}, {condition}, {}, std::move(sides), types)->results.begin();
  for (Value& result : results) {
    if (result == nullptr) result = *next++;
  }
  return results;
}

Values GraphBuilder::branch(Value condition, const std::function<Values()>& if_true,
                            const std::function<Values()>& if_false) {
  if (condition->is_constant()) return is_never(condition) ? if_false() : if_true();
  const int location = location_;
  open_region();
  Region first = close_region(if_true());
  open_region();
  Region second = close_region(if_false());
  location_ = location;
  return branch(condition, std::move(first), std::move(second));
}

void GraphBuilder::when(Value condition, const std::function<void()>& body) {
  const auto run = [&] {
    body();
    return Values{};
  };
  branch(condition, run, [] { return Values{}; });
}

Values GraphBuilder::loop(Values initial, Region body, Attributes attributes) {
  std::vector<Type> types;
  bool can_exit = false;
  for (const Node* node : body.body) {
    if (node->op != Op::exit_if) continue;
    const Exit exit(*node);
    can_exit = can_exit || !is_never(exit.condition());
    types.resize(exit.results().size());
    for (std::size_t k = 0; k < types.size(); ++k) {
      const Value value = exit.results()[k];
      types[k] = Type::of(value->dtype(), types[k].varying || value->type.varying);
    }
  }
  if (can_exit) {
    std::erase_if(body.body,
                  [](Value v) { return v->op == Op::exit_if && is_never(Exit(*v).condition()); });
  }
  std::vector<Region> regions;
  regions.push_back(std::move(body));
  return append(Op::loop, {}, std::move(initial), attributes, std::move(regions), types)->results;
}

Values GraphBuilder::loop(Values initial, const std::function<Values(const Values&)>& body,
                          Attributes attributes) {
  const int location = location_;
  open_region();
  Values arguments;
  for (const Value value : initial) arguments.push_back(add_region_argument(value->type));
  Region region = close_region(body(arguments));
  location_ = location;
  return loop(std::move(initial), std::move(region), attributes);
}

std::shared_ptr<const Graph> GraphBuilder::finish(Values yields) {
  expect(open_.size() == 1, "every region is closed");
  graph_->root = std::move(open_.back());
  graph_->root.yields = std::move(yields);
  prune(*graph_);
  return std::move(graph_);
}

Value same_bits(GraphBuilder& builder, Value left, Value right) {
  const DType type = left->dtype();
  const DType raw = is_float(type) ? unsigned_integer(bit_width(type)) : type;
  return builder.binary(Op::equal, builder.bit_cast(left, raw), builder.bit_cast(right, raw));
}

Value apply_atomic(GraphBuilder& builder, AtomicOp op, Value old, std::span<const Value> data) {
  const DType type = old->dtype();
  const Value value = data.back();
  if (const auto reduction = reduction_of(op)) {
    if (!is_float(type) && op == AtomicOp::min) return builder.binary(Op::min, old, value);
    if (!is_float(type) && op == AtomicOp::max) return builder.binary(Op::max, old, value);
    return builder.binary(combining_op(*reduction), old, value);
  }
  if (op == AtomicOp::exchange) return value;
  const Value expected = data.front();
  return builder.select(same_bits(builder, old, expected), value, old);
}

}  // namespace taichi_lite::ir
