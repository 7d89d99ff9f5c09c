// Loads object code into this process, through JITLink.
#pragma once

#include <memory>
#include <string>

#include "taichi_lite/runtime/cpu/pages.h"

namespace taichi_lite::codegen::x64 {

// Any thread may use it.
class Linker {
 public:
  struct Loaded {
    void* symbol;
    std::shared_ptr<void> code;  // unloads the object when it is dropped
  };
  // The object holds only code and constants. Throws an Error of kind `out_of_memory`.
  Loaded load(const std::string& object, const char* symbol);

 private:
  cpu::PagePool pool_{cpu::PageAccess::read_execute};
};

}  // namespace taichi_lite::codegen::x64
