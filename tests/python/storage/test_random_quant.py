"""Random stencils on quant arrays of random shapes agree with NumPy."""

import os

import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.quant_stencils import Stencil

SEEDS = targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(20)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stencil_on_quant_arrays_agrees_with_numpy(seed, init, arch, tmp_path):
    stencil = Stencil(seed)
    expected, expected_total = stencil.expected()
    choices = targets.vector_choices(seed) if arch == ti.cpu else [{}]
    for choice in choices if os.environ.get("FUZZ_EVERYWHERE") else [choices[seed % len(choices)]]:
        init(**choice)
        values, total = stencil.run(tmp_path)
        assert_array_equal(values, expected, stencil.source())
        assert total == expected_total, stencil.source()
