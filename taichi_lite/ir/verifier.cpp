#include "taichi_lite/ir/verifier.h"

#include "taichi_lite/ir/operands.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace taichi_lite::ir {
namespace {

bool is_varying(Value value) { return value->type.varying; }
bool is_scalar(Value value, DType type) {
  return value->type.kind == Type::Kind::scalar && value->dtype() == type;
}
bool is_index(Value value) {
  return value->type.kind == Type::Kind::scalar && is_integer(value->dtype());
}

// A uniform value may stand where a varying one is expected, but not the reverse.
bool flow_into(std::span<const Value> values, std::span<const Value> receivers) {
  return std::ranges::equal(values, receivers, [](Value value, Value receiver) {
    return is_scalar(value, receiver->dtype()) && (is_varying(receiver) || !is_varying(value));
  });
}

// Whether the value is that of an argument slot, in any integer type.
bool is_argument(Value value, int slot) {
  while (value->op == Op::cast) value = value->operand();
  return value->op == Op::argument && value->immediate == slot;
}

void check_storage(const Kernel& kernel) {
  for (int number = 0; number < std::ssize(kernel.buffers); ++number) {
    const std::optional<int> first = kernel.buffer(number).stored_with;
    if (!first) continue;
    expect(*first >= 0 && *first < number && !kernel.buffer(*first).stored_with &&
               kernel.buffer(*first).kind == Buffer::Kind::field &&
               kernel.buffer(number).kind == Buffer::Kind::field,
           "a field is stored with an earlier one that has a storage of its own");
  }
}

class Verifier {
 public:
  Verifier(const Kernel& kernel, const Graph& graph)
      : kernel_(kernel),
        graph_(graph),
        visible_(graph, false),
        declared_(kernel.variables.size()) {}

  void check_region(const Region& region, const Node* owner) {
    show(region.arguments, true);
    for (const Node* node : region.body) {
      current_ = node;
      std::ranges::for_each(node->operands, [&](Value value) { check_visible(value); });
      check_node(*node, owner);
      if (node->op == Op::scope) labels_.push_back(node->label());
      for (const Region& nested : node->regions) check_region(nested, node);
      if (node->op == Op::scope) labels_.pop_back();
      visible_[node] = true;
      show(node->results, true);
    }
    current_ = owner;
    std::ranges::for_each(region.yields, [&](Value value) { check_visible(value); });
    show(region.arguments, false);
    for (const Node* node : region.body) {
      visible_[node] = false;
      show(node->results, false);
      if (node->op == Op::declare) declared_[static_cast<std::size_t>(node->variable())] = false;
    }
  }

 private:
  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    std::string place;
    if (current_ != nullptr) {
      place = concatenate(" at '", info(current_->op).name, "' from line ",
                          kernel_.locations[static_cast<std::size_t>(current_->location)].line);
    }
    throw InternalError(
        concatenate("the IR of ", kernel_.signature.name, " breaks the rule that ", rule, place));
  }

  void show(const Values& values, bool visible) {
    for (const Value value : values) visible_[value] = visible;
  }

  void check_visible(Value value) const {
    const auto id = static_cast<std::size_t>(value->id);
    require(id < graph_.nodes.size() && &graph_.nodes[id] == value, "values stay in their graph");
    require(value->category() == Category::leaf || visible_[value], "definitions precede uses");
    require(value->type.kind != Type::Kind::none, "operands have a value");
  }

  template <typename Entry>
  const Entry& entry(const std::vector<Entry>& entries, int number) const {
    require(number >= 0 && number < std::ssize(entries), "what a node refers to exists");
    return entries[static_cast<std::size_t>(number)];
  }

  void require_all(std::span<const Value> values, DType type) const {
    require(std::ranges::all_of(values, [&](Value value) { return is_scalar(value, type); }),
            "operands have the expected type");
  }

  void check_arithmetic(const Node& node) const {
    const OpInfo& declared = info(node.op);
    const std::span operands(node.operands);
    const DType first = operands.front()->dtype();
    require(is_varying(&node) == std::ranges::any_of(operands, is_varying),
            "arithmetic varies with its operands");
    if (declared.rule != TypeRule::special) {
      require_all(operands, first);
      require(node.dtype() == (declared.rule == TypeRule::same ? first : DType::u1),
              "results follow the type rule");
      require(declared.accepts == OperandTypes::any ||
                  is_float(first) == (declared.accepts == OperandTypes::floats),
              "operands have a type that the op accepts");
    } else if (node.op == Op::select) {
      const Select select(node);
      require_all(std::array{select.condition()}, DType::u1);
      require_all(std::array{select.if_true(), select.if_false()}, node.dtype());
    } else if (node.op == Op::bit_cast) {
      require(bit_width(first) == bit_width(node.dtype()), "a bit cast keeps the width");
    } else if (node.op == Op::index_cast) {
      require(first == DType::i32 && node.dtype() == DType::i64, "an index cast widens i32");
    } else if (node.op == Op::spectral_value || node.op == Op::spectral_vector) {
      require(first == node.dtype() && Hint(node).separated()->dtype() == DType::f64,
              "a factor is separated in f64");
    }
  }

