#include "taichi_lite/passes/simt/find_cooperation.h"

#include <algorithm>
#include <array>
#include <set>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// As in Taichi, whose programs may count on it.
constexpr int default_threads = 128;

class OneThread : public Rewriter {
 public:
  OneThread(const Graph& graph, int hints) : Rewriter(graph), hints_(hints) {}

 private:
  void rewrite_body(const Region& region) override {
    if (&region != &source().root) return Rewriter::rewrite_body(region);
    GraphBuilder& b = builder();
    b.open_region();
    b.add_region_argument(Type::of(DType::i32));
    Rewriter::rewrite_body(region);
    const std::array once = {Bounds{b.integer(DType::i32, 0), b.integer(DType::i32, 1)}};
    b.parallel(once, b.close_region(), {.subject = Subject::hints(hints_)});
  }

  int hints_;
};

// As in Taichi, a block is no larger than the innermost node of a nested layout.
int count_block(const Kernel& kernel, const Task& task) {
  const int wanted = task.hints.block_size > 0 ? task.hints.block_size : default_threads;
  const auto levels = analysis::cell_order(kernel, analysis::parallel_loop(*task.graph));
  if (levels.empty()) return wanted;
  // The levels of one node are in the order of their axes.
  std::int64_t cells = levels.back().extent;
  for (std::size_t k = levels.size() - 1; k > 0 && levels[k - 1].axis < levels[k].axis; --k)
    cells *= levels[k - 1].extent;
  return static_cast<int>(std::min<std::int64_t>(wanted, cells));
}

void check_loop(const Kernel& kernel, const Task& task) {
  const SourceLocation& place = kernel.locations[static_cast<std::size_t>(task.location)];
  if (task.threads_per_block > largest_block_size) {
    throw Error(ErrorKind::limit,
                concatenate("a loop that uses ti.simt has a block_dim of at most ",
                            largest_block_size, ", not ", task.threads_per_block),
                place);
  }
  if (kernel.sparse_domain(analysis::parallel_loop(*task.graph))) {
    throw Error(ErrorKind::syntax,
                "a loop over a sparse field cannot use ti.simt or ti.global_thread_idx, since its "
                "cells have no fixed order; loop over a range instead",
                place);
  }
  std::int64_t bytes = 0;
  for (const int buffer : analysis::shared_buffers(kernel, task.graph->root))
    bytes += scalar_count(kernel.buffer(buffer)) * byte_size(kernel.buffer(buffer).dtype);
  if (bytes > shared_bytes_limit) {
    throw Error(ErrorKind::limit,
                concatenate("the shared arrays of a block take at most ", shared_bytes_limit,
                            " bytes, not ", bytes),
                place);
  }
}

}  // namespace

void find_cooperation(Kernel& kernel) {
  std::set<int> taken;  // the shared buffers of earlier tasks
  for (Task& task : kernel.tasks) {
    bool cooperates = false;
    walk(task.graph->root, [&](const Node& node) {
      if (!is_cooperation(kernel, node)) return;
      cooperates = true;
      if (!analysis::is_access(node) || !taken.contains(node.buffer())) return;
      throw Error(ErrorKind::syntax,
                  "a shared array lasts only as long as its block, but earlier code outside this "
                  "parallel loop uses it too; make it inside the loop, or use a field",
                  kernel.locations[static_cast<std::size_t>(node.location)]);
    });
    if (!cooperates) continue;
    taken.merge(analysis::shared_buffers(kernel, task.graph->root));
    if (!task.parallel) {
      task.hints = kernel.hints.emplace_back(LoopHints{.block_size = 1});
      task.graph = OneThread(*task.graph, static_cast<int>(kernel.hints.size()) - 1).run();
      task.parallel = true;
    }
    task.threads_per_block = count_block(kernel, task);
    check_loop(kernel, task);
  }
}

}  // namespace taichi_lite::passes
