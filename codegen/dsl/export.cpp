#include "taichi_lite/codegen/dsl/export.h"

#include <algorithm>

namespace taichi_lite::dsl {

void add_kernel(Exporter& exporter, const DynamicKernel& kernel, detail::Where where) {
  const auto& parameters = detail::Access::handle(kernel)->parameters;
  const auto has_index = [&](DType index) {
    return std::ranges::any_of(parameters,
                               [&](const auto& type) { return type && type->index == index; });
  };
  aot::KernelSource source{kernel.traced()};
  if (has_index(DType::i64) && !has_index(DType::i32)) source.wide = kernel.traced();
  try {
    exporter.add_kernel(kernel.name(), source);
  } catch (const Error& error) {
    throw detail::placed(error, detail::location_of(where));
  }
}

}  // namespace taichi_lite::dsl
