// The types that name what a kernel computes with. The host holds the same types as plain data.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/half.h"

namespace taichi_lite::dsl {

using taichi_lite::BFloat16;
using taichi_lite::DType;
using taichi_lite::Error;
using taichi_lite::ErrorKind;
using taichi_lite::Float16;
using taichi_lite::Shape;

// Stands for a type that is chosen at run time. Its checks are made while tracing.
struct Dynamic {};

// The storage that a buffer's code is fastest for. Any other strides work too.
enum class Order : std::uint8_t {
  row_major,
  column_major,  // of the axes, and of the entries of a matrix element: Eigen's default
};

namespace detail {

template <typename...>
inline constexpr bool never = false;

// Describes a host type that kernels take as a value: the `Type` that it stands for, how to `read`
// that from it, whether it holds its entries `in_place`, and whether they are `column_major`.
template <typename Host>
struct HostValue {};

// A type of another library that can be made from T.
template <typename Host, typename T>
concept MadeFrom = requires(const T& value) {
  requires std::same_as<typename HostValue<Host>::Type, T>;
  HostValue<Host>::make(value);
};

}  // namespace detail

template <typename T, int Size>
struct Vector {
  static_assert(Size > 0, "a vector needs at least one entry");

  constexpr T& operator[](int index) { return entries[static_cast<std::size_t>(index)]; }
  constexpr const T& operator[](int index) const {
    return entries[static_cast<std::size_t>(index)];
  }
  bool operator==(const Vector&) const = default;
  template <detail::MadeFrom<Vector> Host>
  operator Host() const {
    return detail::HostValue<Host>::make(*this);
  }

  std::array<T, Size> entries{};
};

template <typename T, int Rows, int Columns>
struct Matrix {
  static_assert(Rows > 0 && Columns > 0, "a matrix needs at least one entry");

  static constexpr Matrix identity() {
    Matrix result;
    for (int k = 0; k < Rows && k < Columns; ++k) result(k, k) = T(1);
    return result;
  }

  constexpr T& operator()(int row, int column) {
    return entries[(static_cast<std::size_t>(row) * Columns) + column];
  }
  constexpr const T& operator()(int row, int column) const {
    return entries[(static_cast<std::size_t>(row) * Columns) + column];
  }
  bool operator==(const Matrix&) const = default;
  template <detail::MadeFrom<Matrix> Host>
  operator Host() const {
    return detail::HostValue<Host>::make(*this);
  }

  std::array<T, static_cast<std::size_t>(Rows) * Columns> entries{};  // row by row
};

namespace detail {

// What C++ knows of a type.
struct Form {
  DType dtype = DType::u1;
  Shape shape;
  bool dynamic = false;

  // Each of these holds for a dynamic form, whose check is left to the tracer.
  [[nodiscard]] constexpr bool may_be_float() const { return dynamic || is_float(dtype); }
  [[nodiscard]] constexpr bool may_be_integer() const { return dynamic || is_integer(dtype); }
  [[nodiscard]] constexpr bool may_have_rank(int rank) const {
    return dynamic || shape.rank == rank;
  }

  [[nodiscard]] constexpr Form with(DType other) const { return {other, shape, dynamic}; }
  [[nodiscard]] constexpr Form with(Shape other) const { return {dtype, other, dynamic}; }
  bool operator==(const Form&) const = default;
};

template <typename T>
concept Number = (std::integral<T> && sizeof(T) <= 8) || std::same_as<T, float> ||
                 std::same_as<T, double> || std::same_as<T, Float16> || std::same_as<T, BFloat16>;

template <typename T>
constexpr DType scalar_dtype() {
  static_assert(Number<T>,
                "a kernel's scalars are bool, integers, Float16, BFloat16, float and double");
  constexpr int bits = 8 * sizeof(T);
  if (std::same_as<T, bool>) return DType::u1;
  if (std::signed_integral<T>) return signed_integer(bits);
  if (std::unsigned_integral<T>) return unsigned_integer(bits);
  if (bits == 16) return std::same_as<T, Float16> ? DType::f16 : DType::bf16;
  return bits == 32 ? DType::f32 : DType::f64;
}

template <typename T>
inline constexpr Form form_of{scalar_dtype<T>(), {}};
template <>
inline constexpr Form form_of<Dynamic>{.dynamic = true};
template <typename T, int Size>
inline constexpr Form form_of<Vector<T, Size>>{scalar_dtype<T>(), Shape::vector(Size)};
template <typename T, int Rows, int Columns>
inline constexpr Form form_of<Matrix<T, Rows, Columns>>{scalar_dtype<T>(),
                                                        Shape::matrix(Rows, Columns)};

// In the order of DType.
using Scalars =
    std::tuple<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
               std::uint16_t, std::uint32_t, std::uint64_t, Float16, BFloat16, float, double>;

template <bool IsDynamic, DType Kind, int Rank, int Rows, int Columns>
struct Named {
  using Scalar = std::tuple_element_t<static_cast<std::size_t>(Kind), Scalars>;
  using Tensor = std::conditional_t<Rank == 1, Vector<Scalar, Rows>, Matrix<Scalar, Rows, Columns>>;
  using Type =
      std::conditional_t<IsDynamic, Dynamic, std::conditional_t<Rank == 0, Scalar, Tensor>>;
};

template <Form Known>
struct NamedBy
    : Named<Known.dynamic, Known.dtype, Known.shape.rank, Known.shape.rows, Known.shape.columns> {};

template <Form Known>
using TypeFor = typename NamedBy<Known>::Type;

// The type of one entry of a vector or matrix.
template <typename T>
using EntryOf = TypeFor<form_of<T>.with(Shape{})>;

template <typename T>
struct OwnValue {
  using Type = T;
  static constexpr bool in_place = true;
  static constexpr bool column_major = false;
  static T read(const T& value) { return value; }
};

template <Number T>
struct HostValue<T> : OwnValue<T> {};
template <typename T, int Size>
struct HostValue<Vector<T, Size>> : OwnValue<Vector<T, Size>> {};
template <typename T, int Rows, int Columns>
struct HostValue<Matrix<T, Rows, Columns>> : OwnValue<Matrix<T, Rows, Columns>> {};

template <typename Host>
concept HostData = requires { typename HostValue<Host>::Type; };

}  // namespace detail

// The type of T's scalars.
template <typename T>
  requires(!std::same_as<T, Dynamic>)
inline constexpr DType dtype_of = detail::form_of<T>.dtype;

}  // namespace taichi_lite::dsl
