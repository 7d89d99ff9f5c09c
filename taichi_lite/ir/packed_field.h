// Where a quantised field's scalars lie.
#pragma once

#include <vector>

#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::ir {

// The field is an ordinary buffer with indices until `lower_quantized`, which turns its accesses
// into those of the words.
struct PackedField {
  struct Component {
    // A field of scalars. It has the origin of bitpacked fields, and 0 for a quant array.
    int words = 0;
    quant::Packing packing;
  };

  std::vector<Component> components;
};

}  // namespace taichi_lite::ir
