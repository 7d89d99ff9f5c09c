#include "taichi_lite/passes/cpu/mask_lanes.h"

#include <span>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/cpu/vector_accesses.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A side of a divergent branch that costs no more than this runs without testing for active lanes.
constexpr int unguarded_limit = 24;

// Turns the control flow in which lanes part ways into masks. Every region runs with at least one
// active lane, except the sides that `is_safe_unguarded` allows.
class Masker : public AccessVectorizer {
 public:
  using AccessVectorizer::AccessVectorizer;

 private:
  struct OpenLoop {
    const Node* node = nullptr;
    bool divergent = false;
    Values results;  // of a divergent loop, right in the lanes that have left it
  };

  [[nodiscard]] bool is_varying(Value value) const { return variation()[value].varying; }

  // The values in the form in which their receivers hold them: a vector for one that is varying.
  Values passed_to(const Values& receivers, std::span<const Value> values) {
    Values passed;
    for (std::size_t k = 0; k < values.size(); ++k) {
      passed.push_back(is_varying(receivers[k]) ? spread(values[k]) : mapped(values[k]));
    }
    return passed;
  }

  void rewrite_body(const Region& region) override {
    Rewriter::rewrite_body(region);
    flush_accesses();
  }

  void rewrite(const Node& node) override {
    if (node.category() == Category::arithmetic) {
      Values operands = is_varying(&node) ? spread(node.operands) : mapped(node.operands);
      return replace(&node, builder().arithmetic(node.op, node.dtype(), std::move(operands)));
    }
    if (analysis::is_access(node)) return rewrite_access(node);
    flush_accesses();
    switch (node.op) {
      case Op::fence: return copy(node);
      case Op::prefetch:
        // One for each lane would cost more than it saves.
        if (!is_varying(Prefetch(node).offset())) copy(node);
        return;
      case Op::warp_barrier: return;
      case Op::ballot:
      case Op::shuffle:
      case Op::matching_threads: return rewrite_exchange(node);
      case Op::print: return rewrite_print(node);
      case Op::claim_block:
      case Op::release_block: return rewrite_block_change(node);
      case Op::in_turns: return rewrite_turns(node);
      case Op::check: return rewrite_check(node);
      case Op::branch: return rewrite_branch(node);
      case Op::loop: return rewrite_loop(node);
      case Op::exit_if: return rewrite_exit(Exit(node));
      case Op::per_lane: return rewrite_per_lane(node);
      case Op::reduce_lanes: return replace(&node, reduce(spread(node.operand()), node.atomic));
      default: throw InternalError(concatenate("cannot vectorise '", info(node.op).name, "'"));
    }
  }

  Value reduce(Value values, AtomicOp op) {
    const bool is_any = values->dtype() == DType::u1 && op == AtomicOp::bit_or;
    return is_any ? builder().any_lane(both(mask(), values)) : builder().reduce_lanes(values, op);
  }

  // The vector is a warp, and all its lanes are here.
  void rewrite_exchange(const Node& node) {
    const Type type = Type::of(node.dtype(), is_varying(&node));
    replace(&node, builder().append(node.op, type, spread(node.operands)));
  }

  void rewrite_print(const Node& node) {
    GraphBuilder& b = builder();
    Values values = spread(node.operands);
    Values vectors;
    b.open_region();
    for (Value& value : values) {
      if (!value->type.varying) continue;
      vectors.push_back(std::exchange(value, b.add_region_argument(Type::of(value->dtype()))));
    }
    b.print(node.message(), std::move(values));
    b.per_lane(mask(), vectors, b.close_region());
  }

  void rewrite_per_lane(const Node& node) {
    GraphBuilder& b = builder();
    const Region& body = PerLane(node).body();
    Values vectors = spread(PerLane(node).vectors());
    b.open_region();
    for (std::size_t k = 0; k < vectors.size(); ++k) {
      const Type scalar = Type::of(vectors[k]->dtype());
      replace(body.arguments[k],
              vectors[k]->type.varying ? b.add_region_argument(scalar) : vectors[k]);
    }
    std::erase_if(vectors, [](Value each) { return !each->type.varying; });
    const Value outer = mask();
    set_mask(b.boolean(true));
    rewrite_body(body);
    set_mask(outer);
    replace(node.results, b.per_lane(outer, vectors, b.close_region(mapped(body.yields))));
  }

  // The waiting lanes that have no earlier one with the same key.
  Value first_of_each_key(Value keys, Value waiting) {
    GraphBuilder& b = builder();
    const Value lane = lane_numbers(DType::i32);
    // Lanes that do not wait count as later than all others.
    const Value rank = b.select(waiting, lane, b.integer(DType::i32, lanes()));
    for (int distance = 1; distance < lanes(); ++distance) {
      const Value is_same = b.binary(Op::equal, keys, b.swap_lanes(keys, distance));
      waiting = both(
          waiting, negated(both(is_same, b.binary(Op::less, b.swap_lanes(rank, distance), lane))));
    }
    return waiting;
  }

  void rewrite_turns(const Node& node) {
    GraphBuilder& b = builder();
    const Value outer = mask();
    const Value keys = spread(node.operand());
    b.open_region();
    const Value waiting = b.add_region_argument(Type::of(DType::u1, true));
    const Value running = first_of_each_key(keys, waiting);
    set_mask(running);
    rewrite_body(node.regions[0]);
    const Value left = both(waiting, negated(running));
    b.exit_if(negated(b.any_lane(left)), {});
    b.loop({outer}, b.close_region({left}));
    set_mask(outer);
  }

