// Makes Ctrl-C stop a running CPU kernel, as it would stop Python code.
#pragma once

namespace taichi_lite::python {

// Call it before a launch, with the GIL. It raises a KeyboardInterrupt that is already due. While
// SIGINT has a Python handler other than the default, kernels run to their end before it is called.
void listen_for_interrupt_key();

// Makes the next launch look at SIGINT's handler, however soon it follows the last.
void note_new_signal_handler();

}  // namespace taichi_lite::python
