"""Random recursive functions against the same text as plain Python."""

import os
import runpy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.recursions import ROWS, in_python, random_program

SEEDS = targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(40)


@pytest.mark.parametrize("seed", SEEDS)
def test_recursion_agrees_with_python(seed, init, arch, tmp_path):
    source = random_program(seed)
    (tmp_path / "program.py").write_text(source)
    answers = {depth: in_python(source, depth, most_calls=3000) for depth in (1, 2, 3, 4, 6)}
    options = targets.cpu_choices(seed)[seed % 2] if arch == ti.cpu else {}
    init(**options, debug=seed % 7 == 0)
    run = runpy.run_path(str(tmp_path / "program.py"), {"ti": ti})["run"]
    for depth, answer in answers.items():
        if answer is not None:
            log = np.zeros(ROWS, np.int32)
            run(log, depth)
            assert_array_equal(log, answer, f"at depth {depth} of\n{source}")
