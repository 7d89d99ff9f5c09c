"""Whole random kernels against plain Python."""

import pytest

import taichi_lite as ti
from fuzzing.compare import Runner, check, expected_arrays, initial_arrays
from fuzzing.programs import Program
from fuzzing.targets import SEEDS, cpu_choices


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
