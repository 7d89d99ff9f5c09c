// What a tape asks about each launch: the elements that it touches, and the length of its log.

#include <pybind11/stl.h>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "autodiff.h"
#include "gil.h"
#include "launcher.h"
#include "taichi_lite/passes/autodiff/tape/hold_constant.h"
#include "taichi_lite/passes/autodiff/tape/recording.h"
#include "taichi_lite/passes/autodiff/tape/survey.h"
#include "taichi_lite/runtime/box.h"
#include "taichi_lite/runtime/field_view.h"

namespace taichi_lite::python {
namespace {

namespace autodiff = passes::autodiff;

using BoxesByBuffer = std::vector<std::pair<int, Box>>;

// `read(buffer, address)` gives an element, or None.
autodiff::LaunchInputs inputs_of(const BoundCall& call, py::handle read) {
  return {call.slots, [read](int buffer, const std::vector<std::int64_t>& address) {
            return read(buffer, address).cast<std::optional<double>>();
          }};
}

// `sets` has a BoxSet or None for each buffer.
BoxSet* set_of(const py::list& sets, int buffer) {
  return sets[static_cast<std::size_t>(buffer)].cast<BoxSet*>();
}

void bind_bounds(py::module_& module) {
  using autodiff::AccessBounds;
  py::class_<AccessBounds>(module, "AccessBounds")
      .def_property_readonly("buffers", &AccessBounds::buffers)
      .def("boxes", [](const AccessBounds& self, const BoundCall& call,
                       py::handle read) { return self.evaluate(inputs_of(call, read)); })
      .def("add_to",
           [](const AccessBounds& self, const BoundCall& call, py::handle read,
              const py::list& sets) {
             BoxesByBuffer left_over;
             for (auto& [buffer, box] : self.evaluate(inputs_of(call, read))) {
               if (BoxSet* set = set_of(sets, buffer)) {
                 set->add(std::move(box));
               } else {
                 left_over.emplace_back(buffer, std::move(box));
               }
             }
             return left_over;
           })
      .def("take_from", [](const AccessBounds& self, const BoundCall& call, py::handle read,
                           const py::list& sets) {
        BoxesByBuffer taken;
        for (const auto& [buffer, box] : self.evaluate(inputs_of(call, read))) {
          BoxSet* set = set_of(sets, buffer);
          if (auto part = set != nullptr ? set->take(box) : std::nullopt)
            taken.emplace_back(buffer, std::move(*part));
        }
        return taken;
      });
}

// A copy of a part of a field or an ndarray, in its device's memory.
class SavedBox {
 public:
  SavedBox(const FieldView& view, const Box& box)
      : place_(view.around(box)),
        copy_(FieldView::allocate(view.device, view.dtype, view.element, place_.extents)) {
    const GilReleased released;
    copy_.copy_from(place_);
  }

  void restore() const {
    const GilReleased released;
    place_.copy_from(copy_);
  }

  // Whether the place still has the copied bytes.
  [[nodiscard]] bool is_current() const {
    const GilReleased released;
    return bytes_of(place_) == bytes_of(copy_);
  }

 private:
  static std::vector<std::byte> bytes_of(const FieldView& view) {
    std::vector<std::byte> bytes(static_cast<std::size_t>(view.element_count()) *
                                 view.components.size() * byte_size(view.dtype));
    view.copy_to_host(bytes.data());
    return bytes;
  }

  FieldView place_;
  FieldView copy_;
};

}  // namespace

void bind_tape(py::module_& module) {
  py::class_<BoxSet>(module, "BoxSet")
      .def(py::init<>())
      .def(py::init<const BoxSet&>())
      .def("add", &BoxSet::add)
      .def("take", &BoxSet::take)
      .def("__bool__", [](const BoxSet& self) { return !self.boxes().empty(); })
      .def("boxes", &BoxSet::boxes);
  py::class_<SavedBox>(module, "SavedBox")
      .def(py::init<const FieldView&, const Box&>())
      .def("restore", &SavedBox::restore)
      .def("is_current", &SavedBox::is_current);
  bind_bounds(module);
  py::class_<autodiff::TreeSurvey>(module, "TreeSurvey")
      .def_readonly("activates", &autodiff::TreeSurvey::activates)
      .def_readonly("deactivates", &autodiff::TreeSurvey::deactivates)
      .def_readonly("refills", &autodiff::TreeSurvey::refills);
  py::class_<autodiff::Survey>(module, "Survey")
      .def(py::init([](const ir::Kernel& traced, bool aliased) {
        return autodiff::survey(traced, {.aliased = aliased});
      }))
      .def_readonly("reads", &autodiff::Survey::reads)
      .def_readonly("writes", &autodiff::Survey::writes)
      .def_readonly("trees", &autodiff::Survey::trees)
      .def_readonly("flows", &autodiff::Survey::flows)
      .def_readonly("returned", &autodiff::Survey::returned);
  py::class_<autodiff::HeldConstant>(module, "HeldConstant")
      .def(py::init([](const ir::Kernel& traced, bool aliased) {
        return autodiff::hold_constant(traced, {.aliased = aliased});
      }))
      .def_readonly("kernel", &autodiff::HeldConstant::kernel)
      .def_readonly("reset", &autodiff::HeldConstant::reset)
      .def_readonly("sources", &autodiff::HeldConstant::sources);
  py::class_<autodiff::LogSize>(module, "LogSize")
      .def_property_readonly("least", &autodiff::LogSize::least)
      .def("evaluate", [](const autodiff::LogSize& self, const BoundCall& call, py::handle read) {
        return self.evaluate(inputs_of(call, read));
      });
  py::class_<autodiff::Recording>(module, "Recording")
      .def_readonly("forward", &autodiff::Recording::forward)
      .def_readonly("log_size", &autodiff::Recording::log_size)
      .def_readonly("needs", &autodiff::Recording::needs);
  module.attr("LOG_SILENCE_WORD") = autodiff::log_silence_word;
}

}  // namespace taichi_lite::python
