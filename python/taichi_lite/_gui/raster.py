"""The kernels that paint a canvas of shape (width, height, 4). Lengths are in pixels."""

from __future__ import annotations

from typing import Any

from taichi_lite._gui.host_kernels import Array, Constant, Float, Integer, host_kernel
from taichi_lite._kernels.functions import func
from taichi_lite._language import ops
from taichi_lite._language.directives import loop_config, static
from taichi_lite._values.matrix import Vector
from taichi_lite.types import f32, i32, ndarray, u8, vector

Canvas: Any = ndarray(vector(4, f32), 2)
Points: Any = ndarray(vector(2, f32), 1)

# Beyond this, a coordinate has no precision left to place a shape with. NaN fails the test too.
_FAR = 1e9


@func
def _unpack(colour: Any) -> Any:
    return Vector([colour >> 16 & 255, colour >> 8 & 255, colour & 255, 255]) / 255


@func
def _blend(canvas: Constant, x: Any, y: Any, colour: Any, cover: Any) -> None:
    canvas[x, y] = canvas[x, y] + ops.min(ops.max(cover, 0.0), 1.0) * (colour - canvas[x, y])


@func
def _span(low: Any, high: Any, extent: Any) -> Any:
    """The pixels from `low` to `high` that are on the canvas, as the bounds of a range."""
    bounds = ops.min(ops.max(Vector([low, high + 1]), 0.0), extent)
    return ops.cast(bounds[0], i32), ops.cast(bounds[1], i32)


@host_kernel
def fill(canvas: Canvas, colour: Integer) -> None:
    for x, y in canvas:
        canvas[x, y] = _unpack(colour)


@host_kernel
def copy_image(canvas: Canvas, image: Array, channels: Constant, scale: Float) -> None:
    for x, y in canvas:
        pixel = Vector([0.0, 0.0, 0.0, 1.0])
        for k in static(range(3 if channels == 1 else channels)):
            pixel[k] = ops.cast(image[x, y, k % channels], f32) * scale
        canvas[x, y] = pixel


@host_kernel
def to_rows(canvas: Canvas, rows: Array) -> None:
    for x, y in canvas:
        pixel = ops.min(ops.max(canvas[x, y], 0.0), 1.0) * 255 + 0.5
        for k in static(range(3)):
            rows[canvas.shape[1] - 1 - y, x, k] = ops.cast(pixel[k], u8)


@host_kernel
def circles(canvas: Canvas, centres: Points, radii: Array, colours: Array) -> None:
    loop_config(serialize=True)
    for n in range(centres.shape[0]):
        centre, radius, colour = centres[n], radii[n], _unpack(colours[n])
        if (ops.abs(centre) < _FAR).all():
            left, right = _span(centre.x - radius + 1, centre.x + radius, canvas.shape[0])
            bottom, top = _span(centre.y - radius + 1, centre.y + radius, canvas.shape[1])
            for x in range(left, right):
                for y in range(bottom, top):
                    _blend(canvas, x, y, colour, radius - (Vector([x, y]) - centre).norm())


@host_kernel
def lines(canvas: Canvas, begins: Points, ends: Points, radii: Array, colours: Array) -> None:
    loop_config(serialize=True)
    for n in range(begins.shape[0]):
        begin, along = begins[n] - 0.5, ends[n] - begins[n]
        radius, colour = radii[n], _unpack(colours[n])
        if (ops.abs(begin) + ops.abs(along) < _FAR).all():
            low, high = begin.x + ops.min(along.x, 0.0), begin.x + ops.max(along.x, 0.0)
            left, right = _span(low - radius, high + radius, canvas.shape[0])
            for x in range(left, right):
                # Only the part of the line within a radius of this column can touch it.
                reach = Vector([0.0, 1.0])
                if ops.abs(along.x) > 1e-3:
                    reach = (x - begin.x + Vector([-radius, radius])) / along.x
                heights = begin.y + along.y * ops.min(ops.max(reach, 0.0), 1.0)
                bottom, top = _span(heights.min() - radius, heights.max() + radius, canvas.shape[1])
                for y in range(bottom, top):
                    offset = Vector([x, y]) - begin
                    nearest = ops.min(ops.max(offset.dot(along) / along.norm_sqr(), 0.0), 1.0)
                    _blend(canvas, x, y, colour, radius - (offset - nearest * along).norm())


@host_kernel
def triangles(canvas: Canvas, first: Points, second: Points, third: Points, colours: Array) -> None:
    loop_config(serialize=True)
    for n in range(first.shape[0]):
        a, b, c, colour = first[n], second[n], third[n], _unpack(colours[n])
        if (ops.abs(a) + ops.abs(b) + ops.abs(c) < _FAR).all() and (b - a).cross(c - a) != 0:
            low, high = ops.min(a, b, c), ops.max(a, b, c)
            left, right = _span(low.x, high.x, canvas.shape[0])
            bottom, top = _span(low.y, high.y, canvas.shape[1])
            for x in range(left, right):
                for y in range(bottom, top):
                    p = Vector([x, y]) + 0.5
                    sides = Vector(
                        [(a - p).cross(b - p), (b - p).cross(c - p), (c - p).cross(a - p)]
                    )
                    # The slack keeps rounding from opening a crack along a shared edge.
                    if sides.min() >= -1e-3 or sides.max() <= 1e-3:
                        canvas[x, y] = colour


@host_kernel
def stamp(canvas: Canvas, mask: Array, left: Integer, top: Integer, colour: Integer) -> None:
    """Paints through a mask of bytes, whose rows run down from `top`."""
    for row, column in mask:
        x, y = left + column, top - 1 - row
        if 0 <= x < canvas.shape[0] and 0 <= y < canvas.shape[1]:
            _blend(canvas, x, y, _unpack(colour), mask[row, column] / 255)
