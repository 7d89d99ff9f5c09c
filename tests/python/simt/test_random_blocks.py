"""Random kernels with barriers, shared arrays and warp operations, against NumPy."""

import math
import runpy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing import blocks, targets


@pytest.mark.parametrize("seed", targets.SEEDS)
def test_cooperating_threads_agree_with_numpy(seed, init, arch, tmp_path):
    program = blocks.Program(seed)
    table = np.random.default_rng(seed).integers(-50, 50, blocks.TABLE, np.int32)

    def outputs():
        count = math.prod(program.extents)
        return np.zeros(5, np.int32), np.zeros((count, blocks.VARIABLES), np.int32)

    expected = outputs()
    has_partial_barrier = program.interpret(table.astype(int), *expected)
    path = tmp_path / "program.py"
    path.write_text(program.source())
    debug = seed % 4 == 0
    for options in targets.nest_choices(seed) if arch == ti.cpu else [{}]:
        init(debug=debug, **options)
        kernel, found = runpy.run_path(str(path))["kernel"], outputs()
        if debug and has_partial_barrier:
            with pytest.raises(ti.TaichiAssertionError, match="threads reach this barrier"):
                kernel(program.extents[0], table, *found)
            continue
        kernel(program.extents[0], table, *found)
        for array, answer in zip(found, expected, strict=True):
            assert_array_equal(array, answer, f"with {options}\n{program.source()}")
