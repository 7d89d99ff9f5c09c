"""What one call of `ti.init` starts."""

from __future__ import annotations

import dataclasses
import os
from typing import Protocol

from taichi_lite._base import _core
from taichi_lite._base.registry import Registry
from taichi_lite._runtime import archs
from taichi_lite._runtime.options import Options
from taichi_lite._runtime.profile import Profile


class Resource(Protocol):
    def _release(self) -> None:
        """Lets go of all that belongs to the runtime."""


class MemoryUser(Resource, Protocol):
    def _forget(self, allocation: _core.Allocation) -> None:
        """Lets go of all that uses this memory."""


class Placeable(Protocol):
    def _check_placed(self) -> None:
        """Raises unless all of the field has a place."""


def start_core(options: Options) -> _core.Runtime:
    seed = options.random_seed % 2**64
    check_bounds = options.debug or options.check_out_of_bound
    directory = os.fsencode(os.path.expanduser(options.offline_cache_file_path))
    cache = _core.CacheOptions(
        options.offline_cache, directory, options.offline_cache_max_size_of_files
    )
    if options.arch is archs.cuda:
        return _core.Runtime.cuda(
            seed,
            options.visible_device,
            check_bounds,
            cache,
            options.device_memory_GB,
            options.device_memory_fraction,
            options.cuda_stack_limit,
        )
    return _core.Runtime.cpu(
        seed,
        options.cpu_max_num_threads,
        check_bounds,
        options.cpu_lanes,
        options.cpu_target,
        cache,
    )


class Runtime:
    """A device with its compiler, and all that must not outlive them."""

    def __init__(self, options: Options) -> None:
        self.core = start_core(options)
        # Programs size their arrays by `ti.cfg.cpu_max_num_threads`, so it is never 0.
        threads = options.cpu_max_num_threads or self.core.thread_count
        self.options = dataclasses.replace(options, cpu_max_num_threads=threads)
        self.profile = Profile(self.core) if options.kernel_profiler else None
        on_gpu = options.arch is archs.cuda
        self.ops = _core.Ops(self.core, options.visible_device if on_gpu else None)
        self.transfers = _core.Transfers(self.core) if on_gpu else None
        self.storage: Registry[Resource] = Registry()
        self.kernels: Registry[MemoryUser] = Registry()
        self.unchecked_fields: Registry[Placeable] = Registry()

    def check_fields_are_placed(self) -> None:
        for field in self.unchecked_fields.members():
            # Each is reported once, so that a forgotten field cannot block every later kernel.
            self.unchecked_fields.discard(field)
            field._check_placed()

    def close(self) -> None:
        for resource in (*self.kernels.members(), *self.storage.members()):
            resource._release()
