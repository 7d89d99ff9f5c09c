#include "taichi_lite/passes/math/expand_math.h"

#include <algorithm>
#include <unordered_map>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/math/exponential.h"
#include "taichi_lite/passes/math/logarithm.h"
#include "taichi_lite/passes/math/power.h"
#include "taichi_lite/passes/math/remainder.h"
#include "taichi_lite/passes/math/trigonometric.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes {
namespace {

using ir::Op;
using math::Quantity;

bool is_math_function(const ir::Node& node) {
  return node.traits().math_function && is_float(node.dtype());
}

class MathExpander : public ir::Rewriter {
 public:
  MathExpander(const ir::Graph& source, bool fused) : Rewriter(source), fused_(fused) {}

 private:
  void rewrite(const ir::Node& node) override {
    if (!is_math_function(node)) {
      copy(node);
      return;
    }
    // The formulas rely on each operation rounding as written.
    builder().set_fast_math(false);
    math::Quantities operands;
    for (const ir::Value operand : node.operands) {
      const Quantity quantity(builder(), mapped(operand), fused_);
      operands.push_back(is_half(node.dtype()) ? cast(quantity, DType::f32) : quantity);
    }
    replace(&node, cast(expand(node.op, operands), node.dtype()).value());
  }

  Quantity expand(Op op, const math::Quantities& operands) {
    const Quantity x = operands.front();
    const Quantity y = operands.back();
    switch (op) {
      case Op::exp: return math::exp(x);
      case Op::log: return math::log(x);
      case Op::log2: return math::log2(x);
      case Op::sin: return math::sin(reduced(x));
      case Op::cos: return math::cos(reduced(x));
      case Op::tan: return math::tan(reduced(x));
      case Op::asin: return math::asin(x);
      case Op::acos: return math::acos(x);
      case Op::tanh: return math::tanh(x);
      case Op::atan2: return math::atan2(x, y);
      case Op::pow: return math::pow(x, y);
      case Op::rem: return math::fmod(x, y);
      case Op::floor_mod: return math::floor_mod(x, y);
      case Op::floor_div: return math::floor_div(x, y);
      default: throw InternalError("a math function has no expansion");
    }
  }

  // A reduction holds a branch, which the builder does not number, so it is shared here.
  math::ReducedAngle reduced(Quantity angle) {
    const auto known = angles_.find(angle.value());
    if (known != angles_.end() && builder().is_visible(known->second.rest.value()) &&
        builder().is_visible(known->second.quadrant.value())) {
      return known->second;
    }
    return angles_.insert_or_assign(angle.value(), math::reduce_angle(angle)).first->second;
  }

  bool fused_;
  std::unordered_map<ir::Value, math::ReducedAngle> angles_;
};

}  // namespace

void expand_math(ir::Kernel& kernel, bool fused) {
  for (ir::Task& task : kernel.tasks) {
    for (auto* graph : {&task.graph, &task.setup}) {
      if (*graph && std::ranges::any_of((*graph)->nodes, is_math_function)) {
        *graph = MathExpander(**graph, fused).run();
      }
    }
  }
}

}  // namespace taichi_lite::passes
