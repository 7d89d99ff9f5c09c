// An array or a field as a kernel sees it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/dsl/variable.h"

namespace taichi_lite::dsl {

struct BufferType {
  DType dtype = DType::f32;
  int rank = 1;
  Shape element;
  DType index = DType::i32;  // of its extents and of loops over it: i32 or i64
  Order order = Order::row_major;
};

inline constexpr int dynamic_rank = -1;

namespace detail {

struct BufferHandle {
  std::shared_ptr<Trace> trace;
  int number = 0;
  BufferType type;

  [[nodiscard]] Term extent(int axis, Where where) const;
  [[nodiscard]] Term element(std::span<const Term> indices, Where where) const;
};

// All the indices of an element: `i`, `{i, j}`, a vector value, or a std::vector of values.
template <int Rank>
struct Subscript {
  Subscript(Where at = Where::current()) : where(at) { require_count<0>(); }
  template <Operand A>
  Subscript(const A& index, Where at = Where::current()) : terms{term_of(index)}, where(at) {
    static_assert(form<A>.may_be_integer(), "an index must be an integer");
    if constexpr (!form<A>.dynamic) require_count<form<A>.shape.count()>();
  }
  Subscript(std::initializer_list<Coordinate> indices, Where at = Where::current()) : where(at) {
    for (const Coordinate& index : indices) terms.push_back(index.term);
  }
  template <Operand A>
  Subscript(const std::vector<A>& indices, Where at = Where::current()) : where(at) {
    for (const A& index : indices) terms.push_back(term_of(index));
  }

  template <int Count>
  static constexpr void require_count() {
    static_assert(Rank == dynamic_rank || Rank == Count, "a buffer takes one index for each axis");
  }

  std::vector<Term> terms;
  Where where;
};

}  // namespace detail

// A const T makes it read-only. With 32-bit indices, a launch refuses an extent of 2^31 or more.
template <typename T, int Rank = 1, typename Index = std::int32_t, Order Storage = Order::row_major>
class Buffer {
  static_assert(std::same_as<Index, std::int32_t> || std::same_as<Index, std::int64_t> ||
                    std::same_as<Index, Dynamic>,
                "a buffer's index type is int32_t or int64_t");
  using Stored = detail::TypeFor<detail::form_of<std::remove_const_t<T>>>;
  using Reference = std::conditional_t<std::is_const_v<T>, Value<Stored>, Element<Stored>>;

 public:
  Buffer(const Buffer&) = default;
  // Rebinding a name inside a branch would take effect whether or not the branch is taken.
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() = default;

  [[nodiscard]] const BufferType& type() const { return handle_.type; }

  Value<Index> extent(int axis, detail::Where where = detail::Where::current()) const {
    return detail::Access::make<Value<Index>>(handle_.extent(axis, where));
  }
  Value<Index> size(detail::Where where = detail::Where::current()) const {
    static_assert(Rank == 1, "only a 1-D buffer has a size(); use extent(axis)");
    return extent(0, where);
  }

  Reference operator[](const detail::Subscript<Rank>& index) const {
    const detail::Term place = handle_.element(index.terms, index.where);
    return detail::Access::make<Reference>(std::is_const_v<T> ? detail::snapshot(place) : place);
  }
  template <detail::Operand... Rest>
  Reference operator()(const detail::Coordinate& first, const Rest&... rest) const {
    detail::Subscript<Rank>::template require_count<1 + sizeof...(Rest)>();
    return (*this)[detail::Subscript<Rank>({first, detail::Coordinate(rest)...}, first.where)];
  }
  // The one element of a buffer of rank 0.
  Reference operator()(detail::Where where = detail::Where::current()) const {
    return (*this)[detail::Subscript<Rank>(where)];
  }

 private:
  friend struct detail::Access;

  explicit Buffer(detail::BufferHandle handle) : handle_(std::move(handle)) {}

  detail::BufferHandle handle_;
};

template <typename T, int Rank = 2, typename Index = std::int32_t>
using ColumnMajorBuffer = Buffer<T, Rank, Index, Order::column_major>;

// Made by Builder::buffer, from a BufferType.
using DynamicBuffer = Buffer<Dynamic, dynamic_rank, Dynamic>;

}  // namespace taichi_lite::dsl
