#include "taichi_lite/passes/gpu/schedule_grid.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/gpu/block_copies.h"
#include "taichi_lite/passes/gpu/collisions.h"
#include "taichi_lite/passes/gpu/grid_walk.h"
#include "taichi_lite/passes/gpu/offset_probe.h"
#include "taichi_lite/passes/gpu/warp.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr int default_block_size = 256;
// A longer body would take too long to compile twice, and always combines its scatters.
constexpr int largest_probed_body = 4000;
// Combining pays once so many threads of a warp have an earlier one's address.
constexpr int fewest_repeats = 4;

class GridLoopWriter : public Rewriter {
 public:
  GridLoopWriter(const Kernel& kernel, Task& task, Variant variant, bool can_fail)
      : Rewriter(*task.graph),
        kernel_(kernel),
        task_(task),
        variant_(variant),
        can_fail_(can_fail),
        copies_(builder(), kernel, task),
        collisions_(source()) {}

 private:
  void rewrite_body(const Region& region) override {
    const auto run = [&] {
      Rewriter::rewrite_body(region);
      copies_.flush();
    };
    const bool is_root = &region == &source().root;
    is_root && !task_.parallel ? unless_stopped(run) : run();
    if (is_root) copies_.merge();
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::update && node.sharing == Sharing::copied) {
      const bool is_apart = are_addresses_apart_ && collisions_[&node] == Collisions::by_data;
      copies_.add(node, mapped(PhysicalAccess(node).offset()), mapped(PhysicalAccess(node).value()),
                  is_apart ? Collisions::unlikely : collisions_[&node]);
      return;
    }
    if (node.op == Op::update && !in_loop_) {
      // A block makes few of these, so they may as well be exact.
      Attributes exact = node;
      exact.fast = false;
      return replace(&node, builder().update(mapped_address(node), exact,
                                             mapped(PhysicalAccess(node).data())));
    }
    if (node.op == Op::shuffle && can_fail_ && is_cooperative()) return shuffle_survivors(node);
    if (node.category() == Category::control) copies_.flush();
    node.op == Op::parallel ? emit_grid(node) : copy(node);
  }

  [[nodiscard]] bool is_cooperative() const { return task_.threads_per_block > 0; }

  // A thread that has failed a check has exited. Barriers and votes do not wait for it, but a
  // shuffle must not name it.
  void shuffle_survivors(const Node& node) {
    GraphBuilder& b = builder();
    const WarpExchange exchange(node);
    const Scalar alive{&b, b.ballot(whole_warp(b), b.boolean(true))};
    const Scalar source{&b, mapped(exchange.source())};
    const Scalar is_alive = alive.apply(Op::shift_right, source.as(DType::u32)) & alive.constant(1);
    const Scalar chosen = select(is_alive.as(DType::u1), source, lane_in_warp(thread_in_block(b)));
    replace(&node, b.shuffle(alive.value, mapped(exchange.value()), chosen.value));
  }

  // A thread that fails a check leaves the scope, and so still joins its block's reductions.
  void unless_stopped(const std::function<void()>& body) {
    GraphBuilder& b = builder();
    if (!can_fail_) {
      body();
      return;
    }
    b.open_region();
    b.when(b.unary(Op::bit_not, b.leaf(Op::stopped, Type::of(DType::u1))), body);
    b.scope(0, b.close_region());
  }

  Value grid_leaf(Op op) {
    return builder().cast(builder().leaf(op, Type::of(DType::i32)), DType::u32);
  }

  Scalar thread_in_grid() {
    const Scalar block{&builder(), grid_leaf(Op::block_index)};
    return (block * task_.block_size) + Scalar{&builder(), grid_leaf(Op::lane_index)};
  }

  void emit_walk(const Node& loop) {
    GraphBuilder& b = builder();
    const Scalar block{&b, grid_leaf(Op::block_index)};
    const Scalar blocks{&b, grid_leaf(Op::block_count)};
    const Scalar thread = thread_in_grid();
    const auto walk_from = [&](Scalar start, Scalar stride) {
      walk_grid(b, mapped_bounds(loop), start.value, stride.value, [&](const Values& indices) {
        replace(Parallel(loop).indices(), indices);
        rewrite_body(Parallel(loop).body());
        b.set_location(loop.location);
      });
    };
    if (is_cooperative()) {
      // Each iteration is a whole block's.
      walk_from(block, blocks);
    } else if (task_.in_order) {
      b.when((thread < 1).value, [&] { walk_from(thread.constant(0), thread.constant(1)); });
    } else {
      walk_from(thread, blocks * task_.block_size);
    }
  }

  // Whether few of the warp's first iterations share the address of their first scatter. A
  // constant false if that cannot be told.
  Value probe_addresses(const Node& loop) {
    GraphBuilder& b = builder();
    const Node* scatter = nullptr;
    walk(Parallel(loop).body(), [&](const Node& node) {
      if (scatter == nullptr && node.op == Op::update && node.sharing == Sharing::copied &&
          collisions_[&node] == Collisions::by_data)
        scatter = &node;
    });
    if (scatter == nullptr || copies_.takes_all() || can_fail_ || task_.in_order ||
        analysis::code_size(Parallel(loop).body()) > largest_probed_body)
      return b.boolean(false);
    const std::vector<Bounds> box = mapped_bounds(loop);
    const Scalar lane = lane_in_warp(thread_in_block(b));
    const Value own_key = (-lane - 1).value;
    const Scalar start = thread_in_grid();
    const OffsetProbe probe{kernel_, variant_, source(),
                            loop,    *scatter, [&](Value value) { return recompute(value); }};
    Value offset = nullptr;
    const Value key = b.branch((start.as(DType::i64) < Scalar{&b, count_indices(b, box)}).value,
                               [&] {
                                 offset = probe.emit(b, indices_at(b, box, start.value), own_key);
                                 return Values{offset != nullptr ? offset : own_key};
                               },
                               [&] { return Values{own_key}; })[0];
    if (offset == nullptr) return b.boolean(false);
    return (Scalar{&b, count_repeated_keys(b, key)} < fewest_repeats).value;
  }

  void emit_probed_walks(const Node& loop) {
    const Value are_apart = probe_addresses(loop);
    if (are_apart->is_constant()) return emit_walk(loop);
    const auto assuming = [&](bool apart) {
      return [&, apart] {
        are_addresses_apart_ = apart;
        emit_walk(loop);
        return Values{};
      };
    };
    builder().branch(are_apart, assuming(true), assuming(false));
    are_addresses_apart_ = false;
  }

  // The first loop of a task has most of its iterations. So it is compiled for each way that its
  // atomics may take, and has no tests for that inside.
  void emit_grid(const Node& loop) {
    GraphBuilder& b = builder();
    const Value count = count_indices(b, mapped_bounds(loop));
    const bool is_first = std::exchange(is_first_loop_, false);
    count_threads(count->integer().value_or(-1), is_first);
    collisions_ = predict_collisions(source(), loop);
    if (is_first) copies_.open(count_iterations(loop));
    in_loop_ = true;
    unless_stopped(
        [&] { is_first ? copies_.specialize([&] { emit_probed_walks(loop); }) : emit_walk(loop); });
    in_loop_ = false;
  }

  // Of the loop as it was written. Each index of the first loop may stand for a group.
  Value count_iterations(const Node& first) {
    GraphBuilder& b = builder();
    Scalar total{&b, b.integer(DType::i64, 0)};
    for (const Node* node : source().root.body) {
      if (node->op != Op::parallel) continue;
      std::vector<Bounds> box;
      for (std::size_t axis = 0; axis < Parallel(*node).axes(); ++axis)
        box.push_back(
            {recompute(Parallel(*node).begin(axis)), recompute(Parallel(*node).end(axis))});
      const std::int64_t each = node == &first ? task_.busy_threads.divisor : 1;
      total = total + (Scalar{&b, count_indices(b, box)} * static_cast<double>(each));
    }
    return total.value;
  }

  void count_threads(std::int64_t iterations, bool is_first) {
    if (task_.in_order) iterations = 1;
    if (is_cooperative()) {
      const bool is_small = iterations >= 0 && std::in_range<std::int32_t>(iterations);
      iterations = is_small ? iterations * task_.block_size : -1;
    }
    const bool is_known = iterations >= 0 && (is_first || task_.iterations >= 0);
    task_.iterations = is_known ? std::max(iterations, task_.iterations) : -1;
  }

  const Kernel& kernel_;
  Task& task_;
  Variant variant_;
  bool can_fail_;
  BlockCopies copies_;
  NodeMap<Collisions> collisions_;
  bool are_addresses_apart_ = false;  // a probe has found that of those that the data picks
  bool is_first_loop_ = true;
  bool in_loop_ = false;
};

}  // namespace

void schedule_grid(Kernel& kernel, Variant variant) {
  bool can_fail = false;
  for (const Task& task : kernel.tasks) {
    walk(task.graph->root, [&](const Node& node) { can_fail = can_fail || node.op == Op::check; });
  }
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 0) {
      task.block_size = (task.threads_per_block + warp_size - 1) / warp_size * warp_size;
      task.lanes_reason =
          concatenate("each iteration is a GPU thread, in blocks of ", task.threads_per_block);
    } else if (task.parallel) {
      const int wanted = task.hints.block_size > 0 ? task.hints.block_size : default_block_size;
      task.block_size = static_cast<int>(
          std::bit_ceil(static_cast<unsigned>(std::clamp(wanted, warp_size, largest_block_size))));
      task.lanes_reason =
          task.in_order
              ? "its iterations may depend on one another, so one GPU thread runs them"
              : concatenate("each iteration is a GPU thread, in blocks of ", task.block_size);
    }
    task.graph = GridLoopWriter(kernel, task, variant, can_fail && !task.is_bookkeeping).run();
  }
}

}  // namespace taichi_lite::passes
