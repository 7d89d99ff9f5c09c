// The C++ side of tracing one Python kernel, which keeps Python from misusing IR values.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/frontend/place.h"
#include "taichi_lite/frontend/recursion/recursion.h"

namespace taichi_lite::python {

// From the extents of a vector or matrix, or none for a scalar.
Shape shape_of(const std::vector<int>& sizes);

// From a memory parameter, an offset and the levels.
ir::Buffer::Component component_of(pybind11::handle triple);

// A tree's number in the kernel, and a node's in that tree.
using NodePair = std::pair<int, int>;
inline ir::TreeNode tree_node_of(NodePair pair) { return {pair.first, pair.second}; }

// A value or a place that Python holds. It may outlive its region, or even its kernel, so its
// nodes are touched only after a session has vouched for them.
struct Handle {
  std::uint64_t session = 0;
  std::variant<frontend::Tensor, frontend::Place> content;
};

class Session {
 public:
  Session(std::string name, frontend::LanguageOptions options);

  frontend::Tracer& tracer();
  frontend::ControlFlow& control();
  frontend::Recursion& recursion() { return recursion_; }

  [[nodiscard]] Handle wrap(std::variant<frontend::Tensor, frontend::Place> content) const;
  [[nodiscard]] std::vector<Handle> wrap_all(std::span<const frontend::Tensor> values) const;

  // Its content, once it is known to be usable here.
  const std::variant<frontend::Tensor, frontend::Place>& open(const Handle& traced);
  // A Handle, which is loaded if it is a place, or a Python number in its default type.
  frontend::Tensor read(pybind11::handle operand);
  std::vector<frontend::Tensor> read_all(pybind11::handle operands);
  const frontend::Place& place(const Handle& traced);
  frontend::Tensor literal(pybind11::handle number, DType type);

  ir::Kernel finish(pybind11::handle results);

 private:
  std::uint64_t number_;
  frontend::Tracer tracer_;
  frontend::ControlFlow control_;
  frontend::Recursion recursion_{tracer_, control_};
  bool finished_ = false;
};

void bind_textures(pybind11::class_<Session>& session);
void bind_recursion(pybind11::class_<Session>& session);
void bind_sparse_ops(pybind11::class_<Session>& session);
void bind_quant_ops(pybind11::class_<Session>& session);

}  // namespace taichi_lite::python
