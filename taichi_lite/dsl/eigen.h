// Lets kernels take and give Eigen's types. No other header of taichi_lite needs Eigen.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <concepts>
#include <ranges>
#include <type_traits>

#include "taichi_lite/dsl/array.h"

namespace taichi_lite::dsl {

namespace detail {

// The scalar of ours that has the same bits.
template <typename Scalar>
using OwnScalar =
    std::conditional_t<std::same_as<Scalar, Eigen::half>, Float16,
                       std::conditional_t<std::same_as<Scalar, Eigen::bfloat16>, BFloat16, Scalar>>;

template <typename Scalar>
using EigenScalar =
    std::conditional_t<std::same_as<Scalar, Float16>, Eigen::half,
                       std::conditional_t<std::same_as<Scalar, BFloat16>, Eigen::bfloat16, Scalar>>;

template <typename To, typename From>
To same_value(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else {
    return To(static_cast<float>(static_cast<double>(value)));
  }
}

// Some of Eigen's expressions name another type as the one derived from their base.
template <typename Derived>
void accept_dense(const Eigen::DenseBase<Derived>& object);
template <typename Host>
concept EigenDense = requires(const Host& host) { detail::accept_dense(host); };

template <typename Host>
  requires std::same_as<Host, Eigen::half> || std::same_as<Host, Eigen::bfloat16>
struct HostValue<Host> {
  using Type = OwnScalar<Host>;
  static constexpr bool in_place = true;
  static constexpr bool column_major = false;
  static Type read(Host value) { return same_value<Type>(value); }
};

// One column is a vector. Anything else is a matrix, so that transposes multiply as in Eigen.
template <EigenDense Host>
  requires(Host::SizeAtCompileTime > 0)
struct HostValue<Host> {
  using Scalar = OwnScalar<typename Host::Scalar>;
  static constexpr int rows = Host::RowsAtCompileTime;
  static constexpr int columns = Host::ColsAtCompileTime;
  using Type =
      std::conditional_t<columns == 1, Vector<Scalar, rows>, Matrix<Scalar, rows, columns>>;
  static constexpr bool in_place = std::same_as<Host, typename Host::PlainObject>;
  static constexpr bool column_major = !Host::IsRowMajor;

  static Type read(const Host& host) {
    const typename Host::PlainObject& plain = host;
    Type value;
    for (int k = 0; k < rows * columns; ++k) {
      value.entries[k] = same_value<Scalar>(plain(k / columns, k % columns));
    }
    return value;
  }

  static Host make(const Type& value)
    requires std::same_as<Host, typename Host::PlainObject>
  {
    Host host;
    for (int k = 0; k < rows * columns; ++k) {
      host(k / columns, k % columns) = same_value<typename Host::Scalar>(value.entries[k]);
    }
    return host;
  }
};

template <EigenDense Host>
struct HostBuffer<Host> {
  using Stored = OwnScalar<typename Host::Scalar>;
  static_assert((Host::Flags & Eigen::DirectAccessBit) != 0,
                "this Eigen expression has no memory of its own; call eval() on it");
  static constexpr bool read_only =
      std::is_const_v<std::remove_pointer_t<decltype(std::declval<Host&>().data())>>;

  template <typename T, int Rank>
  static ArrayView view(Host& host) {
    ArrayView result{.data = host.data(),
                     .dtype = dtype_of<Stored>,
                     .extents = {host.rows(), host.cols()},
                     .strides = {host.rowStride(), host.colStride()},
                     .read_only = read_only};
    constexpr Form wanted = form_of<std::remove_const_t<T>>;
    constexpr bool of_vectors = wanted.shape.rank == 1;
    constexpr bool is_flat =
        Host::IsVectorAtCompileTime && !of_vectors && (wanted.dynamic || Rank == 1);
    if constexpr (of_vectors) {
      constexpr int size = wanted.shape.rows;
      static_assert(Host::RowsAtCompileTime == size || Host::ColsAtCompileTime == size,
                    "for a buffer of vectors, the matrix's rows or columns must be fixed at their "
                    "length, as in Matrix3Xf");
      require<T, Rank, Vector<Stored, size>, 1>();
      if (Host::RowsAtCompileTime == size) {
        std::ranges::reverse(result.extents);
        std::ranges::reverse(result.strides);
      }
    } else if constexpr (!wanted.dynamic) {
      require<T, Rank, Stored, is_flat ? 1 : 2>();
    }
    if constexpr (is_flat) {
      result.extents = {host.size()};
      result.strides = {Host::ColsAtCompileTime == 1 ? host.rowStride() : host.colStride()};
    }
    return result;
  }

