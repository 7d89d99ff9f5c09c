#include "taichi_lite/passes/gpu/schedule_grid.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/gpu/block_copies.h"
#include "taichi_lite/passes/gpu/warp.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr int default_block_size = 256;
constexpr std::int64_t local_memory_limit = std::int64_t{1} << 18;
// A short body runs several iterations at once, since the memory system only reaches its bandwidth
// with several loads in flight for each thread.
constexpr int short_body = 24;
constexpr int unroll_factor = 4;

class GridLoopWriter : public Rewriter {
 public:
  GridLoopWriter(const Kernel& kernel, Task& task, bool can_fail)
      : Rewriter(*task.graph), task_(task), can_fail_(can_fail), copies_(builder(), kernel, task) {}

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
      copies_.add(node, mapped(PhysicalAccess(node).offset()),
                  mapped(PhysicalAccess(node).value()));
      return;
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

  void emit_iteration(const Node& loop, Value position) {
    GraphBuilder& b = builder();
    const Region& body = loop.regions[0];
    for (std::size_t axis = extents_.size(); axis-- > 0;) {
      const Value extent = b.cast(extents_[axis], position->dtype());
      const Value outer = b.binary(Op::div, position, extent);
      const Value index =
          axis == 0 ? position : b.binary(Op::sub, position, b.binary(Op::mul, outer, extent));
      const Value begin = mapped(Parallel(loop).begin(axis));
      replace(body.arguments[axis], b.binary(Op::add, begin, b.cast(index, begin->dtype())));
      position = outer;
    }
    rewrite_body(body);
    b.set_location(loop.location);
  }

  // Each iteration of a cooperative loop is a whole block's.
  [[nodiscard]] int iterations_per_block() const { return is_cooperative() ? 1 : task_.block_size; }

  // Takes `factor` iterations at a time while all of them exist, and returns the next position.
  Value emit_strides(const Node& loop, Value start, Value count, int factor) {
    GraphBuilder& b = builder();
    const DType type = start->dtype();
    const Value blocks = b.cast(b.leaf(Op::block_count, Type::of(DType::i32)), type);
    const Value stride = task_.in_order
                             ? b.integer(type, 1)
                             : b.binary(Op::mul, blocks, b.integer(type, iterations_per_block()));
    return b.loop({start}, [&](const Values& at) -> Values {
      const auto ahead = [&](int k) {
        return b.binary(Op::add, at[0], b.binary(Op::mul, stride, b.integer(type, k)));
      };
      b.exit_if(b.binary(Op::less_equal, count, ahead(factor - 1)), at);
      for (int k = 0; k < factor; ++k) emit_iteration(loop, ahead(k));
      return {ahead(factor)};
    })[0];
  }

  void emit_grid(const Node& loop) {
    GraphBuilder& b = builder();
    Value count = b.integer(DType::i64, 1);
    for (const Bounds axis : mapped_bounds(loop)) {
      extents_.push_back(axis_extent(b, axis));
      count = b.binary(Op::mul, count, extents_.back());
    }
    task_.iterations = count->integer().value_or(-1);
    copies_.open(count);
    // A grid has far fewer than 2^29 threads, so a 32-bit position cannot wrap below this count.
    const bool narrow =
        task_.iterations >= 0 && task_.iterations <= std::numeric_limits<std::int32_t>::max();
    const DType type = narrow ? DType::u32 : DType::u64;
    if (task_.in_order) task_.iterations = 1;
    if (is_cooperative()) task_.iterations = narrow ? task_.iterations * task_.block_size : -1;
    unless_stopped([&] {
      const Value block = b.cast(b.leaf(Op::block_index, Type::of(DType::i32)), type);
      Value position =
          b.binary(Op::add, b.binary(Op::mul, block, b.integer(type, task_.block_size)),
                   b.cast(b.leaf(Op::lane_index, Type::of(DType::i32)), type));
      if (is_cooperative()) {
        position = block;
      } else if (task_.in_order) {
        // The first thread takes every iteration, and the others start at the end.
        position = b.select(b.cast(position, DType::u1), b.cast(count, type), position);
      } else if (task_.copied.empty() && analysis::code_size(loop.regions[0]) <= short_body) {
        position = emit_strides(loop, position, b.cast(count, type), unroll_factor);
      }
      emit_strides(loop, position, b.cast(count, type), 1);
    });
  }

  Task& task_;
  bool can_fail_;
  BlockCopies copies_;
  Values extents_;
};

}  // namespace

void schedule_grid(Kernel& kernel) {
  bool can_fail = false;
  for (const Task& task : kernel.tasks) {
    walk(task.graph->root, [&](const Node& node) { can_fail = can_fail || node.op == Op::check; });
  }
  for (Task& task : kernel.tasks) {
    analysis::local_bytes(kernel, task, local_memory_limit);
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
    task.graph = GridLoopWriter(kernel, task, can_fail && !task.is_bookkeeping).run();
  }
}

}  // namespace taichi_lite::passes
