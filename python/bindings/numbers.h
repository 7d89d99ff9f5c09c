// Conversions between Python's numbers and the bits of a scalar.
#pragma once

#include <pybind11/numpy.h>

#include <optional>
#include <vector>

#include "bindings.h"
#include "taichi_lite/runtime/dtype.h"

namespace taichi_lite::python {

// The range of an integer type.
constexpr std::int64_t lowest_of(DType type) {
  return is_signed_integer(type) ? decode_integer(type, sign_bit(type)) : 0;
}
constexpr Bits highest_of(DType type) {
  return bit_mask(type) >> (is_signed_integer(type) ? 1 : 0);
}

// What becomes of a float where an integer is wanted.
enum class Fractions : std::uint8_t { refuse, truncate };

// Nothing if the object is no Python or NumPy number, or is outside the type's range. A u1 takes
// the truth of a number, and a float may round to infinity.
std::optional<Bits> to_bits(py::handle number, DType type, Fractions fractions);
// The same for a number that goes to memory. Raises TypeError or `OutOfRangeError`.
Bits stored_bits(py::handle number, DType type);

// Converts as a kernel argument is converted: nothing for a float that would become an integer,
// or for an integer that is out of range.
std::optional<Bits> convert_bits(Bits bits, DType from, DType to);

// A Python int or float.
py::object to_number(Bits bits, DType type);

// Nothing if no scalar type of ours has the layout of this NumPy type, byte order aside.
std::optional<DType> scalar_type_of(const py::dtype& type);
inline bool is_byte_swapped(const py::dtype& type) { return type.byteorder() == '>'; }
// What lies under the mask of a `numpy.ma` array is not the user's data.
bool has_masked_elements(py::handle array);
inline constexpr const char* masked_problem =
    "has masked elements; pass a.filled(value), or a.data to ignore the mask";

// From the value of the enumerator.
DType dtype_from_code(int code);
// From no sizes, (n) or (n, m).
Shape shape_from(const std::vector<int>& sizes);

}  // namespace taichi_lite::python
