#include "taichi_lite/passes/gpu/flat_loops.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A constant, an argument or an array's extent, with no margin taken off.
bool is_plain_bound(Value bound) {
  return (bound->op == Op::cast ? bound->operand() : bound)->category() == Category::leaf;
}

class SlopeFinder {
 public:
  SlopeFinder(GraphBuilder& builder, const Graph& graph, const Node& loop,
              const std::function<Value(Value)>& recompute)
      : b_(builder),
        loop_(loop),
        recompute_(recompute),
        invariant_(analysis::invariant_values(graph, loop)),
        slopes_(graph) {
    for (std::size_t axis = 0; axis < loop_.axes(); ++axis) {
      Values& slopes = slopes_[loop_.indices()[axis]];
      slopes.assign(loop_.axes(), number(0));
      slopes[axis] = number(1);
    }
  }

  // For each offset that depends on the indices, how far a step along each axis moves it. Nothing
  // if the indices have any other use.
  std::optional<std::vector<Values>> run() {
    std::vector<Values> of_offsets;
    bool has_other_use = false;
    walk(loop_.body(), [&](const Node& node) {
      if (has_other_use) return;
      if (analysis::is_access(node)) {
        const Value offset = PhysicalAccess(node).offset();
        if (moves(offset)) {
          of_offsets.push_back(slopes_[offset]);
          note_column(node, slopes_[offset]);
        }
        has_other_use = count_moving(node.operands) > (moves(offset) ? 1 : 0);
      } else if (count_moving(node.operands) > 0) {
        slopes_[&node] = slopes_of(node);
        has_other_use = !moves(&node);
      }
      for (const Region& region : node.regions) {
        // Yields come after the region's nodes, so those are looked at once the walk is over.
        yields_.insert(yields_.end(), region.yields.begin(), region.yields.end());
      }
    });
    if (has_other_use || count_moving(yields_) > 0) return std::nullopt;
    return of_offsets;
  }

  // Whether an array is indexed as in `a[i, j + 1]` or `a[2 * i, j]`. Its shape is then hardly that
  // of the loop.
  [[nodiscard]] bool has_moved_index() const { return has_moved_index_; }

 private:
  Value number(std::int64_t value) { return b_.integer(DType::i64, value); }
  [[nodiscard]] bool moves(Value value) const { return !slopes_[value].empty(); }
  [[nodiscard]] std::ptrdiff_t count_moving(std::span<const Value> values) const {
    return std::ranges::count_if(values, [&](Value value) { return moves(value); });
  }

  void note_column(const Node& access, const Values& slopes) {
    const auto step = slopes.back()->integer();
    if (step && !std::ranges::all_of(slopes, &Node::is_constant))
      has_moved_index_ = has_moved_index_ || access.immediate < 0 || access.immediate >= *step;
  }

  // The value is multiplied by a length that is only known at launch.
  void note_row(Value row) {
    const Value index = row->op == Op::cast || row->op == Op::index_cast ? row->operand() : row;
    const auto is_moved_by = [](Value slope) { return slope->integer() != 0; };
    if (index->op != Op::region_argument && std::ranges::count_if(slopes_[row], is_moved_by) == 1)
      has_moved_index_ = true;
  }

  Values scaled(Value value, Value factor) {
    Values slopes = slopes_[value];
    for (Value& slope : slopes) slope = b_.binary(Op::mul, slope, factor);
    return slopes;
  }

  // Empty unless the node is linear in the indices.
  Values slopes_of(const Node& node) {
    if (!node.is_movable() || !is_integer(node.dtype()) || bit_width(node.dtype()) < 32) return {};
    if (node.op == Op::cast || node.op == Op::index_cast) {
      // Widening shows where a sum has wrapped.
      const bool is_exact = node.operand()->op == Op::region_argument ||
                            bit_width(node.dtype()) <= bit_width(node.operand_type());
      return is_exact ? slopes_[node.operand()] : Values{};
    }
    if (node.op == Op::neg) return scaled(node.operand(), number(-1));
    if (node.op == Op::mul) {
      const Value moving = moves(node.left()) ? node.left() : node.right();
      const Value factor = moves(node.left()) ? node.right() : node.left();
      if (!invariant_[factor]) return {};
      if (!factor->is_constant()) note_row(moving);
      return scaled(moving, b_.cast(recompute_(factor), DType::i64));
    }
    if (node.op != Op::add && node.op != Op::sub) return {};
    Values slopes;
    for (std::size_t axis = 0; axis < loop_.axes(); ++axis) {
      const auto of = [&](Value side) { return moves(side) ? slopes_[side][axis] : number(0); };
      slopes.push_back(b_.binary(node.op, of(node.left()), of(node.right())));
    }
    return slopes;
  }

  GraphBuilder& b_;
  Parallel loop_;
  const std::function<Value(Value)>& recompute_;
  NodeMap<bool> invariant_;
  NodeMap<Values> slopes_;  // i64; empty for a value that does not depend on the indices
  Values yields_;
  bool has_moved_index_ = false;
};

}  // namespace

FlatLoop find_flat_loop(GraphBuilder& b, const Graph& graph, const Node& node,
                        const std::function<Value(Value)>& recompute) {
  const Parallel loop(node);
  const FlatLoop never{b.boolean(false), b.integer(DType::i64, 0)};
  const auto is_common = [](Value index) {
    return index->dtype() == DType::i32 || index->dtype() == DType::i64;
  };
  if (loop.axes() == 1 || !std::ranges::all_of(loop.indices(), is_common)) return never;
  SlopeFinder finder(b, graph, node, recompute);
  const auto offsets = finder.run();
  if (!offsets) return never;

  Scalar holds{&b, b.boolean(true)};
  Scalar length{&b, b.integer(DType::i64, 1)};
  for (std::size_t axis = loop.axes(); axis-- > 0;) {
    const Scalar extent{&b,
                        axis_extent(b, {recompute(loop.begin(axis)), recompute(loop.end(axis))})};
    for (const Values& slopes : *offsets) {
      if (extent.value->integer() == 1 && axis + 1 < loop.axes()) continue;
      // The first is a transposition, and the second a row that is broadcast.
      if (!slopes.back()->is_constant() || slopes[axis]->integer() == 0) return never;
      holds = holds & Scalar{&b, slopes[axis]}.apply(Op::equal, Scalar{&b, slopes.back()} * length);
    }
    length = length * extent;
  }
  const Scalar first{&b, recompute(loop.begin(loop.axes() - 1))};
  // The last index has to reach the end of the row without wrapping.
  const Scalar largest = length.with_bits(bit_mask(first.value->dtype()) >> 1);
  if (first.value->dtype() == DType::i32 || first.value->integer() != 0)
    holds = holds & (first.as(DType::i64) < largest - length);
  // A loop that turns out not to be flat has no other fast part, so a poor guess is costly.
  const bool is_likely =
      !finder.has_moved_index() && std::ranges::all_of(node.operands, is_plain_bound);
  if (!holds.value->is_constant() && !is_likely) return never;
  return {holds.value, length.value};
}

}  // namespace taichi_lite::passes
