"""Random programs on sparse fields, differentiated in both modes and by central differences.

FUZZ_SEEDS is a range such as 1000:3000.
"""

import os
import runpy

import pytest

import taichi_lite as ti

from ..support.fuzzing.taped_sparse import SparseProgram
from ..support.sparse_scene import Checker

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:20").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_both_modes_give_the_slopes_and_leave_the_results(seed, init, tmp_path):
    init(default_fp=ti.f64, cpu_lanes=[0, 1, 4][seed % 3])
    source, path = SparseProgram(seed).source, tmp_path / "program.py"
    path.write_text(source)
    names = runpy.run_path(str(path), {"ti": ti})
    try:
        Checker(names["x"], names["loss"], names["fields"]).check(names["run"])
    except Exception as error:
        raise AssertionError(f"{error}\n\nSeed {seed}'s program:\n{source}") from error
