#include "launcher.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "eager.h"
#include "gil.h"
#include "interrupt_key.h"
#include "numbers.h"
#include "stack_room.h"
#include "taichi_lite/runtime/cpu/interruption.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

using Key = std::span<const std::uint64_t>;

struct KeyHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  std::size_t operator()(Key key) const {
    std::uint64_t hash = 0;
    for (const std::uint64_t word : key) hash = ((hash >> 29) ^ hash ^ word) * 0x9e3779b97f4a7c15;
    return hash;
  }
};

struct KeyEqual {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  bool operator()(Key left, Key right) const { return std::ranges::equal(left, right); }
};

// Marks this thread as inside a kernel's source. Python's `scope` knows the same, but asking it
// would take a tenth of a launch.
class Tracing {
 public:
  Tracing() = default;
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing() { active = was_active_; }

  static inline thread_local bool active = false;

 private:
  bool was_active_ = std::exchange(active, true);
};

py::object interned(const py::handle& text) {
  return py::module_::import("sys").attr("intern")(text);
}

// A description is (dtype code, shape), or a dict from each member's name to its description.
ValueType value_type_from(const py::handle& description) {
  ValueType type;
  if (py::isinstance<py::dict>(description)) {
    type.is_struct = true;
    for (const auto& [name, member] : description.cast<py::dict>()) {
      type.names.push_back(interned(name));
      type.members.push_back(value_type_from(member));
    }
    return type;
  }
  const auto [code, sizes] = description.cast<std::pair<int, std::vector<int>>>();
  type.dtype = dtype_from_code(code);
  type.shape = shape_from(sizes);
  return type;
}

// Each of `formals` is a `Formal` of _kernels/parameters.py.
void configure(Launcher& launcher, const py::list& formals, py::object ndarray_class,
               py::object opaque_class, py::object matrix_class, py::object struct_class,
               std::optional<int> gpu) {
  CallingConvention convention{.ndarray_class = std::move(ndarray_class),
                               .opaque_class = std::move(opaque_class),
                               .matrix_class = std::move(matrix_class),
                               .struct_class = std::move(struct_class),
                               .gpu = gpu,
                               .view_name = interned(py::str("_view")),
                               .kind_name = interned(py::str("_kind")),
                               .entries_name = interned(py::str("_entries")),
                               .members_name = interned(py::str("_members")),
                               .requires_grad_name = interned(py::str("requires_grad"))};
  for (const py::handle given : formals) {
    Formal formal{.name = interned(given.attr("name")), .kind = Formal::Kind::template_};
    for (const py::handle fallback : given.attr("defaults")) {
      formal.fallback = py::reinterpret_borrow<py::object>(fallback);
    }
    if (const py::object type = given.attr("value_type"); !type.is_none()) {
      formal.kind = Formal::Kind::value;
      formal.type = value_type_from(type);
    } else if (const py::object rank = given.attr("element_rank"); !rank.is_none()) {
      formal.kind = Formal::Kind::array;
      formal.element_rank = rank.cast<int>();
    }
    convention.formals.push_back(std::move(formal));
  }
  launcher.configure(std::move(convention));
}

py::tuple describe_array(const ArrayType& type) {
  std::vector sizes = {type.element.rows, type.element.columns};
  sizes.resize(static_cast<std::size_t>(type.element.rank));
  return py::make_tuple(static_cast<int>(type.dtype), py::tuple(py::cast(sizes)), type.rank,
                        type.wide);
}

}  // namespace

Specialisation::Specialisation(const Runtime& runtime, const ir::Kernel& traced,
                               std::vector<std::optional<int>> parameters, BoundMemory memory,
                               py::object rebuild)
    : kernel_(runtime.compiler, traced),
      device_(runtime.device),
      stager_(runtime.stager),
      parameters_(std::move(parameters)),
      memory_(std::move(memory)),
      rebuild_(std::move(rebuild)) {}

Specialisation::Specialisation(const Runtime& runtime, std::shared_ptr<const LaunchGraph> graph,
                               int passed)
    : Specialisation(runtime, ir::Kernel{graph->signature()}, {}, {}, py::none()) {
  graph_ = std::move(graph);
  for (int number = 0; number < passed; ++number) parameters_.emplace_back(number);
}

bool Specialisation::uses(const Allocation& allocation) const {
  const auto holds_it = [&](const BoundMemory& memory) {
    return std::ranges::any_of(memory,
                               [&](const auto& each) { return each.second.get() == &allocation; });
  };
  return graph_ ? std::ranges::any_of(graph_->kernels(), holds_it, &GraphKernel::memory)
                : holds_it(memory_);
}

void Specialisation::add_shadow(std::size_t argument, int parameter, py::object find) {
  parameters_.emplace_back(parameter);
  shadows_.emplace_back(argument, std::move(find));
}

