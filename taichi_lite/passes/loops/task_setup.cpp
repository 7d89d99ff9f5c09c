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

class SetupExtractor : public Rewriter {
 public:
  SetupExtractor(const Kernel& kernel, const Task& task)
      : Rewriter(*task.graph), kernel_(kernel), task_(task) {}

  std::shared_ptr<const Graph> build() {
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
  if (pointer->op != Op::argument) return nullptr;
  if (buffer.kind == Buffer::Kind::array) {
    return variant.strided ? nullptr : array_count(b, kernel, buffer);
  }
  const auto memory =
      std::ranges::find(kernel.signature.parameters, pointer->immediate, &Parameter::slot);
  return b.integer(DType::i64, memory->bytes / byte_size(buffer.dtype));
}

std::shared_ptr<const Graph> build_task_setup(const Kernel& kernel, const Task& task) {
  return SetupExtractor(kernel, task).build();
}

}  // namespace taichi_lite::passes
