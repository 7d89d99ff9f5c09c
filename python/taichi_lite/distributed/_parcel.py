"""A contiguous ndarray on its way to or from MPI, which sees only bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core, host_arrays
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.reshaping import byte_size
from taichi_lite.distributed._world import World


def call_mpi(function: Callable[..., object], *arguments: object) -> None:
    """For a function that starts or completes the transfer of parcels.

    A CUDA-aware MPI finds out what an address is, and copies, in the thread's current context.
    """
    _runtime.current().core.call_in_context(lambda: function(*arguments))


class Parcel:
    """MPI works on the array itself where it can, and otherwise on a copy in the host's memory."""

    def __init__(self, ranks: World, array: Ndarray) -> None:
        self.array = array
        shape = array.shape + array.element_shape
        self.bytes = math.prod(shape) * byte_size(array.dtype)
        self._on_gpu = _runtime.current().ops.gpu is not None
        self._copy = None
        if self._on_gpu and not ranks.cuda_aware:
            self._copy = host_arrays.empty_stored(shape, array.dtype)
            memory = self._copy.reshape(-1).view(np.uint8)
        else:
            address = _core.describe_view(array._host_view())[1]
            memory = ranks.mpi.buffer.fromaddress(address, self.bytes)
        self._message = [memory, ranks.mpi.BYTE]

    def _wait_for_kernels(self) -> None:
        # MPI knows nothing of the stream that they run on.
        if self._on_gpu and self._copy is None:
            _runtime.sync()

    def outgoing(self) -> Any:
        self._wait_for_kernels()
        if self._copy is not None:
            self.array._host_view().copy_to_host(self._copy)
        return self._message

    def incoming(self) -> Any:
        self._wait_for_kernels()
        return self._message

    def arrived(self) -> Ndarray:
        if self._copy is not None:
            self.array._host_view().copy_from_host(self._copy)
        return self.array
