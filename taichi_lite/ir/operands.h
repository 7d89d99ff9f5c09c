// The operands of each op, by name. A view wraps a node and holds nothing else:
//
//   const LogicalAccess store(node);             // x[i, j][2] = v
//   store.component(), store.indices(), store.value()    // 2, (i, j), v
//
// It throws an InternalError if the node has another op. operands.cpp builds the same ops, so these
// two files alone know the order of the operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::ir {

class OperandView {
 protected:
  OperandView(const Node& node, bool fits, const char* expected) : node_(&node) {
    if (!fits) throw_mistaken_for(node, expected);
  }

  [[nodiscard]] const Node& node() const { return *node_; }
  [[nodiscard]] Value at(std::size_t position) const { return node_->operands[position]; }
  [[nodiscard]] std::span<const Value> from(std::size_t position) const {
    return std::span(node_->operands).subspan(position);
  }

 private:
  const Node* node_;
};

// Arithmetic with more than a left and a right.

class Select : OperandView {
 public:
  explicit Select(const Node& node) : OperandView(node, node.op == Op::select, "a select") {}

  [[nodiscard]] Value condition() const { return at(0); }
  [[nodiscard]] Value if_true() const { return at(1); }
  [[nodiscard]] Value if_false() const { return at(2); }
};

class Hint : OperandView {
 public:
  explicit Hint(const Node& node) : OperandView(node, node.traits().hint, "a hint") {}

  // What the node gives in code that runs.
  [[nodiscard]] Value value() const { return at(0); }
  // Of `with_derivative`.
  [[nodiscard]] Value stand_in() const { return at(1); }
  // Of `spectral_value` and `spectral_vector`: the same factor, with the values set apart.
  [[nodiscard]] Value separated() const { return at(1); }
  // Of `spectral_value`: whether some of the matrix's values are equal.
  [[nodiscard]] Value has_ties() const { return at(2); }
  // Of `least_gap`.
  [[nodiscard]] Value coarse() const { return at(1); }
};

// Accesses. The operands of each are an address and then data.

// How many operands an access to one scalar has after its address.
inline std::size_t data_size(const Node& access) {
  if (!access.traits().writes) return 0;
  return access.traits().reads && access.atomic == AtomicOp::compare_exchange ? 2 : 1;
}

class AccessView : protected OperandView {
 public:
  // What a store writes, or what an atomic applies.
  [[nodiscard]] Value value() const { return node().operands.back(); }
  // What a compare-and-swap must find.
  [[nodiscard]] Value expected() const { return at(node().operands.size() - 2); }

 protected:
  AccessView(const Node& node, Addressing addressing, const char* expected)
      : OperandView(node, node.traits().addressing == addressing, expected) {}
};

// A `get`, `set` or `modify`.
class VariableAccess : public AccessView {
 public:
  explicit VariableAccess(const Node& node)
      : AccessView(node, Addressing::variable, "an access to a variable") {}

  [[nodiscard]] Value index() const { return at(0); }
  // (), (value) or (expected, value).
  [[nodiscard]] std::span<const Value> data() const { return from(1); }
};

// A `load`, `store` or `atomic`.
class LogicalAccess : public AccessView {
 public:
  explicit LogicalAccess(const Node& node)
      : AccessView(node, Addressing::logical, "a logical access") {}

  [[nodiscard]] int buffer() const { return node().buffer(); }
  [[nodiscard]] DType dtype() const { return (node().traits().reads ? &node() : value())->dtype(); }

  [[nodiscard]] Value component() const { return at(0); }
  [[nodiscard]] Value index(std::size_t axis) const { return at(1 + axis); }
  [[nodiscard]] std::span<const Value> indices() const { return address().subspan(1); }
  // The component and then the indices, for comparing one access with another.
  [[nodiscard]] std::span<const Value> address() const {
    return from(0).first(node().operands.size() - data_size(node()));
  }
  // (), (value) or (expected, value).
  [[nodiscard]] std::span<const Value> data() const { return from(0).last(data_size(node())); }
};

// Where a physical access starts, before its constant displacement. The offset counts scalars.
struct Address {
  Value pointer;
  Value offset;

  bool operator==(const Address&) const = default;
};

// A `read`, `write` or `update`.
class PhysicalAccess : public AccessView {
 public:
  explicit PhysicalAccess(const Node& node)
      : AccessView(node, Addressing::physical, "a physical access") {}

  [[nodiscard]] Value pointer() const { return at(0); }
  [[nodiscard]] Value offset() const { return at(1); }
  [[nodiscard]] Address address() const { return {pointer(), offset()}; }
  // Of a read or a write. An update runs in one lane.
  [[nodiscard]] Value mask() const { return at(2); }
  // A value for each scalar of the run, or (expected, value). A read has none.
  [[nodiscard]] std::span<const Value> data() const {
    return from(node().op == Op::update ? 2 : 3);
  }
  // How many neighbouring scalars each lane touches.
  [[nodiscard]] std::size_t run_length() const {
    if (node().op == Op::read) return node().results.size();
    return data().size() + 1 - data_size(node());
  }
};

