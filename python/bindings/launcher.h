// Finds the specialisation that a call of a Python kernel needs, and runs it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "arguments.h"
#include "bindings.h"
#include "runtime.h"
#include "taichi_lite/runtime/argument_binder.h"
#include "taichi_lite/runtime/launch_graph.h"

namespace taichi_lite::python {

// A kernel traced for certain template values and array types, bound to the fields that it uses.
class Specialisation {
 public:
  // `parameters` and `memory` are as in Python's `TracedKernel`. `rebuild` makes the return value
  // from a list of the result slots' numbers; it is None where that is nothing or a lone number.
  Specialisation(const Runtime& runtime, const ir::Kernel& traced,
                 std::vector<std::optional<int>> parameters, BoundMemory memory,
                 py::object rebuild);
  // A whole graph, whose first `passed` arguments come from the caller. The rest are shadows.
  Specialisation(const Runtime& runtime, std::shared_ptr<const LaunchGraph> graph, int passed);

  [[nodiscard]] codegen::JitKernel& kernel() { return kernel_; }
  [[nodiscard]] bool uses(const Allocation& allocation) const;

  // The variant that `launch` would run.
  Variant variant(Arguments& arguments) const;
  py::object launch(Arguments& arguments);
  // `start` is called just before each launch, and what it returns just after.
  void time_with(py::object start) { start_timing_ = std::move(start); }
  // Makes `find(argument)` the value of one more array parameter, in every launch.
  void add_shadow(std::size_t argument, int parameter, py::object find);
  // For a saved kernel, whose code depends on the slots and not only on their variant.
  void find_code_with(GraphKernel::CodeFinder find) { find_code_ = std::move(find); }
  // What a graph needs in order to launch it. That keeps it alive.
  static GraphKernel for_graph(const std::shared_ptr<Specialisation>& specialisation);
  // The slots as the caller gave them, with nothing staged.
  std::vector<Slot> slots(Arguments& arguments) const;

 private:
  // Refuses a launch that PyTorch would have to see. It comes before any shadow is added.
  void check_tensors(const Arguments& arguments) const;
  // Refuses a read-only array that the kernel writes to.
  void bind(ArgumentBinder& binder, Arguments& arguments) const;

  codegen::JitKernel kernel_;
  std::shared_ptr<const LaunchGraph> graph_;  // if there is one, `kernel_` has only its signature
  GraphKernel::CodeFinder find_code_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<Stager> stager_;
  std::vector<std::optional<int>> parameters_;
  std::vector<std::pair<std::size_t, py::object>> shadows_;  // their parameters come last above
  BoundMemory memory_;
  py::object rebuild_;
  py::object start_timing_;
};

// One call, in the terms of the vectorcall protocol.
struct Call {
  py::handle kernel;  // the Python `Kernel`
  PyObject* const* objects;
  std::size_t positional;
  PyObject* keywords;
};

// A call that has been read, but not launched. The addresses among its slots may not outlast it.
struct BoundCall {
  std::shared_ptr<Specialisation> specialisation;
  std::vector<Slot> slots;
  bool aliased = false;  // as in `Variant`
};

// The GIL guards all of it.
class Launcher {
 public:
  void configure(CallingConvention convention);
  // Forgets the convention and every specialisation. Launches under way keep what they use.
  void clear() { table_.reset(); }
  void discard(const Specialisation& specialisation);

  py::object launch(const Call& call);
  BoundCall bind(const Call& call);
  // What `launch` would run.
  std::pair<std::shared_ptr<Specialisation>, Variant> resolve(const Call& call);
  // Its specialisation alone. A kernel that is derived from this one may ask while it specialises.
  std::shared_ptr<Specialisation> find(const Call& call);

 private:
  class Table;

  std::shared_ptr<Table> table_for(const Call& call);

  std::shared_ptr<Table> table_;
};

// The type of what @ti.kernel returns. It is called and bound to `self` as a function is.
py::object make_kernel_function_type();

// While a thread has an interceptor, its calls of kernels become `interceptor(kernel, arguments,
// keywords)`, during which it has none. None stands for no interceptor.
py::object interceptor();
py::object exchange_interceptor(const py::object& next);

// A function for each of some threads, by their ids. It is called as an interceptor is, before each
// kernel that any other thread calls.
const py::dict& watchers();

}  // namespace taichi_lite::python
