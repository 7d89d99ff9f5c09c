"""Loops that treat all channels of a pixel alike run along the scalars of a row."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
TYPES = {np.uint8: ti.u8, np.uint16: ti.u16, np.float32: ti.f32}
TARGETS = ["x86-64", "x86-64-v3", "native"]


def image(shape, dtype=np.uint8):
    return np.random.default_rng(7).integers(0, 256, shape).astype(dtype)


def is_joined(kernel, *arguments):
    return "all channels are computed alike" in str(ti.inspect(kernel, *arguments))


def window_sums(a, mode):
    padded = np.pad(a.astype(np.int64), [(1, 1), (1, 1), (0, 0)], mode)
    height, width = a.shape[:2]
    return sum(padded[p : p + height, q : q + width] for p in range(3) for q in range(3))


def vector_blur(channels, dtype):
    pixels = ti.types.ndarray(dtype=ti.types.vector(channels, dtype), ndim=2)

    @ti.kernel
    def blur(a: pixels, o: pixels):
        for i, j in ti.ndrange((1, a.shape[0] - 1), (1, a.shape[1] - 1)):
            total = ti.Vector.zero(ti.i32, channels)
            for p, q in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                total += a[i + p, j + q].cast(ti.i32)
            o[i, j] = (total // 9).cast(dtype)

    return blur


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_blur_of_vectors(schedule, dtype, channels):
    blur = vector_blur(channels, TYPES[dtype])
    for shape in [(5, 53), (4, 3), (3, 2), (1, 1)]:
        a = image((*shape, channels), dtype)
        got, want = np.ones_like(a), np.ones_like(a)
        blur(a, got)
        want[1:-1, 1:-1] = window_sums(a, "edge")[1:-1, 1:-1] // 9
        assert_array_equal(got, want)


@ti.func
def neighbour(i, n, mode: ti.template()):
    return i % n if ti.static(mode == "wrap") else ti.min(ti.max(i, 0), n - 1)


@ti.func
def blur_scalar(a: ti.template(), o: ti.template(), i, j, c, mode: ti.template()):
    total = 0
    for p, q in ti.ndrange((-1, 2), (-1, 2)):
        if ti.static(mode != "constant") or (0 <= i + p < a.shape[0] and 0 <= j + q < a.shape[1]):
            row, column = neighbour(i + p, a.shape[0], mode), neighbour(j + q, a.shape[1], mode)
            total += ti.i32(a[row, column, c])
    o[i, j, c] = ti.u8(total // 9)


def three_axes(mode):
    @ti.kernel
    def blur(a: Array, o: Array):
        for i, j, c in a:
            blur_scalar(a, o, i, j, c, mode)

    return blur


def inner_loop(mode):
    @ti.kernel
    def blur(a: Array, o: Array):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                for c in range(3):
                    blur_scalar(a, o, i, j, c, mode)

    return blur


def short_axis(mode):
    @ti.kernel
    def blur(a: Array, o: Array):
        for i, j, c in ti.ndrange(a.shape[0], a.shape[1], 3):
            blur_scalar(a, o, i, j, c, mode)

    return blur


@pytest.mark.parametrize("mode", ["edge", "wrap", "constant"])
@pytest.mark.parametrize("form", [three_axes, inner_loop, short_axis])
def test_a_last_axis_of_channels_with_borders(form, mode):
    blur = form(mode)
    for height, width, read, written in [(4, 41, 3, 3), (3, 19, 4, 4), (3, 19, 3, 4), (2, 1, 3, 3)]:
        a = image((height, width, read))
        got, want = np.ones((2, height, width, written), np.uint8)
        blur(a, got)
        count = read if form is three_axes else 3
        want[..., :count] = window_sums(a, mode)[..., :count] // 9
        assert_array_equal(got, want)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", [three_axes, inner_loop, short_axis])
def test_channels_are_joined_on_every_target(init, target, form):
    init(cpu_target=target)
    a = image((6, 45, 3))
    blur, got = form("edge"), np.zeros_like(a)
    blur(a, got)
    assert_array_equal(got, window_sums(a, "edge") // 9)
    assert is_joined(blur, a, got)
    assert ti.inspect(blur, a, got).loops[0].reason == "most of its values have 8 or 16 bits"


@pytest.mark.parametrize("options", [{"debug": True}, {"fast_math": False}])
def test_options_and_views_keep_the_result(init, options):
    init(**options)
    blur = inner_loop("edge")
    for a in [image((5, 40, 3)), image((5, 40, 3))[:, ::-2], image((5, 40, 6))[..., ::2]]:
        got = np.zeros(a.shape, np.uint8)
        blur(a, got)
        assert_array_equal(got, window_sums(a, "edge") // 9)


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_fields_with_an_offset_and_a_window_of_run_time_size(arch, layout):
    a, o = (ti.Vector.field(3, ti.i32, (4, 50), offset=(-1, -7), layout=layout) for _ in range(2))
    weights = ti.field(ti.i32, 9)

    @ti.kernel
    def smear(radius: ti.i32):
        for i, j in o:
            if radius - 7 <= j < 43 - radius:
                total = ti.Vector([0, 0, 0])
                for q in range(-radius, radius + 1):
                    total += weights[q + radius] * a[i, j + q]
                o[i, j] += total

    data = image((4, 50, 3), np.int32)
    a.from_numpy(data)
    o.fill(1)
    weights.from_numpy(np.arange(9, dtype=np.int32))
    smear(2)
    want = np.ones_like(data)
    want[:, 2:-2] += sum(q * data[:, q : 46 + q] for q in range(5))
    assert_array_equal(o.to_numpy(), want)
    assert is_joined(smear, 2) == (arch == ti.cpu and layout == ti.Layout.AOS)


def swapped(a, o, i, j):
    for c in ti.static(range(3)):
        o[i, j, c] = a[i, j, 2 - c]


def weighted(a, o, i, j):
    for c in ti.static(range(3)):
        o[i, j, c] = a[i, j, c] * (c + 1)


def masked_by_first(a, o, i, j):
    for c in ti.static(range(3)):
        if a[i, j, 0] > 99:
            o[i, j, c] = a[i, j, c]


def guarded_apart(a, o, i, j):
    for c in ti.static(range(3)):
        if a[i, j, c] > 99 + (c == 2):
            o[i, j, c] = 7


def shaded_by_column(a, o, i, j):
    for c in ti.static(range(3)):
        o[i, j, c] = a[i, j, c] + j


def rotated_in_place(a, o, i, j):
    o[i, j, 0], o[i, j, 1], o[i, j, 2] = o[i, j, 1], o[i, j, 2], o[i, j, 0]


def read_before_and_after(a, o, i, j):
    old = o[i, j, 2]
    for c in ti.static(range(3)):
        o[i, j, c] = a[i, j, c]
        o[i, j, c] += old if ti.static(c == 2) else o[i, j, c]


def grey(a, o, i, j):
    for c in ti.static(range(3)):
        o[i, j, c] = a[i, j, 0] + a[i, j, 1] + a[i, j, 2]


def each_guarded(a, o, i, j):
    for c in ti.static(range(3)):
        if a[i, j, c] > 99:
            o[i, j, c] += a[i, j, c] * i


def two_of_three(a, o, i, j):
    for c in ti.static(range(2)):
        o[i, j, c] -= a[i, j, c]


UNLIKE = [
    swapped,
    weighted,
    masked_by_first,
    guarded_apart,
    shaded_by_column,
    rotated_in_place,
    read_before_and_after,
    grey,
]


@pytest.mark.parametrize("function", [*UNLIKE, each_guarded, two_of_three])
def test_only_channels_that_are_alike_are_joined(arch, function):
    function.__annotations__ = {"a": Array, "o": Array}
    body = ti.func(function)

    @ti.kernel
    def run(a: Array, o: Array):
        for i, j in ti.ndrange(a.shape[0], a.shape[1]):
            body(a, o, i, j)

    for channels in [3, 4]:
        a = image((3, 200, channels), np.int32)
        got, want = a[::-1].copy(), a[::-1].copy()
        run(a, got)
        for i, j in np.ndindex(a.shape[:2]):
            function(a, want, i, j)
        assert_array_equal(got, want)
    assert is_joined(run, a, got) == (arch == ti.cpu and function not in UNLIKE)


def test_an_array_that_is_both_read_and_written():
    @ti.kernel
    def invert(a: Array, o: Array):
        for i, j in ti.ndrange(a.shape[0], a.shape[1]):
            for c in range(3):
                o[i, j, c] = ti.u8(255) - a[i, j, c]

    a = image((3, 37, 3))
    want = 255 - a
    invert(a, a)
    assert_array_equal(a, want)
