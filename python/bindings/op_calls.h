// What every op's binding does around its work. Python's `native_operand` turns an unusual array
// into a NumPy array, a DLPack capsule or a strided FieldView. Results take the form and the place
// of the first operand.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "foreign_array.h"
#include "foreign_streams.h"
#include "gil.h"
#include "runtime.h"
#include "taichi_lite/ops/ops.h"
#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {

// Python knows it as `Ops`.
struct Library {
  Library(const Runtime& runtime, std::optional<int> ordinal);

  std::shared_ptr<Device> device;
  std::optional<int> gpu;
  ops::Context context;
  cpu::Allocator host_memory;
  TensorReader tensors;
  StreamFinder streams;
  py::object native_operand;
};

std::string type_name(py::handle object);
// The ops raise Python's own exceptions, as NumPy and PyTorch do.
[[noreturn]] void raise(const Error& error, const std::string& subject = {});
std::int64_t integer_from(py::handle number, std::string_view what);

// One array argument or, given `number_type`, a number in its place.
class Operand {
 public:
  Operand(Library& library, py::handle object, std::string_view what,
          std::optional<DType> number_type = {});

  [[nodiscard]] const ops::Array& array() const { return *array_; }
  [[nodiscard]] bool is_read_only() const { return read_only_; }
  // Whether it is in the host's memory while the backend is a GPU.
  [[nodiscard]] bool is_staged(const Library& library) const { return library.gpu && !gpu_; }
  [[nodiscard]] ops::Array on_device(const Library& library) const {
    return is_staged(library) ? library.context.upload(array()) : array();
  }

  void add_stream_to(ForeignStreams& streams, Library& library) const;
  // Moves a contiguous result from the device to where this operand is. It needs no GIL.
  void bring_beside(Library& library, ops::Array& result) const;
  // Such a result as the kind of array that this operand is.
  [[nodiscard]] py::object present(const Library& library, const ops::Array& result) const;

 private:
  py::handle object_;
  ForeignArray foreign_;
  std::optional<ops::Array> number_;
  const ops::Array* array_ = nullptr;  // in one of the two above
  std::optional<int> gpu_;
  bool read_only_ = false;
};

// Runs `work` without the GIL, in order with the streams of the operands' libraries.
template <typename Work>
void run_in_order(Library& library, std::span<const Operand* const> operands, const Work& work) {
  ForeignStreams streams;
  for (const Operand* operand : operands) operand->add_stream_to(streams, library);
  try {
    const GilReleased released;
    streams.run(*library.device, work);
  } catch (const Error& error) {
    raise(error);
  }
}

// The same for work that gives a result or none, and perhaps an arg beside that.
template <typename Work>
py::object call(Library& library, std::initializer_list<const Operand*> operands,
                const Work& work) {
  const Operand& first = **operands.begin();
  std::optional<ops::Reduced> result;
  run_in_order(library, {operands.begin(), operands.size()}, [&] {
    result = work();
    if (!result) return;
    first.bring_beside(library, result->values);
    if (result->arg) first.bring_beside(library, *result->arg);
  });
  if (!result) return py::none();
  py::object values = first.present(library, result->values);
  if (!result->arg) return values;
  return py::make_tuple(values, first.present(library, *result->arg));
}

}  // namespace taichi_lite::python
