"""Drives the simulator through the Driver API, with NumPy arrays for arguments."""

import ctypes
from pathlib import Path

import numpy as np

PROGRAMS = Path(__file__).parent / "programs"


class DriverError(Exception):
    """Holds the name of a result."""


class SimulatedDevice:
    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))

    def call(self, name, *arguments):
        """Passes each int as 64 bits, which also suits a narrower parameter."""
        words = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
        status = getattr(self.library, name)(*words)
        if status != 0:
            text = ctypes.c_char_p()
            self.library.cuGetErrorName(status, ctypes.byref(text))
            raise DriverError(text.value.decode())

    def get(self, name, *arguments):
        """Calls a function whose first parameter receives its result."""
        result = ctypes.c_uint64()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def start(self):
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))
        return self

    def upload(self, array):
        address = self.get("cuMemAlloc_v2", array.nbytes)
        self.call("cuMemcpyHtoD_v2", address, array.ctypes.data, array.nbytes)
        return address

    def download(self, address, array):
        self.call("cuMemcpyDtoH_v2", array.ctypes.data, address, array.nbytes)
        return array

    def load(self, text, entry):
        module = self.get("cuModuleLoadData", text.encode())
        return self.get("cuModuleGetFunction", module, entry.encode())

    def kernel(self, program, entry):
        return self.load((PROGRAMS / f"{program}.ptx").read_text(), entry)

    def launch(self, kernel, *arguments, grid=(1,), block=(1,), shared=0):
        """Takes an int for an address, and a NumPy scalar or bytes for any other argument."""
        values = [
            np.array(np.uint64(each) if isinstance(each, int) else each) for each in arguments
        ]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        shape = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3]
        self.call("cuLaunchKernel", kernel, *shape, shared, 0, pointers, None)

    def run(self, kernel, *arguments, **shape):
        """Launches and waits. Each array is copied to the device and back."""
        placed = [self.upload(each) if isinstance(each, np.ndarray) else each for each in arguments]
        self.launch(kernel, *placed, **shape)
        self.call("cuCtxSynchronize")
        for argument, address in zip(arguments, placed, strict=True):
            if isinstance(argument, np.ndarray):
                self.download(address, argument)
