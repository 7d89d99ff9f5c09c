"""Declares random sparse trees and their fields."""

import itertools
import math
from dataclasses import dataclass, field, replace

from .sparse_reference import DTYPES

KINDS = ["pointer", "pointer", "pointer", "dense", "dense", "bitmasked", "bitmasked", "dynamic"]
COMMON_DTYPES = [*DTYPES, *["i32", "f32"] * 6]
LOG_BINS = 61
WIDEST_AXIS = 2**28  # so that sums of indices fit an i32


@dataclass
class Level:
    """A node that is yet to be declared."""

    kind: str
    extents: dict[int, int]
    chunk: int | None = None
    # Kernels touch a few cells of a vast node: the start of a list, or those around a boundary.
    touched: int | None = None
    children: list["Level"] = field(default_factory=list)

    def touched_cells(self):
        return self.touched or math.prod(self.extents.values())


def random_level(rng, axes, above, kind=None):
    kind = kind or rng.choice(KINDS)
    unused = [axis for axis in axes if all(axis not in level.extents for level in above)]
    if kind == "dynamic" and unused:
        axis, chunk = rng.choice([unused[-1], *unused]), rng.choice([None, 1, 2, 3, 4, 8, 16, 100])
        if rng.random() < 0.25:
            length = rng.choice([5000, 2**16, 1_000_003, 2**24])
            return Level(kind, {axis: length}, chunk, rng.choice([20, 150, 1200]))
        return Level(kind, {axis: rng.choice([1, 5, 16, 33, 64, 100, 300])}, chunk)
    own = axes if rng.random() < 0.65 else sorted(rng.sample(axes, rng.randint(1, len(axes))))
    sizes = rng.choice([[2, 4, 4, 8], [1, 2, 3, 4, 5, 6, 7]])
    if len(own) == 1:
        sizes = [*sizes, 8, 11, 16, 32, 40, 300, 512]
    return Level("pointer" if kind == "dynamic" else kind, {a: rng.choice(sizes) for a in own})


def vast_levels(rng, axes):
    """Two or three pointers, with up to 2^24 cells on an axis and mostly over 2^31 in all."""
    sides = {1: [256, 250], 2: [64, 128, 100], 3: [16, 32, 25], 4: [8, 11]}[len(axes)]
    return [
        Level("pointer", {axis: rng.choice(sides) for axis in axes}, touched=touched)
        for touched in [2 ** len(axes), 1, 1][: rng.choice([2, 3, 3])]
    ]


def random_chain(rng, axes, above, fewest, most):
    """Levels to go below `above`, so that the last has about so many cells that kernels touch."""
    for attempt in range(10_000):
        chain = list(above)
        usual = ["pointer", rng.choice(["dense", "dense", "bitmasked"])]
        for kind in usual if rng.random() < 0.35 else [None] * rng.randint(1, 4):
            chain.append(random_level(rng, axes, chain, kind))
        cells = math.prod(level.touched_cells() for level in chain)
        is_sparse = any(level.kind != "dense" for level in chain)
        widest = max(math.prod(level.extents.get(axis, 1) for level in chain) for axis in axes)
        if (
            is_sparse
            and widest <= WIDEST_AXIS
            and (fewest if attempt < 1000 else 0) <= cells <= most
        ):
            return chain[len(above) :]
    return []


