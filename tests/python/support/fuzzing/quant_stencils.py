"""Random stencils on quant arrays. One text is both the kernel's expression and NumPy's."""

import random
import runpy
from types import SimpleNamespace

import numpy as np

import taichi_lite as ti

from ..quantized import wrapped

KERNEL = """
import taichi_lite as ti

@ti.func
def guarded(field: ti.template(), i, j):
    value = 0
    if {top} <= i < {bottom} and {left} <= j < {right}:
        value = field[i, j]
    return value

@ti.kernel
def step(a: ti.template(), b: ti.template(), y: ti.template(), n: int, margin: int) -> int:
    total = 0
    for i, j in {space}:
        if {condition}:
            y[i, j] {operator} {value}
        {otherwise}
        total += {counted}
    return total
"""


class _Array:
    """Its indices may be arrays."""

    def __init__(self, values, origin):
        self.values, self.origin = values.astype(np.int32), origin

    def __getitem__(self, indices):
        counted = zip(indices, self.origin, self.values.shape, strict=True)
        return self.values[tuple((index - first) % extent for index, first, extent in counted)]

    def guarded(self, i, j):
        (top, left), (rows, columns) = self.origin, self.values.shape
        return self[i, j] * ((top <= i) & (i < top + rows) & (left <= j) & (j < left + columns))


def _as_integers(values):
    return np.asarray(values).astype(np.int32)


_NUMPY = {
    "ti": SimpleNamespace(
        min=np.minimum,
        max=np.maximum,
        abs=np.abs,
        select=np.where,
        i32=_as_integers,
        u8=lambda values: np.asarray(values).astype(np.uint8),
    ),
    "guarded": _Array.guarded,
}


class Stencil:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed = seed
        self.word = rng.choice([8, 16, 32, 32, 64])
        self.bits = rng.choice([1, 1, 1, 1, 2, 3])
        most = self.word // self.bits
        count = rng.choice([most, most, rng.randint(2, most)])
        self.per_word = rng.choice([(1, count)] * 4 + [(count, 1), (2, count // 2)])
        self.blocks = [rng.choice([3, 4]), rng.choice([3, 4])]
        self.block = [rng.choice([1, 2]) if n > 2 else rng.choice([2, 3]) for n in self.per_word]
        self.block[1] *= rng.choice([1, 1, 8])
        self.shape = tuple(int(n) for n in np.prod([self.blocks, self.block, self.per_word], 0))
        self.origin = rng.choice([(0, 0), (0, 0), (-5, 3), (2, -self.shape[1])])
        self.parent = rng.choice(["dense", "dense", "pointer"])
        self.signed = [rng.random() < 0.2 for _ in "aby"]
        self.margin = rng.choice([0, 0, 1, 2])
        self.operator = rng.choice(["=", "=", "=", "+=", "^=", "|="])
        self.value = self._expression(3)
        self.condition = rng.choice(["n == n", self._comparison(2)])
        self.alternative = rng.choice([None, self._expression(1)])
        self.counted = rng.choice(["0", "n", self._expression(1)])

    def _load(self):
        rng, field = self.rng, self.rng.choice("ab")
        form = rng.choice(["near", "near", "guarded", "periodic"])
        if form == "near":
            di, dj = (rng.randint(-self.margin, self.margin) for _ in "ij")
            return f"{field}[i + {di}, j + {dj}]"
        di, dj = (rng.choice([-1, 0, 1, rng.randint(-70, 70)]) for _ in "ij")
        if form == "guarded" or self.origin != (0, 0):
            return f"guarded({field}, i + {di}, j + {dj})"
        return f"{field}[(i + {di}) % {self.shape[0]}, (j + {dj}) % {self.shape[1]}]"

    def _comparison(self, depth):
        relation = self.rng.choice(["<", "<=", "==", "!=", ">", ">="])
        return f"ti.i32({self._expression(depth - 1)} {relation} {self._expression(depth - 1)})"

    def _expression(self, depth):
        rng = self.rng
        if depth <= 0:
            others = ["i", "j", "n", "(j & 3)", f"ti.i32({rng.randint(-3, 40)})"]
            return self._load() if rng.random() < 0.7 else rng.choice(others)
        a, b = self._expression(depth - 1), self._expression(rng.randrange(depth))
        return rng.choice(
            [
                f"({a} + {b})",
                f"({a} {rng.choice('+-&|^')} {b})",
                f"({a} * {rng.choice(['3', self._load()])})",
                f"({a} {rng.choice(['<<', '>>'])} {rng.randint(0, 2)})",
                f"ti.{rng.choice(['min', 'max'])}({a}, {b})",
                f"{rng.choice(['-', '~', 'ti.abs'])}({a})",
                f"ti.i32(ti.u8({a}) >> 1)",
                f"ti.select({self._comparison(depth)}, {a}, {b})",
                self._comparison(depth),
            ]
        )

    def source(self):
        (top, left), (bottom, right) = self.origin, np.add(self.origin, self.shape)
        margin = "margin" if self.seed % 2 else self.margin
        inner = f"({top} + {margin}, {bottom} - {margin}), ({left} + {margin}, {right} - {margin})"
        return KERNEL.format(
            **vars(self),
            top=top,
            left=left,
            bottom=bottom,
            right=right,
            space="a" if self.margin == 0 and self.seed % 3 else f"ti.ndrange({inner})",
            otherwise=f"else: y[i, j] = {self.alternative}" if self.alternative else "",
        )

    def _start(self):
        rng = np.random.default_rng(self.seed)
        arrays = [rng.integers(0, 2**self.bits, self.shape) for _ in "aby"]
        return [
            wrapped(values, self.bits, signed).astype(np.int32)
            for values, signed in zip(arrays, self.signed, strict=True)
        ]

    def run(self, folder):
        """What `y` holds afterwards, and the total."""
        (folder / "stencil.py").write_text(self.source())
        step = runpy.run_path(folder / "stencil.py")["step"]
        blocks = getattr(ti.root, self.parent)(ti.ij, self.blocks)
        fields = [ti.field(ti.types.quant.int(self.bits, each, ti.i32)) for each in self.signed]
        for field in fields:
            words = blocks.dense(ti.ij, self.block).quant_array(ti.ij, self.per_word, self.word)
            words.place(field, offset=self.origin)
        fields[2].copy_from(fields[0])  # which activates every block
        for field, values in zip(fields, self._start(), strict=True):
            field.from_numpy(values)
        total = step(*fields, 7, self.margin)
        return fields[2].to_numpy(), total

    def expected(self):
        a, b, y = self._start()
        inner = tuple(slice(self.margin, extent - self.margin) for extent in self.shape)
        i, j = (
            _as_integers(k + first)[inner]
            for k, first in zip(np.indices(self.shape), self.origin, strict=True)
        )
        names = {"a": _Array(a, self.origin), "b": _Array(b, self.origin), "n": np.int32(7)}

        def value_of(text):
            return np.broadcast_to(eval(text, _NUMPY | names | {"i": i, "j": j}), i.shape)

        old, value = y[inner], value_of(self.value)
        new = {"=": value, "+=": old + value, "^=": old ^ value, "|=": old | value}[self.operator]
        kept = value_of(self.alternative) if self.alternative else old
        y[inner] = np.where(value_of(self.condition), new, kept)
        total = value_of(self.counted).sum(dtype=np.int64)
        return wrapped(y, self.bits, self.signed[2]), int(wrapped(total, 32, True))
