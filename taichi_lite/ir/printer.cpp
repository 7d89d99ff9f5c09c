#include "taichi_lite/ir/printer.h"

#include <array>
#include <iomanip>
#include <sstream>
#include <string_view>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::ir {
namespace {

class Printer {
 public:
  Printer(const Kernel& kernel, const Graph& graph, std::ostream& out)
      : kernel_(kernel), numbers_(graph, -1), out_(out) {}

  void print_region(const Region& region, int depth) {
    out_ << " {";
    if (!region.arguments.empty()) {
      out_ << " |";
      print_definitions(region.arguments);
      out_ << "|";
    }
    out_ << '\n';
    for (const Node* node : region.body) print_node(*node, depth + 1);
    if (!region.yields.empty()) {
      indent(depth + 1);
      out_ << "yield ";
      print_values(region.yields);
      out_ << '\n';
    }
    indent(depth);
    out_ << '}';
  }

 private:
  void indent(int depth) { out_ << std::setw(2 * depth) << ""; }

  void print_constant(const Node& node) {
    if (node.dtype() == DType::u1) {
      out_ << (node.bits() != 0 ? "true" : "false");
      return;
    }
    if (is_float(node.dtype())) {
      out_ << std::setprecision(node.dtype() == DType::f64 ? 17 : 9)
           << decode_float(node.dtype(), node.bits());
    } else if (is_signed_integer(node.dtype())) {
      out_ << decode_integer(node.dtype(), node.bits());
    } else {
      out_ << node.bits();
    }
    out_ << '_' << name(node.dtype());
  }

  void print_argument(const Node& node) {
    for (const Parameter& parameter : kernel_.signature.parameters) {
      const std::int64_t slot = node.immediate - parameter.slot;
      if (slot < 0 || slot >= parameter.slot_count()) continue;
      out_ << '$' << parameter.name;
      if (parameter.kind == Parameter::Kind::value) {
        if (parameter.shape.rank > 0) out_ << '[' << slot << ']';
      } else if (slot > parameter.rank) {
        out_ << ".stride" << slot - 1 - parameter.rank;
      } else if (slot > 0) {
        out_ << ".extent" << slot - 1;
      }
      return;
    }
    out_ << "$slot" << node.immediate;
  }

  void print_value(Value value) {
    if (value->is_constant()) {
      print_constant(*value);
    } else if (value->op == Op::argument) {
      print_argument(*value);
    } else if (value->category() == Category::leaf) {
      out_ << info(value->op).name;
      if (value->subject.kind != SubjectKind::none) out_ << value->subject.number;
    } else {
      out_ << '%' << numbers_[value];
    }
  }

  void print_values(const Values& values) {
    for (std::size_t k = 0; k < values.size(); ++k) {
      out_ << (k == 0 ? "" : ", ");
      print_value(values[k]);
    }
  }

  void print_definitions(const Values& values) {
    for (std::size_t k = 0; k < values.size(); ++k) {
      numbers_[values[k]] = next_number_++;
      const Type type = values[k]->type;
      out_ << (k == 0 ? "%" : ", %") << numbers_[values[k]] << ": "
           << (type.varying ? "varying " : "") << name(type.dtype);
    }
  }

  void print_iteration_space(const Node& loop) {
    for (std::size_t axis = 0; axis < Parallel(loop).axes(); ++axis) {
      if (Parallel(loop).counts_down(axis)) out_ << ".down" << axis;
    }
    if (loop.domain == plain_box) return;
    const Domain& domain = kernel_.domains[static_cast<std::size_t>(loop.domain)];
    out_ << (domain.sparse ? " over active " : " over ")
         << (domain.buffer ? "@" + kernel_.buffer(*domain.buffer).name : domain.name);
  }

  void print_attributes(const Node& node) {
    const auto number = static_cast<std::size_t>(node.subject.number);
    const SubjectKind subject = node.subject.kind;
    const Op op = node.op;
    if ((node.traits().reads && node.traits().writes) || op == Op::reduce_lanes) {
      out_ << '.' << name(node.atomic);
    }
    if (node.fast) out_ << ".fast";
    if (node.relaxed) out_ << ".relaxed";
    if (node.streaming) out_ << ".streaming";
    if (node.keeps_inactive) out_ << ".keeps_inactive";
    if (node.rolled) out_ << ".rolled";
    if (node.independent) out_ << ".independent";
    if (node.sharing != Sharing::shared) {
      out_ << (node.sharing == Sharing::copied ? ".copied" : ".exclusive");
    }
    if (subject == SubjectKind::variable) {
      const Variable& variable = kernel_.variables[number];
      out_ << ' ' << variable.name << '#' << number;
      if (op == Op::declare) out_ << ": " << variable.size << " x " << name(variable.dtype);
    } else if (subject == SubjectKind::buffer) {
      out_ << " @" << kernel_.buffers[number].name;
      if (node.immediate != 0) out_ << std::showpos << node.immediate << std::noshowpos;
      if (node.alignment != 0) out_ << " align " << node.alignment;
      if (node.lane_stride != 0) out_ << " stride " << node.lane_stride;
    } else if (subject == SubjectKind::message) {
      std::string text;
      for (const MessagePart& part : kernel_.signature.messages[number].parts) {
        text += part.value ? "{}" : part.text;
      }
      std::erase(text, '\n');
      out_ << ' ' << std::quoted(text);
    } else if (subject == SubjectKind::tree_node) {
      const TreeNode named = kernel_.tree_node_of(node);
      out_ << " tree" << named.tree << ".node" << named.node;
    } else if (subject == SubjectKind::label) {
      out_ << " ^" << number;
    } else if (op == Op::parallel) {
      print_iteration_space(node);
    } else if (op == Op::swap_lanes || op == Op::rotate_lanes) {
      out_ << '.' << node.immediate;
    }
  }

