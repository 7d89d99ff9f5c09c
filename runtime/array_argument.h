// An array that is passed to a kernel: whether it fits its parameter, and what goes into its slots.
// Most of it is inline because every launch asks.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite {

// An axis of this many elements or more needs 64-bit indices.
inline constexpr std::int64_t wide_extent = std::int64_t{1} << 31;

// A kernel may load ahead of its loop's test, so an empty array is given an address in the middle
// of this much readable memory.
inline constexpr std::int64_t empty_array_bytes = 1024;
// That address in the host's memory.
Slot empty_array_address();

// A grid of scalars as its owner describes it. It owns nothing, not even its extents and strides.
// As in NumPy, the axes of a vector or matrix element come last.
struct ArrayArgument {
  const void* address = nullptr;  // of the scalar whose indices are all zero
  DType dtype = DType::f32;
  std::span<const std::int64_t> extents;
  std::span<const std::int64_t> strides;  // one for each extent
  bool strides_in_bytes = false;          // otherwise they count scalars
  bool read_only = false;
  bool on_host = true;  // otherwise it lies on the kernel's device

  [[nodiscard]] bool is_empty() const { return std::ranges::find(extents, 0) != extents.end(); }
  // Whether its slots hold an address of the host, which a GPU cannot reach.
  [[nodiscard]] bool has_host_address() const { return on_host || is_empty(); }

  // Calls `visit` with each stride, counted in scalars. NumPy leaves the stride of an axis that is
  // never stepped along arbitrary, and here it is 0.
  void for_each_stride(const auto& visit) const {
    const int shift =
        strides_in_bytes ? std::countr_zero(static_cast<unsigned>(byte_size(dtype))) : 0;
    const std::int64_t* stride = strides.data();
    for (const std::int64_t extent : extents) {
      visit(extent > 1 ? *stride >> shift : 0);
      ++stride;
    }
  }

  // Whether each scalar starts at a multiple of its size.
  [[nodiscard]] bool is_aligned() const {
    auto offsets = reinterpret_cast<std::intptr_t>(address);
    for (std::size_t axis = 0; strides_in_bytes && axis < extents.size(); ++axis) {
      if (extents[axis] > 1) offsets |= strides[axis];
    }
    return (offsets & (byte_size(dtype) - 1)) == 0 || is_empty();
  }
};

// Each way in which an array does not fit a parameter. The caller words the error, in the terms of
// its own interface.
struct ArrayFaults {
  bool dtype = false;
  bool rank = false;
  bool element = false;  // the rank fits, but the last axes are not those of the element
  bool negative_extent = false;
  bool read_only = false;  // and the kernel writes to it
  bool null = false;       // and not empty
  bool misaligned = false;

  bool operator==(const ArrayFaults&) const = default;
};

ArrayFaults faults_of(const ArrayArgument& array, const Parameter& parameter);

// These two call `emit` with each slot of an array parameter, in order. They need no Parameter,
// since the type of an argument may be what decides which kernel gets it.

// The first `rank` axes are indexed, and the rest are the element's. The array is aligned.
void pack(const ArrayArgument& array, int rank, const auto& emit) {
  const bool is_empty = array.is_empty();
  emit(is_empty ? empty_array_address() : reinterpret_cast<Slot>(array.address));
  for (const std::int64_t extent : array.extents.first(static_cast<std::size_t>(rank))) {
    emit(static_cast<Slot>(extent));
  }
  array.for_each_stride(
      [&](std::int64_t stride) { emit(is_empty ? 0 : static_cast<Slot>(stride)); });
}

// An ndarray has one level for each axis, and the scalars of an element lie side by side.
void pack(const FieldView& ndarray, const auto& emit) {
  const auto& [memory, placement] = ndarray.components.front();
  emit(reinterpret_cast<Slot>(memory->address() + placement.offset));
  for (const std::int64_t extent : ndarray.extents) emit(static_cast<Slot>(extent));
  const int shift = std::countr_zero(static_cast<unsigned>(byte_size(ndarray.dtype)));
  for (const Level& level : placement.levels) emit(static_cast<Slot>(level.stride >> shift));
  if (ndarray.element.rank == 2) emit(static_cast<Slot>(ndarray.element.columns));
  if (ndarray.element.rank > 0) emit(Slot{1});
}

// The extents among the slots that `pack` gave.
inline std::span<const Slot> packed_extents(std::span<const Slot> slots, int rank) {
  return slots.subspan(1, static_cast<std::size_t>(rank));
}

inline bool has_wide_extent(std::span<const Slot> slots, int rank) {
  return std::ranges::any_of(packed_extents(slots, rank),
                             [](Slot extent) { return extent >= Slot{wide_extent}; });
}

}  // namespace taichi_lite
