#include "taichi_lite/runtime/signature.h"

#include "taichi_lite/runtime/footprint.h"

namespace taichi_lite {

Variant variant_for(const Signature& signature, std::span<const Slot> arguments) {
  Variant variant;
  for (const Parameter& array : signature.parameters) {
    if (array.kind != Parameter::Kind::array) continue;
    const Footprint footprint = footprint_of(array, arguments);
    variant.strided |= footprint.strided;
    variant.wide |= footprint.wide;
    variant.aliased |=
        array.written && footprint.strided && ArrayAxes(array, arguments).may_repeat();
    for (const Parameter& other : signature.parameters) {
      const bool is_new_pair = other.kind == Parameter::Kind::memory ||
                               (other.kind == Parameter::Kind::array && &other < &array);
      if (is_new_pair && (array.written || other.written) && !variant.aliased) {
        variant.aliased = footprint.overlaps(footprint_of(other, arguments));
      }
    }
  }
  return variant;
}

Variant jit_variant_for(const Signature& signature, std::span<const Slot> arguments) {
  // Coordinates and the channels of a pixel.
  constexpr Slot longest_row = 4;
  Variant variant = variant_for(signature, arguments);
  int shift = 0;
  for (const Parameter& array : signature.parameters) {
    if (variant.strided || shift == 64) break;
    if (array.kind == Parameter::Kind::array && array.rank > 1) {
      const Slot length = arguments[static_cast<std::size_t>(array.extent_slot(array.rank - 1))];
      if (length <= longest_row) variant.short_rows |= length << shift;
    }
    shift += Variant::bits_per_row;
  }
  return variant;
}

}  // namespace taichi_lite
