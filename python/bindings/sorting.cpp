#include "sorting.h"

#include <pybind11/stl.h>

#include <deque>
#include <tuple>
#include <vector>

#include "op_calls.h"
#include "taichi_lite/ops/sorting.h"

namespace taichi_lite::python {
namespace {

using ops::Array;

// Before it is staged, which would hide that its elements share memory.
void require_writable(const Operand& operand, std::string_view what) {
  if (operand.is_read_only()) throw py::value_error(concatenate(what, " is read-only"));
  try {
    ops::require_distinct_elements(operand.array(), what);
  } catch (const Error& error) {
    raise(error);
  }
}

void copy_back(Library& library, const Operand& operand, const Array& changed) {
  if (operand.is_staged(library)) library.context.download(changed, operand.array());
}

void sort(Library& library, py::handle keys, const py::list& values) {
  std::deque<Operand> operands;
  std::vector<const Operand*> all;
  const auto add = [&](py::handle object, std::string_view what) {
    all.push_back(&operands.emplace_back(library, object, what));
    require_writable(operands.back(), what);
  };
  add(keys, "keys");
  for (const py::handle each : values) add(each, "values");
  run_in_order(library, all, [&] {
    std::vector<Array> arrays;
    arrays.reserve(operands.size());
    for (const Operand& operand : operands) arrays.push_back(operand.on_device(library));
    ops::sort(library.context, arrays.front(), std::span(arrays).subspan(1));
    for (std::size_t k = arrays.size(); k-- > 0;) copy_back(library, operands[k], arrays[k]);
  });
}

// `op` takes the input and gives a new array, or takes the input and the array to fill.
template <typename Op>
py::object map_array(Library& library, py::handle input, std::string_view what, py::handle out,
                     const Op& op) {
  const Operand source(library, input, what);
  if (out.is_none()) {
    return call(library, {&source}, [&] { return ops::Reduced{op(source.on_device(library))}; });
  }
  std::optional<Operand> other;
  const Operand& target = out.is(input) ? source : other.emplace(library, out, "out");
  require_writable(target, "out");
  return call(library, {&source, &target}, [&]() -> std::optional<ops::Reduced> {
    const Array from = source.on_device(library);
    const Array& given = target.array();
    const Array to = !target.is_staged(library)
                         ? given
                         : library.context.allocate_uncleared(given.dtype, given.extents);
    op(from, to);
    copy_back(library, target, to);
    return std::nullopt;
  });
}

py::object argsort(Library& library, py::handle keys, py::handle out) {
  return map_array(library, keys, "keys", out,
                   [&](const auto&... arrays) { return ops::argsort(library.context, arrays...); });
}

ops::Sum sum_for(bool exclusive) { return exclusive ? ops::Sum::exclusive : ops::Sum::inclusive; }

py::object prefix_sum(Library& library, py::handle input, py::handle out, bool exclusive) {
  return map_array(library, input, "the input", out, [&](const auto&... arrays) {
    return ops::prefix_sum(library.context, arrays..., sum_for(exclusive));
  });
}

// A name, a dtype's code, the shape of an element and a rank.
using Described = std::tuple<std::string, int, std::vector<int>, int>;

dsl::GraphArray graph_array(const Described& described) {
  const auto& [name, code, sizes, rank] = described;
  const Shape element{static_cast<int>(sizes.size()), sizes.empty() ? 1 : sizes[0],
                      sizes.size() < 2 ? 1 : sizes[1]};
  return {name, all_dtypes.at(static_cast<std::size_t>(code)), element, rank};
}

// Gives the outline of the steps, and each of their kernels with whether it `is_wide`.
template <typename AddSteps>
py::tuple steps_for(bool cuda, const AddSteps& add_steps) {
  dsl::Graph graph("steps");
  try {
    add_steps(graph, cuda ? Arch::cuda : Arch::x64);
  } catch (const Error& error) {
    raise(error);
  }
  py::list kernels;
  for (const dsl::DynamicKernel& kernel : graph.kernels()) {
    kernels.append(py::make_tuple(ir::Kernel(kernel.traced()), kernel.is_wide()));
  }
  return py::make_tuple(GraphOutline(graph.outline()), kernels);
}

py::tuple sort_steps(bool cuda, const Described& keys, const std::vector<Described>& values) {
  std::vector<dsl::GraphArray> moved(values.size());
  std::ranges::transform(values, moved.begin(), graph_array);
  return steps_for(cuda, [&](dsl::Graph& graph, Arch arch) {
    dsl::dispatch_sort(graph, arch, graph_array(keys), moved);
  });
}

py::tuple argsort_steps(bool cuda, const Described& keys, const Described& order) {
  return steps_for(cuda, [&](dsl::Graph& graph, Arch arch) {
    dsl::dispatch_argsort(graph, arch, graph_array(keys), graph_array(order));
  });
}

py::tuple prefix_sum_steps(bool cuda, const Described& input, const Described& output,
                           bool exclusive) {
  return steps_for(cuda, [&](dsl::Graph& graph, Arch arch) {
    dsl::dispatch_prefix_sum(graph, arch, graph_array(input), graph_array(output),
                             sum_for(exclusive));
  });
}

}  // namespace

void bind_sorting(py::module_& module) {
  module.def("sort", sort);
  module.def("argsort", argsort);
  module.def("prefix_sum", prefix_sum);
  module.def("sort_steps", sort_steps);
  module.def("argsort_steps", argsort_steps);
  module.def("prefix_sum_steps", prefix_sum_steps);
}

}  // namespace taichi_lite::python
