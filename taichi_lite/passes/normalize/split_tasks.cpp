#include "taichi_lite/passes/normalize/split_tasks.h"

#include <algorithm>
#include <span>
#include <utility>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Arithmetic on the arguments is computed again in each task up to this cost.
constexpr int recompute_limit = 200;

// A parallel loop, or the serial code between two.
struct Segment {
  std::span<const Node* const> nodes;
  Values imports;  // the values of earlier segments that it uses
  Values exports;
};

struct Origin {
  int segment = -1;  // for the values of the root region
  int cost = 0;      // of computing it from the leaves
  int buffer = -1;   // the scratch that carries it
};

class SegmentCopier : public Rewriter {
 public:
  SegmentCopier(Kernel& kernel, const Graph& graph, const NodeMap<Origin>& origins)
      : Rewriter(graph), kernel_(kernel), origins_(origins) {}

  std::shared_ptr<const Graph> build(const Segment& segment, bool is_last) {
    GraphBuilder& b = builder();
    const Value zero = b.integer(DType::i32, 0);
    for (const Value value : segment.imports) {
      const int buffer = origins_[value].buffer;
      replace(value,
              buffer < 0 ? recompute(value) : Element{b, buffer, value->dtype(), zero}.load());
    }
    for (const Node* node : segment.nodes) visit(*node);
    for (const Value value : segment.exports) {
      Element{b, origins_[value].buffer, value->dtype(), zero}.store(mapped(value));
    }
    if (is_last) store_results();
    return b.finish();
  }

 private:
  void store_results() {
    int slot = 0;
    for (const Result& result : kernel_.signature.results) {
      const int buffer = add_result_buffer(kernel_, result, slot);
      for (int k = 0; k < result.shape.count(); ++k) {
        const Value value = mapped(source().root.yields[static_cast<std::size_t>(slot++)]);
        Element{builder(), buffer, result.dtype, builder().integer(DType::i32, k)}.store(value);
      }
    }
  }

  Kernel& kernel_;
  const NodeMap<Origin>& origins_;
};

std::vector<Segment> find_segments(const Graph& graph, NodeMap<Origin>& origins) {
  const std::span nodes(graph.root.body);
  std::vector<Segment> segments;
  std::size_t start = 0;
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const Node* node = nodes[k];
    if (node->op == Op::parallel) {
      segments.push_back({nodes.subspan(start, k - start)});
      segments.push_back({nodes.subspan(k, 1)});
      start = k + 1;
      continue;
    }
    Origin origin{static_cast<int>(segments.size()), recompute_limit + 1};
    for (const Value result : node->results) origins[result] = origin;
    if (node->is_movable()) {
      int cost = info(node->op).cost;
      for (const Value operand : node->operands) cost += origins[operand].cost;
      origin.cost = std::min(cost, origin.cost);
    }
    origins[node] = origin;
  }
  segments.push_back({nodes.subspan(start)});
  return segments;
}

void connect(Kernel& kernel, const Graph& graph, std::vector<Segment>& segments,
             NodeMap<Origin>& origins) {
  NodeMap<int> imported_by(graph, -1);
  for (int number = 0; number < std::ssize(segments); ++number) {
    Segment& segment = segments[static_cast<std::size_t>(number)];
    const auto use = [&](const Values& values) {
      for (const Value value : values) {
        Origin& origin = origins[value];
        if (origin.segment < 0 || origin.segment == number) continue;
        if (std::exchange(imported_by[value], number) != number) segment.imports.push_back(value);
        if (origin.cost <= recompute_limit || origin.buffer >= 0) continue;
        origin.buffer = add_scratch_buffer(kernel, concatenate("passed", kernel.buffers.size()),
                                           value->dtype(), 1);
        segments[static_cast<std::size_t>(origin.segment)].exports.push_back(value);
      }
    };
    walk(Region{.body = {segment.nodes.begin(), segment.nodes.end()}}, [&](const Node& node) {
      use(node.operands);
      for (const Region& region : node.regions) use(region.yields);
    });
    if (&segment == &segments.back()) use(graph.root.yields);
  }
}

}  // namespace

void split_tasks(Kernel& kernel) {
  expect(kernel.tasks.size() == 1, "the frontend makes one task");
  const std::shared_ptr<const Graph> whole = std::exchange(kernel.tasks, {})[0].graph;
  NodeMap<Origin> origins(*whole);
  std::vector<Segment> segments = find_segments(*whole, origins);
  connect(kernel, *whole, segments, origins);
  for (const Segment& segment : segments) {
    const bool is_last = &segment == &segments.back();
    if (segment.nodes.empty() && !is_last) continue;
    Task task{.graph = SegmentCopier(kernel, *whole, origins).build(segment, is_last)};
    if (task.graph->root.body.empty()) continue;
    const Node& last = *task.graph->root.body.back();
    task.parallel = last.op == Op::parallel;
    task.location = last.location;
    if (task.parallel) task.hints = kernel.hints[static_cast<std::size_t>(last.hints())];
    kernel.tasks.push_back(std::move(task));
  }
}

}  // namespace taichi_lite::passes
