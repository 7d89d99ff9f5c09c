// The host's reads and writes of one scalar component of a sparse field. FieldView calls these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "taichi_lite/runtime/sparse/host_columns.h"

namespace taichi_lite::sparse {

// Indices count from 0, and lie within the extents.
class ComponentAccess {
 public:
  ComponentAccess(Tree& tree, int column, std::int64_t offset, int scalar_bytes,
                  std::span<const std::int64_t> extents);

  [[nodiscard]] Bits read(std::span<const std::int64_t> indices) const;
  // Activates the cell.
  void write(std::span<const std::int64_t> indices, Bits value) const;
  // The same two, for several accesses within one `with_columns`.
  [[nodiscard]] Bits read(HostColumns& columns, std::span<const std::int64_t> indices) const;
  void write(HostColumns& columns, std::span<const std::int64_t> indices, Bits value) const;
  // Sets the active cells only.
  void fill(Bits value) const;
  // Replaces the value of each active cell.
  void transform(const std::function<Bits(Bits)>& change) const;

  // The host's side has a scalar for every cell in row-major order, `stride` bytes apart. This
  // leaves those of inactive cells alone, or sets them to zero.
  void copy_to_host(std::byte* host, std::int64_t stride) const;
  // Activates and sets the cells whose row-major number is `chosen`, and zeroes the others.
  void copy_from_host(const std::byte* host, std::int64_t stride,
                      const std::function<bool(std::int64_t element)>& chosen) const;

 private:
  // The cells along the innermost axis of a container, whose positions are consecutive.
  struct Row {
    std::size_t axis = 0;
    std::int64_t length = 1;
    std::int64_t element_step = 0;
    bool has_marks = false;  // each of its cells is active or not by itself
  };

  [[nodiscard]] Row row() const;
  void fill_run(HostColumns& columns, std::int64_t first, std::int64_t count, Bits value) const;
  [[nodiscard]] std::int64_t offset_of(std::int64_t position) const {
    return offset_ + (position * item_bytes_);
  }

  Tree& tree_;
  int column_;
  int node_;
  std::int64_t offset_;
  std::int64_t item_bytes_;
  int scalar_bytes_;
  std::span<const std::int64_t> extents_;
};

}  // namespace taichi_lite::sparse
