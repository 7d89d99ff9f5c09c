"""Turns fields, arrays and tensors into the tables of numbers that a VTK file holds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.host_arrays import refuse_masked
from taichi_lite._interop import pytorch
from taichi_lite._storage.grid import Grid, unrecorded
from taichi_lite._storage.struct_field import StructField

# What a user attaches to points or cells: values by name, or the members of a struct field.
Data: TypeAlias = Mapping[str, Any] | StructField | None

# A row for each point or cell, and a column for each component.
Table: TypeAlias = NDArray[Any]


class Source(NamedTuple):
    """One of the user's arrays, on the host."""

    what: str  # how an error refers to it
    values: NDArray[Any]
    # How many of the first axes run over elements. Only a field or an ndarray can say.
    rank: int | None


def _on_host(given: Any) -> NDArray[Any]:
    if pytorch.is_tensor(given):
        return pytorch.to_array(given)
    return np.asarray(given.to_numpy() if isinstance(given, Grid) else given)


def read(given: object, what: str) -> Source:
    if isinstance(given, StructField):
        raise TypeError(f"{what} is a struct field; pass one of its members")
    refuse_masked(given, what)
    try:
        # A file is no part of a loss, so a tape need not follow these values.
        values = unrecorded(_on_host, given)
    except ValueError as error:
        raise ValueError(f"{what} is not an array: {error}") from None
    if values.dtype.kind not in "biuf":
        found = type(given).__name__ if values.ndim == 0 else values.dtype
        raise TypeError(f"{what} must hold real numbers, not {found}")
    return Source(what, values, len(given.shape) if isinstance(given, Grid) else None)


def _leaves(data: Mapping[str, Any] | StructField, prefix: str) -> Iterator[tuple[str, object]]:
    if isinstance(data, StructField):
        data = data.field_dict
    for name, given in data.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of an array must be a string, not {name!r}")
        if isinstance(given, (Mapping, StructField)):
            yield from _leaves(given, f"{prefix}{name}.")
        else:
            yield prefix + name, given


def read_all(data: Data, parameter: str) -> dict[str, Source]:
    """The member `mass` of a struct that is given as "body" has the name "body.mass"."""
    if data is None:
        return {}
    if not isinstance(data, (Mapping, StructField)):
        raise TypeError(
            f"{parameter} must be a dict of arrays by name, or a struct field, "
            f"not {type(data).__name__}"
        )
    sources: dict[str, Source] = {}
    for name, given in _leaves(data, ""):
        if name in sources:
            raise ValueError(f"{parameter} has two arrays named {name!r}")
        sources[name] = read(given, f"{parameter}[{name!r}]")
    return sources


def _file_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """VTK has no booleans, and its floats have 32 or 64 bits."""
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype.newbyteorder("=")


def _table(values: NDArray[Any], rank: int, what: str) -> Table:
    """Rows run in C order over the first `rank` axes."""
    count = math.prod(values.shape[:rank])
    element = tuple(size for size in values.shape[rank:] if size != 1)
    if len(element) > 2 or 0 in element:
        raise ValueError(
            f"{what} has elements of shape {values.shape[rank:]}, "
            "which are not scalars, vectors or matrices"
        )
    rows = np.ascontiguousarray(values, _file_type(values.dtype)).reshape(count, *element)
    if element in ((2,), (2, 2)):
        # ParaView's glyphs, stream lines and tensor filters take only three dimensions.
        rows = np.pad(rows, [(0, 0)] + [(0, 1)] * len(element))
    return rows.reshape(count, math.prod(rows.shape[1:]))


def _runs_over(source: Source, shape: tuple[int, ...]) -> bool:
    # A field of three vectors is not a value for each of 3 x 3 points.
    holds_vectors = source.rank is not None and source.rank < source.values.ndim
    rank_fits = not holds_vectors or source.rank == len(shape)
    return rank_fits and source.values.shape[: len(shape)] == shape


def _misfit(source: Source, shape: tuple[int, ...], owners: str) -> ValueError:
    found = source.values.shape[: source.rank]
    return ValueError(f"{source.what} has shape {found}, but the {owners} have shape {shape}")


def list_table(source: Source, shape: tuple[int, ...], owners: str) -> Table:
    """For points or cells that were given with this shape. Their values may also be flat."""
    for accepted in (shape, (math.prod(shape),)):
        if _runs_over(source, accepted):
            return _table(source.values, len(accepted), source.what)
    raise _misfit(source, shape, owners)


def grid_table(source: Source, shape: tuple[int, ...], owners: str) -> Table:
    """For the points or cells of a grid, which VTK numbers with x varying fastest."""
    rank = len(shape)
    if source.rank not in (None, rank) or not _runs_over(source, shape):
        raise _misfit(source, shape, owners)
    axes = (*reversed(range(rank)), *range(rank, source.values.ndim))
    return _table(source.values.transpose(axes), rank, source.what)
