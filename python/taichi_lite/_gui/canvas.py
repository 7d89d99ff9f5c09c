"""The drawing calls of `ti.GUI`. Points run from (0, 0) at the bottom left to (1, 1)."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import extras
from taichi_lite._gui import pictures, raster
from taichi_lite._gui.colours import heat_map
from taichi_lite._gui.pictures import as_array

WHITE = 0xFFFFFF


def _one_each(values: Any, count: int, dtype: Any, what: str) -> NDArray[Any]:
    array = as_array(values)
    if array.ndim and array.size != count:
        raise ValueError(f"{what} must be one number or {count} of them, not shape {array.shape}")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must be numbers, not {values!r}")
    return np.full(count, array.ravel(), dtype)


def _lattice(shape: tuple[int, ...], bound: float) -> NDArray[Any]:
    """Evenly spaced points that stay `bound` of a cell inside the edges."""
    axes = [np.linspace(bound / count, 1 - bound / count, count) for count in shape[:2]]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def _stretch(values: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    """Bilinear interpolation to another shape."""
    for count in shape:
        at = np.linspace(0, len(values) - 1, count)
        below, share = np.floor(at).astype(int), (at % 1)[:, None]
        values = ((1 - share) * values[below] + share * values[np.ceil(at).astype(int)]).T
    return values


@functools.lru_cache(maxsize=16)
def _font(size: float) -> Any:
    # Taichi's size is the height of a line, which is a little more than the font's own size.
    return extras.require("PIL.ImageFont", "drawing text").load_default(max(0.9 * size, 1))


@functools.lru_cache(maxsize=256)
def _text_mask(content: str, size: float) -> NDArray[np.uint8]:
    font = _font(size)
    images, drawing = (extras.require(f"PIL.{n}", "drawing text") for n in ("Image", "ImageDraw"))
    _, _, width, height = drawing.Draw(images.new("L", (1, 1))).textbbox((0, 0), content, font)
    mask = images.new("L", (math.ceil(width) + 1, math.ceil(height) + 1))
    drawing.Draw(mask).text((0, 0), content, 255, font)
    return np.array(mask)


class Canvas:
    """Radii and font sizes are in pixels, and colours are 0xRRGGBB."""

    def __init__(self, res: tuple[int, int], background_color: int) -> None:
        self.res = res
        self.background_color = background_color
        self._pixels = np.empty((*res, 4), np.float32)
        # Clearing waits for the first use, since `set_image` would overwrite it all.
        self._pending_fill: int | None = None
        # Text that could not be drawn matters only once somebody looks at the frame.
        self._missing_text: ImportError | None = None
        self.clear()

    @property
    def _surface(self) -> NDArray[np.float32]:
        if self._pending_fill is not None:
            raster.fill(self._pixels, self._pending_fill)
            self._pending_fill = None
        return self._pixels

    def _finished(self) -> NDArray[np.float32]:
        if self._missing_text is not None:
            raise self._missing_text
        return self._surface

    def _rows(self) -> NDArray[np.uint8]:
        rows = np.empty((self.res[1], self.res[0], 3), np.uint8)
        raster.to_rows(self._finished(), rows)
        return rows

    def _points(self, **named: Any) -> list[NDArray[np.float32]]:
        """Each argument in pixels, with shape (count, 2)."""
        arrays = []
        for name, points in named.items():
            array = as_array(points, np.float32)
            if array.size and array.shape[-1:] != (2,):
                raise ValueError(f"{name} must hold points of 2 coordinates, not {array.shape}")
            with np.errstate(over="ignore"):
                arrays.append(array.reshape(-1, 2) * np.array(self.res, np.float32))
        if len({len(array) for array in arrays}) > 1:
            counts = ", ".join(str(len(array)) for array in arrays)
            raise ValueError(f"{', '.join(named)} must hold as many points each, not {counts}")
        return arrays

    def clear(self, color: int | None = None) -> None:
        """Fills the canvas with a colour, by default the background."""
        self._pending_fill = int(self.background_color if color is None else color) & WHITE
        self._missing_text = None

    def set_image(self, img: Any) -> None:
        """Fills the canvas from a field or an array of its size, with 1 to 4 channels.

        Floats run from 0 to 1, and unsigned integers over their whole range.
        """
        array, white = pictures.channels_of(img)
        if array.shape[:2] != self.res:
            raise ValueError(f"the image has size {array.shape[:2]}, but the GUI has {self.res}")
        raster.copy_image(self._pixels, array, array.shape[2], 1 / white)
        self._pending_fill = self._missing_text = None

    @property
    def img(self) -> NDArray[np.float32]:
        """What `get_image` gives."""
        return self.get_image()

    def get_image(self) -> NDArray[np.float32]:
        """A copy of the canvas as RGBA, with shape (width, height, 4)."""
        return self._finished().copy()

    def circles(
        self,
        pos: Any,
        radius: Any = 1,
        color: Any = WHITE,
        palette: Any = None,
        palette_indices: Any = None,
    ) -> None:
        """Draws a disc at each row of `pos`, an array or a field of 2-D points.

        `radius` and `color` are one number, or one for each disc. With a `palette`, the colours are
        `palette[palette_indices]`.
        """
        (centres,) = self._points(pos=pos)
        count = len(centres)
        if palette is not None:
            if palette_indices is None:
                raise ValueError("a palette needs palette_indices")
            indices = _one_each(palette_indices, count, np.int64, "palette_indices")
            choices = as_array(palette)
            if count and not 0 <= indices.min() <= indices.max() < len(choices):
                raise ValueError(f"palette_indices must be from 0 to {len(choices) - 1}")
            color = choices[indices]
        radii = _one_each(radius, count, np.float32, "radius")
        raster.circles(self._surface, centres, radii, _one_each(color, count, np.uint32, "color"))

    def circle(self, pos: Any, color: int = WHITE, radius: float = 1) -> None:
        """Draws one disc. `pos` runs from 0 to 1 across the window, and `radius` is in pixels."""
        self.circles((pos[0], pos[1]), radius, color)

    def lines(self, begin: Any, end: Any, radius: Any = 1, color: Any = WHITE) -> None:
        """Draws a line from each row of `begin` to that of `end`. `radius` is in pixels."""
        begins, ends = self._points(begin=begin, end=end)
        radii = _one_each(radius, len(begins), np.float32, "radius")
        colours = _one_each(color, len(begins), np.uint32, "color")
        raster.lines(self._surface, begins, ends, radii, colours)

    def line(self, begin: Any, end: Any, radius: float = 1, color: int = WHITE) -> None:
        """Draws one line between two points, `radius` pixels to either side."""
        self.lines((begin[0], begin[1]), (end[0], end[1]), radius, color)

    def triangles(self, a: Any, b: Any, c: Any, color: Any = WHITE) -> None:
        """Fills a triangle for each row of `a`, `b` and `c`, in one colour or in one each."""
        corners = self._points(a=a, b=b, c=c)
        colours = _one_each(color, len(corners[0]), np.uint32, "color")
        raster.triangles(self._surface, *corners, colours)

    def triangle(self, a: Any, b: Any, c: Any, color: int = WHITE) -> None:
        """Fills the triangle with these three corners."""
        self.triangles((a[0], a[1]), (b[0], b[1]), (c[0], c[1]), color)

    def rect(self, topleft: Any, bottomright: Any, radius: float = 1, color: int = WHITE) -> None:
        """Draws the outline of a rectangle."""
        left, top, right, bottom = topleft[0], topleft[1], bottomright[0], bottomright[1]
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        self.lines(corners, corners[1:] + corners[:1], radius, color)

    def arrows(
        self,
        orig: Any,
        direction: Any,
        radius: Any = 1,
        color: Any = WHITE,
        *,
        tip_scale: float = 0.2,
        angle: float = 45,
    ) -> None:
        """Draws arrows whose barbs are `tip_scale` of their length, at `angle` degrees."""
        tails, shafts = (p / self.res for p in self._points(orig=orig, direction=direction))
        tips, across = tails + shafts, shafts[:, ::-1] * (-1, 1)
        back = tips - tip_scale * math.cos(math.radians(angle)) * shafts
        aside = tip_scale * math.sin(math.radians(angle)) * across
        for ends in (tails, back + aside, back - aside):
            self.lines(tips, ends, radius, color)

    def arrow(
        self, orig: Any, direction: Any, radius: float = 1, color: int = WHITE, **kwargs: float
    ) -> None:
        """Draws one arrow from `orig` to `orig + direction`. The keywords are those of `arrows`."""
        self.arrows((orig[0], orig[1]), (direction[0], direction[1]), radius, color, **kwargs)

    def point_field(self, radius: Any, color: Any = WHITE, bound: float = 0.5) -> None:
        """Draws a lattice of discs, with the shape of the 2-D array `radius`."""
        radii = self._planar(radius, (), "radius")
        self.circles(_lattice(radii.shape, bound), radii, color)

    def arrow_field(
        self, direction: Any, radius: Any = 1, color: Any = WHITE, bound: float = 0.5, **kwargs: Any
    ) -> None:
        """Draws a lattice of arrows, with the shape of the 2-D array of vectors `direction`."""
        directions = self._planar(direction, (2,), "direction")
        self.arrows(_lattice(directions.shape, bound), directions, radius, color, **kwargs)

    def vector_field(self, vector_field: Any, arrow_spacing: int = 5, color: Any = WHITE) -> None:
        """Draws every `arrow_spacing`th vector, scaled so that the longest spans the spacing."""
        vectors = self._planar(vector_field, (2,), "vector_field")[::arrow_spacing, ::arrow_spacing]
        lengths = np.hypot(vectors[:, :, 0], vectors[:, :, 1])
        longest = lengths.max(where=np.isfinite(lengths), initial=0) or 1
        self.arrow_field(vectors / (longest * max(vectors.shape[:2])), color=color)

    def contour(self, scalar_field: Any, normalize: bool = False) -> None:
        """Fills the canvas with a heat map of values in [0, 1], or of any range if `normalize`."""
        values = self._planar(scalar_field, (), "scalar_field")
        if normalize and (finite := values[np.isfinite(values)]).size:
            values = (values - finite.min()) / (np.ptp(finite) or 1)
        with np.errstate(invalid="ignore"):
            self.set_image(heat_map(_stretch(values, self.res)))

    @staticmethod
    def _planar(values: Any, element: tuple[int, ...], what: str) -> NDArray[Any]:
        array = as_array(values, np.float64)
        if array.ndim < 2 or array.shape[2:] != element or not array.size:
            elements = "2-vectors" if element else "numbers"
            raise ValueError(f"{what} must be a 2-D grid of {elements}, not shape {array.shape}")
        return array

    def text(self, content: str, pos: Any, font_size: float = 15, color: int = WHITE) -> None:
        """Draws text whose top left corner is at `pos`."""
        try:
            mask = _text_mask(str(content), float(font_size))
        except ImportError as error:
            self._missing_text = error
            return
        left, top = self._points(pos=(pos[0], pos[1]))[0][0]
        if abs(left) + abs(top) < 2**30:
            raster.stamp(self._surface, mask, round(left), round(top), int(color) & WHITE)