  void require_complete(bool holds) const { require(holds, "an access has its address and data"); }

  void check_data(const Node& node, std::span<const Value> data, DType type) const {
    const bool is_atomic = node.traits().reads && node.traits().writes;
    require(!is_atomic || !is_bitwise(node.atomic) || is_integer(type),
            "bitwise atomics work on integers");
    require_all(data, type);
    require(node.type.kind == Type::Kind::none || node.dtype() == type, "an access keeps the type");
    require_all(node.results, type);
  }

  void check_variable(const Node& node) {
    const Variable& variable = entry(kernel_.variables, node.variable());
    auto declared = declared_[static_cast<std::size_t>(node.variable())];
    if (node.op == Op::declare) declared = true;
    require(declared, "variables are declared before use");
    if (node.op == Op::declare) return;
    const VariableAccess access(node);
    require_complete(node.operands.size() == 1 + data_size(node));
    check_data(node, access.data(), variable.dtype);
    require(is_scalar(access.index(), DType::i32), "a variable's index is i32");
  }

  void check_logical_access(const Node& node) const {
    const LogicalAccess access(node);
    const Buffer& buffer = entry(kernel_.buffers, node.buffer());
    require_complete(node.operands.size() ==
                     1 + static_cast<std::size_t>(buffer.rank) + data_size(node));
    check_data(node, access.data(), buffer.dtype);
    require(is_scalar(access.component(), DType::i32), "a component is i32");
    require(std::ranges::all_of(access.indices(), is_index), "indices are integers");
  }

  void check_physical_access(const Node& node) const {
    const PhysicalAccess access(node);
    const bool may_be_run = node.op == Op::write ||
                            (node.op == Op::update && node.atomic == AtomicOp::add && !node.used);
    require_complete(node.operands.size() >= 3);
    require_complete(may_be_run ? !access.data().empty() : access.data().size() == data_size(node));
    // An update may treat a float as the integer with the same bits.
    const DType stored = entry(kernel_.buffers, node.buffer()).dtype;
    const bool as_integer = node.op == Op::update && bit_width(node.dtype()) == bit_width(stored);
    check_data(node, access.data(), as_integer ? node.dtype() : stored);
    require(access.pointer()->type.kind == Type::Kind::pointer && is_index(access.offset()),
            "an address is a pointer and an offset");
    if (node.op == Op::update) {
      require(std::ranges::none_of(node.operands, is_varying), "updates run lane by lane");
    } else {
      require(is_scalar(access.mask(), DType::u1), "a mask is u1");
      require(node.lane_stride == 0 || !is_varying(access.offset()), "a strided offset is uniform");
    }
  }

  void check_tree_op(const Node& node) const {
    const TreeNode named = entry(kernel_.tree_nodes, node.tree_node());
    const sparse::Node& cells = entry(entry(kernel_.trees, named.tree).layout->nodes(), named.node);
    require(std::ranges::all_of(node.operands, is_index), "indices are integers");
    if (node.op == Op::claim_block || node.op == Op::release_block) {
      require(cells.kind == sparse::Kind::pointer && !is_varying(node.operand()),
              "a pointer's blocks change lane by lane");
      return;
    }
    const bool is_list = cells.kind == sparse::Kind::list;
    const bool needs_list = node.op == Op::append || node.op == Op::length;
    const bool by_head = is_list && (needs_list || node.op == Op::deactivate);
    require((is_list || !needs_list) && node.operands.size() + (by_head ? 1 : 0) == cells.rank(),
            "an op on a sparse tree has the indices of its node");
  }

  void check_message(const Node& node) const {
    if (node.op == Op::check) check_condition<Check>(node);
    const auto values = node.op == Op::check ? Check(node).values() : std::span(node.operands);
    std::size_t next = 0;
    for (const MessagePart& part : entry(kernel_.signature.messages, node.message()).parts) {
      if (!part.value) continue;
      require(next < values.size() && is_scalar(values[next], *part.value),
              "a message's values have its types");
      ++next;
    }
    require(next == values.size(), "a message takes all its values");
    require(std::ranges::none_of(node.operands, is_varying), "messages are sent lane by lane");
  }

