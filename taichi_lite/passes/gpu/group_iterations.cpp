#include "taichi_lite/passes/gpu/group_iterations.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/gpu/fast_part.h"
#include "taichi_lite/passes/gpu/group_plan.h"
#include "taichi_lite/passes/gpu/thread_estimate.h"
#include "taichi_lite/passes/loops/linear_sum.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/nests/jammer.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class GroupWriter : public Jammer {
 public:
  GroupWriter(const Kernel& kernel, const FastPart& part, const GroupPlan& plan,
              const NodeMap<bool>& differs)
      : Jammer(*part.graph), kernel_(kernel), part_(part), plan_(plan), differs_(differs) {}

 private:
  // Indices of the grouped axis that the groups take.
  struct Taken {
    Scalar begin;
    Scalar length;
  };

  [[nodiscard]] bool is_adjacent() const { return plan_.kind == GroupPlan::Kind::adjacent; }
  Scalar scalar(Value value) { return {&builder(), value}; }

  void rewrite(const Node& node) override {
    if (&node == part_.fast) {
      emit_groups(node);
    } else if (&node == part_.whole) {
      emit_rest(node);
    } else if (plan_.alignments.contains(&node)) {
      emit_aligned(node);
    } else {
      copy(node);
    }
  }

  Value is_aligned() {
    GraphBuilder& b = builder();
    Scalar all = scalar(b.boolean(true));
    for (const auto& [id, condition] : plan_.conditions) {
      const auto [value, factor] = condition;
      const bool is_pointer = value->type.kind == Type::Kind::pointer;
      const Scalar number =
          scalar(is_pointer ? b.argument(DType::u32, static_cast<int>(value->immediate))
                            : recompute(value));
      all = all & (number & number.constant(factor - 1)).apply(Op::equal, number.constant(0));
    }
    return all.value;
  }

  // The numbers of the groups that lie within the bounds, or none if memory is not aligned. Group
  // `g` starts at the index `size * g + phase`. Rounding by shifts cannot overflow.
  Bounds adjacent_groups(Bounds bounds) {
    const Scalar begin = scalar(bounds.begin);
    const Scalar end = scalar(bounds.end);
    const DType type = bounds.begin->dtype();
    const int shift = std::countr_zero(static_cast<unsigned>(plan_.size));
    const Scalar low_bits = begin.constant(plan_.size - 1);
    const Scalar first = (begin >> shift) + (plan_.phase < (begin & low_bits)).as(type);
    const Scalar last = (end >> shift) - ((end & low_bits) < plan_.phase).as(type);
    const Scalar stop = select(scalar(is_aligned()) & (first < last), last, first);
    taken_ = {(first * plan_.size) + plan_.phase, (stop - first) * plan_.size};
    return {first.value, stop.value};
  }

  // The indices of the first part. Each stands for a group, with its like in the other parts.
  Bounds first_of_equal_parts(Bounds bounds) {
    const Scalar begin = scalar(bounds.begin);
    const Scalar extent = scalar(axis_extent(builder(), bounds)).as(DType::u64);
    const Scalar part = (extent / extent.constant(plan_.size)).as(bounds.begin->dtype());
    taken_ = {begin, part * plan_.size};
    return {bounds.begin, (begin + part).value};
  }

  void emit_groups(const Node& node) {
    GraphBuilder& b = builder();
    const Parallel loop(node);
    std::vector<Bounds> bounds = mapped_bounds(node);
    const std::size_t axis = plan_.axis;
    bounds[axis] =
        is_adjacent() ? adjacent_groups(bounds[axis]) : first_of_equal_parts(bounds[axis]);
    const Scalar part = scalar(bounds[axis].end) - scalar(bounds[axis].begin);
    b.open_region();
    for (const Value index : loop.indices()) replace(index, b.add_region_argument(index->type));
    group_ = scalar(mapped(loop.indices()[axis]));
    if (plan_.size == 1) {
      rewrite_body(loop.body());
    } else {
      Values indices;
      for (int k = 0; k < plan_.size; ++k) {
        const Scalar index =
            is_adjacent() ? (group_ * plan_.size) + (plan_.phase + k) : group_ + (part * k);
        indices.push_back(index.value);
      }
      start_group(loop.indices()[axis], std::move(indices), differs_);
      jam_body(loop.body(), &node);
    }
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), node);
  }

  // Counts along a shorter axis, and steps over what the groups have taken.
  void emit_rest(const Node& node) {
    GraphBuilder& b = builder();
    const Parallel loop(node);
    std::vector<Bounds> bounds = mapped_bounds(node);
    const std::size_t axis = part_.is_flat() ? loop.axes() - 1 : plan_.axis;
    bounds[axis].end = (scalar(bounds[axis].end) - taken_.length).value;
    if (axis_extent(b, bounds[axis])->integer() == 0) return;
    b.open_region();
    for (const Value index : loop.indices()) replace(index, b.add_region_argument(index->type));
    const Scalar counted = scalar(mapped(loop.indices()[axis]));
    const Scalar moved = counted + taken_.length;
    const bool has_head = taken_.begin.value != bounds[axis].begin;
    replace(loop.indices()[axis],
            (has_head ? select(counted < taken_.begin, counted, moved) : moved).value);
    rewrite_body(loop.body());
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), node);
  }

  // The accesses of a group along one row get one offset, and differ in their displacements.
  void emit_aligned(const Node& node) {
    GraphBuilder& b = builder();
    const PhysicalAccess access(node);
    Address address = mapped_address(node);
    Attributes attributes = node;
    attributes.alignment = plan_.alignments.at(&node);
    if (const auto found = plan_.row_offsets.find(&node); found != plan_.row_offsets.end()) {
      auto [rest, slope] = found->second;
      attributes.immediate +=
          std::exchange(rest.constant, 0) + (slope * (plan_.phase + iteration()));
      const Scalar start = scalar(linear_sum(b, rest, [&](Value term) { return mapped(term); }));
      const Scalar along =
          group_.as(start.value->dtype()) * static_cast<double>(slope * plan_.size);
      address.offset = (start + along).value;
    }
    if (node.op == Op::write)
      return b.write(address, mapped(access.mask()), attributes, mapped(access.data()));
    replace(node.results,
            b.read(address, mapped(access.mask()), attributes, node.results[0]->type));
  }

  // A thread has one copy of each local buffer, such as the partial sum of a reduction. So all from
  // the first access to one up to the last is built for one iteration after another.
  void jam_body(const Region& region, const Node* owner) override {
    const std::span<const Node* const> nodes = region.body;
    std::vector<std::vector<int>> locals(nodes.size());
    std::map<int, std::size_t> last_use;
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      walk(Region{.body = {nodes[k]}}, [&](const Node& node) {
        if (!analysis::is_access(node) || kernel_.buffer(node.buffer()).kind != Buffer::Kind::local)
          return;
        locals[k].push_back(node.buffer());
        last_use[node.buffer()] = k;
      });
    }
    for (std::size_t first = 0; first < nodes.size();) {
      std::size_t last = first;
      for (std::size_t k = first; k <= last; ++k) {
        for (const int buffer : locals[k]) last = std::max(last, last_use.at(buffer));
      }
      if (last == first) {
        jam(*nodes[first], owner);
      } else {
        repeat(nodes.subspan(first, last - first + 1));
      }
      first = last + 1;
    }
  }

  const Kernel& kernel_;
  const FastPart& part_;
  const GroupPlan& plan_;
  const NodeMap<bool>& differs_;
  Scalar group_;
  Taken taken_;
};

