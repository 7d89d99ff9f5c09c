#include "taichi_lite/passes/simt/form_blocks.h"

#include <array>
#include <limits>
#include <ranges>
#include <tuple>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/simt/thread_indices.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A longer body is compiled once, for blocks of every kind.
constexpr int duplication_limit = 1500;

// Gives `c` where the node is `x - x // c * c` for a positive constant, and otherwise null.
Value remainder_by(const Node& node) {
  if (node.op != Op::sub || node.right()->op != Op::mul) return nullptr;
  const Value quotient = node.right()->left();
  const Value divisor = node.right()->right();
  if (quotient->op != Op::floor_div && quotient->op != Op::shift_right) return nullptr;
  std::int64_t by = quotient->right()->integer().value_or(0);
  if (quotient->op == Op::shift_right) by = by > 0 && by < 31 ? std::int64_t{1} << by : 0;
  return quotient->left() == node.left() && by > 0 && divisor->integer() == by ? divisor : nullptr;
}

class BlockFormer : public Rewriter {
 public:
  BlockFormer(const Kernel& kernel, const Task& task, const Target& target)
      : Rewriter(*task.graph),
        kernel_(kernel),
        threads_(task.threads_per_block),
        is_gpu_(target.is_gpu),
        indices_(builder()) {}

 private:
  Scalar scalar(Value value) { return {&builder(), value}; }
  Scalar thread() {
    return threads_ == 1 ? scalar(builder().integer(DType::i32, 0)) : thread_in_block(builder());
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) {
      rewrite_loop(node);
    } else if (node.op == Op::thread_number) {
      replace(&node, node.immediate == 1 ? thread().value : position(DType::i32));
    } else if (const Value divisor = remainder_by(node)) {
      replace(&node, indices_.binary(Op::floor_mod, mapped(node.left()), mapped(divisor)));
    } else if (node.is_movable()) {
      replace(&node, indices_.arithmetic(node.op, node.dtype(), mapped(node.operands)));
    } else {
      copy(node);
    }
  }

  // The thread's number in the whole loop.
  Value position(DType type) {
    return indices_.sum((scalar(block_).as(type) * threads_).value, thread().value, threads_);
  }

  void rewrite_loop(const Node& node) {
    GraphBuilder& b = builder();
    const std::vector<Bounds> axes = mapped_bounds(node);
    Values extents;
    Scalar count = scalar(b.integer(DType::i64, 1));
    for (const Bounds axis : axes)
      count = count * scalar(extents.emplace_back(axis_extent(b, axis)));
    const Scalar blocks = (count + (threads_ - 1)) / count.constant(threads_);
    const auto known = count.value->integer();
    const bool is_narrow = (known && *known <= std::numeric_limits<std::int32_t>::max()) ||
                           (axes.size() == 1 && axes[0].begin->dtype() == DType::i32);
    const bool has_whole_blocks =
        known ? *known % threads_ == 0 : is_multiple_of(count.value, threads_);

    b.open_region();
    block_ = b.add_region_argument(Type::of(DType::i64));
    const Scalar left =
        (count - (scalar(block_) * threads_)).apply(Op::min, count.constant(threads_));
    const auto run = [&](bool is_regular) {
      const DType type = is_narrow ? DType::u32 : DType::u64;
      if (const auto levels = analysis::cell_order(kernel_, node); !levels.empty()) {
        define_cell(Parallel(node), levels, type);
      } else {
        define_indices(Parallel(node), extents, type, is_regular);
      }
      const Scalar exists = thread() < left.as(DType::i32);
      b.when(has_whole_blocks || is_regular ? b.boolean(true) : exists.value,
             [&] { rewrite_body(node.regions[0]); });
      b.set_location(node.location);
      return Values{};
    };
    Scalar is_regular = fits_rows(extents);
    if (!has_whole_blocks) is_regular = is_regular & left.apply(Op::equal, left.constant(threads_));
    const bool gains = !is_gpu_ && analysis::code_size(node.regions[0]) <= duplication_limit;
    b.branch(
        gains ? is_regular.value : b.boolean(false), [&] { return run(true); },
        [&] { return run(false); });
    b.parallel(std::array{Bounds{count.constant(0).value, blocks.value}}, b.close_region(),
               {.subject = node.subject});
  }

  // Whether no block straddles two rows of an axis whose extent is known only at run time.
  Scalar fits_rows(const Values& extents) {
    std::int64_t span = threads_;  // of a block, on this axis
    for (std::size_t axis = extents.size() - 1; axis > 0 && span > 1; --axis) {
      const Scalar extent = scalar(extents[axis]);
      const auto known = extent.value->integer();
      if (!known)
        return extent.apply(Op::rem, extent.constant(span)).apply(Op::equal, extent.constant(0));
      if (*known == 0 || span % *known != 0) break;
      span /= *known;
    }
    return scalar(builder().boolean(true));
  }

  void define_cell(const Parallel& loop, std::span<const Level> levels, DType type) {
    Values indices;
    for (std::size_t axis = 0; axis < loop.axes(); ++axis)
      indices.push_back(mapped(loop.begin(axis)));
    Value rest = position(type);
    for (const Level& level : std::views::reverse(levels)) {
      Value place = nullptr;
      std::tie(rest, place) =
          indices_.divide_into_rows(rest, builder().integer(type, level.extent), false);
      Value& index = indices[static_cast<std::size_t>(level.axis)];
      const Scalar steps = scalar(indices_.arithmetic(Op::cast, index->dtype(), {place}));
      index = indices_.binary(Op::add, index, (steps * static_cast<double>(level.divisor)).value);
    }
    replace(loop.indices(), indices);
  }

  // A regular block is whole, and `fits_rows`.
  void define_indices(const Parallel& loop, const Values& extents, DType type, bool is_regular) {
    GraphBuilder& b = builder();
    // A cast would hide that the index is a block's start plus a thread's number.
    const bool is_position = loop.axes() == 1 && loop.begin(0)->integer() == 0;
    Value rest = position(is_position ? loop.begin(0)->dtype() : type);
    for (std::size_t axis = loop.axes(); axis-- > 0;) {
      Value place = rest;
      if (axis > 0) {
        const Value extent = b.cast(extents[axis], type);
        std::tie(rest, place) = indices_.divide_into_rows(rest, extent, is_regular);
      }
      const Value begin = mapped(loop.begin(axis));
      const Value steps = indices_.arithmetic(Op::cast, begin->dtype(), {place});
      replace(loop.indices()[axis], loop.counts_down(axis)
                                        ? (scalar(mapped(loop.end(axis))) - 1 - scalar(steps)).value
                                        : indices_.binary(Op::add, steps, begin));
    }
  }

  const Kernel& kernel_;
  int threads_;
  bool is_gpu_;
  ThreadIndices indices_;
  Value block_ = nullptr;
};

}  // namespace

void form_blocks(Kernel& kernel, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 0) task.graph = BlockFormer(kernel, task, target).run();
  }
}

}  // namespace taichi_lite::passes
