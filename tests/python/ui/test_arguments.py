"""Arrays of every kind and layout draw the same picture, and bad ones raise."""

import numpy as np
import pytest

import taichi_lite as ti

from .pictures import RED, SIZE, WALL, rgb

on_cpu = pytest.mark.backend("cpu")


def filled(container, values):
    container.from_numpy(values.reshape(container.to_numpy().shape))
    return container


def placed(values, node):
    field = ti.Vector.field(3, ti.f32)
    node.place(field)
    return filled(field, values)


def struct_member(values):
    structs = ti.Struct.field({"mass": ti.f64, "x": ti.math.vec3}, shape=12)
    return filled(structs.x, values)


def read_only(values):
    values.flags.writeable = False
    return values


KINDS = {
    "field": lambda v: filled(ti.Vector.field(3, ti.f32, 12), v),
    "f64 field": lambda v: filled(ti.Vector.field(3, ti.f64, 12), v),
    "f16 field": lambda v: filled(ti.Vector.field(3, ti.f16, 12), v),
    "bf16 field": lambda v: filled(ti.Vector.field(3, ti.bf16, 12), v),
    "soa field": lambda v: filled(ti.Vector.field(3, ti.f32, 12, layout=ti.Layout.SOA), v),
    "offset field": lambda v: filled(ti.Vector.field(3, ti.f32, 12, offset=-5), v),
    "grid of vectors": lambda v: filled(ti.Vector.field(3, ti.f32, (3, 4), order="ji"), v),
    "scalar field": lambda v: filled(ti.field(ti.f32, (12, 3)), v),
    "columns": lambda v: filled(ti.Matrix.field(3, 1, ti.f32, 12), v),
    "blocked field": lambda v: placed(v, ti.root.dense(ti.i, 3).dense(ti.i, 4)),
    "sparse field": lambda v: placed(v, ti.root.pointer(ti.i, 3).dense(ti.i, 4)),
    "struct member": struct_member,
    "ndarray": lambda v: filled(ti.Vector.ndarray(3, ti.f32, 12), v),
    "fortran": np.asfortranarray,
    "strided": lambda v: np.repeat(v[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": lambda v: v.astype(">f8"),
    "read-only": lambda v: read_only(v.copy()),
    "list": np.ndarray.tolist,
    "list of vectors": lambda v: [ti.Vector(row) for row in v.tolist()],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_array_draws_the_same(canvas, scene, render, kind):
    # Sixteenths are exact in every float type.
    points, colours = np.random.default_rng(0).integers(1, 16, (2, 12, 3)).astype("f4") / 16
    order = np.arange(12).reshape(4, 3)[::-1].astype("f4")

    def picture(convert):
        x, c = convert(points), convert(colours)
        scene.point_light((1, 2, 3), (0.3, 0.3, 0.3))
        scene.mesh(x, convert(np.tile(order, (3, 1))), c, per_vertex_color=c)
        scene.particles(x, 0.05, per_vertex_color=c)
        scene.lines(x, 2, per_vertex_color=c)
        canvas.circles(x, 0.02, per_vertex_color=c)
        return render()

    expected = picture(np.copy)
    assert expected.any(axis=2).mean() > 0.03
    np.testing.assert_array_equal(picture(KINDS[kind]), expected)


@pytest.mark.parametrize("dtype", [ti.u8, ti.i16, ti.i32, ti.u32, ti.i64, ti.u64])
def test_indices_may_be_of_any_integer_type(scene, render, dtype):
    scene.mesh(WALL, filled(ti.Vector.field(3, dtype, 1), np.arange(3)), color=RED)
    assert (render() == RED).all()


def test_images_and_depths_go_through_fields(window, canvas, scene):
    image = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    canvas.set_image(filled(ti.Vector.field(3, ti.u8, SIZE, offset=(-3, 9), order="ji"), image))
    np.testing.assert_array_equal(np.rint(255 * rgb(window)), image)
    window.show()  # from now on, a read does not end the frame
    scene.particles([(1, 0.5, 0)], 0.3)
    canvas.scene(scene)
    expected = window.get_depth_buffer_as_numpy()
    for depth in (ti.field(ti.f32, SIZE, offset=(-3, 9)), ti.ndarray(ti.f64, SIZE), np.ones(SIZE)):
        window.get_depth_buffer(depth)
        np.testing.assert_array_equal(np.asarray(depth), expected)
    assert expected[115, 70] > 0


@on_cpu
def test_bytes_are_colours_from_0_to_255(scene, render):
    scene.mesh(WALL, per_vertex_color=np.full((3, 3), (255, 51, 0), np.uint8))
    np.testing.assert_allclose(render()[0, 0], (1, 0.2, 0))


@on_cpu
def test_values_are_needed_only_for_the_vertices_that_are_drawn(scene, render):
    vertices = np.vstack([WALL, WALL])
    scene.mesh(vertices, [0, 1, 2], WALL, per_vertex_color=[RED] * 3)
    scene.particles(vertices, 1, per_vertex_color=[RED], per_vertex_radius=[1], index_count=1)
    assert (render() == RED).all()


@on_cpu
def test_taichi_s_leniencies_with_single_values(scene, render):
    scene.point_light((0, 0, 1, 1), (0, 0, 0, 1))
    scene.particles([(0, 0, 0)], -2, color=(1, 0, 0, 0))
    assert (render() == RED).all()


@pytest.mark.parametrize("kind", ["field", "numpy"])
def test_an_array_may_be_refilled_between_calls(window, canvas, kind):
    centre = ti.Vector.field(2, ti.f32, 1) if kind == "field" else np.zeros((1, 2), np.float32)
    for x in (0.2, 0.8):
        centre[0] = x, 0.5
        canvas.circles(centre, 0.1, RED)
    centre[0] = 0.5, 0.5
    assert rgb(window)[[30, 75, 120], 50, 0].tolist() == [1, 0, 1]


@pytest.mark.init(default_fp=ti.f64, default_ip=ti.i64, debug=True)
def test_drawing_leaves_a_tape_and_the_options_alone(canvas, scene, render):
    x = filled(ti.Vector.field(3, float, 3, needs_grad=True), WALL)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += x[i].norm_sqr()

    with ti.ad.Tape(loss):
        measure()
        canvas.set_image(np.ones((3, 3)))
        scene.mesh(x, color=RED)
        assert (render() == RED).all()
    np.testing.assert_allclose(x.grad.to_numpy(), 2 * WALL)


MISTAKES = [
    ("mesh", {"indices": [0, 1, 3]}, IndexError, r"indices\[2\] is 3, but the 3 vertices"),
    ("mesh", {"indices": [0, -1, 2]}, IndexError, r"indices\[1\] is -1"),
    ("mesh", {"indices": [0, 1, 2**32 + 2]}, IndexError, "is 4294967298"),
    ("mesh", {"indices": [0, 1, np.inf]}, IndexError, "is inf"),
    ("mesh", {"indices": [0, 1, 2], "vertex_offset": 1}, IndexError, "vertex_offset is 1"),
    ("mesh", {"indices": [0, 1, 1.5]}, ValueError, "whole numbers"),
    ("mesh", {"indices": [0, 1, np.nan]}, ValueError, "whole numbers"),
    ("mesh", {"indices": [0, 1, 2], "index_offset": 4}, IndexError, "index_offset is 4"),
    ("mesh", {"vertex_count": -1}, ValueError, "vertex_count must not be negative"),
    ("mesh", {"vertices": np.zeros((3, 5))}, ValueError, r"vertices must .* shape \(3, 5\)"),
    ("mesh", {"vertices": np.zeros(9)}, ValueError, r"shape \(9,\)"),
    ("mesh", {"vertices": [(0, 0, 0), (1, 1)]}, ValueError, "not a regular array"),
    ("mesh", {"vertices": None}, TypeError, "vertices must be numbers"),
    ("mesh", {"vertices": WALL * 1j}, TypeError, "complex"),
    ("mesh", {"normals": np.ones((2, 3))}, ValueError, "normals has 2 entries"),
    ("mesh", {"per_vertex_color": np.ones((2, 3))}, ValueError, "there are 3 vertices"),
    ("mesh", {"per_vertex_color": np.ones((3, 2))}, ValueError, "3 or 4 numbers"),
    ("mesh", {"color": 0xFF0000}, ValueError, "hex_to_rgb"),
    ("mesh", {"color": np.ones((3, 3))}, ValueError, "per_vertex_color"),
    ("mesh", {"color": "red"}, TypeError, "color must be numbers"),
    ("mesh_instance", {"transforms": np.ones((2, 3, 3))}, ValueError, "4 x 4"),
    ("lines", {"width": 1, "indices": [0, 7]}, IndexError, r"indices\[1\] is 7"),
    ("lines", {"width": np.nan}, ValueError, "width must be one finite number"),
    ("particles", {"radius": [1, 2, 3]}, ValueError, "per_vertex_radius"),
    ("particles", {"radius": 1, "per_vertex_radius": [1]}, ValueError, "has 1 entries"),
    ("particles", {"radius": 1, "per_vertex_radius": WALL}, ValueError, "one number for each"),
]


@on_cpu
@pytest.mark.parametrize(("method", "arguments", "error", "message"), MISTAKES)
def test_a_mistake_raises_and_spares_the_frame(scene, render, method, arguments, error, message):
    scene.mesh(WALL, color=RED)
    with pytest.raises(error, match=message):
        getattr(scene, method)(
            **{"centers" if method == "particles" else "vertices": WALL} | arguments
        )
    assert (render() == RED).all()


@on_cpu
def test_what_is_not_an_image_or_does_not_fit_raises(window, canvas, scene):
    for call, argument, error, message in [
        (canvas.set_image, np.zeros(5), ValueError, "an image has shape"),
        (canvas.set_image, np.zeros((0, 5)), ValueError, "no pixels"),
        (canvas.set_image, np.zeros((2, 2), int), ValueError, "floats or unsigned"),
        (canvas.set_image, np.zeros((2**17, 1)), ValueError, "pixels a side"),
        (canvas.contour, np.zeros(5), ValueError, "2-D grid"),
        (canvas.vector_field, np.zeros((5, 5)), ValueError, "2-D vectors"),
        (canvas.scene, window, TypeError, "needs a ti.ui.Scene"),
        (scene.set_camera, None, TypeError, "needs a ti.ui.Camera"),
        (window.get_depth_buffer, np.zeros((2, 2)), ValueError, r"the window \(150, 100\)"),
        (window.get_depth_buffer, ti.field(ti.i32, SIZE), TypeError, "must hold floats"),
        (window.get_events, "Escape", ValueError, "ti.ui.PRESS"),
        (lambda res: ti.ui.Window("", res), (0, 5), ValueError, "positive width"),
        (lambda res: ti.ui.Window("", res), (2**20, 5), ValueError, "pixels a side"),
    ]:
        with pytest.raises(error, match=message):
            call(argument)
    with pytest.raises(ValueError, match="at most 256 point lights"):
        for _ in range(257):
            scene.point_light((0, 0, 0), RED)
