"""Runs the source of a sparse program as plain Python: `Reference` stands in for `ti`."""

import builtins
import copy
import functools
import itertools
import operator

import numpy as np

from .sparse_cells import Column, Node, UnspecifiedError

DTYPES = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64"]
UPDATES = {
    "add": operator.add,
    "sub": operator.sub,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class LoopIndex(int):
    """An index of a parallel struct-for, as it was given. Arithmetic makes it a plain `int`."""


def as_tuple(key):
    return tuple(key) if isinstance(key, (tuple, list)) else (key,)


class Layout:
    """A node as a program sees it."""

    def __init__(self, ti, node):
        self.ti, self.node = ti, node
        self.deactivate_all = node.deactivate_all
        for kind in ("dense", "pointer", "bitmasked", "dynamic"):
            setattr(self, kind, functools.partial(self._add, kind))

    def _add(self, kind, axes, extents, chunk_size=None):
        return Layout(
            self.ti, Node(kind, self.node, dict(zip(axes, as_tuple(extents), strict=True)))
        )

    def place(self, *fields, offset=None):
        for column in itertools.chain.from_iterable(field.columns for field in fields):
            column.node, column.offset = self.node, offset or (0,) * len(self.node.shape)
            self.node.columns.append(column)
            self.ti.columns.append(column)

    def finalize(self):
        pass

    def __iter__(self):
        return self.ti.struct_for(self.node, (0,) * len(self.node.shape))


class Field:
    """`selectors` has what follows `x[i]` to name each column: nothing, a number or a member."""

    def __init__(self, ti, columns, selectors):
        self.ti, self.columns, self.selectors = ti, columns, selectors

    def part(self, selector):
        return Field(self.ti, [self.columns[self.selectors.index(selector)]], [None])

    get_scalar_field = get_member_field = part

    def __getitem__(self, key):
        return Element(self, as_tuple(key))

    def __setitem__(self, key, value):
        self[key].assign(value)

    def __iter__(self):
        return self.ti.struct_for(self.columns[0].node, self.columns[0].offset)

    def fill(self, value):
        for column in self.columns:
            for cell in column.node.active_cells():
                column.store(cell, value)

    def from_numpy(self, array):
        for column, selector in zip(self.columns, self.selectors, strict=True):
            numbers = component_of(array, selector)
            column.values.clear()
            for cell in map(tuple, np.argwhere(numbers).tolist()):
                column.node.activate(cell)
                column.store(cell, int(numbers[cell]))

    def copy_from(self, other):
        for column, source in zip(self.columns, other.columns, strict=True):
            for cell in np.ndindex(column.node.shape):
                column.node.activate(cell)
                column.store(cell, source.values.get(cell, 0))


def component_of(array, selector):
    """One column's part of what `to_numpy` gives."""
    if selector is None:
        return array
    return array[selector] if isinstance(selector, str) else array[..., selector]


class Element:
    """`x[i]`, a part of that, or the list `x[i]`."""

    def __init__(self, field, indices):
        vars(self).update(field=field, indices=indices)

    def __getitem__(self, selector):
        return Element(self.field.part(selector), self.indices)

    def __setitem__(self, selector, value):
        self[selector].assign(value)

    __getattr__, __setattr__ = __getitem__, __setitem__

    def __int__(self):
        return self.field.ti.read(self.field.columns[0], self.indices)

    def update(self, value, combine):
        numbers = value if isinstance(value, list) else [value] * len(self.field.columns)
        for column, number in zip(self.field.columns, numbers, strict=True):
            old = self.field.ti.write(column, self.indices, number, combine)
        return old

    def assign(self, value):
        # `x[i] += 1` ends by assigning the element that `__iadd__` has updated.
        if not isinstance(value, Element):
            self.update(value, lambda _, new: new)

    def __iadd__(self, value):
        self.update(value, operator.add)
        return self

    def _list(self):
        return Layout(self.field.ti, self.field.columns[0].node), self.indices

    def append(self, value):
        return self.field.ti.append(*self._list(), value, self.field.columns)

    def length(self):
        return self.field.ti.length(*self._list())

    def deactivate(self):
        self.field.ti.deactivate(*self._list())


class Reference:
    def __init__(self, debug, in_order):
        self.debug, self.in_order = debug, in_order
        self.root = Layout(self, Node())
        self.columns = []
        self.steps_left = 0
        self.appended = {}  # to each list in the kernel's latest loop, if that was parallel
        self._depth = 0
        self._serialize = self._is_parallel = False
        self._kept_inactive = []
        self._struct_fors = []  # the node and the cell of each that is running
        self.Vector = functools.partial(list)
        self.Vector.field = self._vector_field
        self.Struct = lambda: None
        self.Struct.field = self._struct_field
        for dtype in DTYPES:
            setattr(self, dtype, dtype)
        for name, combine in UPDATES.items():
            setattr(self, f"atomic_{name}", functools.partial(Element.update, combine=combine))

    def names(self):
        return {"ti": self, "range": lambda *bounds: self._loop(builtins.range(*bounds))}

    def save(self):
        """Gives a function that undoes all later changes."""
        nodes = list(self.root.node.descendants())
        contents = [{k: copy.copy(v) for k, v in node.contents.items()} for node in nodes]
        values = [dict(column.values) for column in self.columns]

        def restore():
            for node, saved in zip(nodes, contents, strict=True):
                node.contents = saved
            for column, saved in zip(self.columns, values, strict=True):
                column.values = saved

        return restore

    def axes(self, *numbers):
        return numbers

    def field(self, dtype):
        return Field(self, [Column(dtype)], [None])

    def _vector_field(self, n, dtype):
        return Field(self, [Column(dtype) for _ in range(n)], list(range(n)))

    def _struct_field(self, members):
        return Field(self, [Column(dtype) for dtype in members.values()], list(members))

    def FieldsBuilder(self):
        return self.root

    def deactivate_all_snodes(self):
        self.root.deactivate_all()

    def kernel(self, function):
        def launch(*arguments):
            self._depth, self._serialize, self._is_parallel = 0, False, False
            self._struct_fors = []
            try:
                function(*arguments)
            finally:
                self._kept_inactive = []

        return launch

    def cast(self, value, dtype):
        return int(value)

    def loop_config(self, serialize):
        self._serialize = serialize

    def no_activate(self, layout):
        self._kept_inactive.append(layout.node)

    def ndrange(self, *bounds):
        cells = itertools.product(*(range(*pair) for pair in bounds))
        return self._loop(cell if len(cell) > 1 else cell[0] for cell in cells)

    def _spend(self):
        self.steps_left -= 1
        if self.steps_left < 0:
            raise UnspecifiedError("too slow")

    def _loop(self, items):
        is_outermost = self._depth == 0
        if is_outermost:
            self._is_parallel, self._serialize = not self._serialize, False
            self.appended = {}
        self._depth += 1
        try:
            for item in items:
                self._spend()
                yield item
        finally:
            self._depth -= 1
            self._is_parallel = self._is_parallel and not is_outermost

    def struct_for(self, node, offset):
        is_parallel = self._depth == 0 and not self._serialize
        running = self._struct_fors
        for cell in self._loop(node.active_cells() if is_parallel else node.walk()):
            kind = LoopIndex if is_parallel else int
            indices = tuple(kind(index + first) for index, first in zip(cell, offset, strict=True))
            running.append((node, cell, indices))
            try:
                yield indices if len(indices) > 1 else indices[0]
            finally:
                running.pop()

    def _is_inside(self, node, cell):
        self._spend()
        if node.has(cell):
            return True
        if self.debug or not node.is_sparse or any(abs(index) >= 2**30 for index in cell):
            raise UnspecifiedError("out of range, or the index may have wrapped")
        return False

    def _is_loop_cell(self, node, cell, indices):
        """Whether this inactive cell is the one that a struct-for is at."""
        for looped, own, given in self._struct_fors:
            if looped.top is node.top and own == cell and not looped.is_active(own):
                is_as_given = all(map(operator.is_, indices, given))
                if looped is node and is_as_given and isinstance(given[0], LoopIndex):
                    return True
                raise UnspecifiedError("the compiler may or may not see that it is the loop's cell")
        return False

    def read(self, column, indices):
        cell = column.cell_at(indices)
        return column.values.get(cell, 0) if self._is_inside(column.node, cell) else 0

    def write(self, column, indices, value, combine):
        """Gives the old value."""
        node, cell = column.node, column.cell_at(indices)
        if not self._is_inside(node, cell):
            return 0
        if not node.is_active(cell):
            if not self._is_loop_cell(node, cell, indices):
                node.activate(cell, self._kept_inactive)
            if not node.is_active(cell):
                return 0
        old = column.values.get(cell, 0)
        column.store(cell, combine(old, column.converted(value)))
        return old

    def _named_cell(self, layout, indices):
        """The node whose cell the indices name, and that cell or None if it is out of range."""
        node = layout.node.parent if layout.node.kind == "dynamic" else layout.node
        cell = tuple(map(int, indices))
        return node, cell if self._is_inside(node, cell) else None

    def is_active(self, layout, indices):
        node, cell = self._named_cell(layout, indices)
        return int(cell is not None and node.is_active(cell))

    def length(self, layout, indices):
        return layout.node.contents.get(self._named_cell(layout, indices)[1], 0)

    def activate(self, layout, indices):
        node, cell = self._named_cell(layout, indices)
        if cell is not None:
            node.activate(cell)

    def deactivate(self, layout, indices):
        node, cell = self._named_cell(layout, indices)
        if cell is not None:
            (node.deactivate if node is layout.node else layout.node.empty)(cell)

    def append(self, layout, indices, value, columns=None):
        node, head = layout.node, self._named_cell(layout, indices)[1]
        (limit,) = node.extents.values()
        if head is None:
            return limit
        node.parent.activate(head, self._kept_inactive)
        if not node.parent.is_active(head):
            return limit
        slot = node.contents.get(head, 0)
        if self._is_parallel and not self.in_order:
            self.appended.setdefault((node, head), set()).add(as_tuple(value))
        if slot == limit:
            if self.debug or len(self.appended.get((node, head), ())) > 1:
                raise UnspecifiedError("the list is full")
            return limit
        cell = node.cell_of_list(head, slot)
        node.activate(cell)
        for column, number in zip(columns or node.columns, as_tuple(value), strict=True):
            column.store(cell, number)
        return slot
