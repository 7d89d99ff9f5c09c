"""Fills, copies and single elements in every layout. On CUDA, these stay off the host."""

import contextlib
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite import _runtime
from taichi_lite._storage import transfers

from ..cuda.simulation import MIB, is_simulated, simulated, start, take_calls
from ..support.field_kinds import DENSE, KINDS, QUANTISED, SHAPE, SPARSE, active_cells, values_for

DTYPES = [ti.u1, ti.i8, ti.u8, ti.i16, ti.u16, ti.i32, ti.u32, ti.i64, ti.u64]
DTYPES += [ti.f16, ti.bf16, ti.f32, ti.f64]


@contextlib.contextmanager
def host_copies(down=0, up=0):
    """On the simulator, it requires at most so many copies to the host and from it."""
    if is_simulated():
        take_calls()
    yield
    if is_simulated():
        calls = take_calls()
        assert sum(calls[name] for name in calls if "DtoH" in name) <= down, calls
        assert sum(calls[name] for name in calls if "HtoD" in name) <= up, calls


@contextlib.contextmanager
def no_values_on_the_host(monkeypatch):
    """For a sparse field, whose pools' counters do reach the host."""
    if _runtime.current().transfers is None:
        yield
        return
    view, fill = ti._base._core.FieldView, ti._base._core.FieldView.fill

    def fill_without_marks(self, numbers):
        assert not (self.is_sparse and any(numbers))
        fill(self, numbers)

    with monkeypatch.context() as patch:
        patch.setattr(view, "fill", fill_without_marks)
        for name in ("copy_to_host", "copy_from_host", "copy_from"):
            patch.delattr(view, name)
        yield


def with_neighbour(kind, dtype=ti.f32):
    """The field, and a function that says whether what lies beside it is as it was."""
    field, neighbour = KINDS[kind](dtype)
    if neighbour is None:
        return field, lambda: True
    marks = np.zeros(SHAPE, np.int32)
    marks[:2, :5] = 3
    neighbour.from_numpy(marks)
    return field, lambda: np.array_equal(neighbour.to_numpy(), marks)


def contents(grid):
    return grid.to_numpy().reshape(SHAPE + grid._element_shape)


def array_like(grid, dtype=None):
    dtype = dtype or ti._base.dtypes.BY_CODE[grid.dtype.code]
    shape = grid._element_shape
    kind = (None, ti.types.vector, ti.types.matrix)[len(shape)]
    return ti.ndarray(kind(*shape, dtype) if shape else dtype, SHAPE)


@pytest.mark.parametrize("kind", DENSE | {"fixed": 0, "shared_exponent": 0, "quant_array": 0})
def test_a_fill_sets_its_field_and_nothing_beside_it(kind):
    field, is_untouched = with_neighbour(kind, ti.f64 if "soa" in kind else ti.f32)
    element = values_for(field)[0, 0]
    for value in (7, element.tolist(), 0):
        with host_copies(up=1):
            field.fill(value)
        assert_array_equal(contents(field), np.broadcast_to(value, SHAPE + element.shape))
    assert is_untouched()


@pytest.mark.parametrize("kind", [*SPARSE, "sparse_quantised", "sparse_quant_array"])
def test_a_fill_of_a_sparse_field_sets_only_the_active_cells(kind, monkeypatch):
    field, is_untouched = with_neighbour(kind)
    field.from_numpy(values_for(field))
    active, element = active_cells(field), values_for(field)[0, 0]
    assert 0 < active.mean() < 1
    for value in (element, 0 * element):
        with no_values_on_the_host(monkeypatch):
            field.fill(value.tolist())
        expected = np.moveaxis(active, 0, -1) * value
        assert_array_equal(contents(field), expected.reshape(SHAPE + element.shape))
    assert_array_equal(active_cells(field), active)
    assert is_untouched()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [None, ti.i16])
