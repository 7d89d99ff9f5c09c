"""What every kind of nest is written with: sizes, arrays, loops and terms."""

import random
import re
from contextlib import contextmanager
from typing import NamedTuple

from .arrays import FIELDS, Array, below, evaluate, extremes, numbers, rare_ones

FLOATS = ["f32", "f32", "f32", "f32", "f64", "f64", "f16"]
INTEGERS = ["i32", "i32", "i32", "i32", "u32", "i64", "u64", "i16", "u16", "i8", "u8"]
# Around the widths of vectors, register blocks and tiles.
SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 23, 24, 31, 32, 33, 40, 47, 48, 63, 64, 65]
SIZES += [
    67,
    80,
    96,
    100,
    127,
    128,
    129,
    131,
    191,
    200,
    256,
    257,
    300,
    515,
    1024,
    2051,
    9001,
    40_003,
]
# What the interpreter can afford: trips that it takes one by one, and iterations in all.
MOST_TRIPS, MOST_ITERATIONS = 520, 150_000
SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}


class Axis(NamedTuple):
    """`index` lies in `range(extent)`, where the extent is a formula of the sizes."""

    index: str
    extent: str


def is_float(dtype):
    return dtype[0] == "f"


def names_in(formula):
    return set(re.findall(r"\b[a-z]\b", formula))


def product(formulas):
    return " * ".join(f"({each})" for each in formulas) or "1"


def indices(axes):
    return [axis.index for axis in axes]


def draw_sizes(rng, choices, cost, budget):
    """Starts from large ones, and lowers those that matter until the cost is within the budget."""
    cost = compile(cost, "<cost>", "eval")
    left = {
        name: sizes[: 1 + max(rng.randrange(len(sizes)), rng.randrange(len(sizes)))]
        for name, sizes in choices.items()
    }
    while True:
        sizes = {name: each[-1] for name, each in left.items()}
        reducible = [name for name, each in left.items() for _ in each[1:]]
        if not reducible or evaluate(cost, sizes) <= budget:
            return sizes
        name = rng.choice(reducible)
        matters = evaluate(cost, sizes | {name: left[name][0]}) < evaluate(cost, sizes)
        if matters or rng.random() < 0.05:
            left[name].pop()


