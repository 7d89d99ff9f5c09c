// Turns the Python arguments of a call into slots, and into the key of its specialisation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bindings.h"
#include "foreign_streams.h"
#include "taichi_lite/runtime/argument_binder.h"
#include "tensor_reader.h"

namespace taichi_lite::python {

// A scalar, vector or matrix type, or a struct of such types.
struct ValueType {
  DType dtype = DType::i32;
  Shape shape;
  bool is_struct = false;
  std::vector<py::object> names;
  std::vector<ValueType> members;
};

// A parameter of the Python function.
struct Formal {
  enum class Kind : std::uint8_t { value, array, template_ };

  py::object name;      // an interned str
  py::object fallback;  // null if the parameter has no default
  Kind kind = Kind::value;
  ValueType type;        // value
  int element_rank = 0;  // array: how many of a foreign array's last axes make up one element
};

// What reading a call needs to know of a kernel and of the Python package.
struct CallingConvention {
  std::vector<Formal> formals;
  py::object ndarray_class;
  py::object opaque_class;  // of textures and the like; see _storage/opaque_array.py
  py::object matrix_class;
  py::object struct_class;
  std::optional<int> gpu;  // that of the runtime
  // Attribute names, interned once.
  py::object view_name;
  py::object kind_name;
  py::object entries_name;
  py::object members_name;
  py::object requires_grad_name;
  mutable TensorReader tensors;
  mutable StreamFinder streams;
};

// The part of an array argument that decides which code runs.
struct ArrayType {
  DType dtype = DType::f32;
  Shape element;
  int rank = 0;
  bool wide = false;  // some extent is 2^31 or more
};

// Lives on the stack for one call, and holds what the kernel's arguments point into. A call of
// ordinary size allocates nothing. `kernel` is the Python `Kernel`, which words the errors
// and handles the rarer kinds of argument.
class Arguments {
 public:
  struct Entry {
    py::handle object;
    std::size_t formal = 0;
    std::size_t first_word = 0;
    std::size_t word_count = 0;
    ArrayType array;
    bool read_only = false;
    bool has_host_address = false;  // as in `ArrayArgument`
    bool may_be_tensor = false;     // an array that is neither ours nor NumPy's
  };

  // The other parameters are those of the vectorcall protocol.
  Arguments(const CallingConvention& convention, py::handle kernel, PyObject* const* objects,
            std::size_t positional, PyObject* keywords);

  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
  [[nodiscard]] PackedArgument packed(const Entry& entry) const {
    return {std::span(words_).subspan(entry.first_word, entry.word_count), entry.read_only,
            entry.has_host_address};
  }
  [[nodiscard]] std::span<const std::uint64_t> key() const { return key_; }
  // The objects that the key names by address. It is valid only while they live.
  [[nodiscard]] std::span<const py::object> identities() const { return identities_; }
  [[nodiscard]] const ForeignStreams& streams() const { return streams_; }
  [[nodiscard]] std::pmr::memory_resource* memory() { return &memory_; }

  // Appends an entry for an array of the type and shape of an array argument, such as its gradient.
  void add_shadow(std::size_t index, py::object shadow);

  // Whether PyTorch may be differentiating or tracing one of the arguments.
  [[nodiscard]] bool may_be_followed() const {
    return has_unusual_tensor_ || (has_plain_tensor_ && convention_.tensors.is_mode_active());
  }
  // Has Python decide that. `written` lists the positions of the arrays that the kernel writes.
  void check_tensors(const py::list& written, bool writes_fields) const;

  // Tells the library that owns an array that the kernel is about to change it.
  void note_write(std::size_t index) const;

  // Raises the error that names the argument. An empty `problem` means that its type is wrong.
  [[noreturn]] void refuse(std::size_t index, const std::string& problem = {}) const;

 private:
  void bind(PyObject* const* objects, std::size_t positional, PyObject* keywords);
  bool read_value(const ValueType& type, py::handle object);
  bool read_tensor(DType dtype, std::span<const int> sizes, py::handle object);
  bool read_struct(const ValueType& type, py::handle object);
  void read_array(std::size_t index);
  void read_own_array(std::size_t index);
  void read_foreign_array(std::size_t index);
  void add_foreign_array(std::size_t index, const ArrayArgument& array);
  void read_template(py::handle object, int depth);

  const CallingConvention& convention_;
  py::handle kernel_;
  bool has_plain_tensor_ = false;    // one that `TensorReader` accepts
  bool has_unusual_tensor_ = false;  // any other foreign array, or a tensor in place of a number
  alignas(
      std::max_align_t) std::array<std::byte, 8192> buffer_;  // not cleared, which would be slow
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  std::pmr::vector<Entry> entries_{&memory_};
  std::pmr::vector<Slot> words_{&memory_};
  std::pmr::vector<std::uint64_t> key_{&memory_};
  std::pmr::vector<py::object> identities_{&memory_};
  std::pmr::vector<py::object> owners_{&memory_};
  ForeignStreams streams_{&memory_};
};

}  // namespace taichi_lite::python
