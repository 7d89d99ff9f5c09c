#include "autodiff.h"
#include "bindings.h"
#include "gil.h"
#include "op_library.h"
#include "sorting.h"
#include "stored_trees.h"

PYBIND11_MODULE(_core, module) {
  using namespace taichi_lite::python;
  module.doc() = "The compiler and runtime of taichi_lite.";
  watch_for_exit();
  bind_errors();
  bind_numbers(module);
  bind_frontend(module);
  bind_runtime(module);
  bind_trees(module);
  bind_stored_trees(module);
  bind_fields(module);
  bind_quant(module);
  bind_launcher(module);
  bind_autodiff(module);
  bind_inspection(module);
  bind_interchange(module);
  bind_ops(module);
  bind_graphs(module);
  bind_sorting(module);
  bind_aot(module);
}
