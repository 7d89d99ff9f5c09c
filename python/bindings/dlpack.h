// Arrays that cross to and from other libraries in DLPack capsules, of version 1 or of none.
#pragma once

#include <optional>

#include "bindings.h"
#include "taichi_lite/ops/array.h"

namespace taichi_lite::python {

// An array that an object of Python holds, and that lives as long as that object.
struct Borrowed {
  ops::Array array;
  std::optional<int> gpu;  // the CUDA ordinal, unless it lies in the host's memory
  bool read_only = false;
};

// The capsule stays unconsumed, so it frees the array as usual. Throws an Error of kind `type` or
// `argument`, whose message continues a sentence that starts with the array's name.
Borrowed read_capsule(py::handle capsule);

// The consumer shares in the ownership of `array.memory`.
py::object make_capsule(const ops::Array& array, std::optional<int> gpu, bool versioned,
                        bool is_copy = false);

}  // namespace taichi_lite::python
