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
namespace sparse {
class ComponentAccess;
class Tree;
}  // namespace sparse
namespace quant {
struct PackedView;
}

// Copies of a view share its memory, and keep that and the device alive.
struct FieldView {
  struct Component {
    std::shared_ptr<Allocation> memory;
    Placement placement;
  };

  // Where a component of a sparse field lies. Its Component has that column's memory, and a
  // placement whose one index is a cell's position.
  struct SparseComponent {
    std::shared_ptr<sparse::Tree> tree;
    int column = 0;
  };

  std::shared_ptr<Device> device;
  DType dtype = DType::f32;
  Shape element;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> origin;          // the first index on each axis
  std::vector<Component> components;         // one for each scalar of the element
  std::vector<SparseComponent> sparse = {};  // likewise, or none if the field is dense
  // Of a quantised field, whose dtype is the one that it computes in. `components` and `sparse` are
  // then those of the words that hold its scalars.
  std::shared_ptr<const quant::PackedView> packed = {};

  enum class Contents : std::uint8_t { zeroed, unspecified };

  // A C-contiguous array in an allocation of its own.
  static FieldView allocate(std::shared_ptr<Device> device, DType dtype, Shape element,
                            std::vector<std::int64_t> extents,
                            Contents contents = Contents::zeroed);

  [[nodiscard]] bool is_sparse() const { return !sparse.empty(); }
  [[nodiscard]] std::int64_t element_count() const;
  // Whether its scalars lie as those of a C-contiguous array do.
  [[nodiscard]] bool is_contiguous() const;
  // Of a sparse view that is not quantised. The access takes indices that count from the origin.
  [[nodiscard]] sparse::ComponentAccess sparse_access(int component) const;
  [[nodiscard]] std::vector<std::int64_t> from_origin(std::span<const std::int64_t> indices) const;

  // A view of the box's elements, with the same indices. Where the layout has blocks, it takes in
  // the rest of each block. The box is not empty, and lies within this view, which is dense.
  [[nodiscard]] FieldView around(const Box& box) const;

  // These four throw an Error of kind `index` for an index that is out of range. Only a dense
  // field's elements have an address. An inactive cell reads as zero, and a write activates it.
  void check_indices(std::span<const std::int64_t> indices, int component) const;
  [[nodiscard]] std::byte* address(std::span<const std::int64_t> indices, int component) const;
  [[nodiscard]] Bits read(std::span<const std::int64_t> indices, int component) const;
  void write(std::span<const std::int64_t> indices, int component, Bits value) const;

  // The host's side is C-contiguous, with the element's axes last. A copy from it activates the
  // elements that are not zero.
  void copy_to_host(void* host) const;
  void copy_from_host(const void* host) const;
  // `source` has the same dtype, element and extents, in any layout and on any device. It
  // activates every element.
  void copy_from(const FieldView& source) const;
  // Sets every active element. `value` has one word for each component.
  void fill(std::span<const Bits> value) const;
};

}  // namespace taichi_lite
