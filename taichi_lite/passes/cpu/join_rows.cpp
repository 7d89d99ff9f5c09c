#include "taichi_lite/passes/cpu/join_rows.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// The parameters of the arrays that the loop's indices address, if they have no other use.
std::set<int> elementwise_arrays(const Kernel& kernel, const Node& loop) {
  const Values& indices = loop.regions[0].arguments;
  const auto uses_index = [&](std::span<const Value> values) {
    return std::ranges::find_first_of(values, indices) != values.end();
  };
  std::set<int> arrays;
  bool has_other_use = false;
  walk(loop.regions[0], [&](const Node& node) {
    std::span<const Value> others = node.operands;
    if (analysis::is_access(node)) {
      const LogicalAccess access(node);
      const Buffer& buffer = kernel.buffer(access.buffer());
      if (buffer.kind == Buffer::Kind::array && std::ranges::equal(access.indices(), indices)) {
        arrays.insert(buffer.parameter);
        has_other_use = has_other_use || uses_index(Values{access.component()});
        others = access.data();
      }
    }
    has_other_use = has_other_use || uses_index(others) ||
                    std::ranges::any_of(node.regions, uses_index, &Region::yields);
  });
  return has_other_use ? std::set<int>{} : arrays;
}

class RowJoiner : public Rewriter {
 public:
  RowJoiner(const Kernel& kernel, const Graph& graph, std::set<int> arrays)
      : Rewriter(graph), kernel_(kernel), arrays_(std::move(arrays)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) {
      copy(node);
      return;
    }
    GraphBuilder& b = builder();
    std::vector<Bounds> bounds = mapped_bounds(node);
    const std::size_t axes = bounds.size();
    Value matches = b.boolean(true);
    Value total = b.integer(DType::i64, 1);
    for (std::size_t axis = 0; axis < axes; ++axis) {
      const Value end = b.cast(bounds[axis].end, DType::i64);
      total = b.binary(Op::mul, total, end);
      for (const int array : arrays_) {
        const int slot = kernel_.parameter(array).extent_slot(static_cast<int>(axis));
        matches =
            b.binary(Op::bit_and, matches, b.binary(Op::equal, end, b.argument(DType::i64, slot)));
      }
    }
    for (std::size_t axis = 0; axis < axes; ++axis) {
      Value& end = bounds[axis].end;
      const Value joined = axis + 1 == axes ? total : b.integer(DType::i64, 1);
      end = b.select(matches, b.cast(joined, end->dtype()), end);
    }
    b.parallel(bounds, copy_region(node.regions[0]), over_plain_box(node));
  }

  const Kernel& kernel_;
  std::set<int> arrays_;
};

// A row of a known length is better served by unrolling or by whole vectors.
bool has_rows_to_join(const Node& loop) {
  const std::size_t axes = loop.regions[0].arguments.size();
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (Parallel(loop).begin(axis)->integer() != 0) return false;
  }
  return axes > 1 && !analysis::static_extent(loop, axes - 1);
}

}  // namespace

void join_rows(Kernel& kernel, Variant variant) {
  // Otherwise rows may lie apart, or their total length may not fit the index.
  if (variant.strided || variant.wide) return;
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    const Node& loop = analysis::parallel_loop(*task.graph);
    if (!has_rows_to_join(loop)) continue;
    std::set<int> arrays = elementwise_arrays(kernel, loop);
    if (!arrays.empty()) task.graph = RowJoiner(kernel, *task.graph, std::move(arrays)).run();
  }
}

}  // namespace taichi_lite::passes
