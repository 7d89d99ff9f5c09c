// The user's choices that change the code which a kernel compiles to.
#pragma once

#include <string>

namespace taichi_lite {

struct CompileOptions {
  bool check_bounds = false;
  // SIMD lanes for each parallel loop: 1, 2, 4, 8, 16 or 32, or 0 to choose loop by loop.
  int lanes = 0;
  // The instruction set: "native", or "x86-64", "x86-64-v2", "x86-64-v3" or "x86-64-v4".
  std::string cpu = "native";
};

}  // namespace taichi_lite
