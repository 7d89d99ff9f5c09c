// Quantised formats and words, and the fields that lie in them.

#include <pybind11/operators.h>
#include <pybind11/stl.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings.h"
#include "frontend_session.h"
#include "numbers.h"
#include "taichi_lite/frontend/quantized.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::python {
namespace {

using quant::Format;
using quant::Word;
using Extents = std::vector<std::int64_t>;

// For each component: its words, what they hold, and its number among that.
template <typename Words>
using Parts = std::vector<std::tuple<Words, Word, int>>;

template <typename Component, typename Words>
std::vector<Component> components_of(const Parts<Words>& parts) {
  std::vector<Component> components;
  for (const auto& [words, word, member] : parts) components.push_back({words, {word, member}});
  return components;
}

}  // namespace

void bind_quant(py::module_& module) {
  py::class_<Format>(module, "QuantFormat")
      .def(py::init(
          [](int kind, int bits, bool is_signed, int compute, double scale, int exponent_bits) {
            const Format format{static_cast<quant::Kind>(kind), bits,  is_signed,
                                dtype_from_code(compute),       scale, exponent_bits};
            format.check();
            return format;
          }));
  py::class_<Word>(module, "PackedWord")
      .def_static("empty", &Word::empty)
      .def_static("array", &Word::array)
      .def("add", [](Word& word, const std::vector<Format>& formats,
                     bool shared_exponent) { word.add(formats, shared_exponent); })
      .def_property_readonly("dtype", [](const Word& word) { return static_cast<int>(word.dtype); })
      .def_readonly("per_word", &Word::per_word);
  module.def("packed_view",
             [](const std::vector<int>& element, Extents origin, const Parts<FieldView>& parts) {
               return quant::packed_view(shape_from(element), std::move(origin),
                                         components_of<quant::PackedView::Component>(parts));
             });
}

void bind_quant_ops(py::class_<Session>& session) {
  session.def("add_packed_field", [](Session& s, std::string name, const std::vector<int>& element,
                                     Extents origin, const Parts<int>& parts) {
    return frontend::add_packed_field(s.tracer(), std::move(name), shape_from(element),
                                      std::move(origin),
                                      {components_of<ir::PackedField::Component>(parts)});
  });
}

}  // namespace taichi_lite::python
