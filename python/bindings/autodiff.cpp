#include "autodiff.h"

#include <pybind11/stl.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend_session.h"
#include "taichi_lite/passes/autodiff/companions.h"
#include "taichi_lite/passes/autodiff/expose_scalars.h"
#include "taichi_lite/passes/autodiff/forward_mode.h"
#include "taichi_lite/passes/autodiff/recording.h"
#include "taichi_lite/passes/autodiff/reverse_mode.h"
#include "taichi_lite/passes/autodiff/validate.h"

namespace taichi_lite::python {
namespace {

namespace autodiff = passes::autodiff;

// A copy of a traced kernel whose buffers are being given twins in one role.
struct Derivation {
  ir::Kernel kernel;
  std::string role;
  autodiff::Twins twins = {};
};

void add_field_twin(Derivation& self, int buffer, py::handle parts) {
  std::vector<ir::Buffer::Component> components;
  for (const py::handle each : parts) components.push_back(component_of(each));
  self.twins[buffer] =
      autodiff::add_field_twin(self.kernel, buffer, self.role, std::move(components));
}

// Gives the twin's parameter.
int add_array_twin(Derivation& self, int buffer) {
  self.twins[buffer] = autodiff::add_array_twin(self.kernel, buffer, self.role);
  return self.kernel.buffer(self.twins[buffer]).parameter;
}

void bind_stored_factors(py::module_& module) {
  module.def("follow_factors", autodiff::follow_factors);
  module.def("add_companions",
             [](ir::Kernel kernel, const autodiff::Holdings& holdings, bool is_forward) {
               using enum passes::Differentiation;
               std::vector<int> added =
                   autodiff::add_companions(kernel, holdings, is_forward ? forward : reverse);
               return std::pair(std::move(kernel), std::move(added));
             });
  module.attr("HOLDS_VALUES") = autodiff::holds_values;
  module.attr("HOLDS_VECTORS") = autodiff::holds_vectors;
  module.attr("UNFOLLOWED") = autodiff::unfollowed;
  module.attr("COMPANION_WIDTH") = autodiff::companion_width;
}

}  // namespace

void bind_autodiff(py::module_& module) {
  py::class_<Derivation>(module, "Derivation")
      .def(py::init<ir::Kernel, std::string>())
      .def("add_memory",
           [](Derivation& self, std::int64_t bytes) {
             return autodiff::add_memory_parameter(self.kernel, bytes);
           })
      .def("add_field_twin", add_field_twin)
      .def("add_array_twin", add_array_twin)
      .def("set_twin", [](Derivation& self, int buffer, int twin) { self.twins[buffer] = twin; })
      .def("reverse_mode",
           [](const Derivation& self) { return autodiff::reverse_mode(self.kernel, self.twins); })
      .def("record",
           [](const Derivation& self, bool aliased, std::set<int> unstable) {
             return autodiff::record(self.kernel, self.twins, {.aliased = aliased},
                                     std::move(unstable));
           })
      .def("backward_kernel",
           [](const Derivation& self, const autodiff::Recording& recording,
              const std::set<int>& left_out) {
             autodiff::Twins twins = self.twins;
             for (const int buffer : left_out) twins.erase(buffer);
             return autodiff::backward_kernel(recording, twins);
           })
      .def("forward_mode",
           [](const Derivation& self) { return autodiff::forward_mode(self.kernel, self.twins); })
      .def("validate", [](const Derivation& self, const std::set<int>& differentiated) {
        return autodiff::validate(self.kernel, self.twins, differentiated);
      });
  module.def("expose_scalars", [](ir::Kernel kernel, const std::vector<int>& parameters) {
    const int buffer = autodiff::expose_scalars(kernel, parameters);
    return std::pair(std::move(kernel), buffer);
  });
  bind_stored_factors(module);
  bind_tape(module);
}

}  // namespace taichi_lite::python
