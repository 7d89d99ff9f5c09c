#include "taichi_lite/analysis/signs.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

bool is_negative_constant(Value value) {
  return value->is_constant() && decode_float(value->dtype(), value->bits()) < 0;
}

// `x[i] * x[i]` loads twice, with nothing in between.
bool are_equal(Value first, Value second) {
  return first == second ||
         (first->op == Op::load && second->op == Op::load && second->id == first->id + 1 &&
          first->buffer() == second->buffer() && first->operands == second->operands);
}

// As in `variance / a.shape[1]`. An extent is an i32 only where that holds it.
bool is_extent(const Kernel& kernel, Value value) {
  if (value->op == Op::cast && value->dtype() == DType::i32) value = value->operand();
  return value->op == Op::argument &&
         std::ranges::any_of(kernel.signature.parameters, [&](const Parameter& array) {
           return array.kind == Parameter::Kind::array &&
                  value->immediate >= array.extent_slot(0) &&
                  value->immediate < array.extent_slot(array.rank);
         });
}

class Signs {
 public:
  Signs(const Kernel& kernel, const Graph& graph)
      : kernel_(kernel), holds_(graph, false), entered_(graph, false) {
    for (const Node& node : graph.nodes) {
      if (node.is_constant() && is_float(node.dtype()))
        holds_[&node] = !is_negative_constant(&node);
    }
    visit(graph.root);
  }

  NodeMap<bool> take() { return std::move(holds_); }

 private:
  [[nodiscard]] bool all(std::span<const Value> values) const {
    return std::ranges::all_of(values, [&](Value value) { return holds_[value]; });
  }

  [[nodiscard]] bool arithmetic(const Node& node) const {
    switch (node.op) {
      case Op::abs:
      case Op::sqrt:
      case Op::exp: return true;
      case Op::mul: return are_equal(node.left(), node.right()) || all(node.operands);
      case Op::pow: return holds_[node.left()];
      case Op::add:
      case Op::div: return all(node.operands);
      case Op::cast: return holds_[node.operand()] || is_extent(kernel_, node.operand());
      case Op::select: return holds_[Select(node).if_true()] && holds_[Select(node).if_false()];
      default: return false;
    }
  }

  // A carried value is taken to hold until a trip shows otherwise.
  void visit_loop(const Node& loop) {
    const Region& body = loop.regions[0];
    const auto carry = [&](const Values& values) {
      bool changed = false;
      for (std::size_t k = 0; k < values.size(); ++k) {
        bool& held = holds_[body.arguments[k]];
        const bool next = holds_[values[k]] && (held || !entered_[&loop]);
        changed = std::exchange(held, next) != next || changed;
      }
      entered_[&loop] = true;
      return changed;
    };
    carry(Loop(loop).initial());
    do {
      visit(body);
    } while (carry(body.yields));
    for (std::size_t k = 0; k < loop.results.size(); ++k) {
      holds_[loop.results[k]] = std::ranges::all_of(body.body, [&](const Node* node) {
        return node->op != Op::exit_if || holds_[Exit(*node).results()[k]];
      });
    }
  }

  void visit(const Region& region) {
    for (const Node* node : region.body) {
      if (node->category() == Category::arithmetic) {
        holds_[node] = is_float(node->dtype()) && arithmetic(*node);
      } else if (node->op == Op::loop) {
        visit_loop(*node);
      } else {
        for (const Region& nested : node->regions) visit(nested);
        for (std::size_t k = 0; node->op == Op::branch && k < node->results.size(); ++k) {
          holds_[node->results[k]] = holds_[Branch(*node).if_true().yields[k]] &&
                                     holds_[Branch(*node).if_false().yields[k]];
        }
      }
    }
  }

  const Kernel& kernel_;
  NodeMap<bool> holds_;
  NodeMap<bool> entered_;
};

bool is_negated_within(Value value, int depth) {
  if (value->op == Op::neg || is_negative_constant(value)) return true;
  return depth > 0 && (value->op == Op::mul || value->op == Op::div) &&
         std::ranges::any_of(value->operands,
                             [&](Value factor) { return is_negated_within(factor, depth - 1); });
}

}  // namespace

NodeMap<bool> never_negative(const Kernel& kernel, const Graph& graph) {
  return Signs(kernel, graph).take();
}

bool is_negated(Value value) {
  // Shared subexpressions would make an unbounded search exponential.
  constexpr int depth_limit = 4;
  return is_negated_within(value, depth_limit);
}

}  // namespace taichi_lite::analysis
