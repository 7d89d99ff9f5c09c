"""Random kernels whose threads cooperate. Each piece has its source, and a function that runs it on
one block in NumPy, with a mask of the threads that are there."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import warps

VARIABLES = 4
TABLE = 53
LOCAL = 20
DIVISORS = [2, 3, 4, 8, 12, 16, 32, 48, 64, 96, 100, 128, 256, 512]


@dataclass
class Piece:
    source: str | list[str]
    run: Callable


class Block:
    """The state of one block. `gone` holds the threads that have left, by where they go on."""

    def __init__(self, program, number, table, totals):
        self.size = size = program.block_dim
        self.exists = number * size + np.arange(size) < math.prod(program.extents)
        self.names = program.indices(number * size + np.arange(size))
        self.names |= {"t": np.arange(size), "b": np.full(size, number)}
        self.names |= {f"v{k}": self.names["i0"] + k for k in range(VARIABLES)}
        self.table, self.totals = table, totals
        self.pad, self.pairs = np.zeros(size, int), np.zeros((2, size, 2), int)
        self.tile = np.zeros(size, int)
        self.bins, self.local = np.zeros(5, int), np.zeros((size, LOCAL), int)
        self.gone = {"break": np.zeros(size, bool), "continue": np.zeros(size, bool)}
        self.has_partial_barrier = False

    def set(self, name, values, here):
        self.names[name] = np.where(here, wrapped(values), self.names.get(name, 0))

    def wait(self, here):
        self.has_partial_barrier |= bool((here != self.exists).any())

    def run(self, pieces, here):
        for piece in pieces:
            here = here & ~self.gone["break"] & ~self.gone["continue"]
            if here.any():
                piece.run(self, here)


def wrapped(values):
    return np.asarray(values).astype(np.int32).astype(int)


def indented(pieces):
    return ["    " + line for piece in pieces for line in piece.source] or ["    pass"]


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.block_dim = rng.choice([1, 7, 16, 32, 32, 48, 64, 64, 96, 100, 128, 144, 256])
        self.row = rng.choice([n for n in range(1, 41) if self.block_dim % n == 0][-4:])
        # Any other exchange may keep the threads of a warp in one vector.
        self.uses_only_tiles = rng.random() < 0.3
        self.uses_warps = not self.uses_only_tiles and rng.random() < 0.6
        self.diverges = rng.random() < 0.7
        self.is_across = rng.random() < 0.5
        self.counters = []
        count = self.block_dim * rng.randint(1, 5) + rng.choice([0, 0, 1, 5, 37])
        self.extents = rng.choice(
            [[count], [count], [count // 16 + 1, 16], [3, count // 24 + 1, 8]]
        )
        self.start = rng.choice([0, 0, 0, 64, -96, 5])
        self.counts_down = len(self.extents) == 1 and rng.random() < 0.15
        self.is_static = rng.random() < 0.5
        self.body = self.statements(0, True, rng.randint(3, 8))

    def indices(self, positions):
        places = np.unravel_index(positions % math.prod(self.extents), self.extents)
        first = self.extents[0] - 1 - places[0] if self.counts_down else places[0]
        return {f"i{k}": place for k, place in enumerate([first + self.start, *places[1:]])}

    def source(self):
        first = self.extents[0] if self.is_static else "n"
        bounds = f"{self.start}, {self.start} + {first}"
        space = f"ti.ndrange(({bounds}), {str(self.extents[1:])[1:-1]})"
        if len(self.extents) == 1:
            down = f"range({self.start} + {first} - 1, {self.start - 1}, -1)"
            space = down if self.counts_down else f"range({bounds})"
        size, array = self.block_dim, "ti.types.ndarray()"
        lines = [
            "t = block.thread_idx()",
            f"b = ti.global_thread_idx() // {size}",
            f"pad = block.SharedArray({size}, ti.i32)",
            f"pairs = block.SharedArray((2, {size}), ti.types.vector(2, ti.i64))",
            f"tile = block.SharedArray(({size // self.row}, {self.row}), ti.f32)",
            "bins = block.SharedArray(5, ti.i32)",
            f"local = ti.Vector([0] * {LOCAL})",
            *(f"v{k} = i0 + {k}" for k in range(VARIABLES)),
            *(line for piece in self.body for line in piece.source),
            *(f"out[ti.global_thread_idx(), {k}] = v{k}" for k in range(VARIABLES)),
        ]
        return "\n".join(
            [
                "import taichi_lite as ti",
                "from taichi_lite.simt import block, subgroup, warp",
                "@ti.kernel",
                f"def kernel(n: int, table: {array}, totals: {array}, out: {array}):",
                f"    ti.loop_config(block_dim={size})",
                f"    for {', '.join(f'i{k}' for k in range(len(self.extents)))} in {space}:",
                *("        " + line for line in lines),
            ]
        )

    def interpret(self, table, totals, out):
        """Returns whether only part of some block reached a barrier."""
        is_partial = False
        for number in range(-(-len(out) // self.block_dim)):
            block = Block(self, number, table, totals)
            block.run(self.body, block.exists)
            ended = block.exists & ~block.gone["continue"]
            values = np.stack([block.names[f"v{k}"] for k in range(VARIABLES)], axis=1)
            out[number * self.block_dim + np.flatnonzero(ended)] = values[ended]
            is_partial |= block.has_partial_barrier
        return is_partial

    def value(self, depth=2, uniform=False):
        rng = self.rng
        if depth == 0 or rng.random() < 0.2:
            own = ["t", *self.indices(0), *(f"v{k}" for k in range(VARIABLES))]
            name = rng.choice(["b", *self.counters, *([] if uniform else own)])
            return Piece(name, lambda s: s.names[name])
        left, number = self.value(depth - 1, uniform), rng.choice(DIVISORS)
        if rng.random() < 0.15:
            return Piece(f"table[{left.source} % {TABLE}]", lambda s: s.table[left.run(s) % TABLE])
        if rng.random() < 0.1:
            source = f"({left.source} - {left.source} // {number} * {number})"
            return Piece(source, lambda s: left.run(s) % number)
        if rng.random() < 0.55:
            op, right = rng.choice(["//", "%", "*", "+"]), Piece(str(number), lambda s: number)
        else:
            op, right = rng.choice("+-*^"), self.value(depth - 1, uniform)
        apply = {"//": np.floor_divide, "%": np.mod, "*": np.multiply, "+": np.add}
        apply = (apply | {"-": np.subtract, "^": np.bitwise_xor})[op]
        source = f"({left.source} {op} {right.source})"
        return Piece(source, lambda s: wrapped(apply(left.run(s), right.run(s))))

    def below(self, end, uniform=False):
        value = self.value(uniform=uniform)
        return Piece(f"({value.source} % {end})", lambda s: value.run(s) % end)

    def condition(self, uniform=False):
        value, limit = self.below(5, uniform), self.rng.randint(1, 4)
        return Piece(f"{value.source} < {limit}", lambda s: value.run(s) < limit)

    def steers_all_alike(self):
        return not self.diverges or self.rng.random() < 0.4

    def target(self):
        return f"v{self.rng.randrange(VARIABLES)}"

    def statements(self, depth, may_wait, count=None):
        makers = [self.assignment, self.local_array, self.own_vector, self.global_atomic, self.exit]
        makers += [self.warp_op] * (3 if self.uses_warps else 0)
        if may_wait:
            others = [self.exchange, self.exchange, self.shared_atomic]
            makers += [self.vote, self.tile_product]
            makers += [self.tile_product] * 6 if self.uses_only_tiles else others
        nested = [self.branch, self.loop] * 2 if depth < 3 else []
        chosen = self.rng.choices(makers + nested, k=count or self.rng.randint(1, 3))
        return [make(depth + 1, may_wait) if make in nested else make() for make in chosen]

    def assignment(self):
        name, value = self.target(), self.value(3)
        return Piece([f"{name} = {value.source}"], lambda s, here: s.set(name, value.run(s), here))

    def local_array(self):
        name, to, value, at = self.target(), self.below(LOCAL), self.value(), self.below(LOCAL)

        def run(s, here):
            s.local[here, to.run(s)[here]] = value.run(s)[here]
            s.set(name, s.names[name] + s.local[np.arange(s.size), at.run(s)], here)

        return Piece([f"local[{to.source}] = {value.source}", f"{name} += local[{at.source}]"], run)

    def own_vector(self):
        name, value, at = self.target(), self.value(), self.below(3)
        lines = [
            "triple = ti.Vector([1, 2, 3])",
            "for q in range(3):",
            f"    triple[(q + 1) % 3] += triple[q] * {value.source}",
            f"{name} = triple[{at.source}]",
        ]

        def run(s, here):
            triple = np.tile([[1], [2], [3]], s.size)
            for q in range(3):
                triple[(q + 1) % 3] = wrapped(triple[(q + 1) % 3] + triple[q] * value.run(s))
            s.set(name, triple[at.run(s), np.arange(s.size)], here)

        return Piece(lines, run)

    def tile_product(self):
        """The threads lie along the tile's rows or its columns. Its floats are small integers."""
        name, value, rows = self.target(), self.below(9), self.block_dim // self.row
        is_across, trips = self.is_across, min(rows, self.row)
        place = f"t // {self.row}, t % {self.row}" if is_across else f"t % {rows}, t // {rows}"
        lines = [
            f"y, x = {place}",
            f"tile[y, x] = {value.source}",
            "block.sync()",
            "total = 0.5 * t + 1.0",
            f"for q in range({trips}):",
            "    total += tile[y, q] * tile[q, x]",
            f"{name} = ti.i32(2 * total)",
            "block.sync()",
        ]

        def run(s, here):
            s.wait(here)
            t, tile = s.names["t"], s.tile.reshape(rows, self.row)
            y, x = divmod(t, self.row) if is_across else divmod(t, rows)[::-1]
            tile[y[here], x[here]] = value.run(s)[here]
            s.set(name, t + 2 + 2 * (tile[:, :trips] @ tile[:trips])[y, x], here)

        return Piece(lines, run)

    def global_atomic(self):
        at, value = self.below(self.rng.choice([1, 4]), self.rng.random() < 0.3), self.below(9)
        if self.rng.random() < 0.4:
            at = Piece("4", lambda s: np.full(s.size, 4))
        return Piece(
            [f"totals[{at.source}] += {value.source}"],
            lambda s, here: np.add.at(s.totals, at.run(s)[here], value.run(s)[here]),
        )

    def exit(self):
        word = self.rng.choice(["break", "continue"]) if self.counters else "continue"
        first, second = (self.condition(self.steers_all_alike()) for _ in range(2))

        def run(s, here):
            s.gone[word] = s.gone[word] | (here & first.run(s) & second.run(s))

        return Piece([f"if {first.source} and {second.source}:", f"    {word}"], run)

    def exchange(self):
        name, value, at = self.target(), self.value(), self.below(self.block_dim)
        shift, half = self.rng.choice([0, 0, 1, 9]), self.rng.choice([None, 0, 1])
        to = f"(t + {shift}) % {self.block_dim}" if shift else "t"
        write, read = f"pad[{to}] = {value.source}", f"pad[{at.source}]"
        if half is not None:
            write = f"pairs[{half}, {to}] = ti.Vector([{value.source}, t])"
            read = f"ti.i32(pairs[{half}, {at.source}].sum())"

        def run(s, here):
            s.wait(here)
            places = ((s.names["t"] + shift) % s.size)[here]
            if half is None:
                s.pad[places] = value.run(s)[here]
            else:
                s.pairs[half, places] = np.stack([value.run(s), s.names["t"]], axis=1)[here]
            s.set(name, (s.pad if half is None else s.pairs[half].sum(axis=1))[at.run(s)], here)

        return Piece([write, "block.sync()", f"{name} = {read}", "block.sync()"], run)

    def shared_atomic(self):
        name, to, value, at = self.target(), self.below(5), self.below(1000), self.below(5)
        op, apply = self.rng.choice([("add", np.add), ("max", np.maximum), ("xor", np.bitwise_xor)])

        def run(s, here):
            s.wait(here)
            apply.at(s.bins, to.run(s)[here], value.run(s)[here])
            s.set(name, s.bins[at.run(s)], here)

        update = f"ti.atomic_{op}(bins[{to.source}], {value.source})"
        return Piece([update, "block.sync()", f"{name} = bins[{at.source}]", "block.sync()"], run)

    def vote(self):
        name, condition = self.target(), self.condition()
        kind, apply = self.rng.choice([("all", np.all), ("any", np.any), ("count", np.sum)])

        def run(s, here):
            s.wait(here)
            s.set(name, s.names[name] + apply(condition.run(s)[here]), here)

        return Piece([f"{name} += block.sync_{kind}_nonzero({condition.source})"], run)

    def warp_op(self):
        name, value, amount = self.target(), self.below(4), self.below(32, self.rng.random() < 0.4)
        if self.rng.random() < 0.5:
            distance = self.rng.choice([0, 1, 4, 16, 31])
            amount = Piece(str(distance), lambda s: np.full(s.size, distance))
        template, apply = self.rng.choice(warps.OPS)
        dtype = self.rng.choice(["i32", "u8", "i64", "f32", "f64", "f16"])
        call = template.format(v=value.source, a=amount.source, c=f"ti.{dtype}({value.source})")

        def run(s, here):
            s.set(name, warps.in_each_warp(apply, value.run(s), amount.run(s), here), here)

        return Piece([f"{name} = ti.i32({call})"], run)

    def branch(self, depth, may_wait):
        uniform = self.steers_all_alike()
        condition, waiting = self.condition(uniform), self.rng.randrange(2)
        sides = [self.statements(depth, may_wait and (uniform or k == waiting)) for k in range(2)]

        def run(s, here):
            holds = condition.run(s)
            s.run(sides[0], here & holds)
            s.run(sides[1], here & ~holds)

        lines = [f"if {condition.source}:", *indented(sides[0]), "else:", *indented(sides[1])]
        return Piece(lines, run)

    def loop(self, depth, may_wait):
        trips, counter = self.below(4, self.steers_all_alike()), f"k{depth}"
        self.counters.append(counter)
        body = self.statements(depth, may_wait)
        self.counters.pop()

        def run(s, here):
            ends, outer = trips.run(s), s.gone
            s.gone = {"break": np.zeros(s.size, bool)}
            for trip in range(ends.max()):
                s.names[counter] = np.full(s.size, trip)
                s.gone["continue"] = np.zeros(s.size, bool)
                s.run(body, here & (trip < ends))
            s.gone = outer

        if self.rng.random() < 0.7:
            return Piece([f"for {counter} in range({trips.source}):", *indented(body)], run)
        start = f"trip{depth}, end{depth} = 0, {trips.source}"
        step = f"    now{depth}, trip{depth} = trip{depth}, trip{depth} + 1"
        lines = [start, f"while trip{depth} < end{depth}:", step, *indented(body)]
        return Piece([line.replace(counter, f"now{depth}") for line in lines], run)
