#include "taichi_lite/codegen/x64/compile_units.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace taichi_lite::codegen::x64 {
namespace {

// Each unit costs a thread, a page of code and a few megabytes of LLVM's tables.
constexpr std::size_t most_units = 8;
constexpr std::size_t fewest_nodes_in_unit = 50;
// A function takes as long to compile as this many nodes, even if it is empty.
constexpr std::size_t nodes_for_a_function = 20;

}  // namespace

CompileUnit whole_kernel(const ir::Kernel& lowered) {
  CompileUnit unit{.tasks = std::vector<std::size_t>(lowered.tasks.size()), .has_entry = true};
  std::iota(unit.tasks.begin(), unit.tasks.end(), 0);
  return unit;
}

std::vector<CompileUnit> divide_into_units(const ir::Kernel& lowered, int threads) {
  const auto size_of = [&](std::size_t task) {
    return nodes_for_a_function + lowered.tasks[task].graph->nodes.size();
  };
  std::vector<std::size_t> tasks = whole_kernel(lowered).tasks;
  std::ranges::stable_sort(tasks, std::greater(), size_of);

  const std::size_t entry_size = nodes_for_a_function * tasks.size();
  std::size_t total = entry_size;
  for (const std::size_t task : tasks) total += size_of(task);
  std::vector<CompileUnit> units(std::clamp<std::size_t>(
      total / fewest_nodes_in_unit, 1, std::min(static_cast<std::size_t>(threads), most_units)));
  std::vector<std::size_t> sizes(units.size());
  units.back().has_entry = true;
  sizes.back() = entry_size;
  for (const std::size_t task : tasks) {
    const auto smallest = static_cast<std::size_t>(std::ranges::min_element(sizes) - sizes.begin());
    units[smallest].tasks.push_back(task);
    sizes[smallest] += size_of(task);
  }
  std::erase_if(units,
                [](const CompileUnit& unit) { return unit.tasks.empty() && !unit.has_entry; });
  for (CompileUnit& unit : units) std::ranges::sort(unit.tasks);
  return units;
}

}  // namespace taichi_lite::codegen::x64
