"""A sparse tree as dictionaries of cells. A cell is a tuple of indices that count from 0."""

import itertools
import math

import numpy as np

# Sums of whole numbers below these are exact in any order.
EXACT_FLOATS = {"f16": 1000, "f32": 2**22, "f64": 2**30}
LONGEST_LIST = 20_000


class UnspecifiedError(Exception):
    """The rules allow more than one result, or finding it takes too long."""


class Node:
    """`contents` has an entry for each of the parent's cells that holds anything: the set of the
    active cells there, or a list's length."""

    def __init__(self, kind="root", parent=None, extents=None):
        self.kind, self.parent, self.extents = kind, parent, extents or {}
        above = parent.sizes if parent else {}
        self.axes = sorted({*above, *self.extents})
        self.sizes = {axis: above.get(axis, 1) * self.extents.get(axis, 1) for axis in self.axes}
        self.shape = tuple(self.sizes.values())
        self.lineage = [*parent.lineage, self] if parent else []
        self.is_sparse = any(node.kind != "dense" for node in self.lineage)
        self.children, self.columns = [], []
        self.contents = {}
        self._paths = {}
        if parent:
            parent.children.append(self)

    @property
    def top(self):
        return self.lineage[0]

    @property
    def list_axis(self):
        return self.axes.index(next(iter(self.extents)))

    def descendants(self):
        """Itself too, and parents first."""
        yield self
        for child in self.children:
            yield from child.descendants()

    def has(self, cell):
        return all(0 <= index < size for index, size in zip(cell, self.shape, strict=True))

    def parent_cell(self, cell):
        return tuple(
            index // self.extents.get(axis, 1)
            for axis, index in zip(self.axes, cell, strict=True)
            if axis in self.parent.sizes
        )

    def cell_of_list(self, head, slot):
        return (*head[: self.list_axis], slot, *head[self.list_axis :])

    def path(self, cell):
        """Each node that is not dense from the top down to here, its parent's cell and its own."""
        if self.parent is None:
            return []
        if cell not in self._paths:
            above = self.parent_cell(cell)
            own = [] if self.kind == "dense" else [(self, above, cell)]
            self._paths[cell] = self.parent.path(above) + own
        return self._paths[cell]

    def holds(self, above, cell):
        if self.kind == "dynamic":
            return cell[self.list_axis] < self.contents.get(above, 0)
        return cell in self.contents.get(above, ())

    def is_active(self, cell):
        return all(node.holds(above, own) for node, above, own in self.path(cell))

    def activate(self, cell, kept_inactive=()):
        """Stops at the first inactive cell of one of those nodes."""
        for node, above, own in self.path(cell):
            if node in kept_inactive and not node.holds(above, own):
                return
            if node.kind == "dynamic":
                if own[node.list_axis] >= LONGEST_LIST:
                    raise UnspecifiedError("too slow")
                node.contents[above] = max(node.contents.get(above, 0), own[node.list_axis] + 1)
            else:
                node.contents.setdefault(above, set()).add(own)

    def deactivate(self, cell):
        above = self.parent_cell(cell)
        if self.kind != "dense" and self.holds(above, cell):
            self._zero(cell)
            self.contents[above].remove(cell)

    def empty(self, above):
        """Zeroes and deactivates all of it that lies in one of the parent's cells."""
        for cell in self._cells_in(above):
            self._zero(cell)
        self.contents.pop(above, None)

    def deactivate_all(self):
        for node in self.descendants():
            if node.kind not in ("root", "dense"):
                for above in list(node.contents):
                    node.empty(above)

    def _zero(self, cell):
        for column in self.columns:
            column.values.pop(cell, None)
        for child in self.children:
            child.empty(cell)

    def _cells_in(self, above):
        if self.kind == "dynamic":
            return [self.cell_of_list(above, k) for k in range(self.contents.get(above, 0))]
        if self.kind != "dense":
            return sorted(self.contents.get(above, ()))
        starts = dict(zip(self.parent.axes, above, strict=True))
        sides = [(starts.get(axis, 0), self.extents.get(axis, 1)) for axis in self.axes]
        return list(itertools.product(*(range(k * size, (k + 1) * size) for k, size in sides)))

    def active_cells(self):
        """In tree order."""
        if self.parent is None:
            return [()]
        return [cell for above in self.parent.active_cells() for cell in self._cells_in(above)]

    def walk(self):
        """Likewise, but each pointer or bitmasked cell is tested when its turn comes. All of a
        dense container is visited once it is entered, and a list up to the length it has then."""
        if self.parent is None:
            yield ()
            return
        for above in self.parent.walk():
            if self.kind in ("dense", "dynamic"):
                yield from self._cells_in(above)
                continue
            cell = ()
            while cell := min(filter(cell.__lt__, self.contents.get(above, ())), default=None):
                yield cell


class Column:
    """One scalar of a field. `values` leaves out the cells that hold zero."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.node, self.offset = None, ()
        self.values = {}

    def converted(self, value):
        if self.dtype in EXACT_FLOATS:
            if abs(value) > EXACT_FLOATS[self.dtype]:
                raise UnspecifiedError("a sum may be rounded")
            return value
        span = 1 << int(self.dtype[1:])
        lowest = -span // 2 if self.dtype[0] == "i" else 0
        return (value - lowest) % span + lowest

    def cell_at(self, indices):
        return tuple(index - first for index, first in zip(indices, self.offset, strict=True))

    def indices_of(self, cell):
        return tuple(index + first for index, first in zip(cell, self.offset, strict=True))

    def store(self, cell, value):
        if value := self.converted(value):
            self.values[cell] = value
        else:
            self.values.pop(cell, None)

    @property
    def numpy_dtype(self):
        return np.dtype(f"{self.dtype[0]}{int(self.dtype[1:]) // 8}")

    @property
    def fits_an_array(self):
        return math.prod(self.node.shape) <= 100_000
