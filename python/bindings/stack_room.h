// Lets a thread with a small stack trace kernels, which recurses as deeply as they are nested.
#pragma once

#include <functional>

namespace taichi_lite::python {

// Runs `work`, which may call Python, on a stack of its own if this thread's is small. It needs
// the GIL.
void with_stack_room(const std::function<void()>& work);

}  // namespace taichi_lite::python
