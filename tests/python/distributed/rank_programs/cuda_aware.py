"""Runs the collectives on a stand-in for a CUDA-aware MPI, which copies through the driver.

Like a real one, it uses the context that it finds current, and a stream of its own.
"""

import ctypes
import functools

import collectives
import numpy as np

from taichi_lite.distributed import _sharing, _world

driver = ctypes.CDLL("libcuda.so.1")


@functools.cache
def own_stream():
    stream, non_blocking = ctypes.c_void_p(), 1
    assert driver.cuStreamCreate(ctypes.byref(stream), non_blocking) == 0
    return stream


def copy(function, *pointers, count):
    assert function(*map(ctypes.c_void_p, pointers), ctypes.c_size_t(count), own_stream()) == 0
    assert driver.cuStreamSynchronize(own_stream()) == 0


class DeviceCommunicator:
    """The calls that carry a field's data. They fail on anything but a device address."""

    def __init__(self, ranks):
        self._real, self._wait = ranks.communicator, ranks.wait
        self._uploads = []
        self.bytes_sent = 0

    def __getattr__(self, name):
        return getattr(self._real, name)

    def _outgoing(self, message):
        host = np.empty(message[0].nbytes, np.uint8)
        copy(driver.cuMemcpyDtoHAsync_v2, host.ctypes.data, message[0].address, count=host.size)
        self.bytes_sent += host.size
        return host

    def _incoming(self, message):
        self._uploads.append((message[0].address, np.empty(message[0].nbytes, np.uint8)))
        return self._uploads[-1][1]

    def _upload(self):
        while self._uploads:
            address, host = self._uploads.pop()
            copy(driver.cuMemcpyHtoDAsync_v2, address, host.ctypes.data, count=host.size)

    def _collective(self, name, sent, received):
        getattr(self._real, name)(self._outgoing(sent), self._incoming(received))
        self._upload()

    Alltoall = functools.partialmethod(_collective, "Alltoall")
    Allgather = functools.partialmethod(_collective, "Allgather")

    def Isend(self, message, *place):
        return self._real.Isend(self._outgoing(message), *place)

    def Irecv(self, message, *place):
        return self._real.Irecv(self._incoming(message), *place)

    def wait(self, *arguments):
        self._wait(*arguments)
        self._upload()


if __name__ == "__main__":
    ranks = _world.world()
    ranks.communicator = stand_in = DeviceCommunicator(ranks)
    ranks.wait = stand_in.wait
    _sharing._is_cuda_aware = lambda mpi: True
    collectives.main()
    assert stand_in.bytes_sent > 0
    context = ctypes.c_void_p()
    assert (driver.cuCtxGetCurrent(ctypes.byref(context)), context.value) == (0, None)
