"""Writes a short loop, and makes each of its buffers just large enough for its accesses.

Every value is a whole number from 0 to 127, so that each type holds it exactly. No iteration reads
or assigns what another one changes.
"""

import dataclasses
import math
import random

import numpy as np

from .buffers import ARRAYS, FIELDS, Buffer

NAMES = "ijkl"
DTYPES = ["f4"] * 5 + ["i4"] * 3 + ["f8", "i8", "u4", "f2", "i2", "u1", "i1"]
SUM_DTYPES = ["i4", "f4", "f4", "f8", "i8", "u4"]
ROWS = [1, 3, 4, 7, 8, 8, 12, 16, 16, 21, 24, 32, 32, 33, 40, 64]
TIDY_KINDS = {"ndarray", "numpy", "shifted", "field"}
LONG_ROWS = [5, 64, 99, 128, 130, 256, 1001, 2500]
# How often an access of each theme has each pattern.
THEMES = {
    "elementwise": {"same": 1},
    "stencil": {"same": 2, "shifted": 3, "clamped": 2, "wrapped": 2},
    "transposition": {"same": 2, "transposed": 3, "shifted": 1},
    "scatter": {"same": 4, "shifted": 1, "gathered": 1},
    "mixed": dict.fromkeys(
        "same shifted clamped wrapped reversed stepped transposed broadcast gathered flat".split(),
        1,
    ),
}
ONE_TO_ONE = {"same", "shifted", "wrapped", "reversed", "stepped", "transposed", "flat", "gathered"}


@dataclasses.dataclass
class Axis:
    index: str
    begin: int
    extent: int
    first: str  # the begin, as the source spells it
    length: str  # the extent, likewise


@dataclasses.dataclass
class Program:
    source: str  # of a function `run`, which takes the buffers, the numbers and `unused`
    buffers: list
    numbers: dict  # by name: the value and its type


