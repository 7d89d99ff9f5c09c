#include "taichi_lite/passes/simt/cut_at_barriers.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/memory/internal_buffers.h"
#include "taichi_lite/passes/simt/thread_indices.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Arithmetic on the thread's number is computed again in each phase up to this cost. A value that
// comes back from memory is no longer known to be consecutive.
constexpr int recompute_limit = 120;
// For the local arrays of all the threads of a block, which live on the stack.
constexpr std::int64_t block_stack_limit = std::int64_t{8} << 20;

// A product may fuse with its sum in one phase and not in another, and a thread would then have two
// values for one variable.
bool may_round_differently(const Node& node) {
  return node.fast && (node.op == Op::add || node.op == Op::sub);
}

// What lives from one phase to another. A first run of the rewriter finds that for the second.
struct Lifetimes {
  std::set<Value> kept;
  std::map<int, std::set<int>> phases;  // that access each local buffer
};

class Cutter : public Rewriter {
 public:
  Cutter(Kernel& kernel, const Task& task, const analysis::BlockFacts& facts, Lifetimes& lifetimes)
      : Rewriter(*task.graph),
        kernel_(kernel),
        facts_(facts),
        lifetimes_(lifetimes),
        lanes_(task.lanes),
        groups_((task.threads_per_block + task.lanes - 1) / task.lanes),
        indices_(builder()),
        cost_(source(), recompute_limit + 1),
        known_in_(source(), 0) {
    for (const Node& node : source().nodes) {
      if (node.op == Op::lane_index) thread_ = &node;
      if (node.op == Op::lane_index || !facts.varies(&node)) {
        cost_[&node] = 0;
      } else if (node.is_movable() && !may_round_differently(node)) {
        int cost = info(node.op).cost;
        for (const Value operand : node.operands) cost += cost_[operand];
        cost_[&node] = std::min(cost, cost_[&node]);
      }
    }
    // The accumulators of a reduction belong to a lane, whichever threads it runs.
    for (const Node* node : source().root.body) {
      if (analysis::is_access(*node)) lane_buffers_.insert(node->buffer());
    }
  }

 private:
  // A value, and the result or carried value that takes it.
  using Handovers = std::vector<std::pair<Value, Value>>;

  Value number(std::int64_t value) { return builder().integer(DType::i32, value); }
  [[nodiscard]] bool is_recomputed(Value value) const { return cost_[value] <= recompute_limit; }

  int add_array_for_groups(std::string name, DType type, int size) {
    stack_bytes_ += std::int64_t{size} * groups_ * lanes_ * byte_size(type);
    if (stack_bytes_ > block_stack_limit) {
      throw Error(ErrorKind::limit,
                  concatenate("the threads of a block keep more than ", block_stack_limit,
                              " bytes across barriers; use a smaller block_dim, or a field"),
                  kernel_.locations[static_cast<std::size_t>(builder().location())]);
    }
    return add_local_buffer(kernel_, std::move(name), type, size * groups_);
  }

  // Where the current threads keep a value of the source.
  Element home_of(Value value) {
    if (!homes_.contains(value))
      homes_[value] = add_array_for_groups(concatenate("kept", homes_.size()), value->dtype(), 1);
    return {builder(), homes_[value], value->dtype(), group_};
  }

  // Makes a value of the source usable in the current phase.
  Value obtain(Value value) {
    if (!facts_.varies(value) || std::exchange(known_in_[value], phase_) == phase_)
      return mapped(value);
    if (value->op == Op::lane_index) {
      const Value first = builder().binary(Op::mul, group_, number(lanes_));
      replace(value, indices_.sum(groups_ == 1 ? number(0) : first, lane_, lanes_));
    } else if (is_recomputed(value)) {
      for (const Value operand : value->operands) obtain(operand);
      visit(*value);
    } else {
      lifetimes_.kept.insert(value);
      replace(value, home_of(value).load());
    }
    return mapped(value);
  }

  void run_in_phase(const Node& node) {
    for (const Value value : analysis::outside_values(node)) obtain(value);
    visit(node);
    Values defined = node.results;
    defined.push_back(&node);
    for (const Value value : defined) {
      known_in_[value] = phase_;
      if (lifetimes_.kept.contains(value)) home_of(value).store(mapped(value));
    }
  }

