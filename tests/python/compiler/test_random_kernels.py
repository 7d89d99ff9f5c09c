"""Whole random kernels against plain Python."""

import pytest

import taichi_lite as ti

from ..support.fuzzing.compare import Runner, check, expected_arrays, initial_arrays
from ..support.fuzzing.programs import Program
from ..support.fuzzing.targets import SEEDS, cpu_choices, vector_choices

pytestmark = pytest.mark.filterwarnings("ignore:the iterations of this parallel loop share")


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_agrees_with_python(seed, init, arch, tmp_path):
    """The small grid is too little work for a second thread, and the large one too much for
    Python. There, one lane on one thread without fast math sets the answer."""
    program = Program(seed)
    grids = [program.small, program.large] if arch == ti.cpu else [program.small]
    inputs = {grid: initial_arrays(program, grid) for grid in grids}
    answers = {program.small: expected_arrays(program, program.small)}
    runs = [(False, options) for options in (cpu_choices(seed) if arch == ti.cpu else [{}])]
    # Only the widest targets have an instruction to fuse with.
    fused = vector_choices(seed)[-1] | ({"cpu_lanes": 1} if seed % 5 == 0 else {})
    for fast_math, options in [*runs, (True, fused)]:
        init(fast_math=fast_math, debug=program.debug, **options)
        run = Runner(program, tmp_path)
        for grid in grids:
            computed = run(inputs[grid])
            check(program, grid, computed, answers.setdefault(grid, computed))


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("seed", SEEDS[::3])
def test_one_thread_runs_iterations_in_order(seed, init, tmp_path):
    program = Program(seed, in_order=True)
    init(cpu_max_num_threads=1, fast_math=seed % 2 == 0, debug=program.debug)
    computed = Runner(program, tmp_path)(initial_arrays(program, program.small))
    check(program, program.small, computed, expected_arrays(program, program.small))
