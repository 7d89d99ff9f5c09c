#include "taichi_lite/passes/cpu/schedule_ranges.h"

#include <algorithm>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/interior.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/interior_indices.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A body that costs more than this is emitted once, with a mask: that slows it little, and halves
// the time to compile it.
constexpr int duplication_limit = 300;

// Positions along the innermost axis are called columns. They are i64 and count from zero.
class RangeLoopWriter : public Rewriter {
 public:
  RangeLoopWriter(const Kernel& kernel, const Task& task)
      : Rewriter(*task.graph),
        kernel_(kernel),
        loop_(analysis::parallel_loop(source())),
        cells_(analysis::lane_loop(loop_)),
        body_((cells_ != nullptr ? *cells_ : loop_).regions[0]),
        lanes_(task.lanes),
        is_block_(task.rows > 1),
        splits_vectors_(splits_vectors(task)),
        interior_(lanes_ > 1 ? analysis::find_interior(source()) : analysis::Interior{}) {
    for (const Node& node : source().nodes) {
      if (node.op == Op::lane_index) replace(&node, lane());
    }
  }

 private:
  Value number(std::int64_t value) { return builder().integer(DType::i64, value); }
  Value add(Value left, Value right) { return builder().binary(Op::add, left, right); }
  Value subtract(Value left, Value right) { return builder().binary(Op::sub, left, right); }
  Value at_least(Value left, Value right) { return builder().binary(Op::less_equal, right, left); }
  Value begin(std::size_t axis) {
    return cells_ != nullptr ? builder().integer(DType::i32, 0)
                             : mapped(Parallel(loop_).begin(axis));
  }
  [[nodiscard]] std::size_t row_axis() const { return body_.arguments.size() - 1; }

  Value lane() {
    return lanes_ == 1 ? builder().integer(DType::i32, 0)
                       : builder().leaf(Op::lane_index, Type::of(DType::i32));
  }
  Value widen(Value index) { return builder().arithmetic(Op::index_cast, DType::i64, {index}); }

  void rewrite(const Node& node) override {
    const auto outcome = in_interior_ ? interior_.outcomes.find(&node) : interior_.outcomes.end();
    if (&node == &loop_) {
      emit_range();
    } else if (&node == cells_) {
      emit_cells();
    } else if (node.op == Op::in_turns && lanes_ == 1) {
      rewrite_body(node.regions[0]);
    } else if (outcome != interior_.outcomes.end()) {
      const auto [operand, truth] = outcome->second;
      replace(&node, operand != nullptr ? mapped(operand) : builder().boolean(truth));
    } else if (node.op == Op::branch && mapped(Branch(node).condition())->is_constant()) {
      const Branch branch(node);
      const Region& taken =
          mapped(branch.condition())->bits() != 0 ? branch.if_true() : branch.if_false();
      rewrite_body(taken);
      replace(node.results, mapped(taken.yields));
    } else if (node.op == Op::cast && node.dtype() == DType::i64 &&
               node.operand() == body_.arguments.back()) {
      replace(&node, widen(mapped(node.operand())));
    } else if (analysis::is_access(node) &&
               kernel_.buffer(node.buffer()).kind == Buffer::Kind::local) {
      interleave_lanes(node);
    } else if (node.op == Op::write && node.sharing == Sharing::exclusive && !is_whole_vectors()) {
      // A strip's last vector reaches into cells that another thread may have.
      Attributes shared = node;
      shared.sharing = Sharing::shared;
      const PhysicalAccess access(node);
      builder().write(mapped_address(node), mapped(access.mask()), shared, mapped(access.data()));
    } else {
      copy(node);
    }
  }

  // The lanes' copies of each local element lie side by side, so that they load as one vector.
  void interleave_lanes(const Node& access) {
    GraphBuilder& b = builder();
    Address address = mapped_address(access);
    const Values data = mapped(PhysicalAccess(access).data());
    const Value mask = mapped(PhysicalAccess(access).mask());
    address.offset = add(b.binary(Op::mul, address.offset, b.integer(DType::i32, lanes_)), lane());
    Attributes attributes = access;
    attributes.immediate *= lanes_;
    if (access.op == Op::write) return b.write(address, mask, attributes, data);
    replace(access.results, b.read(address, mask, attributes, access.results[0]->type));
  }

  void emit_range() {
    GraphBuilder& b = builder();
    const Value first = b.leaf(Op::range_begin, Type::of(DType::i64));
    const Value last = b.leaf(Op::range_end, Type::of(DType::i64));
    if (cells_ != nullptr) {
      emit_tiles(first, last);
      return;
    }
    if (row_axis() == 0) {
      emit_row(first, last);
      return;
    }
    Values extents;
    for (const Bounds axis : mapped_bounds(loop_)) extents.push_back(axis_extent(b, axis));
    // The loop carries the position on each axis, then the number of iterations left.
    Values start(extents.size());
    Value rest = b.cast(first, DType::u64);
    for (std::size_t axis = row_axis(); axis > 0; --axis) {
      start[axis] = b.cast(b.binary(Op::rem, rest, b.cast(extents[axis], DType::u64)), DType::i64);
      rest = b.binary(Op::div, rest, b.cast(extents[axis], DType::u64));
    }
    start[0] = b.cast(rest, DType::i64);
    start.push_back(subtract(last, first));
    b.loop(start, [&](const Values& state) { return emit_next_row(state, extents); });
  }

