#include "taichi_lite/passes/cpu/follow_blocks.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A strip takes axes until it fills a vector. A shorter one is not worth it, and in a longer one
// few vectors cross from one block to the next anyway.
constexpr std::int64_t full_strip = 16;
constexpr std::int64_t shortest_strip = 8;
constexpr std::int64_t longest_strip = 256;
// Each of an access's loads is a branch or two to compile.
constexpr std::int64_t most_loads = 160;
constexpr std::int64_t farthest = 1 << 20;

// The levels of the field that make up a strip, innermost first. None unless it is blocked.
std::vector<Level> strip_of(const Buffer& field) {
  if (field.kind != Buffer::Kind::field || field.is_sparse() || field.stored_with) return {};
  const Placement& placement = field.components.front().placement;
  const auto is_alike = [&](const Buffer::Component& each) {
    return each.placement.levels == placement.levels;
  };
  std::vector<Level> levels = placement.merged().levels;
  if (levels.empty() || !std::ranges::all_of(field.components, is_alike)) return {};
  std::ranges::sort(levels, {}, &Level::stride);
  if (std::ranges::count(levels, levels.front().axis, &Level::axis) == 1) return {};
  std::vector<Level> strip;
  std::int64_t cells = 1;
  for (const Level& level : levels) {
    if (cells >= full_strip || level.divisor != 1 ||
        level.stride != cells * levels.front().stride ||
        !std::has_single_bit(static_cast<Bits>(level.extent)) ||
        cells * level.extent > longest_strip) {
      break;
    }
    cells *= level.extent;
    strip.push_back(level);
  }
  return cells >= shortest_strip ? strip : std::vector<Level>{};
}

// The same memory, with the number of a strip on each of its axes, and one more axis for its cells.
Buffer view_by_strips(Buffer field, int number, const std::vector<Level>& strip) {
  std::vector<Level> levels = field.components.front().placement.merged().levels;
  std::int64_t cells = 1;
  for (const Level& inner : strip) {
    std::erase(levels, inner);
    for (Level& level : levels) level.divisor /= level.axis == inner.axis ? inner.extent : 1;
    field.extents[static_cast<std::size_t>(inner.axis)] /= inner.extent;
    field.origin[static_cast<std::size_t>(inner.axis)] = 0;
    cells *= inner.extent;
  }
  levels.push_back({field.rank++, 1, cells, strip.front().stride});
  field.extents.push_back(cells);
  field.origin.push_back(0);
  for (Buffer::Component& component : field.components) component.placement.levels = levels;
  field.stored_with = number;
  return field;
}

// One of the loop's indices plus a constant.
struct Nearby {
  std::size_t axis;
  std::int64_t cell;  // counted from the field's origin, where the loop's index is 0
};

std::optional<Nearby> match_index(const Parallel& loop, const Buffer& field, const Node& access,
                                  int axis) {
  const auto k = static_cast<std::size_t>(axis);
  const Value index = LogicalAccess(access).index(k);
  const analysis::LinearForm form = analysis::linear_form(index, 32);
  if (index->dtype() != DType::i32 || form.terms.size() != 1 || form.terms[0].second != 1)
    return std::nullopt;
  const auto place = std::ranges::find(loop.indices(), form.terms[0].first);
  const std::int64_t cell = form.constant - field.origin[k];
  if (place == loop.indices().end() || std::abs(cell) > farthest) return std::nullopt;
  return Nearby{static_cast<std::size_t>(place - loop.indices().begin()), cell};
}

// How the loop's axes are cut: the index is `first + extent * block + cell`.
struct Cut {
  std::int64_t extent = 1;
  std::int64_t first = 0;
};

struct Plan {
  std::vector<Cut> cuts;           // for each axis of the loop
  std::vector<std::size_t> strip;  // the axes of the loop that it has, innermost first
  // For the accesses that go by strips, how many cells ahead they lie on each of those axes.
  std::map<Value, std::vector<std::int64_t>> distances;
};

// Cuts the loop as the blocks of this access's field are.
std::optional<Plan> cut_like(const Parallel& loop, const Buffer& field, const Node& access) {
  const std::vector<Level> strip = strip_of(field);
  if (strip.empty()) return std::nullopt;
  Plan plan{std::vector<Cut>(loop.axes()), {}, {}};
  for (const Level& level : field.components.front().placement.merged().levels) {
    const bool is_in_strip = std::ranges::count(strip, level) > 0;
    if (level.divisor != 1 ||
        (!is_in_strip && level.extent == field.extents[static_cast<std::size_t>(level.axis)]))
      continue;
    const auto nearby = match_index(loop, field, access, level.axis);
    if (!nearby || plan.cuts[nearby->axis].extent != 1) return std::nullopt;
    plan.cuts[nearby->axis] = {level.extent, -nearby->cell};
  }
  for (const Level& level : strip)
    plan.strip.push_back(match_index(loop, field, access, level.axis)->axis);
  return plan;
}

