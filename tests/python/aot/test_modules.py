"""Kernels and fields, saved as a module and loaded again."""

import gc
import os

import numpy as np
import pytest

import aot_versus_jit
import taichi_lite as ti

Floats = ti.types.ndarray(ti.f32, 1)
on_cpu_only = pytest.mark.skipif(os.environ.get("TI_ARCH", "cpu") != "cpu", reason="needs the CPU")


@pytest.fixture
def saved(tmp_path):
    """Saves kernels and named fields, and loads them."""

    def save_and_load(*kernels, **fields):
        module = ti.aot.Module()
        for kernel in kernels:
            module.add_kernel(kernel)
        for name, field in fields.items():
            module.add_field(name, field)
        module.save(tmp_path)
        return ti.aot.load(tmp_path)

    return save_and_load


@ti.kernel
def saxpy(a: ti.f32, x: Floats, y: Floats):
    for i in x:
        y[i] += a * x[i]


def test_arrays_may_be_resident_strided_or_empty(saved):
    loaded = saved(saxpy)
    x, y = np.arange(1000, dtype=np.float32), ti.ndarray(ti.f32, 1000)
    loaded.saxpy(2, y=y, x=x)
    np.testing.assert_array_equal(y.to_numpy(), 2 * x)
    target = np.ones((500, 2), np.float32)
    loaded.saxpy(3, x[::-2], target[:, 1])
    np.testing.assert_array_equal(target, np.column_stack([np.ones(500), 1 + 3 * x[::-2]]))
    loaded.saxpy(1, x[:0], x[:0])


def test_overlapping_arguments_see_each_others_writes(saved):
    @ti.kernel
    def running_count(source: Floats, target: Floats):
        for i in source:
            before = source[i]
            target[i] = before + 1
            target[i] = source[i] * 10

    x = np.arange(100, dtype=np.float32)
    saved(running_count).running_count(x, x)
    np.testing.assert_array_equal(x, 10 * (np.arange(100) + 1))


def test_an_extent_may_exceed_32_bits(saved):
    @ti.kernel
    def last(x: ti.types.ndarray(ti.i32, 2)) -> tuple[ti.i64, ti.i32]:
        return x.shape[0], x[x.shape[0] - 1, 1]

    loaded = saved(last)
    for rows in (3, 2**31 - 1, 2**31, 2**33 + 5):
        assert loaded.last(np.broadcast_to(np.int32([4, 7]), (rows, 2))) == [rows, 7]


def test_an_extent_is_not_truncated_to_32_bits(saved):
    @ti.kernel
    def length(x: ti.types.ndarray(ti.i32, 1)) -> ti.i64:
        n = 0
        n = x.shape[0]
        return n

    loaded = saved(length)
    assert loaded.length(np.broadcast_to(np.int32(0), 2**31 - 1)) == 2**31 - 1
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"extent of 2\^31 or more"):
        loaded.length(np.broadcast_to(np.int32(0), 2**32 + 1))


@on_cpu_only
def test_offsets_may_exceed_32_bits(saved):
    @ti.kernel
    def number_corners(x: ti.types.ndarray(ti.u8, 2)):
        for i in range(x.shape[0]):
            x[i, x.shape[1] - 1] = ti.u8(i + 1)

    x = np.zeros((5, 2**30), np.uint8)  # only five of its pages are ever touched
    saved(number_corners).number_corners(x)
    assert x[:, -1].tolist() == [1, 2, 3, 4, 5]


@on_cpu_only
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_every_instruction_set_gives_the_answer(saved, init, level):
    @ti.kernel
    def histogram(x: Floats, bins: ti.types.ndarray(ti.i64, 1)):
        for i in x:
            bins[int(ti.floor(x[i]))] += 1

    init(cpu_target=level)
    loaded = saved(histogram)
    with open("/proc/cpuinfo") as info:
        flags = info.read().split()
    best = "x86-64-v4" if "avx512vl" in flags else "x86-64-v3" if "avx2" in flags else "x86-64"
    assert repr(loaded).endswith(f" on {min(best, level.removesuffix('-v2'))}>")
    x = np.random.default_rng(0).uniform(0, 19, 100_003).astype(np.float32)
    bins = np.zeros(20, np.int64)
    loaded.histogram(x, bins)
    np.testing.assert_array_equal(bins, np.bincount(x.astype(int), minlength=20))


