// Loads object code into this process, through JITLink.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "taichi_lite/runtime/cpu/pages.h"

namespace taichi_lite::codegen::x64 {

// Any thread may use it.
class Linker {
 public:
  struct Loaded {
    void* symbol;
    std::shared_ptr<void> code;  // unloads the objects when it is dropped
  };
  // The objects hold only code and constants, and each may call those before it. Throws an Error
  // of kind `out_of_memory`.
  Loaded load(const std::vector<std::string>& objects, const char* symbol);

 private:
  cpu::PagePool pool_{cpu::PageAccess::read_execute};
};

}  // namespace taichi_lite::codegen::x64
