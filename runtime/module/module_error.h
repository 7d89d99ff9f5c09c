// The error for a module that cannot be saved or loaded.
#pragma once

#include <string>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::aot {

class ModuleError : public Error {
 public:
  explicit ModuleError(const std::string& message) : Error(ErrorKind::device, message) {}
};

}  // namespace taichi_lite::aot