def test_a_copy_goes_into_any_layout_and_out_of_it(kind, dtype, monkeypatch):
    field, is_untouched = with_neighbour(kind)
    source, target, values = array_like(field, dtype), array_like(field, dtype), values_for(field)
    source.from_numpy(values)
    is_sparse = "sparse" in kind or kind in SPARSE
    # A conversion that can overflow reports whether it did.
    checks = 0 if dtype is None else field._host_view().is_contiguous or 3
    with no_values_on_the_host(monkeypatch) if is_sparse else host_copies(down=checks):
        field.copy_from(source)
        target.copy_from(field)
    assert_array_equal(contents(field), values)
    assert_array_equal(contents(target), values)
    assert is_untouched()
    assert not is_sparse or active_cells(field).all()


@pytest.mark.parametrize(
    ("into", "out_of"),
    [*itertools.permutations(["blocked", "interleaved_blocks", "pointer"], 2), ("fixed", "fixed")],
)
def test_a_copy_between_two_layouts_that_no_strides_describe(into, out_of, monkeypatch):
    (target, _), (source, _) = KINDS[into](ti.f32), KINDS[out_of](ti.f32)
    source.from_numpy(values_for(source))
    with no_values_on_the_host(monkeypatch):
        target.copy_from(source)
    assert_array_equal(contents(target), values_for(source))


def test_members_of_one_struct_are_copied_to_each_other():
    pairs = ti.Struct.field({"old": ti.math.vec3, "new": ti.math.vec3}, SHAPE)
    values = values_for(pairs.old)
    pairs.old.from_numpy(values)
    with host_copies():
        pairs.new.copy_from(pairs.old)
    assert_array_equal(pairs.new.to_numpy(), values)
    assert_array_equal(pairs.old.to_numpy(), values)


def viewer_for(method):
    return (pytest.importorskip("torch") if method == "from_torch" else np).from_dlpack


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("method", ["from_numpy", "from_torch"])
@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_two_members_change_places_through_views_of_them(layout, method):
    pairs = ti.Struct.field({"a": ti.f32, "b": ti.f32}, 4, layout=layout)
    pairs.from_numpy({"a": np.arange(4), "b": np.arange(4, 8)})
    view = viewer_for(method)
    getattr(pairs, method)({"a": view(pairs.b), "b": view(pairs.a)})
    assert pairs.a.to_numpy().tolist() == [4, 5, 6, 7]
    assert pairs.b.to_numpy().tolist() == [0, 1, 2, 3]


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("method", ["from_numpy", "from_torch"])
@pytest.mark.parametrize("order", ["ij", "ji"])
def test_a_field_is_transposed_through_a_view_of_it(order, method):
    field, values = ti.field(ti.i32, (40, 40), order=order), np.arange(1600).reshape(40, 40)
    field.from_numpy(values)
    getattr(field, method)(viewer_for(method)(field).T)
    assert_array_equal(field.to_numpy(), values.T)


@pytest.mark.parametrize("kind", QUANTISED)
def test_a_copy_rounds_a_quantised_field_as_from_numpy_does(kind):
    (field, _), (expected, _) = KINDS[kind](None), KINDS[kind](None)
    source = array_like(field)
    shape = SHAPE + field._element_shape
    random = np.random.default_rng(1)
    source.from_numpy(random.normal(size=shape) * 10.0 ** random.integers(-7, 7, shape))
    field.copy_from(source)
    expected.from_numpy(source.to_numpy())
    assert_array_equal(field.to_numpy(), expected.to_numpy())


@pytest.mark.backend("cuda")
@pytest.mark.parametrize("kind", [*SPARSE, "sparse_quantised"])
@pytest.mark.parametrize("dtype", [ti.f32, ti.u1])
def test_a_load_from_the_gpu_activates_what_from_numpy_does(kind, dtype):
    (field, _), (expected, _) = KINDS[kind](dtype), KINDS[kind](dtype)
    values = values_for(field).astype(np.float32)
    values[4, 10] = -0.0
    source = array_like(field)
    source.from_numpy(values)
    for each in (field, expected):
        each.from_numpy(np.roll(values, 2, axis=0))
    transfers.write(field, source._host_view(), activates_all=False)
    expected.from_numpy(values)
    assert field.to_numpy().tobytes() == expected.to_numpy().tobytes()
    assert_array_equal(active_cells(field), active_cells(expected))


