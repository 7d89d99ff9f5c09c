// Copies one stretch of a recursive function into the kernel: from its start or from a resume
// point, up to its end or to a call.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/frontend/recursion/call_stack.h"

namespace taichi_lite::frontend {

class FunctionCopy {
 public:
  // Is told of each node once that is copied, and of each call in place of a copy. Gives whether
  // the code after the node can be reached. If not, it has ended the open region with a `leave`.
  using Observer = std::function<bool(FunctionCopy& copy, const ir::Node& node)>;

  FunctionCopy(Tracer& tracer, ControlFlow& control, const ValueOrigins& origins,
               Observer observer);

  // Both give the function's results, or nothing if no path reaches its end.
  std::optional<ir::Values> from_start(const ir::Region& body);
  // `restore` runs first, once the variables that the point can see are declared.
  std::optional<ir::Values> from_point(const ResumePoint& point,
                                       const std::function<void()>& restore);

  // The copy's values for those of the function.
  ir::Values mapped(const ir::Values& values);
  void replace(const ir::Values& values, const ir::Values& replacements);
  CallStack::Names names();

 private:
  // What a region yields, or nothing if no path reaches its end.
  using Yields = std::optional<ir::Values>;

  ir::Value mapped(ir::Value value);
  ir::Value compute(const ir::Node& node);
  void declare(int variable);

  Yields copy_from(const ir::Region& region, std::size_t first);
  // Copies what follows the end of the path, in each of its regions.
  Yields resume(std::span<const Position> path);

  // These give whether the code after the node can be reached.
  bool copy(const ir::Node& node);
  bool copy_branch(const ir::Node& node);
  void copy_loop(const ir::Node& node, ir::Values initial);
  bool resume_inside(const ir::Node& node, std::span<const Position> path);
  bool in_scope(const std::function<bool(int label)>& body);
  void leave(int label);
  ir::Region close_region(const ir::Region& original, const Yields& yields);

  Tracer& tracer_;
  ir::GraphBuilder& builder_;
  ControlFlow& control_;
  const ValueOrigins& origins_;
  Observer observer_;
  std::unordered_map<ir::Value, ir::Value> values_;
  std::map<int, int> variables_;
  std::map<int, int> labels_;
  std::set<int> left_;  // the copy's labels that some `leave` names
  // In the rest of a trip that a call has interrupted, where the loop's exits lead.
  std::optional<int> exit_label_;
};

}  // namespace taichi_lite::frontend
