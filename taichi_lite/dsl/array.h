// An array in a device's memory, which stays there between launches.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "taichi_lite/dsl/array_view.h"
#include "taichi_lite/dsl/constant.h"
#include "taichi_lite/runtime/field_view.h"

namespace taichi_lite::dsl {

namespace detail {

FieldView allocate(std::shared_ptr<Device> device, Form element,
                   std::span<const std::int64_t> extents, Where where);
ArrayView view_of_whole(const FieldView& array);
void require_count(const FieldView& array, std::size_t count, Where where);
// Throws unless the array is on the CPU.
void* host_address(const FieldView& array, Where where);

template <typename T, int Rank, typename Source>
void copy_elements_from(const FieldView& target, const Source& source, Where where) {
  using Item = std::ranges::range_value_t<Source>;
  using Traits = HostValue<Item>;
  require_buffer<T, Rank, typename Traits::Type, Rank>();
  require_count(target, std::ranges::size(source), where);
  if constexpr (std::ranges::contiguous_range<Source> && Traits::in_place &&
                !Traits::column_major) {
    target.copy_from_host(std::ranges::data(source));
  } else {
    const auto staged = std::make_unique<typename Traits::Type[]>(std::ranges::size(source));
    for (std::size_t k = 0; const Item& item : source) staged[k++] = Traits::read(item);
    target.copy_from_host(staged.get());
  }
}

template <typename T>
std::vector<T> elements_of(const FieldView& source) {
  // A std::vector<bool> packs its elements into bits.
  using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
  std::vector<Stored> values(static_cast<std::size_t>(source.element_count()));
  source.copy_to_host(values.data());
  if constexpr (std::same_as<T, bool>) {
    return {values.begin(), values.end()};
  } else {
    return values;
  }
}

}  // namespace detail

// C-contiguous, and zero at first. Copies share the memory, which is freed with the last of them.
template <typename T, int Rank = 1>
class Array {
  using Where = detail::Where;

 public:
  Array(std::shared_ptr<Device> device, const std::array<std::int64_t, Rank>& extents,
        Where where = Where::current())
      : handle_(detail::allocate(std::move(device), detail::form_of<T>, extents, where)) {}

  [[nodiscard]] std::int64_t extent(int axis) const {
    return handle_.extents.at(static_cast<std::size_t>(axis));
  }
  // The number of elements.
  [[nodiscard]] std::int64_t size() const { return handle_.element_count(); }

  void fill(const T& value) { handle_.fill(Constant(value).entries()); }

  // Takes as many elements as the array has, with the last axis varying fastest.
  template <std::ranges::sized_range Source>
  void copy_from(const Source& source, Where where = Where::current()) {
    detail::copy_elements_from<T, Rank>(handle_, source, where);
  }

  [[nodiscard]] std::vector<T> to_vector() const { return detail::elements_of<T>(handle_); }

  // The elements in place. Throws unless the array is on the CPU.
  std::span<T> host_span(Where where = Where::current()) {
    return {static_cast<T*>(detail::host_address(handle_, where)),
            static_cast<std::size_t>(size())};
  }
  std::span<const T> host_span(Where where = Where::current()) const {
    return Array(*this).host_span(where);
  }

 private:
  template <typename Host>
  friend struct detail::HostBuffer;

  FieldView handle_;
};

namespace detail {

template <typename T, int Rank>
struct HostBuffer<const Array<T, Rank>> {
  using Stored = T;

  template <typename Wanted, int WantedRank, typename Given = const T>
  static ArrayView view(const Array<T, Rank>& array) {
    if constexpr (!std::same_as<Wanted, Dynamic>) require_buffer<Wanted, WantedRank, Given, Rank>();
    ArrayView result = view_of_whole(array.handle_);
    result.read_only = std::is_const_v<Given>;
    return result;
  }
};

template <typename T, int Rank>
struct HostBuffer<Array<T, Rank>> {
  using Stored = T;

  template <typename Wanted, int WantedRank>
  static ArrayView view(Array<T, Rank>& array) {
    return HostBuffer<const Array<T, Rank>>::template view<Wanted, WantedRank, T>(array);
  }
};

}  // namespace detail
}  // namespace taichi_lite::dsl
