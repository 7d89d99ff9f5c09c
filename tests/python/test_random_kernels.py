"""`./run fuzz` sets FUZZ_SEEDS and FUZZ_EVERYWHERE for a longer run."""

import os
from pathlib import Path

import pytest

import taichi_lite as ti
from fuzzing.compare import Runner, check, expected_arrays, initial_arrays
from fuzzing.programs import Program

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:60").split(":")))
FLAGS = Path("/proc/cpuinfo").read_text().split()
SIMPLEST = {"cpu_lanes": 1, "cpu_max_num_threads": 1}


def vector_choices(seed):
    """Each instruction set that the CPU has, at a width that varies with the seed."""
    sets = [(["x86-64", "x86-64-v2"][seed % 2], [4, 4, 2, 8, 4])]
    if "avx2" in FLAGS:
        sets.append(("x86-64-v3", [8, 0, 8, 16, 8, 4, 32]))
    if "avx512vl" in FLAGS:
        sets.append((["x86-64-v4", "native"][seed // 2 % 2], [16, 0, 16, 8, 16, 32, 16, 4, 16]))
    return [
        {"cpu_target": target, "cpu_lanes": widths[seed % len(widths)], "cpu_max_num_threads": 3}
        for target, widths in sets
    ]


def cpu_choices(seed):
    choices = vector_choices(seed)
    return [
        SIMPLEST,
        *(choices if os.environ.get("FUZZ_EVERYWHERE") else [choices[seed % len(choices)]]),
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_agrees_with_python(seed, init, arch, tmp_path):
    """The small grid is too little work for a second thread, and the large one too much for
    Python. There, one lane on one thread sets the answer."""
    program = Program(seed)
    grids = [program.small, program.large] if arch == ti.cpu else [program.small]
    inputs = {grid: initial_arrays(program, grid) for grid in grids}
    answers = {program.small: expected_arrays(program, program.small)}
    for options in cpu_choices(seed) if arch == ti.cpu else [{}]:
        init(fast_math=False, debug=program.debug, **options)
        run = Runner(program, tmp_path)
        for grid in grids:
            computed = run(inputs[grid])
            check(program, grid, computed, answers.setdefault(grid, computed))
