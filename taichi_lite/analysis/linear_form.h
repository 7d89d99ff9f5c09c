// Integer values as sums of multiples of other values.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::analysis {

// Equal to the value that it describes modulo 2^bits.
struct LinearForm {
  using Multiple = std::pair<ir::Value, std::int64_t>;  // a value and its coefficient

  std::vector<Multiple> terms;  // in order of definition, each with a nonzero coefficient
  std::int64_t constant = 0;
  int bits = 32;

  // Adds `factor` times the other form.
  void add(const LinearForm& other, std::int64_t factor = 1);
  // Removes a term and returns its coefficient, or 0.
  std::int64_t take(ir::Value value);
};

LinearForm linear_form(ir::Value value, int bits);

}  // namespace taichi_lite::analysis