GraphKernel Specialisation::for_graph(const std::shared_ptr<Specialisation>& specialisation) {
  const auto code_for = [self = specialisation](std::span<const Slot> slots) -> Executable& {
    if (self->find_code_) return self->find_code_(slots);
    return self->kernel_.executable(jit_variant_for(self->kernel_.signature(), slots));
  };
  return {&specialisation->kernel_.signature(), specialisation->memory_, code_for};
}

void Specialisation::bind(ArgumentBinder& binder, Arguments& arguments) const {
  for (const auto& [index, find] : shadows_) {
    arguments.add_shadow(index, find(arguments.entries()[index].object));
  }
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const Arguments::Entry& entry = arguments.entries()[index];
    if (entry.word_count == 0) continue;
    if (!binder.bind_packed(parameters_[index].value(), arguments.packed(entry))) {
      arguments.refuse(index, "is read-only, but the kernel writes to it");
    }
  }
  binder.bind_memory(memory_);
}

std::vector<Slot> Specialisation::slots(Arguments& arguments) const {
  ArgumentBinder binder(kernel_.signature(), nullptr, arguments.memory());
  bind(binder, arguments);
  if (graph_) graph_->check(binder.slots());
  return {binder.slots().begin(), binder.slots().end()};
}

Variant Specialisation::variant(Arguments& arguments) const {
  ArgumentBinder binder(kernel_.signature(), stager_.get(), arguments.memory());
  bind(binder, arguments);
  binder.stage();
  return binder.variant();
}

void Specialisation::check_tensors(const Arguments& arguments) const {
  const auto is_written = [&](int number) {
    return kernel_.signature().parameters[static_cast<std::size_t>(number)].written;
  };
  py::list written;
  for (std::size_t index = 0; index < arguments.entries().size(); ++index) {
    const std::optional<int> number = parameters_[index];
    if (number && is_written(*number)) written.append(index);
  }
  arguments.check_tensors(written, std::ranges::any_of(memory_, [&](const auto& entry) {
                            return is_written(entry.first);
                          }));
}

py::object Specialisation::launch(Arguments& arguments) {
  if (arguments.may_be_followed()) check_tensors(arguments);
  const Signature& signature = kernel_.signature();
  ArgumentBinder binder(signature, stager_.get(), arguments.memory());
  bind(binder, arguments);
  binder.stage();
  std::pmr::vector<Slot> results(static_cast<std::size_t>(signature.result_slots),
                                 arguments.memory());
  // Compiling under the GIL means that no fork can leave the compiler's locks held in the child.
  std::optional<GraphRun> graph_run;
  Executable& executable = graph_ ? graph_run.emplace(*graph_, binder.slots(), arguments.memory())
                                  : kernel_.executable(binder.variant());
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    if (!arguments.entries()[index].may_be_tensor) continue;
    const auto number = static_cast<std::size_t>(parameters_[index].value());
    if (signature.parameters[number].written) arguments.note_write(index);
  }
  listen_for_interrupt_key();
  const py::object stop_timing = start_timing_ ? start_timing_() : py::object();
  {
    const cpu::Interruptible interruptible;
    const GilReleased released;
    arguments.streams().run(*device_, [&] { binder.launch(executable, results); });
  }
  if (stop_timing) stop_timing();
  if (rebuild_.is_none()) {
    return results.empty() ? py::none() : to_number(results[0], signature.results[0].dtype);
  }
  py::list numbers;
  for (const Result& result : signature.results) {
    for (int scalar = 0; scalar < result.shape.count(); ++scalar) {
      numbers.append(to_number(results[numbers.size()], result.dtype));
    }
  }
  return rebuild_(numbers);
}

class Launcher::Table {
 public:
  explicit Table(CallingConvention convention) : convention_(std::move(convention)) {}

  [[nodiscard]] const CallingConvention& convention() const { return convention_; }

  std::shared_ptr<Specialisation> find_or_trace(py::handle kernel, const Arguments& arguments) {
    const Key key = arguments.key();
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
    const auto traced = trace(kernel, arguments);
    keys_[traced.get()].assign(key.begin(), key.end());
    // Tracing runs Python code, so another thread may have got here first.
    return entries_.try_emplace({key.begin(), key.end()}, traced).first->second;
  }

  void discard(const Specialisation& specialisation) {
    const auto key = keys_.extract(&specialisation);
    // Destroying an entry can run Python code, which must find the table in order.
    if (key) std::ignore = entries_.extract(key.mapped());
  }

 private:
  std::shared_ptr<Specialisation> trace(py::handle kernel, const Arguments& arguments) const {
    py::list objects;
    py::list arrays;
    py::list identities;
    for (const Arguments::Entry& entry : arguments.entries()) {
      const bool is_array = convention_.formals[objects.size()].kind == Formal::Kind::array;
      arrays.append(is_array ? py::object(describe_array(entry.array)) : py::none());
      objects.append(entry.object);
    }
    for (const py::object& object : arguments.identities()) identities.append(object);
    const Tracing tracing;
    py::object specialisation;
    with_stack_room(
        [&] { specialisation = kernel.attr("specialise")(objects, arrays, identities); });
    return specialisation.cast<std::shared_ptr<Specialisation>>();
  }

