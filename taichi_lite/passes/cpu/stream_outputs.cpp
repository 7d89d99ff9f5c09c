#include "taichi_lite/passes/cpu/stream_outputs.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// More than this would have left a usual last-level cache before the next loop could read it.
constexpr std::int64_t cache_bytes = std::int64_t{32} << 20;
// The ends of a row are written through the cache, which is slow in a line that is also streamed.
constexpr std::int64_t shortest_row_bytes = 1024;
// Each stream holds a write-combining buffer, and a core has about ten.
constexpr std::size_t most_streams = 4;
// A longer body hides the wait for memory anyway.
constexpr int longest_body = 200;

Values find_streams(const Kernel& kernel, const Graph& graph, Variant variant) {
  const Region& body = analysis::parallel_loop(graph).regions[0];
  if (analysis::code_size(body) > longest_body) return {};
  const analysis::Accesses accesses(kernel, body, variant);
  const NodeMap<analysis::Variation> variation = analysis::find_variation(kernel, graph);
  Values streams;
  for (const Node* node : body.body) {
    if (node->op != Op::write || accesses.to(node->buffer()).size() != 1 ||
        accesses.is_aliased(node->buffer())) {
      continue;
    }
    const analysis::Variation dense{.stride = std::ssize(PhysicalAccess(*node).data())};
    if (variation[PhysicalAccess(*node).offset()] == dense) streams.push_back(node);
  }
  return streams.size() <= most_streams ? streams : Values{};
}

class Streamer : public Rewriter {
 public:
  Streamer(const Graph& graph, Values streams) : Rewriter(graph), streams_(std::move(streams)) {}

 private:
  void rewrite(const Node& node) override {
    GraphBuilder& b = builder();
    if (node.op == Op::parallel) {
      iterations_ = b.integer(DType::i64, 1);
      for (const Bounds axis : mapped_bounds(node)) {
        row_ = axis_extent(b, axis);
        iterations_ = b.binary(Op::mul, iterations_, row_);
      }
    }
    if (std::ranges::count(streams_, &node) == 0) {
      copy(node);
      return;
    }
    const PhysicalAccess access(node);
    const std::int64_t bytes = std::ssize(access.data()) * byte_size(access.value()->dtype());
    const auto fills = [&](Value count, std::int64_t wanted) {
      return b.binary(Op::less_equal, b.integer(DType::i64, wanted / bytes), count);
    };
    const auto write = [&](bool streaming) {
      Attributes attributes = node;
      attributes.streaming = streaming;
      const Address address = mapped_address(node);
      b.write(address, mapped(access.mask()), attributes, mapped(access.data()));
      return Values{};
    };
    b.branch(
        b.binary(Op::bit_and, fills(iterations_, cache_bytes), fills(row_, shortest_row_bytes)),
        [&] { return write(true); }, [&] { return write(false); });
  }

  Values streams_;
  Value iterations_ = nullptr;
  Value row_ = nullptr;
};

}  // namespace

void stream_outputs(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (task.lanes == 1 || analysis::lane_loop(analysis::parallel_loop(*task.graph)) != nullptr)
      continue;
    Values streams = find_streams(kernel, *task.graph, variant);
    if (!streams.empty()) task.graph = Streamer(*task.graph, std::move(streams)).run();
  }
}

}  // namespace taichi_lite::passes
