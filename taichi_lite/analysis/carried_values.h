// What a counted loop passes from one iteration to the next, and whether its iterations could be
// dealt out to lanes and their values combined afterwards.
//
//   for j in range(n):                  j      the counter
//       if a[j] > 0: total += a[j]      total  a reduction
//       if a[j] < least:                least  an extremum
//           least, at = a[j], j         at     its payload
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::analysis {

struct CarriedValue {
  enum class Role : std::uint8_t { counter, reduction, extremum, payload };

  Role role = Role::counter;
  ir::AtomicOp op = ir::AtomicOp::add;  // of a reduction or an extremum
  std::size_t extremum = 0;             // of a payload: the position of the value that it goes with
};

// One for each carried value. Nothing if the loop can end early, if one of its values is used in
// any other way, or if it has a float sum that must be rounded as written.
std::optional<std::vector<CarriedValue>> classify_carried_values(const ir::Node& node);

}  // namespace taichi_lite::analysis
