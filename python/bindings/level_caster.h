// Python holds a Level as a tuple of its members, which the package only passes on.
#pragma once

#include <pybind11/stl.h>

#include <cstdint>
#include <tuple>

#include "taichi_lite/runtime/placement.h"

template <>
class pybind11::detail::type_caster<taichi_lite::Level> {
  using Members = std::tuple<int, std::int64_t, std::int64_t, std::int64_t>;

 public:
  PYBIND11_TYPE_CASTER(taichi_lite::Level, make_caster<Members>::name);

  bool load(handle source, bool convert) {
    make_caster<Members> members;
    if (!members.load(source, convert)) return false;
    std::tie(value.axis, value.divisor, value.extent, value.stride) = cast_op<Members>(members);
    return true;
  }

  static handle cast(const taichi_lite::Level& level, return_value_policy /*policy*/,
                     handle /*parent*/) {
    return pybind11::make_tuple(level.axis, level.divisor, level.extent, level.stride).release();
  }
};
