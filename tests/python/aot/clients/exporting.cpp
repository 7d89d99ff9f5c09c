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
  ti::Exporter exporter(ti::Arch::x64);
  ti::add_kernel(exporter, histogram);
  exporter.save(arguments[1]);
}
