"""Random sparse trees, kernels and operations from Python, against dictionaries of cells."""

import os

import pytest

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.sparse_compare import check
from ..support.fuzzing.sparse_programs import Program

pytestmark = pytest.mark.filterwarnings("ignore:.*may lose precision")

SEEDS = targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(12)


def cpu_choices(seed, threads):
    """`./run fuzz` takes every target, and any other run takes them in turn."""
    if threads == "in order":
        return [{"cpu_max_num_threads": 1}]
    choices = [*targets.vector_choices(seed), {"cpu_lanes": 1, "cpu_max_num_threads": 2}]
    if threads == "one":
        choices = [choice | {"cpu_max_num_threads": 1} for choice in choices]
    return choices if os.environ.get("FUZZ_EVERYWHERE") else [choices[seed % len(choices)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_sparse_program_agrees_with_dictionaries(seed, init, arch):
    threads = {2: "one", 4: "in order"}.get(seed % 5, "many") if arch == ti.cpu else "many"
    program = Program(seed, threads)
    for choice in cpu_choices(seed, threads) if arch == ti.cpu else [{}]:
        options = choice | {"debug": program.debug, "fast_math": seed % 3 > 0}
        init(**options)
        check(program, options, shrinks=len(SEEDS) == 1)
