// Saves a module from the C++ kernel language, for Python to load.

#include <taichi_lite/codegen/dsl.h>

namespace ti = taichi_lite::dsl;

int main(int /*count*/, char** arguments) {
  const ti::Kernel histogram(
      "histogram", [](ti::Builder& k, ti::Buffer<const float> samples, ti::Buffer<int> bins) {
        k.parallel_for(samples, [&](ti::Value<int> i) {
          ti::scatter(bins, ti::cast<int>(samples[i] * bins.size()), 1, ti::Reduction::add);
        });
        return samples.size();
      });
  // The example of docs/cpp.md.
  const ti::Jit jit(ti::Arch::x64);
  const ti::Tree tree(jit.device());
  const auto blocks = tree.pointer({128, 128});
  const auto mass = blocks.dense({8, 8}).place<float>("mass", {-512, -512});
  const ti::Kernel deposit(
      "deposit", [&](ti::Builder& k, ti::Buffer<const ti::Vector<int, 2>> cells) {
        const auto grid = k.buffer(mass);
        k.deactivate_all(blocks);
        k.parallel_for(cells, [&](ti::Value<int> p) { grid[cells[p]] += 1; });
        auto visited = k.variable(0);
        k.parallel_for(grid, [&](ti::Value<int>, ti::Value<int>) { visited += 1; });
        return visited;
      });
  const std::vector<ti::Vector<int, 2>> cells = {{-300, 7}, {-300, 7}, {400, 0}};
  if (jit.compile(deposit)(cells) != 128 || mass.read({-300, 7}) != 2) return 1;

  ti::Exporter exporter(ti::Arch::x64);
  ti::add_kernel(exporter, histogram);
  ti::add_kernel(exporter, deposit);
  ti::add_field(exporter, mass);
  exporter.save(arguments[1]);
}
