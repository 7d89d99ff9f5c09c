#include "taichi_lite/passes/cpu/join_channels.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/channels.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/interior_indices.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// An axis that is known to be longer fills the lanes by itself.
constexpr std::int64_t most_channels = 8;
// The comparison of channels recurses as deep as the body is long.
constexpr std::size_t most_nodes = 5000;

// How one loop is divided between the two that replace it.
struct Plan {
  std::size_t axis = 0;  // along the row of pixels
  analysis::Interior interior;
  std::int64_t unrolled = 0;  // as in analysis::Channels
  std::set<int> arrays;       // the buffers whose last axis has to hold exactly the channels
  bool may_overflow = false;  // nothing shows that the scalars of a row can be counted in an i32
};

// Rewrites a loop whose bounds depend on the plan.
class PlannedRewriter : public Rewriter {
 public:
  PlannedRewriter(const Kernel& kernel, const Graph& graph, const Plan& plan)
      : Rewriter(graph), kernel_(kernel), plan_(plan) {}

 protected:
  Value wide(Value value) { return builder().cast(value, DType::i64); }
  Value narrow(Value value) { return builder().cast(value, DType::i32); }

  // The pixels of the row that lie in the interior, in i64. They never end before they begin.
  Bounds interior_of(Bounds row) {
    GraphBuilder& b = builder();
    const Bounds whole{wide(row.begin), b.binary(Op::max, wide(row.begin), wide(row.end))};
    const auto [begin, end] = interior_indices(b, plan_.interior, whole, b.integer(DType::i32, 0),
                                               [&](Value value) { return recompute(value); });
    if (plan_.interior.bounds.empty()) return whole;
    const Value first = b.binary(Op::min, begin, whole.end);
    return {first, b.binary(Op::max, first, end)};
  }

  Value channel_count(const std::vector<Bounds>& axes) {
    return plan_.unrolled != 0 ? builder().integer(DType::i64, plan_.unrolled)
                               : wide(axes.back().end);
  }

  // How many of those pixels the joined loop takes: all or none.
  Value joined_pixels(Bounds interior, Value channels) {
    GraphBuilder& b = builder();
    const Value none = b.integer(DType::i64, 0);
    const Value pixels = b.binary(Op::sub, interior.end, interior.begin);
    Value joins = b.binary(Op::less, none, channels);
    for (const int array : plan_.arrays) {
      const Buffer& buffer = kernel_.buffer(array);
      const int slot = kernel_.parameter(buffer.parameter).extent_slot(buffer.rank - 1);
      joins =
          b.binary(Op::bit_and, joins, b.binary(Op::equal, b.argument(DType::i64, slot), channels));
    }
    if (plan_.may_overflow) {
      joins = b.binary(Op::bit_and, joins,
                       b.binary(Op::less, b.binary(Op::mul, pixels, channels),
                                b.integer(DType::i64, narrow_offset_limit)));
    }
    return b.select(joins, pixels, none);
  }

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  const Kernel& kernel_;
  const Plan& plan_;
};

// Keeps the interior of each row, where border tests and clamps fall away.
class InteriorLoop : public PlannedRewriter {
 public:
  using PlannedRewriter::PlannedRewriter;

 private:
  void rewrite(const Node& node) override {
    if (const auto known = plan().interior.outcomes.find(&node);
        known != plan().interior.outcomes.end()) {
      const auto [operand, truth] = known->second;
      return replace(&node, operand != nullptr ? mapped(operand) : builder().boolean(truth));
    }
    if (node.op != Op::parallel) return copy(node);
    std::vector<Bounds> axes = mapped_bounds(node);
    const auto [begin, end] = interior_of(axes[plan().axis]);
    axes[plan().axis] = {narrow(begin), narrow(end)};
    builder().parallel(axes, copy_region(node.regions[0]), over_plain_box(node));
  }
};

