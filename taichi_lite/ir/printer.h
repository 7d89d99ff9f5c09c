// Writes IR as text for people to read.
#pragma once

#include <string>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::ir {

std::string to_text(const Kernel& kernel);

}  // namespace taichi_lite::ir
