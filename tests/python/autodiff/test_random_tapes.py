"""Whole random programs, differentiated and compared with central differences of plain Python.

FUZZ_SEEDS is a range such as 1000:3000. If it holds one seed, a failing program is shrunk.
FUZZ_WITHOUT names features to leave out, such as `algorithms,plain_fields`.
"""

import os

import pytest

import taichi_lite as ti

from ..support.fuzzing.taped_compare import check_forward_mode, check_tape, shrunk, smooth_program
from ..support.fuzzing.taped_programs import FEATURES

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:40").split(":")))
CHOSEN = set(FEATURES) - set(os.environ.get("FUZZ_WITHOUT", "").split(","))


def kind_of(error):
    return type(error), isinstance(error, AssertionError) and str(error).partition(":")[0]


@pytest.fixture
def compare(seed, init, tmp_path):
    def failure_of(check, reference):
        init(default_fp=ti.f64, cpu_lanes=[0, 1, 4][seed % 3], debug=seed % 16 == 7)
        try:
            check(reference, tmp_path)
        except Exception as error:
            return error
        return None

    def run(check, features):
        program, reference = smooth_program(seed, features)
        if not (error := failure_of(check, reference)):
            return
        if len(SEEDS) == 1:
            kind = kind_of(error)
            reference = shrunk(
                program, reference, seed, lambda each: kind_of(failure_of(check, each)) == kind
            )
            error = failure_of(check, reference) or error
        raise AssertionError(f"{error}\n\nSeed {seed}'s program:\n{reference.source}") from error

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tape_gives_the_gradient_and_leaves_the_results(compare):
    compare(check_tape, CHOSEN)


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed % 5 == 0])
def test_forward_mode_gives_the_derivative(compare):
    """It refuses a minimum or maximum whose loop changes what the operands come from."""
    compare(check_forward_mode, CHOSEN - {"mixed_extrema"})
