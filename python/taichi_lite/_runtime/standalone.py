"""Ops on devices of their own, which `ti.init` and `ti.reset` neither choose nor close."""

from __future__ import annotations

import dataclasses
import functools
import os

from taichi_lite._base import _core
from taichi_lite._runtime import archs
from taichi_lite._runtime.options import read_cache_options
from taichi_lite._runtime.runtime import start_core


@functools.cache
def _ops_on_threads(threads: int) -> _core.Ops:
    options = dataclasses.replace(read_cache_options(), cpu_max_num_threads=threads)
    ops = _core.Ops(start_core(options), None)
    # PyTorch's threads spin after each of its own ops, and would keep ours from their cores.
    ops.borrow_threads_of("libtorch_cpu.so")
    return ops


@functools.cache
def cpu_ops(max_threads: int) -> _core.Ops:
    """More threads than the process has cores would only wait for one another."""
    quota = _core.Runtime.quota_cores() or max_threads
    return _ops_on_threads(min(max_threads, len(os.sched_getaffinity(0)), quota))


@functools.cache
def gpu_ops(gpu: int) -> _core.Ops:
    options = dataclasses.replace(read_cache_options(), arch=archs.cuda, visible_device=gpu)
    return _core.Ops(start_core(options), gpu)
