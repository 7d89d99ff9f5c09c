"""Checks particles, meshes and grids, and describes each as a VTK dataset."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taichi_lite.tools._vtk_arrays import (
    Data,
    Source,
    Table,
    grid_table,
    list_table,
    read,
    read_all,
)

_SUFFIXES = {"ImageData": ".vti", "RectilinearGrid": ".vtr", "UnstructuredGrid": ".vtu"}


class Dataset(NamedTuple):
    """The contents of one file, under the names that VTK's XML format gives them."""

    kind: str
    attributes: dict[str, object]
    piece_attributes: dict[str, object]
    sections: dict[str, dict[str, Table]]

    @property
    def suffix(self) -> str:
        return _SUFFIXES[self.kind]


class _CellType(NamedTuple):
    code: int  # from vtkCellType.h
    corners: int


_VERTEX = _CellType(1, 1)
_CELL_TYPES = {
    "lines": _CellType(3, 2),
    "triangles": _CellType(5, 3),
    "quads": _CellType(9, 4),
    "tetrahedra": _CellType(10, 4),
    "hexahedra": _CellType(12, 8),
}


def _list_tables(data: Data, shape: tuple[int, ...], owner: str) -> dict[str, Table]:
    sources = read_all(data, f"{owner}_data")
    return {name: list_table(source, shape, f"{owner}s") for name, source in sources.items()}


def _points(positions: object) -> tuple[Table, tuple[int, ...]]:
    """Three floats for each point, and the shape in which the points were given."""
    values = read(positions, "positions").values
    if values.shape == (0,):
        values = values.reshape(0, 3)
    if values.ndim < 2 or values.shape[-1] not in (2, 3):
        raise ValueError(
            f"positions must hold vectors of 2 or 3 numbers, as in the shape (n, 3), "
            f"but has shape {values.shape}"
        )
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    shape = values.shape[:-1]
    return list_table(Source("positions", values, None), shape, "points"), shape


def _corner_indices(given: object, name: str, point_count: int) -> NDArray[Any]:
    """The indices, with the corners of each cell along the last axis."""
    indices, corners = read(given, name).values, _CELL_TYPES[name].corners
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {indices.dtype}")
    if indices.ndim == 1 and indices.size % corners == 0:
        indices = indices.reshape(-1, corners)
    if indices.shape[-1:] != (corners,):
        raise ValueError(
            f"{name} needs {corners} indices for each cell, flat or along its last axis, "
            f"but has shape {indices.shape}"
        )
    if indices.size and not 0 <= indices.min() <= indices.max() < point_count:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(f"{name} holds the index {wrong}, but there are {point_count} points")
    return indices


def _unstructured(
    points: Table,
    cells: Mapping[_CellType, NDArray[Any]],
    point_data: dict[str, Table],
    cell_data: dict[str, Table],
) -> Dataset:
    largest = max(len(points), sum(indices.size for indices in cells.values()))
    index_type = np.int32 if largest < 2**31 else np.int64
    counts = [indices.size // cell_type.corners for cell_type, indices in cells.items()]
    topology = {
        "connectivity": np.concatenate(
            [each.astype(index_type).ravel() for each in cells.values()]
        ),
        "offsets": np.repeat([each.corners for each in cells], counts).cumsum(dtype=index_type),
        "types": np.repeat(np.array([each.code for each in cells], np.uint8), counts),
    }
    sections = {
        "PointData": point_data,
        "CellData": cell_data,
        "Points": {"Points": points},
        "Cells": {name: column[:, None] for name, column in topology.items()},
    }
    sizes: dict[str, object] = {"NumberOfPoints": len(points), "NumberOfCells": sum(counts)}
    return Dataset("UnstructuredGrid", {}, sizes, sections)


def particles(positions: object, point_data: Data, where: object) -> Dataset:
    points, shape = _points(positions)
    tables = _list_tables(point_data, shape, "point")
    if where is not None:
        flags = list_table(read(where, "where"), shape, "points")
        if flags.shape[1] != 1:
            raise ValueError("where must hold one scalar for each point")
        is_kept = flags[:, 0] != 0
        points, tables = points[is_kept], {name: rows[is_kept] for name, rows in tables.items()}
    # ParaView's default representation draws cells, so a point that is in none would not show.
    return _unstructured(points, {_VERTEX: np.arange(len(points))}, tables, {})


def mesh(
    positions: object, indices: Mapping[str, object], point_data: Data, cell_data: Data
) -> Dataset:
    points, point_shape = _points(positions)
    cells = {
        _CELL_TYPES[name]: _corner_indices(given, name, len(points))
        for name, given in indices.items()
        if given is not None
    }
    if not cells:
        raise TypeError(f"a mesh needs at least one of {', '.join(_CELL_TYPES)}")
    shapes = [each.shape[:-1] for each in cells.values()]
    cell_shape = shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),)
    point_tables = _list_tables(point_data, point_shape, "point")
    return _unstructured(points, cells, point_tables, _list_tables(cell_data, cell_shape, "cell"))


