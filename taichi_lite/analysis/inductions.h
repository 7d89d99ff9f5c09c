// How integers change from one iteration of a serial loop to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {

// The offset of a physical access, without its displacement.
LinearForm offset_form(const ir::Node& access);

class Inductions {
 public:
  // Given the loop's accesses, it also counts a read of one element that never changes as
  // invariant.
  explicit Inductions(const ir::Node& node, const Accesses* accesses = nullptr);

  // Whether it is defined outside the loop, or is arithmetic on such values.
  [[nodiscard]] bool is_invariant(ir::Value value) const { return !changing_.contains(value); }
  // Whether it depends on a carried value that is no induction variable, and so has to wait for
  // the iteration before.
  [[nodiscard]] bool is_recurrent(ir::Value value) const;
  // The constant that each iteration adds to the sum, if there is one.
  [[nodiscard]] std::optional<std::int64_t> step_of(const LinearForm& sum) const;
  // The same for a carried value, which is then an induction variable.
  [[nodiscard]] std::optional<std::int64_t> step_of(ir::Value carried) const;

 private:
  std::unordered_map<ir::Value, std::int64_t> steps_;  // of the induction variables
  std::unordered_map<ir::Value, bool> changing_;       // and whether each is recurrent
};

}  // namespace taichi_lite::analysis
