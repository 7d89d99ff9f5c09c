// Builds cell lists with a saved graph, and checks them against the standard library's sort. It
// links only the runtime.

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "cells/module.h"

using Integers = std::vector<std::int32_t>;

static bool is_right(taichi_lite::aot::Module& module, std::size_t particles, std::size_t cells) {
  std::mt19937 random(1);
  std::vector<float> x(particles);
  Integers unsorted(particles);
  for (std::size_t i = 0; i < particles; ++i) {
    unsorted[i] = static_cast<std::int32_t>(random() % cells);
    x[i] = static_cast<float>(unsorted[i]) + 0.5F;
  }
  Integers cell(particles), ids(particles), starts(cells + 1, -1);
  taichi_lite::modules::cells::Kernels(module).build(x, cell, ids, starts);

  Integers order(particles), bounds(cells + 1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int32_t id) { return unsorted[id]; });
  std::ranges::sort(unsorted);
  for (std::int32_t c = 0; std::int32_t& bound : bounds) {
    bound = static_cast<std::int32_t>(std::ranges::lower_bound(unsorted, c++) - unsorted.begin());
  }
  return ids == order && cell == unsorted && starts == bounds;
}

int main(int /*count*/, char** arguments) {
  auto module = taichi_lite::aot::Module::load(arguments[1]);
  const std::size_t most = std::stoul(arguments[2]);
  for (const std::size_t particles : {std::size_t{0}, std::size_t{7}, most, most}) {
    std::cout << (is_right(module, particles, (particles / 2) + 1) ? "right\n" : "wrong\n");
  }
  try {
    const std::vector<float> x(3);
    Integers cell(3), ids(4), starts(2);
    module.graph("build").run({{"x", x}, {"cell", cell}, {"ids", ids}, {"starts", starts}});
  } catch (const taichi_lite::Error& error) {
    std::cout << error.what() << '\n';
  }
}
