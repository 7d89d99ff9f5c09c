"""Random graphs over random views of one array agree with NumPy, saved or not."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind

from ..support.fuzzing import targets

WORDS = ti.types.ndarray(ti.u32, 1)
PAIR = ti.types.vector(2, ti.u32)
ARRAYS = [Arg(ArgKind.NDARRAY, f"array{number}", ti.u32, 1) for number in range(4)]
SCALARS = [Arg(ArgKind.SCALAR, f"scalar{number}", ti.u32) for number in range(2)]
PAIRS = [Arg(ArgKind.MATRIX, f"pair{number}", PAIR) for number in range(2)]


@ti.kernel
def affine(x: WORDS, by: PAIR):
    for i in x:
        x[i] = by[0] * x[i] + by[1]


@ti.kernel
def chain(k: ti.u32, x: WORDS, y: WORDS):
    ti.loop_config(serialize=True)
    for i in range(1, x.shape[0]):
        y[i] += k * x[i - 1]


@ti.kernel
def fold(x: WORDS, shift: ti.template(), y: WORDS, k: ti.u32) -> ti.u32:
    total = k
    for i in x:
        total += x[i] >> shift
    y[0] ^= total
    return total


def apply(kernel, *values):
    if kernel is affine:
        x, by = values
        x[:] = by[0] * x + by[1]
    elif kernel is chain:
        k, x, y = values
        for i in range(1, len(x)):
            y[i] = (int(y[i]) + k * int(x[i - 1])) % 2**32
    else:
        x, shift, y, k = values
        y[0] ^= (k + int((x >> shift).sum(dtype=np.uint64))) % 2**32


def random_launch(random):
    def any_of(choices):
        return choices[random.integers(len(choices))]

    x, y, k = any_of(ARRAYS), any_of(ARRAYS), any_of(SCALARS)
    return any_of([(affine, x, any_of(PAIRS)), (chain, k, x, y), (fold, x, any_of((0, 3)), y, k)])


def random_graph(random):
    builder, launches = ti.graph.GraphBuilder(), []
    sequence, repeated = builder.create_sequential(), [random_launch(random) for _ in range(3)]
    for launch in repeated:
        sequence.dispatch(*launch)
    for _ in range(random.integers(1, 9)):
        if random.random() < 0.3:
            builder.append(sequence)
            launches += repeated
        else:
            launches.append(random_launch(random))
            builder.dispatch(*launches[-1])
    return builder.compile(), launches


def random_values(seed, memory):
    random = np.random.default_rng(seed)
    length, values = random.integers(1, 40), {}
    for each in ARRAYS:
        view = memory[:: random.choice([1, 1, 1, 2, -1])]
        values[each.name] = view[random.integers(len(view) - length) :][:length]
    values |= {each.name: int(random.integers(2**32)) for each in SCALARS}
    return values | {each.name: random.integers(2**32, size=2, dtype=np.uint32) for each in PAIRS}


@pytest.mark.parametrize("seed", targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(1, 5))
def test_a_random_graph_agrees_with_numpy(seed, tmp_path):
    random = np.random.default_rng(seed)
    graph, launches = random_graph(random)
    if seed % 4 == 0:
        module = ti.aot.Module()
        module.add_graph("graph", graph)
        module.save(tmp_path)
        graph = ti.aot.load(tmp_path).graph
    for run in range(6):
        memory = random.integers(2**32, size=random.choice([100, 1000]), dtype=np.uint32)
        expected = memory.copy()
        graph.run(random_values((seed, run), memory))
        values = random_values((seed, run), expected)
        for kernel, *given in launches:
            apply(kernel, *(values[each.name] if isinstance(each, Arg) else each for each in given))
        assert_array_equal(memory, expected)
