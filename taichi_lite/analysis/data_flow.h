// Which values are computed from which: through arithmetic, the results of branches and loops,
// variables and the kernel's internal buffers. Conditions and indices are not followed.
#pragma once

#include <functional>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// Whether a buffer is the compiler's own, and no field or array.
inline bool is_internal(const ir::Buffer& buffer) {
  return buffer.kind != ir::Buffer::Kind::field && buffer.kind != ir::Buffer::Kind::array;
}

// A write counts as computed from its data, and a read from every write of its variable or buffer.
class DataFlow {
 public:
  using Filter = std::function<bool(ir::Value source, ir::Value dependent)>;

  DataFlow(const ir::Kernel& kernel, const ir::Graph& graph);

  // These mark the given values and all that is reached from them by steps that pass the filter.
  [[nodiscard]] ir::NodeMap<bool> sources_of(ir::Values values, const Filter& passes) const;
  [[nodiscard]] ir::NodeMap<bool> dependents_of(ir::Values values, const Filter& passes) const;

 private:
  void link(ir::Value source, ir::Value dependent);
  void link_control(const ir::Node& node);

  const ir::Graph& graph_;
  ir::NodeMap<ir::Values> sources_;
  ir::NodeMap<ir::Values> dependents_;
};

}  // namespace taichi_lite::analysis
