"""The connection to the other ranks, and the guarantee that a failed one does not hang the job."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Sequence
from types import TracebackType
from typing import Any

import numpy as np

from taichi_lite._base import extras
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.scope import require_python_scope

# What launchers set. The first three give the number of ranks.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID")

FAREWELL_TAG, GATHER_TAG, FIRST_HALO_TAG = range(3)


class World:
    """All the ranks, on a communicator of their own so that no message meets the program's.

    Every operation is collective, and starts with `begin`. A rank that exits tells the next one
    how many it took part in, and that one raises if it is waiting in a later one.
    """

    def __init__(self, mpi: Any) -> None:
        self.mpi = mpi
        self.communicator = mpi.COMM_WORLD.Dup()
        self.rank: int = self.communicator.rank
        self.size: int = self.communicator.size
        self.cuda_aware = False
        self._previous = (self.rank - 1) % self.size
        self._operations = 0
        self._operation = ""
        self._farewell: int | None = None
        self._process = os.getpid()
        self._show_exception = sys.excepthook
        sys.excepthook = self._abort
        atexit.register(self._leave)

    def _is_connected(self) -> bool:
        return os.getpid() == self._process and not self.mpi.Is_finalized()

    def _abort(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        try:
            print(f"Rank {self.rank} of {self.size} failed:", file=sys.stderr)
            self._show_exception(kind, error, traceback)
            for stream in (sys.stderr, sys.stdout):
                stream.flush()
        finally:
            if self._is_connected():
                self.mpi.COMM_WORLD.Abort(1)

    def _leave(self) -> None:
        if not self._is_connected():
            return
        # Another rank may abort the job while this one waits for it.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
        following = (self.rank + 1) % self.size
        request = self.communicator.isend(self._operations, following, FAREWELL_TAG)
        if self._farewell is None:
            self.communicator.recv(source=self._previous, tag=FAREWELL_TAG)
        request.wait()

    def begin(self, operation: str) -> None:
        require_python_scope(operation)
        if not self._is_connected():
            raise TaichiRuntimeError(f"{operation} cannot be used after a fork or MPI.Finalize()")
        self._operations += 1
        self._operation = operation

    def wait(self, requests: Sequence[Any], statuses: list[Any] | None = None) -> None:
        while not self.mpi.Request.Testall(requests, statuses):
            if self._farewell is None and self.communicator.Iprobe(self._previous, FAREWELL_TAG):
                self._farewell = self.communicator.recv(source=self._previous, tag=FAREWELL_TAG)
            if self._farewell is not None and self._farewell < self._operations:
                raise TaichiRuntimeError(
                    f"rank {self._previous} has exited, while rank {self.rank} waits for it "
                    f"in {self._operation}"
                )
            os.sched_yield()

    def agree(self, operation: str, arguments: str) -> None:
        """Begins an operation, and raises on every rank unless all describe the same one.

        All the ranks have then arrived, so a call that blocks is safe.
        """
        self.begin(operation)
        call = f"{operation} with {arguments}"
        digest = int.from_bytes(hashlib.blake2b(call.encode(), digest_size=7).digest(), "little")
        extremes = np.array([digest, -digest], np.int64)
        self.wait([self.communicator.Iallreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX)])
        if extremes[0] != -extremes[1]:
            calls = self.communicator.allgather(call)
            other = next(rank for rank, text in enumerate(calls) if text != calls[0])
            raise ValueError(
                f"the ranks disagree: rank 0 calls {calls[0]}, but rank {other} {calls[other]}"
            )


@functools.cache
def world() -> World | None:
    """None for a process that is alone, which needs no MPI."""
    sizes = [os.environ[name] for name in _SIZE_VARIABLES if name in os.environ]
    is_launched = sizes[0] != "1" if sizes else any(name in os.environ for name in _RANK_VARIABLES)
    if not is_launched and "mpi4py.MPI" not in sys.modules:
        return None
    mpi = extras.require("mpi4py.MPI", "ti.distributed on several ranks")
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise TaichiRuntimeError("ti.distributed needs MPI to be initialised, and not finalised")
    if mpi.COMM_WORLD.size > 1:
        return World(mpi)
    if sizes and is_launched:
        raise TaichiRuntimeError(
            f"the launcher started {sizes[0]} ranks, but MPI sees one. Use the mpiexec of the "
            f"library that mpi4py loads, which is {mpi.get_vendor()[0]}."
        )
    return None


def rank() -> int:
    """This process's number, from 0."""
    ranks = world()
    return 0 if ranks is None else ranks.rank


def size() -> int:
    """The number of ranks."""
    ranks = world()
    return 1 if ranks is None else ranks.size
