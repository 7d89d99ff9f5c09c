// A grid of scalars, vectors or matrices in a device's memory, as the host reads and writes it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/runtime/box.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/placement.h"

namespace taichi_lite {

// Copies of a view share its memory, and keep that and the device alive.
struct FieldView {
  struct Component {
    std::shared_ptr<Allocation> memory;
    Placement placement;
  };

  std::shared_ptr<Device> device;
  DType dtype = DType::f32;
  Shape element;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> origin;   // the first index on each axis
  std::vector<Component> components;  // one for each scalar of the element

  // A zeroed, C-contiguous array in an allocation of its own.
  static FieldView allocate(std::shared_ptr<Device> device, DType dtype, Shape element,
                            std::vector<std::int64_t> extents);

  [[nodiscard]] std::int64_t element_count() const;

  // A view of the box's elements, with the same indices. Where the layout has blocks, it takes in
  // the rest of each block. The box is not empty, and lies within this view.
  [[nodiscard]] FieldView around(const Box& box) const;

  // These three throw an Error of kind `index` for an index that is out of range.
  [[nodiscard]] std::byte* address(std::span<const std::int64_t> indices, int component) const;
  [[nodiscard]] Bits read(std::span<const std::int64_t> indices, int component) const;
  void write(std::span<const std::int64_t> indices, int component, Bits value) const;

  // The host's side is C-contiguous, with the element's axes last.
  void copy_to_host(void* host) const;
  void copy_from_host(const void* host) const;
  // `source` has the same dtype, element and extents, in any layout and on any device.
  void copy_from(const FieldView& source) const;
  // Sets every element. `value` has one word for each component.
  void fill(std::span<const Bits> value) const;
};

}  // namespace taichi_lite
