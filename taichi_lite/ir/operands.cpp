// Builds each op with its operands in the order in which operands.h reads them.
#include "taichi_lite/ir/operands.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "taichi_lite/ir/element.h"
#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ir {
namespace {

constexpr Type thread_set = Type::of(DType::u32);

Values joined(std::initializer_list<Value> first, std::span<const Value> second,
              std::span<const Value> third = {}) {
  Values all;
  all.reserve(first.size() + second.size() + third.size());
  all.insert(all.end(), first);
  all.insert(all.end(), second.begin(), second.end());
  all.insert(all.end(), third.begin(), third.end());
  return all;
}

std::vector<Region> only(Region region) {
  std::vector<Region> regions;
  regions.push_back(std::move(region));
  return regions;
}

}  // namespace

void throw_mistaken_for(const Node& node, const char* expected) {
  throw InternalError(concatenate("'", info(node.op).name, "' is taken for ", expected));
}

const Node* GraphBuilder::declare(int variable) {
  return append(Op::declare, {}, {}, {.subject = Subject::variable(variable)});
}

Value GraphBuilder::get(int variable, DType type, Value index) {
  return append(Op::get, Type::of(type), {index}, {.subject = Subject::variable(variable)});
}

void GraphBuilder::set(int variable, Value index, Value value) {
  append(Op::set, {}, {index, value}, {.subject = Subject::variable(variable)});
}

Value GraphBuilder::modify(int variable, Value index, AtomicOp op, std::span<const Value> data) {
  return append(Op::modify, Type::of(data.back()->dtype()), joined({index}, data),
                {.subject = Subject::variable(variable), .atomic = op});
}

Value Element::load() const {
  return builder.append(Op::load, Type::of(dtype), joined({component}, indices),
                        {.subject = Subject::buffer(buffer)});
}

void Element::store(Value value) const {
  builder.append(Op::store, {}, joined({component}, indices, std::array{value}),
                 {.subject = Subject::buffer(buffer), .keeps_inactive = keeps_inactive});
}

Value Element::update(AtomicOp op, Value value) const {
  return update({.atomic = op}, std::array{value});
}

Value Element::update(Attributes attributes, std::span<const Value> data) const {
  attributes.subject = Subject::buffer(buffer);
  attributes.keeps_inactive = keeps_inactive;
  return builder.append(Op::atomic, Type::of(dtype), joined({component}, indices, data),
                        attributes);
}

bool differ_in_a_constant(std::span<const Value> first, std::span<const Value> second) {
  return !std::ranges::equal(first, second, [](Value left, Value right) {
    return !left->is_constant() || !right->is_constant() || left->integer() == right->integer();
  });
}

Values GraphBuilder::read(Address address, Value mask, const Attributes& attributes, Type type,
                          std::size_t count) {
  return append(Op::read, {}, {address.pointer, address.offset, mask}, attributes, {},
                std::vector(count, type))
      ->results;
}

void GraphBuilder::write(Address address, Value mask, const Attributes& attributes,
                         std::span<const Value> values) {
  append(Op::write, {}, joined({address.pointer, address.offset, mask}, values), attributes);
}

Value GraphBuilder::update(Address address, const Attributes& attributes,
                           std::span<const Value> data) {
  return append(Op::update, Type::of(data.back()->dtype()),
                joined({address.pointer, address.offset}, data), attributes);
}

void GraphBuilder::prefetch(Address address, const Attributes& attributes) {
  append(Op::prefetch, {}, {address.pointer, address.offset},
         {.immediate = attributes.immediate, .subject = attributes.subject});
}

void GraphBuilder::print(int message, Values values) {
  append(Op::print, {}, std::move(values), {.subject = Subject::message(message)});
}

const Node* GraphBuilder::check(Value condition, int message, std::span<const Value> values) {
  return append(Op::check, {}, joined({condition}, values), {.subject = Subject::message(message)});
}

void GraphBuilder::exit_if(Value condition, Values results) {
  results.insert(results.begin(), condition);
  append(Op::exit_if, {}, std::move(results));
}

void GraphBuilder::parallel(std::span<const Bounds> axes, Region body,
                            const Attributes& attributes) {
  Values bounds;
  for (const auto& [begin, end] : axes) bounds.insert(bounds.end(), {begin, end});
  append(Op::parallel, {}, std::move(bounds), attributes, only(std::move(body)));
}

void GraphBuilder::scope(int label, Region body) {
  append(Op::scope, {}, {}, {.subject = Subject::label(label)}, only(std::move(body)));
}

void GraphBuilder::leave(int label) {
  append(Op::leave, {}, {}, {.subject = Subject::label(label)});
}

Value GraphBuilder::active_threads() { return append(Op::active_threads, thread_set, {}); }

Value GraphBuilder::matching_threads(Value members, Value value) {
  return append(Op::matching_threads, thread_set, {members, value});
}

Value GraphBuilder::ballot(Value members, Value condition) {
  return append(Op::ballot, thread_set, {members, condition});
}

Value GraphBuilder::shuffle(Value members, Value value, Value source) {
  return append(Op::shuffle, value->type, {members, value, source});
}

Value GraphBuilder::any_lane(Value mask) {
  return append(Op::any_lane, Type::of(DType::u1), {mask});
}

Value GraphBuilder::first_lane(Value value, Value mask) {
  return append(Op::first_lane, Type::of(value->dtype()), {value, mask});
}

Value GraphBuilder::swap_lanes(Value value, int distance) {
  return append(Op::swap_lanes, value->type, {value}, {.immediate = distance});
}

Value GraphBuilder::rotate_lanes(Value value, int distance) {
  return append(Op::rotate_lanes, value->type, {value}, {.immediate = distance});
}

Value GraphBuilder::pack_lanes(Value value, Value mask) {
  return append(Op::pack_lanes, value->type, {value, mask});
}

Value GraphBuilder::count_lanes(Value mask) {
  return append(Op::count_lanes, Type::of(DType::i32), {mask});
}

Value GraphBuilder::reduce_lanes(Value value, AtomicOp op) {
  return append(Op::reduce_lanes, Type::of(value->dtype()), {value}, {.atomic = op});
}

Values GraphBuilder::per_lane(Value mask, std::span<const Value> vectors, Region body) {
  std::vector<Type> types;
  types.reserve(body.yields.size());
  for (const Value scalar : body.yields) types.push_back(Type::of(scalar->dtype(), true));
  return append(Op::per_lane, {}, joined({mask}, vectors), {}, only(std::move(body)), types)
      ->results;
}

}  // namespace taichi_lite::ir
