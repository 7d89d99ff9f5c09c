"""The kinds of array that ops and kernels take, and the protocols that ours export."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.dlpack_only import DLPackOnly

VALUES, INDEX = np.arange(12, dtype=np.float32).reshape(4, 3), np.array([3, 3, 0])


class Foreign(DLPackOnly):
    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(source):
        return Foreign(np.from_dlpack(source))


class Unversioned(Foreign):
    """Like a JAX array, it gives a capsule that cannot say whether it may be written."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Described(Unversioned):
    """Like the arrays of an older CuPy, it says so by another protocol."""

    def __init__(self, array, read_only):
        super().__init__(array)
        self.__array_interface__ = self.__cuda_array_interface__ = {"data": (0, read_only)}


def blocked_field():
    field = ti.field(ti.f32)
    ti.root.dense(ti.i, 2).dense(ti.j, 3).dense(ti.i, 2).place(field)
    return field


def interleaved_field():
    field = ti.field(ti.f32)
    ti.root.dense(ti.ij, (4, 3)).place(ti.field(ti.i32), field)
    return field


GRIDS = {
    "ndarray": lambda: ti.ndarray(ti.f32, (4, 3)),
    "vector_ndarray": lambda: ti.Vector.ndarray(3, ti.f32, 4),
    "transposed_field": lambda: ti.field(ti.f32, (4, 3), order="ji"),
    "soa_field": lambda: ti.Vector.field(3, ti.f32, 4, layout=ti.Layout.SOA),
    "interleaved_field": interleaved_field,
    "blocked_field": blocked_field,
}


@ti.kernel
def double(a: ti.types.ndarray()):
    for i, j in a:
        a[i, j] *= 2


@pytest.mark.parametrize("kind", GRIDS)
def test_ops_take_and_give_each_kind_of_grid(kind):
    grid = GRIDS[kind]()
    grid.from_numpy(VALUES)
    taken = ti.gather(grid, 0, INDEX)
    assert type(taken) is type(grid)
    assert_array_equal(taken.to_numpy(), VALUES[INDEX])
    assert ti.scatter_(grid, 0, INDEX, taken, "add") is grid
    assert_array_equal(np.asarray(grid), VALUES * [[2], [1], [1], [3]])
    assert_array_equal(np.from_dlpack(grid, device="cpu"), grid.to_numpy())


def test_any_dlpack_array_is_changed_in_place():
    base = VALUES.copy()
    ti.scatter_(Foreign(base.T), 1, Foreign(INDEX), 1, "add")
    double(Foreign(base[::-1]))
    assert_array_equal(base, 2 * (VALUES + [[1], [0], [0], [2]]))
    assert_array_equal(ti.gather(Foreign(base), 0, INDEX).array, base[INDEX])
    base.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        double(Foreign(base))
    with pytest.raises(ValueError, match="read-only"):
        ti.scatter_(Foreign(base), 0, INDEX, 1)


def test_dlpack_memory_on_the_device_is_used_where_it_lies():
    array = ti.ndarray(ti.f32, (4, 3))
    array.from_numpy(VALUES)
    double(Foreign(array))
    ti.scatter_(Foreign(array), 0, INDEX, 0)
    assert_array_equal(array.to_numpy(), VALUES * [[0], [2], [2], [0]])


@pytest.mark.parametrize("on_device", [False, True])
def test_an_array_is_written_only_if_its_library_allows_that(on_device):
    @ti.kernel
    def corner(a: ti.types.ndarray()) -> float:
        return a[3, 2]

    array = ti.ndarray(ti.f32, (4, 3)) if on_device else VALUES.copy()
    array.fill(1)
    for immutable in (Unversioned(array), Described(array, True)):
        with pytest.raises(ti.TaichiRuntimeTypeError, match="'a' of double.*read-only"):
            double(immutable)
        with pytest.raises(ValueError, match="input is read-only"):
            ti.scatter_(immutable, 0, INDEX, 5)
        assert corner(immutable) == 1
    double(Described(array, False))
    ti.scatter_(Described(array, False), 0, INDEX, 5)
    assert np.asarray(array)[:, 0].tolist() == [5, 2, 2, 5]


def test_what_lies_under_a_mask_is_not_taken_for_data():
    field = ti.field(ti.f32, (4, 3))
    for use in (double, field.from_numpy, lambda array: ti.gather(array, 0, INDEX)):
        use(np.ma.masked_greater(VALUES, 100))
        with pytest.raises(ValueError, match="has masked elements"):
            use(np.ma.masked_greater(VALUES, 10))
    assert_array_equal(field.to_numpy(), VALUES)


@pytest.mark.backend("cpu")
def test_exports_share_memory_and_outlive_the_runtime():
    array = ti.ndarray(ti.i32, 100_000)
    views, copy = [np.from_dlpack(array), np.asarray(array)], np.array(array)
    views[0][7] = 5
    assert (array[7], views[1][7], copy[7]) == (5, 5, 0)
    assert not hasattr(array, "__cuda_array_interface__")
    del array
    ti.reset()
    gc.collect()
    assert [view.sum() for view in views] == [5, 5]


def test_a_copy_is_refused_on_request():
    with pytest.raises(BufferError, match="no strides"):
        blocked_field().__dlpack__(copy=False)


@pytest.mark.backend("cuda")
def test_cuda_array_interface():
    field = ti.field(ti.f16, (4, 3), order="ji")
    interface = field.__cuda_array_interface__
    assert interface.pop("data")[0] != 0
    assert interface == dict(version=3, shape=(4, 3), strides=(2, 8), typestr="<f2", stream=1)
    assert field.__dlpack_device__() == (2, 0)


def test_an_array_with_only_the_cuda_array_interface_is_refused_by_name():
    class DeviceArray:
        @property
        def __cuda_array_interface__(self):
            return {"version": 3, "shape": (0, 3), "typestr": "<f4", "data": (0, False)}

    problem = "has __cuda_array_interface__ but no __dlpack__; wrap it"
    with pytest.raises(ti.TaichiRuntimeTypeError, match=f"'a' of double.. {problem}"):
        double(DeviceArray())
    with pytest.raises(TypeError, match=f"input {problem}"):
        ti.gather(DeviceArray(), 0, INDEX)
    with pytest.raises(TypeError, match=f"src {problem}"):
        ti.scatter(VALUES, 0, INDEX, DeviceArray())
