// A kernel: its interface, the memory it names, and the tasks that it runs in order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "taichi_lite/ir/node.h"
#include "taichi_lite/runtime/placement.h"
#include "taichi_lite/runtime/signature.h"
#include "taichi_lite/runtime/sparse/sparse_layout.h"

namespace taichi_lite::ir {

// A sparse tree. It takes a memory parameter for its handle, and then one for each column.
struct Tree {
  std::shared_ptr<const sparse::SparseLayout> layout;
  int parameter = 0;
  std::set<int> kept_inactive = {};  // the nodes whose cells no write of this kernel activates

  [[nodiscard]] int parameter_of(int column) const { return parameter + 1 + column; }
};

struct TreeNode {
  int tree = 0;  // in Kernel::trees
  int node = 0;  // in its layout

  bool operator==(const TreeNode&) const = default;
};

struct PackedField;  // packed_field.h

// A view of memory as an N-dimensional grid of scalars, vectors or matrices. Scratch lasts for one
// launch. Each lane has a local buffer to itself, and each block a shared one. Two buffers of
// one kernel overlap only if they have the same storage or, in the aliased variant, if one is an
// array.
struct Buffer {
  enum class Kind : std::uint8_t { field, array, scratch, local, shared };

  struct Component {
    int parameter = 0;  // the memory parameter that holds it; fields only
    Placement placement;
  };

  Kind kind = Kind::field;
  std::string name;
  DType dtype = DType::f32;
  Shape element;
  int rank = 0;
  int parameter = 0;                  // array
  std::vector<std::int64_t> extents;  // all but arrays
  std::vector<std::int64_t> origin;   // field: the first index on each axis
  std::vector<Component> components;  // all but arrays: one for each scalar of the element
  // An earlier field, with a storage of its own, that this field may have scalars in common with.
  std::optional<int> stored_with;
  // A sparse field: for each component, the node whose cells hold it. The component's placement
  // then has one index, which is a cell's position.
  std::vector<TreeNode> holders = {};
  // After `lower_sparse`, a buffer of one axis in a column of this tree.
  std::optional<int> column_of = {};
  bool is_bookkeeping = false;  // such a column says what is active, and holds no field
  // A local buffer of one axis, which holds the frames of recursive calls. The lanes of a task
  // divide it among themselves.
  bool is_call_stack = false;
  // A quantised field: where its scalars lie in the words that other buffers hold. Its dtype is the
  // one that it computes in, and its components and holders are those of the words.
  std::shared_ptr<const PackedField> packed = {};

  [[nodiscard]] bool is_sparse() const { return !holders.empty(); }
};

// The cells that a struct-for runs over. Axis k of the loop is axis k of the domain, from its first
// index to its last. A pass that gives the loop other axes or bounds makes it a `plain_box`.
//
// A domain is not memory: to loop over a field takes no argument, and is no access to it.
struct Domain {
  std::string name;
  // The field or array. There is none for a field that the kernel does not access, for a struct
  // field, or for a node of a layout tree.
  std::optional<int> buffer;
  std::vector<std::int64_t> extents;  // all but arrays
  std::vector<std::int64_t> origin;   // likewise
  // If there is one, the loop runs over its cells that are active when the loop begins.
  std::optional<TreeNode> sparse = {};
  // Where the cells of `sparse` are the words of a quant array: how many indices of each axis one
  // of them holds. `lower_quantized` leaves no loop over such a domain.
  std::vector<std::int64_t> per_word = {};
};

struct Variable {
  std::string name;
  DType dtype = DType::i32;
  int size = 1;
};

// What the user asked of a parallel loop. Zero leaves the choice to the compiler.
struct LoopHints {
  int max_threads = 0;
  int block_size = 0;
  int lanes = 0;
  bool in_order = false;  // it runs as a serial loop would, on any backend
};

// A buffer that each thread of a task may update in a copy of its own.
struct CopiedTarget {
  int buffer = 0;
  int slot = 0;  // of its address, or -1 for scratch; components may lie in several allocations
  Reduction reduction = Reduction::add;
  std::int64_t updates = 1;  // an estimate for one iteration
  // The updates' results are used, so no copy is made. One thread alone still needs no atomics.
  bool only_in_place = false;
};

enum class AtomicLowering : std::uint8_t { plain, register_reduction, thread_copy, hardware };

struct AtomicReport {
  int location = 0;
  std::string target;
  AtomicOp op = AtomicOp::add;
  AtomicLowering lowering = AtomicLowering::hardware;
  std::string reason;
};

// What a pass has made of the code at one place, and why.
struct Remark {
  int location = 0;
  std::string text;
};

// A change to an element that other iterations of the loop read or change as well.
struct SharedUpdate {
  int location = 0;
  int buffer = 0;
};

// How many threads of a GPU have work: `scale` times the i32 arguments in these slots, over the
// divisor. It only sizes the grid, so it may be rough. A scale of 0 means that nothing is known.
struct ThreadEstimate {
  std::int64_t scale = 0;
  std::vector<int> slots = {};
  std::int64_t divisor = 1;
};

// A barrier separates each task from the next. A serial task's graph runs once. A parallel task's
// graph runs on every worker, and its one `parallel` node runs that worker's share of the loop.
// Only `group_iterations` leaves two, which divide the iterations between them.
struct Task {
  std::shared_ptr<const Graph> graph;
  bool parallel = false;
  int location = 0;
  LoopHints hints;
  bool in_order = false;  // one lane of one thread runs the loop, from its first iteration
  // Not zero if the loop is cooperative: it uses `ti.simt`, and so many consecutive iterations are
  // the threads of one block.
  int threads_per_block = 0;
  std::optional<SharedUpdate> ordered_by;  // the reason, if the user may not expect it
  // `lower_sparse` has added it. On a GPU it runs even after a failed check, so that the tree is
  // valid.
  bool is_bookkeeping = false;
  bool lanes_may_collide = false;  // it reads and assigns an element that the data picks
  std::vector<CopiedTarget> copied;

