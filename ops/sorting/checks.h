// What sorts and scans ask of their arrays' types, whether they run at once or in a graph.
#pragma once

#include <string_view>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops::sorting {

// `axes` counts those of an element too.
inline void require_one_axis(int axes, std::string_view what) {
  if (axes == 1) return;
  throw Error(
      ErrorKind::argument,
      concatenate(what, " must be a one-dimensional array of scalars, but has ", axes, " axes"));
}

inline void require_order_type(DType dtype) {
  if (dtype == DType::i32 || dtype == DType::i64) return;
  throw Error(ErrorKind::type, concatenate("an order is of i32 or i64, not of ", name(dtype)));
}

inline void require_sum_type(DType input, DType output) {
  if (is_integer(input) || is_float(output)) return;
  throw Error(ErrorKind::type,
              concatenate("the sums of ", name(input), " cannot be stored as ", name(output)));
}

}  // namespace taichi_lite::ops::sorting
