#include "taichi_lite/analysis/overwritten_arrays.h"

#include <algorithm>
#include <compare>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// The indices that some stores take on one axis.
struct Span {
  enum class Kind : std::uint8_t {
    value,           // that of the node with this id, as for a loop that is still open
    constant,        // this one
    below_constant,  // all from 0 up to this one
    below_argument,  // all from 0 up to the argument in this slot
  };

  Kind kind = Kind::value;
  std::int64_t number = 0;
  auto operator<=>(const Span&) const = default;
};

struct Piece {
  int parameter = 0;
  std::vector<Span> spans;  // one for each axis, and then one for the element's scalars
  auto operator<=>(const Piece&) const = default;
};

// What a stretch of code does.
struct Summary {
  std::set<Piece> pieces;  // on every path, it stores these before any read of their array
  std::set<int> reads;     // the parameters of the arrays that it may read
  std::set<int> leaves;    // the labels of the scopes around it that it may leave
  bool exits = false;      // whether it may end the loop that it is directly in

  void add_effects(const Summary& other) {
    reads.insert(other.reads.begin(), other.reads.end());
    leaves.insert(other.leaves.begin(), other.leaves.end());
    exits = exits || other.exits;
  }
};

// Such a type holds every extent that a launch accepts as equal to a bound, and each index below.
bool is_wide_integer(DType dtype) { return is_integer(dtype) && bit_width(dtype) >= 32; }

class Finder {
 public:
  explicit Finder(const Kernel& kernel) : kernel_(kernel) {
    // The scalar -1 stands for one that is not known.
    walk(kernel.tasks.front().graph->root, [&](const Node& node) {
      if (node.traits().addressing != Addressing::variable || !node.traits().writes) return;
      ++assignments_[{node.variable(), VariableAccess(node).index()->integer().value_or(-1)}];
    });
  }

  Summary summarise(const Region& region, Value counted_exit = nullptr) {
    Summary whole;
    std::set<int> declared;
    for (const Value node : region.body) {
      follow_variables(*node, declared);
      if (node == counted_exit) continue;
      const Summary part = summarise(*node);
      for (const Piece& piece : part.pieces) {
        if (whole.leaves.empty() && !whole.exits && !whole.reads.contains(piece.parameter)) {
          whole.pieces.insert(piece);
        }
      }
      whole.add_effects(part);
    }
    return whole;
  }

 private:
  using Scalar = std::pair<int, std::int64_t>;  // of a variable

  // A scalar that is assigned once, in the region that declares it, is another name for that value.
  void follow_variables(const Node& node, std::set<int>& declared) {
    if (node.op == Op::declare) {
      declared.insert(node.variable());
      held_.erase(held_.lower_bound({node.variable(), 0}),
                  held_.lower_bound({node.variable() + 1, 0}));
    }
    if (node.op != Op::get && node.op != Op::set) return;
    const VariableAccess access(node);
    const Scalar scalar{node.variable(), access.index()->integer().value_or(-1)};
    if (node.op == Op::get) {
      if (const auto found = held_.find(scalar); found != held_.end()) read_[&node] = found->second;
    } else if (declared.contains(scalar.first) && assignments_[scalar] == 1 &&
               !assignments_.contains({scalar.first, -1})) {
      held_[scalar] = access.value();
    }
  }

  // The value behind variables and behind casts that keep an index. Null if it is no such integer.
  [[nodiscard]] Value source_of(Value value) const {
    while (is_wide_integer(value->dtype())) {
      if (const auto found = read_.find(value); found != read_.end()) {
        value = found->second;
      } else if (value->op == Op::cast || value->op == Op::index_cast) {
        value = value->operand();
      } else {
        return value;
      }
    }
    return nullptr;
  }

  Summary summarise(const Node& node) {
    if (node.op == Op::branch) return summarise_branch(Branch(node));
    if (node.op == Op::parallel) return summarise_parallel(node);
    if (node.op == Op::loop) return summarise_loop(node);
    if (node.op == Op::scope) {
      Summary summary = summarise(node.regions.front());
      summary.leaves.erase(node.label());
      return summary;
    }
    Summary summary{.exits = node.op == Op::exit_if};
    for (const Region& region : node.regions) summary.add_effects(summarise(region));
    if (node.op == Op::leave) summary.leaves.insert(node.label());
    if (node.subject.kind != SubjectKind::buffer) return summary;
    const Buffer& buffer = kernel_.buffer(node.buffer());
    if (buffer.kind != Buffer::Kind::array) return summary;
    if (node.traits().reads) summary.reads.insert(buffer.parameter);
    if (node.op == Op::store) add_store(summary, buffer, LogicalAccess(node));
    return summary;
  }

  void add_store(Summary& summary, const Buffer& buffer, const LogicalAccess& store) const {
    const Parameter& parameter = kernel_.parameter(buffer.parameter);
    if (buffer.dtype != parameter.dtype || buffer.element != parameter.shape ||
        buffer.rank != parameter.rank) {
      return;
    }
    Values indices(store.indices().begin(), store.indices().end());
    indices.push_back(store.component());
    Piece piece{buffer.parameter};
    for (const Value index : indices) {
      const Value source = source_of(index);
      if (source == nullptr) return;
      const std::optional<std::int64_t> constant = source->integer();
      piece.spans.push_back(constant ? Span{Span::Kind::constant, *constant}
                                     : Span{Span::Kind::value, source->id});
    }
    summary.pieces.insert(std::move(piece));
  }

