// Strided arrays of scalars, and the views of them that cost no copy.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "taichi_lite/runtime/device.h"

namespace taichi_lite::ops {

// One number for each axis. They are stored inline, so that a small call allocates little.
class Sizes {
 public:
  static constexpr int capacity = 32;

  // Only the entries in use are ever written or copied.
  // NOLINTNEXTLINE(modernize-use-equals-default): that would let `{}` zero them all.
  Sizes() {}
  Sizes(const Sizes& other) { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp): each entry stays as it is.
  Sizes& operator=(const Sizes& other) {
    size_ = other.size_;
    for (int axis = 0; axis < size_; ++axis) values_[axis] = other.values_[axis];
    return *this;
  }
  ~Sizes() = default;
  Sizes(std::initializer_list<std::int64_t> values) { append({values.begin(), values.size()}); }
  explicit Sizes(std::span<const std::int64_t> values) { append(values); }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size_; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  bool operator==(const Sizes& other) const { return std::ranges::equal(*this, other); }

  // Both throw an Error of kind `argument` beyond the capacity.
  void push_back(std::int64_t value);
  void append(std::span<const std::int64_t> values);

  [[nodiscard]] std::span<const std::int64_t> before(int axis) const {
    return {begin(), begin() + axis};
  }
  [[nodiscard]] std::span<const std::int64_t> from(int axis) const {
    return {begin() + axis, end()};
  }
  [[nodiscard]] Sizes with(int axis, std::int64_t value) const;

 private:
  int size_ = 0;
  std::array<std::int64_t, capacity> values_;
};

inline std::int64_t divide_up(std::int64_t count, std::int64_t parts) {
  return (count + parts - 1) / parts;
}
// Throws an Error of kind `out_of_memory` if it exceeds 59 bits.
std::int64_t product(std::span<const std::int64_t> extents);
// As Python shows a tuple.
std::string describe(std::span<const std::int64_t> sizes);

struct Array {
  std::byte* address = nullptr;  // of the first element, on the device; aligned to the dtype
  DType dtype = DType::f32;
  Sizes extents;
  Sizes strides;                       // in elements; of either sign, or zero
  std::shared_ptr<Allocation> memory;  // null if the caller keeps the memory alive
  std::optional<Bits> constant;        // the value of every element of an array with no memory

  // Row-major.
  static Array contiguous(std::byte* address, DType dtype, const Sizes& extents);
  static Array filled(DType dtype, Bits value, const Sizes& extents = {});

  [[nodiscard]] int rank() const { return extents.size(); }
  [[nodiscard]] std::int64_t count() const { return product(extents); }
  [[nodiscard]] bool is_contiguous() const;
  // Whether two positions may name one element.
  [[nodiscard]] bool may_repeat() const;

  // The elements from the lowest address to the highest, and how many lie below the first.
  struct Span {
    std::int64_t count = 0;
    std::int64_t below = 0;
  };
  [[nodiscard]] Span span() const;
  [[nodiscard]] bool may_overlap(const Array& other) const;

  // The same bits as another type of the same size.
  [[nodiscard]] Array as(DType type) const;
  [[nodiscard]] Array sliced(int axis, std::int64_t begin, std::int64_t length) const;
  // The corner with these extents. An axis of one element is repeated to reach them.
  [[nodiscard]] Array resized(const Sizes& wanted) const;
  // A 1-D array along `axis`, repeated along every other.
  [[nodiscard]] Array spread(int axis, const Sizes& wanted) const;
  // Cuts each axis that repeats one element, other than `kept`, down to that element.
  [[nodiscard]] Array without_repeats(int kept = -1) const;
  // Joins the first `axes` axes into one, if the strides allow it.
  [[nodiscard]] std::optional<Array> flattened(int axes) const;
};

}  // namespace taichi_lite::ops
