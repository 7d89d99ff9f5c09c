#include "taichi_lite/codegen/dsl/export.h"

namespace taichi_lite::dsl {
namespace {

aot::KernelSource source_of(const DynamicKernel& kernel) {
  const detail::Definition& definition = *detail::Access::handle(kernel);
  aot::KernelSource source{
      .traced = kernel.traced(), .memory = definition.memory, .device = definition.device};
  if (kernel.is_wide()) source.wide = kernel.traced();
  return source;
}

}  // namespace

void add_kernel(Exporter& exporter, const DynamicKernel& kernel, detail::Where where) {
  try {
    exporter.add_kernel(kernel.name(), source_of(kernel));
  } catch (const Error& error) {
    throw detail::placed(error, detail::location_of(where));
  }
}

void add_graph(Exporter& exporter, const Graph& graph, detail::Where where) {
  std::vector<aot::KernelSource> sources;
  sources.reserve(graph.kernels().size());
  for (const DynamicKernel& kernel : graph.kernels()) sources.push_back(source_of(kernel));
  try {
    exporter.add_graph(graph.outline(), sources);
  } catch (const Error& error) {
    throw detail::placed(error, detail::location_of(where));
  }
}

void detail::add_field(Exporter& exporter, const FieldHandle& field, Where where) {
  try {
    exporter.add_field(field.placed.name, field.view(where));
  } catch (const Error& error) {
    throw placed(error, location_of(where));
  }
}

}  // namespace taichi_lite::dsl