  // Runs the nodes that have been put off. Gives the number of threads in which `vote` holds.
  Value end_phase(const Handovers& handovers = {}, Value vote = nullptr) {
    GraphBuilder& b = builder();
    const Values nodes = std::exchange(pending_, {});
    if (nodes.empty() && handovers.empty() && vote == nullptr) return nullptr;
    phase_ = ++phase_count_;
    is_independent_ = vote == nullptr && analysis::awaited_atomics({.body = nodes}).empty();
    b.open_region();
    group_ = b.add_region_argument(Type::of(DType::i32));
    const Value count = b.add_region_argument(Type::of(DType::i32));
    b.exit_if(b.binary(Op::less_equal, number(groups_), group_), {count});
    if (thread_ != nullptr) obtain(thread_);
    for (const Node* node : nodes) run_in_phase(*node);
    // A carried value may be handed to another, so all are read before any is replaced.
    for (const auto& [value, receiver] : handovers) obtain(value);
    for (const auto& [value, receiver] : handovers) home_of(receiver).store(mapped(value));
    const Value more = vote != nullptr ? b.cast(obtain(vote), DType::i32) : number(0);
    Region body =
        b.close_region({b.binary(Op::add, group_, number(1)), b.binary(Op::add, count, more)});
    const Values votes =
        b.loop({number(0), number(0)}, std::move(body), {.independent = is_independent_});
    phase_ = 0;
    return vote != nullptr ? b.reduce_lanes(votes[0], AtomicOp::add) : nullptr;
  }

  [[nodiscard]] Handovers handovers(std::span<const Value> values, const Values& receivers) const {
    Handovers found;
    for (std::size_t k = 0; k < receivers.size(); ++k) {
      if (facts_.varies(receivers[k]) && values[k] != receivers[k])
        found.emplace_back(values[k], receivers[k]);
    }
    return found;
  }

  // Those of the values whose receivers are the same in all threads, and so stay values.
  [[nodiscard]] Values for_block(std::span<const Value> values, const Values& receivers) const {
    Values found;
    for (std::size_t k = 0; k < receivers.size(); ++k) {
      if (!facts_.varies(receivers[k])) found.push_back(values[k]);
    }
    return found;
  }

  // Ends with the last phase, which hands the region's yields to these receivers.
  Values cut(const Region& region, const Values& receivers) {
    for (const Node* node : region.body) {
      if (node->op == Op::exit_if) {
        cut_exit(Exit(*node));
      } else if (facts_.waits(*node)) {
        builder().set_location(node->location);
        cut(*node);
      } else if (facts_.is_common(*node)) {
        visit(*node);
      } else if (!is_recomputed(node) || !node->is_movable()) {
        pending_.push_back(node);
      }
    }
    end_phase(handovers(region.yields, receivers));
    return mapped(for_block(region.yields, receivers));
  }

  void cut(const Node& node) {
    if (node.op == Op::loop) return cut_loop(node);
    if (node.op == Op::count_threads) return replace(&node, end_phase({}, node.operand()));
    end_phase();
    if (node.op == Op::barrier) return;
    const Branch branch(node);
    replace(for_block(node.results, node.results),
            builder().branch(
                mapped(branch.condition()), [&] { return cut(branch.if_true(), node.results); },
                [&] { return cut(branch.if_false(), node.results); }));
  }

  void cut_loop(const Node& node) {
    const Loop loop(node);
    end_phase(handovers(loop.initial(), loop.carried()));
    const Node* outer = std::exchange(loop_, &node);
    const auto body = [&](const Values& carried) {
      replace(for_block(loop.carried(), loop.carried()), carried);
      return cut(loop.body(), loop.carried());
    };
    replace(for_block(node.results, node.results),
            builder().loop(mapped(for_block(loop.initial(), loop.carried())), body));
    loop_ = outer;
  }

  void cut_exit(Exit exit) {
    end_phase();
    const Value condition = mapped(exit.condition());
    builder().when(condition, [&] { end_phase(handovers(exit.results(), loop_->results)); });
    builder().exit_if(condition, mapped(for_block(exit.results(), loop_->results)));
  }

