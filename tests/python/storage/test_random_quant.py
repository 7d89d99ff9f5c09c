"""Random kernels on quantised fields of random layouts agree with NumPy and Python."""

import os

import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.quant_stencils import Stencil
from ..support.fuzzing.quant_updates import Updates

SEEDS = targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(20)


def choices_for(seed, arch):
    choices = targets.vector_choices(seed) if arch == ti.cpu else [{}]
    return choices if os.environ.get("FUZZ_EVERYWHERE") else [choices[seed % len(choices)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stencil_on_quant_arrays_agrees_with_numpy(seed, init, arch, tmp_path):
    stencil = Stencil(seed)
    expected, expected_total = stencil.expected()
    for choice in choices_for(seed, arch):
        init(**choice)
        values, total = stencil.run(tmp_path)
        assert_array_equal(values, expected, stencil.source())
        assert total == expected_total, stencil.source()


@pytest.mark.filterwarnings("ignore:.*may lose precision")
@pytest.mark.parametrize("seed", SEEDS)
def test_updates_of_neighbouring_members_agree_with_python(seed, init, arch, tmp_path):
    updates = Updates(seed)
    expected = updates.expected()
    for choice in choices_for(seed, arch):
        init(**choice, debug=seed % 4 == 0)
        assert updates.run(tmp_path) == expected, updates.source()
