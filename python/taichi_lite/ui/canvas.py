"""2-D drawing, from (0, 0) at the bottom left of a window to (1, 1)."""

from __future__ import annotations

from typing import Any

import numpy as np

from taichi_lite._base import extras
from taichi_lite.ui import _arguments, _shapes
from taichi_lite.ui._draws import CANVAS, Frame
from taichi_lite.ui._renderer import check_size
from taichi_lite.ui.scene import Scene

_GREY = (0.5, 0.5, 0.5)
# Each barb of an arrow is a fifth as long as its shaft, and stands at 30 degrees to it.
_BARB = 0.2 * np.exp(5j * np.pi / 6)


class Canvas:
    """The surface of a window, which draws images, 2-D shapes and a 3-D scene.

    `Window.get_canvas` gives one. Each call covers what was drawn before it in the frame.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def set_background_color(self, color: Any) -> None:
        """Sets the colour that this frame and the later ones start from."""
        background = tuple(np.nan_to_num(_arguments.colour(color)).tolist())
        self._frame.prepare_change()
        self._frame.background = background

    def set_image(self, img: Any) -> None:
        """Stretches an image over the canvas: indexed [x, y], and grey, RG, RGB or RGBA.

        Floats run from 0 to 1, and unsigned integers over their whole range. It may also be a 2-D
        `ti.Texture`.
        """
        draw = _shapes.image(img)
        assert draw.texture is not None
        check_size(draw.texture.shape[:2], "an image")
        self._frame.add(draw, CANVAS)

    def contour(
        self, scalar_field: Any, cmap_name: str = "plasma", normalize: bool = False
    ) -> None:
        """Colours a 2-D grid by one of Matplotlib's maps, from 0 to 1 or over its whole range."""
        values = _arguments.numbers(scalar_field, "scalar_field").astype(np.float64)
        if values.ndim != 2:
            raise ValueError(
                f"scalar_field must be a 2-D grid of numbers, not shape {values.shape}"
            )
        colour_map = extras.require("matplotlib", "contour()").colormaps.get_cmap(cmap_name)
        if normalize and (finite := values[np.isfinite(values)]).size:
            values = (values - finite.min()) / (np.ptp(finite) or 1)
        self.set_image(colour_map(values, bytes=True)[:, :, :3])

    def circles(
        self,
        centers: Any,
        radius: float,
        color: Any = _GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
    ) -> None:
        """Draws discs. A radius is a share of the window's height."""
        centres = _arguments.points(centers, "centers", 2)
        radii = _arguments.radii(radius, per_vertex_radius, len(centres))
        colours = _arguments.colours(color, per_vertex_color, len(centres))
        self._frame.add(_shapes.discs(centres, radii, colours), CANVAS)

    def lines(
        self,
        vertices: Any,
        width: float,
        indices: Any = None,
        color: Any = _GREY,
        per_vertex_color: Any = None,
    ) -> None:
        """Draws a line for each two vertices or indices. The width is a share of the height."""
        points = _arguments.points(vertices, "vertices", 2)
        colours = _arguments.colours(color, per_vertex_color, len(points))
        self._frame.add(_shapes.lines(points, colours, width, _shapes.Selection(indices)), CANVAS)

    def triangles(
        self, vertices: Any, color: Any = _GREY, indices: Any = None, per_vertex_color: Any = None
    ) -> None:
        """Draws a triangle for each three vertices or indices."""
        points = _arguments.points(vertices, "vertices", 2)
        colours = _arguments.colours(color, per_vertex_color, len(points))
        self._frame.add(_shapes.triangles(points, colours, indices), CANVAS)

    def vector_field(
        self,
        vector_field: Any,
        arrow_spacing: int = 5,
        scale: float = 0.1,
        width: float = 0.002,
        color: Any = (0, 0, 0),
    ) -> None:
        """Draws every so many vectors of a 2-D grid as arrows. The longest has length `scale`."""
        grid = _arguments.numbers(vector_field, "vector_field").astype(np.float64)
        if grid.ndim != 3 or grid.shape[2] not in (2, 3) or not grid.size:
            raise ValueError(
                f"vector_field must be a 2-D grid of 2-D vectors, not shape {grid.shape}"
            )
        spacing = _arguments.whole_number(arrow_spacing, "arrow_spacing")
        if not spacing:
            raise ValueError("arrow_spacing must be at least 1")
        # As complex numbers, vectors turn by a multiplication.
        vectors = np.where(np.isfinite(grid).all(axis=2, keepdims=True), grid[:, :, :2], 0) @ (
            1,
            1j,
        )
        vectors *= _arguments.number(scale, "scale") / (np.abs(vectors).max() or 1)
        columns, rows = (
            np.union1d(np.arange(n // spacing) * spacing, [n - 1]) for n in vectors.shape
        )
        x, y = (np.linspace(0, 1, n) for n in vectors.shape)
        tails, shafts = x[columns, None] + 1j * y[rows], vectors[np.ix_(columns, rows)]
        tips = tails + shafts
        barbs = tips + shafts * _BARB, tips + shafts * _BARB.conjugate()
        ends = np.stack([tails, tips, tips, barbs[0], tips, barbs[1]], axis=-1)
        self.lines(np.stack([ends.real, ends.imag], axis=-1), width, color=color)

    def scene(self, scene: Scene) -> None:
        """Draws the scene's shapes with its camera and lights, and empties it."""
        if not isinstance(scene, Scene):
            raise TypeError(f"scene() needs a ti.ui.Scene, not {type(scene).__name__}")
        scene._draw_on(self._frame)
