// Casts an array of integers and checks their range in the same pass over memory.
#pragma once

#include <pybind11/numpy.h>

#include "bindings.h"

namespace taichi_lite::python {

// Both arrays are C-contiguous and aligned, and have as many integers, in the host's byte order.
// The target's type does not hold all of the source's. False if some value did not fit.
bool narrow_integers(const py::array& source, py::array target);

}  // namespace taichi_lite::python
