// Saves the graph that cell_list.cpp runs, in a folder and for a backend that its arguments name.

#include <taichi_lite/codegen/dsl.h>
#include <taichi_lite/ops/algorithms.h>

#include <string_view>

namespace ti = taichi_lite::dsl;

int main(int /*count*/, char** arguments) {
  const ti::Arch arch = std::string_view(arguments[2]) == "cuda" ? ti::Arch::cuda : ti::Arch::x64;
  const ti::Kernel count("count",
                         [](ti::Builder& k, ti::Buffer<const float> x, ti::Buffer<int> cell,
                            ti::Buffer<int> ids, ti::Buffer<int> starts) {
                           k.parallel_for(starts, [&](ti::Value<int> c) { starts[c] = 0; });
                           k.parallel_for(x, [&](ti::Value<int> i) {
                             cell[i] = ti::cast<int>(x[i]);
                             ids[i] = i;
                             starts[cell[i]] += 1;
                           });
                         });
  const ti::GraphArray starts{"starts", ti::DType::i32};
  ti::Graph build("build");
  build.dispatch(count, {"x", "cell", "ids", "starts"});
  ti::dispatch_prefix_sum(build, arch, starts, starts, ti::Sum::exclusive);
  ti::dispatch_sort(build, arch, {"cell", ti::DType::i32}, {{"ids", ti::DType::i32}});
  ti::Exporter exporter(arch);
  ti::add_graph(exporter, build);
  exporter.save(arguments[1]);
}