class Writer:
    """Sizes have names of one letter. Each is a constant or an argument of the kernel."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed = seed
        # Where sums are not exact they show their order, which only fast math may change.
        self.is_exact = rng.random() < 0.8
        self.in_order = False
        self.storages = rng.choice(
            [["array"]] * 6
            + [["field"]] * 3
            + [["array", "strided", "transposed"], ["blocked"], FIELDS, ["array", *FIELDS]]
        )
        self.block = rng.choice([2, 4, 4, 8, 8, 16])
        self.block_shape = tuple(self.block // self.pick(1, 1, 1, 2) for _ in range(5))
        self.within_block = self.pick("rows", "rows", "rows", "columns", "blocks")
        # Odd subscripts turn many passes away, so half of the nests have none.
        self.is_regular = self.chance(0.5)
        self.special = rng.choice([0, 0, 0, 0.002, 0.03, 0.5, 0.97])
        self.in_blocks = set()  # sizes that must fill whole blocks, which a struct-for visits
        self.constant_share = self.pick(0, 0, 0.5, 1)  # of the sizes
        self.lines = []
        self.arrays = []
        self.inputs = {}
        self.depth = 1
        self.variables = 0
        self.open_loops = []  # the trips of each, and whether it is serial
        self.trips, self.iterations = ["0"], ["0"]

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return self.rng.choice(choices)

    def dtype(self, sums=True):
        """A sum of halves is soon too large to be exact."""
        dtype = self.rng.choice(self.pick(FLOATS, INTEGERS))
        return "f32" if dtype == "f16" and sums and self.is_exact else dtype

    def width(self):
        return self.pick(0, 0, 0, 0, 0, 0, 0, 2, 3, 4)

    def name(self, stem):
        self.variables += 1
        return f"{stem}{self.variables}"

    def write(self, *lines):
        self.lines += ["    " * self.depth + line for line in lines]

    def let(self, stem, value):
        name = self.name(stem)
        self.write(f"{name} = {value}")
        return name

    @contextmanager
    def inside(self, header):
        self.write(header + ":")
        self.depth += 1
        yield
        self.depth -= 1

    @contextmanager
    def sometimes_masked(self, probability, *scopes):
        if self.chance(probability):
            with self.inside(f"if {self.condition(*scopes)}"):
                yield
        else:
            yield

    def array(self, dtype, shape, fill=None, components=0, storage=None, stem="a"):
        storage = storage or self.rng.choice(self.storages)
        if fill is None:
            fill = numbers(self.is_exact, self.special)
        shifts = storage == "offset" or (storage == "blocked" and self.chance(0.15))
        offset = tuple(self.pick(-17, -1, 3, 16) if shifts else 0 for _ in shape)
        block = self.block_shape[-len(shape) :] if storage == "blocked" else (1,) * len(shape)
        layout = storage, offset, block, self.within_block
        self.arrays.append(Array(self.name(stem), dtype, tuple(shape), components, fill, *layout))
        return self.arrays[-1]

    def view(self, base, columns):
        """A second name for all but the first columns of an array."""
        shape = [*base.shape[:-1], f"{base.shape[-1]} - {columns}"]
        view = self.array(base.dtype, shape, None, base.components, "array", "view")
        view.view_of = base, columns
        return view

    def output(self, dtype, axes, components=0):
        return self.array(dtype, [axis.extent for axis in axes], None, components, stem="out")

    def keep(self, value, dtype, axes, components=0):
        axes = axes or [Axis("0", "1")]
        self.write(f"{self.output(dtype, axes, components)[indices(axes)]} = {value}")

    def bound(self, extent):
        """The formula itself, or the shape of an array that has it."""
        shapes = [
            f"{array.name}.shape[{k}]"
            for array in self.arrays
            for k, each in enumerate(array.shape)
            if each == extent and array.storage != "blocked"
        ]
        return self.rng.choice(shapes) if shapes and self.chance(0.6) else extent

    def loop_over(self, variables, iterable, trips, serial=False):
        if serial and self.depth == 1:
            self.write("ti.loop_config(serialize=True)")
        return self.repeated(f"for {', '.join(variables)} in {iterable}", trips, serial)

    @contextmanager
    def repeated(self, header, trips, serial):
        """Notes what the loop will cost the interpreter."""
        self.open_loops.append((trips, serial or self.in_order or self.depth > 1))
        self.trips.append(product(each for each, is_serial in self.open_loops if is_serial))
        self.iterations.append(product(each for each, _ in self.open_loops))
        with self.inside(header):
            yield
        self.open_loops.pop()

    @contextmanager
    def loop(self, axes, serial=False, over=None, whole=False):
        """Visits every index, or unless `whole` perhaps not the first few of an axis. It may be a
        struct-for, `over` an array of that shape."""
        variables, trips = indices(axes), product(axis.extent for axis in axes)
        if over and over.storage == "blocked" and not all(map(str.isalpha, over.shape)):
            over = None
        if over and self.depth == 1 and not serial and self.chance(0.6):
            shifted = [f"{k}_shifted" for k in variables] if any(over.offset) else variables
            with self.loop_over(shifted, over.name, trips):
                if any(over.offset):
                    pairs = zip(variables, over.offset, strict=True)
                    self.write(*(f"{k} = {k}_shifted - {by}" for k, by in pairs))
                if over.storage == "blocked":
                    self.in_blocks |= names_in(product(over.shape))
                yield
            return
        bounds = [self.bound(axis.extent) for axis in axes]
        if self.chance(0.1) and not whole:
            k = self.rng.randrange(len(axes))
            part = f"{self.pick(1, 3)}, {bounds[k]}"
            bounds[k] = self.pick(part if len(axes) == 1 else f"({part})", f"ti.i64({bounds[k]})")
        bounds = ", ".join(bounds)
        iterable = f"range({bounds})" if len(axes) == 1 else f"ti.ndrange({bounds})"
        with self.loop_over(variables, iterable, trips, serial):
            yield

    def constant(self, dtype, value, components=0):
        scalar = (
            f"ti.{dtype}({float(value) if is_float(dtype) and isinstance(value, int) else value})"
        )
        return f"ti.Vector([{', '.join([scalar] * components)}])" if components else scalar

    def subscript(self, axis):
        """Another axis, whose index follows from this one's."""
        k, extent = axis
        if self.is_regular or self.chance(0.7):
            return axis
        if self.chance(0.3):
            listed = self.array(self.pick("i32", "i32", "i64", "u8"), [extent], below("t + 1"))
            return Axis(f"ti.cast({listed[k]}, ti.i32)", "t + 1")
        return self.pick(
            Axis(f"{k} + 1", f"{extent} + 1"),
            Axis(f"{k} + 2", f"{extent} + 5"),
            Axis(f"2 * ({k})", f"2 * ({extent})"),
            Axis(f"({k}) // 2", extent),
            Axis(f"{extent} - 1 - ({k})", extent),
            Axis(f"ti.max({k} - 1, 0)", extent),
            Axis(f"({k} + 1) % ({extent})", extent),
        )

    def read(self, dtype, axes, components=0):
        """An element of an input, which is usually contiguous along the last of the axes."""
        stored = dtype
        if self.chance(0.2):
            stored = self.rng.choice(FLOATS + INTEGERS if is_float(dtype) else INTEGERS)
        axes = [self.subscript(axis) for axis in axes] or [Axis("0", "1")]
        if not self.is_regular and self.chance(0.15):
            self.rng.shuffle(axes)
        if len(axes) == 2 and self.chance(0.1):
            (i, rows), (j, columns) = axes
            axes = [Axis(f"({i}) * ({columns}) + {j}", product([rows, columns]))]
        width = components or (0 if self.is_regular else self.width())
        shape = tuple(axis.extent for axis in axes)
        key = stored, is_float(dtype), shape, width
        if key not in self.inputs or self.chance(0.4):
            fill = extremes if not is_float(dtype) and self.chance(0.5) else None
            self.inputs[key] = self.array(stored, shape, fill, width)
        text = self.inputs[key][indices(axes)]
        if width and not components:
            text += f"[{self.rng.randrange(width)}]"
        return text if stored == dtype else f"ti.cast({text}, ti.{dtype})"

    def leaf(self, dtype, scopes):
        axes = self.rng.choice(scopes)
        if self.chance(0.1):
            return self.constant(dtype, self.pick(1, 2, 3))
        if axes and self.chance(0.1):
            return f"ti.cast(({axes[-1].index}){' % 5' * is_float(dtype)}, ti.{dtype})"
        return self.read(dtype, axes)

    def term(self, dtype, *scopes, components=0):
        """A short expression. Each scope lists the axes that one read may use, and the first is
        always read."""
        text = self.read(dtype, scopes[0], components)
        for _ in range(self.pick(0, 0, 1, 1, 1, 2)):
            forms = ["{} * {}", "{} * {}", "({} + {})", "({} - {})", "ti.abs({} - {})"]
            forms += ["ti.max({}, {})"] if is_float(dtype) else ["({} ^ {})", "ti.min({}, {})"]
            if not components and self.chance(0.1):
                forms = [f"({{}} if {self.condition(*scopes)} else {{}})"]
            text = self.rng.choice(forms).format(text, self.leaf(dtype, scopes))
        return text

    def condition(self, *scopes):
        axes = self.rng.choice(scopes)
        if axes and self.chance(0.2):
            k, other = axes[-1].index, self.rng.choice(self.rng.choice(scopes) or axes).index
            return self.pick(f"({k}) % 3 != 1", f"{k} > 5", f"{k} != {other} + 1", f"{k} < 19")
        dtype = self.dtype(sums=False)
        comparison = self.pick("<", ">", ">=", "<=", "!=", "==")
        return f"{self.read(dtype, axes)} {comparison} {self.constant(dtype, self.pick(0, 1, 3))}"

    def rare_condition(self, axes):
        dtype = self.dtype(sums=False)
        marks = self.array(dtype, [axis.extent for axis in axes], rare_ones)
        return f"{marks[indices(axes)]} {self.pick('>', '!=')} {self.constant(dtype, 0)}"

    def operation(self, dtype):
        others = ["mul"] if is_float(dtype) else ["mul", "and", "or", "xor"]
        return self.pick("add", "add", "add", "add", "sub", "min", "max", self.rng.choice(others))

    def operand(self, operation, dtype, *scopes, components=0):
        """A term that neither overflows a float product nor soon decides the result."""
        if operation == "mul" and is_float(dtype):
            return f"ti.cast(ti.select({self.condition(*scopes)}, -1, 1), ti.{dtype})"
        term = self.term(dtype, *scopes, components=components)
        if operation in ("and", "or") and not components:
            rare = f"ti.cast({term} == {self.constant(dtype, 3)}, ti.{dtype})"
            bit = f"({rare} << ({(scopes[0] or [Axis('0', '1')])[-1].index}) % 7)"
            return bit if operation == "or" else f"~{bit}"
        return f"({term} | {self.constant(dtype, 1)})" if operation == "mul" else term

    def accumulate(self, target, operation, value, plain=0.3):
        is_plain = self.chance(plain)
        if operation not in SYMBOLS:
            call = f"{operation}({target}, {value})"
            self.write(f"{target} = ti.{call}" if is_plain else f"ti.atomic_{call}")
        elif is_plain:
            self.write(f"{target} = {target} {SYMBOLS[operation]} ({value})")
        else:
            self.write(f"{target} {SYMBOLS[operation]}= {value}")

    def cost(self):
        """A formula for the share that some sizes take of what the interpreter can afford."""
        counts = [" + ".join(self.iterations), *(product(array.shape) for array in self.arrays)]
        trips = f"({' + '.join(self.trips)}) / {MOST_TRIPS}"
        return f"max({trips}, max({', '.join(counts)}) / {MOST_ITERATIONS})"

    def finish(self):
        """Draws the sizes, several times where the same code can take others."""
        body, cost = "\n".join(self.lines), self.cost()
        names = sorted(names_in(f"{cost} {body}") & set("nmptw"))
        in_fields = names_in(" ".join(product(each.shape) for each in self.arrays if each.is_field))
        self.constants = [name for name in names if self.chance(self.constant_share)]
        choices = {name: SIZES[1:] if name in in_fields else SIZES for name in names}
        for name in self.in_blocks:
            choices[name] = sorted({-(-size // self.block) * self.block for size in SIZES[1:]})
        self.sizes = [draw_sizes(self.rng, choices, cost, 1)]
        fixed = {name: [self.sizes[0][name]] for name in {*self.constants, *in_fields}}
        if len(fixed) < len(names):
            self.sizes += [draw_sizes(self.rng, choices | fixed, cost, k) for k in (0.15, 0.03)]
        parameters = [array.annotation() for array in self.arrays if not array.is_field]
        parameters += [f"{name}: ti.i32" for name in names if name not in self.constants]
        self.source = f"@ti.kernel\ndef run({', '.join(parameters)}):\n{body}\n"
