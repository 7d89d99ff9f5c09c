"""What drawing.py draws. Each scene moves, so that every frame sends new data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import taichi_lite as ti

SIZE = 1024, 768
Drawing = Callable[[], None]


def _field(values: NDArray[Any]) -> Any:
    shape = values.shape[:-1]
    field = ti.Vector.field(values.shape[-1], ti.f32, shape)
    field.from_numpy(values.astype(np.float32))
    return field


def _indices(values: NDArray[Any]) -> Any:
    field = ti.field(ti.i32, values.size)
    field.from_numpy(values.astype(np.int32).ravel())
    return field


def _random(*shape: int) -> NDArray[np.float64]:
    return np.random.default_rng(shape).random(shape)


@ti.kernel
def _drift(points: ti.template()):
    for i in ti.grouped(points):
        points[i][1] += 1 / 8192


def _in_scene(window: Any, points: Any, add: Callable[[Any], None]) -> Drawing:
    canvas, scene, camera = window.get_canvas(), window.get_scene(), ti.ui.Camera()
    camera.position(1.4, 1.2, 2)
    camera.lookat(0.5, 0.45, 0.5)

    def draw() -> None:
        _drift(points)
        scene.set_camera(camera)
        scene.ambient_light((0.3, 0.3, 0.3))
        scene.point_light((2, 3, 2), (0.5, 0.5, 0.5))
        scene.point_light((-1, 3, 2), (0.3, 0.3, 0.3))
        add(scene)
        canvas.scene(scene)

    return draw


def spheres(window: Any, count: int, radius: float = 0.004) -> Drawing:
    centres, colours = _field(_random(count, 3)), _field(_random(count + 1, 3))
    return _in_scene(window, centres, lambda s: s.particles(centres, radius, (0, 0, 0), colours))


def large_spheres(window: Any, count: int) -> Drawing:
    return spheres(window, count, 0.012)


def _grid(triangles: int) -> tuple[NDArray[Any], NDArray[Any], Any]:
    """Two coordinates from 0 to 1 for each vertex, and indices for at least so many triangles."""
    side = math.ceil(math.sqrt(triangles / 2)) + 1
    u, v = np.indices((side, side)).reshape(2, -1) / (side - 1)
    numbers = np.arange(side * side).reshape(side, side)
    a, b, c, d = numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, 1:], numbers[1:, :-1]
    return u, v, _indices(np.dstack([a, b, c, a, c, d]))


def mesh(window: Any, count: int) -> Drawing:
    """A waving sheet with a colour at each vertex, as a cloth simulation draws."""
    u, v, indices = _grid(count)
    height = 0.5 + 0.1 * np.sin(9 * u) * np.cos(7 * v)
    vertices = _field(np.column_stack([1.4 * u - 0.2, height, 1.4 * v - 0.2]))
    colours = _field(np.column_stack([u, v, 1 - u]))
    return _in_scene(
        window,
        vertices,
        lambda s: s.mesh(vertices, indices, per_vertex_color=colours, two_sided=True),
    )


def closed_mesh(window: Any, count: int) -> Drawing:
    """A rough torus of one colour, half of which faces away."""
    u, v, indices = _grid(count)
    around, through = 2 * np.pi * u, 2 * np.pi * v
    tube = 0.2 + 0.002 * _random(len(u))
    ring = 0.5 + tube * np.cos(through)
    shape = np.column_stack([ring * np.cos(around), ring * np.sin(around), -tube * np.sin(through)])
    vertices = _field(shape + 0.5)
    return _in_scene(window, vertices, lambda s: s.mesh(vertices, indices, color=(0.9, 0.6, 0.3)))


def lines(window: Any, count: int) -> Drawing:
    ends = _field((_random(count, 1, 3) + 0.02 * _random(count, 2, 3)).reshape(-1, 3))
    return _in_scene(window, ends, lambda s: s.lines(ends, 1.0, color=(0.4, 0.7, 1.0)))


def circles(window: Any, count: int) -> Drawing:
    canvas, centres = window.get_canvas(), _field(_random(count, 2))

    def draw() -> None:
        _drift(centres)
        canvas.circles(centres, 0.003, (0.4, 0.7, 1.0))

    return draw


def image(window: Any, count: int) -> Drawing:
    """It has the window's size, whatever the count."""
    canvas, pixels = window.get_canvas(), _field(_random(*SIZE, 3))

    def draw() -> None:
        _drift(pixels)
        canvas.set_image(pixels)

    return draw
