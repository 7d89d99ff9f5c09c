#include "frontend_session.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "taichi_lite/frontend/arithmetic.h"

namespace taichi_lite::python {

namespace py = pybind11;
using frontend::Place;
using frontend::Tensor;

namespace {

std::uint64_t next_session_number() {
  static std::atomic<std::uint64_t> sessions{0};
  return ++sessions;
}

}  // namespace

Session::Session(std::string name, frontend::LanguageOptions options)
    : number_(next_session_number()), tracer_(std::move(name), options), control_(tracer_) {}

frontend::Tracer& Session::tracer() {
  expect(!finished_, "a finished kernel takes no more code");
  return tracer_;
}

frontend::ControlFlow& Session::control() {
  tracer();
  return control_;
}

Handle Session::wrap(std::variant<Tensor, Place> content) const {
  return {number_, std::move(content)};
}

std::vector<Handle> Session::wrap_all(std::span<const Tensor> values) const {
  std::vector<Handle> wrapped;
  wrapped.reserve(values.size());
  for (const Tensor& value : values) wrapped.push_back(wrap(value));
  return wrapped;
}

const std::variant<Tensor, Place>& Session::open(const Handle& traced) {
  if (traced.session != number_) {
    throw Error(ErrorKind::syntax,
                "this value belongs to another kernel; pass it on through a field or an argument");
  }
  const auto visible = [&](ir::Value value) { return tracer().builder().is_visible(value); };
  const auto* place = std::get_if<Place>(&traced.content);
  const bool usable = place == nullptr
                          ? std::ranges::all_of(std::get<Tensor>(traced.content).elements, visible)
                          : (!place->is_variable() || visible(place->declaration)) &&
                                std::ranges::all_of(place->indices, visible) &&
                                std::ranges::all_of(place->components, visible);
  if (!usable) {
    throw Error(ErrorKind::syntax,
                "this value was made inside a branch or loop that has ended; assign it to a "
                "variable that is defined before that branch or loop");
  }
  return traced.content;
}

Tensor Session::literal(py::handle number, DType type) {
  if (PyFloat_Check(number.ptr())) {
    return frontend::real_literal(tracer(), type, PyFloat_AsDouble(number.ptr()));
  }
  expect(PyLong_Check(number.ptr()), "a literal is a Python int or float");
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow == 0) return frontend::signed_literal(tracer(), type, value);
  const unsigned long long large = PyLong_AsUnsignedLongLong(number.ptr());
  if (PyErr_Occurred() == nullptr) return frontend::unsigned_literal(tracer(), type, large);
  PyErr_Clear();
  throw Error(ErrorKind::type, "this integer does not fit in 64 bits");
}

Tensor Session::read(py::handle operand) {
  const frontend::LanguageOptions& options = tracer().options();
  if (PyBool_Check(operand.ptr())) return literal(operand, DType::u1);
  if (PyLong_Check(operand.ptr())) return literal(operand, options.default_integer);
  if (PyFloat_Check(operand.ptr())) {
    return Tensor::of(
        tracer_.literals().add(options.default_float, PyFloat_AsDouble(operand.ptr())));
  }
  const auto& content = open(operand.cast<const Handle&>());
  const auto* place = std::get_if<Place>(&content);
  return place == nullptr ? std::get<Tensor>(content) : frontend::load(tracer_, *place);
}

std::vector<Tensor> Session::read_all(py::handle operands) {
  std::vector<Tensor> values;
  for (const py::handle operand : operands) values.push_back(read(operand));
  return values;
}

const Place& Session::place(const Handle& traced) {
  const auto* place = std::get_if<Place>(&open(traced));
  if (place == nullptr) {
    throw Error(ErrorKind::syntax,
                "this is a kernel argument or a temporary value, and cannot be changed; copy it "
                "to a variable first");
  }
  return *place;
}

ir::Kernel Session::finish(py::handle results) {
  const std::vector<Tensor> values = read_all(results);
  finished_ = true;
  return tracer_.finish(values);
}

}  // namespace taichi_lite::python
