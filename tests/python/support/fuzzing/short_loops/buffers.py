"""The memory of a short loop: as an array or a field in some layout, and for plain Python."""

import dataclasses

import numpy as np

import taichi_lite as ti

from ...shifted_arrays import ShiftedArray

ARRAYS = ["ndarray"] * 5 + ["numpy"] * 2 + ["shifted"] * 2
FIELDS = ["field"] * 6 + ["column_major", "soa", "member", "member", "blocked"]


@dataclasses.dataclass
class Buffer:
    name: str
    kind: str
    origin: tuple  # the first index of each axis
    values: np.ndarray  # with a last axis for the entries of a vector
    entries: int  # 0 for a scalar

    @property
    def shape(self):
        return self.values.shape[: len(self.origin)]

    @property
    def is_array(self):
        return self.kind not in FIELDS

    def annotation(self):
        if not self.is_array:
            return ti.template()
        if not self.entries:
            return ti.types.ndarray()
        return ti.types.ndarray(ti.types.vector(self.entries, self.dtype()), len(self.origin))

    def dtype(self):
        scalar = self.values.dtype
        return ti.u1 if scalar.kind == "b" else getattr(ti, f"{scalar.kind}{8 * scalar.itemsize}")

    def allocate(self, rng):
        if self.kind == "numpy":
            return self.values.copy()
        if self.kind == "strided":
            return np.repeat(self.values, 2, axis=0)[::2]
        if self.kind == "shifted":
            return ShiftedArray(self.dtype(), self.values, rng.choice([1, 1, 2, 3, 4]))
        element = ti.types.vector(self.entries, self.dtype()) if self.entries else self.dtype()
        grid = ti.ndarray(element, self.shape) if self.is_array else self.field(element, rng)
        grid.from_numpy(self.values)
        return grid

    def field(self, element, rng):
        rank = len(self.origin)
        if self.kind in ("field", "column_major", "soa"):
            options = {"layout": ti.Layout.SOA} if self.kind == "soa" and self.entries else {}
            if self.kind == "column_major":
                options["order"] = "ijkl"[:rank][::-1]
            return ti.field(element, self.shape, offset=self.origin, **options)
        field, axes = ti.field(element), ti.axes(*range(rank))
        if self.kind == "member":
            members = [ti.field(rng.choice([ti.i8, ti.i16, ti.f32, ti.f64])), field]
            rng.shuffle(members)
            ti.root.dense(axes, self.shape).place(*members, offset=self.origin)
        else:
            block = [rng.choice([d for d in (1, 2, 4, 8) if n % d == 0]) for n in self.shape]
            outer = ti.root.dense(axes, [n // d for n, d in zip(self.shape, block, strict=True)])
            outer.dense(axes, block).place(field, offset=self.origin)
        return field


class PlainBuffer:
    """It gives Python integers, and raises for an index outside it."""

    def __init__(self, buffer):
        self.origin, self.shape = buffer.origin, buffer.shape
        self.values = buffer.values.astype(np.int64).astype(object)

    def locate(self, index):
        index = index if isinstance(index, tuple) else (index,)
        position = tuple(k - first for k, first in zip(index, self.origin, strict=True))
        assert min(position) >= 0
        return position

    def __getitem__(self, index):
        return self.values[self.locate(index)]

    def __setitem__(self, index, value):
        self.values[self.locate(index)] = value
