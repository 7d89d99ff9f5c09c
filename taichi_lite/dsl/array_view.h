// Memory that is passed for a buffer, and how the host's containers describe theirs.
#pragma once

#include <cstdint>
#include <ranges>
#include <type_traits>
#include <vector>

#include "taichi_lite/dsl/types.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::dsl {

// A grid of scalars, which it does not own. As in NumPy, the axes of a vector or matrix element
// come last.
struct ArrayView {
  const void* data = nullptr;  // the scalar whose indices are all zero
  DType dtype = DType::f32;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> strides;  // in scalars; none means C-contiguous
  const Device* device = nullptr;     // null for the host's memory
  bool read_only = false;
};

namespace detail {

// The arguments describe the buffer and then what is passed for it. Either element may be const.
template <typename T, int Rank, typename Given, int GivenRank>
constexpr void require_buffer() {
  static_assert(form_of<std::remove_const_t<T>> == form_of<std::remove_const_t<Given>>,
                "the array's element type is not the buffer's");
  static_assert(Rank == GivenRank, "the array's number of axes is not the buffer's");
  static_assert(std::is_const_v<T> || !std::is_const_v<Given>,
                "a const array can only be passed for a Buffer<const T>");
}

// A view of elements that follow one another along `extents`.
ArrayView dense_view(const void* data, Form element, Order order,
                     std::vector<std::int64_t> extents);

// Describes a container that is passed for a buffer. `Host` may be const. `view<T, Rank>` is for a
// Buffer<T, Rank>, and a Dynamic T takes the container as it is.
template <typename Host>
struct HostBuffer {};

template <std::ranges::contiguous_range Host>
  requires std::ranges::sized_range<Host> && HostData<std::ranges::range_value_t<Host>>
struct HostBuffer<Host> {
  using Item = std::remove_reference_t<std::ranges::range_reference_t<Host>>;
  using Traits = HostValue<std::remove_const_t<Item>>;
  using Stored = typename Traits::Type;
  static_assert(Traits::in_place && sizeof(Item) == sizeof(Stored),
                "the elements must hold their entries alone");

  template <typename T, int Rank>
  static ArrayView view(Host& host) {
    if constexpr (!std::same_as<T, Dynamic>) {
      require_buffer<T, Rank, std::conditional_t<std::is_const_v<Item>, const Stored, Stored>, 1>();
    }
    ArrayView result = dense_view(std::ranges::data(host), form_of<Stored>,
                                  Traits::column_major ? Order::column_major : Order::row_major,
                                  {static_cast<std::int64_t>(std::ranges::size(host))});
    result.read_only = std::is_const_v<Item>;
    return result;
  }
};

template <typename Host>
concept Container = requires { typename HostBuffer<std::remove_reference_t<Host>>::Stored; };

}  // namespace detail

// The memory of a std::vector, a std::span, an Array or, with eigen.h, a dense Eigen object.
template <detail::Container Host>
ArrayView view_of(Host&& host) {
  return detail::HostBuffer<std::remove_reference_t<Host>>::template view<Dynamic, 0>(host);
}

}  // namespace taichi_lite::dsl
