"""Walks of a tree with a local stack, and when they take lanes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

LEAVES = 256


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_walk_finds_the_intervals_around_each_point(is_loaded, arch):
    rng = np.random.default_rng(0)
    bounds = np.zeros((2 * LEAVES, 2), np.float32)
    bounds[LEAVES:] = np.sort(rng.integers(0, 2000, LEAVES))[:, None] + [0, 30]
    for node in reversed(range(1, LEAVES)):
        bounds[node] = bounds[2 * node, 0], bounds[2 * node + 1, 1]
    low, high = (ti.field(ti.f32, 2 * LEAVES) for _ in range(2))
    points, found = ti.field(ti.f32, 2000), ti.field(ti.i32, 2000)
    places = (rng.permutation(2000) if is_loaded else np.arange(2000)).astype(np.float32)
    low.from_numpy(bounds[:, 0])
    high.from_numpy(bounds[:, 1])
    points.from_numpy(places)

    @ti.kernel
    def count():
        for i in found:
            point = points[i] if ti.static(is_loaded) else float(i)
            stack, depth, total = ti.Vector.zero(ti.i32, 32), 1, 0
            stack[0] = 1
            while depth > 0:
                depth -= 1
                node = stack[depth]
                if max(low[node], point) <= min(high[node], point):
                    if node >= LEAVES:
                        total += 1
                    else:
                        stack[depth], stack[depth + 1] = 2 * node, 2 * node + 1
                        depth += 2
            found[i] = total

    count()
    inside = (bounds[LEAVES:, :1] <= places) & (places <= bounds[LEAVES:, 1:])
    assert_array_equal(found.to_numpy(), inside.sum(0))
    if is_loaded and arch == ti.cpu:
        assert ti.inspect(count).loops[0].lanes == 1
