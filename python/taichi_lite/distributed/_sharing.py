"""Starts a runtime on this rank's share of its machine."""

from __future__ import annotations

import collections
import ctypes
import os
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._runtime import archs
from taichi_lite.distributed._world import world


def share_of_cores(allowed: Sequence[set[int]], place: int, quota: int | None) -> int:
    """The threads for one of a machine's ranks, given the cores that each may run on."""
    users = collections.Counter(core for cores in allowed for core in cores)
    share = int(sum(Fraction(1, users[core]) for core in allowed[place]))
    return max(1, share if quota is None else min(share, quota // len(allowed)))


def _gpu_count() -> int:
    """Asks the driver, since starting a runtime on each GPU would take memory on all of them."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _may_use_gpu(arch: Any) -> bool:
    if name := _variable("TI_ARCH"):
        arch = archs.BY_NAME.get(name.lower())
    return any(each is archs.cuda for each in (arch if isinstance(arch, (list, tuple)) else [arch]))


def _is_cuda_aware(mpi: Any) -> bool | None:
    """None for a library that cannot be asked. Open MPI and MPICH can."""
    query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
    return None if query is None else bool(query())


def init(arch: Any = None, *, cuda_aware: bool | None = None, **options: Any) -> None:
    """`ti.init` for each rank of a job. Ranks on one machine share out its cores and GPUs.

    Each rank draws its own random numbers, unless `random_seed` is given.
    `cuda_aware` says whether MPI can be handed a GPU's memory. By default MPI is asked.
    """
    if cuda_aware not in (None, False, True):
        raise TypeError(f"cuda_aware must be True, False or None, not {cuda_aware!r}")
    ranks = world()
    if ranks is None:
        _runtime.init(arch, **options)
        return
    ranks.agree("ti.distributed.init()", "any options")
    machine = ranks.communicator.Split_type(ranks.mpi.COMM_TYPE_SHARED)
    allowed, place = machine.allgather(os.sched_getaffinity(0)), machine.rank
    machine.Free()
    if not (options.get("cpu_max_num_threads") or _variable("TI_CPU_MAX_NUM_THREADS")):
        options["cpu_max_num_threads"] = share_of_cores(allowed, place, _core.Runtime.quota_cores())
        # A share of one thread is no request to run iterations in order.
        options["cpu_lanes"] = options.get("cpu_lanes") or 0
    if options.get("random_seed") is None:
        # Seeds are hashed, so neighbouring ones give unrelated streams.
        options["random_seed"] = ranks.rank
    gpus = _gpu_count() if _may_use_gpu(arch) else 0
    if gpus and options.get("visible_device") is None:
        options["visible_device"] = place % gpus
    answer = _is_cuda_aware(ranks.mpi) if gpus else None
    if cuda_aware and answer is False:
        raise ValueError("cuda_aware is True, but the MPI library says that it is not")
    _runtime.init(arch, **options)
    on_gpu = _runtime.current().options.arch is archs.cuda
    ranks.cuda_aware = on_gpu and bool(answer if cuda_aware is None else cuda_aware)