def varied(rng, level):
    """The same level, or one that differs in its kind or in one extent."""
    level = replace(level, children=[])
    if level.kind == "dynamic" or level.touched or rng.random() < 0.6:
        return level
    if rng.random() < 0.6:
        return replace(level, kind=rng.choice(["pointer", "bitmasked", level.kind]))
    axis, extent = rng.choice(list(level.extents.items()))
    return replace(level, extents=level.extents | {axis: rng.choice([extent * 2, -(-extent // 2)])})


def linked(rng, axes, chain, most):
    """The top of a tree that has this chain, and perhaps a second branch."""
    for upper, lower in itertools.pairwise(chain):
        upper.children.append(lower)
    first = max(1, sum(level.kind == "pointer" and bool(level.touched) for level in chain))
    if len(chain) > first and rng.random() < 0.4:
        fork = rng.randrange(first, len(chain))
        branch = [varied(rng, level) for level in chain[fork:]]
        if rng.random() < 0.5:
            branch = random_chain(rng, axes, chain[:fork], 1, most)
        for upper, lower in itertools.pairwise([chain[fork - 1], *branch]):
            upper.children.append(lower)
    return chain[0]


class Forest:
    """`lines` declare the trees. `nodes` and `fields` have the reference's objects by name."""

    def __init__(self, rng, names, size):
        self.rng, self.names = rng, names
        self.lines, self.nodes, self.fields = [], {}, {}
        self.windows = {}  # of each node: on each axis, the first and the count of touched cells
        self.windows[names["ti"].root.node] = []
        self._boundary = rng.random()
        self._leaves = []
        axes = list(range(rng.choice([1, 1, 2, 2, 2, 3, 3, 4])))
        if rng.random() < 0.2:
            axes = sorted(rng.sample(range(8), len(axes)))
        fewest, most = (5000, 12_000) if size == "large" else (12, 1500)
        vast = vast_levels(rng, axes) if size == "vast" else []
        first = vast + random_chain(rng, axes, vast, fewest, most)
        chains = [first]
        for _ in range(rng.choice([0, 1, 1, 2])):
            other = [varied(rng, level) for level in first]
            if rng.random() < 0.4:
                other = other[: len(vast)] + random_chain(rng, axes, vast, fewest, most)
            chains.append(other)
        root = rng.choice(["ti.root", "builder"])
        if root == "builder":
            self._declare("builder = ti.FieldsBuilder()")
        for chain in chains:
            self._add_node(linked(rng, axes, chain, most), root, {})
        self._add_fields()
        if root == "builder":
            self._declare("builder.finalize()")
        self._declare("log = ti.field(ti.i32)")
        self._declare(f"ti.root.dense(ti.axes(0), {LOG_BINS}).place(log)")
        self._declare("turns = ti.field(ti.i32)")
        self._declare(f"ti.root.dense(ti.axes(0, 1), ({LOG_BINS}, 2)).place(turns)")

    def name_of(self, node):
        return next(name for name, each in self.nodes.items() if each is node)

    def _declare(self, line):
        self.lines.append(line)
        exec(line, self.names)

    def _add_node(self, level, parent, windows):
        name = f"node{len(self.nodes)}"
        axes, extents = ", ".join(map(str, level.extents)), tuple(level.extents.values())
        shape = f"{extents[0]}, chunk_size={level.chunk}" if level.kind == "dynamic" else extents
        self._declare(f"{name} = {parent}.{level.kind}(ti.axes({axes}), {shape})")
        node = self.nodes[name] = self.names[name].node
        windows = dict(windows)
        for axis, extent in level.extents.items():
            first, count = windows.get(axis, (0, 1))
            if level.kind == "dynamic" or not level.touched:
                windows[axis] = first * extent, count * (level.touched or extent)
            elif axis in windows:
                windows[axis] = (first + 1) * extent - 1, 2
            else:
                windows[axis] = int(self._boundary * (extent - 1)), 2
        self.windows[node] = [windows[axis] for axis in node.axes]
        if not level.children or (node.is_sparse and not level.touched and self.rng.random() < 0.2):
            self._leaves.append(name)
        for child in level.children:
            self._add_node(child, name, windows)

    def _random_offset(self, shape):
        choices = [[0], [0], [0], [-1, -4, -8, 3, 16, 0], None]
        choice = self.rng.choice(choices)
        return tuple(self.rng.choice(choice) if choice else -(size // 2) for size in shape)

    def _add_fields(self):
        rng = self.rng
        for holder in self._leaves:
            shape = self.nodes[holder].shape
            offset, dtype = self._random_offset(shape), rng.choice(COMMON_DTYPES)
            for _ in range(rng.choice([1, 2, 2, 3])):
                if rng.random() < 0.2:
                    offset = self._random_offset(shape)
                if rng.random() < 0.4:
                    dtype = rng.choice(COMMON_DTYPES)
                self._add_field(holder, dtype, offset)

    def _add_field(self, holder, dtype, offset):
        rng, name = self.rng, f"x{len(self.fields)}"
        members = ", ".join(f"'{key}': ti.{rng.choice([dtype, *COMMON_DTYPES])}" for key in "ab")
        vector = f"ti.Vector.field({rng.randint(2, 4)}, ti.{dtype})"
        scalar, struct = f"ti.field(ti.{dtype})", f"ti.Struct.field({{{members}}})"
        self._declare(f"{name} = {rng.choice([scalar, scalar, scalar, vector, vector, struct])}")
        made = self.fields[name] = self.names[name]
        alike = [
            each for each in self._leaves if self.nodes[each].sizes == self.nodes[holder].sizes
        ]
        placing = f", offset={offset})" if any(offset) else ")"
        if len(made.columns) == 1 or len(alike) == 1 or rng.random() < 0.5:
            self._declare(f"{holder}.place({name}{placing}")
            return
        for selector in made.selectors:
            part = "member" if isinstance(selector, str) else "scalar"
            self._declare(
                f"{rng.choice(alike)}.place({name}.get_{part}_field({selector!r}){placing}"
            )
