// Sparse trees on the CPU, and threads that contend for them.
#pragma once

#include <functional>
#include <initializer_list>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::sparse {

using Axes = std::vector<Layout::Axis>;

inline SparseLayout describe(const Layout& layout) {
  SparseLayout described;
  described.extend(layout);
  return described;
}

inline std::shared_ptr<Tree> tree_on_cpu(const Layout& layout, int threads = 1) {
  return Tree::create(cpu::CpuDevice::create({.max_threads = threads}), describe(layout));
}

// A field with one component for each leaf.
inline FieldView view_of(const std::shared_ptr<Tree>& tree, std::shared_ptr<Device> device,
                         const Layout& layout, std::initializer_list<Layout::NodeId> leaves) {
  const Layout::NodeId first = *leaves.begin();
  const int count = static_cast<int>(leaves.size());
  FieldView view{std::move(device), layout.at(first).dtype,
                 count == 1 ? Shape{} : Shape::vector(count), layout.extents(first)};
  view.origin.resize(view.extents.size());
  for (const Layout::NodeId leaf : leaves) {
    const int column = tree->layout().column_of_leaf(leaf);
    view.components.push_back(
        {tree->shared_column(column), tree->layout().placement_of_leaf(leaf)});
    view.sparse.push_back({tree, column});
  }
  return view;
}

// Starts all the threads at the same moment, and waits for them.
inline void on_threads(int count, const std::function<void(int thread)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

}  // namespace taichi_lite::sparse
