"""The native passes behind the torch_scatter drop-in and the ops' gradients, on NumPy arrays."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

pytestmark = [pytest.mark.init(cpu_max_num_threads=3), pytest.mark.filterwarnings("ignore")]

LAYOUTS = ["index", "index_in_order", "sorted", "bounds"]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, np.float32, np.float64]
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:16").split(":")))


def native(name, layout, positions, axis, count, *arrays):
    return ti._runtime.current().ops.on_groups(name, layout, positions, axis, count, *arrays)


class Groups:
    """One grouping in some layout, and NumPy's way of working on it.

    `slots` has the group of each element of an array of members, or `count` for none.
    """

    def __init__(self, layout, positions, axis, shape, count):
        self.layout, self.positions, self.axis = layout, positions, axis
        self.shape, self.count, self.members = shape, count, shape[axis]
        self.group_shape = (*shape[:axis], count, *shape[axis + 1 :])
        lead = axis if positions.ndim == 1 else 0
        tail = len(shape) - lead - positions.ndim
        slots = positions.reshape((1,) * lead + positions.shape + (1,) * tail).astype(np.int64)
        numbers = np.arange(self.members)
        if layout == "bounds":
            find = lambda bounds: (np.searchsorted(bounds, numbers, "right") - 1) % (count + 1)
            slots = np.apply_along_axis(find, axis, slots)
        self.slots = np.broadcast_to(slots, shape)
        self.numbers = np.broadcast_to(numbers.reshape(-1, *[1] * (len(shape) - axis - 1)), shape)

    def __call__(self, name, *arrays):
        count = self.members if self.layout == "bounds" else self.count
        results = native(name, self.layout, self.positions, self.axis, count, *arrays)
        return results[0] if len(results) == 1 else results

    def fold(self, ufunc, values, start):
        shape = list(self.shape)
        shape[self.axis] = self.count + 1
        totals = np.full(shape, start, values.dtype)
        places = list(np.indices(self.shape, sparse=True))
        places[self.axis] = self.slots
        ufunc.at(totals.reshape(-1), np.ravel_multi_index(places, shape).ravel(), values.ravel())
        return np.delete(totals, -1, self.axis)

    def sum(self, values):
        return self.fold(np.add, values, 0)

    def sizes(self):
        return self.sum(np.ones(self.shape, np.int64))

    def spread(self, values):
        padded = np.insert(values, self.count, 0, self.axis)
        return np.take_along_axis(padded, self.slots, self.axis)

    def inside(self, values):
        return np.where(self.slots < self.count, values, 0)

    def extremes(self, values, ufunc):
        is_float = values.dtype.kind == "f"
        first = np.nan if is_float else (values.min() if ufunc is np.fmax else values.max())
        best = self.fold(ufunc, values, first)
        candidates = np.where(values == self.spread(best), self.numbers, self.members)
        winners = self.fold(np.minimum, candidates, self.members)
        padded = np.insert(values, self.members, 0, self.axis)
        return np.take_along_axis(padded, winners, self.axis), winners


def grouping(rng, layout, shape, axis, count, index_shape=None, dtype=np.int64):
    """Group sizes follow a power law, and some are empty."""
    members = shape[axis]
    index_shape = index_shape or (members,)
    own_axis = 0 if len(index_shape) == 1 else axis
    if layout == "bounds":
        bounds_shape = (*index_shape[:own_axis], count + 1)
        positions = np.sort((members + 1) * rng.random(bounds_shape) ** 3, own_axis)
    else:
        positions = rng.permutation(count)[(count * rng.random(index_shape) ** 3).astype(int)]
        if layout == "sorted":
            positions = np.sort(positions, own_axis)
    return Groups(layout, positions.astype(dtype), axis, shape, count)


def scattered_in_memory(rng, array):
    order = rng.permutation(array.ndim)
    if rng.random() < 0.6:
        return array
    stored = np.repeat(array.transpose(order), 2, -1)[..., ::2]
    return stored.transpose(np.argsort(order))


def check_reductions(groups, src):
    exact = src.astype(np.float64) if src.dtype.kind == "f" else src
    assert_array_equal(groups("sum", src), groups.sum(exact).astype(src.dtype), strict=True)
    for name, ufunc in [("max", np.fmax), ("min", np.fmin)]:
        best, winners = groups.extremes(src, ufunc)
        got = groups("arg_" + name, src)
        assert got[0].tobytes() == best.tobytes()
        assert_array_equal(got[1], winners, strict=True)
    assert_array_equal(groups("min", src)[1], winners.astype(np.int32), strict=True)
    assert_array_equal(groups("gather", best), groups.spread(best), strict=True)
    means, counts = groups("mean", src)
    assert_array_equal(np.broadcast_to(counts, means.shape), groups.sizes())
    sizes = np.maximum(groups.sizes(), 1)
    if src.dtype.kind == "f":
        assert_allclose(means, groups.sum(exact) / sizes, 2 * np.finfo(src.dtype).eps)
    else:
        assert_array_equal(means, groups.sum(src.astype(object)) // sizes)


def check_floats(groups, src, rng):
    """The expected values are computed in f64."""
    dtype, wide = src.dtype, np.promote_types(src.dtype, np.float32)
    tolerance = {2: 4e-3, 4: 3e-4, 8: 1e-11}[dtype.itemsize]

    def close(got, want, wanted_type=dtype):
        assert got.dtype == wanted_type
        assert_allclose(got, want, tolerance, tolerance)

    x = src.astype(np.float64)
    of_members = scattered_in_memory(rng, rng.standard_normal(groups.shape).astype(dtype))
    of_groups = scattered_in_memory(rng, rng.standard_normal(groups.group_shape).astype(dtype))
    each, g = groups.spread(of_groups.astype(np.float64)), of_members.astype(np.float64)
    sizes = np.maximum(groups.sizes(), 1)

    logsumexp = np.log(groups.sum(np.exp(x)))
    logs = x - groups.spread(logsumexp)
    got = groups("logsumexp", src)
    close(got, logsumexp, wide)
    close(groups("logsumexp_gradient", src, of_groups.astype(wide), got), each * np.exp(logs))
    y = groups("softmax", src)
    close(y, groups.inside(np.exp(logs)))
    close(groups("softmax_gradient", of_members, y), y * (g - groups.spread(groups.sum(g * y))))
    y = groups("log_softmax", src)
    close(y, groups.inside(logs))
    want = g - np.exp(y.astype(np.float64)) * groups.spread(groups.sum(g))
    close(groups("log_softmax_gradient", of_members, y), groups.inside(want))

    deviations = x - groups.spread(groups.sum(x) / sizes)
    sums, means, counts = groups("squared_deviations", src)
    close(sums, groups.sum(deviations**2), wide)
    got = groups("squared_deviations_gradient", src, of_groups.astype(wide), means)
    close(got, 2 * each * deviations)
    for name, divisors in [("std", np.maximum(sizes - 1, 1) + 1e-6), ("biased_std", sizes + 1e-6)]:
        roots = np.sqrt(groups.sum(deviations**2) / divisors)
        got, *kept = groups(name, src)
        close(got, roots)
        slopes = np.where(roots == 0, 0, 1 / (roots * divisors))
        want = each * groups.spread(slopes) * deviations
        close(groups(name + "_gradient", src, of_groups, *kept), want)
    close(groups("mean_gradient", of_groups, counts), groups.spread(of_groups / sizes))

    best, winners = groups("max", src)
    is_winner = groups.spread(winners) == groups.numbers
    close(groups("winner_gradient", of_groups, winners), each * is_winner)
    ties, own_wins = x == groups.spread(best), rng.random(groups.group_shape) < 0.3
    shares = of_groups / np.maximum(groups.sum(ties.astype(int)) + own_wins, 1)
    got = groups("tie_gradient", src, of_groups, best, own_wins)
    close(got[0], groups.spread(shares) * ties)
    close(got[1], shares)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_shapes_layouts_and_types(seed):
    rng = np.random.default_rng(seed)
    layout, rank = LAYOUTS[seed % 4], rng.integers(1, 5)
    shape = [int(rng.choice([1, 2, 3, 5])) for _ in range(rank)]
    shape[-1] = int(rng.choice([1, 2, 3, 4, 7, 8, 13, 16, 32]))
    axis = int(rng.integers(rank))
    shape[axis] = int(rng.integers(1, 40))
    index_shape = None
    if rng.random() < 0.6:
        length = axis + 1 if layout in ("sorted", "bounds") else rng.integers(axis, rank) + 1
        index_shape = [n if k == axis or rng.random() < 0.6 else 1 for k, n in enumerate(shape)]
        index_shape = tuple(index_shape[:length])
    count, index_type = int(rng.integers(1, 9)), rng.choice(INTEGERS)
    groups = grouping(rng, layout, tuple(shape), axis, count, index_shape, index_type)
    groups.positions = scattered_in_memory(rng, groups.positions)
    values = rng.integers(-12, 12, shape)
    check_reductions(groups, scattered_in_memory(rng, values.astype(rng.choice(INTEGERS))))
    src = scattered_in_memory(rng, (values / 4).astype(rng.choice(FLOATS)))
    check_reductions(groups, src)
    check_floats(groups, src, rng)


@pytest.mark.large
@pytest.mark.parametrize("layout", ["index", "sorted", "bounds"])
@pytest.mark.parametrize(
    "shape, axis, count",
    [
        ((300_000,), 0, 9),
        ((200_000,), 0, 300_000),
        ((20_000, 16), 0, 7),
        ((12_000, 35), 0, 20_000),
        ((9_000, 32), 0, 10_000),
        ((300_000, 3), 0, 30_000),
        ((2, 4_000, 64), 1, 9_000),
    ],
)
def test_every_way_of_sharing_the_work(layout, shape, axis, count):
    rng = np.random.default_rng(count)
    groups = grouping(rng, layout, shape, axis, count)
    src = (rng.integers(-12, 12, shape) / 4).astype(np.float32)
    check_reductions(groups, src)
    check_floats(groups, src.astype(np.float64), rng)


@pytest.mark.large
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_random_sizes_that_threads_share(seed):
    rng = np.random.default_rng(seed)
    width, batch = int(rng.choice([1, 2, 4, 6, 8, 16, 19, 32, 48, 300])), int(rng.integers(1, 3))
    members = int(rng.integers(100_000, 400_000)) // (width * batch)
    count = max(int(members * rng.choice([1e-3, 0.1, 1, 3])), 1)
    shape, index_type = (batch, members, width), rng.choice([np.int32, np.int64])
    groups = grouping(rng, rng.choice(LAYOUTS), shape, 1, count, None, index_type)
    values = scattered_in_memory(rng, rng.integers(-12, 12, shape))
    check_reductions(groups, values.astype(rng.choice(INTEGERS + FLOATS[1:]), order="K"))
    check_floats(groups, values / 4, rng)


@pytest.mark.parametrize("layout", ["index", "bounds"])
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_any_number_can_win_and_a_nan_cannot(layout, dtype):
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        values = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, limits.min, limits.max]
        values += [limits.smallest_subnormal, -limits.smallest_subnormal]
    else:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    pairs = np.array([(a, b) for a in values for b in values], dtype)
    src, count = pairs.ravel(), len(pairs) + 1
    bounds = np.minimum(2 * np.arange(count + 1), len(src))
    positions = bounds if layout == "bounds" else np.arange(len(src)) // 2
    groups = Groups(layout, positions, 0, src.shape, count)
    for name, ufunc in [("arg_max", np.fmax), ("arg_min", np.fmin)]:
        (best, winners), got = groups.extremes(src, ufunc), groups(name, src)
        assert_array_equal(got[1], winners)
        assert got[0].tobytes() == best.tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_and_their_gradients_at_zeros(layout):
    index, src = np.array([0, 0, 0, 1, 1, 3, 3, 3]), np.float32([2, 3, 4, 0, 5, 0, 0, 7])
    positions = np.array([0, 3, 5, 5, 8]) if layout == "bounds" else index
    groups, gradient = Groups(layout, positions, 0, (8,), 4), np.float32([1, 10, 100, 1000])
    assert groups("mul", src).tolist() == [24, 0, 1, 0]
    assert groups("product_gradient", src, gradient).tolist() == [12, 8, 6, 50, 0, 0, 0, 0]
    got = groups("product_gradient", src, gradient, np.float32([0, 2, 2, 2]))
    assert got.tolist() == [0, 0, 0, 100, 0, 0, 0, 0]
    assert groups("mul", src != 0).view(np.uint8).tolist() == [1, 0, 1, 0]
    assert groups("sum", src > 5).view(np.uint8).tolist() == [0, 0, 0, 1]


def test_softmax_of_huge_and_masked_values():
    inf, half = np.inf, np.log(0.5)
    src = np.float32([1e30, 1e30, -inf, -inf, -inf, 3, inf, 1])
    groups = Groups("index", np.arange(8) // 2, 0, (8,), 5)
    assert_allclose(groups("softmax", src)[:6], [0.5, 0.5, np.nan, np.nan, 0, 1])
    assert_allclose(groups("log_softmax", src)[:6], [half, half, -inf, -inf, -inf, 0], 1e-6)
    result = groups("logsumexp", src)
    assert_allclose(result, [1e30, -inf, 3, inf, -inf])
    got = groups("logsumexp_gradient", src, np.ones(5, np.float32), result)
    assert got[2:6].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_members_no_groups_and_no_columns(layout):
    for members, count, width in [(0, 3, 2), (0, 0, 2), (4, 2, 0)]:
        positions = np.zeros(count + 1 if layout == "bounds" else members, np.int64)
        size, src = members if layout == "bounds" else count, np.ones((members, width))
        for name in ["sum", "mean", "arg_max", "squared_deviations"]:
            got = native(name, layout, positions, 0, size, src)[0]
            assert_array_equal(got, np.zeros((count, width)), strict=True)
        assert native("softmax", layout, positions, 0, size, src)[0].shape == src.shape
        assert native("gather", layout, positions, 0, size, got)[0].shape == src.shape


def test_an_index_of_one_entry_is_repeated_along_the_axis():
    (got,) = native("sum", "index", np.array([[1], [0]]), 1, 2, np.arange(6.0).reshape(2, 3))
    assert got.tolist() == [[0, 3], [12, 0]]


@pytest.mark.parametrize("name", ["sum", "mean", "arg_max", "softmax", "gather"])
@pytest.mark.parametrize("width", [0, 1, 16])
@pytest.mark.parametrize("bad", [-1, 4, 2**32 + 1])
def test_an_index_out_of_range_is_named(name, width, bad):
    with pytest.raises(IndexError, match=rf"index\[2\] = {bad} is out of range .* size 4"):
        native(name, "index", np.array([0, 1, bad, 2]), 0, 4, np.ones((4, width)))


@pytest.mark.parametrize(
    "layout, positions, axis, message",
    [
        ("sorted", [[0, 1, 1], [0, 1, 0]], 1, r"index\[1, 2\] = 0 follows 1"),
        ("bounds", [[0, 1, 3], [0, 2, 1]], 1, r"indptr\[1, 2\] = 1 follows 2"),
        ("bounds", [[0, 1, 3], [0, 2, 4]], 1, r"indptr\[1, 2\] = 4 is outside"),
        ("bounds", [[0, 1, 2], [1, 1, 2]], 0, "must have dim as its last axis"),
        ("index", [0, 1], 1, r"must broadcast .* \(2,\) and the values have \(2, 3\)"),
        ("index", [[[0]]], 1, "cannot have more axes"),
    ],
)
def test_bad_positions(layout, positions, axis, message):
    with pytest.raises(ValueError, match=message):
        native("sum", layout, np.array(positions), axis, 3, np.ones((2, 3)))


def test_bad_arrays():
    index, src = np.array([0, 1, 1]), np.ones(3)
    with pytest.raises(TypeError, match="src must hold floats, not i64"):
        native("softmax", "index", index, 0, 2, index)
    with pytest.raises(ValueError, match=r"gradient must have the shape \(2,\), not \(3,\)"):
        native("product_gradient", "index", index, 0, 2, src, src)
    with pytest.raises(TypeError, match="'softmax_gradient' cannot take 1 arrays"):
        native("softmax_gradient", "index", index, 0, 2, src)


def test_the_number_of_groups_that_an_index_needs():
    count = ti._runtime.current().ops.group_count
    assert [count(np.array(each, np.int32)) for each in ([], [-3], [[4, 7], [2, 0]])] == [0, 0, 8]
