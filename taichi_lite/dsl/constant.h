// A scalar, vector or matrix on the host, whose type is known only at run time.
#pragma once

#include <span>
#include <vector>

#include "taichi_lite/dsl/location.h"
#include "taichi_lite/dsl/types.h"

namespace taichi_lite::dsl {

class Constant {
 public:
  // `entries` holds the bit pattern of each entry, row by row.
  Constant(DType dtype, Shape shape, std::vector<Bits> entries,
           detail::Where where = detail::Where::current());

  template <detail::HostData Host>
  Constant(const Host& host) {
    using T = typename detail::HostValue<Host>::Type;
    const T value = detail::HostValue<Host>::read(host);
    load(dtype_of<T>, detail::form_of<T>.shape, &value);
  }

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Shape shape() const { return shape_; }
  [[nodiscard]] std::span<const Bits> entries() const { return entries_; }

  // Rounds to a float type. For an integer type, throws unless each entry is an integer that fits.
  [[nodiscard]] Constant to(DType dtype, detail::Where where = detail::Where::current()) const;

  // Converts as `to` does, and throws unless the shape is T's.
  template <typename T>
  [[nodiscard]] T as(detail::Where where = detail::Where::current()) const {
    T value{};
    save(dtype_of<T>, detail::form_of<T>.shape, &value, where);
    return value;
  }

 private:
  void load(DType dtype, Shape shape, const void* scalars);
  void save(DType dtype, Shape shape, void* scalars, detail::Where where) const;

  DType dtype_ = DType::i32;
  Shape shape_;
  std::vector<Bits> entries_;
};

}  // namespace taichi_lite::dsl
