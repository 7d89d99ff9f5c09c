// What reversing a serial loop needs to know of its structure.
#pragma once

#include <cstddef>
#include <optional>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::passes::autodiff {

// A loop whose argument `counter` goes from its initial value toward `end`, in steps of one.
struct UnitRange {
  std::size_t counter;
  ir::Value end;
  bool rises;
};

class LoopShape {
 public:
  explicit LoopShape(const ir::Node& loop);

  // Whether it only leaves between iterations: by one exit, before any effect, with results that
  // are its arguments or come from outside.
  [[nodiscard]] bool exits_between_iterations() const;
  // Its first exit, if it has any.
  [[nodiscard]] const ir::Node* exit() const { return exits_.empty() ? nullptr : exits_[0]; }
  // The position of a value among the loop's arguments.
  [[nodiscard]] std::optional<std::size_t> position(ir::Value value) const;
  // What every iteration adds to an integer argument, or null if that varies.
  [[nodiscard]] ir::Value step(std::size_t argument) const;
  // Requires that it exits between iterations.
  [[nodiscard]] std::optional<UnitRange> unit_range() const;

 private:
  // For values that the loop's own region can see.
  [[nodiscard]] bool is_outside(ir::Value value) const;

  const ir::Region& body_;
  ir::Values exits_;
  ir::Values defined_;  // by the region itself, in the order of their addresses
};

}  // namespace taichi_lite::passes::autodiff