def test_each_load_has_its_own_fields_and_the_written_ones_start_at_zero(saved, tmp_path):
    total, unnamed = ti.field(ti.i32, 4), ti.field(ti.i32, ())
    total.fill(9)

    @ti.kernel
    def tick():
        unnamed[None] += 1

    @ti.kernel
    def accumulate():
        for i in total:
            total[i] += i * unnamed[None]

    first, second = saved(tick, accumulate, total=total), ti.aot.load(tmp_path)
    assert list(first) == ["tick", "accumulate", "total"]
    first.total[0] = 5
    first.tick()
    first.tick()
    first.accumulate()
    assert first.total.to_numpy().tolist() == [5, 2, 4, 6]
    assert second.total.to_numpy().tolist() == [0] * 4
    assert total.to_numpy().tolist() == [9] * 4


def test_fields_keep_their_layouts_and_offsets(saved):
    flow, mass = ti.Vector.field(2, ti.f32), ti.field(ti.i16)
    ti.root.dense(ti.ij, (2, 3)).dense(ti.ij, 2).place(mass, flow, offset=(-1, 2))
    pairs = ti.Struct.field({"key": ti.i64, "value": ti.math.vec2}, shape=3, layout=ti.Layout.SOA)

    @ti.kernel
    def paint():
        for i, j in flow:
            flow[i, j] = [i, j * mass[i, j]]
        for i in pairs:
            pairs[i].value = [pairs[i].key, i]

    loaded = saved(paint, flow=flow, mass=mass, pairs=pairs)
    loaded.mass.fill(3)
    loaded.pairs.key.from_numpy(np.array([7, 8, 9]))
    loaded.paint()
    i, j = np.mgrid[-1:3, 2:8]
    np.testing.assert_array_equal(loaded.flow.to_numpy(), np.stack([i, 3 * j], axis=-1))
    assert loaded.flow[-1, 7].to_list() == [-1, 21]
    assert loaded["pairs.value"].to_numpy().tolist() == [[7, 0], [8, 1], [9, 2]]


def test_a_new_kernel_can_use_a_loaded_field_and_its_component(saved):
    points = ti.Vector.field(2, ti.i32, 50)
    loaded = saved(points=points, heights=points.get_scalar_field(1))

    @ti.kernel
    def raise_points():
        for i in loaded.points:
            loaded.points[i] = [i, 1]
            loaded.heights[i] += i
            loaded.points[i].x = loaded.points[i].y

    raise_points()
    assert loaded.points.to_numpy().tolist() == [[i + 1, i + 1] for i in range(50)]


def test_structs_matrices_and_defaults_keep_their_form(saved):
    ray = ti.types.struct(start=ti.math.vec2, inner=ti.types.struct(length=ti.f64, hit=ti.u1))

    @ti.kernel
    def turn(r: ray, m: ti.math.mat2, scale: ti.i32 = 10) -> tuple[ray, ti.math.mat2]:
        r.start = m @ r.start
        r.inner.length *= scale
        return r, m.transpose()

    loaded = saved(turn)
    given = {"start": [1, 2], "inner": {"length": 0.1, "hit": True}}
    turned, transposed = loaded.turn(given, [[0, -1], [1, 0]])
    assert (turned.start.to_list(), turned.inner.length, turned.inner.hit) == ([-2, 1], 1.0, 1)
    assert transposed.to_list() == [[0, 1], [-1, 0]]


def test_templates_examples_and_methods(tmp_path):
    @ti.data_oriented
    class Scaler:
        factor = 3

        @ti.kernel
        def scale(self, x: ti.types.ndarray(), shift: ti.template()):
            for index in ti.grouped(x):
                x[index] = ti.cast(self.factor * x[index] + shift, x.dtype)

    module = ti.aot.Module()
    module.add_kernel(Scaler().scale, {"x": np.zeros((1, 1), np.int16), "shift": 1})
    module.add_kernel(Scaler().scale, {"x": ti.Vector.ndarray(2, ti.f64, 1), "shift": 2}, "for/2")
    module.save(tmp_path)
    loaded = ti.aot.load(tmp_path)
    integers, vectors = np.int16([[1, 2, 3]]), np.float64([[1, 2]])
    loaded.scale(integers)
    loaded["for/2"](vectors)
    assert (integers.tolist(), vectors.tolist()) == ([[4, 7, 10]], [[5, 8]])


