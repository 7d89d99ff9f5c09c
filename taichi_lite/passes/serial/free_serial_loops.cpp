#include "taichi_lite/passes/serial/free_serial_loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Fewer iterations than this would not repay a task of their own, or the time to compile it.
constexpr double fewest_iterations = 32;

// A loop that counts up by one and carries nothing else.
struct Level {
  const Node* loop;
  analysis::Counter counter;
  bool is_free = true;  // it becomes an axis of the parallel loop
};

// Loops of which each is all the work of the one before, and whose bounds are known at the start.
struct Nest {
  std::vector<Level> levels;
  int hints = 0;
};

using Nests = std::map<const Node*, Nest>;  // by their outermost loop

std::optional<Level> find_level(const Node& loop, const Node& outermost) {
  if (loop.op != Op::loop || Loop(loop).carried().size() != 1 || !loop.results.empty() ||
      !analysis::has_one_exit(loop)) {
    return std::nullopt;
  }
  const auto counter = analysis::find_counter(loop);
  if (!counter || !analysis::is_fixed_in(outermost, counter->begin) ||
      !analysis::is_fixed_in(outermost, counter->end)) {
    return std::nullopt;
  }
  const DType type = counter->index->dtype();
  if (type != DType::i32 && type != DType::i64) return std::nullopt;
  return Level{&loop, *counter};
}

// What a level does besides counting.
Values work_of(const Level& level) {
  Values work = Loop(*level.loop).body().body;
  std::erase_if(work, [](Value node) { return node->is_movable() || node->op == Op::exit_if; });
  return work;
}

std::vector<Level> find_levels(const Node& outermost) {
  std::vector<Level> levels;
  for (auto level = find_level(outermost, outermost); level;) {
    levels.push_back(*level);
    const Values work = work_of(*level);
    level = work.size() == 1 ? find_level(*work[0], outermost) : std::nullopt;
  }
  return levels;
}

// Whether the order of the iterations can show only in the elements that they access. A write to a
// sparse or a quantised field changes more than its element.
bool only_accesses_elements(const Kernel& kernel, const Node& loop) {
  bool is_plain = true;
  walk(Loop(loop).body(), [&](const Node& node) {
    if (analysis::is_access(node)) {
      const Buffer& buffer = kernel.buffer(node.buffer());
      const bool is_private =
          buffer.kind == Buffer::Kind::local || buffer.kind == Buffer::Kind::shared;
      const bool changes_more =
          analysis::changes_memory(node) && (buffer.is_sparse() || buffer.packed);
      is_plain = is_plain && !is_private && !changes_more;
    } else if (node.op != Op::branch && node.op != Op::loop && node.op != Op::exit_if) {
      is_plain = is_plain && node.is_movable();
    }
  });
  return is_plain;
}

// Marks the nodes of the root that lie between two uses of a local buffer, which ends with its
// task.
std::vector<bool> find_local_lifetimes(const Kernel& kernel, const Region& root) {
  std::vector<bool> is_within(root.body.size());
  std::map<int, std::size_t> last_use;
  for (std::size_t position = 0; position < root.body.size(); ++position) {
    walk(Region{.body = {root.body[position]}}, [&](const Node& node) {
      if (!analysis::is_access(node) || kernel.buffer(node.buffer()).kind != Buffer::Kind::local)
        return;
      std::size_t& last = last_use.try_emplace(node.buffer(), position).first->second;
      for (; last < position; ++last) is_within[last] = true;
    });
  }
  return is_within;
}

class NestRewriter : public Rewriter {
 public:
  NestRewriter(const Graph& graph, const Nests& nests) : Rewriter(graph), nests_(nests) {}

 private:
  void rewrite(const Node& node) override {
    if (const auto nest = nests_.find(&node); nest != nests_.end()) {
      rewrite_nest(nest->second);
    } else {
      rewrite_within(node);
    }
  }

