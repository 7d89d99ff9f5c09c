#include "dlpack.h"

#include <cstdint>
#include <memory>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

// The binary interface of DLPack 1.0. Debian's dlpack.h predates versioned capsules and booleans.
enum class DeviceType : std::int32_t {
  none = 0,
  cpu = 1,
  cuda = 2,
  cuda_host = 3,
  cuda_managed = 13
};
enum class TypeCode : std::uint8_t { integer = 0, natural = 1, real = 2, bfloat = 4, boolean = 6 };
constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;

struct Tensor {
  void* data;
  DeviceType device_type;
  std::int32_t device_number;
  std::int32_t rank;
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* extents;
  const std::int64_t* strides;  // null means row-major
  std::uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char* capsule_name = "dltensor";
  Tensor tensor;
  void* owner;
  void (*release)(Unversioned*);
};

struct Versioned {
  static constexpr const char* capsule_name = "dltensor_versioned";
  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* owner;
  void (*release)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

TypeCode code_of(DType dtype) {
  if (dtype == DType::u1) return TypeCode::boolean;
  if (dtype == DType::bf16) return TypeCode::bfloat;
  if (is_float(dtype)) return TypeCode::real;
  return is_signed_integer(dtype) ? TypeCode::integer : TypeCode::natural;
}

DType dtype_of(const Tensor& tensor) {
  for (const DType dtype : all_dtypes) {
    if (tensor.code == code_of(dtype) && tensor.bits == 8 * byte_size(dtype) && tensor.lanes == 1) {
      return dtype;
    }
  }
  throw Error(ErrorKind::type,
              concatenate("has a dtype that is not supported (DLPack code ",
                          static_cast<int>(tensor.code), " with ", int{tensor.bits}, " bits)"));
}

ImportedArray read_tensor(const Tensor& tensor, bool read_only) {
  const auto rank = static_cast<std::size_t>(tensor.rank);
  ImportedArray imported;
  imported.read_only = read_only;
  ops::Array& array = imported.array;
  array.address = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  array.dtype = dtype_of(tensor);
  array.extents.append({tensor.extents, rank});
  if (tensor.strides != nullptr) {
    array.strides.append({tensor.strides, rank});
  } else {
    array = ops::Array::contiguous(array.address, array.dtype, array.extents);
  }
  if (tensor.device_type == DeviceType::cuda || tensor.device_type == DeviceType::cuda_managed) {
    imported.gpu = tensor.device_number;
    imported.is_managed = tensor.device_type == DeviceType::cuda_managed;
  } else if (tensor.device_type != DeviceType::cpu && tensor.device_type != DeviceType::cuda_host) {
    throw Error(ErrorKind::argument,
                concatenate("is on a device that is not supported (DLPack type ",
                            static_cast<int>(tensor.device_type), ")"));
  }
  if (array.count() == 0) return imported;
  if (tensor.data == nullptr) throw Error(ErrorKind::argument, "has no memory behind it");
  if (reinterpret_cast<std::uintptr_t>(array.address) % byte_size(array.dtype) != 0) {
    throw Error(ErrorKind::argument, misaligned_problem);
  }
  return imported;
}

template <typename Managed>
Managed* contents(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::capsule_name) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::capsule_name));
}

// It holds no Python object, because a consumer may release it on any thread.
template <typename Managed>
Managed* export_array(const ops::Array& array, std::optional<int> gpu, bool is_copy) {
  struct Export {
    ops::Array array;
    Managed managed{};
  };
  auto held = std::make_unique_for_overwrite<Export>();
  held->array = array;
  if (gpu && array.memory) array.memory->was_exported = true;
  Managed& managed = held->managed;
  managed.tensor = {array.address,
                    gpu ? DeviceType::cuda : DeviceType::cpu,
                    gpu.value_or(0),
                    array.rank(),
                    code_of(array.dtype),
                    static_cast<std::uint8_t>(8 * byte_size(array.dtype)),
                    1,
                    held->array.extents.begin(),
                    held->array.strides.begin(),
                    0};
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = is_copy ? copied_flag : 0;
  managed.release = [](Managed* self) { delete static_cast<Export*>(self->owner); };
  managed.owner = held.release();
  return &managed;
}

template <typename Managed>
py::object capsule_of(Managed* managed) {
  // A consumer renames the capsule, and takes over the duty to release.
  PyObject* const capsule = PyCapsule_New(managed, Managed::capsule_name, [](PyObject* self) {
    if (auto* unconsumed = contents<Managed>(self)) unconsumed->release(unconsumed);
  });
  if (capsule == nullptr) {
    managed->release(managed);
    throw py::error_already_set();
  }
  return py::reinterpret_steal<py::object>(capsule);
}

}  // namespace

ImportedArray read_capsule(py::handle capsule) {
  if (const auto* managed = contents<Unversioned>(capsule.ptr())) {
    return read_tensor(managed->tensor, false);
  }
  const auto* managed = contents<Versioned>(capsule.ptr());
  if (managed == nullptr || managed->major != 1) {
    throw Error(ErrorKind::type, "gave no unused DLPack capsule of version 1 or earlier");
  }
  // A change to a copy would never reach the original.
  return read_tensor(managed->tensor, (managed->flags & (read_only_flag | copied_flag)) != 0);
}

bool is_versioned(py::handle capsule) { return contents<Versioned>(capsule.ptr()) != nullptr; }

py::object make_capsule(const ops::Array& array, std::optional<int> gpu, bool versioned,
                        bool is_copy) {
  return versioned ? capsule_of(export_array<Versioned>(array, gpu, is_copy))
                   : capsule_of(export_array<Unversioned>(array, gpu, is_copy));
}

// Each function gives 0, or sets a Python exception.
struct Exchange::Table {
  std::uint32_t major;
  std::uint32_t minor;
  const void* older_table;
  const void* allocate;
  const void* export_owned;
  int (*adopt)(Versioned* managed, void** object);
  int (*describe)(void* object, Tensor* tensor);  // may be null
};

std::optional<Exchange> Exchange::of(py::handle array_class) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const py::object capsule = py::getattr(array_class, "__dlpack_c_exchange_api__", py::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) return std::nullopt;
  const auto* table = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  if (table->major != 1 || table->describe == nullptr) return std::nullopt;
  return Exchange(table);
}

std::optional<ImportedArray> Exchange::read(py::handle object) const {
  Tensor tensor{};
  if (table_->describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  try {
    return read_tensor(tensor, false);
  } catch (const Error&) {
    return std::nullopt;
  }
}

py::object Exchange::wrap(const ops::Array& array, std::optional<int> gpu) const {
  void* object = nullptr;
  if (table_->adopt(export_array<Versioned>(array, gpu, false), &object) != 0) {
    throw py::error_already_set();
  }
  return py::reinterpret_steal<py::object>(static_cast<PyObject*>(object));
}

}  // namespace taichi_lite::python