  // Each lane finishes before the next begins, so none waits for a cell that another has locked.
  void rewrite_block_change(const Node& node) {
    GraphBuilder& b = builder();
    const Value positions = spread(node.operand());
    if (!positions->type.varying) return copy(node);
    b.open_region();
    const Value position = b.add_region_argument(Type::of(positions->dtype()));
    const Value block = b.append(node.op, node.type, {position}, node);
    const Values blocks =
        b.per_lane(mask(), Values{positions}, b.close_region(node.used ? Values{block} : Values{}));
    if (node.used) replace(&node, blocks[0]);
  }

  // The message shows the values of the first lane that fails.
  void rewrite_check(const Node& node) {
    GraphBuilder& b = builder();
    const Value holds = spread(Check(node).condition());
    Values values = spread(Check(node).values());
    const Value failing = both(mask(), negated(holds));
    b.when(b.any_lane(failing), [&] {
      for (Value& value : values) value = b.first_lane(value, failing);
      b.check(b.boolean(false), node.message(), values);
    });
  }

  [[nodiscard]] bool is_safe_unguarded(const Region& side) const {
    int cost = 0;
    for (const Node* node : side.body) {
      cost += info(node->op).cost;
      if (!node->is_movable() && !is_safe_without_lanes(*node)) return false;
    }
    return cost <= unguarded_limit;
  }

  // Runs one side of a divergent branch in these lanes, and gives its yields.
  Values run_side(const Region& side, Value lanes, const Values& results) {
    GraphBuilder& b = builder();
    const auto run = [&] {
      const Value outer = mask();
      set_mask(lanes);
      rewrite_body(side);
      set_mask(outer);
      return passed_to(results, side.yields);
    };
    // A mask that has folded to a constant is empty, and a read would take it for a full one.
    if (lanes->type.varying && is_safe_unguarded(side)) return run();
    const Value entered = b.any_lane(lanes);
    b.open_region();
    Region taken = b.close_region(run());
    // Where no lane takes this side its values do not matter.
    Region skipped;
    for (const Value value : taken.yields)
      skipped.yields.push_back(b.is_visible(value) ? value : b.constant(value->dtype(), 0));
    return b.branch(entered, std::move(taken), std::move(skipped));
  }

  // A branch that all lanes take alike stays one. Any other runs both its sides:
  //
  //   r = if c: A else: B    =>    a = if any(mask & c): A, in the lanes mask & c
  //                                b = if any(mask & ~c): B, in the lanes mask & ~c
  //                                r = select(c, a, b)
  void rewrite_branch(const Node& node) {
    GraphBuilder& b = builder();
    const Branch branch(node);
    const Value condition = spread(branch.condition());
    if (!condition->type.varying) {
      const auto whole = [&](const Region& side) {
        return [&] {
          rewrite_body(side);
          return passed_to(node.results, side.yields);
        };
      };
      return replace(node.results,
                     b.branch(condition, whole(branch.if_true()), whole(branch.if_false())));
    }
    const Values if_true = run_side(branch.if_true(), both(mask(), condition), node.results);
    const Values if_false =
        run_side(branch.if_false(), both(mask(), negated(condition)), node.results);
    for (std::size_t k = 0; k < node.results.size(); ++k)
      replace(node.results[k], b.select(condition, if_true[k], if_false[k]));
  }

  // A divergent loop also carries the mask of the lanes still in it, and the results of the lanes
  // that have left. The other carried values need no blending, since no lane uses them once out.
  //
  //   r = loop |x|:              r = loop |x, mask, kept|:
  //     exit_if c, x       =>      kept = select(mask, x, kept)
  //     ...                        mask = mask & ~c
  //                                exit_if ~any(mask), kept
  //                                ...
  void rewrite_loop(const Node& node) {
    GraphBuilder& b = builder();
    const Loop loop(node);
    const Value outer_mask = mask();
    const OpenLoop outer =
        std::exchange(loop_, {&node, analysis::is_divergent(node, variation()), {}});
    Values initial = passed_to(loop.carried(), loop.initial());
    b.open_region();
    for (const Value carried : loop.carried()) {
      replace(carried, b.add_region_argument(Type::of(carried->dtype(), is_varying(carried))));
    }
    if (loop_.divergent) {
      initial.push_back(mask());
      set_mask(b.add_region_argument(Type::of(DType::u1, true)));
      for (const Value result : node.results) {
        initial.push_back(b.constant(result->dtype(), 0));
        loop_.results.push_back(b.add_region_argument(Type::of(result->dtype(), true)));
      }
    }
    rewrite_body(loop.body());
    Values next = passed_to(loop.carried(), loop.next());
    if (loop_.divergent) {
      next.push_back(mask());
      next.insert(next.end(), loop_.results.begin(), loop_.results.end());
    }
    replace(node.results, b.loop(std::move(initial), b.close_region(std::move(next))));
    loop_ = outer;
    set_mask(outer_mask);
  }

  void rewrite_exit(Exit exit) {
    GraphBuilder& b = builder();
    const Value condition = spread(exit.condition());
    Values results = passed_to(loop_.node->results, exit.results());
    // Lanes that stay get these values too, and overwrite them when they leave.
    for (std::size_t k = 0; k < loop_.results.size(); ++k)
      results[k] = b.select(mask(), results[k], loop_.results[k]);
    if (!condition->type.varying) return b.exit_if(condition, std::move(results));
    loop_.results = results;
    set_mask(both(mask(), negated(condition)));
    b.exit_if(negated(b.any_lane(mask())), std::move(results));
  }

  OpenLoop loop_;  // the innermost
};

}  // namespace

void mask_lanes(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (task.lanes > 1) task.graph = Masker(kernel, task, variant, target).run();
  }
}

}  // namespace taichi_lite::passes
