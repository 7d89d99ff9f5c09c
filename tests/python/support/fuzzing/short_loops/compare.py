"""Runs a short loop as a kernel and as plain Python."""

import ast
import itertools
import random
import runpy
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..plain_python import AtomicsToAssignments
from .buffers import PlainBuffer


def _ndrange(*bounds):
    return itertools.product(*(range(*each) for each in bounds))


def run_in_python(program):
    names = {"ti": SimpleNamespace(ndrange=_ndrange, Vector=list, min=min, max=max)}
    module = AtomicsToAssignments().visit(ast.parse(program.source))
    exec(compile(module, "<plain Python>", "exec"), names)
    buffers = [PlainBuffer(each) for each in program.buffers]
    names["run"](*buffers, *(value for value, _ in program.numbers.values()), None)
    return [each.values.astype(np.int64) for each in buffers]


def unused_array(program, grids, seed):
    """An argument decides the kernel's variant even if nothing accesses it."""
    arrays = [grid for grid, each in zip(grids, program.buffers, strict=True) if each.is_array]
    if arrays and seed % 101 == 100:
        return ti.ndarray(ti.u8, 2**30)  # offsets get 64 bits
    if arrays and seed % 9 == 8:
        return arrays[0]  # if it is written, any two arrays may overlap
    return ti.ndarray(ti.u8, 1)


def kernel_and_arguments(program, seed, folder):
    path = folder / f"short_loop_{seed}.py"
    path.write_text(f"import taichi_lite as ti\n{program.source}\n")
    run = runpy.run_path(str(path))["run"]
    run.__annotations__ = {each.name: each.annotation() for each in program.buffers}
    run.__annotations__ |= {name: getattr(ti, kind) for name, (_, kind) in program.numbers.items()}
    run.__annotations__["unused"] = ti.types.ndarray()
    rng = random.Random(seed)
    grids = [each.allocate(rng) for each in program.buffers]
    numbers = [value for value, _ in program.numbers.values()]
    return ti.kernel(run), [*grids, *numbers, unused_array(program, grids, seed)]


def check(program, seed, folder):
    kernel, arguments = kernel_and_arguments(program, seed, folder)
    kernel(*arguments)
    for buffer, grid, want in zip(program.buffers, arguments, run_in_python(program), strict=False):
        got = grid if isinstance(grid, np.ndarray) else grid.to_numpy()
        assert_array_equal(got, want, f"{buffer.name}, a {buffer.kind}, in\n{program.source}")
