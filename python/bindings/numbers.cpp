#include "numbers.h"

#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace taichi_lite::python {
namespace {

Bits from_integer(std::int64_t value, DType type) {
  return type == DType::u1 ? Bits{value != 0} : encode_integer(type, value);
}

std::optional<Bits> from_float(double value, DType type, Fractions fractions) {
  if (is_float(type)) return encode_float(type, value);
  if (fractions == Fractions::refuse || !(value >= -0x1p63 && value < 0x1p64)) return std::nullopt;
  if (type == DType::u1) return Bits{value != 0};
  if (value < 0) return encode_integer(type, static_cast<std::int64_t>(value));
  return static_cast<Bits>(value) & bit_mask(type);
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

std::optional<Bits> from_python_integer(PyObject* number, DType type) {
  std::optional<Bits> bits;
  if (is_float(type)) {
    bits = encode_float(type, type == DType::f64 ? PyLong_AsDouble(number) : round_to_odd(number));
  } else {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow == 0) return from_integer(value, type);
    bits = from_integer(static_cast<std::int64_t>(PyLong_AsUnsignedLongLong(number)), type);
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

std::optional<Bits> convert_bits(Bits bits, DType from, DType to) {
  if (is_float(from)) return from_float(decode_float(from, bits), to, Fractions::refuse);
  if (is_float(to)) return integer_to_float(from, bits, to);
  return from_integer(decode_integer(from, bits), to);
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

DType dtype_from_code(int code) { return all_dtypes.at(static_cast<std::size_t>(code)); }

Shape shape_from(const std::vector<int>& sizes) {
  if (sizes.empty()) return {};
  return sizes.size() == 1 ? Shape::vector(sizes[0]) : Shape::matrix(sizes[0], sizes[1]);
}

void bind_numbers(py::module_& module) {
  module.def("nearest_float", [](py::handle number, int code) {
    const DType type = dtype_from_code(code);
    if (const auto bits = to_bits(number, type, Fractions::refuse)) return to_number(*bits, type);
    throw std::overflow_error("this integer is too large for a float");
  });
}

}  // namespace taichi_lite::python
