#include "taichi_lite/passes/nests/jammer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"

namespace taichi_lite::passes {

using namespace ir;

namespace {

constexpr int most_iterations = 8;
constexpr double fewest_trips = 4;
// In simple instructions, for all the iterations.
constexpr int largest_group = 640;

// As many as leave half of the registers for their sums, at two registers for each.
int count_for_loop(const Node& loop, const NodeMap<bool>& differs, const NodeMap<bool>& by_lane,
                   const Target& target) {
  bool shares_vector = false;
  bool shares_scalar = false;
  for (const Node* node : loop.regions[0].body) {
    if (node->op == Op::load && !differs[node])
      (by_lane[node] ? shares_vector : shares_scalar) = true;
  }
  const auto sums = static_cast<unsigned>(
      std::ranges::count_if(Loop(loop).carried(), [&](Value value) { return differs[value]; }));
  if (sums == 0 || by_lane[&loop] || !(shares_vector || shares_scalar) ||
      analysis::estimate_trips(loop).value_or(fewest_trips) < fewest_trips) {
    return 1;
  }
  const unsigned registers = target.vector_bits >= 512 ? 32 : 16;
  return std::min(static_cast<int>(std::bit_floor(registers / 4 / sums)),
                  shares_vector ? most_iterations : most_iterations / 2);
}

}  // namespace

bool may_jam_axis(const Kernel& kernel, const Task& task, std::size_t jammed,
                  const analysis::Accesses& accesses, Variant variant) {
  const Node& loop = analysis::parallel_loop(*task.graph);
  const DType type = Parallel(loop).indices()[jammed]->dtype();
  if (task.in_order || task.lanes_may_collide || task.hints.lanes != 0 ||
      kernel.sparse_domain(loop) || variant.strided || (type != DType::i32 && type != DType::i64)) {
    return false;
  }
  const NodeMap<bool> invariant = analysis::invariant_values(*task.graph);
  bool is_plain = true;
  walk(loop.regions[0], [&](const Node& node) {
    is_plain = is_plain && (node.is_movable() || node.op == Op::load || node.op == Op::store ||
                            node.op == Op::branch || node.op == Op::loop || node.op == Op::exit_if);
  });
  for (int number = 0; is_plain && number < std::ssize(kernel.buffers); ++number) {
    const Values& all = accesses.to(number);
    if (all.empty()) continue;
    const Buffer& buffer = kernel.buffer(number);
    if (buffer.kind == Buffer::Kind::local || buffer.is_sparse()) return false;
    if (accesses.is_read_only(number)) continue;
    if (accesses.is_aliased(number)) return false;
    if (std::ranges::count(all, Op::load, &Node::op) == 0) continue;
    for (std::size_t axis = 0; axis < Parallel(loop).axes(); ++axis)
      is_plain = is_plain && analysis::axis_separates(loop, axis, all, invariant);
  }
  return is_plain;
}

int count_worth_jamming(const Node& node, const NodeMap<bool>& differs,
                        const NodeMap<bool>& by_lane, const Target& target) {
  if (differs[&node]) return 1;
  int count = node.op == Op::loop ? count_for_loop(node, differs, by_lane, target) : 1;
  for (const Region& region : node.regions) {
    for (const Node* nested : region.body)
      count = std::max(count, count_worth_jamming(*nested, differs, by_lane, target));
  }
  return std::max(count, 1);
}

int limit_by_size(int count, const Region& region, const NodeMap<bool>& differs) {
  int size = 0;
  walk(region, [&](const Node& node) { size += differs[&node] ? info(node.op).cost : 0; });
  while (count > 1 && count * size > largest_group) count /= 2;
  return count;
}

void Jammer::start_group(Value index, Value first, int count, const NodeMap<bool>& differs,
                         std::int64_t step) {
  Values indices;
  for (int k = 0; k < count; ++k)
    indices.push_back(
        builder().binary(Op::add, first, builder().integer(first->dtype(), k * step)));
  start_group(index, std::move(indices), differs);
}

void Jammer::start_group(Value index, Values indices, const NodeMap<bool>& differs) {
  count_ = static_cast<int>(indices.size());
  differs_ = &differs;
  copies_[index] = std::move(indices);
}

void Jammer::select_copy(Value value, int iteration) {
  if (!differs(value)) return;
  expect(iteration < std::ssize(copies_[value]), "a value is jammed before its users");
  replace(value, copies_[value][static_cast<std::size_t>(iteration)]);
}

Values Jammer::spread(std::span<const Value> values, const Values& receivers) {
  Values all;
  for (std::size_t k = 0; k < values.size(); ++k) {
    for (int iteration = 0; iteration < count_of(receivers[k]); ++iteration) {
      select_copy(values[k], iteration);
      all.push_back(mapped(values[k]));
    }
  }
  return all;
}

void Jammer::receive(const Values& receivers, std::span<const Value> all) {
  for (const Value receiver : receivers) {
    const auto own = all.first(static_cast<std::size_t>(count_of(receiver)));
    copies_[receiver].assign(own.begin(), own.end());
    replace(receiver, own.front());
    all = all.subspan(own.size());
  }
}

void Jammer::repeat(std::span<const Node* const> nodes) {
  std::vector<Values> inputs;
  for (const Node* node : nodes) inputs.push_back(analysis::outside_values(*node));
  for (iteration_ = 0; iteration_ < count_; ++iteration_) {
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      for (const Value input : inputs[k]) select_copy(input, iteration_);
      visit(*nodes[k]);
      const auto keep = [&](Value output) {
        if (iteration_ == 0) copies_[output].clear();
        copies_[output].push_back(mapped(output));
      };
      std::ranges::for_each(nodes[k]->results, keep);
      if (nodes[k]->type.kind != Type::Kind::none) keep(nodes[k]);
    }
  }
  iteration_ = 0;
}

void Jammer::jam_body(const Region& region, const Node* owner) {
  for (const Node* node : region.body) jam(*node, owner);
}

void Jammer::jam_branch(const Node& node) {
  const auto side = [&](const Region& region) {
    return [&] {
      jam_body(region, &node);
      return spread(region.yields, node.results);
    };
  };
  const Branch branch(node);
  receive(node.results, builder().branch(mapped(branch.condition()), side(branch.if_true()),
                                         side(branch.if_false())));
}

void Jammer::jam_loop(const Node& node) {
  const Loop loop(node);
  const auto body = [&](const Values& carried) {
    receive(loop.carried(), carried);
    jam_body(loop.body(), &node);
    return spread(loop.next(), loop.carried());
  };
  receive(node.results, builder().loop(spread(loop.initial(), loop.carried()), body, node));
}

void Jammer::jam(const Node& node, const Node* owner) {
  builder().set_location(node.location);
  if (differs(&node)) {
    repeat(std::array{&node});
  } else if (node.op == Op::branch) {
    jam_branch(node);
  } else if (node.op == Op::loop) {
    jam_loop(node);
  } else if (node.op == Op::exit_if) {
    builder().exit_if(mapped(Exit(node).condition()), spread(Exit(node).results(), owner->results));
  } else {
    visit(node);
  }
}

}  // namespace taichi_lite::passes
