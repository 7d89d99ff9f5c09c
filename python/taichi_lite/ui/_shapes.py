"""Turns checked arrays into the draw of each kind of shape."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui import pictures
from taichi_lite._texture import Texture
from taichi_lite.ui import _arguments, _conversions
from taichi_lite.ui._arguments import Floats
from taichi_lite.ui._draws import Draw


@dataclasses.dataclass(frozen=True)
class Selection:
    """The arguments that say which vertices form lines or triangles."""

    indices: Any = None
    vertex_offset: Any = 0
    vertex_count: Any = None
    index_offset: Any = 0
    index_count: Any = None


def _whole_shapes(part: slice, corners: int) -> slice:
    return slice(part.start, part.stop - (part.stop - part.start) % corners)


def _corners(
    selection: Selection, count: int, corners: int
) -> tuple[NDArray[np.uint32], NDArray[Any]]:
    """The vertex at each corner that is drawn, and at each corner that counts for normals."""
    if selection.indices is None:
        part = _arguments.part(count, "vertex", selection.vertex_offset, selection.vertex_count)
        part = _whole_shapes(part, corners)
        drawn = np.arange(part.start, part.stop, dtype=np.uint32)
        return drawn, drawn
    indices = _arguments.numbers(selection.indices, "indices").ravel()
    part = _arguments.part(len(indices), "index", selection.index_offset, selection.index_count)
    offset = _arguments.whole_number(selection.vertex_offset, "vertex_offset")
    drawn = _arguments.vertex_numbers(indices, _whole_shapes(part, corners), offset, count)
    if len(drawn) == len(indices):
        return drawn, drawn
    with np.errstate(invalid="ignore"):  # what is not drawn may hold anything
        return drawn, indices.astype(np.int64) + offset


def _check_lengths(count: int, drawn: slice | NDArray[Any], **arrays: Floats) -> None:
    """An array may be shorter than the `count` vertices, if it covers those that are drawn."""
    for name, values in arrays.items():
        if values.ndim > 1 and len(values) < count:
            numbers = np.arange(count)[drawn]
            if numbers.size and numbers.max() >= len(values):
                raise ValueError(
                    f"{name} has {len(values)} entries, but there are {count} vertices"
                )


def _of_each(values: Floats, chosen: slice | NDArray[Any]) -> Floats:
    """The chosen rows, or the value that all share."""
    if values.ndim == 1:
        return values
    return values[chosen] if isinstance(chosen, slice) else values.take(chosen, axis=0)


def _is_translucent(colours: Floats) -> bool:
    return colours.shape[-1] == 4 and bool((colours[..., 3] < 1).any())


def discs(centres: Floats, radii: Floats, colours: Floats) -> Draw:
    _check_lengths(len(centres), slice(None), per_vertex_radius=radii, per_vertex_color=colours)
    return Draw("discs", 3, len(centres), per_instance=(centres, radii, colours))


def spheres(centres: Floats, radii: Floats, colours: Floats, part: slice) -> Draw:
    _check_lengths(len(centres), part, per_vertex_radius=radii, per_vertex_color=colours)
    centres, radii, colours = (_of_each(values, part) for values in (centres, radii, colours))
    return Draw(
        "spheres",
        3,
        len(centres),
        per_instance=(centres, radii, colours),
        is_lit=True,
        is_translucent=_is_translucent(colours),
    )


def lines(vertices: Floats, colours: Floats, width: Any, selection: Selection) -> Draw:
    """The width is in pixels in a scene, and a share of the height on a canvas."""
    ends = _corners(selection, len(vertices), 2)[0].reshape(-1, 2)
    _check_lengths(len(vertices), ends, per_vertex_color=colours)
    widths = np.array([_arguments.number(width, "width")], np.float32)
    two_colours = (colours, colours) if colours.ndim == 1 else (_of_each(colours, ends),)
    return Draw(
        "lines",
        4,
        len(ends),
        per_instance=(_of_each(vertices, ends), widths, *two_colours),
        topology="triangle-strip",
        switches=(("WIDTH_IN_PIXELS", vertices.shape[1] == 3),),
    )


def triangles(vertices: Floats, colours: Floats, indices: Any) -> Draw:
    drawn, _ = _corners(Selection(indices), len(vertices), 3)
    _check_lengths(len(vertices), drawn, per_vertex_color=colours)
    return Draw("triangles", len(drawn), per_vertex=(vertices, colours), indices=drawn)


def mesh(
    vertices: Floats,
    normals: Floats | None,
    colours: Floats,
    selection: Selection,
    transforms: Floats | None,
    *,
    two_sided: bool,
    wireframe: bool,
    relight: bool,
) -> Draw:
    drawn, described = _corners(selection, len(vertices), 3)
    if normals is None:
        # Those of the whole mesh, so that a part is shaded as it would be within the whole.
        normals = np.zeros((len(vertices), 4), np.float32)
        _conversions.add_face_normals(normals, vertices, described)
    _check_lengths(len(vertices), drawn, normals=normals, per_vertex_color=colours)
    if wireframe:
        drawn = drawn.reshape(-1, 3).take([0, 1, 1, 2, 2, 0], axis=1).ravel()
    placements = tuple(np.identity(4, np.float32)) if transforms is None else (transforms,)
    return Draw(
        "mesh",
        len(drawn),
        1 if transforms is None else len(transforms),
        per_vertex=(vertices, normals, colours),
        per_instance=placements,
        indices=drawn,
        topology="line-list" if wireframe else "triangle-list",
        is_lit=True,
        is_translucent=_is_translucent(colours),
        switches=(
            ("TWO_SIDED", two_sided),
            ("TRANSFORMED", transforms is not None),
            ("RELIGHT", relight),
        ),
    )


def _colours_of(texture: Texture) -> NDArray[np.float32]:
    """One channel is red, as a kernel reads it, and not grey."""
    if texture.num_dims != 2:
        raise ValueError(f"an image has 2 dimensions, unlike {texture!r}")
    values = texture.to_numpy()
    return np.pad(values, ((0, 0), (0, 0), (0, 1))) if values.shape[2] == 1 else values


def image(picture: Any) -> Draw:
    array, white = pictures.channels_of(
        _colours_of(picture) if isinstance(picture, Texture) else picture
    )
    if not array.size:
        raise ValueError(f"an image of shape {array.shape} has no pixels")
    # The texture's rows are the picture's columns, which spares transposing it.
    texture = np.empty((*array.shape[:2], 4), np.uint8)
    _conversions.pack_pixels(texture.view(np.uint32)[:, :, 0], array, white)
    return Draw("image", 3, texture=texture)
