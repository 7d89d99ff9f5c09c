#include "taichi_lite/passes/gpu/group_plan.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/gpu/widen_accesses.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// In simple instructions, for all the iterations of a group. A longer body has enough work of its
// own to hide its loads behind.
constexpr int largest_adjacent_group = 600;
constexpr int largest_spread_group = 160;
constexpr int spread_size = 4;
// A body is compiled twice for the sake of alignment, up to this size.
constexpr int largest_aligned_body = 1500;
// The values that a group loads stay in registers.
constexpr int most_loaded_words = 72;
// Memory moves whole sectors. A thread whose piece of a row takes several instructions uses only
// a part of each sector with each. The cache makes up for that with loads, but not with stores.
constexpr int sector_bytes = 32;
constexpr std::int64_t largest_displacement = narrow_offset_limit / 4;

bool is_local(const Kernel& kernel, const Node& access) {
  return kernel.buffer(access.buffer()).kind == Buffer::Kind::local;
}

int scalar_bytes(const Kernel& kernel, const Node& access) {
  return byte_size(kernel.buffer(access.buffer()).dtype);
}

// Whether iterations may run in step, with no waiting for another thread and no order to show.
bool may_run_in_step(const Region& body) {
  bool may = true;
  walk(body, [&](const Node& node) {
    const bool is_plain_access = analysis::is_access(node) && !(node.op == Op::update && node.used);
    may = may && (node.is_movable() || node.op == Op::branch || is_plain_access);
  });
  return may;
}

int count_loaded_words(const Kernel& kernel, const Region& body) {
  int words = 0;
  walk(body, [&](const Node& node) {
    if (node.op == Op::read && !is_local(kernel, node))
      words += scalar_bytes(kernel, node) > 4 ? 2 : 1;
  });
  return words;
}

bool is_within(std::int64_t value, std::int64_t limit) { return value >= -limit && value <= limit; }

// Whether it stores several scalars side by side, as those of a 3-vector. Each such store fills a
// part of its sectors, and the others should follow at once, not after those of other iterations.
bool stores_whole_elements(const Kernel& kernel, const Region& body) {
  std::map<std::pair<Value, Value>, std::int64_t> displacements;
  bool found = false;
  walk(body, [&](const Node& node) {
    if (node.op != Op::write || is_local(kernel, node)) return;
    const PhysicalAccess access(node);
    const auto first =
        displacements.try_emplace({access.pointer(), access.offset()}, node.immediate).first;
    found = found || std::abs(node.immediate - first->second) == 1;
  });
  return found;
}

int alignment_of(std::int64_t bytes) {
  return static_cast<int>(std::gcd<std::int64_t>(bytes % widest_access_bytes, widest_access_bytes));
}

class AdjacentPlanner {
 public:
  AdjacentPlanner(const Kernel& kernel, const Graph& graph, const Node& loop, std::size_t axis,
                  const NodeMap<bool>& differs)
      : kernel_(kernel),
        body_(Parallel(loop).body()),
        index_(body_.arguments[axis]),
        differs_(differs),
        invariant_(analysis::invariant_values(graph, loop)),
        divisors_(find_known_divisors(graph)) {}

  GroupPlan run() {
    const bool has_common_index = index_->dtype() == DType::i32 || index_->dtype() == DType::i64;
    if (has_common_index && may_run_in_step(body_) && collect_rows(body_, false)) choose_size();
    if (plan_.size > 1 && std::ranges::all_of(rows_, [&](Value row) { return align_row(*row); })) {
      choose_phase();
    } else {
      plan_ = {};
      if (analysis::code_size(body_) > largest_aligned_body) return {};
    }
    align_runs();
    if (!plan_.alignments.empty()) plan_.kind = GroupPlan::Kind::adjacent;
    return std::move(plan_);
  }

 private:
  [[nodiscard]] std::int64_t step_bytes(const Node& access) const {
    return std::abs(plan_.row_offsets.at(&access).slope) * scalar_bytes(kernel_, access);
  }

  // Nothing unless the offset moves by a small constant with the index.
  [[nodiscard]] std::optional<RowOffset> row_offset(const Node& access) const {
    const Value offset = PhysicalAccess(access).offset();
    RowOffset row{analysis::linear_form(offset, bit_width(offset->dtype()))};
    const auto is_index = [&](const analysis::LinearForm::Multiple& term) {
      const Value value = term.first;
      return value == index_ || ((value->op == Op::index_cast || value->op == Op::cast) &&
                                 value->dtype() == DType::i64 && value->operand() == index_);
    };
    const auto term = std::ranges::find_if(row.rest.terms, is_index);
    if (term == row.rest.terms.end()) return std::nullopt;
    row.slope = row.rest.take(term->first);
    if (!is_within(row.slope, sector_bytes / scalar_bytes(kernel_, access))) return std::nullopt;
    return row;
  }

