#include "taichi_lite/passes/simt/hide_cooperation.h"

#include <utility>
#include <vector>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

void hide_cooperation(ir::Kernel& kernel, const std::function<void(ir::Kernel&)>& pass) {
  std::vector<ir::Task> hidden;
  for (ir::Task& task : kernel.tasks) {
    if (task.threads_per_block == 0) continue;
    ir::Task empty{.graph = ir::GraphBuilder().finish(), .threads_per_block = 1};
    hidden.push_back(std::exchange(task, std::move(empty)));
  }
  pass(kernel);
  auto next = hidden.begin();
  for (ir::Task& task : kernel.tasks) {
    if (task.threads_per_block > 0) task = std::move(*next++);
  }
  expect(next == hidden.end(), "a pass keeps the serial tasks");
}

}  // namespace taichi_lite::passes