  int lanes = 1;
  int rows = 1;                  // that each iteration runs together; see `block_rows`
  int block_size = 1;            // on a GPU
  std::int64_t iterations = -1;  // on a GPU, if it is a constant
  ThreadEstimate busy_threads;   // otherwise
  std::int64_t cost = 1;         // an estimate of the cycles that 16 iterations take
  // On the CPU, yields the iteration count, the step that ranges should start on, and the number
  // of elements that each copied target spans.
  std::shared_ptr<const Graph> setup;

  // The decisions taken, for the user to read.
  std::string lanes_reason;
  std::string sparse_plan;  // of a loop over a sparse field
  std::vector<AtomicReport> atomics;
  std::vector<Remark> remarks;
};

// A math function that is compiled once, and called wherever a task still has its op. The graph's
// `argument` leaves are the operands, and it yields the result.
struct Routine {
  Op op = Op::exp;
  DType dtype = DType::f32;
  int lanes = 1;
  std::shared_ptr<const Graph> graph;
};

// How the iterations of a kernel's parallel loops may depend on one another.
enum class Iterations : std::uint8_t {
  unordered,    // they may meet at an element, which the compiler then protects
  independent,  // the author vouches that only atomics meet, and that their order is free
  in_order,     // on the CPU, they give the results of running one after another
};

// The frontend gives a kernel one task that holds all its code, with `parallel` nodes in the root
// region or in scopes within it. The root's yields are the kernel's results, element by element.
struct Kernel {
  Signature signature;
  std::vector<Buffer> buffers;
  std::vector<Variable> variables;
  std::vector<LoopHints> hints;  // one for each parallel loop
  std::vector<Domain> domains;
  std::vector<Tree> trees;
  std::vector<TreeNode> tree_nodes;                         // those that ops name
  std::vector<SourceLocation> locations{SourceLocation{}};  // the first is "unknown"
  std::vector<Task> tasks;
  std::vector<Routine> routines;
  Iterations iterations = Iterations::unordered;

  [[nodiscard]] const Buffer& buffer(int number) const {
    return buffers[static_cast<std::size_t>(number)];
  }
  // Equal for buffers that may have scalars in common whatever the arguments are.
  [[nodiscard]] int storage_of(int number) const {
    return buffer(number).stored_with.value_or(number);
  }
  [[nodiscard]] const Tree& tree(int number) const {
    return trees[static_cast<std::size_t>(number)];
  }
  // What an op on a sparse tree works on.
  [[nodiscard]] TreeNode tree_node_of(const Node& op) const {
    return tree_nodes.at(static_cast<std::size_t>(op.tree_node()));
  }
  // The subject for such an op.
  Subject subject_for(TreeNode node) {
    const auto number = std::ranges::find(tree_nodes, node) - tree_nodes.begin();
    if (number == std::ssize(tree_nodes)) tree_nodes.push_back(node);
    return Subject::tree_node(static_cast<int>(number));
  }
  // The node whose active cells a parallel loop runs over, if it does.
  [[nodiscard]] std::optional<TreeNode> sparse_domain(const Node& loop) const {
    if (loop.domain == plain_box) return std::nullopt;
    return domains[static_cast<std::size_t>(loop.domain)].sparse;
  }
  [[nodiscard]] const Parameter& parameter(int number) const {
    return signature.parameters[static_cast<std::size_t>(number)];
  }
};

}  // namespace taichi_lite::ir
