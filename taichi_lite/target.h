// What the passes need to know about the machine that a kernel is compiled for.
#pragma once

#include "taichi_lite/runtime/dtype.h"

namespace taichi_lite {

struct Target {
  bool is_gpu = false;
  int threads = 0;  // the most that run a loop; 0 if unknown until launch
  int vector_bits = 128;
  int narrowest_masked_bits = 0;  // of the scalars that masked loads and stores move; 0 for none
  bool fused = false;             // mul_add rounds once
  bool converts_f16 = false;      // between f16 and f32, in one instruction
  bool computes_f16 = false;      // it adds, multiplies and compares f16 as it is
  bool computes_bf16 = false;     // likewise, and converts between bf16 and f32

  [[nodiscard]] bool masks_access(DType type) const {
    return narrowest_masked_bits != 0 && 8 * byte_size(type) >= narrowest_masked_bits;
  }
};

}  // namespace taichi_lite
