// Finds what recursive functions need not keep in their frames: copies of other values, and what
// is the same in every call.
//
//   def walk(node, ray):              # `ray` is what the outermost call passed
//       scale = 1 / ray.direction     # so this can be computed again
//       walk(left[node], ray)
//       walk(right[node], ray)
#pragma once

#include <set>
#include <unordered_map>

#include "taichi_lite/frontend/recursion/definition.h"
#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

class ValueOrigins {
 public:
  // The builder stands at the outermost call, which has these arguments.
  ValueOrigins(Tracer& tracer, Definitions definitions, const ir::Values& arguments,
               int first_own_variable);

  // The value itself, unless it is read from a variable that is assigned once, or is a parameter
  // that every call passes on.
  [[nodiscard]] ir::Value origin(ir::Value value) const;
  // Whether it comes from outside the functions, or is arithmetic on such values.
  [[nodiscard]] bool is_fixed(ir::Value value) const;

  // Whether each call has a variable of this number to itself.
  [[nodiscard]] bool is_own(int variable) const { return variable >= first_own_variable_; }
  // Whether it is a long one with run-time indices, whose elements are not told apart.
  [[nodiscard]] bool is_array(int variable) const { return arrays_.contains(variable); }

 private:
  void follow_variables(const ir::Region& body);
  void follow_parameters(Definitions definitions, const ir::Values& arguments);

  Tracer& tracer_;
  int first_own_variable_;
  std::unordered_map<ir::Value, ir::Value> sources_;
  std::set<int> arrays_;
  mutable std::unordered_map<ir::Value, bool> fixed_;
};

}  // namespace taichi_lite::frontend
