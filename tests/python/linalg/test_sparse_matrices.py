"""Builders and the arithmetic of sparse matrices, against NumPy and SciPy."""

import copy
import pickle

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.linalg import SparseMatrix, SparseMatrixBuilder

sparse = pytest.importorskip("scipy.sparse")


@ti.kernel
def add_all(
    A: ti.types.sparse_matrix_builder(),
    rows: ti.types.ndarray(),
    columns: ti.types.ndarray(),
    values: ti.types.ndarray(),
):
    for k in rows:
        A[rows[k], columns[k]] += values[k]


def add(builder, rows, columns, values):
    add_all(builder, np.array(rows, np.int64), np.array(columns, np.int64), np.array(values, float))


def random_dense(shape, seed=0):
    generator = np.random.default_rng(seed)
    return generator.integers(-9, 10, shape) * (generator.random(shape) < 0.4) / 4


def matrix_of(dense, dtype=ti.f64):
    return SparseMatrix.from_scipy(sparse.coo_array(dense), dtype)


def test_a_parallel_loop_loses_no_triplet(schedule, arch):
    count = 200_003 if arch == ti.cpu else 1003
    generator = np.random.default_rng(0)
    rows, columns, values = (generator.integers(0, most, count) for most in (37, 23, 100))
    builder = SparseMatrixBuilder(37, 23, max_num_triplets=count, dtype=ti.f64)
    add(builder, rows, columns, values)
    expected = sparse.coo_array((values, (rows, columns)), (37, 23)).toarray()
    np.testing.assert_array_equal(builder.build().to_numpy(), expected)


def test_a_builder_goes_through_functions_branches_and_methods(schedule):
    @ti.func
    def couple(A: ti.types.sparse_matrix_builder(), pair, other):
        A[pair] -= 0.5
        other[pair.y, pair.x] += pair.x

    @ti.data_oriented
    class Chain:
        @ti.kernel
        def fill(self, A: ti.types.sparse_matrix_builder, B: ti.types.sparse_matrix_builder()):
            A[0, 0] += 7
            for i in range(20):
                if i % 3:
                    couple(A, ti.Vector([i, i - 1]), B)
            A[ti.u8(1), ti.u64(1)] -= ti.u32(2)

    first, second = (SparseMatrixBuilder(20, max_num_triplets=40) for _ in range(2))
    Chain().fill(first, B=second)
    i = np.arange(1, 20)
    expected = np.diag(-0.5 * (i % 3 > 0), -1) + np.diag([7, -2] + [0] * 18)
    np.testing.assert_array_equal(first.build().to_numpy(), expected)
    np.testing.assert_array_equal(second.build().to_numpy(), np.diag(i * (i % 3 > 0), 1))
    Chain().fill(first, first)
    np.testing.assert_array_equal(first.build().to_numpy(), expected + np.diag(i * (i % 3 > 0), 1))


def test_indices_are_read_before_the_value():
    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder()):
        k = 1
        A[k, k] += ti.atomic_add(k, 1)

    builder = SparseMatrixBuilder(3, 3, 1)
    fill(builder)
    np.testing.assert_array_equal(builder.build().to_numpy(), np.diag([0, 1, 0]))


def test_one_compilation_serves_every_builder():
    traces = []

    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder()):
        ti.static(traces.append(1))
        A[1, 0] += ti.f64(0.1)

    for size, dtype in [(2, ti.f32), (5, ti.f64)]:
        builder = SparseMatrixBuilder(size, size, size, dtype)
        fill(builder)
        matrix = builder.build()
        assert (matrix.shape, matrix.dtype) == ((size, size), dtype)
        assert matrix[1, 0] == float(dtype.numpy(0.1))
    assert traces == [1]


def test_triplets_gather_over_calls_until_they_are_built(capsys):
    builder = SparseMatrixBuilder(2, 3, 5)
    add(builder, [1], [2], [2.5])
    add(builder, [1], [2], [-10])
    builder.print_triplets()
    assert capsys.readouterr().out == (
        "n=2, m=3, num_triplets=2 (max=5)\n[1, 2] = 2.5\n[1, 2] = -10\n"
    )
    assert str(builder.build()) == "[   0,    0,    0]\n[   0,    0, -7.5]"
    assert not builder.build().to_numpy().any()


def test_an_interrupted_build_keeps_the_triplets(monkeypatch):
    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder()):
        A[0, 0] += 3.0

    def interrupt(*arguments):
        raise KeyboardInterrupt

    builder = ti.linalg.SparseMatrixBuilder(1, 1, 1)
    fill(builder)
    with monkeypatch.context() as patch:
        patch.setattr("taichi_lite.linalg._builder.from_triplets", interrupt)
        with pytest.raises(KeyboardInterrupt):
            builder.build()
    assert builder.build()[0, 0] == 3


