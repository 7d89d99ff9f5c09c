"""Checks that hold on any number of ranks. Each rank can compute every other's input."""

import os

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite import distributed
from taichi_lite._base import dtypes
from taichi_lite.distributed import _decomposition, _reduction


def integers(rank, shape, low=-9, high=10):
    return np.random.default_rng(rank).integers(low, high, shape)


def expected_reduction(stack, op, dtype):
    if op == "mean":
        exact = stack.astype(object).sum(axis=0)
        return (exact / len(stack) if dtype.is_float else exact // len(stack)).astype(stack.dtype)
    ufunc = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}[op]
    with np.errstate(invalid="ignore"):
        return ufunc.reduce(stack, axis=0, dtype=stack.dtype)


def check_reductions_of_every_type():
    """On a GPU, where this would compile for long in simulation, of three types."""
    on_cpu = os.environ.get("TI_ARCH", "cpu") == "cpu"
    for dtype in dtypes.BY_CODE if on_cpu else (ti.u1, ti.i8, ti.bf16):
        if dtype.is_float:
            stack = np.array(
                [integers(r, 67, -3, 4) for r in range(distributed.size())], dtype.numpy
            )
            stack[0, 0], stack[-1, 1], stack[:, 2] = np.nan, np.nan, -np.inf
        else:
            bits = [integers(r, 67, -(2**63), 2**63) for r in range(distributed.size())]
            stack = (np.array(bits) > 0) if dtype is ti.u1 else np.array(bits).astype(dtype.numpy)
        field = ti.field(dtype, 67)
        for op in ["add", "mul", "min", "max", "mean"][: 4 if dtype is ti.u1 else 5]:
            field.from_numpy(stack[distributed.rank()])
            assert distributed.all_reduce(field, op) is field
            np.testing.assert_array_equal(
                field.to_numpy(), expected_reduction(stack, op, dtype), f"{op} of {dtype}"
            )


def check_reductions_of_every_container():
    rank, size = distributed.rank(), distributed.size()
    own, total = integers(rank, (5, 3, 2)), sum(integers(r, (5, 3, 2)) for r in range(size))
    blocked = ti.field(ti.math.ivec2)
    ti.root.dense(ti.ij, (5, 1)).dense(ti.j, 3).place(blocked, offset=(-2, 4))
    spread = ti.field(ti.math.ivec2, (5, 3), layout=ti.Layout.SOA, order="ji")
    for grid in (blocked, spread, ti.ndarray(ti.math.ivec2, (5, 3))):
        grid.from_numpy(own)
        np.testing.assert_array_equal(distributed.all_reduce(grid, "sum").to_numpy(), total)

    strided = own.astype(np.int32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_reduction, "_MOST_BYTES_AT_ONCE", 28)
        distributed.all_reduce(strided[..., 0].T)
    np.testing.assert_array_equal(strided, np.dstack([total[..., 0], own[..., 1]]))

    pair = ti.Struct.field({"count": ti.i32, "flag": ti.u1}, ())
    pair[None] = {"count": rank, "flag": rank == 0}
    with pytest.raises(TypeError):
        distributed.all_reduce(pair, "mean")
    assert pair.count[None] == rank
    distributed.all_reduce(pair, "amax")
    assert (pair.count[None], pair.flag[None]) == (size - 1, 1)

    assert distributed.all_reduce(2**40 + rank, "max") == 2**40 + size - 1
    assert distributed.all_reduce(0.25) == size / 4
    assert distributed.all_reduce(rank == 0, "min") is (size == 1)
    assert distributed.all_reduce(ti.ndarray(ti.i32, (0, 3))).shape == (0, 3)
    for op in ("median", None):
        with pytest.raises((ValueError, TypeError)):
            distributed.all_reduce(1, op)


GRIDS = [
    ((13,), (3,), (True,)),
    ((7, 5), (1, 2), (False, True)),
    ((7, 5), (2, 1), (True, False)),
    ((3, 5, 4), (1, 0, 1), (True, True, False)),
]