  using Words = std::vector<std::uint64_t>;

  CallingConvention convention_;
  std::unordered_map<Words, std::shared_ptr<Specialisation>, KeyHash, KeyEqual> entries_;
  std::unordered_map<const Specialisation*, Words> keys_;
};

void Launcher::configure(CallingConvention convention) {
  if (!table_) table_ = std::make_shared<Table>(std::move(convention));
}

void Launcher::discard(const Specialisation& specialisation) {
  if (const std::shared_ptr<Table> table = table_) table->discard(specialisation);
}

std::shared_ptr<Launcher::Table> Launcher::table_for(const Call& call) {
  if (Tracing::active) {
    throw Error(ErrorKind::syntax,
                concatenate("the kernel ", std::string(py::str(call.kernel.attr("name"))),
                            " cannot be called from another kernel; make it a @ti.func"));
  }
  while (!table_) call.kernel.attr("configure")();
  return table_;
}

py::object Launcher::launch(const Call& call) {
  const std::shared_ptr<Table> table = table_for(call);
  Arguments arguments(table->convention(), call.kernel, call.objects, call.positional,
                      call.keywords);
  return table->find_or_trace(call.kernel, arguments)->launch(arguments);
}

BoundCall Launcher::bind(const Call& call) {
  const std::shared_ptr<Table> table = table_for(call);
  Arguments arguments(table->convention(), call.kernel, call.objects, call.positional,
                      call.keywords);
  auto specialisation = table->find_or_trace(call.kernel, arguments);
  std::vector<Slot> slots = specialisation->slots(arguments);
  const Variant variant = variant_for(specialisation->kernel().signature(), slots);
  return {std::move(specialisation), std::move(slots), variant.aliased};
}

std::pair<std::shared_ptr<Specialisation>, Variant> Launcher::resolve(const Call& call) {
  const std::shared_ptr<Table> table = table_for(call);
  Arguments arguments(table->convention(), call.kernel, call.objects, call.positional,
                      call.keywords);
  auto specialisation = table->find_or_trace(call.kernel, arguments);
  const Variant variant = specialisation->variant(arguments);
  return {std::move(specialisation), variant};
}

std::shared_ptr<Specialisation> Launcher::find(const Call& call) {
  while (!table_) call.kernel.attr("configure")();
  const std::shared_ptr<Table> table = table_;
  return table->find_or_trace(call.kernel, Arguments(table->convention(), call.kernel, call.objects,
                                                     call.positional, call.keywords));
}

void bind_launcher(py::module_& module) {
  module.def("note_new_signal_handler", &note_new_signal_handler);
  py::class_<Specialisation, std::shared_ptr<Specialisation>>(module, "Specialisation")
      .def(py::init<const Runtime&, const ir::Kernel&, std::vector<std::optional<int>>, BoundMemory,
                    py::object>())
      .def("add_shadow", &Specialisation::add_shadow)
      .def("time_with", &Specialisation::time_with)
      .def("uses", &Specialisation::uses);
  py::class_<BoundCall>(module, "BoundCall")
      .def_readonly("specialisation", &BoundCall::specialisation)
      .def_readonly("aliased", &BoundCall::aliased);
  py::class_<Launcher>(module, "Launcher")
      .def(py::init<>())
      .def("configure", configure)
      .def("clear", &Launcher::clear)
      .def("discard", &Launcher::discard)
      // `objects` ends with the values of `keywords`.
      .def("bind",
           [](Launcher& self, const py::object& kernel, const py::tuple& objects,
              const py::tuple& keywords) {
             return self.bind({kernel, PySequence_Fast_ITEMS(objects.ptr()),
                               objects.size() - keywords.size(), keywords.ptr()});
           })
      .def("find", [](Launcher& self, const py::object& kernel, const py::tuple& objects) {
        return self.find({kernel, PySequence_Fast_ITEMS(objects.ptr()), objects.size(), nullptr});
      });
  // Every op asks for this, and pybind11's dispatch would be a tenth of a small one's time.
  static std::array<PyMethodDef, 2> plain_functions{
      {{"interceptor", [](PyObject*, PyObject*) { return interceptor().release().ptr(); },
        METH_NOARGS, nullptr}}};
  if (PyModule_AddFunctions(module.ptr(), plain_functions.data()) != 0) {
    throw py::error_already_set();
  }
  module.def("with_stack_room", [](const py::function& work) {
    py::object result;
    with_stack_room([&] { result = work(); });
    return result;
  });
  module.def("exchange_interceptor", exchange_interceptor);
  module.attr("watchers") = watchers();
  module.attr("EagerFunction") = make_eager_function_type();
  module.attr("KernelFunction") = make_kernel_function_type();
}

}  // namespace taichi_lite::python
