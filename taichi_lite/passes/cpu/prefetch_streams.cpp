#include "taichi_lite/passes/cpu/prefetch_streams.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t distance_bytes = 2048;
// What fits the nearest cache takes no misses, and is not worth streaming either.
constexpr std::int64_t cached_bytes = 32 << 10;
// A body with more streams, or longer steps, is not the kind that waits on them.
constexpr std::size_t most_streams = 8;
constexpr std::int64_t longest_step_bytes = 512;
constexpr std::size_t longest_body = 400;
// A loop that only reduces its stream runs through it so fast that it needs to ask further ahead.
constexpr std::int64_t reduction_distance_bytes = 4096;
// A vector of such large elements is loaded in a burst, and memory would idle until the next one.
constexpr std::int64_t shortest_burst_bytes = 1024;
constexpr std::int64_t longest_burst_bytes = 8192;

bool may_be_large(const Buffer& buffer) {
  if (buffer.kind != Buffer::Kind::field) return buffer.kind == Buffer::Kind::array;
  const Placement& placement = buffer.components[0].placement;
  return !buffer.column_of && placement.last_offset() - placement.offset > cached_bytes;
}

// How many scalars the offset advances by in each pass of the loop, or 0.
std::int64_t step_of(Value offset, const Loop& loop) {
  analysis::LinearForm form = analysis::linear_form(offset, 32);
  std::int64_t step = 0;
  for (std::size_t k = 0; k < loop.carried().size(); ++k) {
    const Value next = loop.next()[k];
    if (next->op == Op::add && next->left() == loop.carried()[k])
      step += form.take(loop.carried()[k]) * (next->right()->integer().value_or(0) % 1024);
  }
  return step;
}

// In bytes.
struct Stream {
  std::int64_t step;
  std::int64_t distance = distance_bytes;
};

using Steps = std::unordered_map<Value, Stream>;  // of the reads to prefetch for

// Looks at the code that runs once in a pass of the loop at most.
class StreamFinder {
 public:
  StreamFinder(const Kernel& kernel, const Node& loop) : kernel_(kernel), loop_(loop) {}

  Steps run() {
    visit(loop_.body());
    if (size_ > longest_body) return {};
    if (jumps_) return steps_.size() <= most_streams ? steps_ : Steps{};
    if (!reduces_one_stream()) return {};
    steps_.begin()->second.distance = reduction_distance_bytes;
    return steps_;
  }

 private:
  // With a second stream, enough lines are on their way without being asked for. A step of less
  // than a line would ask for each several times.
  [[nodiscard]] bool reduces_one_stream() const {
    return only_reads_ && steps_.size() == 1 && steps_.begin()->second.step >= line_bytes;
  }

  [[nodiscard]] bool any_is_data(const Values& values) const {
    return std::ranges::any_of(values, [&](Value value) { return data_.contains(value); });
  }

  void visit(const Region& region) {
    for (const Node* node : region.body) {
      if (++size_ > longest_body) return;
      only_reads_ = only_reads_ && node->op != Op::loop;
      if (node->op != Op::loop) visit(*node);
    }
  }

  void visit(const Node& node) {
    bool is_data = any_is_data(node.operands);
    if (analysis::is_access(node)) is_data = visit_access(node) || is_data;
    for (const Region& nested : node.regions) {
      for (std::size_t k = 0; node.op == Op::per_lane && k < nested.arguments.size(); ++k) {
        if (data_.contains(PerLane(node).vectors()[k])) data_.insert(nested.arguments[k]);
      }
      visit(nested);
      is_data = is_data || any_is_data(nested.yields);
    }
    if (!is_data) return;
    data_.insert(&node);
    data_.insert(node.results.begin(), node.results.end());
  }