  void cut_blocks(const Node& node) {
    GraphBuilder& b = builder();
    const std::vector<Bounds> blocks = mapped_bounds(node);
    b.open_region();
    replace(Parallel(node).indices()[0], b.add_region_argument(blocks[0].begin->type));
    b.open_region();
    lane_ = b.add_region_argument(Type::of(DType::i32));
    cut(node.regions[0], {});
    b.set_location(node.location);
    std::vector<Region> lanes;
    lanes.push_back(b.close_region());
    b.append(Op::lane_loop, {}, {number(lanes_)}, {}, std::move(lanes));
    b.parallel(blocks, b.close_region(), node);
    // After the loop, the leaf is the lane's number again.
    if (thread_ != nullptr) replace(thread_, thread_in_block(b).value);
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) return cut_blocks(node);
    if (phase_ == 0) return copy(node);
    if (node.is_movable())
      return replace(&node, indices_.arithmetic(node.op, node.dtype(), mapped(node.operands)));
    if (node.traits().side_effect || node.traits().convergent) is_independent_ = false;
    if (node.traits().addressing != Addressing::logical) return copy(node);
    const Buffer::Kind kind = kernel_.buffer(node.buffer()).kind;
    if (kind == Buffer::Kind::local) return rewrite_local_access(node);
    if (kind != Buffer::Kind::shared || node.op != Op::atomic) return copy(node);
    Attributes attributes = node;
    attributes.sharing = Sharing::exclusive;
    replace(&node, mapped_element(node).update(attributes, mapped(LogicalAccess(node).data())));
  }

  // A local array that several phases use has a part for each vector of threads.
  void rewrite_local_access(const Node& node) {
    std::set<int>& phases = lifetimes_.phases[node.buffer()];
    phases.insert(phase_);
    // A recursion holds no barrier, so its stack is empty at each.
    if (phases.size() == 1 || lane_buffers_.contains(node.buffer()) ||
        kernel_.buffer(node.buffer()).is_call_stack) {
      is_independent_ = false;
      return copy(node);
    }
    GraphBuilder& b = builder();
    const Buffer own = kernel_.buffer(node.buffer());
    const int size = own.element.count();
    if (!widened_.contains(node.buffer()))
      widened_[node.buffer()] = add_array_for_groups(own.name, own.dtype, size);
    const Value position = b.binary(Op::add, b.binary(Op::mul, group_, number(size)),
                                    mapped(LogicalAccess(node).component()));
    const Element element{b, widened_[node.buffer()], own.dtype, position};
    if (node.op == Op::load) return replace(&node, element.load());
    element.store(mapped(LogicalAccess(node).value()));
  }

  Kernel& kernel_;
  const analysis::BlockFacts& facts_;
  Lifetimes& lifetimes_;
  int lanes_;
  int groups_;  // the vectors of threads in a block
  ThreadIndices indices_;
  NodeMap<int> cost_;      // of computing a value from the thread's number
  NodeMap<int> known_in_;  // the last phase that had it
  std::set<int> lane_buffers_;
  std::map<Value, int> homes_;
  std::map<int, int> widened_;
  std::int64_t stack_bytes_ = 0;

  Values pending_;  // the nodes of the phase that is being gathered
  int phase_ = 0;   // 0 outside the phases
  int phase_count_ = 0;
  bool is_independent_ = false;  // whether the vectors of this phase may run in step
  const Node* loop_ = nullptr;   // the innermost that holds a barrier
  Value thread_ = nullptr;       // the source's `lane_index`
  Value group_ = nullptr;
  Value lane_ = nullptr;
};

}  // namespace

void cut_at_barriers(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block == 0) continue;
    const analysis::BlockFacts facts(kernel, *task.graph, variant);
    Lifetimes lifetimes;
    const std::size_t buffers = kernel.buffers.size();
    Cutter(kernel, task, facts, lifetimes).run();
    kernel.buffers.resize(buffers);
    task.graph = Cutter(kernel, task, facts, lifetimes).run();
  }
}

}  // namespace taichi_lite::passes
