#include "taichi_lite/passes/integers/simplify_division.h"

#include <algorithm>

#include "taichi_lite/analysis/interior.h"
#include "taichi_lite/analysis/value_ranges.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool is_integer_division(const Node& node) {
  return node.traits().divides && is_integer(node.dtype());
}

class DivisionSimplifier : public Rewriter {
 public:
  explicit DivisionSimplifier(const Task& task)
      : Rewriter(*task.graph),
        ranges_(source()),
        interior_(task.parallel ? analysis::find_interior(source()) : analysis::Interior{}) {}

 private:
  // An index that wraps around stays as it is, to be found again and dropped in the interior.
  [[nodiscard]] bool may_change(const Node& node) const {
    return is_integer_division(node) && !interior_.outcomes.contains(&node);
  }

  Value divide(const Node& node, bool needs_rounding) {
    GraphBuilder& b = builder();
    const analysis::ValueRange dividend = ranges_.left_of(node);
    const analysis::ValueRange divisor = ranges_.right_of(node);
    const bool is_natural = dividend.least >= 0 && divisor.least >= 0;
    const auto fit = [&](DType type) { return dividend.fits(type) && divisor.fits(type); };
    DType type = node.dtype();
    if (bit_width(type) == 64) {
      // The least i32 over -1 is the one quotient that outgrows its operands.
      if (fit(DType::u32)) type = DType::u32;
      if (fit(DType::i32) && divisor.least >= 0) type = DType::i32;
    }
    // Signed integers convert to floats more cheaply, which is how lanes divide by a variable.
    if (is_natural && (node.right()->is_constant() || bit_width(type) == 64))
      type = unsigned_integer(bit_width(type));
    Op op = node.op;
    if (is_natural || !needs_rounding)
      op = op == Op::rem || op == Op::floor_mod ? Op::rem : Op::div;
    return b.cast(
        b.binary(op, b.cast(mapped(node.left()), type), b.cast(mapped(node.right()), type)),
        node.dtype());
  }

  void rewrite(const Node& node) override {
    if (may_change(node)) return replace(&node, divide(node, true));
    const bool tests_divisibility = (node.op == Op::equal || node.op == Op::not_equal) &&
                                    node.left()->op == Op::floor_mod &&
                                    node.right()->integer() == 0 && may_change(*node.left());
    if (!tests_divisibility) return copy(node);
    replace(&node, builder().binary(node.op, divide(*node.left(), false), mapped(node.right())));
  }

  analysis::ValueRanges ranges_;
  analysis::Interior interior_;
};

}  // namespace

void simplify_division(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (std::ranges::any_of(task.graph->nodes, is_integer_division))
      task.graph = DivisionSimplifier(task).run();
  }
}

}  // namespace taichi_lite::passes
