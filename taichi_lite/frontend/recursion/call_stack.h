// The frames of the recursive calls that wait for a result, as 32-bit words of a local buffer.
//
//   bottom | values, header | values, header |      <- top
//
// A header holds the depth of its call and the number of the point at which that goes on. A tail
// call leaves no frame, but adds to the depth, so a recursion with no end always stops.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "taichi_lite/frontend/recursion/resume_points.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {

class CallStack {
 public:
  // How a frame's contents are named in the code that is being built.
  struct Names {
    std::function<ir::Value(ir::Value)> value;
    std::function<void(ir::Value, ir::Value)> set_value;
    std::function<int(int)> variable;
  };

  // Declares an empty stack in the open region.
  CallStack(Tracer& tracer, std::span<const ResumePoint> points);

  // Stops the kernel unless these nested calls fit. Each has its point, or none as a tail call.
  void check_room(const std::string& callee, std::span<const std::optional<int>> calls);
  void deepen();
  void push(int point, const Names& names);

  [[nodiscard]] ir::Value is_empty();
  // Goes back to the depth of the top frame, and gives the i32 number of its point.
  ir::Value read_header();
  void pop(int point, const Names& names);

 private:
  [[nodiscard]] const ir::Variable& variable(int number) const;
  [[nodiscard]] int words_of(const LiveValues& live) const;
  ir::Scalar get(int variable);
  void set(int variable, ir::Scalar value);
  void store(ir::Scalar position, ir::Value value);
  ir::Value load(ir::Scalar position, DType type);
  // Calls `visit(position, variable, index)` for each element, and `visit_value` for each value.
  void lay_out(const LiveValues& live, ir::Scalar start,
               const std::function<void(ir::Scalar, ir::Value)>& visit_value,
               const std::function<void(ir::Scalar, int, ir::Value)>& visit_element);

  Tracer& tracer_;
  ir::GraphBuilder& builder_;
  std::span<const ResumePoint> points_;
  int point_bits_;  // the low bits of a header, which are zero in the variable `depth_`
  int top_;
  int depth_;
};

}  // namespace taichi_lite::frontend
