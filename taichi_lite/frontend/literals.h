// Python floats that have taken the default float type, and remember the digits that it lacks.
// With an f32 default, `0.1` is an f32, yet `0.1 * x` multiplies an f64 x by the f64 nearest 0.1.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::frontend {

class Literals {
 public:
  explicit Literals(ir::GraphBuilder& builder) : builder_(builder) {}

  // A constant of this float type that stands for the number.
  ir::Value add(DType type, double number);

  // As `GraphBuilder::cast`, except that a literal goes to another float type from all its digits.
  ir::Value convert(ir::Value value, DType type);

  // The same value, as one that stands for no literal.
  ir::Value rounded(ir::Value value);

  [[nodiscard]] bool is_literal(ir::Value value) const { return numbers_.contains(value); }

  // Gives `formula(operands)`. If they are all literals or constants, as in `0.5 * dt`, it is a
  // literal too.
  ir::Value compute(const ir::Values& operands,
                    const std::function<ir::Value(const ir::Values&)>& formula);

  // Makes a value stand for one that is picked from literals at run time. `pick` picks it again,
  // from those literals in another type.
  void add_lookup(ir::Value value, std::function<ir::Value(DType)> pick);

  // Makes an element of a variable stand for a literal for as long as it holds that value, which
  // is how a literal passes through a function's parameter.
  void pass_through(int variable, int element, ir::Value literal);
  // Reports a `get` node, which may read such an element.
  void note_read(ir::Value get);

 private:
  struct Number {
    double exact;
    ir::Value rounded;  // a plain constant
  };

  ir::Value constant_for(Number number);
  [[nodiscard]] bool holds_literal(ir::Value value, int depth) const;

  ir::GraphBuilder& builder_;
  std::map<std::pair<ir::Value, Bits>, ir::Value> constants_;
  std::unordered_map<ir::Value, Number> numbers_;
  std::unordered_map<ir::Value, std::function<ir::Value(DType)>> lookups_;
  std::map<std::pair<int, std::int64_t>, Number> elements_;
};

}  // namespace taichi_lite::frontend