  template <typename T, int Rank, typename Given, int GivenRank>
  static constexpr void require() {
    require_buffer<T, Rank, std::conditional_t<read_only, const Given, Given>, GivenRank>();
  }
};

// The map is const if the element is.
template <typename Plain, typename Item>
auto map_as(Item* data, Eigen::Index rows, Eigen::Index columns) {
  using Map = Eigen::Map<std::conditional_t<std::is_const_v<Item>, const Plain, Plain>>;
  return Map(reinterpret_cast<typename Map::PointerArgType>(data), rows, columns);
}

template <typename Item>
auto map_elements(std::span<Item> items) {
  using Stored = typename HostValue<std::remove_const_t<Item>>::Type;
  constexpr Shape shape = form_of<Stored>.shape;
  static_assert(shape.rank < 2, "only scalars and vectors can be viewed as one Eigen matrix");
  using Scalar = EigenScalar<EntryOf<Stored>>;
  if constexpr (shape.rank == 0) {
    return map_as<Eigen::Matrix<Scalar, Eigen::Dynamic, 1>>(items.data(), std::ssize(items), 1);
  } else {
    return map_as<Eigen::Matrix<Scalar, shape.rows, Eigen::Dynamic>>(items.data(), shape.rows,
                                                                     std::ssize(items));
  }
}

template <int Rank, typename Whole>
auto map_array(Whole& array, Where where) {
  const auto items = array.host_span(where);
  if constexpr (Rank == 1) {
    return map_elements(items);
  } else {
    using Item = typename decltype(items)::value_type;
    static_assert(Rank == 2 && Number<Item>, "an Eigen matrix has two axes in all");
    using Plain = Eigen::Matrix<EigenScalar<Item>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    return map_as<Plain>(items.data(), array.extent(0), array.extent(1));
  }
}

}  // namespace detail

// A Vector or Matrix also converts by itself, where the Eigen type is named.
template <typename T, int Size>
Eigen::Matrix<detail::EigenScalar<T>, Size, 1> to_eigen(const Vector<T, Size>& vector) {
  return vector;
}

template <typename T, int Rows, int Columns>
Eigen::Matrix<detail::EigenScalar<T>, Rows, Columns> to_eigen(
    const Matrix<T, Rows, Columns>& matrix) {
  Eigen::Matrix<detail::EigenScalar<T>, Rows, Columns> result;
  for (int k = 0; k < Rows * Columns; ++k) {
    result(k / Columns, k % Columns) =
        detail::same_value<detail::EigenScalar<T>>(matrix.entries[k]);
  }
  return result;
}

// Views of memory on the host, with no copy. Scalars form a column, vectors are the columns of a
// matrix, and a 2-D Array is a row-major matrix. An Array on a GPU throws.

template <std::ranges::contiguous_range Host>
  requires std::ranges::borrowed_range<Host>
auto eigen_map(Host&& host) {
  return detail::map_elements(std::span(std::ranges::data(host), std::ranges::size(host)));
}

template <typename T, int Rank>
auto eigen_map(Array<T, Rank>& array, detail::Where where = detail::Where::current()) {
  return detail::map_array<Rank>(array, where);
}

template <typename T, int Rank>
auto eigen_map(const Array<T, Rank>& array, detail::Where where = detail::Where::current()) {
  return detail::map_array<Rank>(array, where);
}

}  // namespace taichi_lite::dsl
