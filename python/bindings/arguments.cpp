#include "arguments.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "foreign_array.h"
#include "numbers.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/field_view.h"

namespace taichi_lite::python {
namespace {

constexpr int max_template_depth = 100;

// Starts each template value in a key, so that 1, 1.0, True and (1,) all differ.
enum class Tag : std::uint8_t { boolean, integer, real, text, tuple, list, identity };

bool is_instance(py::handle object, const py::object& type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

// Skips any `__getattr__` or `__getattribute__` written in Python. Null if there is none.
py::object stored_attribute(py::handle object, const py::object& name) {
  auto value = py::reinterpret_steal<py::object>(PyObject_GenericGetAttr(object.ptr(), name.ptr()));
  if (!value) {
    // A loaded ndarray gets its memory when its view is first read, which can fail.
    if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw py::error_already_set();
    PyErr_Clear();
  }
  return value;
}

bool is_list_or_tuple(py::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// Whether the class defines equality, or is a struct's or that of a dict's values, which do not.
// It keeps Python code out of a call that passes fields or `self`.
bool may_count_by_value(py::handle object, const py::object& struct_class) {
  const PyTypeObject* const type = Py_TYPE(object.ptr());
  if (type->tp_richcompare != PyBaseObject_Type.tp_richcompare) {
    return !object.is_none() && PyType_Check(object.ptr()) == 0;
  }
  return is_instance(object, struct_class) || type == &PyDictValues_Type ||
         type->tp_base == &PyDictValues_Type;
}

// Visits a list or tuple until `visit` gives false. Python code may resize a list meanwhile.
template <typename Visit>
bool all_items(py::handle sequence, const Visit& visit) {
  const py::ssize_t size = PySequence_Fast_GET_SIZE(sequence.ptr());
  for (py::ssize_t index = 0; index < size; ++index) {
    if (PySequence_Fast_GET_SIZE(sequence.ptr()) != size) return false;
    if (!visit(
            py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(sequence.ptr(), index)))) {
      return false;
    }
  }
  return true;
}

// A vector may also come as a matrix of one row or one column.
bool append_entries(std::pmr::vector<Slot>& words, DType dtype, std::span<const int> sizes,
                    const py::array& array) {
  const py::dtype numpy_type = array.dtype();
  const auto source = scalar_type_of(numpy_type);
  if (!source || is_byte_swapped(numpy_type) || array.ndim() < 1 || array.ndim() > 2) return false;
  const py::ssize_t rows = array.shape()[0];
  const py::ssize_t columns = array.ndim() == 2 ? array.shape()[1] : 1;
  const bool fits = sizes.size() == 2 ? rows == sizes[0] && columns == sizes[1]
                                      : rows * columns == sizes[0] && std::min(rows, columns) == 1;
  if (!fits) return false;
  const auto* const data = static_cast<const std::byte*>(array.data());
  for (py::ssize_t row = 0; row < rows; ++row) {
    for (py::ssize_t column = 0; column < columns; ++column) {
      const py::ssize_t offset =
          (row * array.strides()[0]) + (column * array.strides()[array.ndim() - 1]);
      Bits bits = 0;
      std::memcpy(&bits, data + offset, static_cast<std::size_t>(byte_size(*source)));
      const auto converted = convert_bits(bits, *source, dtype);
      if (!converted) return false;
      words.push_back(*converted);
    }
  }
  return true;
}

}  // namespace

Arguments::Arguments(const CallingConvention& convention, py::handle kernel,
                     PyObject* const* objects, std::size_t positional, PyObject* keywords)
    : convention_(convention), kernel_(kernel) {
  bind(objects, positional, keywords);
  words_.reserve(64);
  key_.reserve(32);
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const Formal& formal = convention.formals[index];
    Entry& entry = entries_[index];
    entry.formal = index;
    entry.first_word = words_.size();
    switch (formal.kind) {
      case Formal::Kind::value:
        if (!read_value(formal.type, entry.object)) refuse(index);
        break;
      case Formal::Kind::array: read_array(index); break;
      case Formal::Kind::template_: read_template(entry.object, 0); break;
    }
    entry.word_count = words_.size() - entry.first_word;
  }
}

void Arguments::add_shadow(std::size_t index, py::object shadow) {
  entries_.push_back({owners_.emplace_back(std::move(shadow)), index, words_.size()});
  read_array(entries_.size() - 1);
  Entry& added = entries_.back();
  added.word_count = words_.size() - added.first_word;
  const Entry& model = entries_[index];
  const auto extents = [&](const Entry& entry) {
    return packed_extents(packed(entry).slots, entry.array.rank);
  };
  if (added.array.dtype != model.array.dtype || added.array.element != model.array.element ||
      !std::ranges::equal(extents(added), extents(model))) {
    refuse(index, "has a gradient or dual of another type or shape");
  }
}

void Arguments::check_tensors(const py::list& written, bool writes_fields) const {
  py::list objects;
  for (const Entry& entry : entries_) objects.append(entry.object);
  kernel_.attr("check_tensors")(objects, written, writes_fields);
}

void Arguments::note_write(std::size_t index) const {
  const Entry& entry = entries_[index];
  if (entry.may_be_tensor) convention_.tensors.note_write(entry.object);
}

void Arguments::refuse(std::size_t index, const std::string& problem) const {
  kernel_.attr("refuse")(entries_[index].formal, entries_[index].object, problem);
  throw InternalError("refusing an argument raises");
}

void Arguments::bind(PyObject* const* objects, std::size_t positional, PyObject* keywords) {
  const std::vector<Formal>& formals = convention_.formals;
  const auto mismatch = [&](const auto&... parts) {
    return Error(ErrorKind::syntax,
                 concatenate(std::string(py::str(kernel_.attr("name"))), "() ", parts...));
  };
  if (positional > formals.size()) {
    throw mismatch("takes ", formals.size(), formals.size() == 1 ? " argument" : " arguments",
                   " but got ", positional);
  }
  entries_.resize(formals.size());
  for (std::size_t index = 0; index < positional; ++index) entries_[index].object = objects[index];
  for (py::ssize_t given = 0; keywords != nullptr && given < PyTuple_GET_SIZE(keywords); ++given) {
    const py::handle name = PyTuple_GET_ITEM(keywords, given);
    const auto formal =
        std::ranges::find_if(formals, [&](const Formal& each) { return each.name.equal(name); });
    if (formal == formals.end()) throw mismatch("has no parameter ", std::string(py::repr(name)));
    Entry& entry = entries_[static_cast<std::size_t>(formal - formals.begin())];
    if (entry.object) throw mismatch("got two values for ", std::string(py::repr(name)));
    entry.object = objects[positional + static_cast<std::size_t>(given)];
  }
  for (std::size_t index = positional; index < formals.size(); ++index) {
    py::handle& object = entries_[index].object;
    if (!object) object = formals[index].fallback;
    if (!object) {
      throw mismatch("is missing the argument ", std::string(py::repr(formals[index].name)));
    }
  }
}

bool Arguments::read_value(const ValueType& type, py::handle object) {
  if (type.is_struct) return read_struct(type, object);
  const std::array sizes = {type.shape.rows, type.shape.columns};
  return read_tensor(type.dtype, std::span(sizes).first(static_cast<std::size_t>(type.shape.rank)),
                     object);
}

bool Arguments::read_tensor(DType dtype, std::span<const int> sizes, py::handle object) {
  if (sizes.empty()) {
    if (!PyFloat_CheckExact(object.ptr()) && !PyLong_CheckExact(object.ptr())) {
      has_unusual_tensor_ |= py::hasattr(object, convention_.requires_grad_name);
    }
    const auto bits = to_bits(object, dtype, Fractions::refuse);
    if (bits) words_.push_back(*bits);
    return bits.has_value();
  }
  if (is_list_or_tuple(object)) {
    return PySequence_Fast_GET_SIZE(object.ptr()) == sizes[0] &&
           all_items(object,
                     [&](py::handle item) { return read_tensor(dtype, sizes.subspan(1), item); });
  }
  auto entries = py::reinterpret_borrow<py::object>(object);
  if (is_instance(object, convention_.matrix_class)) {
    entries = stored_attribute(object, convention_.entries_name);
    // The element of a field stores no entries, and reads them when asked.
    if (!entries) entries = object.attr("entries");
  }
  if (!py::isinstance<py::array>(entries) || has_masked_elements(entries)) return false;
  const auto array = py::reinterpret_borrow<py::array>(entries);
  // A vector holds Python's numbers where no NumPy type has room for its integers.
  if (array.dtype().kind() == 'O' && array.ndim() > 0) {
    return read_tensor(dtype, sizes, array.attr("tolist")());
  }
  return append_entries(words_, dtype, sizes, array);
}

bool Arguments::read_struct(const ValueType& type, py::handle object) {
  py::object members;
  if (PyDict_Check(object.ptr())) members = py::reinterpret_borrow<py::object>(object);
  if (is_instance(object, convention_.struct_class)) {
    members = stored_attribute(object, convention_.members_name);
  }
  if (!members || py::len(members) != type.members.size()) return false;
  for (std::size_t index = 0; index < type.members.size(); ++index) {
    const auto member =
        py::reinterpret_steal<py::object>(PyObject_GetItem(members.ptr(), type.names[index].ptr()));
    if (!member) {
      if (PyErr_ExceptionMatches(PyExc_KeyError) == 0) throw py::error_already_set();
      PyErr_Clear();
    }
    if (!member || !read_value(type.members[index], member)) return false;
  }
  return true;
}

void Arguments::read_array(std::size_t index) {
  Entry& entry = entries_[index];
  int kind = 0;
  if (is_instance(entry.object, convention_.ndarray_class)) {
    read_own_array(index);
  } else if (is_instance(entry.object, convention_.opaque_class)) {
    read_own_array(index);
    kind = entry.object.attr(convention_.kind_name).cast<int>();
  } else {
    read_foreign_array(index);
  }
  ArrayType& type = entry.array;
  type.wide = has_wide_extent(std::span(words_).subspan(entry.first_word), type.rank);
  const auto pair = [](int high, int low) {
    return (static_cast<std::uint64_t>(high) << 32) | static_cast<std::uint64_t>(low);
  };
  key_.push_back(pair(type.rank, (kind << 8) | (static_cast<int>(type.dtype) << 3) |
                                     (type.element.rank << 1) | (type.wide ? 1 : 0)));
  key_.push_back(pair(type.element.rows, type.element.columns));
}

void Arguments::read_own_array(std::size_t index) {
  Entry& entry = entries_[index];
  owners_.reserve(convention_.formals.size());
  const py::object& owner =
      owners_.emplace_back(stored_attribute(entry.object, convention_.view_name));
  if (!owner || owner.is_none()) refuse(index, "was made before the last ti.init() or ti.reset()");
  const auto& view = owner.cast<const FieldView&>();
  // Member by member: a copy of the whole struct stalls on the narrow stores that have built it.
  entry.array.dtype = view.dtype;
  entry.array.element = view.element;
  entry.array.rank = static_cast<int>(view.extents.size());
  pack(view, [this](Slot slot) { words_.push_back(slot); });
}

void Arguments::read_foreign_array(std::size_t index) {
  Entry& entry = entries_[index];
  ForeignArray foreign(convention_.tensors, entry.object, [&] {
    has_unusual_tensor_ = true;
    // A capsule cannot always say whether its array is read-only, so Python does.
    auto [capsule, read_only] = kernel_.attr("import_argument")(entry.formal, entry.object)
                                    .cast<std::pair<py::object, bool>>();
    entry.read_only = read_only;
    owners_.push_back(capsule);
    return capsule;
  });
  if (const ImportedArray* const array = foreign.on_gpu()) {
    if (array->gpu != convention_.gpu) {
      refuse(index,
             concatenate("is on GPU ", *array->gpu, ", which is not the device of ti.init()"));
    }
    streams_.add(convention_.streams, entry.object, *array);
  }
  has_plain_tensor_ |= foreign.form() == ForeignArray::Form::tensor;
  has_unusual_tensor_ |= foreign.form() == ForeignArray::Form::tensor_with_gradient;
  entry.may_be_tensor = foreign.form() != ForeignArray::Form::numpy;
  switch (foreign.fault()) {
    case ForeignArray::Fault::none: return add_foreign_array(index, foreign.for_kernel());
    case ForeignArray::Fault::dtype:
      refuse(index, "has the dtype " + foreign.dtype_name() + ", which kernels do not support");
    case ForeignArray::Fault::byte_order:
      refuse(index, "is byte-swapped; convert it with a.astype(a.dtype.newbyteorder('='))");
    case ForeignArray::Fault::masked: refuse(index, masked_problem);
  }
}

void Arguments::add_foreign_array(std::size_t index, const ArrayArgument& array) {
  const std::span<const std::int64_t> extents = array.extents;
  const int element_rank = convention_.formals[entries_[index].formal].element_rank;
  const int rank = static_cast<int>(extents.size()) - element_rank;
  if (rank < 0) refuse(index, "has too few dimensions to hold such elements");
  const auto inner = extents.subspan(static_cast<std::size_t>(rank));
  std::int64_t scalars = 1;
  for (const py::ssize_t size : inner) {
    if (size < 1 || size > std::numeric_limits<int>::max() / scalars) {
      refuse(index, "has last dimensions that no vector or matrix can have");
    }
    scalars *= size;
  }
  const auto size_at = [&](std::size_t axis) {
    return axis < inner.size() ? static_cast<int>(inner[axis]) : 1;
  };
  if (!array.is_aligned()) {
    refuse(index, concatenate("is not aligned to its ", byte_size(array.dtype),
                              "-byte elements; pass a copy"));
  }
  Entry& entry = entries_[index];
  entry.array.dtype = array.dtype;
  entry.array.element = {element_rank, size_at(0), size_at(1)};
  entry.array.rank = rank;
  entry.read_only |= array.read_only;
  entry.has_host_address = array.has_host_address();
  pack(array, rank, [this](Slot slot) { words_.emplace_back(slot); });
}

void Arguments::read_template(py::handle object, int depth) {
  if (depth > max_template_depth) {
    throw Error(ErrorKind::limit, concatenate("a template argument is nested more than ",
                                              max_template_depth, " levels deep"));
  }
  const auto add = [&](Tag tag, std::uint64_t word) {
    key_.push_back(static_cast<std::uint64_t>(tag));
    key_.push_back(word);
  };
  PyObject* const value = object.ptr();
  if (PyBool_Check(value)) return add(Tag::boolean, value == Py_True ? 1 : 0);
  if (PyFloat_CheckExact(value)) {
    return add(Tag::real, std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(value)));
  }
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow == 0) return add(Tag::integer, static_cast<std::uint64_t>(number));
  }
  if (PyUnicode_CheckExact(value)) {
    const py::ssize_t length = PyUnicode_GET_LENGTH(value);
    add(Tag::text, static_cast<std::uint64_t>(length));
    for (py::ssize_t at = 0; at < length; ++at) key_.push_back(PyUnicode_READ_CHAR(value, at));
    return;
  }
  if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
    add(PyTuple_CheckExact(value) ? Tag::tuple : Tag::list,
        static_cast<std::uint64_t>(PySequence_Fast_GET_SIZE(value)));
    const bool unchanged = all_items(object, [&](py::handle item) {
      read_template(item, depth + 1);
      return true;
    });
    if (!unchanged) throw Error(ErrorKind::argument, "a template list changed during the call");
    return;
  }
  if (may_count_by_value(object, convention_.struct_class)) {
    const py::object stand_in = kernel_.attr("template_stand_in")(object);
    if (!stand_in.is_none()) return read_template(stand_in, depth + 1);
  }
  add(Tag::identity, reinterpret_cast<std::uint64_t>(value));
  identities_.push_back(py::reinterpret_borrow<py::object>(object));
}

}  // namespace taichi_lite::python
