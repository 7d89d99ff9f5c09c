"""`ti.get_rng_state` and `ti.set_rng_state`."""

import numpy as np
import pytest

import taichi_lite as ti


@ti.kernel
def scatter_noise(out: ti.types.ndarray()):
    for i in out:
        out[i] = ti.random() + ti.randn()


def drawn():
    out = np.zeros(50, np.float32)
    scatter_noise(out)
    return out.tolist()


def test_a_restored_state_gives_the_same_numbers_again():
    drawn()
    state = ti.get_rng_state()
    first, second = drawn(), drawn()
    assert first != second
    assert ti.get_rng_state() != state
    ti.set_rng_state(np.uint64(state))
    assert (drawn(), drawn()) == (first, second)


@pytest.mark.parametrize("seed", [0, 7, 2**63, 2**64 - 1, -1])
def test_the_state_is_the_seed_of_what_is_still_to_come(seed, init):
    init(random_seed=seed)
    assert ti.get_rng_state() == seed % 2**64
    first, state, second = drawn(), ti.get_rng_state(), drawn()
    init(random_seed=state)
    assert drawn() == second
    ti.set_rng_state(seed)
    assert drawn() == first


def test_the_state_is_an_integer_and_belongs_to_python():
    @ti.kernel
    def rewind():
        ti.set_rng_state(1)

    with pytest.raises(TypeError, match="takes an integer"):
        ti.set_rng_state(0.5)
    with pytest.raises(ti.TaichiSyntaxError, match="set_rng_state"):
        rewind()
    assert ti.get_rng_state() == 0
