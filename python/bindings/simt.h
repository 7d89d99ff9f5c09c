// Gives the Python tracer the frontend's operations on blocks and warps.
#pragma once

#include "frontend_session.h"

namespace taichi_lite::python {

void bind_simt(pybind11::class_<Session>& session);

}  // namespace taichi_lite::python
