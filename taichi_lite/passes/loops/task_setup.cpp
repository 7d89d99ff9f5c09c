#include "taichi_lite/passes/loops/task_setup.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Rows up to this long are handed out whole, which spares a masked tail in mid-row.
constexpr std::int64_t whole_row_limit = 64;
// For a saved module, which may run anywhere.
constexpr int assumed_threads = 16;

class SetupExtractor : public Rewriter {
 public:
  SetupExtractor(const Kernel& kernel, const Task& task)
      : Rewriter(*task.graph), kernel_(kernel), task_(task) {}

  std::shared_ptr<const Graph> build(int threads) {
    GraphBuilder& b = builder();
    const Node& loop = analysis::parallel_loop(source());
    for (const Node* node : source().root.body) {
      if (node == &loop) break;
      if (!analysis::changes_memory(*node)) visit(*node);
    }
    Value count = b.integer(DType::i64, 1);
    Value row = count;
    for (const Bounds axis : mapped_bounds(loop)) {
      row = axis_extent(b, axis);
      count = b.binary(Op::mul, count, row);
    }
    // Whole rows also do when there are enough of them to share out evenly.
    Value step = b.integer(DType::i64, analysis::lane_loop(loop) != nullptr ? 1 : task_.lanes);
    if (Parallel(loop).axes() > 1 && task_.lanes > 1) {
      const Value many = b.binary(Op::mul, row, b.integer(DType::i64, 4 * whole_row_limit));
      const Value whole =
          b.binary(Op::bit_or, b.binary(Op::less_equal, many, count),
                   b.binary(Op::less_equal, row, b.integer(DType::i64, whole_row_limit)));
      step = b.select(whole, row, step);
    }
    if (splits_vectors(task_)) {
      const Value share = b.binary(Op::div, count, b.integer(DType::i64, threads));
      step = b.binary(Op::min, step, b.binary(Op::max, share, b.integer(DType::i64, 1)));
    }
    Values yields = {count, step};
    for (const CopiedTarget& target : task_.copied)
      yields.push_back(span_count(b, kernel_, target));
    return b.finish(std::move(yields));
  }

 private:
  const Kernel& kernel_;
  const Task& task_;
};

// The scalars of a contiguous array.
Value array_count(GraphBuilder& b, const Kernel& kernel, const Buffer& buffer) {
  Value count = b.integer(DType::i64, buffer.element.count());
  for (int axis = 0; axis < buffer.rank; ++axis) {
    count = b.binary(Op::mul, count,
                     b.argument(DType::i64, kernel.parameter(buffer.parameter).extent_slot(axis)));
  }
  return count;
}

}  // namespace

Value axis_extent(GraphBuilder& b, Bounds bounds) {
  const auto [begin, end] = bounds;
  const Value length = b.binary(Op::sub, b.cast(end, DType::i64), b.cast(begin, DType::i64));
  return b.select(b.binary(Op::less, begin, end), length, b.integer(DType::i64, 0));
}

Value span_count(GraphBuilder& b, const Kernel& kernel, const CopiedTarget& target) {
  if (target.only_in_place) return b.integer(DType::i64, 0);
  const Buffer& buffer = kernel.buffer(target.buffer);
  if (buffer.kind == Buffer::Kind::array) return array_count(b, kernel, buffer);
  return b.integer(DType::i64, analysis::span_of(kernel, target).count);
}

Value readable_count(GraphBuilder& b, const Kernel& kernel, Variant variant, const Node& access) {
  const Buffer& buffer = kernel.buffer(access.buffer());
  const Value pointer = PhysicalAccess(access).pointer();
  if (!analysis::has_known_end(kernel, variant, access)) return nullptr;
  if (buffer.kind == Buffer::Kind::array) return array_count(b, kernel, buffer);
  const auto memory =
      std::ranges::find(kernel.signature.parameters, pointer->immediate, &Parameter::slot);
  return b.integer(DType::i64, memory->bytes / byte_size(buffer.dtype));
}

Value is_unreadable(GraphBuilder& b, const Kernel& kernel, Variant variant, const Node& read,
                    Value offset, std::size_t scalars) {
  const DType type = unsigned_integer(bit_width(offset->dtype()));
  const Value count = readable_count(b, kernel, variant, read);
  const Value starts = b.binary(
      Op::max,
      b.binary(Op::sub, count, b.integer(DType::i64, static_cast<std::int64_t>(scalars) - 1)),
      b.integer(DType::i64, 0));
  const Value first = b.binary(Op::add, offset, b.integer(offset->dtype(), read.immediate));
  return b.binary(Op::less_equal, b.cast(starts, type), b.cast(first, type));
}

int expected_threads(const Target& target) {
  return target.threads > 0 ? target.threads : assumed_threads;
}

bool splits_vectors(const Task& task) {
  const Parallel loop(analysis::parallel_loop(*task.graph));
  return loop.axes() == 1 && analysis::has_inner_lanes(loop.body());
}

std::shared_ptr<const Graph> build_task_setup(const Kernel& kernel, const Task& task,
                                              const Target& target) {
  return SetupExtractor(kernel, task).build(expected_threads(target));
}

}  // namespace taichi_lite::passes
