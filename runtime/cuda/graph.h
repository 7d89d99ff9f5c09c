// A row of launches as one CUDA graph, which the host starts with a single call.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/runtime/cuda/loaded_kernel.h"
#include "taichi_lite/runtime/launch_seeds.h"

namespace taichi_lite::cuda {

// The context must be current to make or use one, and one thread uses it at a time.
class Graph {
 public:
  struct Launch {
    LoadedKernel* kernel = nullptr;
    std::span<const Slot> arguments;
  };

  // Not if the host has a part in its launches: reading messages, giving a sparse tree room, or
  // uploading arguments. Results do not count, since a graph drops them.
  static bool can_hold(const LoadedKernel& kernel);

  // It runs nothing yet. Null if the driver has too little memory for it.
  static std::unique_ptr<Graph> record(const Context& context, std::span<const Launch> launches);

  explicit Graph(const Context& context) : context_(context) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // The kernels are those that were recorded, and the arguments may be new. It waits for nothing.
  void launch(std::span<const Launch> launches, LaunchSeeds& seeds,
              const std::function<void()>& make_way);

 private:
  Status add(const Launch& launch, NodeHandle& last);

  const Context& context_;
  GraphHandle graph_ = nullptr;  // kept because its nodes name those of the instance
  InstanceHandle instance_ = nullptr;
  std::vector<NodeHandle> tasks_;
  std::vector<Slot> arguments_;   // of each launch in turn, as the instance has them
  bool is_half_updated_ = false;  // so that `arguments_` is not to be trusted
};

}  // namespace taichi_lite::cuda
