#include "taichi_lite/ir/verifier.h"

#include <algorithm>
#include <span>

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
      if (node->op == Op::scope) labels_.push_back(node->target);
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
      if (node->op == Op::declare) declared_[static_cast<std::size_t>(node->target)] = false;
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
  const Entry& target_in(const std::vector<Entry>& entries) const {
    require(current_->target >= 0 && current_->target < std::ssize(entries), "targets exist");
    return entries[static_cast<std::size_t>(current_->target)];
  }

  void require_all(std::span<const Value> values, DType type) const {
    require(std::ranges::all_of(values, [&](Value value) { return is_scalar(value, type); }),
            "operands have the expected type");
  }

  void check_arithmetic(const Node& node) const {
    const OpInfo& declared = info(node.op);
    const std::span operands(node.operands);
    const DType first = operands[0]->dtype();
    require(is_varying(&node) == std::ranges::any_of(operands, is_varying),
            "arithmetic varies with its operands");
    if (declared.rule != TypeRule::special) {
      require_all(operands, first);
      require(node.dtype() == (declared.rule == TypeRule::same ? first : DType::u1),
              "results follow the type rule");
      require(
          declared.domain == Domain::any || is_float(first) == (declared.domain == Domain::floats),
          "operands lie in the op's domain");
    } else if (node.op == Op::select) {
      require_all(operands.first(1), DType::u1);
      require_all(operands.subspan(1), node.dtype());
    } else if (node.op == Op::bit_cast) {
      require(bit_width(first) == bit_width(node.dtype()), "a bit cast keeps the width");
    } else if (node.op == Op::index_cast) {
      require(first == DType::i32 && node.dtype() == DType::i64, "an index cast widens i32");
    } else if (node.op == Op::spectral_value || node.op == Op::spectral_vector) {
      require(first == node.dtype() && operands[1]->dtype() == DType::f64,
              "a factor is separated in f64");
    }
  }

  // Checks the operands that follow an address of `skip` operands.
  void check_data(const Node& node, std::size_t skip, DType type) const {
    std::size_t count = node.op == Op::set || node.op == Op::store ? 1 : 0;
    if (node.op == Op::modify || node.op == Op::atomic || node.op == Op::update) {
      count = node.atomic == AtomicOp::compare_exchange ? 2 : 1;
      const bool bitwise = node.atomic >= AtomicOp::bit_and && node.atomic <= AtomicOp::bit_xor;
      require(!bitwise || is_integer(type), "bitwise atomics work on integers");
    }
    const bool is_run = node.op == Op::write ||
                        (node.op == Op::update && node.atomic == AtomicOp::add && !node.used);
    require(is_run ? node.operands.size() > skip : node.operands.size() == skip + count,
            "an access has its address and data");
    require_all(std::span(node.operands).subspan(skip), type);
    require(node.type.kind == Type::Kind::none || node.dtype() == type, "an access keeps the type");
    require_all(node.results, type);
  }

  void check_variable(const Node& node) {
    const Variable& variable = target_in(kernel_.variables);
    auto declared = declared_[static_cast<std::size_t>(node.target)];
    if (node.op == Op::declare) declared = true;
    require(declared, "variables are declared before use");
    if (node.op == Op::declare) return;
    check_data(node, 1, variable.dtype);
    require(is_scalar(node.operands[0], DType::i32), "a variable's index is i32");
  }

  void check_logical_access(const Node& node) const {
    const Buffer& buffer = target_in(kernel_.buffers);
    const auto address = static_cast<std::size_t>(buffer.rank) + 1;
    check_data(node, address, buffer.dtype);
    require(is_scalar(node.operands[0], DType::i32), "a component is i32");
    require(std::ranges::all_of(std::span(node.operands).first(address), is_index),
            "indices are integers");
  }

  void check_physical_access(const Node& node) const {
    // An update may treat a float as the integer with the same bits.
    const DType stored = target_in(kernel_.buffers).dtype;
    const bool as_integer = node.op == Op::update && bit_width(node.dtype()) == bit_width(stored);
    check_data(node, node.op == Op::update ? 2 : 3, as_integer ? node.dtype() : stored);
    require(node.operands[0]->type.kind == Type::Kind::pointer && is_index(node.operands[1]),
            "an address is a pointer and an offset");
    if (node.op == Op::update) {
      require(std::ranges::none_of(node.operands, is_varying), "updates run lane by lane");
    } else {
      require(is_scalar(node.operands[2], DType::u1), "a mask is u1");
      require(node.lane_stride == 0 || !is_varying(node.operands[1]),
              "a strided offset is uniform");
    }
  }

  void check_message(const Node& node) const {
    std::size_t next = node.op == Op::check ? 1 : 0;
    for (const MessagePart& part : target_in(kernel_.signature.messages).parts) {
      if (!part.value) continue;
      require(next < node.operands.size() && is_scalar(node.operands[next], *part.value),
              "a message's values have its types");
      ++next;
    }
    require(next == node.operands.size(), "a message takes all its values");
    require(std::ranges::none_of(node.operands, is_varying), "messages are sent lane by lane");
    if (node.op == Op::check) check_condition(node);
  }

  void check_condition(const Node& node) const {
    require(!node.operands.empty() && node.operands[0]->type == Type::of(DType::u1),
            "control flow depends on a uniform u1");
  }

  void check_control(const Node& node, const Node* owner) const {
    const std::size_t regions =
        node.op == Op::branch ? 2 : static_cast<std::size_t>(node.op != Op::exit_if);
    require(node.regions.size() == regions, "a node has its regions");
    const std::span operands(node.operands);
    if (node.op == Op::exit_if) {
      check_condition(node);
      require(owner != nullptr && owner->op == Op::loop &&
                  flow_into(operands.subspan(1), owner->results),
              "an exit stands directly in its loop and gives its results");
    } else if (node.op == Op::loop) {
      const Region& body = node.regions[0];
      require(flow_into(operands, body.arguments) && flow_into(body.yields, body.arguments),
              "carried values keep their types");
    } else if (node.op == Op::parallel) {
      const Values& indices = node.regions[0].arguments;
      require(!indices.empty() && operands.size() == 2 * indices.size(),
              "each axis has two bounds");
      for (std::size_t axis = 0; axis < indices.size(); ++axis) {
        require_all(operands.subspan(2 * axis, 2), indices[axis]->dtype());
      }
      require(owner == nullptr || owner->op == Op::scope, "a parallel loop is outermost");
    } else {
      if (node.op == Op::branch) check_condition(node);
      for (const Region& region : node.regions) {
        require(flow_into(region.yields, node.results), "yields match results");
      }
    }
  }

  void check_node(const Node& node, const Node* owner) {
    const OpInfo& declared = info(node.op);
    require(declared.arity == variadic || declared.arity == std::ssize(node.operands),
            "ops have their arity");
    require(declared.category > Category::projection, "leaves stand in no region");
    if (declared.category == Category::arithmetic) {
      check_arithmetic(node);
    } else if (declared.category == Category::control) {
      check_control(node, owner);
    } else if (node.op >= Op::declare && node.op <= Op::modify) {
      check_variable(node);
    } else if (node.op >= Op::load && node.op <= Op::atomic) {
      check_logical_access(node);
    } else if (node.op >= Op::read && node.op <= Op::update) {
      check_physical_access(node);
    } else if (node.op == Op::print || node.op == Op::check) {
      check_message(node);
    } else if (node.op == Op::leave) {
      require(std::ranges::count(labels_, node.target) > 0, "a leave names an enclosing scope");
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
  for (const Task& task : kernel.tasks) {
    for (const Graph* graph : {task.graph.get(), task.setup.get()}) {
      if (graph != nullptr) Verifier(kernel, *graph).check_region(graph->root, nullptr);
    }
  }
}

}  // namespace taichi_lite::ir
