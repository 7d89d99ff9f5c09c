"""Random kernels in ordinary Python against the same text run by Python."""

import itertools
import os
import runpy

import numpy as np
import pytest

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.syntax import ROWS, in_python, random_program

# Seed 1058 has a serial loop on which LLVM's vectoriser would take exponential time.
SEEDS = targets.SEEDS if "FUZZ_SEEDS" in os.environ else [*range(25), 1058]


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_python_means_what_it_does_in_python(seed, init, arch, tmp_path):
    source = random_program(seed)
    (tmp_path / "program.py").write_text(source)
    options = targets.cpu_choices(seed)[seed % 2] if arch == ti.cpu else {}
    init(**options, debug=seed % 5 == 0)
    kernel = runpy.run_path(str(tmp_path / "program.py"), {"ti": ti})["run"]
    function = in_python(source)
    for a, b in itertools.product(range(7), range(0, 7, 2)):
        got, want = np.arange(ROWS, dtype=np.int32), np.arange(ROWS, dtype=np.int32)
        results = kernel(got, a, b), function(want, a, b)
        assert (results[0], got.tolist()) == (results[1], want.tolist()), f"{a}, {b} in\n{source}"
