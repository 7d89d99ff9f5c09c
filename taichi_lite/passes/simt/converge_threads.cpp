#include "taichi_lite/passes/simt/converge_threads.h"

#include <algorithm>
#include <string>
#include <utility>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/simt/warp_exchanges.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool names_members(const Region& region) {
  bool found = false;
  walk(region,
       [&](const Node& node) { found = found || (WarpExchange::fits(node) && !node.relaxed); });
  return found;
}

class Converger : public Rewriter {
 public:
  Converger(Kernel& kernel, const Task& task, Variant variant, const Target& target)
      : Rewriter(*task.graph),
        kernel_(kernel),
        facts_(kernel, source(), variant),
        threads_(task.threads_per_block),
        width_(target.is_gpu ? warp_size : task.lanes),
        is_in_lockstep_(!target.is_gpu && task.lanes > 1),
        is_masked_(source(), false) {}

 private:
  // The innermost loop that holds a convergent op.
  struct OpenLoop {
    const Node* node = nullptr;
    Values results;  // of the threads that have left, if they leave at different times
  };

  Scalar scalar(Value value) { return {&builder(), value}; }

  Values zeros(const Values& like) {
    Values made;
    for (const Value value : like) made.push_back(builder().constant(value->dtype(), 0));
    return made;
  }

  [[nodiscard]] bool converges(const Region& region) const {
    return std::ranges::any_of(region.body, [&](Value node) { return facts_.converges(*node); });
  }
  [[nodiscard]] bool waits(const Region& region) const {
    return std::ranges::any_of(region.body, [&](Value node) { return facts_.waits(*node); });
  }

  // A lane that waited for a lock would wait forever for the neighbour that holds it.
  [[nodiscard]] bool must_take_turns(const Region& region) const {
    return is_in_lockstep_ && !analysis::awaited_atomics(region).empty();
  }

  // Whether it holds in any of the threads that have to run the region together.
  Scalar holds_in_any(Scalar condition, const Region& region) {
    return (waits(region) ? count_threads(condition) : threads_where(condition)).as(DType::u1);
  }

