// Arrays that cross to and from other libraries in DLPack capsules, of version 1 or of none.
#pragma once

#include <optional>

#include "bindings.h"
#include "taichi_lite/ops/array.h"

namespace taichi_lite::python {

// An array that an object of Python holds, and that lives as long as that object.
struct ImportedArray {
  ops::Array array;
  std::optional<int> gpu;  // the CUDA ordinal, unless it lies in the host's memory
  bool read_only = false;
  bool is_managed = false;  // it is on the GPU, but the host can address it too
};

inline constexpr const char* misaligned_problem = "is not aligned to its elements; pass a copy";

// The capsule stays unconsumed, so it frees the array as usual. Throws an Error of kind `type` or
// `argument`, whose message continues a sentence that starts with the array's name.
ImportedArray read_capsule(py::handle capsule);

// Only such a capsule says whether its array is read-only.
bool is_versioned(py::handle capsule);

// The consumer shares in the ownership of `array.memory`.
py::object make_capsule(const ops::Array& array, std::optional<int> gpu, bool versioned,
                        bool is_copy = false);

// The C functions through which a library exchanges its arrays with no capsule, from DLPack 1.3.
class Exchange {
 public:
  // Nothing if this class of arrays offers none.
  static std::optional<Exchange> of(py::handle array_class);

  // `object` is of that class. Nothing if it is refused. It orders no work on a GPU.
  [[nodiscard]] std::optional<ImportedArray> read(py::handle object) const;
  // An object of that class, which shares in the ownership of the array's memory.
  [[nodiscard]] py::object wrap(const ops::Array& array, std::optional<int> gpu) const;

 private:
  struct Table;
  explicit Exchange(const Table* table) : table_(table) {}

  const Table* table_;  // lives as long as the process
};

}  // namespace taichi_lite::python
