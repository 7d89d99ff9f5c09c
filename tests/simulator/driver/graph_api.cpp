// Graphs of launches and fills.
#include <numeric>

#include "driver/commands.h"

namespace simulator {
namespace {

constexpr int first_version_with_flags = 11040;
constexpr int first_version_with_new_nodes = 12000;

std::size_t position_of(Graph& graph, const Node* node) {
  return std::distance(graph.nodes.begin(), find_handle(graph.nodes, node));
}

Node* add_node(Graph& graph, Node node, Node* const* dependencies, std::size_t count) {
  for (std::size_t k = 0; k < count; ++k) {
    node.dependencies.push_back(position_of(graph, (&required(dependencies))[k]));
  }
  return &graph.nodes.emplace_back(std::move(node));
}

// Later nodes run first, as far as their dependencies let them, so that a missing one shows.
std::vector<std::size_t> running_order(const std::vector<Node>& nodes) {
  std::vector<std::size_t> order;
  std::vector<bool> is_placed(nodes.size());
  std::vector<std::size_t> wanted(nodes.size());
  std::iota(wanted.begin(), wanted.end(), 0);
  while (!wanted.empty()) {
    const std::size_t node = wanted.back();
    const std::vector<std::size_t>& before = nodes[node].dependencies;
    const auto open = std::ranges::find_if(before, [&](std::size_t k) { return !is_placed[k]; });
    if (open != before.end()) {
      wanted.push_back(*open);
      continue;
    }
    wanted.pop_back();
    if (!is_placed[node]) order.push_back(node);
    is_placed[node] = true;
  }
  return order;
}

}  // namespace

CUDA_ENTRY cuGraphCreate(Graph** graph, unsigned flags) {
  return with_context([&](Context& context) {
    if (flags != 0) fail(Status::invalid_value, "the flags must be zero");
    required(graph) = &context.graphs.emplace_back(Graph{.number = ++context.graphs_made});
  });
}

CUDA_ENTRY cuGraphDestroy(Graph* graph) {
  return with_context(
      [&](Context& context) { context.graphs.erase(find_handle(context.graphs, graph)); });
}

CUDA_ENTRY cuGraphAddKernelNode_v2(Node** node, Graph* graph, Node* const* dependencies,
                                   std::size_t count, const LaunchRequest* request) {
  return with_context([&](Context& context) {
    require_driver_version(first_version_with_new_nodes);
    required(node) =
        add_node(*find_handle(context.graphs, graph),
                 {true, prepare_launch(context, required(request))}, dependencies, count);
  });
}

CUDA_ENTRY cuGraphAddMemsetNode(Node** node, Graph* graph, Node* const* dependencies,
                                std::size_t count, const FillRequest* request, Context* owner) {
  return with_context([&](Context& context) {
    if (owner != &context) fail(Status::invalid_context, "only the current context is simulated");
    if (required(request).width == 0 || request->height == 0) {
      fail(Status::invalid_value, "the node would fill nothing");
    }
    required(node) = add_node(*find_handle(context.graphs, graph),
                              {false, prepare_fill(context, *request)}, dependencies, count);
  });
}

CUDA_ENTRY cuGraphInstantiateWithFlags(GraphInstance** instance, Graph* graph,
                                       unsigned long long flags) {
  return with_context([&](Context& context) {
    require_driver_version(first_version_with_flags);
    if (flags != 0) fail(Status::invalid_value, "no flag is simulated");
    const std::list<Node>& nodes = find_handle(context.graphs, graph)->nodes;
    required(instance) =
        &context.instances.emplace_back(GraphInstance{graph->number, {nodes.begin(), nodes.end()}});
  });
}

// Launches that are queued still run.
CUDA_ENTRY cuGraphExecDestroy(GraphInstance* instance) {
  return with_context(
      [&](Context& context) { context.instances.erase(find_handle(context.instances, instance)); });
}

// The node is one of the graph that the instance was made from, which must still exist.
CUDA_ENTRY cuGraphExecKernelNodeSetParams_v2(GraphInstance* instance, Node* node,
                                             const LaunchRequest* request) {
  return with_context([&](Context& context) {
    require_driver_version(first_version_with_new_nodes);
    const auto graph = std::ranges::find(
        context.graphs, find_handle(context.instances, instance)->graph, &Graph::number);
    if (graph == context.graphs.end()) fail(Status::invalid_value, "the graph is destroyed");
    const std::size_t position = position_of(*graph, node);
    if (position >= instance->nodes.size() || !node->is_kernel) {
      fail(Status::invalid_value, "the instance has no such kernel node");
    }
    instance->nodes[position].command = prepare_launch(context, required(request));
  });
}

// It runs the nodes as they are now, whatever updates follow.
CUDA_ENTRY cuGraphLaunch(GraphInstance* instance, Stream* stream) {
  return with_context([&](Context& context) {
    const std::vector<Node>& nodes = find_handle(context.instances, instance)->nodes;
    std::vector<std::function<void()>> work;
    std::uint64_t local_bytes = 0;
    for (const std::size_t position : running_order(nodes)) {
      work.push_back(nodes[position].command.run);
      local_bytes = std::max(local_bytes, nodes[position].command.local_bytes);
    }
    const auto run = [work = std::move(work)] {
      for (const std::function<void()>& each : work) each();
    };
    submit(context, stream, {run, local_bytes});
  });
}

}  // namespace simulator