def owner_indices(grid, halo, periodic, rank):
    """For each cell of a rank's field, its index in a grid that is padded where it does not wrap.

    The second result marks the cells that the rank owns. That includes those beyond an edge.
    """
    indices, owned = [], []
    for begin, end, n, width, wraps in zip(
        *grid._blocks.bounds(rank), grid.shape, halo, periodic, strict=True
    ):
        index = np.arange(begin - width, end + width)
        nearest = index if wraps else index.clip(0, n - 1)
        indices.append(index % n if wraps else index + width)
        owned.append((begin <= nearest) & (nearest < end))
    return np.ix_(*indices), np.all(np.meshgrid(*owned, indexing="ij"), axis=0)


def check_halos():
    rank, size = distributed.rank(), distributed.size()
    for shape, halo, periodic in GRIDS:
        grid = distributed.Decomposition(shape, halo, periodic)
        field = grid.field(ti.math.ivec2)
        margins = [0 if wraps else width for width, wraps in zip(halo, periodic, strict=True)]
        whole = integers(0, (*(np.add(shape, 2 * np.array(margins))), 2), 1, 10**6)
        indices, owned = owner_indices(grid, halo, periodic, rank)
        field.from_numpy(np.where(owned[..., None], whole[indices], -1))
        grid.exchange(field)
        np.testing.assert_array_equal(field.to_numpy(), whole[indices])

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_decomposition, "_MOST_BYTES_AT_ONCE", 20)
            gathered = grid.gather(field, root=size - 1)
        if rank == size - 1:
            inside = tuple(slice(m, m + n) for m, n in zip(margins, shape, strict=True))
            np.testing.assert_array_equal(gathered, whole[inside])
        else:
            assert gathered is None

        total = np.zeros_like(whole)
        for other in range(size):
            where, cells = owner_indices(grid, halo, periodic, other)
            np.add.at(total, where, integers(other, (*cells.shape, 2)))
        field.from_numpy(integers(rank, (*owned.shape, 2)))
        grid.accumulate(field)
        np.testing.assert_array_equal(field.to_numpy(), total[indices] * owned[..., None])


def check_kernels_use_the_indices_of_the_whole_grid():
    grid = distributed.Decomposition((9, 7), periodic=True, ranks=(1, distributed.size()))
    cells = grid.field(ti.types.struct(weight=ti.bf16, seen=ti.u1), layout=ti.Layout.SOA)

    @ti.kernel
    def scatter():
        for i, j in grid.owned():
            cells[i + 1, j - 1].weight += ti.cast(7 * i + j, ti.bf16)
            cells[i, j + 1].seen = j == 6

    scatter()
    grid.accumulate(cells)
    whole = grid.gather(cells)
    if distributed.rank() == 0:
        expected = np.roll(np.arange(63).reshape(9, 7), (1, -1), (0, 1))
        np.testing.assert_array_equal(whole["weight"], expected)
        np.testing.assert_array_equal(whole["seen"], np.indices((9, 7))[1] == 0)
    assert distributed.all_reduce(len(list(grid.owned()))) == 63


def check_ranks_that_disagree_all_raise():
    rank, size = distributed.rank(), distributed.size()
    if size == 1:
        return
    values, grid = np.ones(3), distributed.Decomposition(8)
    for attempt in [
        lambda: distributed.all_reduce(values[: 2 + (rank == 1)]),
        lambda: distributed.all_reduce(values, "max" if rank else "add"),
        lambda: distributed.Decomposition(8, periodic=rank == 0),
        lambda: grid.gather(grid.field(ti.f32), root=rank),
    ]:
        with pytest.raises(ValueError, match="the ranks disagree"):
            attempt()
    assert distributed.all_reduce(values).tolist() == [size] * 3


def check_the_cores_are_shared():
    if os.environ.get("TI_ARCH", "cpu") == "cpu" and distributed.size() > 1:
        threads = ti._runtime.current().options.cpu_max_num_threads
        assert 1 <= threads <= max(len(os.sched_getaffinity(0)) // distributed.size(), 1)


CHECKS = {name: check for name, check in globals().items() if name.startswith("check_")}


def main():
    distributed.init(enable_fallback=False)
    for name, check in CHECKS.items():
        check()
        if distributed.rank() == 0:
            print(name)


if __name__ == "__main__":
    main()
