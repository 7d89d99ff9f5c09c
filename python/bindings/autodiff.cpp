#include "autodiff.h"

#include <pybind11/stl.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend_session.h"
#include "taichi_lite/passes/autodiff/forward_mode.h"
#include "taichi_lite/passes/autodiff/prepare/expose_scalars.h"
#include "taichi_lite/passes/autodiff/reverse/reverse_mode.h"
#include "taichi_lite/passes/autodiff/reverse/validate.h"
#include "taichi_lite/passes/autodiff/spectra/companions.h"
#include "taichi_lite/passes/autodiff/tape/recording.h"
#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::python {
namespace {

namespace autodiff = passes::autodiff;

// A copy of a traced kernel whose buffers are being given shadows in one role.
struct Derivation {
  ir::Kernel kernel;
  std::string role;
  autodiff::Shadows shadows = {};
};

void add_field_shadow(Derivation& self, int buffer, py::handle parts,
                      const std::vector<NodePair>& nodes) {
  std::vector<ir::Buffer::Component> components;
  for (const py::handle each : parts) components.push_back(component_of(each));
  std::vector<ir::TreeNode> holders;
  holders.reserve(nodes.size());
  for (const NodePair& node : nodes) holders.push_back(tree_node_of(node));
  self.shadows[buffer] = autodiff::add_field_shadow(self.kernel, buffer, self.role,
                                                    std::move(components), std::move(holders));
}

// Gives the shadow's parameter.
int add_array_shadow(Derivation& self, int buffer) {
  self.shadows[buffer] = autodiff::add_array_shadow(self.kernel, buffer, self.role);
  return self.kernel.buffer(self.shadows[buffer]).parameter;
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
      // Gives the parameter of its handle.
      .def("add_tree",
           [](Derivation& self, const sparse::Tree& tree) {
             return self.kernel.tree(autodiff::add_tree(self.kernel, tree.shared_layout()))
                 .parameter;
           })
      .def("add_field_shadow", add_field_shadow)
      .def("add_array_shadow", add_array_shadow)
      .def("set_shadow",
           [](Derivation& self, int buffer, int shadow) { self.shadows[buffer] = shadow; })
      .def("reverse_mode",
           [](const Derivation& self) { return autodiff::reverse_mode(self.kernel, self.shadows); })
      .def("record",
           [](const Derivation& self, bool aliased, std::set<int> unstable, bool logs_activity) {
             return autodiff::record(self.kernel, self.shadows, {.aliased = aliased},
                                     std::move(unstable), logs_activity);
           })
      .def("backward_kernel",
           [](const Derivation& self, const autodiff::Recording& recording,
              const std::set<int>& left_out) {
             autodiff::Shadows shadows = self.shadows;
             for (const int buffer : left_out) shadows.erase(buffer);
             return autodiff::backward_kernel(recording, shadows);
           })
      .def("forward_mode",
           [](const Derivation& self) { return autodiff::forward_mode(self.kernel, self.shadows); })
      .def("validate", [](const Derivation& self, const std::set<int>& differentiated) {
        return autodiff::validate(self.kernel, self.shadows, differentiated);
      });
  module.def("expose_scalars", [](ir::Kernel kernel, const std::vector<int>& parameters) {
    const int buffer = autodiff::expose_scalars(kernel, parameters);
    return std::pair(std::move(kernel), buffer);
  });
  bind_stored_factors(module);
  bind_tape(module);
  bind_sparse_tape(module);
}

}  // namespace taichi_lite::python