  void require(Scalar condition, std::string text) {
    std::vector<Message>& messages = kernel_.signature.messages;
    messages.push_back(
        {{{std::move(text)}}, kernel_.locations[static_cast<std::size_t>(builder().location())]});
    builder().check(condition.value, static_cast<int>(messages.size()) - 1);
  }

  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const std::vector<Bounds> blocks = mapped_bounds(node);
    b.open_region();
    replace(Parallel(node).indices()[0], b.add_region_argument(blocks[0].begin->type));
    // Threads come in whole warps or vectors.
    active_ = threads_ % width_ == 0 ? scalar(b.boolean(true)) : thread_in_block(b) < threads_;
    converge(node.regions[0]);
    b.set_location(node.location);
    b.parallel(blocks, b.close_region(), node);
  }

  // Some thread of the block is active in every region that this is called for. So what is common
  // runs in all, and its value stays the same in all.
  void converge(const Region& region) {
    Values masked;
    for (const Node* node : region.body) {
      if (facts_.converges(*node) || node->op == Op::exit_if) {
        run_in_active_threads(std::exchange(masked, {}));
        builder().set_location(node->location);
        converge(*node);
      } else if (facts_.is_common(*node) ||
                 (node->is_movable() &&
                  std::ranges::none_of(node->operands, [&](Value v) { return is_masked_[v]; }))) {
        visit(*node);
      } else {
        masked.push_back(node);
        is_masked_[node] = true;
        for (const Value result : node->results) is_masked_[result] = true;
      }
    }
    run_in_active_threads(masked);
  }

  void run_in_active_threads(const Values& nodes) {
    if (nodes.empty()) return;
    GraphBuilder& b = builder();
    Values defined;
    for (const Node* node : nodes) {
      if (node->used && node->type.kind == Type::Kind::scalar) defined.push_back(node);
      defined.insert(defined.end(), node->results.begin(), node->results.end());
    }
    const auto run_where = [&](Scalar condition, const Values& otherwise) {
      const auto run = [&] {
        for (const Node* node : nodes) visit(*node);
        return mapped(defined);
      };
      return b.branch(condition.value, run, [&] { return otherwise; });
    };
    for (const Value value : defined) is_masked_[value] = false;
    if (!must_take_turns({.body = nodes}))
      return replace(defined, run_where(active_, zeros(defined)));

    Values start = zeros(defined);
    start.push_back(b.integer(DType::i32, 0));
    replace(defined, b.loop(start, [&](Values held) {
      const Scalar turn = scalar(held.back());
      held.pop_back();
      b.exit_if(b.binary(Op::less_equal, turn.constant(width_).value, turn.value), held);
      const Scalar lane = thread_in_block(b) & turn.constant(width_ - 1);
      held = run_where(active_ & lane.apply(Op::equal, turn), held);
      held.push_back((turn + 1).value);
      return held;
    }));
  }

  void converge(const Node& node) {
    switch (node.op) {
      case Op::branch: return converge_branch(node);
      case Op::loop: return converge_loop(node);
      case Op::exit_if: return converge_exit(Exit(node));
      case Op::barrier: return builder().barrier();
      case Op::count_threads:
        return replace(&node, count_threads(active_ & scalar(mapped(node.operand()))).value);
      default: break;
    }
    if (elsewhere_ != nullptr && WarpExchange::fits(node) && !node.relaxed) {
      const Scalar absent = scalar(mapped(WarpExchange(node).members())) & scalar(elsewhere_);
      require((active_ & absent.as(DType::u1)).apply(Op::bit_not),
              "this mask names threads that exchange values on the other side of an if; make one "
              "call for both sides, before or after the if");
    }
    replace(&node, exchange_in_whole_warp(node, active_, [&](Value old) { return mapped(old); }));
  }

  void converge_branch(const Node& node) {
    GraphBuilder& b = builder();
    const Branch branch(node);
    const Scalar condition = scalar(mapped(branch.condition()));
    const auto whole = [&](const Region& side) {
      return [&] {
        converge(side);
        return mapped(side.yields);
      };
    };
    if (!facts_.diverges(node)) {
      return replace(node.results,
                     b.branch(condition.value, whole(branch.if_true()), whole(branch.if_false())));
    }
    // One side runs after the other, so their threads can neither wait for each other nor exchange.
    const Scalar taking = active_ & condition;
    const Scalar skipping = active_ & condition.apply(Op::bit_not);
    if (waits(branch.if_true()) && waits(branch.if_false())) {
      const Scalar some_take = holds_in_any(taking, branch.if_true());
      require((some_take & holds_in_any(skipping, branch.if_false())).apply(Op::bit_not),
              "the threads of one block reach barriers on both sides of this if; use one barrier "
              "outside it");
    }
    const bool both_exchange = names_members(branch.if_true()) && names_members(branch.if_false());
    const Values if_true = run_side(branch.if_true(), taking, both_exchange ? skipping : Scalar{});
    const Values if_false =
        run_side(branch.if_false(), skipping, both_exchange ? taking : Scalar{});
    for (std::size_t k = 0; k < node.results.size(); ++k)
      replace(node.results[k], b.select(condition.value, if_true[k], if_false[k]));
  }

  // `rivals` holds in the threads that this side's masks must not name, if there are any.
  Values run_side(const Region& side, Scalar active, Scalar rivals) {
    const Scalar outer = std::exchange(active_, active);
    const Value outer_elsewhere = elsewhere_;
    if (rivals.value != nullptr) {
      const Scalar more = threads_where(rivals);
      elsewhere_ = (elsewhere_ == nullptr ? more : more | scalar(elsewhere_)).value;
    }
    const bool is_joint = converges(side) || must_take_turns(side);
    const auto run = [&] {
      is_joint ? converge(side) : rewrite_body(side);
      return mapped(side.yields);
    };
    Values results = builder().branch((is_joint ? holds_in_any(active, side) : active).value, run,
                                      [&] { return zeros(side.yields); });
    active_ = outer;
    elsewhere_ = outer_elsewhere;
    return results;
  }

  // Where threads leave at different times, the loop also carries `active` and their results.
  void converge_loop(const Node& node) {
    const Loop loop(node);
    const Scalar outer_active = active_;
    const OpenLoop outer = std::exchange(loop_, {&node, {}});
    const bool diverges = facts_.diverges(node);
    Values initial = mapped(loop.initial());
    if (diverges) {
      std::ranges::copy(zeros(node.results), std::back_inserter(initial));
      initial.push_back(active_.value);
    }
    const auto body = [&](const Values& carried) {
      replace(loop.carried(), carried);
      if (diverges) {
        loop_.results.assign(carried.begin() + std::ssize(loop.carried()), carried.end() - 1);
        active_ = scalar(carried.back());
      }
      converge(loop.body());
      Values next = mapped(loop.next());
      next.insert(next.end(), loop_.results.begin(), loop_.results.end());
      if (diverges) next.push_back(active_.value);
      return next;
    };
    replace(node.results, builder().loop(std::move(initial), body));
    loop_ = outer;
    active_ = outer_active;
  }

  void converge_exit(Exit exit) {
    GraphBuilder& b = builder();
    const Scalar condition = scalar(mapped(exit.condition()));
    Values results = mapped(exit.results());
    // Threads that stay get these values too, and overwrite them when they leave.
    for (std::size_t k = 0; k < loop_.results.size(); ++k)
      results[k] = b.select(active_.value, results[k], loop_.results[k]);
    if (!facts_.varies(exit.condition())) return b.exit_if(condition.value, std::move(results));
    loop_.results = results;
    active_ = active_ & condition.apply(Op::bit_not);
    b.exit_if(holds_in_any(active_, Loop(*loop_.node).body()).apply(Op::bit_not).value,
              std::move(results));
  }

  Kernel& kernel_;
  analysis::BlockFacts facts_;
  int threads_;
  int width_;
  bool is_in_lockstep_;
  NodeMap<bool> is_masked_;  // of the nodes that `converge` has put off
  Scalar active_;
  Value elsewhere_ = nullptr;  // the warp's threads that exchange on another side of a branch
  OpenLoop loop_;
};

}  // namespace

void converge_threads(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 0) task.graph = Converger(kernel, task, variant, target).run();
  }
}

}  // namespace taichi_lite::passes