  // Whether a group's accesses can have one offset, and differ only in their displacements.
  [[nodiscard]] bool may_share_offset(const Node& access, const RowOffset& row) const {
    return is_within(row.rest.constant, largest_displacement) &&
           is_within(access.immediate, largest_displacement) &&
           std::ranges::none_of(row.rest.terms, [&](auto& term) { return differs_[term.first]; });
  }

  // Neighbouring threads make such accesses side by side. In a group they would lie apart, which
  // only a vector makes up for, or the cache in the case of a gathered row. Gives false if one
  // cannot become a vector.
  bool collect_rows(const Region& region, bool is_divergent) {
    return std::ranges::all_of(region.body, [&](const Node* node) {
      if (analysis::is_access(*node) && !is_local(kernel_, *node)) {
        std::optional<RowOffset> row = row_offset(*node);
        if (!row) return true;
        if (!may_share_offset(*node, *row)) return node->op == Op::read;
        rows_.push_back(node);
        plan_.row_offsets[node] = std::move(*row);
        return !is_divergent && node->op != Op::update && !node->relaxed;
      }
      return std::ranges::all_of(node->regions, [&](const Region& side) {
        return collect_rows(side, is_divergent || differs_[node]);
      });
    });
  }

  void choose_size() {
    // Across the warp's own axis, no other thread uses the rest of a sector.
    const bool is_across = index_ != body_.arguments.back();
    int& size = plan_.size;
    std::int64_t most = sector_bytes;
    for (const Value row : rows_) {
      const std::int64_t step = step_bytes(*row);
      size = std::max(size, (is_across ? sector_bytes : widest_access_bytes) / alignment_of(step));
      const bool is_store = row->op == Op::write && !is_across;
      most = std::min(most, (is_store ? widest_access_bytes : sector_bytes) / step);
    }
    const int code = analysis::code_size(body_);
    const int words = count_loaded_words(kernel_, body_);
    // Bytes and halves share their registers.
    while (size > 1 && (size * code > largest_adjacent_group ||
                        std::min(size, 4) * words > most_loaded_words || size > most))
      size /= 2;
  }

  // Gives false if the value is known to be no such multiple, or changes in the loop.
  bool require_multiple(Value value, int factor) {
    if (divisors_[value] >= factor) return true;
    if (value->is_constant()) return false;
    if (invariant_[value]) {
      auto& [known, required] = plan_.conditions[value->id];
      known = value;
      required = std::max(required, factor);
      return true;
    }
    // The terms of a sum may share their own terms, many times over.
    if (!sums_seen_.emplace(value, factor).second) return true;
    if (value->op == Op::add || value->op == Op::sub)
      return require_multiple(value->left(), factor) && require_multiple(value->right(), factor);
    if (value->op != Op::mul) return false;
    // The usual case is an outer index times the length of a row.
    const bool is_left = invariant_[value->left()] && !value->left()->is_constant();
    const bool is_right = !is_left && invariant_[value->right()] && !value->right()->is_constant();
    const Value other = is_right ? value->left() : value->right();
    return require_multiple(is_right ? value->right() : value->left(), factor / divisors_[other]);
  }

  bool require_aligned_pointer(const Node& access, int bytes) {
    const Value pointer = PhysicalAccess(access).pointer();
    return is_always_aligned(kernel_.buffer(access.buffer())) ||
           (pointer->op == Op::argument && require_multiple(pointer, bytes));
  }

  bool align_row(const Node& access) {
    const int size = scalar_bytes(kernel_, access);
    const int bytes = alignment_of(step_bytes(access) * plan_.size);
    plan_.alignments[&access] = bytes;
    return require_aligned_pointer(access, bytes) &&
           std::ranges::all_of(plan_.row_offsets.at(&access).rest.terms, [&](auto& term) {
             const int given = alignment_of(term.second % widest_access_bytes * size);
             return require_multiple(term.first, std::max(bytes / given, 1));
           });
  }