@pytest.mark.parametrize("capacity", [0, 10])
def test_a_full_builder_says_how_much_room_it_needs(schedule, capacity):
    builder = SparseMatrixBuilder(4, 4, capacity)
    add(builder, [1] * 1000, [2] * 1000, [1] * 1000)
    with pytest.raises(ti.TaichiRuntimeError, match=f"1000 triplets.*is {capacity}"):
        builder.build()
    add(builder, [3] * capacity, [0] * capacity, [1] * capacity)
    matrix = builder.build()
    assert (matrix[3, 0], matrix[1, 2]) == (capacity, 0)


@pytest.mark.parametrize("index", [(4, 0), (0, 3), (-1, 0), (0, -1), (2**32 + 1, 1), (1, 2**32)])
def test_an_index_out_of_range_is_reported(index):
    builder = SparseMatrixBuilder(4, 3, 10)
    add(builder, [0, index[0]], [0, index[1]], [1, 1])
    with pytest.raises(IndexError, match=rf"\[{index[0]}, {index[1]}\].*\(4, 3\)"):
        builder.build()
    add(builder, [3], [2], [5])
    assert builder.build().to_numpy().sum() == 5


@pytest.mark.init(debug=True)
def test_debug_mode_shows_the_line_of_an_index_out_of_range():
    builder = SparseMatrixBuilder(4, 3, 2)
    add(builder, [0, 1, 2], [0, 1, 2], [1, 1, 1])
    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)A\[rows\[k\].*\[9, 1\] is outside"):
        add(builder, [9], [1], [1])


@pytest.mark.parametrize(
    ("misuse", "message"),
    list(enumerate(["only \\+=", "only \\+=", "Entry", "two int", "two int", "scalar", "loop"])),
)
def test_a_builder_can_only_be_added_to(misuse, message):
    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder()):
        if ti.static(misuse == 0):
            A[0, 0] = 1
        if ti.static(misuse == 1):
            A[0, 0] *= 2
        if ti.static(misuse == 2):
            A[0, 0] += A[1, 1]
        if ti.static(misuse == 3):
            A[0] += 1
        if ti.static(misuse == 4):
            A[0, 0.5] += 1
        if ti.static(misuse == 5):
            A[0, 0] += ti.Vector([1, 2])
        if ti.static(misuse == 6):
            for i in A:
                pass

    with pytest.raises(ti.TaichiCompilationError, match=message):
        fill(SparseMatrixBuilder(2, 2, 4))


def test_builders_and_arrays_do_not_stand_in_for_each_other(init):
    builder, indices = SparseMatrixBuilder(2, 2, 4), np.zeros(1, np.int64)
    add(builder, [0], [0], [1])
    for other in (ti.ndarray(ti.i64, 8), np.zeros((8, 2), np.int64), np.zeros(8), 3):
        with pytest.raises(TypeError, match="'A'"):
            add(other, [0], [0], [1])
    with pytest.raises(TypeError, match="'values'"):
        add_all(builder, indices, indices, builder)
    with pytest.raises(NotImplementedError, match="sparse matrix builder"):
        ti.aot.Module().add_kernel(add_all)
    matrix = builder.build()
    init()
    for use in (builder.build, lambda: add(builder, [0], [0], [1])):
        with pytest.raises(ti.TaichiRuntimeError, match="before the last ti.init"):
            use()
    assert matrix[0, 0] == 1


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((0, 3), ValueError),
        ((3, 2**31), ValueError),
        ((3.0, 3), TypeError),
        ((3, 3, -1), ValueError),
        ((3, 3, 2**55), MemoryError),
        ((3, 3, 1, ti.i32), TypeError),
        ((3, 3, 1, ti.f32, "diagonal"), ValueError),
    ],
)
def test_a_bad_builder_is_refused(arguments, error):
    with pytest.raises(error):
        SparseMatrixBuilder(*arguments)


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_arithmetic_agrees_with_numpy(dtype):
    a, b, c = random_dense((7, 5)), random_dense((7, 5), 1), random_dense((5, 9), 2)
    A, B, C = (matrix_of(dense, dtype) for dense in (a, b, c))
    results = [A + B, A - B, A * B, A @ C, 3 * A, A * 0.5, np.float32(2) * A, -A, A.transpose()]
    expected = [a + b, a - b, a * b, a @ c, 3 * a, a * 0.5, 2 * a, -a, a.T]
    for result, dense in zip(results, expected, strict=True):
        assert result.dtype is dtype
        assert [result[index] for index in np.ndindex(result.shape)] == dense.ravel().tolist()
    alias = A
    A += B
    A -= 2 * B
    np.testing.assert_array_equal(alias.to_numpy(), a - b)
    assert (matrix_of(a, ti.f32) + matrix_of(a, ti.f64)).dtype is ti.f64


