"""Checks what the drawing calls are given, and copies it into the form that a GPU reads.

A frame is rendered after its calls have returned, and by then the program may have changed its
arrays. So nothing here gives back memory that the program can still write.
"""

from __future__ import annotations

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui.pictures import as_array
from taichi_lite._storage.grid import Grid

Floats: TypeAlias = NDArray[np.float32]


def numbers(given: Any, name: str) -> NDArray[Any]:
    try:
        array = as_array(given)
    except ValueError as error:  # rows of different lengths
        raise ValueError(f"{name} is not a regular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be numbers in a field, an ndarray or a NumPy array, "
            f"not {type(given).__name__}" + (f" of {array.dtype}" if array.ndim else "")
        )
    return array


def _own_floats(array: NDArray[Any], given: Any) -> Floats:
    is_own = isinstance(given, Grid)  # `to_numpy` has made a copy
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C", copy=not is_own)


def number(given: Any, name: str) -> float:
    array = numbers(given, name)
    if array.size != 1 or not math.isfinite(array.item()):
        found = repr(given) if array.size == 1 else f"an array of shape {array.shape}"
        raise ValueError(f"{name} must be one finite number, not {found}")
    return float(array.item())


def triple(given: Any, name: str) -> NDArray[np.float64]:
    """Taichi also takes a fourth number, and ignores it."""
    array = numbers(given, name)
    if array.size not in (3, 4):
        raise ValueError(f"{name} must be 3 numbers, not {given!r}")
    return array.astype(np.float64).ravel()[:3]


def colour(given: Any) -> Floats:
    """Red, green and blue. As in Taichi, only a colour for each vertex has an alpha."""
    array = numbers(given, "color")
    if array.size not in (3, 4):
        advice = "ti.hex_to_rgb converts 0xRRGGBB" if array.size == 1 else "see per_vertex_color"
        raise ValueError(
            f"color must be red, green and blue from 0 to 1, but has shape {array.shape}; {advice}"
        )
    return array.astype(np.float32).ravel()[:3]


def _rows(array: NDArray[Any], name: str, widths: tuple[int, ...]) -> NDArray[Any]:
    """All axes but the last are joined, so a grid of vectors is a list of them."""
    if array.shape == (0,):
        return array.reshape(0, widths[0])
    if array.ndim > 2 and array.shape[-1] == 1:  # matrices of one column
        array = array[..., 0]
    if not array.ndim or array.shape[-1] not in widths:
        choices = " or ".join(map(str, widths))
        raise ValueError(
            f"{name} must hold vectors of {choices} numbers, as an array of shape "
            f"(n, {widths[0]}) does, but has shape {array.shape}"
        )
    return array.reshape(-1, array.shape[-1])


def points(given: Any, name: str, dimensions: int) -> Floats:
    """Points of 2 or 3 coordinates. A scene takes a missing z for 0, and a canvas ignores z."""
    rows = _own_floats(_rows(numbers(given, name), name, (dimensions, 5 - dimensions)), given)
    if rows.shape[1] < dimensions:
        return np.pad(rows, ((0, 0), (0, 1)))
    return np.ascontiguousarray(rows[:, :dimensions])


def colours(color: Any, per_vertex_color: Any, count: int) -> Floats:
    """One colour for all, with one axis, or a row for each vertex. Bytes run from 0 to 255."""
    if per_vertex_color is None:
        return colour(color)
    name = "per_vertex_color"
    rows = _rows(numbers(per_vertex_color, name), name, (3, 4))[:count]
    floats = _own_floats(rows, per_vertex_color)
    return floats / np.float32(255) if rows.dtype == np.uint8 else floats


def normals(given: Any, count: int) -> Floats:
    rows = _rows(numbers(given, "normals"), "normals", (3,))
    return _own_floats(rows[:count], given)


def radii(radius: Any, per_vertex_radius: Any, count: int) -> Floats:
    """One radius for all, with one axis, or a row for each vertex."""
    if per_vertex_radius is None:
        if numbers(radius, "radius").size > 1:
            raise ValueError("radius must be one number; per_vertex_radius takes one for each")
        return np.array([number(radius, "radius")], np.float32)
    name = "per_vertex_radius"
    array = numbers(per_vertex_radius, name)
    if array.ndim > 1 and array.shape[0] == count and array.size > count:
        raise ValueError(f"{name} must hold one number for each vertex, not shape {array.shape}")
    return _own_floats(array.reshape(-1, 1)[:count], per_vertex_radius)


def transforms(given: Any) -> Floats:
    array = numbers(given, "transforms")
    if array.shape[-2:] != (4, 4):
        raise ValueError(f"transforms must hold 4 x 4 matrices, but has shape {array.shape}")
    return _own_floats(array.reshape(-1, 4, 4), given)


def whole_number(given: Any, name: str) -> int:
    """A count or an offset. Taichi's users also pass the float that `n / 2` gives."""
    try:
        whole = operator.index(given)
    except TypeError:
        whole = int(number(given, name))
    if whole < 0:
        raise ValueError(f"{name} must not be negative, but is {given}")
    return whole


def part(length: int, what: str, offset: Any, count: Any) -> slice:
    """The entries that `{what}_offset` and `{what}_count` choose. A count stops at the end."""
    first = whole_number(offset, f"{what}_offset")
    if first > length:
        raise IndexError(f"{what}_offset is {first}, but there are only {length} entries")
    end = length if count is None else first + whole_number(count, f"{what}_count")
    return slice(first, min(end, length))


def vertex_numbers(
    indices: NDArray[Any], drawn: slice, vertex_offset: int, vertex_count: int
) -> NDArray[np.uint32]:
    """The vertex that each drawn index names, once the offset is added."""
    chosen = indices[drawn]
    if not len(chosen):
        return np.empty(0, np.uint32)
    if chosen.dtype.kind == "f" and (chosen != np.floor(chosen)).any():
        raise ValueError("indices must be whole numbers")
    low, high = chosen.min().item() + vertex_offset, chosen.max().item() + vertex_offset
    if low < 0 or high >= vertex_count:
        at = drawn.start + int(chosen.argmin() if low < 0 else chosen.argmax())
        added = f" and vertex_offset is {vertex_offset}" if vertex_offset else ""
        raise IndexError(
            f"indices[{at}] is {indices[at]}{added}, but the {vertex_count} vertices are "
            "numbered from 0; correct it, or leave it out with index_count"
        )
    # A negative index wraps around, and the offset brings it back.
    named: NDArray[np.uint32] = (
        chosen.astype(np.int64) if chosen.dtype.kind == "f" else chosen
    ).astype(np.uint32)
    if vertex_offset:
        named += np.uint32(vertex_offset)
    return named
