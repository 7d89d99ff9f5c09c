"""The compressed-column form in which matrices are stored and handed to Eigen."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.dtypes import DataType, f32
from taichi_lite._base.errors import TaichiIndexError
from taichi_lite.linalg import _eigen

Indices = NDArray[np.int64]
Values = NDArray[np.float64]

# Assembly leaves two mirrored entries up to this many roundings apart.
_SYMMETRY_ROUNDINGS = 64


def epsilon(dtype: DataType) -> float:
    """The gap between 1 and the next f32 or f64."""
    return 2.0**-23 if dtype is f32 else 2.0**-52


class Compressed(NamedTuple):
    """Rows rise within a column. `starts` and `rows` never change, so matrices may share them."""

    height: int
    starts: Indices
    rows: Indices
    values: Values

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, len(self.starts) - 1

    def columns(self) -> Indices:
        return np.repeat(np.arange(self.shape[1]), np.diff(self.starts))

    def has_pattern_of(self, other: Compressed) -> bool:
        """For square matrices."""
        return np.array_equal(self.starts, other.starts) and np.array_equal(self.rows, other.rows)

    def row_scales(self) -> Values:
        """The largest magnitude in each row."""
        scales = np.zeros(self.height)
        np.maximum.at(scales, self.rows, np.abs(self.values))
        return scales

    def mirrored(self) -> Compressed:
        """The symmetric matrix that has this lower triangle."""
        rows, columns = self.rows, self.columns()
        lower, below = rows >= columns, rows > columns
        return from_triplets(
            self.shape,
            np.concatenate([rows[lower], columns[below]]),
            np.concatenate([columns[lower], rows[below]]),
            np.concatenate([self.values[lower], self.values[below]]),
        )

    def has_upper_triangle(self) -> bool:
        return bool(self.values[self.rows < self.columns()].any())

    def refuse_upper_triangle_alone(self, solver: str) -> None:
        if self.has_upper_triangle() and not self.values[self.rows > self.columns()].any():
            raise ValueError(
                f"{solver} needs a symmetric matrix or its lower triangle, but this one has only "
                'an upper triangle; pass its transpose(), or solve it as is with solver_type="LU"'
            )

    def contradicts_lower_triangle(self, dtype: DataType) -> bool:
        """Whether there is an upper triangle, and it is not the lower one's mirror image."""
        if not self.has_upper_triangle():
            return False
        negated = _eigen.transpose(self._replace(values=-self.values))
        difference = Compressed(*_eigen.add(self, negated))
        # Each row has its own scale, so that a penalty on one unknown hides nothing elsewhere.
        limits = _SYMMETRY_ROUNDINGS * epsilon(dtype) * self.row_scales()
        return bool((np.abs(difference.values) > limits[difference.rows]).any())


def out_of_range(row: Any, column: Any, shape: tuple[int, int]) -> str:
    return f"the index [{row}, {column}] is outside a sparse matrix of shape {shape}"


def from_triplets(
    shape: tuple[int, int], rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]
) -> Compressed:
    """Sums the values that have the same row and column."""
    outside = (rows < 0) | (rows >= shape[0]) | (columns < 0) | (columns >= shape[1])
    if outside.any():
        first = outside.argmax()
        raise TaichiIndexError(out_of_range(rows[first], columns[first], shape))
    return Compressed(
        *_eigen.from_triplets(
            *shape,
            np.ascontiguousarray(rows, np.int64),
            np.ascontiguousarray(columns, np.int64),
            np.ascontiguousarray(values, np.float64),
        )
    )
