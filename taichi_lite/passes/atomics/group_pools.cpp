#include "taichi_lite/passes/atomics/group_pools.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Sizes = std::vector<std::int64_t>;  // of a pool, on each axis of the loop

// Larger pools fill whole vectors by themselves, and would leave the threads few iterations.
constexpr std::int64_t largest_pool = 16;
// A longer body hides the cost of its atomics.
constexpr int longest_body = 150;
constexpr std::int64_t unrolled_size_limit = 400;

// The constant that a node divides its first operand by, or 0.
std::int64_t divisor_of(const Node& node) {
  if (node.op != Op::floor_div && node.op != Op::div && node.op != Op::shift_right) return 0;
  const std::int64_t constant = node.right()->integer().value_or(0);
  if (constant <= 0 || constant > largest_pool) return 0;
  return node.op == Op::shift_right ? std::int64_t{1} << constant : constant;
}

Sizes find_pools(const Kernel& kernel, const Parallel& loop) {
  Sizes sizes(loop.axes(), 1);
  walk(loop.body(), [&](const Node& node) {
    if (node.op != Op::atomic || node.used || kernel.buffer(node.buffer()).is_sparse()) return;
    for (const Value index : LogicalAccess(node).indices()) {
      for (const auto& [term, factor] : analysis::linear_form(index, 32).terms) {
        const std::int64_t size = divisor_of(*term);
        for (std::size_t axis = 0; size > 1 && size <= largest_pool && axis < loop.axes(); ++axis) {
          if (term->left() == loop.indices()[axis] && loop.begin(axis)->integer() == 0 &&
              !loop.counts_down(axis))
            sizes[axis] = size;
        }
      }
    }
  });
  return sizes;
}

class PoolGrouper : public Rewriter {
 public:
  PoolGrouper(const Graph& graph, Sizes sizes)
      : Rewriter(graph), loop_(analysis::parallel_loop(graph)), sizes_(std::move(sizes)) {}

 private:
  enum class Extent : std::uint8_t { whole, cut_short };

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) return emit_loop(node);
    for (std::size_t axis = 0; axis < pools_.size(); ++axis) {
      if (divisor_of(node) == sizes_[axis] && node.left() == loop_.indices()[axis])
        return replace(&node, pools_[axis]);
    }
    copy(node);
  }

  Value number(std::size_t axis, std::int64_t value) {
    return builder().integer(loop_.indices()[axis]->dtype(), value);
  }

  void emit_loop(const Node& node) {
    GraphBuilder& b = builder();
    std::vector<Bounds> bounds = mapped_bounds(node);
    Values whole_pools;  // null for an axis whose pools are all whole
    for (std::size_t axis = 0; axis < loop_.axes(); ++axis) {
      Value& end = bounds[axis].end;
      const Value rest = b.binary(Op::floor_mod, end, number(axis, sizes_[axis]));
      const Value whole = b.binary(Op::floor_div, end, number(axis, sizes_[axis]));
      whole_pools.push_back(rest->integer() == 0 ? nullptr : whole);
      rests_.push_back(rest);
      end = b.binary(Op::add, whole, b.cast(b.cast(rest, DType::u1), end->dtype()));
    }
    b.open_region();
    for (const Value index : loop_.indices()) pools_.push_back(b.add_region_argument(index->type));
    Value all_are_whole = b.boolean(true);
    for (std::size_t axis = 0; axis < loop_.axes(); ++axis) {
      is_whole_.push_back(whole_pools[axis] == nullptr
                              ? b.boolean(true)
                              : b.binary(Op::less, pools_[axis], whole_pools[axis]));
      all_are_whole = b.binary(Op::bit_and, all_are_whole, is_whole_.back());
    }
    const auto side = [&](Extent extent) {
      return [this, extent] {
        emit_axis(0, extent);
        return Values{};
      };
    };
    b.branch(all_are_whole, side(Extent::whole), side(Extent::cut_short));
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), over_plain_box(node));
  }

  // The last axis always is, so that the reads of a pool's members join into runs.
  [[nodiscard]] bool is_unrolled(std::size_t axis) const {
    std::int64_t size = body_size_;
    for (std::size_t inner = axis; inner < sizes_.size(); ++inner) size *= sizes_[inner];
    return size <= unrolled_size_limit;
  }

  void emit_axis(std::size_t axis, Extent extent) {
    GraphBuilder& b = builder();
    if (axis == loop_.axes()) return rewrite_body(loop_.body());
    const Value size = number(axis, sizes_[axis]);
    const auto emit_member = [&](Value member) {
      const Value first = b.binary(Op::mul, pools_[axis], size);
      replace(loop_.indices()[axis], b.binary(Op::add, first, member));
      emit_axis(axis + 1, extent);
    };
    if (sizes_[axis] == 1 || (extent == Extent::whole && is_unrolled(axis))) {
      for (std::int64_t k = 0; k < sizes_[axis]; ++k) emit_member(number(axis, k));
      return;
    }
    b.loop({number(axis, 0)}, [&](const Values& member) -> Values {
      b.exit_if(b.binary(Op::less_equal, size, member[0]), {});
      const Value exists =
          extent == Extent::whole
              ? b.boolean(true)
              : b.binary(Op::bit_or, is_whole_[axis], b.binary(Op::less, member[0], rests_[axis]));
      b.when(exists, [&] { emit_member(member[0]); });
      return {b.binary(Op::add, member[0], number(axis, 1))};
    });
  }

  Parallel loop_;
  Sizes sizes_;
  int body_size_ = analysis::code_size(loop_.body());
  // For each axis: the new index, whether that pool is whole, and its length if it is not.
  Values pools_;
  Values is_whole_;
  Values rests_;
};

}  // namespace

void group_pools(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.in_order) continue;
    const Node& loop = analysis::parallel_loop(*task.graph);
    if (kernel.sparse_domain(loop)) continue;
    Sizes sizes = find_pools(kernel, Parallel(loop));
    if (std::ranges::max(sizes) == 1) continue;
    const int size = analysis::code_size(loop.regions[0]);
    if (size > longest_body || size * sizes.back() > unrolled_size_limit) continue;
    task.remarks.push_back({task.location, "the iterations that update one element run as one"});
    task.graph = PoolGrouper(*task.graph, std::move(sizes)).run();
  }
}

}  // namespace taichi_lite::passes
