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
    schedule = {"cpu_max_num_threads": 1} if seed % 7 == 3 else {"cpu_lanes": [0, 1, 4][seed % 3]}
    init(default_fp=ti.f64, debug=seed % 8 == 5, **schedule)
    source, path = SparseProgram(seed).source, tmp_path / "program.py"
    path.write_text(source)
    names = runpy.run_path(str(path), {"ti": ti})
    options = {"grad_check": [names["x"]]} if seed % 5 == 0 else {}
    try:
        Checker(names["x"], names["loss"], names["fields"]).check(names["run"], **options)
    except Exception as error:
        raise AssertionError(f"{error}\n\nSeed {seed}'s program:\n{source}") from error
