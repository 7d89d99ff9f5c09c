"""Meshes for the 3-D examples, made from lattices of points."""

import numpy as np
from numpy.typing import ArrayLike

import taichi_lite as ti
from taichi_lite.math import vec3


def revolve(outline: ArrayLike, sides: int) -> np.ndarray:
    """The lattice that a list of (radius, height) sweeps about the y axis."""
    radius, height = np.transpose(outline)
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    return np.dstack(np.broadcast_arrays(radius * np.sin(angle), height, radius * np.cos(angle)))


def normals_of(points: np.ndarray) -> np.ndarray:
    normals = np.cross(np.gradient(points, axis=-3), np.gradient(points, axis=-2))
    return np.asarray(normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20))


@ti.data_oriented
class Surface:
    """Two triangles in each cell of a lattice of shape (rows, columns, 3), or of a stack of them.

    The colours are RGB or RGBA. It faces whoever sees the first index run to the right and the
    second run up.
    """

    def __init__(self, points: np.ndarray, colours: ArrayLike) -> None:
        number = np.arange(points.size // 3).reshape(points.shape[:-1])
        left, right = number[..., :-1, :], number[..., 1:, :]
        a, b, c, d = left[..., :-1], right[..., :-1], right[..., 1:], left[..., 1:]
        self.indices = ti.field(ti.i32, 6 * a.size)
        self.indices.from_numpy(np.stack([a, b, c, a, c, d], axis=-1).ravel())

        self.position, self.normal = ti.field(vec3, number.size), ti.field(vec3, number.size)
        self.position.from_numpy(points.reshape(-1, 3))
        self.normal.from_numpy(normals_of(points).reshape(-1, 3))
        # `colour` is what is drawn. An example may make it from `paint` and the shadows.
        channels = np.shape(colours)[-1]
        self.paint, self.colour = (ti.Vector.field(channels, ti.f32, number.size) for _ in range(2))
        colours = np.broadcast_to(colours, (*number.shape, channels))
        self.paint.from_numpy(colours.reshape(-1, channels))
        self.colour.copy_from(self.paint)

    def draw(self, scene: ti.ui.Scene, two_sided: bool = False) -> None:
        scene.mesh(
            self.position,
            self.indices,
            self.normal,
            per_vertex_color=self.colour,
            two_sided=two_sided,
        )
