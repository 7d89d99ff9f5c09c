// Saves C++ kernels and their fields in a module, which runs without the compiler.
#pragma once

#include "taichi_lite/codegen/aot/exporter.h"
#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/dsl/kernel.h"

namespace taichi_lite::dsl {

using aot::Exporter;

// Adds the kernel under its own name. The module takes a column-major buffer as its transpose.
void add_kernel(Exporter& exporter, const DynamicKernel& kernel,
                detail::Where where = detail::Where::current());

// Adds the graph under its own name, with kernels of its own.
void add_graph(Exporter& exporter, const Graph& graph,
               detail::Where where = detail::Where::current());

namespace detail {
void add_field(Exporter& exporter, const FieldHandle& field, Where where);
}

// Lets the host of the module reach the field, by its own name.
template <typename T, int Rank, typename Index>
void add_field(Exporter& exporter, const Field<T, Rank, Index>& field,
               detail::Where where = detail::Where::current()) {
  detail::add_field(exporter, detail::Access::handle(field), where);
}

}  // namespace taichi_lite::dsl
