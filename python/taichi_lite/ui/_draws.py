"""What a frame is made of: draws, and the views that they are seen through."""

from __future__ import annotations

import dataclasses
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from taichi_lite.ui._arguments import Floats

# With the rest of a view, these fit the 16 KiB of uniforms that every Vulkan device has.
MOST_LIGHTS = 256


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """A camera and its lights. The matrices multiply row vectors, as in `point @ to_camera`."""

    to_camera: Floats
    projection: Floats
    ambient: tuple[float, ...] = (1, 1, 1)
    lights: tuple[NDArray[np.float64], ...] = ()  # each a position above a colour
    has_depth: bool = True

    def uniforms(self, size: tuple[int, int]) -> Floats:
        """The struct `View` of view.wgsl."""
        rows = np.zeros((14 + 3 * MOST_LIGHTS, 4), np.float32)
        rows[0:4], rows[4:8] = self.to_camera, self.projection
        rows[8:12] = self.to_camera @ self.projection
        rows[12, :3], rows[13, :3] = self.ambient, (*size, len(self.lights))
        lights = rows[14:, :3].reshape(-1, 3, 3)
        for light, (position, colour) in zip(lights, self.lights, strict=False):
            light[:] = position, (*position, 1) @ self.to_camera[:, :3], colour
        return rows


# From (0, 0) at the bottom left to (1, 1), and each draw covers those before it.
CANVAS = View(
    np.identity(4, np.float32),
    np.array([[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 0], [-1, -1, 0.5, 1]], np.float32),
    has_depth=False,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Draw:
    """One run of a shader.

    Its inputs are the arrays `per_vertex` and then `per_instance`. An array of shape (n, k) is one
    input of k floats, and one of shape (n, m, k) is m inputs. With shape (k,), all share the value.
    """

    shader: str
    vertex_count: int
    instance_count: int = 1
    per_vertex: tuple[Floats, ...] = ()
    per_instance: tuple[Floats, ...] = ()
    indices: NDArray[np.uint32] | None = None
    topology: Literal["triangle-list", "triangle-strip", "line-list"] = "triangle-list"
    is_lit: bool = False
    is_translucent: bool = False
    switches: tuple[tuple[str, bool], ...] = ()  # constants that the shader is compiled with
    texture: NDArray[np.uint8] | None = None  # rows of RGBA
    clip: tuple[float, float, float, float] | None = None  # left, top, right and bottom, in pixels


class Frame:
    """The draws of the frame under way, in the order of the calls that made them."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.background: tuple[float, ...] = (0, 0, 0)
        self.panels: list[Draw] = []  # these cover everything else
        self.is_rendered = self.is_filmed = False
        # A program that never calls `show` ends each frame by reading it. The draws stay until
        # the next frame's first, so that it can read both the colours and the depths.
        self.has_ended = False
        self.reads: set[str] = set()
        # The draws of a window's own scene wait for their view until `Canvas.scene`.
        self._draws: list[tuple[Draw, View | None]] = []
        self._scene_view: View | None = None

    def clear(self) -> None:
        self._draws, self.panels, self._scene_view = [], [], None
        self.is_rendered = self.is_filmed = self.has_ended = False
        self.reads = set()

    def prepare_change(self) -> None:
        if self.has_ended:
            self.clear()
        self.is_rendered = False

    def add(self, draw: Draw, view: View | None) -> None:
        self.prepare_change()
        if draw.vertex_count and draw.instance_count:
            self._draws.append((draw, view))

    def set_scene_view(self, view: View) -> None:
        self.prepare_change()
        self._draws = [(draw, own or view) for draw, own in self._draws]
        self._scene_view = view

    def visible_draws(self) -> list[tuple[Draw, View]]:
        viewed = [(draw, own or self._scene_view) for draw, own in self._draws]
        return [(d, view) for d, view in viewed if view] + [(d, CANVAS) for d in self.panels]
