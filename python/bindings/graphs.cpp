// Makes one specialisation of those that a graph launches, so that it is called as a kernel is.

#include <pybind11/stl.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings.h"
#include "launcher.h"

namespace taichi_lite::python {
namespace {

// The number of a kernel, and those of its arguments.
using Dispatches = std::vector<std::pair<int, std::vector<int>>>;
// The number of the array that each is like, and then its TemporaryLength.
using Temporaries = std::vector<std::tuple<int, std::int64_t, std::int64_t, std::int64_t>>;

GraphOutline make_outline(std::string name, std::vector<std::string> arguments,
                          Dispatches dispatches, const Temporaries& temporaries,
                          std::vector<std::vector<int>> matched) {
  GraphOutline outline{std::move(name), std::move(arguments), {}, {}, std::move(matched)};
  for (const auto& [like, divisor, most, extra] : temporaries) {
    outline.temporaries.push_back({like, {divisor, most, extra}});
  }
  for (auto& [kernel, passed] : dispatches)
    outline.dispatches.push_back({kernel, std::move(passed)});
  return outline;
}

Dispatches dispatches_of(const GraphOutline& outline) {
  Dispatches dispatches;
  for (const auto& [kernel, passed] : outline.dispatches) dispatches.emplace_back(kernel, passed);
  return dispatches;
}

Temporaries temporaries_of(const GraphOutline& outline) {
  Temporaries temporaries;
  for (const auto& [like, length] : outline.temporaries) {
    temporaries.emplace_back(like, length.divisor, length.most, length.extra);
  }
  return temporaries;
}

std::shared_ptr<Specialisation> specialise(
    const GraphOutline& outline, const Runtime& runtime,
    const std::vector<std::shared_ptr<Specialisation>>& parts, int passed) {
  std::vector<GraphKernel> kernels(parts.size());
  std::ranges::transform(parts, kernels.begin(), Specialisation::for_graph);
  return std::make_shared<Specialisation>(
      runtime, std::make_shared<LaunchGraph>(outline, std::move(kernels), runtime.device), passed);
}

// Gives false, and launches nothing, while a tape or the like has to hear of each kernel.
bool launch_unless_watched(Launcher& launcher, const py::object& whole, const py::tuple& objects) {
  if (!interceptor().is_none() || !watchers().empty()) return false;
  launcher.launch({whole, PySequence_Fast_ITEMS(objects.ptr()), objects.size(), nullptr});
  return true;
}

}  // namespace

void bind_graphs(py::module_& module) {
  py::class_<GraphOutline>(module, "GraphOutline")
      .def(py::init(&make_outline))
      .def_readonly("name", &GraphOutline::name)
      .def_readonly("arguments", &GraphOutline::arguments)
      .def_property_readonly("dispatches", dispatches_of)
      .def_property_readonly("temporaries", temporaries_of)
      .def_readonly("matched", &GraphOutline::matched)
      .def("specialise", specialise);
  module.def("launch_unless_watched", launch_unless_watched);
}

}  // namespace taichi_lite::python