@pytest.mark.init(debug=True)
def test_checks_and_prints_are_saved(saved, capsys):
    @ti.kernel
    def look(x: Floats, i: ti.i32):
        assert i != 1, f"not {i}"
        print(f"é {x[i]:.1f}")

    loaded, x = saved(look), np.float32([0.5, 1, 2])
    loaded.look(x, 0)
    ti.sync()
    assert capsys.readouterr().out == "é 0.5\n"
    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)test_modules\.py.*not 1"):
        loaded.look(x, 1)
    with pytest.raises(ti.TaichiAssertionError, match="(?i)out of"):
        loaded.look(x[::2], 2)


def test_random_numbers_follow_the_seed(saved, init):
    @ti.kernel
    def draw() -> ti.u32:
        return ti.random(ti.u32)

    init(random_seed=5)
    expected = [draw(), draw()]
    init(random_seed=5)
    loaded = saved(draw)
    assert [loaded.draw(), loaded.draw()] == expected


def test_wrong_arguments_are_refused(saved):
    loaded, x = saved(saxpy), np.ones(4, np.float32)
    for arguments, problem in [
        ((1, x.astype(np.float64), x), "'x' of saxpy.*must have elements of type f32"),
        ((1, x, x.reshape(2, 2)), "'y' of saxpy.*ndim=1"),
        ((1, ti.Vector.ndarray(2, ti.f32, 4), x), "'x' of saxpy.*must have elements"),
        ((1, x, np.broadcast_to(x, 4)), "'y' of saxpy.*read-only"),
        (("1", x, x), "'a' of saxpy"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=problem):
            loaded.saxpy(*arguments)
    assert x.tolist() == [1] * 4
    with pytest.raises(AttributeError, match="no kernel or field named 'axpy'; it has saxpy"):
        loaded.axpy


def test_what_cannot_be_added_is_named_and_changes_nothing(tmp_path):
    @ti.kernel
    def vague(x: ti.types.ndarray(ndim=1), n: ti.template()):
        x[0] = n

    module = ti.aot.Module()
    module.add_kernel(saxpy)
    x = np.zeros(1, np.float32)
    for arguments, problem in [
        ((vague, {"n": 1}), "'x' of vague.*example array"),
        ((vague, {"x": x}), "'n' of vague.*needs a value"),
        ((vague, {"x": x, "n": 1, "m": 2}), "no template or array parameter 'm'"),
        ((vague, {"x": x[None], "n": 1}), "ndim=1"),
        ((vague, {"x": x, "n": 1}, ""), "not empty"),
        ((saxpy,), "already has a kernel or field named 'saxpy'"),
        ((print,), "needs a @ti.kernel"),
    ]:
        with pytest.raises(TypeError, match=problem):
            module.add_kernel(*arguments)
    with pytest.raises(TypeError, match="needs a field"):
        module.add_field("x", ti.ndarray(ti.f32, 1))
    with pytest.raises(NotImplementedError, match="vulkan"):
        ti.aot.Module(ti.vulkan)
    module.save(tmp_path)
    assert list(ti.aot.load(tmp_path)) == ["saxpy"]


def test_a_module_for_another_backend_falls_back_as_init_does(tmp_path, init):
    init(enable_fallback=True)
    with pytest.warns(UserWarning, match="not ti.vulkan; falling back") as caught:
        module = ti.aot.Module(ti.vulkan, caps=[ti.DeviceCapability.spirv_has_int8])
    assert caught[0].filename == __file__
    module.add_kernel(saxpy)
    module.save(tmp_path)
    x = np.ones(3, np.float32)
    ti.aot.load(tmp_path).saxpy(2, x, x)
    assert x.tolist() == [3, 3, 3]


def test_a_kernel_outlives_its_module_but_not_the_runtime(saved, init):
    loaded = saved(saxpy, field=ti.field(ti.f32, 2))
    kernel, field, x = loaded.saxpy, loaded.field, np.ones(3, np.float32)
    del loaded
    gc.collect()
    kernel(2, x, x)
    assert x.tolist() == [3] * 3
    init()
    for use in (lambda: kernel(2, x, x), field.to_numpy):
        with pytest.raises(ti.TaichiRuntimeError, match="loaded module was made before"):
            use()


def test_the_benchmark_finds_saved_and_jit_kernels_in_agreement(capsys):
    arch = os.environ.get("TI_ARCH", "cpu")
    assert aot_versus_jit.main(["--arch", arch, "--shrink=4096", "--samples=1", "--steps=1"]) == 0
    assert "damped_wave" in capsys.readouterr().out