  template <typename View>
  void check_condition(const Node& node) const {
    require(!node.operands.empty() && View(node).condition()->type == Type::of(DType::u1),
            "control flow depends on a uniform u1");
  }

  void check_domain(const Parallel& loop, const Domain& domain) const {
    const Buffer* buffer = domain.buffer ? &entry(kernel_.buffers, *domain.buffer) : nullptr;
    const bool is_array = buffer != nullptr && buffer->kind == Buffer::Kind::array;
    require(buffer == nullptr || is_array ||
                (buffer->kind == Buffer::Kind::field && buffer->extents == domain.extents &&
                 buffer->origin == domain.origin),
            "a domain has the shape of its field");
    require(is_array ? std::cmp_equal(loop.axes(), buffer->rank)
                     : loop.axes() == domain.extents.size() && loop.axes() == domain.origin.size(),
            "a loop has the axes of its domain");
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      const std::int64_t first = is_array ? 0 : domain.origin[axis];
      const bool reaches_end =
          is_array ? is_argument(
                         loop.end(axis),
                         kernel_.parameter(buffer->parameter).extent_slot(static_cast<int>(axis)))
                   : loop.end(axis)->integer() == first + domain.extents[axis];
      require(loop.begin(axis)->integer() == first && reaches_end, "a loop covers its domain");
    }
  }

  void check_parallel(const Node& node, const Node* owner) const {
    const Parallel loop(node);
    require(loop.axes() > 0 && node.operands.size() == 2 * loop.axes(), "each axis has two bounds");
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      require_all(std::array{loop.begin(axis), loop.end(axis)}, loop.indices()[axis]->dtype());
    }
    require(owner == nullptr || owner->op == Op::scope, "a parallel loop is outermost");
    if (node.domain != plain_box) check_domain(loop, entry(kernel_.domains, node.domain));
  }

  void check_control(const Node& node, const Node* owner) const {
    const std::size_t regions =
        node.op == Op::branch ? 2 : static_cast<std::size_t>(node.op != Op::exit_if);
    require(node.regions.size() == regions, "a node has its regions");
    if (node.op == Op::exit_if) {
      check_condition<Exit>(node);
      require(owner != nullptr && owner->op == Op::loop &&
                  flow_into(Exit(node).results(), owner->results),
              "an exit stands directly in its loop and gives its results");
    } else if (node.op == Op::loop) {
      const Loop loop(node);
      require(flow_into(loop.initial(), loop.carried()) && flow_into(loop.next(), loop.carried()),
              "carried values keep their types");
    } else if (node.op == Op::parallel) {
      check_parallel(node, owner);
    } else {
      if (node.op == Op::branch) check_condition<Branch>(node);
      for (const Region& region : node.regions) {
        require(flow_into(region.yields, node.results), "yields match results");
      }
    }
  }

  void check_node(const Node& node, const Node* owner) {
    const OpInfo& declared = info(node.op);
    require(declared.arity == variadic || declared.arity == std::ssize(node.operands),
            "ops have their arity");
    require(declared.category != Category::leaf && declared.category != Category::projection,
            "leaves stand in no region");
    require(node.domain == plain_box || node.op == Op::parallel,
            "only a parallel loop has a domain");
    if (declared.category == Category::arithmetic) {
      check_arithmetic(node);
    } else if (declared.category == Category::control) {
      check_control(node, owner);
    } else if (declared.traits.subject == SubjectKind::variable) {
      check_variable(node);
    } else if (declared.traits.addressing == Addressing::logical) {
      check_logical_access(node);
    } else if (declared.traits.addressing == Addressing::physical) {
      check_physical_access(node);
    } else if (declared.traits.subject == SubjectKind::message) {
      check_message(node);
    } else if (declared.traits.subject == SubjectKind::tree_node) {
      check_tree_op(node);
    } else if (node.op == Op::leave) {
      require(std::ranges::count(labels_, node.label()) > 0, "a leave names an enclosing scope");
    }
  }

  const Kernel& kernel_;
  const Graph& graph_;
  NodeMap<bool> visible_;
  std::vector<bool> declared_;
  std::vector<int> labels_;
  const Node* current_ = nullptr;
};

}  // namespace

void verify(const Kernel& kernel) {
  check_storage(kernel);
  for (const Task& task : kernel.tasks) {
    for (const Graph* graph : {task.graph.get(), task.setup.get()}) {
      if (graph != nullptr) Verifier(kernel, *graph).check_region(graph->root, nullptr);
    }
  }
  for (const Routine& routine : kernel.routines)
    Verifier(kernel, *routine.graph).check_region(routine.graph->root, nullptr);
}

}  // namespace taichi_lite::ir
