"""Sparse fields in Python scope, and where other features meet them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

from ..support.sparse_fields import LAYOUTS, active, blocked, lists, nonzero

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.mark.parametrize("dtype", [ti.u1, ti.i8, ti.u16, ti.i64, ti.f16, ti.bf16, ti.f64], ids=str)
def test_elements_of_each_type_go_in_and_come_out(dtype):
    x, m = ti.field(dtype), ti.Matrix.field(2, 3, dtype)
    ti.root.pointer(ti.i, 3).bitmasked(ti.i, 5).place(x, m)
    x[7] = 1
    m[13][1, 2] = 1

    @ti.kernel
    def swap():
        for i in x:
            x[i], m[i][1, 2] = m[i][1, 2], x[i]

    swap()
    assert nonzero(x) == {13: 1}
    assert np.argwhere(m.to_numpy()).tolist() == [[7, 1, 2]]


def test_an_index_out_of_range_raises_and_activates_nothing():
    x, top = blocked(offset=-4)
    for index in (-5, 20):
        with pytest.raises(IndexError, match="out of range"):
            x[index] = 1
        with pytest.raises(IndexError, match="out of range"):
            x[index]
    with pytest.raises(OverflowError):
        x[0] = 2**40
    assert active(top) == []


@every_layout
def test_from_numpy_activates_what_is_not_zero_and_zeroes_the_rest(layout):
    x, top = blocked(layout, ti.f32)
    x[1] = 5
    values = np.zeros(24, np.float32)
    values[[9, 23]] = 2, np.nan
    x.from_numpy(values)
    assert_array_equal(x.to_numpy(), values)
    assert active(top) == [0, 2, 5]


def test_from_numpy_ends_a_list_at_its_last_value():
    x, _ = lists()
    values = np.zeros((3, 10), np.int32)
    values[1, 5] = 1
    x.from_numpy(values)
    assert active(x) == [(1, j) for j in range(6)]


@every_layout
@pytest.mark.parametrize("scope", ["python", "kernel"])
def test_fill_sets_the_active_cells_only(layout, scope):
    x, _ = blocked(layout)
    x[6] = 1

    @ti.kernel
    def fill():
        x.fill(3)

    fill() if scope == "kernel" else x.fill(3)
    assert nonzero(x) == dict.fromkeys(range(4, 8) if "dense" in layout else [6], 3)


@pytest.mark.parametrize("dtype", [ti.i32, ti.f32], ids=str)
def test_copy_from_activates_everything(dtype):
    x, _ = blocked("pointer-bitmasked")
    y, _ = blocked("pointer-pointer", dtype)
    flat = ti.field(dtype, 24)
    x[6], y[20], flat[0] = 1, 2, 3
    y.copy_from(x)
    flat.copy_from(x)
    assert nonzero(y) == nonzero(flat) == {6: 1}
    assert (active(x), active(y)) == ([6], list(range(24)))


def test_the_components_of_a_vector_may_lie_in_different_trees():
    v = ti.Vector.field(2, ti.i32)
    ti.root.pointer(ti.i, 6).place(v.get_scalar_field(0))
    ti.root.bitmasked(ti.i, 3).dense(ti.i, 2).place(v.get_scalar_field(1))

    @ti.kernel
    def write(i: int, component: int):
        v[i][component] += 5

    write(1, 0)
    write(4, 1)
    assert nonzero(v) == {(1, 0): 5, (4, 1): 5}
    assert [active(v.get_scalar_field(k)) for k in range(2)] == [[1], [4, 5]]


def test_an_export_is_a_copy():
    x, top = blocked()
    x[6] = 1
    exported = np.asarray(x)
    assert_array_equal(exported, np.arange(24) == 6)
    x[6] = 2
    assert (exported[6], active(top)) == (1, [1])


@pytest.mark.backend("cpu")
def test_dlpack_gives_a_copy_and_refuses_to_share():
    x, _ = blocked()
    x[6] = 1
    assert_array_equal(np.from_dlpack(x), np.arange(24) == 6)
    with pytest.raises(BufferError):
        x.__dlpack__(max_version=(1, 0), copy=False)


def test_a_class_passes_its_nodes_to_functions():
    @ti.func
    def move(node: ti.template(), x: ti.template(), i):
        x[i + 8] = x[i]
        ti.deactivate(node, i // 4)

    @ti.data_oriented
    class Grid:
        def __init__(self, layout):
            self.x, self.top = blocked(layout)

        @ti.kernel
        def step(self, i: int):
            move(self.top, self.x, i)

    grids = [Grid("pointer-dense"), Grid("bitmasked-pointer")]
    for value, grid in enumerate(grids, 1):
        grid.x[1] = value
        grid.step(1)
    assert [(nonzero(grid.x), active(grid.top)) for grid in grids] == [({9: 1}, [2]), ({9: 2}, [2])]


def test_sorting_and_prefix_sums_count_inactive_cells_as_zero():
    (keys, _), (values, _), (counts, _) = blocked(), blocked(), blocked()
    keys[5], keys[6], values[5], values[6], counts[5], counts[17] = 3, -1, 7, 8, 1, 2
    ti.algorithms.parallel_sort(keys, values)
    ti.algorithms.PrefixSumExecutor(24).run(counts)
    assert (nonzero(keys), nonzero(values)) == ({0: -1, 23: 3}, {0: 8, 23: 7})
    assert counts.to_numpy().tolist() == [0] * 5 + [1] * 12 + [3] * 7


def test_scatter_activates_and_gather_does_not():
    x, top = blocked()
    ti.scatter_(x, 0, np.array([9, 9, 20]), np.array([1, 2, 4], np.int32), reduce="add")
    assert ti.gather(x, 0, np.array([0, 9, 20])).to_numpy().tolist() == [0, 3, 4]
    assert active(top) == [2, 5]


@pytest.mark.parametrize("solver", ["MatrixFreeCG", "MatrixFreeBICGSTAB"])
def test_a_matrix_free_solver_fills_in_a_sparse_solution(solver):
    (x, _), (b, _) = blocked(dtype=ti.f32), blocked(dtype=ti.f32)
    b[5] = 1

    @ti.kernel
    def multiply(v: ti.template(), product: ti.template()):
        for i in range(24):
            product[i] = 3 * v[i] - v[(i + 1) % 24] - v[(i - 1) % 24]

    assert getattr(ti.linalg, solver)(ti.linalg.LinearOperator(multiply), b, x, quiet=True)
    matrix = 3 * np.eye(24) - np.roll(np.eye(24), 1, 0) - np.roll(np.eye(24), -1, 0)
    assert_allclose(x.to_numpy(), np.linalg.solve(matrix, np.eye(24)[5]), atol=1e-5)


def test_an_image_is_black_where_it_is_inactive():
    image = ti.Vector.field(3, ti.f32)
    ti.root.pointer(ti.ij, 2).dense(ti.ij, 2).place(image)
    image[1, 3] = [1, 0.5, 0]
    gui = ti.GUI("sparse", (4, 4), show_gui=False)
    gui.set_image(np.ones((4, 4, 3), np.float32))
    gui.set_image(image)
    assert nonzero(image) == {(1, 3, 0): 1, (1, 3, 1): 0.5}
    assert_allclose(gui.get_image()[..., :3], image.to_numpy(), atol=0.01)


def test_a_sparse_grid_reports_the_share_of_its_active_cells():
    grid = ti.sparse.grid({"mass": ti.f32, "velocity": ti.math.vec2}, (4, 5))
    assert ti.sparse.usage(grid) == 0

    @ti.kernel
    def deposit():
        for j in range(4):
            grid[1, j].velocity += 1

    deposit()
    grid[3, 3].mass = 2
    assert ti.sparse.usage(grid) == 0.25
    assert active(grid) == [(1, 0), (1, 1), (1, 2), (1, 3), (3, 3)]


def test_usage_counts_the_cells_of_any_sparse_field():
    (x, _), (y, _) = blocked(), lists()
    x[0] = x[9] = y[1, 2] = 1
    assert (ti.sparse.usage(x), ti.sparse.usage(y)) == (8 / 24, 3 / 30)
    assert ti.sparse.grid({"a": ti.i32}, 7).shape == (7,)


def test_the_cache_tells_trees_of_one_shape_apart(init, tmp_path):
    init(offline_cache=True, offline_cache_file_path=str(tmp_path))
    for layout in [*LAYOUTS, *LAYOUTS]:
        x, _ = blocked(layout)

        @ti.kernel
        def spread(x: ti.template()):
            x[5] = 1
            for i in x:
                x[i] += 1

        spread(x)
        assert nonzero(x) == ({4: 1, 5: 2, 6: 1, 7: 1} if "dense" in layout else {5: 2})


def test_python_threads_share_a_tree():
    x, top = ti.field(ti.i32), ti.root.pointer(ti.i, 400)
    top.pointer(ti.i, 2).dense(ti.i, 4).place(x)

    @ti.kernel
    def move(block: int):
        x[8 * block + 8] = x[8 * block] + 1
        ti.deactivate(top, block)

    def travel(first):
        for block in range(first, first + 40):
            x[8 * block] += 1
            move(block)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(travel, range(0, 400, 100)))
    assert nonzero(x) == {8 * (first + 40): 80 for first in range(0, 400, 100)}
    assert active(top) == [40, 140, 240, 340]
