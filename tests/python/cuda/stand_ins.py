"""Libraries with GPU arrays and streams of their own, as far as the simulator can have them.

The simulator runs a stream's work only when something waits for it. So an array shows stale values
if its reader has not waited for its writer, and too fresh ones if a writer has not waited.
"""

import ctypes
import functools
import sys
import types

import numpy as np

import taichi_lite as ti
from taichi_lite._base import _core

LEGACY, PER_THREAD = 1, 2
CUDA, CUDA_MANAGED = 2, 13


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    """Calls the driver in the context of the runtime's GPU. It passes each int as 64 bits."""
    words = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    core = ti._runtime.current().core
    assert core.call_in_context(lambda: getattr(driver(), name)(*words)) == 0


def current_device():
    """None if the thread has no context."""
    context, device = ctypes.c_void_p(), ctypes.c_int()
    driver().cuCtxGetCurrent(ctypes.byref(context))
    return (
        None if not context.value or driver().cuCtxGetDevice(ctypes.byref(device)) else device.value
    )


class Stream:
    """It does not take turns with the default stream. All its arrays hold i32."""

    def __init__(self, handle=None):
        created, non_blocking = ctypes.c_void_p(), 1
        if handle is None:
            call("cuStreamCreate", ctypes.byref(created), non_blocking)
        self.handle = created.value or handle
        self.stream_id = 3  # as PyTorch numbers the first of its own

    def fill(self, array, value):
        call("cuMemsetD32Async", array.address, value, array.count, self.handle)

    def copy(self, target, source):
        call("cuMemcpyDtoDAsync_v2", target.address, source.address, 4 * source.count, self.handle)

    def read(self, array):
        values = np.empty(array.count, np.int32)
        call("cuMemcpyDtoHAsync_v2", values.ctypes.data, array.address, values.nbytes, self.handle)
        return values.tolist()

    def hold_up(self, other):
        event = ctypes.c_void_p()
        call("cuEventCreate", ctypes.byref(event), 0)
        call("cuEventRecord", event, self.handle)
        call("cuStreamWaitEvent", other, event, 0)
        call("cuEventDestroy_v2", event)


class View:
    """The memory of a capsule, which it keeps alive."""

    def __init__(self, capsule):
        self.capsule = capsule
        (_, self.address, (self.count,), _), self.gpu, _ = _core.describe_capsule(capsule)


class Array(View):
    """Known only through DLPack, as JAX's are. Its library works on `stream`."""

    device_type = CUDA

    def __init__(self, values, stream):
        self._storage, self.stream = ti.ndarray(ti.i32, len(values)), stream
        self._storage.from_numpy(np.array(values, np.int32))
        super().__init__(self._storage.__dlpack__())
        self.devices_when_asked = set()

    def __dlpack_device__(self):
        return self.device_type, self.gpu

    def __dlpack__(self, *, stream, max_version):
        self.devices_when_asked.add(current_device())
        if stream != self.stream.handle:
            self.stream.hold_up(stream)
        capsule = self._storage.__dlpack__(max_version=max_version)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        device_offset = 40
        device = pointer_of(capsule, b"dltensor_versioned") + device_offset
        (ctypes.c_int32 * 2).from_address(device)[:] = self.__dlpack_device__()
        return capsule

    def __array_namespace__(self):
        def from_dlpack(source):
            return View(source.__dlpack__(stream=self.stream.handle))

        return types.SimpleNamespace(from_dlpack=from_dlpack)


class ManagedArray(Array):
    device_type = CUDA_MANAGED


class DescribedArray(Array):
    """It also names its stream, as CuPy's do."""

    @property
    def __cuda_array_interface__(self):
        self.devices_when_asked.add(current_device())
        return {"version": 3, "data": (self.address, False), "stream": self.stream.handle}


class Tensor(Array):
    """What the quick way to a tensor's memory asks of it. It puts no work in order by itself."""

    is_cpu, is_cuda, is_meta, requires_grad, dtype = False, True, False, False, "int32"

    def __init__(self, values, stream):
        super().__init__(values, stream)
        self.shape, self.recorded = (self.count,), set()
        install_torch().streams[self.gpu] = stream

    def __dlpack__(self, **options):
        raise BufferError("Can't export tensors on a different CUDA device index.")

    def is_neg(self):
        return False

    def get_device(self):
        return self.gpu

    def data_ptr(self):
        return self.address

    def stride(self):
        return (1,)

    def record_stream(self, stream):
        self.recorded.add(stream.handle)


def _tensor_of(capsule):
    tensor = Tensor.__new__(Tensor)
    View.__init__(tensor, capsule)
    return tensor


@functools.cache
def install_torch():
    """A `torch` whose `streams` has the current one of each GPU."""
    space, torch = types.SimpleNamespace, types.ModuleType("torch")
    torch.streams, torch.Tensor, torch.int32, torch.from_dlpack = {}, Tensor, "int32", _tensor_of
    torch.nn = space(Parameter=type("Parameter", (Tensor,), {}))
    torch.autograd = space(forward_ad=space(_current_level=-1), graph=space(increment_version=id))
    torch.is_grad_enabled = bool
    torch.cuda = space(
        get_allocator_backend=lambda: "native",
        current_stream=torch.streams.get,
        default_stream=lambda gpu: Stream(LEGACY),
    )
    torch._C = space(
        _cuda_getCurrentRawStream=lambda gpu: torch.streams[gpu].handle,
        _len_torch_dispatch_stack=int,
        _is_torch_function_mode_enabled=bool,
        _is_tracing=bool,
        _are_functorch_transforms_active=bool,
    )
    sys.modules["torch"] = torch
    return torch


KINDS = {kind.__name__: kind for kind in (Tensor, DescribedArray, Array)}
