// Trees of dense and sparse nodes, and the fields that are placed in them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/array.h"
#include "taichi_lite/dsl/operand.h"
#include "taichi_lite/runtime/layout.h"
#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::dsl {

namespace quant = taichi_lite::quant;

namespace detail {

class TreeStorage;
struct FieldHandle;
struct WordHandle;

struct NodeHandle {
  std::shared_ptr<TreeStorage> tree;
  Layout::NodeId id = Layout::root;
  std::vector<std::int64_t> extents;
  bool is_sparse = false;  // it or a node above it

  static NodeHandle make_root(std::shared_ptr<Device> device, DType index, Where where);
  [[nodiscard]] NodeHandle add_grid(Layout::Kind kind, std::span<const std::int64_t> sizes,
                                    Where where) const;
  [[nodiscard]] NodeHandle add_list(std::int64_t max_length, std::int64_t chunk_size,
                                    Where where) const;
  [[nodiscard]] FieldHandle place(std::string name, Form element,
                                  std::span<const std::int64_t> offset, Where where) const;
  // The word of bitpacked fields, which have the offset.
  [[nodiscard]] WordHandle add_word(int bits, std::span<const std::int64_t> offset,
                                    Where where) const;
  [[nodiscard]] FieldHandle place_array(std::string name, DType dtype, const quant::Format& format,
                                        std::span<const std::int64_t> per_word, int bits,
                                        Where where) const;
  void deactivate_all() const;
};

struct WordHandle {
  NodeHandle node;
  Layout::NodeId leaf = 0;
  std::vector<std::int64_t> origin;

  [[nodiscard]] FieldHandle place(std::string name, Form element, const quant::Format& format,
                                  bool shared_exponent, Where where) const;
};

// The part of a field that does not refer to its tree.
struct PlacedField {
  std::string name;
  Form element;
  std::vector<std::int64_t> origin;
  Layout::NodeId first_leaf = 0;  // the other components follow it
  // Of a quantised field, whose components are members of the word at that leaf instead.
  std::optional<int> first_member = {};
};

struct FieldHandle {
  NodeHandle node;  // of a quant array, with the extents of its elements
  PlacedField placed;

  // These fix the tree's layout.
  [[nodiscard]] FieldHandle words() const;  // those that hold a quantised field
  [[nodiscard]] FieldView view(Where where) const;
  // Throws if the elements of the whole domain would fit in no memory.
  [[nodiscard]] FieldView view_to_copy(Where where) const;
  [[nodiscard]] Constant read(std::span<const std::int64_t> indices, Where where) const;
  void write(std::span<const std::int64_t> indices, const Constant& value, Where where) const;
};

}  // namespace detail

// A grid in a tree, whose elements start at zero. A kernel takes it through `Builder::buffer`.
// Copies share the memory, and keep the whole tree alive.
template <typename T, int Rank = 1, typename Index = std::int32_t>
class Field {
  using Where = detail::Where;
  using Indices = std::array<std::int64_t, Rank>;

 public:
  [[nodiscard]] const std::string& name() const { return handle_.placed.name; }
  [[nodiscard]] std::int64_t extent(int axis) const {
    return handle_.node.extents.at(static_cast<std::size_t>(axis));
  }
  // The first index on the axis.
  [[nodiscard]] std::int64_t offset(int axis) const {
    return handle_.placed.origin.at(static_cast<std::size_t>(axis));
  }

  // An inactive cell reads as zero, and a write activates it.
  [[nodiscard]] T read(const Indices& indices, Where where = Where::current()) const {
    return handle_.read(indices, where).template as<T>();
  }
  void write(const Indices& indices, const T& value, Where where = Where::current()) const {
    handle_.write(indices, value, where);
  }

  // Sets the active cells.
  void fill(const T& value, Where where = Where::current()) const {
    handle_.view(where).fill(Constant(value).entries());
  }
  // Takes an element for every cell, with the last axis varying fastest, and activates the cells
  // whose elements are not zero.
  template <std::ranges::sized_range Source>
  void copy_from(const Source& source, Where where = Where::current()) const {
    detail::copy_elements_from<T, Rank>(handle_.view_to_copy(where), source, where);
  }
  [[nodiscard]] std::vector<T> to_vector(Where where = Where::current()) const {
    return detail::elements_of<T>(handle_.view_to_copy(where));
  }

 private:
  friend struct detail::Access;

  explicit Field(detail::FieldHandle handle) : handle_(std::move(handle)) {}

  detail::FieldHandle handle_;
};

// One word in each cell of a node, which quantised fields share.
template <int Rank, typename Index = std::int32_t>
class Bitpacked {
  using Where = detail::Where;

