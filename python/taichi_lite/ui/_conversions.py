"""The kernels that prepare arrays for the GPU, and convert what it has drawn."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui.host_kernels import Array, Constant, Float, host_kernel
from taichi_lite._language import ops
from taichi_lite._language.directives import loop_config, static
from taichi_lite._values.matrix import Vector
from taichi_lite.types import f32, i64, ndarray, u32, vector

_Vectors: Any = ndarray(vector(3, f32), 1)
_Sums: Any = ndarray(vector(4, f32), 1)
_Colours: Any = ndarray(vector(4, f32), 2)


@host_kernel
def add_face_normals(sums: _Sums, vertices: _Vectors, corners: Array) -> None:
    """Adds each triangle's unit normal to its vertices, and 1 to their fourth components."""
    loop_config(serialize=True)
    for n in range(corners.shape[0] // 3):
        at = ops.cast(Vector([corners[3 * n], corners[3 * n + 1], corners[3 * n + 2]]), i64)
        if at.min() >= 0 and at.max() < vertices.shape[0]:
            normal = (vertices[at[1]] - vertices[at[0]]).cross(vertices[at[2]] - vertices[at[0]])
            # Scaled first, since the square of a tiny area underflows. NaN fails the test.
            largest = ops.abs(normal).max()
            if 0 < ops.abs(normal).sum() < 3e38:
                unit = (normal / largest).normalized()
                for k in static(range(3)):
                    sums[at[k]] = sums[at[k]] + Vector([unit.x, unit.y, unit.z, 1.0])


@host_kernel
def _pack(packed: Array, image: Array, channels: Constant, scale: Float) -> None:
    for x, y in packed:
        pixel = u32(0) if static(channels == 4) else u32(0xFF000000)
        for k in static(range(3 if channels == 1 else channels)):
            level = ops.cast(image[x, y, k % channels], f32) * scale
            pixel |= ops.cast(ops.min(ops.max(level, 0.0), 255.0) + 0.5, u32) << 8 * k
        packed[x, y] = pixel


def pack_pixels(packed: NDArray[np.uint32], image: NDArray[Any], white: float) -> None:
    """Makes RGBA bytes from grey, RG, RGB or RGBA. A NaN is black."""
    if not image.dtype.isnative or image.itemsize > 8 or not image.flags.aligned:
        image = image.astype(np.float32)
    _pack(packed, image, image.shape[2], 255 / white)


@host_kernel
def unpack_pixels(image: _Colours, rows: Array) -> None:
    """Makes RGBA floats, indexed [x, y], from rows of packed BGRA bytes."""
    for x, y in image:
        pixel = rows[image.shape[1] - 1 - y, x]
        levels = Vector([pixel >> 16, pixel >> 8, pixel, pixel >> 24]) & 255
        image[x, y] = ops.cast(levels, f32) / 255


@host_kernel
def to_bgra_rows(rows: Array, columns: Array) -> None:
    """Turns packed RGBA, indexed [x, y, 0], into rows of packed BGRA from the top."""
    for row, x in rows:
        pixel = columns[x, rows.shape[0] - 1 - row, 0]
        rows[row, x] = pixel & u32(0xFF00FF00) | (pixel & 255) << 16 | pixel >> 16 & 255
