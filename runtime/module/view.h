// How C++ hands data to a module: arguments, results and the contents of fields.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/half.h"

namespace taichi_lite::aot {

using taichi_lite::BFloat16;
using taichi_lite::Float16;

namespace detail {

template <typename T>
concept Number = (std::is_integral_v<T> && sizeof(T) <= 8) || std::same_as<T, float> ||
                 std::same_as<T, double> || std::same_as<T, Float16> || std::same_as<T, BFloat16>;

template <Number T>
constexpr DType dtype_of() {
  if (std::same_as<T, bool>) return DType::u1;
  if (std::same_as<T, Float16>) return DType::f16;
  if (std::same_as<T, BFloat16>) return DType::bf16;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  return std::is_signed_v<T> ? signed_integer(8 * sizeof(T)) : unsigned_integer(8 * sizeof(T));
}

// A number, or `std::array`s of numbers nested to any depth.
template <typename T>
struct Nested {
  using Innermost = T;
  static constexpr int rank = 0;
  static void write_extents(std::int64_t* /*extents*/) {}
};

template <typename T, std::size_t Size>
struct Nested<std::array<T, Size>> {
  using Innermost = Nested<T>::Innermost;
  static constexpr int rank = 1 + Nested<T>::rank;
  static void write_extents(std::int64_t* extents) {
    *extents = Size;
    Nested<T>::write_extents(extents + 1);
  }
};

template <typename Range>
using ItemOf = Nested<std::ranges::range_value_t<Range>>;

template <typename Range>
concept NumberRange = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                      Number<typename ItemOf<Range>::Innermost>;

// What is written to a temporary container is lost, so one counts as read-only.
template <typename Range>
concept WritableRange =
    std::ranges::borrowed_range<Range> &&
    !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>;

}  // namespace detail

// Numbers on an N-dimensional grid, in memory that it does not own. As in NumPy, a scalar has no
// axes, and the axes of a vector or matrix element come last.
struct View {
  static constexpr int max_rank = 16;

  // `given_strides` count scalars. With none, the data is C-contiguous.
  View(DType type, void* address, std::span<const std::int64_t> given_extents,
       std::span<const std::int64_t> given_strides = {});

  template <typename T>
    requires detail::Number<std::remove_cvref_t<T>>
  View(T&& number)  // NOLINT(bugprone-forwarding-reference-overload): it takes only numbers
      : dtype(detail::dtype_of<std::remove_cvref_t<T>>()),
        data(const_cast<std::remove_cvref_t<T>*>(&number)),
        read_only(!std::same_as<T, std::remove_cvref_t<T>&>) {}

  // A `std::vector<std::array<float, 3>>` has two axes.
  template <detail::NumberRange Range>
  View(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): it takes only ranges
      : dtype(detail::dtype_of<typename detail::ItemOf<Range>::Innermost>()),
        data(const_cast<std::ranges::range_value_t<Range>*>(std::ranges::data(range))),
        rank(1 + detail::ItemOf<Range>::rank),
        read_only(!detail::WritableRange<Range>) {
    static_assert(detail::ItemOf<Range>::rank < max_rank);
    extents[0] = std::ranges::ssize(range);
    detail::ItemOf<Range>::write_extents(&extents[1]);
    make_contiguous();
  }

  DType dtype;
  void* data;
  int rank = 0;
  std::array<std::int64_t, max_rank> extents = {};
  std::array<std::int64_t, max_rank> strides = {};
  bool read_only = false;
  // The address is one of the module's GPU. Otherwise a CUDA module copies the data there and back.
  bool on_device = false;

 private:
  void make_contiguous();
};

// A view whose type and number of axes the compiler checks. `T` is const for a read-only one.
template <typename T, int Rank>
struct Array : View {
  using Sizes = std::array<std::int64_t, Rank>;

  Array(T* address, const Sizes& sizes) : Array(address, std::span(sizes), {}, 0) {}
  Array(T* address, const Sizes& sizes, const Sizes& steps) : Array(address, sizes, steps, 0) {}

  template <detail::NumberRange Range>
    requires(detail::dtype_of<typename detail::ItemOf<Range>::Innermost>() ==
                 detail::dtype_of<std::remove_const_t<T>>() &&
             1 + detail::ItemOf<Range>::rank == Rank &&
             (std::is_const_v<T> || detail::WritableRange<Range>))
  Array(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): it takes only ranges
      : View(std::forward<Range>(range)) {}

  template <typename Mutable>
    requires(std::same_as<const Mutable, T> && !std::is_const_v<Mutable>)
  Array(const Array<Mutable, Rank>& other) : View(other) {}

 private:
  Array(T* address, std::span<const std::int64_t> sizes, std::span<const std::int64_t> steps,
        int /*overload*/)
      : View(detail::dtype_of<std::remove_const_t<T>>(),
             const_cast<std::remove_const_t<T>*>(address), sizes, steps) {
    read_only = std::is_const_v<T>;
  }
};

// An integer argument. Unlike a plain one, it refuses a float, and throws an Error of kind
// `argument` for a value that `T` cannot hold.
template <std::integral T>
struct Integer {
  template <std::integral Given>
  Integer(Given given) : value(static_cast<T>(given)) {
    // The promotion lets a `bool` or a `char` be compared.
    if (std::same_as<T, bool> || std::cmp_equal(+value, +given)) return;
    throw Error(ErrorKind::argument,
                concatenate("the argument ", +given, " is outside the range of ",
                            name(detail::dtype_of<T>())));
  }

  T value;
};

}  // namespace taichi_lite::aot