class Prefetch : OperandView {
 public:
  explicit Prefetch(const Node& node) : OperandView(node, node.op == Op::prefetch, "a prefetch") {}

  [[nodiscard]] Value pointer() const { return at(0); }
  [[nodiscard]] Value offset() const { return at(1); }
};

class Check : OperandView {
 public:
  explicit Check(const Node& node) : OperandView(node, node.op == Op::check, "a check") {}

  [[nodiscard]] Value condition() const { return at(0); }
  // Those that the message shows.
  [[nodiscard]] std::span<const Value> values() const { return from(1); }
};

// Control flow.

class Branch : OperandView {
 public:
  explicit Branch(const Node& node) : OperandView(node, node.op == Op::branch, "a branch") {}

  [[nodiscard]] Value condition() const { return at(0); }
  [[nodiscard]] const Region& if_true() const { return node().regions[0]; }
  [[nodiscard]] const Region& if_false() const { return node().regions[1]; }
};

class Loop : OperandView {
 public:
  explicit Loop(const Node& node) : OperandView(node, node.op == Op::loop, "a serial loop") {}

  [[nodiscard]] const Region& body() const { return node().regions[0]; }
  // The values that pass from one iteration to the next, what they start as, and what they become.
  [[nodiscard]] const Values& carried() const { return body().arguments; }
  [[nodiscard]] const Values& initial() const { return node().operands; }
  [[nodiscard]] const Values& next() const { return body().yields; }
};

class Exit : OperandView {
 public:
  explicit Exit(const Node& node) : OperandView(node, node.op == Op::exit_if, "an exit") {}

  [[nodiscard]] Value condition() const { return at(0); }
  // What the loop gives if it ends here.
  [[nodiscard]] std::span<const Value> results() const { return from(1); }
};

// The half-open range of an index that counts up.
struct Bounds {
  Value begin;
  Value end;
};

class Parallel : OperandView {
 public:
  explicit Parallel(const Node& node)
      : OperandView(node, node.op == Op::parallel, "a parallel loop") {}

  [[nodiscard]] const Region& body() const { return node().regions[0]; }
  [[nodiscard]] const Values& indices() const { return body().arguments; }
  [[nodiscard]] std::size_t axes() const { return indices().size(); }
  [[nodiscard]] Value begin(std::size_t axis) const { return at(2 * axis); }
  [[nodiscard]] Value end(std::size_t axis) const { return at((2 * axis) + 1); }
  [[nodiscard]] Bounds bounds(std::size_t axis) const { return {begin(axis), end(axis)}; }
  // Whether the program counts this axis down, as `range(n, 0, -1)` does.
  [[nodiscard]] bool counts_down(std::size_t axis) const {
    return axis < 64 && ((node().bits() >> axis) & 1) != 0;
  }
};

class LaneLoop : OperandView {
 public:
  explicit LaneLoop(const Node& node)
      : OperandView(node, node.op == Op::lane_loop, "a lane loop") {}

  [[nodiscard]] const Region& body() const { return node().regions[0]; }
  [[nodiscard]] Value index() const { return body().arguments[0]; }
  [[nodiscard]] Value count() const { return at(0); }
};

// The attributes for a loop that takes this one's place with other axes or bounds.
inline Attributes over_plain_box(Attributes loop) {
  loop.domain = plain_box;
  return loop;
}

// Between threads and across lanes.

// A `matching_threads`, `ballot`, `shuffle` or `warp_barrier`, which has only members.
class WarpExchange : OperandView {
 public:
  explicit WarpExchange(const Node& node)
      : OperandView(node, fits(node), "an exchange within a warp") {}

  static bool fits(const Node& node) {
    return node.op == Op::matching_threads || node.op == Op::ballot || node.op == Op::shuffle ||
           node.op == Op::warp_barrier;
  }

  [[nodiscard]] Value members() const { return at(0); }
  [[nodiscard]] Value value() const { return at(1); }
  // Of a shuffle: the member whose value this thread takes.
  [[nodiscard]] Value source() const { return at(2); }
};

// The other ops across lanes have one operand.
class FirstLane : OperandView {
 public:
  explicit FirstLane(const Node& node)
      : OperandView(node, node.op == Op::first_lane, "a first_lane") {}

  [[nodiscard]] Value value() const { return at(0); }
  [[nodiscard]] Value mask() const { return at(1); }
};

class PackLanes : OperandView {
 public:
  explicit PackLanes(const Node& node)
      : OperandView(node, node.op == Op::pack_lanes, "a pack_lanes") {}

  [[nodiscard]] Value value() const { return at(0); }
  [[nodiscard]] Value mask() const { return at(1); }
};

class PerLane : OperandView {
 public:
  explicit PerLane(const Node& node) : OperandView(node, node.op == Op::per_lane, "a per_lane") {}

  [[nodiscard]] const Region& body() const { return node().regions[0]; }
  [[nodiscard]] Value mask() const { return at(0); }
  // The body has an argument for each, which is one lane's scalar of it.
  [[nodiscard]] std::span<const Value> vectors() const { return from(1); }
};

}  // namespace taichi_lite::ir