  void print_node(const Node& node, int depth) {
    indent(depth);
    const Values defined = node.type.kind == Type::Kind::none ? node.results : Values{&node};
    print_definitions(defined);
    out_ << (defined.empty() ? "" : " = ") << info(node.op).name;
    print_attributes(node);
    if (!node.operands.empty()) out_ << ' ';
    print_values(node.operands);
    for (std::size_t k = 0; k < node.regions.size(); ++k) {
      const Region& region = node.regions[k];
      if (k > 0 && region.body.empty() && region.yields.empty()) continue;
      if (k > 0) out_ << " else";
      print_region(region, depth);
    }
    const int line = kernel_.locations[static_cast<std::size_t>(node.location)].line;
    if (node.regions.empty() && line != 0 && line != last_line_) {
      out_ << "  # line " << line;
      last_line_ = line;
    }
    out_ << '\n';
  }

  const Kernel& kernel_;
  NodeMap<int> numbers_;
  std::ostream& out_;
  int next_number_ = 0;
  int last_line_ = 0;
};

void print_graph(const Kernel& kernel, const Graph& graph, std::ostream& out) {
  Printer(kernel, graph, out).print_region(graph.root, 0);
  out << '\n';
}

void print_buffer(const Kernel& kernel, const Buffer& buffer, std::ostream& out) {
  constexpr std::array<std::string_view, 5> kinds = {"field", "array", "scratch", "local",
                                                     "shared"};
  if (buffer.is_sparse()) out << "sparse ";
  out << kinds[static_cast<std::size_t>(buffer.kind)] << " buffer @" << buffer.name << ": "
      << describe(buffer.dtype, buffer.element) << " [";
  for (std::size_t axis = 0; axis < static_cast<std::size_t>(buffer.rank); ++axis) {
    out << (axis == 0 ? "" : ", ");
    out << (buffer.kind == Buffer::Kind::array ? "?" : std::to_string(buffer.extents[axis]));
  }
  out << ']';
  if (buffer.stored_with) out << " stored with @" << kernel.buffer(*buffer.stored_with).name;
  out << '\n';
}

// What the passes have decided about the task, as in "parallel task with 8 lanes, copying @x".
void print_heading(const Kernel& kernel, const Task& task, std::ostream& out) {
  out << (task.parallel ? "parallel task" : "task");
  if (task.lanes > 1) out << " with " << task.lanes << " lanes";
  if (task.block_size > 1) out << " in blocks of " << task.block_size;
  if (task.in_order) out << ", in order";
  if (task.hints.max_threads > 0) out << ", thread limit " << task.hints.max_threads;
  if (task.lanes_may_collide) out << ", lanes may collide";
  for (const CopiedTarget& target : task.copied) {
    out << (target.only_in_place ? ", in place @" : ", copying @")
        << kernel.buffer(target.buffer).name;
  }
}

}  // namespace

std::string to_text(const Kernel& kernel) {
  std::ostringstream out;
  out << "kernel " << kernel.signature.name << '\n';
  for (const Buffer& buffer : kernel.buffers) print_buffer(kernel, buffer, out);
  for (const Task& task : kernel.tasks) {
    if (task.setup) {
      out << "setup";
      print_graph(kernel, *task.setup, out);
    }
    print_heading(kernel, task, out);
    print_graph(kernel, *task.graph, out);
  }
  const Kernel without_parameters;  // a routine's arguments are its own operands
  for (const Routine& routine : kernel.routines) {
    out << "routine " << info(routine.op).name << " on " << name(routine.dtype);
    if (routine.lanes > 1) out << " with " << routine.lanes << " lanes";
    print_graph(without_parameters, *routine.graph, out);
  }
  return std::move(out).str();
}

}  // namespace taichi_lite::ir
