#include "taichi_lite/passes/simt/form_blocks.h"

#include <array>
#include <limits>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/simt/thread_indices.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class BlockFormer : public Rewriter {
 public:
  BlockFormer(const Kernel& kernel, const Task& task)
      : Rewriter(*task.graph),
        kernel_(kernel),
        threads_(task.threads_per_block),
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
    define_indices(Parallel(node), axes, extents, is_narrow ? DType::u32 : DType::u64);
    const Scalar left =
        (count - (scalar(block_) * threads_)).apply(Op::min, count.constant(threads_));
    b.when(has_whole_blocks ? b.boolean(true) : (thread() < left.as(DType::i32)).value,
           [&] { rewrite_body(node.regions[0]); });
    b.set_location(node.location);
    b.parallel(std::array{Bounds{count.constant(0).value, blocks.value}}, b.close_region(),
               {.subject = node.subject});
  }

  void define_indices(const Parallel& loop, const std::vector<Bounds>& axes, const Values& extents,
                      DType type) {
    GraphBuilder& b = builder();
    // A cast would hide that the index is a block's start plus a thread's number.
    const bool is_position = axes.size() == 1 && axes[0].begin->integer() == 0;
    Value rest = position(is_position ? axes[0].begin->dtype() : type);
    for (std::size_t axis = axes.size(); axis-- > 0;) {
      const Value extent = b.cast(extents[axis], rest->dtype());
      const auto [begin, end] = axes[axis];
      const Value place = axis == 0 ? rest : indices_.binary(Op::floor_mod, rest, extent);
      const Value steps = indices_.arithmetic(Op::cast, begin->dtype(), {place});
      replace(loop.indices()[axis], loop.counts_down(axis)
                                        ? (scalar(end) - 1 - scalar(steps)).value
                                        : indices_.binary(Op::add, steps, begin));
      rest = indices_.binary(Op::floor_div, rest, extent);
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
  ThreadIndices indices_;
  Value block_ = nullptr;
};

}  // namespace

void form_blocks(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 0) task.graph = BlockFormer(kernel, task).run();
  }
}

}  // namespace taichi_lite::passes
