// The 16-bit float types that C++20 lacks, as the host stores them.
#pragma once

#include <cstdint>

#include "taichi_lite/runtime/dtype.h"

namespace taichi_lite {

template <DType Kind>
struct Half {
  Half() = default;
  explicit Half(double value) : bits(static_cast<std::uint16_t>(encode_float(Kind, value))) {}
  explicit operator double() const { return decode_float(Kind, bits); }

  std::uint16_t bits = 0;
};

using Float16 = Half<DType::f16>;
using BFloat16 = Half<DType::bf16>;

}  // namespace taichi_lite
