#include "taichi_lite/analysis/uniformity.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {
namespace {

using ir::Op;
using ir::Value;

constexpr Variation varying{.varying = true};

// With strides below this, the offset of an inactive lane 0 stays within 32 bits.
constexpr std::int64_t stride_limit = std::int64_t{1} << 20;

Variation affine(std::int64_t stride) {
  return std::abs(stride) > stride_limit ? varying : Variation{.stride = stride};
}

Variation join(Variation left, Variation right) { return left == right ? left : varying; }

class Analysis {
 public:
  Analysis(const ir::Kernel& kernel, const ir::Graph& graph, const Interior& assumed,
           const Accesses* between_lanes = nullptr)
      : kernel_(kernel),
        assumed_(assumed),
        between_lanes_(between_lanes),
        variation_(graph),
        entered_(graph, false) {
    for (const ir::Node& node : graph.nodes) {
      if (node.op == Op::lane_index) variation_[&node] = affine(1);
      if (node.op == Op::argument && node.type.varying) variation_[&node] = varying;
    }
  }

  ir::NodeMap<Variation> run(const ir::Region& region, ir::Value counter = nullptr) {
    for (const Value argument : region.arguments)
      variation_[argument] = argument == counter ? affine(1) : varying;
    visit(region);
    return std::move(variation_);
  }

 private:
  void visit(const ir::Region& region) {
    for (const ir::Node* node : region.body) visit(*node);
  }

  [[nodiscard]] Variation arithmetic(const ir::Node& node) const {
    if (const auto known = assumed_.outcomes.find(&node); known != assumed_.outcomes.end()) {
      return known->second.operand != nullptr ? variation_[known->second.operand] : Variation{};
    }
    const ir::Values& x = node.operands;
    if (std::ranges::all_of(x, [&](Value v) { return variation_[v].is_uniform(); })) return {};
    if (std::ranges::any_of(x, [&](Value v) { return variation_[v].varying; })) return varying;
    if (is_float(node.dtype()) || bit_width(node.dtype()) < 32) return varying;
    const std::int64_t stride = variation_[node.left()].stride;
    const std::int64_t constant = x.back()->integer().value_or(-stride_limit - 1);
    switch (node.op) {
      case Op::add: return affine(stride + variation_[node.right()].stride);
      case Op::sub: return affine(stride - variation_[node.right()].stride);
      case Op::neg: return affine(-stride);
      case Op::mul:
        return constant >= -stride_limit && constant <= stride_limit ? affine(stride * constant)
                                                                     : varying;
      case Op::shift_left:
        return constant >= 0 && constant <= 20 ? affine(stride * (1 << constant)) : varying;
      case Op::select:
        return join(variation_[ir::Select(node).if_true()],
                    variation_[ir::Select(node).if_false()]);
      // Widening is not affine where the narrow value wraps between two lanes. An index that counts
      // up from an inactive lane to a valid one does not.
      case Op::cast:
        return bit_width(node.dtype()) <= bit_width(node.operand_type()) ? affine(stride) : varying;
      case Op::index_cast: return stride > 0 ? affine(stride) : varying;
      default: return varying;
    }
  }

  void visit_branch(const ir::Node& node) {
    for (const ir::Region& side : node.regions) visit(side);
    const ir::Branch branch(node);
    const bool together = variation_[branch.condition()].is_uniform();
    for (std::size_t k = 0; k < node.results.size(); ++k) {
      variation_[node.results[k]] = together ? join(variation_[branch.if_true().yields[k]],
                                                    variation_[branch.if_false().yields[k]])
                                             : varying;
    }
  }