  // A store in pieces costs more than a load in pieces, so the first store decides.
  void choose_phase() {
    const auto write = std::ranges::find(rows_, Op::write, &Node::op);
    const Node& model = **(write != rows_.end() ? write : rows_.begin());
    const RowOffset& row = plan_.row_offsets.at(&model);
    const std::int64_t lowest =
        row.rest.constant + model.immediate + (row.slope < 0 ? row.slope * (plan_.size - 1) : 0);
    const std::int64_t scalars = plan_.alignments.at(&model) / scalar_bytes(kernel_, model);
    for (int phase = plan_.size; phase-- > 0;) {
      if ((lowest + (row.slope * phase)) % scalars == 0) plan_.phase = phase;
    }
  }

  // The elements of an array of vectors, wherever their indices come from.
  void align_runs() {
    std::map<std::pair<Value, Value>, std::set<std::int64_t>> displacements;
    Values candidates;
    walk(body_, [&](const Node& node) {
      if ((node.op != Op::read && node.op != Op::write) || plan_.alignments.contains(&node) ||
          kernel_.buffer(node.buffer()).kind != Buffer::Kind::array)
        return;
      const PhysicalAccess access(node);
      displacements[{access.pointer(), access.offset()}].insert(node.immediate);
      candidates.push_back(&node);
    });
    for (const Value node : candidates) {
      const PhysicalAccess access(*node);
      const int size = scalar_bytes(kernel_, *node);
      const int bytes = alignment_of(std::int64_t{divisors_[access.offset()]} * size);
      if (bytes > size && displacements.at({access.pointer(), access.offset()}).size() > 1 &&
          require_aligned_pointer(*node, bytes))
        plan_.alignments[node] = bytes;
    }
  }

  const Kernel& kernel_;
  const Region& body_;
  Value index_;
  const NodeMap<bool>& differs_;
  NodeMap<bool> invariant_;
  NodeMap<int> divisors_;
  std::set<std::pair<Value, int>> sums_seen_;  // by `require_multiple`, with each factor
  Values rows_;                                // the accesses with a row offset, in program order
  GroupPlan plan_;
};

}  // namespace

std::optional<std::size_t> find_transposed_axis(const Kernel& kernel, const Graph& graph) {
  const Parallel loop(analysis::parallel_loop(graph));
  const NodeMap<bool> row_invariant = analysis::invariant_values(graph, loop.axes() - 1);
  std::optional<std::size_t> found;
  walk(loop.body(), [&](const Node& node) {
    if (!analysis::is_access(node) || is_local(kernel, node)) return;
    const Value offset = PhysicalAccess(node).offset();
    analysis::LinearForm form = analysis::linear_form(offset, bit_width(offset->dtype()));
    const std::int64_t near = sector_bytes / scalar_bytes(kernel, node);
    const auto is_near = [&](std::int64_t slope) { return slope > -near && slope < near; };
    const auto is_far_multiple = [&](const analysis::LinearForm::Multiple& term) {
      const Value value = term.first;
      const Value last = loop.indices().back();
      if (value == last) return !is_near(term.second);
      return value->op == Op::mul && ((value->left() == last && row_invariant[value->right()]) ||
                                      (value->right() == last && row_invariant[value->left()]));
    };
    if (std::ranges::none_of(form.terms, is_far_multiple)) return;
    for (std::size_t axis = 0; axis + 1 < loop.axes(); ++axis) {
      const std::int64_t slope = form.take(loop.indices()[axis]);
      if (slope != 0 && is_near(slope)) found = axis;
    }
  });
  return found;
}

GroupPlan plan_adjacent_groups(const Kernel& kernel, const Graph& graph, const Node& loop,
                               std::size_t axis, const NodeMap<bool>& differs) {
  GroupPlan plan = AdjacentPlanner(kernel, graph, loop, axis, differs).run();
  plan.axis = axis;
  return plan;
}

GroupPlan plan_spread_groups(const Kernel& kernel, const Node& loop) {
  const Region& body = Parallel(loop).body();
  const DType type = body.arguments.front()->dtype();
  const bool loads_first = std::ranges::any_of(body.body, [&](const Node* node) {
    return node->op == Op::read && !is_local(kernel, *node);
  });
  if ((type != DType::i32 && type != DType::i64) || !loads_first || !may_run_in_step(body) ||
      stores_whole_elements(kernel, body) ||
      analysis::static_extent(loop, 0).value_or(spread_size) < spread_size ||
      spread_size * analysis::code_size(body) > largest_spread_group)
    return {};
  return {.kind = GroupPlan::Kind::spread, .size = spread_size};
}

}  // namespace taichi_lite::passes
