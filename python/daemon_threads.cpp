// Lets the interpreter exit while a daemon thread is inside one of our extensions.
//
// Up to Python 3.13, such a thread calls pthread_exit when it next asks for the GIL, which may be
// in any call of Python code. That unwinds its stack: our destructors would free Python objects
// without the GIL, and a noexcept function would abort. Python 3.14 leaves the thread asleep
// instead. So does this, when the unwinder reaches the first of our frames that has work to do.
// The linker's --wrap puts it in the place of the C++ library's personality routine.

#include <Python.h>
#include <unistd.h>
#include <unwind.h>

// NOLINTBEGIN(readability-identifier-naming): the linker fixes these names
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                                _Unwind_Exception*, _Unwind_Context*);

_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* context) {
#if PY_VERSION_HEX < 0x030d0000
  const bool is_exiting = _Py_IsFinalizing() != 0;
#else
  const bool is_exiting = Py_IsFinalizing() != 0;
#endif
  if ((actions & _UA_FORCE_UNWIND) != 0 && is_exiting) {
    while (true) pause();
  }
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}
}
// NOLINTEND(readability-identifier-naming)
