"""The buffers of a nest: what they hold, and how they are stored."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import taichi_lite as ti

from ..memory import guarded_copy
from ..reference import DTYPES

FIELDS = ["field", "column_major", "blocked", "offset", "separate_components"]


def evaluate(formula, sizes):
    return eval(formula, {}, sizes)


def numbers(exact=True, special=0.0):
    """Small whole numbers, whose sums are exact in any order, or else fractions. A share of the
    floats are special values."""

    def fill(rng, shape, dtype, _):
        values = rng.integers(0 if dtype.kind == "u" else -4, 5, shape)
        if dtype.kind != "f":
            return values
        choices = rng.choice([np.nan, np.inf, -np.inf, -0.0, 0.0], rng.integers(1, 4))
        values = values if exact else values * rng.random(shape)
        return np.where(rng.random(shape) < special, rng.choice(choices, shape), values)

    return fill


def extremes(rng, shape, dtype, _):
    """Integers of every magnitude, and runs of the type's limits."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = rng.integers(low, high, shape, dtype, endpoint=True)
    if rng.random() < 0.5:
        values >>= rng.integers(0, 8 * dtype.itemsize, shape, dtype)
    limits = np.array([high, low, high - 1, low + 1, 0, 1, -1 if low else 2], dtype)
    limits = rng.choice(limits[: rng.choice([1, 2, 7, 7])], shape)
    return np.where(rng.random(shape) < rng.choice([0, 0.1, 0.5, 0.95]), limits, values)


def rare_ones(rng, shape, _dtype, _sizes):
    return rng.random(shape) < rng.choice([0.002, 0.02, 0.1])


def ended_by_one(rng, shape, dtype, sizes):
    values = rare_ones(rng, shape, dtype, sizes)
    values[..., -1] = True
    return values


def magnitudes(rng, shape, dtype, _):
    """Positive floats, of which a few are 0, infinite, NaN or of any size."""
    limits = np.finfo(dtype)
    unusual = 2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, shape)
    unusual = np.where(rng.random(shape) < 0.2, rng.choice([0, np.inf, np.nan], shape), unusual)
    is_unusual = rng.random(shape) < rng.choice([0, 0.001, 0.02, 0.3])
    return np.where(is_unusual, unusual, rng.uniform(0.01, 30, shape))


def below(bound):
    """Indices that are scattered, sorted, mostly consecutive or mostly equal."""

    def fill(rng, shape, dtype, sizes):
        end = min(max(evaluate(bound, sizes), 1), np.iinfo(dtype).max)
        values = rng.integers(0, end, shape)
        count = np.arange(values.size).reshape(shape)
        pattern = [values, np.sort(values), count % end, np.full(shape, end - 1)][rng.integers(4)]
        return np.where(rng.random(shape) < rng.choice([0, 0.05, 1]), values, pattern)

    return fill


def row_starts(longest):
    """The bounds of the rows of a CSR matrix."""

    def fill(rng, shape, dtype, sizes):
        return np.cumsum(below(f"{longest} + 1")(rng, shape, dtype, sizes))

    return fill


def constant(value):
    return lambda rng, shape, dtype, sizes: np.full(shape, evaluate(str(value), sizes))


@dataclass
class Array:
    name: str
    dtype: str
    shape: tuple[str, ...]  # formulas of the nest's sizes
    components: int  # or 0 for scalars
    fill: Callable
    storage: str
    offset: tuple[int, ...]
    block: tuple[int, ...]
    within_block: str  # "rows", "columns" or smaller "blocks"
    is_unordered: bool = False  # along its last axis
    is_rounded: bool = False  # it holds sums of positive terms that fast math may round otherwise
    view_of: tuple["Array", int] | None = None  # without that many of its first columns

    @property
    def is_field(self):
        return self.storage in FIELDS

    def __getitem__(self, index):
        index = index if isinstance(index, tuple | list) else [index]
        pairs = zip(index, self.offset, strict=True)
        return f"{self.name}[{', '.join(f'{k} + {by}' if by else str(k) for k, by in pairs)}]"

    def annotation(self):
        dtype = f"ti.{self.dtype}"
        element = f"ti.types.vector({self.components}, {dtype})" if self.components else dtype
        return f"{self.name}: ti.types.ndarray({element}, {len(self.shape)})"

    def extents(self, sizes):
        pairs = zip(self.shape, self.block, strict=True)
        return tuple(-(-evaluate(extent, sizes) // block) * block for extent, block in pairs)

    def contents(self, rng, sizes):
        shape = self.extents(sizes) + (self.components,) * bool(self.components)
        dtype = np.dtype(DTYPES[self.dtype])
        return self.fill(rng, shape, dtype, sizes).astype(dtype)

    def view(self, arrays):
        base, columns = self.view_of
        return arrays[base.name][(slice(None),) * (len(self.shape) - 1) + (slice(columns, None),)]

    def field(self, sizes):
        shape, dtype = self.extents(sizes), getattr(ti, self.dtype)
        axes = "ijkl"[: len(shape)]
        options = {
            "field": {"shape": shape},
            "column_major": {"shape": shape, "order": axes[::-1]},
            "offset": {"shape": shape, "offset": self.offset},
            "separate_components": {"shape": shape}
            | ({"layout": ti.Layout.SOA} if self.components else {}),
            "blocked": {},
        }[self.storage]
        if self.components:
            field = ti.Vector.field(self.components, dtype, **options)
        else:
            field = ti.field(dtype, **options)
        if self.storage == "blocked":
            self.blocked_node(shape).place(field, offset=self.offset)
        return field

    def blocked_node(self, shape):
        axes = [ti.i, ti.j, ti.k, ti.l][: len(shape)]
        levels = [list(zip(axes, np.floor_divide(shape, self.block).tolist(), strict=True))]
        cells = list(zip(axes, self.block, strict=True))
        if self.within_block == "blocks":
            levels.append([(axis, 2) for axis, extent in cells if extent % 2 == 0])
            cells = [(axis, extent if extent % 2 else extent // 2) for axis, extent in cells]
        levels.append(cells[::-1] if self.within_block == "columns" else cells)
        node = ti.root
        for axis, extent in itertools.chain(*levels):
            node = node.dense(axis, extent)
        return node

    def argument(self, contents, at_end):
        """A copy in host memory, beside a guard page."""
        last = len(self.shape) - 1
        if self.storage == "transposed":
            return guarded_copy(contents.swapaxes(0, last), at_end).swapaxes(0, last)
        if self.storage == "strided":
            doubled = guarded_copy(np.repeat(contents, 2, last), at_end)
            return doubled[(slice(None),) * last + (slice(int(at_end), None, 2),)]
        return guarded_copy(contents, at_end)