def edge_values(dtype):
    """Those on either side of where each dtype ends or rounds, as far as this one holds them."""
    ends = [2**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64)] + [65520, 1]
    ties = [2**8 + 1, 2**11 + 1, 2**24 + 1, 2**30 + 2**22 + 1, 2**60 + 2**36 + 1, 2**60 + 2**52 + 1]
    whole = sorted({s * (n + d) for n in ends + ties for d in (-1, 0, 1) for s in (1, -1)})
    if dtype is ti.u1:
        return np.array([False, True])
    if not dtype.is_float:
        limits = np.iinfo(dtype.numpy)
        return np.array([n for n in whole if limits.min <= n <= limits.max], dtype.numpy)
    others = [-0.0, 0.9, -0.9, 255.9, -128.9, 1e-40, 1e-310, 3e-8, 1e300, np.inf, -np.inf, np.nan]
    return np.array([*whole, *others, 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40], np.float64)


@pytest.mark.parametrize("given", DTYPES, ids=str)
def test_a_copy_converts_and_refuses_as_from_numpy_does(given):
    def outcome(copy, target):
        target.fill(1)
        try:
            copy()
        except OverflowError as error:
            assert (target.to_numpy() == 1).all()
            return str(error)
        return [repr(number) for number in target.to_numpy().tolist()]

    values, source = edge_values(given), ti.ndarray(given, 1)
    for dtype in DTYPES:
        target = ti.ndarray(dtype, 1)
        for value in values:
            source.from_numpy(np.array([value]))
            expected = outcome(lambda: target.from_numpy(source.to_numpy()), target)
            # The host is only for wording an error.
            is_refused = isinstance(expected, str)
            with host_copies(down=3 if is_refused else 2, up=1):
                assert outcome(lambda: target.copy_from(source), target) == expected, (dtype, value)


@pytest.mark.parametrize("kind", DENSE | {"fixed": 0, "shared_exponent": 0})
def test_an_element_takes_one_copy(kind):
    field, is_untouched = with_neighbour(kind)
    index = tuple(np.add(getattr(getattr(field, "snode", None), "_origin", 0), (5, 7)))
    expected = np.zeros(SHAPE + field._element_shape)
    expected[5, 7] = element = values_for(field)[0, 0]
    with host_copies(down=kind in QUANTISED, up=1):
        field[index] = element.tolist()
    with host_copies(down=1):
        value = field[index].to_list() if element.shape else field[index]
    assert value == element.tolist()
    assert_array_equal(contents(field), expected)
    assert is_untouched()


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_a_struct_or_a_part_of_a_matrix_takes_one_copy(layout):
    inner = ti.types.struct(flag=ti.u8, charge=ti.f64)
    members = {"id": ti.i16, "strain": ti.math.mat3, "inner": inner}
    particles = ti.Struct.field(members, 2000, layout=layout)
    strain = np.arange(9.0).reshape(3, 3)
    value = {"id": -3, "strain": strain.tolist(), "inner": {"flag": 200, "charge": 0.1}}
    with host_copies(up=1):
        particles[7] = value
    with host_copies(down=1):
        assert particles[7].to_dict() == value
    with host_copies(down=1, up=1):
        particles[8] = particles[7]
    with host_copies(up=1):
        particles[8].strain[:, 1] = [-1, -2, -3]
    expected = np.zeros((2000, 3, 3))
    expected[7:9] = strain
    expected[8, :, 1] = [-1, -2, -3]
    assert_array_equal(particles.strain.to_numpy(), expected)
    assert particles.inner.flag.to_numpy()[6:10].tolist() == [0, 200, 200, 0]


