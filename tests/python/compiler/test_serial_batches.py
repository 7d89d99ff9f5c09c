"""Serial loops get lanes where their iterations cannot meet, and keep their order elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.python_kernels import remarks_on

Array = ti.types.ndarray()
WORLDS = 70


def lanes_of(kernel, *arguments):
    return [loop.lanes for loop in ti.inspect(kernel, *arguments).loops]


@ti.kernel
def sum_subtrees(mass: Array, first_link: Array, parent: Array):
    ti.loop_config(serialize=True)
    for body, world in ti.ndrange(first_link.shape[0] - 1, mass.shape[1]):
        for k in range(first_link[body + 1] - first_link[body]):
            link = first_link[body + 1] - 1 - k
            if parent[link] >= 0:
                mass[parent[link], world] += mass[link, world]


@ti.kernel
def shift(target: Array, source: Array):
    ti.loop_config(serialize=True)
    for i in range(target.shape[0]):
        target[i] = source[i] + 1


def test_each_world_keeps_the_order_of_its_bodies(arch):
    first_link, parent = np.int32([0, 3, 5]), np.int32([-1, 0, 1, 2, 3])
    mass = np.random.default_rng(0).random((5, WORLDS), np.float32)
    expected = mass.copy()
    for link in (2, 1, 4, 3):
        expected[parent[link]] += expected[link]
    sum_subtrees(mass, first_link, parent)
    assert_array_equal(mass, expected)
    if arch == ti.cpu:
        assert min(lanes_of(sum_subtrees, mass, first_link, parent)) > 1
        assert "cannot meet" in remarks_on(sum_subtrees, mass, first_link, parent)


def test_arguments_that_overlap_keep_the_order():
    values = np.zeros(WORLDS + 1, np.int32)
    shift(values[1:], values[:-1])
    assert_array_equal(values, np.arange(WORLDS + 1))


def test_a_sum_into_one_element_rounds_in_order(init):
    init(fast_math=False)

    @ti.kernel
    def add_up(total: Array, terms: Array):
        ti.loop_config(serialize=True)
        for i in terms:
            total[0] += terms[i]

    terms, total = np.random.default_rng(0).random(1000, np.float32), np.zeros(1, np.float32)
    add_up(total, terms)
    assert total[0] == np.cumsum(terms)[-1]


def test_prints_keep_their_order(capfd):
    @ti.kernel
    def count(out: Array):
        ti.loop_config(serialize=True)
        for i in out:
            print(i)
            out[i] = i
            print(-i)

    count(np.zeros(WORLDS, np.int32))
    ti.sync()
    printed = [int(word) for word in capfd.readouterr().out.split()]
    assert printed == [each for i in range(WORLDS) for each in (i, -i)]


def test_a_large_local_vector_outlives_a_loop_in_between():
    @ti.kernel
    def run(out: Array, k: int) -> int:
        table = ti.Vector.zero(int, 40)
        table[k] = 7
        ti.loop_config(serialize=True)
        for i in out:
            out[i] = i
        return table[out[k]]

    assert run(np.zeros(WORLDS, np.int32), 5) == 7


@pytest.mark.parametrize("worlds, has_lanes", [(1, False), (WORLDS, True)])
def test_only_a_batch_gets_a_task_of_its_own(worlds, has_lanes, arch):
    speed = ti.field(ti.f32, (4, worlds))

    @ti.kernel
    def push():
        ti.loop_config(serialize=True)
        for joint, world in ti.ndrange(4, worlds):
            speed[joint, world] += joint

    push()
    assert_array_equal(speed.to_numpy().T, np.tile(np.arange(4), (worlds, 1)))
    assert bool(lanes_of(push)) == (has_lanes and arch == ti.cpu)


def test_a_tape_differentiates_a_serial_batch():
    x = ti.field(ti.f32, (4, WORLDS), needs_grad=True)
    loss = ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def square_down():
        ti.loop_config(serialize=True)
        for world, row in ti.ndrange(WORLDS, 3):
            x[row + 1, world] = x[row, world] ** 2
        for world in range(WORLDS):
            loss[None] += x[3, world]

    start = np.linspace(0.5, 1.2, WORLDS, dtype=np.float32)
    x.from_numpy(np.tile(start, (4, 1)))
    with ti.ad.Tape(loss):
        square_down()
    assert x.grad.to_numpy()[0] == pytest.approx(8 * start**7, rel=1e-5)
