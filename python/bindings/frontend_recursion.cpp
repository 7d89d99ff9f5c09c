// Gives the Python tracer drafts and recursive calls.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>
#include <utility>

#include "frontend_session.h"

namespace taichi_lite::python {
namespace {

namespace py = pybind11;
using frontend::CallArgument;

// `trace` takes a handle for each argument, and gives the results.
std::vector<Handle> call_recursive(Session& s, std::int64_t identity, std::string name,
                                   const std::vector<Handle>& arguments,
                                   const std::vector<std::pair<int, std::vector<int>>>& results,
                                   const py::function& trace) {
  frontend::RecursiveFunction function{identity, std::move(name)};
  for (const auto& [dtype, sizes] : results)
    function.results.push_back({all_dtypes.at(dtype), shape_of(sizes)});
  function.trace = [&](const std::vector<CallArgument>& parameters) {
    std::vector<Handle> handles;
    handles.reserve(parameters.size());
    for (const CallArgument& parameter : parameters) handles.push_back(s.wrap(parameter));
    return s.read_all(trace(handles));
  };
  std::vector<CallArgument> passed;
  passed.reserve(arguments.size());
  for (const Handle& argument : arguments) passed.push_back(s.open(argument));
  return s.wrap_all(s.recursion().call(function, passed));
}

}  // namespace

void bind_recursion(py::class_<Session>& session) {
  session.def("begin_draft", [](Session& s) { return s.control().begin_draft(); })
      .def("keep_draft", [](Session& s, int draft) { s.control().keep_draft(draft); })
      .def("drop_draft", [](Session& s, int draft) { s.control().end_draft(draft); })
      .def("call_recursive", &call_recursive);
}

}  // namespace taichi_lite::python
