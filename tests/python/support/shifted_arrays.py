"""Arrays on the runtime's device that start at any multiple of their scalar's size."""

import ctypes

import numpy as np
from numpy.testing import assert_array_equal

import taichi_lite as ti

# Where a DLManagedTensorVersioned has the address of its data, and that of its shape.
DATA_OFFSET, SHAPE_OFFSET = 32, 56
FILLER = 1

_contents_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ShiftedArray:
    """It starts `shift` scalars into an ndarray, as a slice of a tensor may. A slice of a NumPy
    array would not do, since its copy on a GPU is aligned."""

    def __init__(self, dtype, values, shift):
        self.shape, self.shift, self.size = values.shape, shift, values.size
        padded = np.full((len(values) + shift, *values.shape[1:]), FILLER, values.dtype)
        padded.reshape(-1)[shift : shift + values.size] = values.reshape(-1)
        self.storage = ti.ndarray(dtype, padded.shape)
        self.storage.from_numpy(padded)
        self.shift_bytes = shift * values.itemsize

    def __dlpack_device__(self):
        return self.storage.__dlpack_device__()

    def __dlpack__(self, **options):
        capsule = self.storage.__dlpack__(**options)
        tensor = _contents_of(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(tensor + DATA_OFFSET).value += self.shift_bytes
        shape = ctypes.c_uint64.from_address(tensor + SHAPE_OFFSET).value
        ctypes.c_int64.from_address(shape).value = self.shape[0]
        return capsule

    def to_numpy(self):
        """Also checks that nothing on either side has changed."""
        scalars = self.storage.to_numpy().reshape(-1)
        before, own, after = np.split(scalars, [self.shift, self.shift + self.size])
        assert_array_equal(np.concatenate([before, after]), FILLER)
        return own.reshape(self.shape)
