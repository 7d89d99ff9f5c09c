#include "numbers.h"

#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

std::optional<Bits> from_unsigned(std::uint64_t value, DType type) {
  if (type == DType::u1) return Bits{value != 0};
  return value <= highest_of(type) ? std::optional(value) : std::nullopt;
}

std::optional<Bits> from_signed(std::int64_t value, DType type) {
  if (value >= 0 || type == DType::u1) return from_unsigned(static_cast<Bits>(value), type);
  return value >= lowest_of(type) ? std::optional(encode_integer(type, value)) : std::nullopt;
}

std::optional<Bits> from_float(double value, DType type, Fractions fractions) {
  if (is_float(type)) return encode_float(type, value);
  if (fractions == Fractions::refuse) return std::nullopt;
  if (type == DType::u1) return Bits{value != 0};
  if (!(value >= -0x1p63 && value < 0x1p64)) return std::nullopt;
  return value < 0 ? from_signed(static_cast<std::int64_t>(value), type)
                   : from_unsigned(static_cast<Bits>(value), type);
}

// An integer may be rounded, but not to infinity.
std::optional<Bits> if_finite(Bits bits, DType type) {
  return std::isfinite(decode_float(type, bits)) ? std::optional(bits) : std::nullopt;
}

// Of the two doubles around an integer, the odd one is never a tie for a narrower float, so
// rounding it again gives what rounding the integer would.
double round_to_odd(py::handle integer) {
  const double nearest = PyLong_AsDouble(integer.ptr());
  if (std::abs(nearest) < 0x1p53 || (std::bit_cast<Bits>(nearest) & 1) != 0) return nearest;
  const py::float_ rounded(nearest);
  if (rounded.equal(integer)) return nearest;
  const double infinity = std::numeric_limits<double>::infinity();
  return std::nextafter(nearest, rounded < integer ? infinity : -infinity);
}

// Sets Python's OverflowError if the integer is beyond every double.
Bits nearest_to_integer(PyObject* number, DType type) {
  return encode_float(type, type == DType::f64 ? PyLong_AsDouble(number) : round_to_odd(number));
}

std::optional<Bits> from_python_integer(PyObject* number, DType type) {
  std::optional<Bits> bits;
  if (is_float(type)) {
    bits = if_finite(nearest_to_integer(number, type), type);
  } else {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow == 0) return from_signed(value, type);
    if (type == DType::u1) return 1;
    bits = from_unsigned(PyLong_AsUnsignedLongLong(number), type);
  }
  if (PyErr_Occurred() == nullptr) return bits;
  PyErr_Clear();
  return std::nullopt;
}

// NumPy's scalars, and its arrays and PyTorch's tensors of rank 0, all give their value this way.
py::object item_of(py::handle number) {
  const py::object rank = py::getattr(number, "ndim", py::none());
  if (!py::isinstance<py::int_>(rank) || rank.cast<int>() != 0 || !py::hasattr(number, "item")) {
    return py::none();
  }
  return number.attr("item")();
}

bool is_python_number(py::handle object) {
  return PyLong_Check(object.ptr()) || PyFloat_Check(object.ptr());
}

std::optional<Bits> from_python_number(PyObject* number, DType type, Fractions fractions) {
  if (PyLong_Check(number)) return from_python_integer(number, type);
  if (PyFloat_Check(number)) return from_float(PyFloat_AS_DOUBLE(number), type, fractions);
  return std::nullopt;
}

}  // namespace

std::optional<Bits> to_bits(py::handle number, DType type, Fractions fractions) {
  if (const auto bits = from_python_number(number.ptr(), type, fractions)) return bits;
  return from_python_number(item_of(number).ptr(), type, fractions);
}

Bits stored_bits(py::handle number, DType type) {
  if (const auto bits = to_bits(number, type, Fractions::truncate)) return *bits;
  const py::object plain =
      py::hasattr(number, "ndim") ? item_of(number) : number.cast<py::object>();
  const auto refusal = [&](py::handle shown) {
    return concatenate("cannot store ", std::string(py::repr(shown)), " as ", name(type));
  };
  if (!is_python_number(plain)) throw py::type_error(refusal(number));
  const std::string reason = is_float(type)
                                 ? ", where it would be infinite"
                                 : ", whose range is " + std::to_string(lowest_of(type)) + " to " +
                                       std::to_string(highest_of(type));
  py::set_error(py::module_::import("taichi_lite._base.errors").attr("OutOfRangeError"),
                (refusal(plain) + reason).c_str());
  throw py::error_already_set();
}

std::optional<Bits> convert_bits(Bits bits, DType from, DType to) {
  if (is_float(from)) return from_float(decode_float(from, bits), to, Fractions::refuse);
  if (is_float(to)) return if_finite(integer_to_float(from, bits, to), to);
  return is_signed_integer(from) ? from_signed(decode_integer(from, bits), to)
                                 : from_unsigned(bits, to);
}

py::object to_number(Bits bits, DType type) {
  bits &= bit_mask(type);
  if (is_float(type)) return py::float_(decode_float(type, bits));
  return is_signed_integer(type) ? py::int_(decode_integer(type, bits)) : py::int_(bits);
}

std::optional<DType> scalar_type_of(const py::dtype& type) {
  const auto bits = static_cast<int>(8 * type.itemsize());
  if (bits > 64) return std::nullopt;
  switch (type.kind()) {
    case 'b': return DType::u1;
    case 'i': return signed_integer(bits);
    case 'u': return unsigned_integer(bits);
    case 'f':
      if (bits == 16) return DType::f16;
      return bits == 32 ? DType::f32 : DType::f64;
    default: return std::nullopt;
  }
}

bool has_masked_elements(py::handle array) {
  if (Py_TYPE(array.ptr()) == py::detail::npy_api::get().PyArray_Type_) return false;
  return py::module_::import("numpy.ma").attr("is_masked")(array).cast<bool>();
}

DType dtype_from_code(int code) { return all_dtypes.at(static_cast<std::size_t>(code)); }

Shape shape_from(const std::vector<int>& sizes) {
  if (sizes.empty()) return {};
  return sizes.size() == 1 ? Shape::vector(sizes[0]) : Shape::matrix(sizes[0], sizes[1]);
}

void bind_numbers(py::module_& module) {
  module.def("nearest_float", [](py::handle number, int code) {
    const DType type = dtype_from_code(code);
    const Bits bits = PyLong_Check(number.ptr()) ? nearest_to_integer(number.ptr(), type)
                                                 : encode_float(type, number.cast<double>());
    if (PyErr_Occurred() == nullptr) return to_number(bits, type);
    PyErr_Clear();
    throw std::overflow_error("this integer is too large for a float");
  });
  module.def("check_range",
             [](py::handle number, int code) { stored_bits(number, dtype_from_code(code)); });
}

}  // namespace taichi_lite::python
