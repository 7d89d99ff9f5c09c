#include "taichi_lite/passes/math/expand_math.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/cost.h"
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

// The most `code_size` that one task's inline functions may have together. That is about 16 sines
// or 200 exponentials. Each sine takes LLVM some milliseconds, and more the more there are.
constexpr std::int64_t inline_budget = 5000;

DType computed_type(const ir::Node& node) {
  return is_half(node.dtype()) ? DType::f32 : node.dtype();
}

// Such a power is a few instructions, which is less than a call.
bool is_short(const ir::Node& node) {
  return node.op == Op::pow && math::has_shortcut(node.right());
}

// Marks the arithmetic on constants alone.
ir::NodeMap<bool> find_folding(const ir::Graph& graph) {
  ir::NodeMap<bool> folds(graph, false);
  walk(graph.root, [&](const ir::Node& node) {
    folds[&node] = node.category() == ir::Category::arithmetic &&
                   std::ranges::all_of(node.operands, [&](ir::Value operand) {
                     return operand->is_constant() || folds[operand];
                   });
  });
  return folds;
}

// Decides which of a graph's math functions are left for routines. One of constants never is, since
// its formula folds away, while a call would be made in every iteration.
class CallChooser {
 public:
  CallChooser(const ir::Graph& graph, const Target& target, bool estimates)
      : target_(target),
        estimates_(estimates),
        is_call_(graph, false),
        folds_(find_folding(graph)) {
    collect(graph.root, 0);
    std::int64_t size = 0;
    for (const ir::Values& functions : std::views::reverse(by_depth_)) {
      for (const ir::Value function : functions) size += size_of(*function);
      for (const ir::Value function : functions) is_call_[function] = size > inline_budget;
    }
  }

  ir::NodeMap<bool> take() { return std::move(is_call_); }

 private:
  void collect(const ir::Region& region, std::size_t depth) {
    if (by_depth_.size() == depth) by_depth_.emplace_back();
    for (const ir::Node* node : region.body) {
      if (is_math_function(*node) && !is_short(*node) && !folds_[node])
        by_depth_[depth].push_back(node);
      for (const ir::Region& nested : node->regions)
        collect(nested, node->op == Op::loop ? depth + 1 : depth);
    }
  }

  int size_of(const ir::Node& node) {
    const DType type = computed_type(node);
    const auto [entry, is_new] = sizes_.try_emplace({node.op, type});
    if (is_new)
      entry->second =
          analysis::code_size(math_formula(node.op, ir::Type::of(type), target_, estimates_)->root);
    return entry->second;
  }

  const Target& target_;
  bool estimates_;
  std::vector<ir::Values> by_depth_;  // by the number of loops around them
  std::map<std::pair<Op, DType>, int> sizes_;
  ir::NodeMap<bool> is_call_;
  ir::NodeMap<bool> folds_;
};

class MathExpander : public ir::Rewriter {
 public:
  MathExpander(const ir::Graph& source, ir::NodeMap<bool> is_call, const Target& target,
               bool estimates)
      : Rewriter(source),
        is_call_(std::move(is_call)),
        folds_(find_folding(source)),
        target_(target),
        estimates_(estimates) {}

 private:
  void rewrite(const ir::Node& node) override {
    if (!is_math_function(node)) {
      copy(node);
      return;
    }
    ir::GraphBuilder& b = builder();
    // The longer formulas rely on each operation rounding as written.
    b.set_fast_math(node.fast && is_short(node));
    ir::Values operands = mapped(node.operands);
    for (ir::Value& operand : operands) operand = b.cast(operand, computed_type(node));
    const ir::Value result = is_call_[&node]
                                 ? b.arithmetic(node.op, computed_type(node), std::move(operands))
                                 : expand(node, operands).value();
    replace(&node, b.cast(result, node.dtype()));
  }

  Quantity expand(const ir::Node& node, const ir::Values& operands) {
    const Quantity x(builder(), operands.front(), target_.fused);
    const Quantity y = x.with(operands.back());
    // LLVM folds a series of constants, but no estimate.
    const bool is_estimated = estimates_ && x.is_f32() && !folds_[&node];
    const auto rare = target_.is_gpu ? math::RareCases::select : math::RareCases::branch;
    switch (node.op) {
      case Op::exp: return is_estimated ? math::estimated_exp(x) : math::exp(x);
      case Op::log: return math::log(x, rare);
      case Op::log2: return math::log2(x, rare);
      case Op::sin: return math::sin(reduced(x));
      case Op::cos: return math::cos(reduced(x));
      case Op::tan: return math::tan(reduced(x));
      case Op::asin: return math::asin(x);
      case Op::acos: return math::acos(x);
      case Op::tanh: return is_estimated ? math::estimated_tanh(x) : math::tanh(x);
      case Op::atan2: return math::atan2(x, y);
      case Op::pow: return math::pow(x, y, is_estimated);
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

  ir::NodeMap<bool> is_call_;
  ir::NodeMap<bool> folds_;
  const Target& target_;
  bool estimates_;
  std::unordered_map<ir::Value, math::ReducedAngle> angles_;
};

}  // namespace

bool is_math_function(const ir::Node& node) {
  return node.traits().math_function && is_float(node.dtype());
}

std::shared_ptr<const ir::Graph> math_formula(Op op, ir::Type type, const Target& target,
                                              bool estimates) {
  ir::GraphBuilder builder;
  ir::Values operands;
  for (int k = 0; k < info(op).arity; ++k)
    operands.push_back(builder.leaf(Op::argument, type, {.immediate = k}));
  const auto call = builder.finish({builder.arithmetic(op, type.dtype, std::move(operands))});
  return MathExpander(*call, ir::NodeMap<bool>(*call, false), target, estimates).run();
}

void expand_math(ir::Kernel& kernel, const Target& target, bool estimates) {
  for (ir::Task& task : kernel.tasks) {
    for (auto* graph : {&task.graph, &task.setup}) {
      if (*graph && std::ranges::any_of((*graph)->nodes, is_math_function)) {
        *graph =
            MathExpander(**graph, CallChooser(**graph, target, estimates).take(), target, estimates)
                .run();
      }
    }
  }
}

}  // namespace taichi_lite::passes
