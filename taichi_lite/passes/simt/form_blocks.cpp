#include "taichi_lite/passes/simt/form_blocks.h"

#include <array>
#include <limits>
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
    clear_shared_arrays(node.regions[0]);
    const Scalar left =
        (count - (scalar(block_) * threads_)).apply(Op::min, count.constant(threads_));
    const auto run = [&](bool is_regular) {
      define_indices(Parallel(node), extents, is_narrow ? DType::u32 : DType::u64, is_regular);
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

  void clear_shared_arrays(const Region& body) {
    GraphBuilder& b = builder();
    const std::set<int> arrays = analysis::shared_buffers(kernel_, body);
    if (arrays.empty()) return;
    // On a GPU, the same threads and memory may just have served another block.
    b.barrier();
    for (const int number : arrays) {
      const Buffer& array = kernel_.buffer(number);
      const Attributes subject{.subject = Subject::buffer(number)};
      const Scalar size = scalar(b.integer(DType::i32, scalar_count(array)));
      b.loop({size.constant(0).value}, [&](const Values& done) -> Values {
        b.exit_if(b.binary(Op::less_equal, size.value, done[0]), {});
        const Scalar at = scalar(done[0]) + thread();
        b.when(scalar_count(array) % threads_ == 0 ? b.boolean(true) : (at < size).value, [&] {
          b.write({b.leaf(Op::shared_base, Type::pointer(), subject), at.value}, b.boolean(true),
                  subject, std::array{b.constant(array.dtype, 0)});
        });
        return {(scalar(done[0]) + threads_).value};
      });
    }
    b.barrier();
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
