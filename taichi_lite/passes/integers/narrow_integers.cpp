#include "taichi_lite/passes/integers/narrow_integers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/value_ranges.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool is_narrow(DType type) {
  return is_integer(type) && type != DType::u1 && bit_width(type) <= 16;
}
bool is_wide(DType type) { return is_integer(type) && bit_width(type) > 16; }

bool is_widening(const Node& node) {
  return node.op == Op::cast && is_narrow(node.operand_type()) && is_wide(node.dtype());
}

// Whether the low bits of the result depend on the low bits of the operands alone.
bool wraps(Op op) {
  return op == Op::add || op == Op::sub || op == Op::mul || op == Op::neg || op == Op::bit_and ||
         op == Op::bit_or || op == Op::bit_xor || op == Op::shift_left || op == Op::select;
}

bool is_shift(Op op) { return op == Op::shift_left || op == Op::shift_right; }

bool is_choice_of_constants(const Node& node) {
  return node.op == Op::select && Select(node).if_true()->is_constant() &&
         Select(node).if_false()->is_constant();
}

class Narrower : public Rewriter {
 public:
  explicit Narrower(const Graph& graph) : Rewriter(graph), ranges_(graph) {}

 private:
  // Narrowing pays only if an operand is narrow already and the others cost nothing to convert.
  // Indices, which follow a loop and not the data, thus keep their type.
  bool has_narrow_operands(std::span<const Value> operands) {
    const auto is_widened = [&](Value value) { return is_widening(*mapped(value)); };
    const auto is_free = [&](Value value) {
      return is_widened(value) || value->category() == Category::leaf ||
             (value->op == Op::cast && value->operand_type() == DType::u1) ||
             is_choice_of_constants(*value);
    };
    return std::ranges::any_of(operands, is_widened) && std::ranges::all_of(operands, is_free);
  }

  [[nodiscard]] bool is_exact_in(const Node& node, DType type) const {
    const Op op = node.op;
    if (!ranges_.of(&node).fits(type)) return false;
    if (is_shift(op) || node.traits().divides) {
      const std::int64_t constant = node.right()->integer().value_or(0);
      if (constant <= 0 || (is_shift(op) && constant >= bit_width(type))) return false;
    }
    // No instruction multiplies or shifts bytes.
    if (bit_width(type) == 8 && (is_shift(op) || node.traits().divides || op == Op::mul))
      return false;
    if (wraps(op)) return true;
    const bool keeps_meaning = is_shift(op) || node.traits().divides || op == Op::min ||
                               op == Op::max || op == Op::abs ||
                               info(op).rule == TypeRule::comparison;
    return keeps_meaning && ranges_.left_of(node).fits(type) && ranges_.right_of(node).fits(type);
  }

  Value narrowed(Value value, DType type) {
    GraphBuilder& b = builder();
    if (value->op != Op::select) return b.cast(value, type);
    const Select select(*value);
    return b.select(select.condition(), b.cast(select.if_true(), type),
                    b.cast(select.if_false(), type));
  }

  void rewrite(const Node& node) override {
    GraphBuilder& b = builder();
    if (node.op == Op::cast && is_narrow(node.dtype()) && is_choice_of_constants(*node.operand()))
      return replace(&node, narrowed(mapped(node.operand()), node.dtype()));
    const std::size_t first = node.op == Op::select ? 1 : 0;
    if (node.category() != Category::arithmetic || !is_wide(node.operand_type()) ||
        !has_narrow_operands(std::span(node.operands).subspan(first))) {
      return copy(node);
    }
    for (const DType type : {DType::u8, DType::i8, DType::u16, DType::i16}) {
      if (!is_exact_in(node, type)) continue;
      Values operands = mapped(node.operands);
      for (Value& operand : std::span(operands).subspan(first)) operand = narrowed(operand, type);
      const DType result = node.dtype() == DType::u1 ? DType::u1 : type;
      return replace(&node,
                     b.cast(b.arithmetic(node.op, result, std::move(operands)), node.dtype()));
    }
    copy(node);
  }

  analysis::ValueRanges ranges_;
};

}  // namespace

void narrow_integers(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.parallel && !task.in_order && std::ranges::any_of(task.graph->nodes, is_widening))
      task.graph = Narrower(*task.graph).run();
  }
}

bool is_mostly_narrow(const Region& body, const NodeMap<analysis::Variation>& variation) {
  int balance = 0;
  const auto count = [&](Value value) {
    if (value->type.kind != Type::Kind::scalar || value->dtype() == DType::u1) return;
    if (variation[value].varying) balance += is_narrow(value->dtype()) ? 1 : -2;
  };
  walk(body, [&](const Node& node) {
    if (!is_widening(node)) count(&node);
    std::ranges::for_each(node.results, count);
  });
  return balance > 0;
}

}  // namespace taichi_lite::passes