def test_a_matrix_in_a_sparse_field_takes_no_more_copies_than_a_scalar():
    matrices = ti.Matrix.field(3, 3, ti.f32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(matrices)
    matrices[5] = np.eye(3)
    with host_copies(down=2):  # a page of the table, and one of the cells
        assert matrices[5].to_list() == np.eye(3).tolist()


def test_a_transfer_is_no_kernel_of_the_programs(init, capsys):
    init(kernel_profiler=True, print_ir=True)
    field, _ = KINDS["fixed"](None)
    yet_to_place = ti.field(ti.f32)
    field.fill(3)
    ti.root.dense(ti.i, 2).place(yet_to_place)
    assert (field.to_numpy() == 3).all()
    ti.profiler.print_kernel_profiler_info()
    assert "fill" not in capsys.readouterr().out


@pytest.mark.parametrize("shape", [(), (1, 1)])
def test_a_field_of_one_element(shape):
    pairs = ti.Struct.field({"id": ti.i8, "at": ti.math.vec2}, shape)
    array = ti.Vector.ndarray(2, ti.i32, shape)
    pairs.at.fill([1, 2])
    array.copy_from(pairs.at)
    assert_array_equal(array.to_numpy(), np.broadcast_to([1, 2], (*shape, 2)))


@pytest.mark.parametrize("kind", ["member", "pointer", "separately_sparse", "fixed"])
def test_the_fields_of_a_loaded_module(kind, tmp_path):
    module = ti.aot.Module()
    module.add_field("values", KINDS[kind](ti.f32)[0])
    module.save(tmp_path)
    field = ti.aot.load(tmp_path).values
    array, values = array_like(field), values_for(field)
    array.from_numpy(values)
    field.copy_from(array)
    assert_array_equal(contents(field), values)
    field.fill(5)
    array.copy_from(field)
    assert (array.to_numpy() == 5).all()


@pytest.mark.parametrize("options", [{"debug": True}, {"default_ip": ti.i64, "default_fp": ti.f64}])
@pytest.mark.parametrize("kind", ["offset", "pointer", "dynamic", "fixed", "sparse_quant_array"])
def test_the_options_of_the_runtime_change_no_copy(kind, options, init):
    init(**options)
    field, _ = KINDS[kind](ti.f32)
    source, target = array_like(field), array_like(field)
    source.from_numpy(values_for(field))
    field.copy_from(source)
    target.copy_from(field)
    assert_array_equal(contents(target), values_for(field))
    field.fill(2)
    assert (field.to_numpy() == 2).all()


def test_a_quantised_field_with_no_axes():
    first, second = ti.field(ti.types.quant.int(5)), ti.field(ti.types.quant.int(7))
    word = ti.BitpackedFields(max_num_bits=16)
    word.place(first, second)
    ti.root.place(word)
    second.fill(-20)
    first.copy_from(second)
    assert (first[None], second[None]) == (12, -20)


@pytest.mark.backend("cpu")
@simulated(memory=32 * MIB)
def test_a_full_gpu_still_copies_by_way_of_the_host():
    start()
    pairs = ti.Struct.field({"old": ti.f32, "new": ti.f32, "whole": ti.i32}, 2**20)
    matrices = ti.Matrix.field(2, 2, ti.f32, 1000, layout=ti.Layout.SOA)
    values, ballast = np.arange(2**20, dtype=np.float32), []
    pairs.old.from_numpy(values)
    for size in (MIB, 1):
        with contextlib.suppress(MemoryError):
            while True:
                ballast.append(ti.ndarray(ti.u8, size))
    pairs.new.copy_from(pairs.old)
    pairs.whole.copy_from(pairs.old)
    matrices[3] = [[1, 2], [3, 4]]
    matrices.fill([[5, 6], [7, 8]])
    matrices[3][0, 1] = 0
    assert matrices[3].to_list() == [[5, 0], [7, 8]]
    assert_array_equal(pairs.new.to_numpy(), values)
    assert_array_equal(pairs.whole.to_numpy(), values)