// Runs channel 0's code on every scalar of the interior.
class JoinedLoop : public PlannedRewriter {
 public:
  JoinedLoop(const Kernel& kernel, const Graph& interior, const Plan& plan,
             const analysis::Channels& channels)
      : PlannedRewriter(kernel, interior, plan), channels_(channels) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) return rewrite_loop(node);
    const auto channel = channels_.accesses.find(&node);
    if (channel == channels_.accesses.end()) return copy(node);
    if (node.op == Op::store && channel->second != 0) return;
    Element element = mapped_element(node);
    const bool is_component = analysis::channel_position(kernel().buffer(node.buffer())) == 0;
    (is_component ? element.component : element.indices.back()) = scalar_;
    if (node.op == Op::store) return element.store(mapped(LogicalAccess(node).value()));
    replace(&node, element.load());
  }

  void rewrite_loop(const Node& node) {
    GraphBuilder& b = builder();
    const Parallel loop(node);
    std::vector<Bounds> axes = mapped_bounds(node);
    const Bounds row = axes[plan().axis];
    const Value channels = channel_count(axes);
    const Value pixels = joined_pixels({wide(row.begin), wide(row.end)}, channels);
    axes.resize(plan().axis);
    axes.push_back({b.integer(DType::i32, 0), narrow(b.binary(Op::mul, pixels, channels))});
    b.open_region();
    for (const Value index : std::span(loop.indices()).first(plan().axis))
      replace(index, b.add_region_argument(index->type));
    scalar_ = b.add_region_argument(Type::of(DType::i32));
    replace(loop.indices().back(), scalar_);
    replace(loop.indices()[plan().axis], row.begin);
    rewrite_body(loop.body());
    b.set_location(node.location);
    b.parallel(axes, b.close_region(), node);
  }

  const analysis::Channels& channels_;
  Value scalar_ = nullptr;  // counts from the first channel of the interior's first pixel
};

// The loop as it was, with a gap in each row for the pixels that the joined loop takes.
class RemainingLoop : public PlannedRewriter {
 public:
  using PlannedRewriter::PlannedRewriter;

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const Parallel loop(node);
    std::vector<Bounds> axes = mapped_bounds(node);
    Bounds& row = axes[plan().axis];
    const Bounds interior = interior_of(row);
    const Value gap = narrow(joined_pixels(interior, channel_count(axes)));
    row.end = b.binary(Op::sub, row.end, gap);
    b.open_region();
    for (const Value index : loop.indices()) replace(index, b.add_region_argument(index->type));
    if (!plan().interior.bounds.empty()) {
      const Value pixel = mapped(loop.indices()[plan().axis]);
      replace(loop.indices()[plan().axis],
              b.select(b.binary(Op::less, pixel, narrow(interior.begin)), pixel,
                       b.binary(Op::add, pixel, gap)));
    }
    rewrite_body(loop.body());
    b.set_location(node.location);
    b.parallel(axes, b.close_region(), over_plain_box(node));
  }
};

// The axis that rows of pixels would run along, if the loop looks like one over pixels at all.
std::optional<std::size_t> pixel_axis(const Kernel& kernel, const Node& node) {
  const Parallel loop(node);
  const std::size_t last = loop.axes() - 1;
  if (std::ranges::any_of(loop.indices(), [](Value index) { return index->dtype() != DType::i32; }))
    return std::nullopt;
  const bool may_count_channels =
      last > 0 && loop.begin(last)->integer() == 0 &&
      (loop.end(last)->is_constant() ? *loop.end(last)->integer() <= most_channels : last > 1);
  std::optional<std::size_t> axis;
  bool is_elementwise = true;
  walk(loop.body(), [&](const Node& inner) {
    if (inner.op != Op::load && inner.op != Op::store) return;
    const LogicalAccess access(inner);
    is_elementwise = is_elementwise && std::ranges::equal(access.indices(), loop.indices());
    const Value channel =
        access.address()[analysis::channel_position(kernel.buffer(access.buffer()))];
    if (inner.op == Op::store && channel->integer() == 1) axis = last;
    if (inner.op == Op::store && channel == loop.indices()[last] && may_count_channels)
      axis = last - 1;
  });
  // `join_rows` has seen to such a loop already.
  if (axis != last && is_elementwise && !loop.end(last)->is_constant()) return std::nullopt;
  return axis;
}

bool has_fixed_borders(const Graph& graph, const analysis::Interior& interior) {
  const NodeMap<bool> invariant = analysis::invariant_values(graph);
  return std::ranges::all_of(interior.bounds, [&](const analysis::Interior::Bound& bound) {
    return (bound.limit == nullptr || invariant[bound.limit]) &&
           std::ranges::all_of(bound.shift.terms,
                               [&](auto& term) { return invariant[term.first]; });
  });
}

