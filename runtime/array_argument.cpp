#include "taichi_lite/runtime/array_argument.h"

#include <array>
#include <cstddef>

namespace taichi_lite {

Slot empty_array_address() {
  alignas(64) static constexpr std::array<std::byte, empty_array_bytes> readable{};
  return reinterpret_cast<Slot>(&readable[readable.size() / 2]);
}

ArrayFaults faults_of(const ArrayArgument& array, const Parameter& parameter) {
  const std::span<const std::int64_t> extents = array.extents;
  const Shape element = parameter.shape;
  const auto rank = static_cast<std::size_t>(parameter.rank);
  const bool has_rank = std::ssize(extents) == parameter.rank + element.rank;
  return {
      .dtype = array.dtype != parameter.dtype,
      .rank = !has_rank,
      .element = has_rank && ((element.rank > 0 && extents[rank] != element.rows) ||
                              (element.rank > 1 && extents[rank + 1] != element.columns)),
      .negative_extent = std::ranges::any_of(extents, [](std::int64_t each) { return each < 0; }),
      .read_only = array.read_only && parameter.written,
      .null = array.address == nullptr && !array.is_empty(),
      .misaligned = !array.is_aligned()};
}

}  // namespace taichi_lite