  // Facts are kept from one visit to the next and only ever move toward varying, so nested loops
  // settle in a number of visits that is linear in their carried values.
  void visit_loop(const ir::Node& node) {
    const ir::Region& body = node.regions[0];
    const auto carry = [&](const ir::Values& values) {
      bool changed = false;
      for (std::size_t k = 0; k < values.size(); ++k) {
        Variation& held = variation_[body.arguments[k]];
        const Variation next =
            entered_[&node] ? join(held, variation_[values[k]]) : variation_[values[k]];
        changed = std::exchange(held, next) != next || changed;
      }
      entered_[&node] = true;
      return changed;
    };
    carry(ir::Loop(node).initial());
    do {
      visit(body);
    } while (carry(body.yields));

    const bool divergent = is_divergent(node, variation_);
    bool first = true;
    for (const ir::Node* exit : body.body) {
      if (exit->op != Op::exit_if) continue;
      for (std::size_t k = 0; k < node.results.size(); ++k) {
        const Variation given = divergent ? varying : variation_[ir::Exit(*exit).results()[k]];
        variation_[node.results[k]] = first ? given : join(variation_[node.results[k]], given);
      }
      first = false;
    }
  }

  void visit(const ir::Node& node) {
    if (node.category() == ir::Category::arithmetic) {
      variation_[&node] = arithmetic(node);
    } else if (node.op == Op::read) {
      const bool shared =
          kernel_.buffer(node.buffer()).kind != ir::Buffer::Kind::local &&
          (between_lanes_ == nullptr || between_lanes_->is_read_only(node.buffer()));
      const bool uniform = shared && variation_[ir::PhysicalAccess(node).offset()].is_uniform();
      for (const Value result : node.results) variation_[result] = uniform ? Variation{} : varying;
    } else if (node.op == Op::update || node.op == Op::shuffle || node.op == Op::matching_threads) {
      variation_[&node] = varying;
    } else if (node.op == Op::branch) {
      visit_branch(node);
    } else if (node.op == Op::loop) {
      visit_loop(node);
    } else if (node.op == Op::in_turns) {
      visit(node.regions[0]);
    } else if (node.op == Op::per_lane) {
      visit(node.regions[0]);
      for (const Value result : node.results) variation_[result] = varying;
    } else if (node.op == Op::claim_block) {
      variation_[&node] = variation_[node.operand()].is_uniform() ? Variation{} : varying;
    } else if (node.op == Op::parallel || node.op == Op::lane_loop) {
      if (lane_loop(node) == nullptr) variation_[node.regions[0].arguments.back()] = affine(1);
      visit(node.regions[0]);
    }
  }

  const ir::Kernel& kernel_;
  const Interior& assumed_;
  const Accesses* between_lanes_;  // where the lanes stand for trips that run one after another
  ir::NodeMap<Variation> variation_;
  ir::NodeMap<bool> entered_;
};

}  // namespace

ir::NodeMap<Variation> find_variation(const ir::Kernel& kernel, const ir::Graph& graph,
                                      const Interior& assumed) {
  return Analysis(kernel, graph, assumed).run(graph.root);
}

ir::NodeMap<Variation> find_variation_along(const ir::Kernel& kernel, const ir::Graph& graph,
                                            const ir::Node& loop, ir::Value counter,
                                            const Accesses& in_loop) {
  const ir::Region& body = ir::Loop(loop).body();
  ir::NodeMap<Variation> variation = Analysis(kernel, graph, {}, &in_loop).run(body, counter);
  // The lanes leave this loop together.
  for (const ir::Node* node : body.body) {
    if (node->op == Op::exit_if) variation[ir::Exit(*node).condition()] = {};
  }
  return variation;
}

bool is_blended_write(const ir::Node& write, Variation offsets) {
  constexpr std::int64_t largest_cell = 4;  // scalars; a larger one takes too many shuffles
  if (write.op != Op::write || write.sharing != ir::Sharing::exclusive || offsets.stride <= 0)
    return false;
  const std::int64_t first = ((write.immediate % offsets.stride) + offsets.stride) % offsets.stride;
  return offsets.stride <= largest_cell &&
         first + std::ssize(ir::PhysicalAccess(write).data()) <= offsets.stride;
}

bool is_divergent(const ir::Node& loop, const ir::NodeMap<Variation>& variation) {
  return std::ranges::any_of(loop.regions[0].body, [&](const ir::Node* node) {
    return node->op == Op::exit_if && !variation[ir::Exit(*node).condition()].is_uniform();
  });
}

}  // namespace taichi_lite::analysis