// Whether the scalars of a row follow one another in the field, so many to a pixel.
bool has_interleaved_rows(const Kernel& kernel, const Buffer& field, std::int64_t channels) {
  if (field.kind != Buffer::Kind::field || field.is_sparse()) return false;
  const std::int64_t size = byte_size(field.dtype);
  const auto& [parameter, placement] = field.components.front();
  if (kernel.parameter(parameter).bytes / size >= narrow_offset_limit) return false;
  const Placement merged = placement.merged();
  const auto steps_by = [&](int axis, std::int64_t bytes) {
    return std::ranges::count(merged.levels, axis, &Level::axis) == 1 &&
           merged.uniform_stride(axis) == bytes;
  };
  if (field.element.count() > 1) {
    return field.element.count() == channels && component_spacing(field.components, 0) == size &&
           steps_by(field.rank - 1, channels * size);
  }
  return field.origin.back() == 0 && steps_by(field.rank - 1, size) &&
         steps_by(field.rank - 2, channels * size);
}

// Completes the plan, unless some buffer is known to lay its channels out in another way.
bool check_layouts(const Kernel& kernel, const Node& loop, const analysis::Channels& channels,
                   Plan& plan) {
  plan.unrolled = channels.unrolled;
  const std::int64_t count = channels.unrolled != 0
                                 ? channels.unrolled
                                 : analysis::static_extent(loop, plan.axis + 1).value_or(0);
  // An access that every iteration makes keeps the row within its buffer.
  plan.may_overflow = std::ranges::none_of(
      Parallel(loop).body().body, [&](Value node) { return channels.accesses.contains(node); });
  for (const auto& [access, channel] : channels.accesses) {
    const Buffer& buffer = kernel.buffer(access->buffer());
    if (buffer.kind != Buffer::Kind::array) {
      if (!has_interleaved_rows(kernel, buffer, count)) return false;
    } else if (buffer.element.count() == 1) {
      plan.arrays.insert(access->buffer());
    } else if (buffer.element.count() != count) {
      return false;
    }
  }
  return true;
}

// Gives the tasks that replace this one, or none.
std::vector<Task> join(const Kernel& kernel, const Task& task) {
  const Node& loop = analysis::parallel_loop(*task.graph);
  const auto axis = pixel_axis(kernel, loop);
  if (!axis || kernel.sparse_domain(loop)) return {};
  Plan plan{.axis = *axis, .interior = analysis::find_interior(*task.graph, *axis)};
  const bool has_borders = !plan.interior.bounds.empty();
  // On a loop's only axis, a test is less often a border than the count of the elements in use.
  if (has_borders && (*axis == 0 || !has_fixed_borders(*task.graph, plan.interior))) return {};
  const auto interior = InteriorLoop(kernel, *task.graph, plan).run();
  if (!analysis::has_parallel_loop(*interior)) return {};
  const auto channels = analysis::find_channels(kernel, *interior, *axis);
  if (!channels || !check_layouts(kernel, analysis::parallel_loop(*interior), *channels, plan))
    return {};

  std::vector<Task> tasks{task};
  tasks[0].graph = JoinedLoop(kernel, *interior, plan, *channels).run();
  tasks[0].remarks.push_back(
      {loop.location, "all channels are computed alike, so lanes run along the scalars of a row"});
  if (!has_borders && plan.arrays.empty() && !plan.may_overflow) return tasks;
  Task& rest = tasks.emplace_back(task);
  rest.graph = RemainingLoop(kernel, *task.graph, plan).run();
  rest.atomics.clear();
  rest.remarks = {
      {loop.location,
       "this loop takes the pixels that the one before it leaves: those at the borders, "
       "or all if an array has another number of channels"}};
  if (plan.unrolled != 0 || Parallel(loop).end(plan.axis + 1)->is_constant())
    rest.lanes_reason = "it usually has too few pixels to repay compiling vector code";
  return tasks;
}

}  // namespace

void join_channels(Kernel& kernel, Variant variant) {
  if (variant.strided || variant.wide || variant.aliased) return;
  std::vector<Task> tasks;
  for (const Task& task : kernel.tasks) {
    const bool is_free = task.parallel && !task.in_order && !task.lanes_may_collide &&
                         task.hints.lanes == 0 && task.graph->nodes.size() <= most_nodes;
    std::vector<Task> joined = is_free ? join(kernel, task) : std::vector<Task>{};
    if (joined.empty()) joined.push_back(task);
    tasks.insert(tasks.end(), joined.begin(), joined.end());
  }
  kernel.tasks = std::move(tasks);
}

}  // namespace taichi_lite::passes
