"""Random loop nests against an interpreter in NumPy."""

import random

import pytest

import taichi_lite as ti

from ..support.fuzzing.nests.compare import (
    Compiled,
    check,
    initial_arrays,
    interpreted,
    random_nest,
)
from ..support.fuzzing.targets import SEEDS, nest_choices

pytestmark = pytest.mark.filterwarnings(
    "ignore:the iterations of this parallel loop share", "ignore:.*may lose precision"
)


@pytest.mark.parametrize("seed", SEEDS)
def test_nest_agrees_with_numpy(seed, init, arch, tmp_path):
    nest, rng = random_nest(seed), random.Random(-seed)
    inputs = [initial_arrays(nest, sizes) for sizes in nest.sizes]
    answers = [interpreted(nest, *each) for each in zip(nest.sizes, inputs, strict=True)]
    for options in nest_choices(seed) if arch == ti.cpu else [{}]:
        options["fast_math"] = nest.is_exact and rng.random() < 0.85
        options["check_out_of_bound"] = rng.random() < 0.07
        if nest.in_order:
            options.pop("cpu_lanes", None)
            options["cpu_max_num_threads"] = 1
        init(**options)
        run = Compiled(nest, tmp_path)
        for sizes, arrays, answer in zip(nest.sizes, inputs, answers, strict=True):
            check(nest, sizes, run(sizes, arrays), answer, options)