def test_a_product_with_a_vector_is_an_ndarray_only_for_an_ndarray():
    dense, vector = random_dense((7, 5)), np.arange(5)
    matrix = matrix_of(dense, ti.f32)
    field, array = ti.field(ti.f64, 5, offset=-2), ti.ndarray(ti.f32, 5)
    field.from_numpy(vector)
    array.from_numpy(vector)
    for given in (vector, vector.repeat(2)[::2], vector.tolist(), field, array):
        result = matrix @ given
        assert isinstance(result, ti.Ndarray if given is array else np.ndarray)
        np.testing.assert_array_equal(np.asarray(result), (dense @ vector).astype("f"), strict=True)


def test_setting_an_entry_changes_no_other_matrix():
    dense = random_dense((6, 4))
    matrix = matrix_of(dense)
    others = [
        copy.copy(matrix),
        matrix * 1,
        copy.deepcopy(matrix),
        pickle.loads(pickle.dumps(matrix)),
    ]
    expected = dense.copy()
    for value, index in enumerate(list(np.ndindex(6, 4))[::-5] * 2):
        matrix[index] = expected[index] = value
    np.testing.assert_array_equal(matrix.to_numpy(), expected)
    for other in others:
        np.testing.assert_array_equal(other.to_numpy(), dense)


def test_bad_operands_are_refused_and_change_nothing():
    dense = random_dense((3, 4))
    A, B = matrix_of(dense), SparseMatrix(4, 3)
    for error, attempt in [
        (ValueError, lambda: A.__iadd__(B)),
        (ValueError, lambda: A - B),
        (ValueError, lambda: A * B),
        (ValueError, lambda: A @ A),
        (ValueError, lambda: A @ np.ones(3)),
        (TypeError, lambda: A @ np.ones(4, complex)),
        (TypeError, lambda: A + 1),
        (TypeError, lambda: A * np.ones(4)),
        (TypeError, lambda: A[0]),
        (TypeError, lambda: A.__setitem__((0, 0), "1")),
        (IndexError, lambda: A[3, 0]),
        (IndexError, lambda: A.__setitem__((0, -1), 1)),
        (IndexError, lambda: A.build_from_ndarray(np.array([0, 4, 1.0]))),
        (IndexError, lambda: A.build_from_ndarray(np.array([np.inf, 0, 1.0]))),
        (ValueError, lambda: A.build_from_ndarray(np.array([0, np.nan, 1.0]))),
        (ValueError, lambda: A.build_from_ndarray(np.ones((3, 4)))),
        (TypeError, lambda: SparseMatrix.from_scipy(dense)),
        (TypeError, lambda: SparseMatrix.from_scipy(sparse.csr_array(1j * dense))),
    ]:
        with pytest.raises(error):
            attempt()
    np.testing.assert_array_equal(A.to_numpy(), dense)


def test_triplets_come_from_an_ndarray():
    triplets = ti.Vector.ndarray(3, ti.f32, 3)
    triplets.from_numpy(np.array([[0, 2, 1.5], [1, 0, 4], [0, 2, 1]]))
    matrix = SparseMatrix(n=2, m=3)
    matrix.build_from_ndarray(triplets)
    np.testing.assert_array_equal(matrix.to_numpy(), [[0, 0, 2.5], [4, 0, 0]])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dia"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scipy_matrices_go_there_and_back(layout, dtype):
    dense = (random_dense((6, 8)) / 3).astype(dtype)
    matrix = SparseMatrix.from_scipy(sparse.coo_matrix(dense).asformat(layout))
    back = matrix.to_scipy()
    assert back.format == ("csr" if layout == "csr" else "csc")
    np.testing.assert_array_equal(back.toarray(), dense, strict=True)
    back.data[:], back.indices[:] = 0, 0
    np.testing.assert_array_equal(matrix.to_numpy(), dense, strict=True)


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_a_matrix_market_file_keeps_every_digit(tmp_path, dtype):
    dense = (random_dense((5, 3)) / 7).astype(dtype.numpy)
    matrix_of(dense, dtype).mmwrite(tmp_path / "a.mtx")
    read = pytest.importorskip("scipy.io").mmread(tmp_path / "a.mtx")
    np.testing.assert_array_equal(read.toarray().astype(dtype.numpy), dense)
