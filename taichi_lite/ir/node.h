// Structured SSA: a graph is a tree of regions, each an ordered list of nodes.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "taichi_lite/ir/op.h"

namespace taichi_lite::ir {

struct Type {
  enum class Kind : std::uint8_t { none, scalar, pointer };

  Kind kind = Kind::none;
  DType dtype = DType::u1;
  bool varying = false;  // one value for each lane; only after vectorising

  static constexpr Type of(DType dtype, bool varying = false) {
    return {Kind::scalar, dtype, varying};
  }
  static constexpr Type pointer() { return {Kind::pointer, DType::u64, false}; }
  bool operator==(const Type&) const = default;
};

struct Node;
using Value = const Node*;
using Values = std::vector<Value>;

// A node sees the values defined before it in its own region and in the enclosing ones.
struct Region {
  Values arguments;
  std::vector<const Node*> body;
  Values yields;
};

// Who else may touch the memory that an atomic updates.
enum class Sharing : std::uint8_t {
  shared,     // other threads: it needs a hardware atomic
  exclusive,  // only other lanes of this thread
  copied,     // it goes to the thread's own copy if the launch made one, and is shared otherwise
};

// What a node refers to besides values: the buffer of a load, the message of a print, and so on.
// The op's traits say which kind it has.
struct Subject {
  SubjectKind kind = SubjectKind::none;
  int number = 0;

  static constexpr Subject buffer(int number) { return {SubjectKind::buffer, number}; }
  static constexpr Subject variable(int number) { return {SubjectKind::variable, number}; }
  static constexpr Subject message(int number) { return {SubjectKind::message, number}; }
  static constexpr Subject label(int number) { return {SubjectKind::label, number}; }
  static constexpr Subject hints(int number) { return {SubjectKind::hints, number}; }
  static constexpr Subject copied_target(int number) {
    return {SubjectKind::copied_target, number};
  }
  static constexpr Subject tree_node(int number) { return {SubjectKind::tree_node, number}; }
  static constexpr Subject literal(int number) { return {SubjectKind::literal, number}; }
  bool operator==(const Subject&) const = default;
};

// The domain of a parallel loop that only has bounds, as one over a range does.
inline constexpr int plain_box = -1;

// The parts of a node that are neither values nor regions. Op says which ones it uses.
struct Attributes {
  std::int64_t immediate = 0;
  Subject subject;
  int lane_stride = 0;
  int domain = plain_box;  // of a parallel loop: its number in Kernel::domains
  // Of a read or a write on a GPU: the bytes that its address, before the displacement, is known to
  // be a multiple of.
  int alignment = 0;
  AtomicOp atomic = AtomicOp::add;
  Sharing sharing = Sharing::shared;
  bool relaxed = false;    // a read of what others update atomically; an atomic that is no lock
  bool fast = false;       // a product may fuse with its sum, and a loop's sum be reordered
  bool streaming = false;  // a write that should go past the cache
  bool rolled = false;     // a short loop, seldom run, that no compiler should unroll
  bool keeps_inactive = false;  // a write to a sparse field that is dropped if the cell is inactive
  // A counted loop whose iterations touch no element that an earlier one has changed.
  bool independent = false;
  bool operator==(const Attributes&) const = default;
};

// Throws the InternalError for code that takes the node for something that it is not.
[[noreturn]] void throw_mistaken_for(const Node& node, const char* expected);

struct Node : Attributes {
  Op op = Op::constant;
  Type type;
  bool used = true;  // whether anything needs its value; exact in a finished graph
  int id = 0;        // its position in the graph's storage
  int location = 0;  // index into Kernel::locations
  Values operands;
  std::vector<Region> regions;
  Values results;  // of a node that gives any number of values

  [[nodiscard]] DType dtype() const { return type.dtype; }
  [[nodiscard]] Category category() const { return info(op).category; }
  [[nodiscard]] const Traits& traits() const { return info(op).traits; }
  [[nodiscard]] bool is_movable() const { return info(op).is_movable(); }
  [[nodiscard]] bool is_constant() const { return op == Op::constant; }
  [[nodiscard]] Bits bits() const { return static_cast<Bits>(immediate); }
  // The value of an integer constant.
  [[nodiscard]] std::optional<std::int64_t> integer() const {
    if (!is_constant() || is_float(dtype())) return std::nullopt;
    return decode_integer(dtype(), bits());
  }

  // The operands of arithmetic: the only one, or the first two. operands.h names those of other
  // ops.
  [[nodiscard]] Value operand() const { return operands[0]; }
  [[nodiscard]] Value left() const { return operands[0]; }
  [[nodiscard]] Value right() const { return operands[1]; }
  // The type that arithmetic works on, which a comparison or a cast does not give.
  [[nodiscard]] DType operand_type() const { return operands.back()->dtype(); }

  // Its subject. Each of these throws unless the op has one of that kind.
  [[nodiscard]] int buffer() const { return number_of(SubjectKind::buffer, "an op on a buffer"); }
  [[nodiscard]] int variable() const {
    return number_of(SubjectKind::variable, "an op on a variable");
  }
  [[nodiscard]] int message() const {
    return number_of(SubjectKind::message, "an op with a message");
  }
  [[nodiscard]] int label() const { return number_of(SubjectKind::label, "an op with a label"); }
  [[nodiscard]] int hints() const { return number_of(SubjectKind::hints, "an op with hints"); }
  [[nodiscard]] int tree_node() const {
    return number_of(SubjectKind::tree_node, "an op on a sparse tree");
  }
  [[nodiscard]] int copied_target() const {
    return number_of(SubjectKind::copied_target, "an op on a copied target");
  }

 private:
  [[nodiscard]] int number_of(SubjectKind kind, const char* expected) const {
    if (subject.kind != kind) throw_mistaken_for(*this, expected);
    return subject.number;
  }
};

// A finished graph never changes. Passes read one and build another.
struct Graph {
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  std::deque<Node> nodes;
  Region root;
};

// Something known about each node of one graph.
template <typename T>
class NodeMap {
 public:
  explicit NodeMap(const Graph& graph, const T& initial = {})
      : entries_(graph.nodes.size(), Entry{initial}) {}
  T& operator[](Value value) { return entries_[static_cast<std::size_t>(value->id)].value; }
  const T& operator[](Value value) const {
    return entries_[static_cast<std::size_t>(value->id)].value;
  }

 private:
  struct Entry {
    T value;
  };
  std::vector<Entry> entries_;
};

// Visits every node of a region in program order, each before those nested in it.
template <typename Visitor>
void walk(const Region& region, const Visitor& visit) {
  for (const Node* node : region.body) {
    visit(*node);
    for (const Region& nested : node->regions) walk(nested, visit);
  }
}

}  // namespace taichi_lite::ir