  // Gives whether it reads a stream.
  bool visit_access(const Node& access) {
    const Buffer& buffer = kernel_.buffer(access.buffer());
    const Value offset = PhysicalAccess(access).offset();
    const std::int64_t step = step_of(offset, loop_) * byte_size(buffer.dtype);
    const bool is_stream = access.op == Op::read && step > 0;
    only_reads_ = only_reads_ && (access.op == Op::read || buffer.kind == Buffer::Kind::local);
    // Scattered updates leave the streams behind whatever the size of their target.
    if (!may_be_large(buffer) && access.op != Op::update) return is_stream;
    jumps_ = jumps_ || (step == 0 && access.lane_stride == 0 && data_.contains(offset));
    if (is_stream && !offset->type.varying && step <= longest_step_bytes &&
        streams_.emplace(access.buffer(), offset).second)
      steps_[&access] = {step};
    return is_stream;
  }

  const Kernel& kernel_;
  Loop loop_;
  std::unordered_set<Value> data_;           // the values that follow from what the streams hold
  std::set<std::pair<int, Value>> streams_;  // a buffer and an offset
  Steps steps_;
  std::size_t size_ = 0;
  bool jumps_ = false;
  bool only_reads_ = true;  // apart from accumulators, and with no inner loop
};

// The reads of whole vectors of large elements, such as 4 x 4 matrices.
Steps find_bursts(const Kernel& kernel, const Loop& loop) {
  Steps bursts;
  std::set<std::pair<int, Value>> seen;  // a buffer and an offset
  const auto visit = [&](const auto& self, const Region& region) -> void {
    for (const Node* node : region.body) {
      if (node->op == Op::branch) self(self, Branch(*node).if_true());
      // A few members of a large struct leave most of its lines alone.
      if (node->op != Op::read || 4 * std::ssize(node->results) < node->lane_stride) continue;
      const Buffer& buffer = kernel.buffer(node->buffer());
      const Value offset = PhysicalAccess(*node).offset();
      const std::int64_t step = step_of(offset, loop) * byte_size(buffer.dtype);
      if (node->lane_stride > 1 && step >= shortest_burst_bytes && step <= longest_burst_bytes &&
          may_be_large(buffer) && seen.emplace(node->buffer(), offset).second)
        bursts[node] = {step, std::max(step, distance_bytes)};
    }
  };
  visit(visit, loop.body());
  return bursts.size() <= most_streams ? bursts : Steps{};
}

class Prefetcher : public Rewriter {
 public:
  Prefetcher(const Kernel& kernel, const Graph& graph, const Steps& steps)
      : Rewriter(graph), kernel_(kernel), steps_(steps) {}

 private:
  void rewrite(const Node& node) override {
    if (const auto stream = steps_.find(&node); stream != steps_.end()) {
      const int size = byte_size(kernel_.buffer(node.buffer()).dtype);
      const auto [step, distance] = stream->second;
      for (std::int64_t at = 0; at < step; at += line_bytes) {
        builder().prefetch(
            mapped_address(node),
            {.immediate = node.immediate + ((distance + at) / size), .subject = node.subject});
      }
    }
    copy(node);
  }

  const Kernel& kernel_;
  const Steps& steps_;
};

}  // namespace

void prefetch_streams(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    Steps steps;
    Steps bursts;
    walk(task.graph->root, [&](const Node& node) {
      if (node.op != Op::loop) return;
      steps.merge(StreamFinder(kernel, node).run());
      bursts.merge(find_bursts(kernel, Loop(node)));
    });
    const bool jumps = std::ranges::any_of(
        steps, [](const auto& read) { return read.second.distance == distance_bytes; });
    if (!steps.empty()) {
      task.remarks.push_back(
          {task.location,
           jumps ? "what it reads in order is prefetched, since it also jumps about in memory"
                 : "the one array that it reduces is prefetched, to keep more lines on their way"});
    }
    if (!bursts.empty())
      task.remarks.push_back({task.location, "its large elements are prefetched, a vector ahead"});
    steps.merge(bursts);
    if (steps.empty()) continue;
    task.graph = Prefetcher(kernel, *task.graph, steps).run();
  }
}

}  // namespace taichi_lite::passes