class Writer:
    def __init__(self, seed):
        self.rng, self.data = random.Random(seed), np.random.default_rng(seed)
        self.theme = [*THEMES, "elementwise"][seed % (len(THEMES) + 1)]
        # Most loops are tidy, since one odd access is enough to keep a loop from the fast paths.
        self.is_tidy = self.chance(0.6)
        self.buffers, self.numbers = [], {}
        self.kinds = self.rng.choice([ARRAYS, FIELDS, ARRAYS + FIELDS + ["strided"]])
        if self.is_tidy:
            self.kinds = [kind for kind in self.kinds if kind in TIDY_KINDS]
        self.usual_dtype = self.rng.choice(DTYPES)
        self.usual_entries = self.rng.choice([0] * 8 + [2, 3, 4])
        self.index_type = self.rng.choice(["i32"] * 5 + ["i64"])
        self.is_static = self.chance(0.2 if "ndarray" in self.kinds else 0.8)
        self.axes = self.choose_axes()

    def chance(self, probability):
        return self.rng.random() < probability

    def number(self, value):
        if self.is_static:
            return str(value)
        name = f"n{len(self.numbers)}"
        self.numbers[name] = value, self.index_type
        return name

    def choose_axes(self):
        rng = self.rng
        rank = rng.choice([2, 2, 3] if self.theme == "transposition" else [1, 2, 2, 2, 3, 4])
        outer = [1, 2, 3, 5] if rank > 2 else ROWS
        extents = [rng.choice(outer) for _ in range(rank - 1)]
        extents.append(rng.choice(LONG_ROWS if rank == 1 else ROWS))
        if self.theme == "transposition":
            extents[-2] = rng.choice(ROWS)
        if self.chance(0.03):
            extents[rng.randrange(rank)] = rng.choice([0, -2])
        axes = []
        for index, extent in zip(NAMES, extents, strict=False):
            is_moved = self.chance(0.1 if self.is_tidy else 0.5)
            begin = rng.choice([1, 1, 2, 5, -1, -7, -64, 1000]) if is_moved else 0
            first = self.number(begin) if begin and self.chance(0.5) else str(begin)
            axes.append(Axis(index, begin, extent, first, self.number(extent)))
        return axes

    # Each pattern gives the indices of an access. None of them is negative, unless it is shifted.

    def same(self):
        return [a.index if a.first == "0" else f"({a.index} - {a.first})" for a in self.axes]

    def changed(self, change):
        """Changes the last index more often than the others."""
        return [
            change(index, axis) if self.chance(0.8 if axis is self.axes[-1] else 0.3) else index
            for index, axis in zip(self.same(), self.axes, strict=True)
        ]

    def step(self):
        return self.rng.choice([-2, -1, -1, 1, 1, 2, 3, 4])

    def shifted(self):
        return self.changed(
            lambda x, _: f"{x} + {self.number(self.step()) if self.chance(0.2) else self.step()}"
        )

    def clamped(self):
        return self.changed(lambda x, a: f"min(max({x} + {self.step()}, 0), {a.length} - 1)")

    def wrapped(self):
        return self.changed(lambda x, a: f"({x} + {self.step()}) % max({a.length}, 1)")

    def reversed(self):
        return self.changed(lambda x, a: f"{a.length} - 1 - {x}")

    def stepped(self):
        return self.changed(lambda x, _: f"{self.rng.choice([2, 2, 3, 4])} * {x}")

    def transposed(self):
        indices = self.same()
        indices.insert(self.rng.randrange(max(len(indices) - 1, 1)), indices.pop())
        return indices

    def broadcast(self):
        indices = self.same()
        kept = [x for x in indices if self.chance(0.5)]
        return self.rng.choice([kept or ["0"], [*indices[:-1], f"{indices[-1]} // 4"]])

    def flat(self):
        position = self.same()[0]
        for index, axis in zip(self.same()[1:], self.axes[1:], strict=True):
            position = f"({position}) * {axis.length} + {index}"
        return [position]

    def gathered(self):
        """One index goes through a permutation."""
        indices, k = self.same(), self.rng.randrange(len(self.axes))
        order = self.data.permutation(max(self.axes[k].extent, 1))
        indices[k] = f"{self.table(order)}[{indices[k]}]"
        return indices

    def table(self, values):
        dtype = self.rng.choice(["i4", "i4", "i8"])
        kind = self.rng.choice(self.kinds)
        return self.add(kind, (0,) * values.ndim, values.astype(dtype), 0).name

    def binned(self):
        """An index that the data picks, among few bins or too many for a block to copy."""
        shape = [max(axis.extent, 1) for axis in self.axes]
        count, bins = math.prod(shape), self.rng.choice([1, 7, 300, 15000, 15000])
        scattered = self.data.integers(0, bins, count)
        repeated = np.repeat(scattered, self.rng.choice([2, 9, 40]))[:count]
        half_sorted = np.concatenate([repeated[: count // 2], scattered[count // 2 :]])
        keys = self.rng.choice([scattered, scattered, np.sort(scattered), repeated, half_sorted])
        return [f"{self.table(keys.reshape(shape))}[{', '.join(self.same())}]"]

    def add(self, kind, origin, values, entries):
        self.buffers.append(Buffer(f"b{len(self.buffers)}", kind, origin, values, entries))
        return self.buffers[-1]

    def reach(self, index):
        """The least and the greatest value of an index."""
        ranges = [a.begin + np.arange(max(a.extent, 1)) for a in self.axes]
        names = dict(zip(NAMES, np.meshgrid(*ranges, indexing="ij", sparse=True), strict=False))
        names |= {name: value for name, (value, _) in self.numbers.items()}
        names |= {buffer.name: buffer.values for buffer in self.buffers}
        values = eval(index, {"min": np.minimum, "max": np.maximum}, names)
        return int(np.min(values)), int(np.max(values))

    def elements(self, accesses, dtypes=None):
        """Makes a buffer for these lists of indices, and gives the source of each access."""
        rng, kind = self.rng, self.rng.choice(self.kinds)
        origin, shape, moves = [], [], []
        for indices in zip(*accesses, strict=True):
            limits = [limit for index in indices for limit in self.reach(index)]
            least = min(0, *limits)
            extent = max(limits) - least + 1
            if self.theme != "elementwise" or self.chance(0.05):
                extent += rng.choice([-extent % 4, -extent % 16] + ([] if self.is_tidy else [0, 1]))
            first = rng.choice([0, 0, least, least, -3, 6]) if kind in FIELDS else 0
            origin.append(first)
            shape.append(extent)
            moves.append(f" + {first - least}" if first != least else "")
        entries = self.usual_entries if self.chance(0.8) else rng.choice([0, 2, 3, 4, 5])
        usual = self.usual_dtype if self.chance(0.7) else rng.choice(DTYPES)
        values = self.data.integers(0, 10, shape + [entries] * bool(entries))
        buffer = self.add(
            kind, tuple(origin), values.astype(rng.choice(dtypes or [usual])), entries
        )
        return buffer, [
            f"{buffer.name}[{', '.join(map(str.__add__, indices, moves))}]" for indices in accesses
        ]

    def pattern(self, allowed=None):
        weights = {name: n for name, n in THEMES[self.theme].items() if name in (allowed or [name])}
        return getattr(self, self.rng.choices(list(weights), list(weights.values()))[0])

    def entry(self, buffer, element):
        if not buffer.entries:
            return element
        if self.chance(0.1) and not self.is_tidy:
            return f"{element}[{self.rng.choice(self.axes).index} % {buffer.entries}]"
        return f"{element}[{self.rng.randrange(buffer.entries)}]"

    def loads(self, most=3):
        """Up to so many scalars of a new buffer, each less than 10."""
        accesses = [self.pattern()() for _ in range(self.rng.randint(1, most))]
        accesses = [each for each in accesses if len(each) == len(accesses[0])]
        if self.chance(0.05):
            buffer, elements = self.elements(accesses, ["?"])
            return [f"int({self.entry(buffer, each)})" for each in elements]
        buffer, elements = self.elements(accesses)
        return [self.entry(buffer, each) for each in elements]

    def value(self):
        terms = self.loads() + (self.loads(1) if self.chance(0.4) else [])
        if self.theme != "elementwise" and self.chance(0.25):
            terms.append(f"({self.rng.choice(self.axes).index} & 7)")
        return " + ".join([f"2 * {terms[0]}", *terms[1:]])

    def condition(self):
        axis = self.rng.choice([*self.axes, self.axes[-1]])
        last = f"{axis.first} + {axis.length} - 1"
        forms = [
            lambda: f"{self.loads(1)[0]} > 3",
            lambda: f"{self.number(self.rng.choice([0, 1, 1]))} > 0",
            lambda: f"{axis.first} < {axis.index} < {last}",
            lambda: f"{axis.index} != {axis.first}",
            lambda: f"{axis.index} + 2 < {last}",
            lambda: f"{axis.index} % 3 != 1",
        ]
        return self.rng.choice(forms[:2] if self.theme == "elementwise" else forms)()

    # Each statement is a list of lines.

    def through_local(self, name):
        """The data picks the entries, so a long vector stays in memory."""
        size = self.rng.choice([3, 5, 9, 20])
        return [
            f"{name}s = ti.Vector([1] * {size})",
            f"{name}s[int({self.loads(1)[0]}) % {size}] = int({self.value()})",
            f"{name} = {name}s[int({self.loads(1)[0]}) % {size}]",
        ]

    def assignment(self):
        buffer, (element,) = self.elements([self.pattern(ONE_TO_ONE)()])
        places = [f"{element}[{k}]" for k in range(buffer.entries)] or [element]
        if self.chance(0.15):
            places = self.rng.sample(places, self.rng.randint(1, len(places)))
        name = f"v{len(self.buffers)}"
        lines = self.through_local(name) if self.chance(0.1) else [f"{name} = {self.value()}"]
        for k, place in enumerate(places):
            lines.append(f"{place} = {name} + {place if self.chance(0.25) else k}")
        if self.chance(0.1):
            lines += [f"if {self.condition()}:", f"    {places[0]} = {places[-1]} + 1"]
        return lines

    def updates(self, indices):
        count = self.rng.choice([1, 1, 2])
        moved = [[*indices[:-1], f"{indices[-1]} + {k}"] for k in range(count)]
        buffer, elements = self.elements(moved, SUM_DTYPES)
        form = self.rng.choice(
            ["{} += {}"] * 4 + ["{} -= {}"] * (buffer.values.dtype.kind != "u")
            + ["ti.atomic_max({}, {})", "ti.atomic_min({}, {})"]
        )  # fmt: skip
        return [form.format(self.entry(buffer, each), self.value()) for each in elements]

    def reduction(self):
        return self.updates(["0"] if self.theme == "elementwise" else self.broadcast())

    def scatter(self):
        indices = self.binned()
        if self.chance(0.2):
            indices = [f"{self.table(self.data.integers(0, 3, max(self.axes[0].extent, 1)))}"
                       f"[{self.same()[0]}]", *self.same()[1:]]  # fmt: skip
        lines = self.updates(indices)
        if self.chance(0.2):
            lines = [f"for _ in range(int({self.loads(1)[0]}) // 4):", *indented(lines)]
        return lines

    def statement(self):
        kinds = [self.assignment] * 5 + [self.reduction] * 2 + [self.scatter]
        lines = self.rng.choice(kinds + [self.scatter] * 12 * (self.theme == "scatter"))()
        return [f"if {self.condition()}:", *indented(lines)] if self.chance(0.25) else lines

    def heading(self):
        indices = ", ".join(axis.index for axis in self.axes)
        ends = [a.length if a.first == "0" else f"{a.first} + {a.length}" for a in self.axes]
        if len(self.axes) == 1:
            first = self.axes[0].first
            if self.chance(0.1):
                return f"for i in range({ends[0]} - 1, {first} - 1, -1):"
            return f"for i in range({first}, {ends[0]}):"
        bounds = [f"({axis.first}, {end})" for axis, end in zip(self.axes, ends, strict=True)]
        return f"for {indices} in ti.ndrange({', '.join(bounds)}):"

    def program(self):
        count = self.rng.choice([1, 1, 1, 2] if self.is_tidy else [1, 1, 2, 3])
        body = [line for _ in range(count) for line in self.statement()]
        if self.chance(0.05):
            body = [f"if not ({self.condition()}):", "    continue", *body]
        loop = [self.heading(), *indented(body)]
        names = [buffer.name for buffer in self.buffers] + [*self.numbers, "unused"]
        source = "\n".join([f"def run({', '.join(names)}):", *indented(loop)])
        return Program(source, self.buffers, self.numbers)


def indented(lines):
    return [f"    {line}" for line in lines]
