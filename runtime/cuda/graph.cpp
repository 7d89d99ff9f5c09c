#include "taichi_lite/runtime/cuda/graph.h"

#include <algorithm>
#include <utility>

namespace taichi_lite::cuda {
namespace {

std::span<const Slot> arguments_of(const Graph::Launch& launch) {
  return launch.arguments.first(static_cast<std::size_t>(launch.kernel->signature.argument_slots));
}

}  // namespace

bool Graph::can_hold(const LoadedKernel& kernel) {
  return kernel.signature.messages.empty() && !kernel.arguments &&
         std::ranges::none_of(kernel.signature.trees, &TreeUse::claims_blocks);
}

std::unique_ptr<Graph> Graph::record(const Context& context, std::span<const Launch> launches) {
  const Driver& driver = context.driver();
  auto graph = std::make_unique<Graph>(context);
  Status status = driver.create_graph(&graph->graph_, 0);
  NodeHandle last = nullptr;
  for (const Launch& launch : launches) {
    if (status == Status::success) status = graph->add(launch, last);
  }
  if (status == Status::success) {
    status = driver.instantiate_graph(&graph->instance_, graph->graph_, 0);
  }
  if (status == Status::out_of_memory) return nullptr;
  driver.check(status, "make a CUDA graph");
  return graph;
}

// The driver frees an instance that is still queued once it has run.
Graph::~Graph() {
  context_.clean_up([&] {
    if (instance_ != nullptr) context_.driver().destroy_instance(instance_);
    if (graph_ != nullptr) context_.driver().destroy_graph(graph_);
  });
}

// Each node depends on the one before, as work on one stream does.
Status Graph::add(const Launch& launch, NodeHandle& last) {
  const Driver& driver = context_.driver();
  LoadedKernel& kernel = *launch.kernel;
  const auto append = [&](auto* add_node, const auto& node, auto... more) {
    NodeHandle before = last;
    const bool is_first = before == nullptr;
    return add_node(&last, graph_, is_first ? nullptr : &before, is_first ? 0 : 1, &node, more...);
  };
  if (kernel.scratch) {
    const FillNode zeros{.address = kernel.header.scratch,
                         .width = static_cast<std::size_t>(kernel.scratch->bytes())};
    const Status status = append(driver.add_fill_node, zeros, context_.handle());
    if (status != Status::success) return status;
  }
  const std::span<const Slot> arguments = arguments_of(launch);
  TaskParameter parameter(kernel.signature, kernel.header, arguments);
  for (std::size_t task = 0; task < kernel.module.task_count(); ++task) {
    const Status status =
        append(driver.add_kernel_node,
               kernel.module.describe_task(task, kernel.signature, arguments, parameter));
    if (status != Status::success) return status;
    tasks_.push_back(last);
  }
  for (const Slot slot : arguments) arguments_.push_back(slot);
  return Status::success;
}

// An update reaches only later launches of the instance, so earlier ones may still be queued.
void Graph::launch(std::span<const Launch> launches, LaunchSeeds& seeds,
                   const std::function<void()>& make_way) {
  const Driver& driver = context_.driver();
  const bool updates_all = std::exchange(is_half_updated_, true);
  const NodeHandle* nodes = tasks_.data();
  Slot* held = arguments_.data();
  for (const Launch& launch : launches) {
    LoadedKernel& kernel = *launch.kernel;
    const Signature& signature = kernel.signature;
    const std::span<const Slot> arguments = arguments_of(launch);
    if (updates_all || signature.uses_random ||
        !std::equal(arguments.begin(), arguments.end(), held)) {
      LaunchHeader header = kernel.header;
      if (signature.uses_random) header.seed = seeds.next();
      TaskParameter parameter(signature, header, arguments);
      for (std::size_t task = 0; task < kernel.module.task_count(); ++task) {
        const KernelNode node = kernel.module.describe_task(task, signature, arguments, parameter);
        driver.check(driver.update_kernel_node(instance_, nodes[task], &node),
                     "update a CUDA graph");
      }
      std::ranges::copy(arguments, held);
    }
    nodes += kernel.module.task_count();
    held += arguments.size();
  }
  is_half_updated_ = false;
  driver.check(
      with_second_try([&] { return driver.launch_graph(instance_, legacy_stream); }, make_way),
      "launch a CUDA graph");
}

}  // namespace taichi_lite::cuda