  void rewrite_within(const Node& node) {
    if (std::ranges::find(free_loops_, &node) == free_loops_.end()) return copy(node);
    for (const Node* inner : Loop(node).body().body) {
      if (inner->op != Op::exit_if) visit(*inner);
    }
  }

  void rewrite_nest(const Nest& nest) {
    GraphBuilder& b = builder();
    std::vector<Bounds> bounds;
    Values indices;
    free_loops_.clear();
    for (const auto& [loop, counter, is_free] : nest.levels) {
      if (!is_free) continue;
      bounds.push_back({recompute(counter.begin), recompute(counter.end)});
      indices.push_back(counter.index);
      free_loops_.push_back(loop);
    }
    const Node& outermost = *nest.levels.front().loop;
    b.open_region();
    for (const Value index : indices) replace(index, b.add_region_argument(index->type));
    rewrite_within(outermost);
    b.set_location(outermost.location);
    b.parallel(bounds, b.close_region(), {.subject = Subject::hints(nest.hints)});
  }

  const Nests& nests_;
  Values free_loops_;  // of the nest being rewritten
};

// Judges the levels of a nest by `trial`, a parallel loop that has an axis for each of them. Gives
// whether enough iterations are free.
bool choose_levels(const Kernel& kernel, Variant variant, const Graph& graph, const Node& trial,
                   std::vector<Level>& levels) {
  const Region& body = trial.regions[0];
  const analysis::Accesses accesses(kernel, body, variant);
  const NodeMap<bool> invariant = analysis::invariant_values(graph, trial);
  const auto separates = [&](std::size_t axis) {
    for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
      if (accesses.to(buffer).empty() || accesses.is_read_only(buffer)) continue;
      if (accesses.is_aliased(buffer) ||
          !analysis::axis_separates(trial, axis, accesses.to(buffer), invariant)) {
        return false;
      }
    }
    return true;
  };
  // An innermost loop gets its lanes where it stands, and walks through memory as it was written
  // to.
  const bool may_interchange = analysis::has_loops(body);
  bool are_outer_free = true;
  std::optional<double> iterations;
  for (std::size_t axis = 0; axis < levels.size(); ++axis) {
    levels[axis].is_free = (are_outer_free || may_interchange) && separates(axis);
    are_outer_free = are_outer_free && levels[axis].is_free;
    if (!levels[axis].is_free) continue;
    const auto extent = analysis::static_extent(trial, axis);
    iterations =
        iterations.value_or(1) * (extent ? static_cast<double>(*extent) : fewest_iterations);
  }
  return iterations >= fewest_iterations;
}

}  // namespace

void free_serial_loops(Kernel& kernel, Variant variant) {
  std::shared_ptr<const Graph>& graph = kernel.tasks.front().graph;
  const std::vector<bool> holds_local = find_local_lifetimes(kernel, graph->root);
  Nests nests;
  std::map<int, const Node*> by_hints;
  for (std::size_t position = 0; position < graph->root.body.size(); ++position) {
    const Node& node = *graph->root.body[position];
    std::vector<Level> levels = find_levels(node);
    if (levels.empty() || holds_local[position] || !only_accesses_elements(kernel, node)) continue;
    const int hints = static_cast<int>(kernel.hints.size());
    kernel.hints.push_back({.max_threads = 1});
    nests[&node] = {std::move(levels), hints};
    by_hints[hints] = &node;
  }
  if (nests.empty()) return;

  const std::shared_ptr<const Graph> trial = NestRewriter(*graph, nests).run();
  Nests chosen;
  for (const Node* node : trial->root.body) {
    if (node->op != Op::parallel || !by_hints.contains(node->hints())) continue;
    auto nest = nests.extract(by_hints[node->hints()]);
    if (choose_levels(kernel, variant, *trial, *node, nest.mapped().levels))
      chosen.insert(std::move(nest));
  }
  if (!chosen.empty()) graph = NestRewriter(*graph, chosen).run();
}

}  // namespace taichi_lite::passes
