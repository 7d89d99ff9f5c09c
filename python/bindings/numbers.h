// Conversions between Python's numbers and the bits of a scalar.
#pragma once

#include <pybind11/numpy.h>

#include <optional>
#include <vector>

#include "bindings.h"
#include "taichi_lite/runtime/dtype.h"

namespace taichi_lite::python {

// What becomes of a float where an integer is wanted. Integers that are too large wrap.
enum class Fractions : std::uint8_t { refuse, truncate };

// Nothing if the object is no Python or NumPy number that the type can take.
std::optional<Bits> to_bits(py::handle number, DType type, Fractions fractions);

// Converts as a kernel argument is converted: nothing for a float that would become an integer.
std::optional<Bits> convert_bits(Bits bits, DType from, DType to);

// A Python int or float.
py::object to_number(Bits bits, DType type);

// Nothing if no scalar type of ours has the layout of this NumPy type, byte order aside.
std::optional<DType> scalar_type_of(const py::dtype& type);
inline bool is_byte_swapped(const py::dtype& type) { return type.byteorder() == '>'; }

// From the value of the enumerator.
DType dtype_from_code(int code);
// From no sizes, (n) or (n, m).
Shape shape_from(const std::vector<int>& sizes);

}  // namespace taichi_lite::python