  Summary summarise_branch(const Branch& branch) {
    const Summary first = summarise(branch.if_true());
    const Summary second = summarise(branch.if_false());
    Summary both;
    std::ranges::set_intersection(first.pieces, second.pieces,
                                  std::inserter(both.pieces, both.pieces.end()));
    both.add_effects(first);
    both.add_effects(second);
    return both;
  }

  Summary summarise_parallel(const Node& node) {
    const Parallel loop(node);
    Summary summary = summarise(loop.body());
    if (kernel_.sparse_domain(node) || loop.axes() == 0) summary.pieces.clear();
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      repeat(summary, loop.indices()[axis], loop.bounds(axis));
    }
    return summary;
  }

  Summary summarise_loop(const Node& node) {
    const Region& body = Loop(node).body();
    const std::optional<Counter> counter = find_counter(node);
    const auto exit = std::ranges::find(body.body, Op::exit_if, &Node::op);
    Summary summary = summarise(body, counter ? *exit : nullptr);
    if (counter) {
      repeat(summary, counter->index, {counter->begin, counter->end});
    } else {
      summary.pieces.clear();
    }
    summary.exits = false;
    return summary;
  }

  // From one iteration to all of them. A piece that does not depend on the index is dropped, since
  // the loop may be empty, and so is one that has it twice, which is a diagonal.
  void repeat(Summary& summary, Value index, Bounds bounds) const {
    const std::set<Piece> pieces = std::exchange(summary.pieces, {});
    const Value begin = source_of(bounds.begin);
    const Value end = source_of(bounds.end);
    if (!summary.leaves.empty() || summary.exits || begin == nullptr || begin->integer() != 0 ||
        end == nullptr || (!end->is_constant() && end->op != Op::argument)) {
      return;
    }
    const Span own{Span::Kind::value, index->id};
    const Span all = end->is_constant() ? Span{Span::Kind::below_constant, *end->integer()}
                                        : Span{Span::Kind::below_argument, end->immediate};
    for (Piece piece : pieces) {
      if (summary.reads.contains(piece.parameter) || std::ranges::count(piece.spans, own) != 1) {
        continue;
      }
      std::ranges::replace(piece.spans, own, all);
      summary.pieces.insert(std::move(piece));
    }
  }

  const Kernel& kernel_;
  std::map<Scalar, int> assignments_;
  std::map<Scalar, Value> held_;
  std::map<Value, Value> read_;  // what each `get` of those gives
};

// The box that distinct pieces fill, if they do. They differ only in their constant indices.
std::vector<BoxExtent> box_of(std::span<const Piece* const> pieces) {
  std::vector<BoxExtent> box;
  double corners = 1;
  for (std::size_t axis = 0; axis < pieces.front()->spans.size(); ++axis) {
    const auto [kind, number] = pieces.front()->spans[axis];
    if (kind == Span::Kind::value) return {};
    if (kind == Span::Kind::below_argument) {
      box.push_back({.slot = static_cast<int>(number)});
    } else if (kind == Span::Kind::below_constant) {
      box.push_back({.constant = number});
    } else {
      const auto index = [axis](const Piece* piece) { return piece->spans[axis].number; };
      const auto [least, most] = std::ranges::minmax(pieces, {}, index);
      if (index(least) != 0 || index(most) >= std::ssize(pieces)) return {};
      box.push_back({.constant = index(most) + 1});
      corners *= static_cast<double>(index(most) + 1);
    }
  }
  return corners == static_cast<double>(pieces.size()) ? box : std::vector<BoxExtent>{};
}

// Later passes give checks to a loop whose threads work together.
bool may_stop(const Graph& graph) {
  bool found = false;
  walk(graph.root, [&](const Node& node) {
    found = found || node.op == Op::check || node.op == Op::call || node.traits().convergent;
  });
  return found;
}

}  // namespace

void mark_overwritten_arrays(Kernel& kernel) {
  std::vector<Parameter>& parameters = kernel.signature.parameters;
  for (Parameter& parameter : parameters) parameter.overwritten.clear();
  const auto is_output = [](const Parameter& parameter) {
    return parameter.kind == Parameter::Kind::array && parameter.written;
  };
  if (kernel.tasks.size() != 1 || std::ranges::none_of(parameters, is_output)) return;
  const Graph& graph = *kernel.tasks.front().graph;
  if (may_stop(graph)) return;

  const Summary summary = Finder(kernel).summarise(graph.root);
  std::map<Piece, std::vector<const Piece*>> alike;
  for (const Piece& piece : summary.pieces) {
    Piece pattern = piece;
    for (Span& span : pattern.spans) span.number *= span.kind == Span::Kind::constant ? 0 : 1;
    alike[pattern].push_back(&piece);
  }
  // Of several boxes, the one that most loops went into is the likeliest to be the whole array.
  std::vector<std::ptrdiff_t> most_loops(parameters.size(), -1);
  for (const auto& [pattern, pieces] : alike) {
    const auto number = static_cast<std::size_t>(pattern.parameter);
    const auto loops = std::ssize(pattern.spans) -
                       std::ranges::count(pattern.spans, Span::Kind::constant, &Span::kind);
    if (std::vector<BoxExtent> box = box_of(pieces); !box.empty() && loops > most_loops[number]) {
      most_loops[number] = loops;
      parameters[number].overwritten = std::move(box);
    }
  }
}

}  // namespace taichi_lite::analysis