 public:
  // Gives the next bits of the word to each scalar of an element. They compute in the scalar type
  // of `T`, whatever the format says. With `shared_exponent`, they store one exponent between them.
  template <typename T>
  Field<T, Rank, Index> place(std::string name, const quant::Format& format,
                              bool shared_exponent = false, Where where = Where::current()) const {
    static_assert(!detail::form_of<T>.dynamic, "a field's type is known to C++");
    return detail::Access::make<Field<T, Rank, Index>>(
        handle_.place(std::move(name), detail::form_of<T>, format, shared_exponent, where));
  }

 private:
  friend struct detail::Access;

  explicit Bitpacked(detail::WordHandle handle) : handle_(std::move(handle)) {}

  detail::WordHandle handle_;
};

// A grid of cells, each of which holds the node's children. Its indices count from 0.
template <int Rank, typename Index = std::int32_t>
class Node {
  using Where = detail::Where;
  // An array lets braces give the number of extents.
  template <int Count>
  using Extents = std::int64_t[Count];  // NOLINT(modernize-avoid-c-arrays)
  template <int Count>
  using Child = Node<std::max(Rank, Count), Index>;

 public:
  // Each of these divides the first `Count` axes further. An extent of 1 leaves an axis as it is.
  template <int Count>
  Child<Count> dense(const Extents<Count>& extents, Where where = Where::current()) const {
    return grid<Count>(Layout::Kind::dense, extents, where);
  }
  // A cell has memory for its contents only while it is active.
  template <int Count>
  Child<Count> pointer(const Extents<Count>& extents, Where where = Where::current()) const {
    return grid<Count>(Layout::Kind::pointer, extents, where);
  }
  // Every cell has memory, and is active or not.
  template <int Count>
  Child<Count> bitmasked(const Extents<Count>& extents, Where where = Where::current()) const {
    return grid<Count>(Layout::Kind::bitmasked, extents, where);
  }
  // A list in each cell, along a new last axis. It gains memory for about `chunk_size` cells at a
  // time.
  Node<Rank + 1, Index> dynamic(std::int64_t max_length, std::int64_t chunk_size = 64,
                                Where where = Where::current()) const {
    return detail::Access::make<Node<Rank + 1, Index>>(
        handle_.add_list(max_length, chunk_size, where));
  }

  // Stores an element in each cell, beside those of the fields placed here before. `offset` is the
  // field's first index on each axis.
  template <typename T>
  Field<T, Rank, Index> place(std::string name, const std::array<std::int64_t, Rank>& offset = {},
                              Where where = Where::current()) const {
    static_assert(!detail::form_of<T>.dynamic, "a field's type is known to C++");
    return detail::Access::make<Field<T, Rank, Index>>(
        handle_.place(std::move(name), detail::form_of<T>, offset, where));
  }

  // A word of 8, 16, 32 or 64 bits in each cell, for quantised fields with this offset.
  Bitpacked<Rank, Index> bitpacked(int bits, const std::array<std::int64_t, Rank>& offset = {},
                                   Where where = Where::current()) const {
    return detail::Access::make<Bitpacked<Rank, Index>>(handle_.add_word(bits, offset, where));
  }
  // A field of quantised scalars that divides each cell further, as `dense` does, within one word.
  template <typename T, int Count>
  Field<T, std::max(Rank, Count), Index> quant_array(std::string name, const quant::Format& format,
                                                     const Extents<Count>& extents, int bits,
                                                     Where where = Where::current()) const {
    return detail::Access::make<Field<T, std::max(Rank, Count), Index>>(
        handle_.place_array(std::move(name), dtype_of<T>, format, extents, bits, where));
  }

  [[nodiscard]] std::int64_t extent(int axis) const {
    return handle_.extents.at(static_cast<std::size_t>(axis));
  }
  // Deactivates every cell of the sparse nodes here and below.
  void deactivate_all() const { handle_.deactivate_all(); }

 protected:
  explicit Node(detail::NodeHandle handle) : handle_(std::move(handle)) {}

 private:
  friend struct detail::Access;

  template <int Count>
  Child<Count> grid(Layout::Kind kind, std::span<const std::int64_t> extents, Where where) const {
    return detail::Access::make<Child<Count>>(handle_.add_grid(kind, extents, where));
  }

  detail::NodeHandle handle_;
};

// The root: a single cell on one device. The first use of a field or a node, by the host or by a
// kernel, fixes the layout. Loops have indices of type `Index`, which must hold all of them.
template <typename Index = std::int32_t>
class Tree : public Node<0, Index> {
  static_assert(std::same_as<Index, std::int32_t> || std::same_as<Index, std::int64_t>,
                "a tree's index type is int32_t or int64_t");

 public:
  explicit Tree(std::shared_ptr<Device> device, detail::Where where = detail::Where::current())
      : Node<0, Index>(detail::NodeHandle::make_root(std::move(device), dtype_of<Index>, where)) {}
};

}  // namespace taichi_lite::dsl
