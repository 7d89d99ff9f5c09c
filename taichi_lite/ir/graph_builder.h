// Builds a graph in program order, folding and numbering values as it goes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "taichi_lite/ir/operands.h"
#include "taichi_lite/ir/value_table.h"

namespace taichi_lite::ir {

class GraphBuilder {
 public:
  GraphBuilder();

  // Both apply to the nodes made from now on.
  void set_location(int location) { location_ = location; }
  void set_fast_math(bool fast) { fast_math_ = fast; }
  [[nodiscard]] int location() const { return location_; }
  [[nodiscard]] bool fast_math() const { return fast_math_; }

  Value constant(DType type, Bits bits);
  // An integer in a type of either kind; it wraps or rounds.
  Value integer(DType type, std::int64_t value);
  Value real(DType type, double value) { return constant(type, encode_float(type, value)); }
  Value boolean(bool value) { return constant(DType::u1, value ? 1 : 0); }
  Value argument(DType type, int slot);
  Value leaf(Op op, Type type, Attributes attributes = {});

  Value unary(Op op, Value operand);
  Value binary(Op op, Value left, Value right);
  Value select(Value condition, Value if_true, Value if_false);
  Value mul_add(Value a, Value b, Value c);
  Value cast(Value operand, DType type);
  Value bit_cast(Value operand, DType type);
  // Any arithmetic op. The result varies if an operand does.
  Value arithmetic(Op op, DType type, Values operands);

  // Appends a node as it is, with a `result` value for each of `result_types`. This is for copying
  // nodes; the functions below and `Element` know the order of each op's operands.
  const Node* append(Op op, Type type, Values operands, Attributes attributes = {},
                     std::vector<Region> regions = {}, const std::vector<Type>& result_types = {});

  // Variables. In all that follows, an atomic's `data` is (value) or (expected, value).
  const Node* declare(int variable);
  Value get(int variable, DType type, Value index);
  void set(int variable, Value index, Value value);
  Value modify(int variable, Value index, AtomicOp op, std::span<const Value> data);

  // Physical accesses. The attributes have the buffer, the displacement and the lane stride.
  Values read(Address address, Value mask, const Attributes& attributes, Type type,
              std::size_t count = 1);
  void write(Address address, Value mask, const Attributes& attributes,
             std::span<const Value> values);
  Value update(Address address, const Attributes& attributes, std::span<const Value> data);
  void prefetch(Address address, const Attributes& attributes);
  void fence() { append(Op::fence, {}, {}); }

  void print(int message, Values values);
  const Node* check(Value condition, int message, std::span<const Value> values = {});

  // Between the threads of a GPU.
  Value active_threads();
  Value matching_threads(Value members, Value value);
  Value ballot(Value members, Value condition);
  Value shuffle(Value members, Value value, Value source);
  void barrier() { append(Op::barrier, {}, {}); }

  // Across lanes.
  Value any_lane(Value mask);
  Value first_lane(Value value, Value mask);
  Value swap_lanes(Value value, int distance);
  Value rotate_lanes(Value value, int distance);
  Value pack_lanes(Value value, Value mask);
  Value count_lanes(Value mask);
  Value reduce_lanes(Value value, AtomicOp op);

  // Nodes go into the innermost open region.
  void open_region();
  Value add_region_argument(Type type);
  Region close_region(Values yields = {});
  // Whether a value can be used in the open region.
  [[nodiscard]] bool is_visible(Value value) const;

  // A constant condition, or sides that are cheap arithmetic, leave no `branch` node.
  Values branch(Value condition, Region if_true, Region if_false);
  // The same, with each side built by a function that returns its yields.
  Values branch(Value condition, const std::function<Values()>& if_true,
                const std::function<Values()>& if_false);
  void when(Value condition, const std::function<void()>& body);
  // The region holds at least one `exit_if`, unless a `leave` ends the loop.
  Values loop(Values initial, Region body, Attributes attributes = {});
  // The same, with the region built by a function from its arguments to its yields.
  Values loop(Values initial, const std::function<Values(const Values&)>& body,
              Attributes attributes = {});
  void exit_if(Value condition, Values results);

  // The attributes have the hints, the domain and the axes that count down.
  void parallel(std::span<const Bounds> axes, Region body, const Attributes& attributes);
  void scope(int label, Region body);
  void leave(int label);
  // The region has an argument for each vector. Gives a vector for each of its yields.
  Values per_lane(Value mask, std::span<const Value> vectors, Region body);

  // Removes what nothing needs and hands the graph over. The builder is then spent.
  std::shared_ptr<const Graph> finish(Values yields = {});

 private:
  Node& create(Op op, Type type, Values operands, Attributes attributes);
  Value visible_equal(const Node& node);
  Value number(Op op, Type type, Values operands, Attributes attributes);
  void place(const Node& node);

  std::shared_ptr<Graph> graph_;
  std::vector<Region> open_;
  ValueTable numbered_;
  std::vector<bool> visible_;
  int location_ = 0;
  bool fast_math_ = false;
};

// Equality that tells -0.0 from +0.0 and holds for a NaN and itself.
Value same_bits(GraphBuilder& builder, Value left, Value right);

// The value that an atomic leaves in memory. `data` is (value) or (expected, value).
Value apply_atomic(GraphBuilder& builder, AtomicOp op, Value old, std::span<const Value> data);

}  // namespace taichi_lite::ir
