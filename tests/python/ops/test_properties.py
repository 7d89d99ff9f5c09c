"""Every op against the plain reference, on drawn dtypes, ranks, strides and values."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support import ops_reference as reference

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES = ["float32", "float16", "float64", *INTEGERS, "bool"]
REDUCTIONS = ["add", "mul", "min", "max", "mean"]

# Most examples compile a kernel, so a longer search is left to TI_OPS_EXAMPLES.
seeded = hypothesis.settings(
    max_examples=int(os.environ.get("TI_OPS_EXAMPLES", "30")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


class Case:
    """Draws the parts of one call. All but the discrete choices come from a seeded generator."""

    def __init__(self, data, reductions=(None,)):
        self.rng = np.random.default_rng(data.draw(st.integers(0, 2**32), label="seed"))
        self.reduce = self.pick(reductions)
        self.dtype = np.dtype(self.pick(DTYPES[:-1] if self.reduce == "mean" else DTYPES))
        self.has_arg = self.reduce in ("min", "max") and self.pick([False, True])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, least=1):
        rank = self.pick([least, 1, 2, 2, 3, 4])
        extents = [self.pick([0] + [1, 2, 3, 5] * 4) for _ in range(rank)]
        if rank in (1, 2) and self.pick([False, True]):
            extents[-1] = self.pick([8, 11, 32, 45])
        return extents

    def laid_out(self, array):
        """The same values, perhaps transposed, reversed or with gaps in memory."""
        if array.ndim == 0 or self.pick([False, True]):
            return array
        order = self.rng.permutation(array.ndim)
        steps = [self.pick([1, 1, -1, 2]) for _ in order]
        base = np.zeros(
            [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)],
            array.dtype,
        )
        view = base[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
        view[...] = array
        return view

    def values(self, shape):
        """Their reduction is exact in any order."""
        if self.dtype.kind == "f":
            usual = [1, -1] * 5 + [2, 0.5] if self.reduce == "mul" else range(-6, 7)
            values = self.rng.choice([*usual] * 6 + [0, np.nan, np.inf, -np.inf], shape)
        elif self.dtype.kind == "b":
            values = self.rng.random(shape) < 0.5
        else:
            limits = np.iinfo(self.dtype)
            pool = self.rng.integers(limits.min, limits.max, 6, self.dtype)
            pool[:2] = limits.min, limits.max
            values = self.rng.choice(pool, shape)
        return self.laid_out(np.array(values, self.dtype))

    def indices(self, values):
        signed = np.any(values < 0)
        return self.laid_out(np.array(values, self.pick(INTEGERS[:: 2 if signed else 1])))

    def index_along(self, shape, dim):
        """An index for an array of this shape, and the extents that it spans."""
        extents = [self.pick([extent, extent, max(extent - 1, 0)]) for extent in shape]
        extents[dim] = self.pick([0, 1, 4, 9, 9, 21]) if shape[dim] else 0
        own_shape = self.pick([extents, [extents[dim]]])
        return self.indices(self.rng.integers(0, max(shape[dim], 1), own_shape)), extents

    def tuples(self, shape):
        depth = self.rng.integers(1, len(shape) + 1)
        batch = [self.pick([1, 2, 4]) for _ in range(self.pick([0, 1, 2]))]
        if 0 in shape[:depth]:
            batch.append(0)
        limits = np.maximum(shape[:depth], 1)
        return self.indices(self.rng.integers(-limits * self.pick([0, 1]), limits, [*batch, depth]))

    def indptr(self, rows, segments):
        return self.indices(np.sort(self.rng.integers(0, rows + 1, segments + 1)))


def assert_same(got, want):
    assert type(got) is np.ndarray
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert_array_equal(got, want)


def assert_reduced(case, got, want):
    for ours, theirs in zip(got if case.has_arg else [got], want, strict=False):
        assert_same(ours, theirs)


@hypothesis.settings(seeded, max_examples=3 * seeded.max_examples)
@hypothesis.given(st.data())
def test_scatter(data):
    case = Case(data, [None, *REDUCTIONS])
    shape = case.shape()
    dim = case.pick(range(len(shape)))
    input = case.values(shape)
    index, extents = case.index_along(shape, dim)
    if index.ndim == len(shape):
        extents = [extent + case.pick([0, 0, 1]) for extent in extents]
    src = case.values(extents) if case.pick(range(6)) else case.values([]).item()
    include_self = case.pick([False, True])
    before = input.copy()
    want = reference.scatter(input, dim, index, src, case.reduce, include_self)
    op = case.pick([ti.scatter, ti.scatter_])
    got = op(
        input, dim - case.pick([0, len(shape)]), index, src, case.reduce,
        include_self=include_self, return_arg=case.has_arg, deterministic=case.pick([False, True]),
    )  # fmt: skip
    assert_reduced(case, got, want)
    assert_same(input, before if op is ti.scatter else want[0])


@seeded
@hypothesis.given(st.data())
def test_gather(data):
    case = Case(data)
    shape = case.shape()
    dim = case.pick(range(len(shape)))
    input, (index, _) = case.values(shape), case.index_along(shape, dim)
    assert_same(ti.gather(input, dim, index), reference.gather(input, dim, index))


@seeded
@hypothesis.given(st.data())
def test_scatter_nd_and_gather_nd(data):
    case = Case(data, [None, *REDUCTIONS])
    shape = case.shape()
    array, indices = case.values(shape), case.tuples(shape)
    selected = reference.gather_nd(array, indices)
    assert_same(ti.gather_nd(array, indices), selected)
    updates = case.values(selected.shape)
    got = ti.scatter_nd(
        array, indices, updates, case.reduce, deterministic=case.pick([False, True])
    )
    assert_same(got, reference.scatter_nd(array, indices, updates, case.reduce))


@seeded
@hypothesis.given(st.data())
def test_segment_csr(data):
    case = Case(data, REDUCTIONS)
    src = case.values([case.pick([0, 1, 7, 20, 20]), *case.shape(0)[:3]])
    indptr = case.indptr(len(src), case.pick([0, 1, 3, 12]))
    got = ti.segment_csr(src, indptr, case.reduce, return_arg=case.has_arg)
    assert_reduced(case, got, reference.segment_csr(src, indptr, case.reduce))


@seeded
@hypothesis.given(st.data())
def test_segment_coo(data):
    case = Case(data, REDUCTIONS)
    src = case.values([case.pick([0, 1, 7, 20, 20]), *case.shape(0)[:2]])
    index = np.sort(case.rng.integers(0, 6, len(src)))
    dim_size = case.pick([None, 6, 9])
    indptr = np.searchsorted(index, np.arange((dim_size or index.max(initial=-1) + 1) + 1))
    got = ti.segment_coo(src, case.indices(index), dim_size, case.reduce, return_arg=case.has_arg)
    assert_reduced(case, got, reference.segment_csr(src, indptr, case.reduce))


@seeded
@hypothesis.given(st.data())
def test_gather_csr(data):
    case = Case(data)
    src = case.values(case.shape())
    indptr = case.indptr(case.pick([0, 5, 120]), len(src))
    assert_same(ti.gather_csr(src, indptr), reference.gather_csr(src, indptr))
