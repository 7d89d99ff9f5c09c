#include "taichi_lite/dsl/constant.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace taichi_lite::dsl {
namespace {

using detail::error_at;
using detail::Where;

Bits convert(Bits bits, DType from, DType to, Where where) {
  if (is_float(from)) {
    const double value = decode_float(from, bits);
    if (is_float(to)) return encode_float(to, value);
    throw error_at(
        ErrorKind::type,
        concatenate("the float ", value, " cannot stand for an integer of type ", name(to)), where);
  }
  if (is_float(to)) return integer_to_float(from, bits, to);
  const std::int64_t value = decode_integer(from, bits);
  const bool negative = is_signed_integer(from) && value < 0;
  const bool fits = negative ? is_signed_integer(to) && value >= decode_integer(to, sign_bit(to))
                             : bits <= bit_mask(to) >> (is_signed_integer(to) ? 1 : 0);
  if (fits) return encode_integer(to, value);
  throw error_at(
      ErrorKind::type,
      concatenate("the integer ", negative ? std::to_string(value) : std::to_string(bits),
                  " is outside the range of ", name(to)),
      where);
}

}  // namespace

Constant::Constant(DType dtype, Shape shape, std::vector<Bits> entries, Where where)
    : dtype_(dtype), shape_(shape), entries_(std::move(entries)) {
  if (entries_.empty() || std::ssize(entries_) != shape.count() ||
      std::ranges::max(entries_) > bit_mask(dtype)) {
    throw error_at(ErrorKind::argument,
                   concatenate(describe(dtype, shape), " takes ", shape.count(), " entries of ",
                               bit_width(dtype), " bits each"),
                   where);
  }
}

Constant Constant::to(DType dtype, Where where) const {
  Constant result = *this;
  if (dtype == dtype_) return result;
  result.dtype_ = dtype;
  for (Bits& entry : result.entries_) entry = convert(entry, dtype_, dtype, where);
  return result;
}

void Constant::load(DType dtype, Shape shape, const void* scalars) {
  dtype_ = dtype;
  shape_ = shape;
  entries_.resize(static_cast<std::size_t>(shape.count()));
  const auto size = static_cast<std::size_t>(byte_size(dtype));
  for (std::size_t k = 0; k < entries_.size(); ++k) {
    std::memcpy(&entries_[k], static_cast<const std::byte*>(scalars) + (k * size), size);
  }
}

void Constant::save(DType dtype, Shape shape, void* scalars, Where where) const {
  if (shape != shape_) {
    throw error_at(
        ErrorKind::type,
        concatenate(describe(dtype_, shape_), " cannot be read as ", describe(dtype, shape)),
        where);
  }
  const auto size = static_cast<std::size_t>(byte_size(dtype));
  for (std::size_t k = 0; k < entries_.size(); ++k) {
    const Bits bits = dtype == dtype_ ? entries_[k] : convert(entries_[k], dtype_, dtype, where);
    std::memcpy(static_cast<std::byte*>(scalars) + (k * size), &bits, size);
  }
}

}  // namespace taichi_lite::dsl