void add_remarks(Task& task, const FastPart& part, const GroupPlan& plan) {
  const auto remark = [&](const auto&... words) {
    task.remarks.push_back({task.location, concatenate(words...)});
  };
  const Parallel loop(*part.fast);
  if (part.is_flat()) remark("its axes run as one row, where the shapes agree");
  if (plan.kind == GroupPlan::Kind::spread) {
    remark("each GPU thread runs ", plan.size, " iterations together");
  } else if (plan.size == 1) {
    remark("it has vector loads and stores where memory is aligned");
  } else {
    remark("each GPU thread runs ", plan.size, " neighbouring iterations together",
           plan.axis + 1 < loop.axes() ? ", across rows" : "",
           ", with vector loads and stores where memory is aligned");
  }
}

// Null if groups of that kind gain nothing. Adjacent ones lie along the last axis, unless another
// is given.
std::shared_ptr<const Graph> with_groups(const Kernel& kernel, Task& task, Variant variant,
                                         GroupPlan::Kind kind,
                                         std::optional<std::size_t> across = {}) {
  const bool is_adjacent = kind == GroupPlan::Kind::adjacent;
  const FastPart part = find_fast_part(*task.graph, /*leaves_borders=*/is_adjacent && !across);
  // A row that is flat runs through memory in order.
  if (part.fast == nullptr || (across && part.is_flat())) return nullptr;
  const Parallel loop(*part.fast);
  const std::size_t axis = is_adjacent ? across.value_or(loop.axes() - 1) : 0;
  const NodeMap<bool> differs =
      analysis::find_dependence(*part.graph, *part.fast, std::span(loop.indices()).subspan(axis, 1),
                                analysis::Accesses(kernel, part.graph->root, variant));
  const GroupPlan plan = is_adjacent
                             ? plan_adjacent_groups(kernel, *part.graph, *part.fast, axis, differs)
                             : plan_spread_groups(kernel, *part.fast);
  if (plan.kind == GroupPlan::Kind::none) return nullptr;
  task.busy_threads.divisor = plan.size;
  add_remarks(task, part, plan);
  return GroupWriter(kernel, part, plan, differs).run();
}

}  // namespace

void group_iterations(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.in_order || task.threads_per_block > 0) continue;
    task.busy_threads = estimate_iterations(analysis::parallel_loop(*task.graph));
    std::shared_ptr<const Graph> grouped;
    if (!task.lanes_may_collide) {
      if (const auto across = find_transposed_axis(kernel, *task.graph))
        grouped = with_groups(kernel, task, variant, GroupPlan::Kind::adjacent, across);
      if (!grouped) grouped = with_groups(kernel, task, variant, GroupPlan::Kind::adjacent);
      if (!grouped) grouped = with_groups(kernel, task, variant, GroupPlan::Kind::spread);
    }
    task.graph = grouped ? grouped : flatten_if_known(task.graph);
  }
}

}  // namespace taichi_lite::passes
