// The quick way to the memory of an ordinary PyTorch tensor. It runs no Python code.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "dlpack.h"

namespace taichi_lite::python {

class TensorReader {
 public:
  // Nothing for any other object, and for a tensor that is not dense, aligned and on a CPU or a
  // CUDA GPU, or that requires a gradient. Those are imported in Python, which also words the
  // errors.
  std::optional<ImportedArray> read(py::handle object);
  // The same for a tensor or a `Parameter` that may require a gradient. The caller sees to it that
  // autograd is not misled.
  std::optional<ImportedArray> read_ignoring_gradient(py::handle object);

  // A tensor on the memory of this array. `read` has accepted a tensor before.
  [[nodiscard]] py::object wrap(const ops::Array& array, std::optional<int> gpu) const;

  // As `torch_modes.is_mode_active`, but quicker. `read` has accepted a tensor before.
  [[nodiscard]] bool is_mode_active() const;

  // If the object is a tensor of any kind, raises the count by which autograd notices a change.
  void note_write(py::handle object);

 private:
  // Looks PyTorch's classes and functions up, if this object is the first of its tensors.
  void meet(py::handle object);
  bool is_tensor(py::handle object);
  [[nodiscard]] std::optional<ImportedArray> read_memory(py::handle tensor) const;

  py::object tensor_class_;  // empty until the program passes a tensor
  py::object parameter_class_;
  std::optional<Exchange> exchange_;  // an older PyTorch has none, and is asked for each attribute
  py::object from_capsule_;
  py::object increment_version_;
  py::object forward_ad_;
  std::vector<py::object> mode_tests_;
  std::vector<std::pair<py::object, DType>> dtypes_;
  py::str is_cpu_, is_cuda_, get_device_;
  py::str requires_grad_, is_neg_, dtype_, data_ptr_, shape_, stride_, current_level_;
};

}  // namespace taichi_lite::python