std::optional<std::vector<std::int64_t>> distances_of(const Parallel& loop, const Plan& plan,
                                                      const Buffer& field, const Node& access) {
  const std::vector<Level> strip = strip_of(field);
  if (strip.size() != plan.strip.size()) return std::nullopt;
  std::vector<std::int64_t> distances;
  for (std::size_t k = 0; k < strip.size(); ++k) {
    const auto nearby = match_index(loop, field, access, strip[k].axis);
    const Cut cut = plan.cuts[plan.strip[k]];
    if (!nearby || nearby->axis != plan.strip[k] || strip[k].extent != cut.extent)
      return std::nullopt;
    distances.push_back(nearby->cell + cut.first);
  }
  return distances;
}

bool has_small_fixed_bounds(const Parallel& loop) {
  for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
    for (const Value bound : {loop.begin(axis), loop.end(axis)}) {
      if (bound->dtype() != DType::i32 || !bound->is_constant() ||
          std::abs(*bound->integer()) >= narrow_offset_limit)
        return false;
    }
  }
  return true;
}

std::optional<Plan> plan_blocks(const Kernel& kernel, const Graph& graph) {
  const Node& node = analysis::parallel_loop(graph);
  const Parallel loop(node);
  if (!has_small_fixed_bounds(loop) || kernel.sparse_domain(node) ||
      analysis::sends_messages(loop.body()))
    return std::nullopt;
  Values accesses;
  walk(loop.body(), [&](const Node& inner) {
    if ((inner.op == Op::load || inner.op == Op::store) && !inner.relaxed)
      accesses.push_back(&inner);
  });
  // Stores gain the most from being aligned with the loop's blocks.
  std::ranges::stable_partition(accesses, [](Value access) { return access->op == Op::store; });
  std::optional<Plan> plan;
  for (const Value access : accesses) {
    if (!plan) plan = cut_like(loop, kernel.buffer(access->buffer()), *access);
  }
  if (!plan) return std::nullopt;
  std::int64_t loads = 0;
  std::size_t spoilt = 0;  // accesses along rows that lie otherwise, which become gathers
  for (const Value access : accesses) {
    const Buffer& buffer = kernel.buffer(access->buffer());
    if (auto distances = distances_of(loop, *plan, buffer, *access)) {
      if (LogicalAccess(*access).component()->integer().value_or(0) == 0)
        loads += std::int64_t{1} << (std::ssize(*distances) - std::ranges::count(*distances, 0));
      plan->distances[access] = std::move(*distances);
    } else if (buffer.rank > 0 && analysis::linear_form(LogicalAccess(*access).indices().back(), 32)
                                          .take(loop.indices().back()) != 0) {
      ++spoilt;
    }
  }
  return loads <= most_loads && spoilt <= plan->distances.size() ? plan : std::nullopt;
}

std::int64_t floor_quotient(std::int64_t value, std::int64_t divisor) {
  return (value / divisor) - (value % divisor < 0 ? 1 : 0);
}

class BlockFollower : public Rewriter {
 public:
  BlockFollower(Kernel& kernel, const Graph& graph, Variant variant, Plan plan)
      : Rewriter(graph),
        kernel_(kernel),
        plan_(std::move(plan)),
        blocks_(plan_.cuts.size()),
        within_(plan_.cuts.size()) {
    const analysis::Accesses accesses(kernel, graph.root, variant);
    for (const auto& [access, distances] : plan_.distances)
      views_[access->buffer()].is_read_only = accesses.is_read_only(access->buffer());
    for (auto& [buffer, view] : views_) {
      view.strip = strip_of(kernel.buffer(buffer));
      view.buffer = static_cast<int>(kernel.buffers.size());
      kernel.buffers.push_back(view_by_strips(kernel.buffer(buffer), buffer, view.strip));
    }
  }

 private:
  struct View {
    int buffer = 0;
    std::vector<Level> strip;
    bool is_read_only = false;
  };