def _dimensions(sources: list[Source], placement: list[Source]) -> int:
    """How many axes a grid has, going by its origin and spacing, its fields, or else its arrays."""
    stated = [len(each.values) for each in placement if each.values.ndim == 1]
    stated += [each.rank for each in sources if each.rank is not None]
    if stated:
        return stated[0]
    fewest = min(each.values.ndim for each in sources)
    if fewest >= 3 and all(each.values.shape[2] in (2, 3) for each in sources):
        raise ValueError(
            f"{sources[0].what}, of shape {sources[0].values.shape}, fits both a 2-D and a 3-D "
            "grid; pass origin=(0, 0) or origin=(0, 0, 0)"
        )
    return min(fewest, 3)


def _for_each_axis(source: Source, dimensions: int) -> list[float]:
    if source.values.shape not in ((), (dimensions,)) or not np.isfinite(source.values).all():
        raise ValueError(
            f"{source.what} must be one finite number or {dimensions}, not {source.values.tolist()}"
        )
    return [float(number) for number in np.broadcast_to(source.values, dimensions)]


def _extent(cell_shape: tuple[int, ...]) -> str:
    return " ".join(f"0 {size}" for size in (*cell_shape, 0)[:3])


def image(point_data: Data, cell_data: Data, origin: object, spacing: object) -> Dataset:
    on_points, on_cells = read_all(point_data, "point_data"), read_all(cell_data, "cell_data")
    sources = [*on_points.values(), *on_cells.values()]
    if not sources:
        raise ValueError("a grid takes its shape from point_data or cell_data, and both are empty")
    placement = [read(origin, "origin"), read(spacing, "spacing")]
    dimensions = _dimensions(sources, placement)
    if dimensions not in (2, 3):
        raise ValueError(f"a grid has 2 or 3 axes, not {dimensions}")
    corner, steps = (_for_each_axis(each, dimensions) for each in placement)
    if min(steps) <= 0:
        raise ValueError(f"spacing must be positive, not {min(steps)}")

    first = sources[0]
    shape = first.values.shape[:dimensions]
    if len(shape) < dimensions or first.rank not in (None, dimensions) or 0 in shape:
        found = first.values.shape[: first.rank]
        raise ValueError(f"{first.what} has shape {found}, which is not a {dimensions}-D grid")
    cell_shape = tuple(size - 1 for size in shape) if on_points else shape
    point_shape = tuple(size + 1 for size in cell_shape)
    if on_cells and 0 in cell_shape:
        raise ValueError(f"points of shape {point_shape} have no cells between them")
    sections = {
        "PointData": {name: grid_table(s, point_shape, "points") for name, s in on_points.items()},
        "CellData": {name: grid_table(s, cell_shape, "cells") for name, s in on_cells.items()},
    }
    attributes: dict[str, object] = {
        "WholeExtent": _extent(cell_shape),
        "Origin": " ".join(map(repr, [*corner, 0.0][:3])),
        "Spacing": " ".join(map(repr, [*steps, min(steps)][:3])),
    }
    return Dataset("ImageData", attributes, {"Extent": _extent(cell_shape)}, sections)


def unit_cubes(scalar_field: object, name: str) -> Dataset:
    """A cube for each element, in one layer if the field is 2-D."""
    values = read(scalar_field, "scalar_field").values
    if values.ndim not in (2, 3) or not values.size:
        raise ValueError(
            f"The input field must be a 2D or 3D scalar field. It has shape {values.shape}."
        )
    values = np.atleast_3d(values)
    sections = {
        "CellData": {name: grid_table(Source(name, values, None), values.shape, "cells")},
        "Coordinates": {
            f"{axis}_coordinates": np.arange(size + 1)[:, None]
            for axis, size in zip("xyz", values.shape, strict=True)
        },
    }
    extent = _extent(values.shape)
    return Dataset("RectilinearGrid", {"WholeExtent": extent}, {"Extent": extent}, sections)
