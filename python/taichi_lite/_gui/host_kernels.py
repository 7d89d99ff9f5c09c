"""Kernels that help to draw, on a single-threaded CPU runtime of their own.

Drawing is therefore independent of the program's backend, options, random numbers and profile.
"""

from __future__ import annotations

import functools
from typing import Any

from taichi_lite._base import _core
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._runtime.options import Options
from taichi_lite._runtime.runtime import Runtime
from taichi_lite._values.annotations import Template
from taichi_lite.types import f32, i32, ndarray

Array: Any = ndarray()
Float: Any = f32
Integer: Any = i32
Constant: Any = Template()


@functools.cache
def _own_runtime() -> Runtime:
    # The loops that need an order ask for it, so the others may use every SIMD lane.
    return Runtime(Options(cpu_max_num_threads=1, cpu_lanes=0))


def host_kernel(function: Any) -> Any:
    return _core.KernelFunction(Kernel(function, {}, _own_runtime))