  // The lanes run the parallel loop's iterations together, and part only in its lane loop.
  void emit_tiles(Value first, Value last) {
    GraphBuilder& b = builder();
    const Parallel loop(loop_);
    b.loop({first}, [&](const Values& at) -> Values {
      b.exit_if(at_least(at[0], last), {});
      const Value origin = mapped(loop.begin(0));
      replace(loop.indices()[0], add(origin, b.cast(at[0], origin->dtype())));
      rewrite_body(loop.body());
      return {add(at[0], number(1))};
    });
  }

  void emit_cells() {
    const Value count = builder().cast(mapped(LaneLoop(*cells_).count()), DType::i64);
    count->integer() == lanes_ ? emit_body(number(0), false) : emit_row(number(0), count);
  }

  Values emit_next_row(Values state, const Values& extents) {
    GraphBuilder& b = builder();
    for (std::size_t axis = 0; axis < row_axis(); ++axis) {
      replace(body_.arguments[axis], add(begin(axis), b.cast(state[axis], begin(axis)->dtype())));
    }
    const Value column = state[row_axis()];
    const Value stop = b.binary(Op::min, extents.back(), add(column, state.back()));
    emit_row(column, stop);
    state.back() = subtract(state.back(), subtract(stop, column));
    b.exit_if(at_least(number(0), state.back()), {});
    state[row_axis()] = number(0);
    Value carry = b.boolean(true);
    for (std::size_t axis = row_axis(); axis-- > 0;) {
      state[axis] = add(state[axis], b.cast(carry, DType::i64));
      if (axis == 0) break;
      carry = b.binary(Op::equal, state[axis], extents[axis]);
      state[axis] = b.select(carry, number(0), state[axis]);
    }
    return state;
  }

  // The first column of the interior, and the one after its last.
  Bounds interior_columns(Value stop) {
    return interior_indices(builder(), interior_, {number(0), stop}, begin(row_axis()),
                            [&](Value value) { return recompute(value); });
  }

  void emit_body(Value column, bool in_interior) {
    GraphBuilder& b = builder();
    const Value origin = begin(row_axis());
    const Value lane_offset = origin->dtype() == DType::i64 ? widen(lane()) : lane();
    replace(body_.arguments.back(), add(add(origin, b.cast(column, origin->dtype())), lane_offset));
    in_interior_ = in_interior;
    rewrite_body(body_);
    in_interior_ = false;
    b.set_location(loop_.location);
  }

  // Runs whole vectors while they fit below the limit, and returns the column that it reached.
  Value emit_full_vectors(Value column, Value limit) {
    const Value last_start = subtract(limit, number(lanes_));
    return builder().loop({column}, [&](const Values& at) -> Values {
      builder().exit_if(builder().binary(Op::less, last_start, at[0]), at);
      emit_body(at[0], true);
      return {add(at[0], number(lanes_))};
    })[0];
  }

  // Ranges start at multiples of the lane count, so rows of such a length have no tail.
  [[nodiscard]] bool is_whole_vectors() const {
    const auto extent = cells_ != nullptr ? LaneLoop(*cells_).count()->integer()
                                          : analysis::static_extent(loop_, row_axis());
    return extent && *extent % lanes_ == 0 && !splits_vectors_;
  }

  void emit_masked_vector(Value column, Value stop) {
    GraphBuilder& b = builder();
    const Value left =
        b.cast(b.binary(Op::min, subtract(stop, column), number(lanes_)), DType::i32);
    const Value active = is_whole_vectors() ? b.boolean(true) : b.binary(Op::less, lane(), left);
    b.when(active, [&] { emit_body(column, false); });
  }

  // Full vectors cover the interior. One masked body serves both borders and the tail.
  void emit_row(Value start, Value stop) {
    GraphBuilder& b = builder();
    if (lanes_ == 1) {
      emit_full_vectors(start, stop);
      return;
    }
    const bool has_borders = !interior_.bounds.empty();
    const bool has_full_body =
        analysis::code_size(body_) <= (has_borders || is_block_ ? 8 : 1) * duplication_limit;
    if (has_full_body && !has_borders) {
      const Value reached = emit_full_vectors(start, stop);
      if (!is_whole_vectors())
        b.when(b.binary(Op::less, reached, stop), [&] { emit_masked_vector(reached, stop); });
      return;
    }
    const Bounds interior = interior_columns(stop);
    b.loop({start}, [&](const Values& at) -> Values {
      Value column = at[0];
      if (has_full_body)
        column = emit_full_vectors(
            column, b.select(at_least(column, interior.begin), interior.end, column));
      b.exit_if(at_least(column, stop), {});
      emit_masked_vector(column, stop);
      return {add(column, number(lanes_))};
    });
  }

  const Kernel& kernel_;
  const Node& loop_;
  const Node* cells_;   // the lane loop, if there is one
  const Region& body_;  // of the loop whose index takes the lanes
  int lanes_;
  bool is_block_;  // of rows, whose inner loops have no time to spare for masks
  bool splits_vectors_;
  analysis::Interior interior_;
  bool in_interior_ = false;
};

}  // namespace

void schedule_ranges(Kernel& kernel, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    task.setup = build_task_setup(kernel, task, target);
    task.graph = RangeLoopWriter(kernel, task).run();
  }
}

}  // namespace taichi_lite::passes