  Value number(std::int64_t value) { return builder().integer(DType::i32, value); }
  Value plus(Value value, std::int64_t constant) {
    return builder().binary(Op::add, value, number(constant));
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) return rewrite_loop(node);
    if (!plan_.distances.contains(&node)) return copy(node);
    const Element element = mapped_element(node);
    if (node.op == Op::store) {
      return static_cast<void>(by_cases(node, [&](const Element& place) {
        place.store(mapped(LogicalAccess(node).value()));
        return Values{};
      }));
    }
    const int count = kernel_.buffer(node.buffer()).element.count();
    const std::int64_t component = element.component->integer().value_or(-1);
    if (!views_[node.buffer()].is_read_only || component < 0 || component >= count) {
      return replace(&node,
                     by_cases(node, [](const Element& place) { return Values{place.load()}; })[0]);
    }
    // The components of an element share their branches, so that they can be loaded as a run.
    Values& loaded = elements_[{node.buffer(), element.indices}];
    if (loaded.empty() || !builder().is_visible(loaded.front())) {
      loaded = by_cases(node, [&](Element place) {
        Values scalars;
        for (int k = 0; k < count; ++k) {
          place.component = number(k);
          scalars.push_back(place.load());
        }
        return scalars;
      });
    }
    replace(&node, loaded[static_cast<std::size_t>(component)]);
  }

  using Action = std::function<Values(const Element&)>;

  Values by_cases(const Node& access, const Action& act) {
    Element element = mapped_element(access);
    element.buffer = views_[access.buffer()].buffer;
    element.indices.push_back(cell_);
    return by_cases(access, element, 0, 1, act);
  }

  // On each axis of the strip, from this one on, a lane's element lies in either of two blocks.
  Values by_cases(const Node& access, const Element& element, std::size_t level,
                  std::int64_t stride, const Action& act) {
    if (level == plan_.strip.size()) return act(element);
    const std::size_t axis = plan_.strip[level];
    const std::int64_t extent = plan_.cuts[axis].extent;
    const std::int64_t distance = plan_.distances[&access][level];
    const std::int64_t nearer = floor_quotient(distance, extent);
    const auto in_block = [&](std::int64_t ahead) {
      Element moved = element;
      moved.indices[static_cast<std::size_t>(views_[access.buffer()].strip[level].axis)] =
          plus(blocks_[axis], ahead);
      moved.indices.back() = plus(moved.indices.back(), (distance - (ahead * extent)) * stride);
      return by_cases(access, moved, level + 1, stride * extent, act);
    };
    const std::int64_t rest = distance - (nearer * extent);
    if (rest == 0) return in_block(nearer);
    return builder().branch(
        builder().binary(Op::less, within_[axis], number(extent - rest)),
        [&] { return in_block(nearer); }, [&] { return in_block(nearer + 1); });
  }

  // The new axes count the blocks, then the strips of a block, and then the cells of a strip.
  std::vector<Bounds> add_axes(const Parallel& loop) {
    GraphBuilder& b = builder();
    std::vector<Bounds> axes;
    const auto add_axis = [&](std::int64_t begin, std::int64_t end) {
      axes.push_back({number(begin), number(end)});
      return b.add_region_argument(Type::of(DType::i32));
    };
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      const auto [extent, first] = plan_.cuts[axis];
      blocks_[axis] =
          add_axis(floor_quotient(*loop.begin(axis)->integer() - first, extent),
                   floor_quotient(*loop.end(axis)->integer() - first + extent - 1, extent));
    }
    std::int64_t cells = 1;
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      const std::int64_t extent = plan_.cuts[axis].extent;
      if (std::ranges::count(plan_.strip, axis) > 0) {
        cells *= extent;
      } else {
        within_[axis] = extent > 1 ? add_axis(0, extent) : number(0);
      }
    }
    Value rest = cell_ = add_axis(0, cells);
    for (const std::size_t axis : plan_.strip) {
      const Value extent = number(plan_.cuts[axis].extent);
      within_[axis] = axis == plan_.strip.back() ? rest : b.binary(Op::floor_mod, rest, extent);
      rest = b.binary(Op::floor_div, rest, extent);
    }
    return axes;
  }

  void rewrite_loop(const Node& node) {
    GraphBuilder& b = builder();
    const Parallel loop(node);
    b.open_region();
    const std::vector<Bounds> axes = add_axes(loop);
    Value is_inside = b.boolean(true);
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      const auto [extent, first] = plan_.cuts[axis];
      const Value index =
          plus(b.binary(Op::add, b.binary(Op::mul, blocks_[axis], number(extent)), within_[axis]),
               first);
      replace(loop.indices()[axis], index);
      if ((*loop.begin(axis)->integer() - first) % extent != 0)
        is_inside = b.binary(Op::bit_and, is_inside,
                             b.binary(Op::less_equal, mapped(loop.begin(axis)), index));
      if ((*loop.end(axis)->integer() - first) % extent != 0)
        is_inside =
            b.binary(Op::bit_and, is_inside, b.binary(Op::less, index, mapped(loop.end(axis))));
    }
    b.when(is_inside, [&] { rewrite_body(loop.body()); });
    b.set_location(node.location);
    b.parallel(axes, b.close_region(), over_plain_box(node));
  }

  Kernel& kernel_;
  Plan plan_;
  std::map<int, View> views_;                          // by the number of the field
  Values blocks_;                                      // on each axis of the loop as it was
  Values within_;                                      // the cell of that block
  Value cell_ = nullptr;                               // of the strip
  std::map<std::pair<int, Values>, Values> elements_;  // those loaded, by field and indices
};

}  // namespace

void follow_blocks(Kernel& kernel, Variant variant, const Target& target) {
  // Four lanes seldom cross from one block to the next, and have no masked loads.
  if (target.vector_bits < 256) return;
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.in_order || task.lanes_may_collide ||
        analysis::has_tree_ops(task.graph->root))
      continue;
    std::optional<Plan> plan = plan_blocks(kernel, *task.graph);
    if (!plan) continue;
    task.remarks.push_back({task.location, "it runs block by block, as its fields lie in memory"});
    task.graph = BlockFollower(kernel, *task.graph, variant, std::move(*plan)).run();
  }
}

}  // namespace taichi_lite::passes
