// A list of launches that is called as one kernel. Its caller binds, checks and stages the
// arguments once, for the graph's own signature, and each launch takes its slots from those.
#pragma once

#include <functional>
#include <memory_resource>
#include <mutex>
#include <span>
#include <vector>

#include "taichi_lite/runtime/argument_binder.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/graph_arrays.h"
#include "taichi_lite/runtime/replayer.h"

namespace taichi_lite {

// A kernel with the fields that it uses.
struct GraphKernel {
  // Gives the code that is right for these slots, which it may have to compile or load.
  using CodeFinder = std::function<Executable&(std::span<const Slot>)>;

  const Signature* signature = nullptr;  // `code_for` keeps it alive
  BoundMemory memory;
  CodeFinder code_for;
};

// Any thread may launch it.
class LaunchGraph final : public Executable {
 public:
  // Throws as `signature_of` does. The device holds the temporaries.
  LaunchGraph(const GraphOutline& outline, std::vector<GraphKernel> kernels,
              std::shared_ptr<Device> device);

  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] std::span<const GraphKernel> kernels() const { return kernels_; }
  // Throws, as a run does, if arrays that have to match do not.
  void check(std::span<const Slot> arguments) const;

  void launch(std::span<const Slot> arguments, std::span<Slot> results) override;

 private:
  friend class GraphRun;

  std::vector<GraphKernel> kernels_;
  Signature signature_;
  GraphArrays arrays_;
  std::shared_ptr<Device> device_;
  // A graph mostly repeats a few steps, and a run binds each of them only once.
  std::vector<Dispatch> steps_;
  std::vector<std::size_t> order_;  // indexes `steps_`
  std::size_t slot_count_ = 0;      // of all the steps
  std::size_t most_results_ = 0;
  // The first run asks its code for one, and there may be none.
  mutable std::once_flag has_asked_;
  mutable std::unique_ptr<Replayer> replayer_;
};

// The launches of a graph for one set of arguments. Making it finds the code of every kernel, so
// one that cannot serve these arguments fails before any has run.
class GraphRun final : public Executable {
 public:
  GraphRun(const LaunchGraph& graph, std::span<const Slot> arguments,
           std::pmr::memory_resource* memory);

  // It has its arguments already, and drops the kernels' results. A launch that throws is the last.
  void launch(std::span<const Slot> arguments, std::span<Slot> results) override;

 private:
  const LaunchGraph& graph_;
  GraphArrays::Memory temporaries_;
  std::pmr::vector<Slot> slots_;
  std::pmr::vector<Slot> results_;
  std::pmr::vector<BoundLaunch> steps_;
};

}  // namespace taichi_lite
