"""Random integer expressions of the kind that LLVM narrows: widen, compute, clamp, truncate."""

import random
from typing import NamedTuple

import numpy as np

from . import reference

NAMES = [f"{kind}{bits}" for bits in (8, 16, 32, 64) for kind in "iu"]
DTYPES = {name: np.dtype(reference.DTYPES[name]) for name in NAMES}
LENGTH = 515

BINARY = [
    ("({} + {})", np.add),
    ("({} + {})", np.add),
    ("({} - {})", np.subtract),
    ("({} * {})", np.multiply),
    ("({} * {})", np.multiply),
    ("({} & {})", np.bitwise_and),
    ("({} | {})", np.bitwise_or),
    ("({} ^ {})", np.bitwise_xor),
    ("ti.min({}, {})", np.minimum),
    ("ti.max({}, {})", np.maximum),
]


class Expression(NamedTuple):
    source: str
    values: np.ndarray


def random_inputs():
    """Two rows of each dtype, in which every pair of extreme values meets."""
    rng = np.random.default_rng(0)
    inputs = {}
    for name, dtype in DTYPES.items():
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        inputs[name] = rng.integers(low, high, (2, LENGTH), dtype, endpoint=True)
        inputs[name][:, -100:] = rng.integers(-9, 10, (2, 100)).astype(dtype)
        edges = np.array([low, low + 1, -1 if low else 2, 0, 1, high // 2, high - 1, high], dtype)
        inputs[name][:, :64] = np.repeat(edges, 8), np.tile(edges, 8)
    return inputs


def constant(number, name):
    value = np.array(number % 2**64, np.uint64).astype(DTYPES[name])
    return Expression(f"ti.{name}({value})", np.full(LENGTH, value))


def cast(operand, name):
    return Expression(f"ti.cast({operand.source}, ti.{name})", operand.values.astype(DTYPES[name]))


def combine(pattern, function, *operands):
    sources, values = zip(*operands, strict=True)
    return Expression(pattern.format(*sources), function(*values))


def truncated_quotient(a, b):
    return (a - np.fmod(a, b)) // b


class Writer:
    """Writes expressions over the arrays `a_i8` and so on, and works out their values."""

    def __init__(self, seed, inputs):
        self.random = random.Random(seed)
        self.inputs = inputs
        self.narrow = "i8"

    def expression(self):
        """Starts from two narrow operands, since a deep tree soon fills the wide type."""
        self.narrow = self.random.choice(list(DTYPES)[:6])
        size = DTYPES[self.narrow].itemsize
        wide = self.random.choice([name for name in DTYPES if DTYPES[name].itemsize > size])
        value = self.binary(self.leaf(wide), wide)
        forms = [self.shift] * 4 + [self.binary, self.division] * 2
        forms += [self.clamp, self.selection, self.magnitude, self.conversion]
        for _ in range(self.random.choice([1, 1, 2, 2, 3])):
            value = self.random.choice(forms)(value, wide)
        return cast(
            value, self.random.choice([self.narrow, wide, self.random.choice(list(DTYPES))])
        )

    def number(self, name):
        power = 2 ** self.random.choice([1, 7, 8, 15, 16, 31, 32, self.random.randrange(64)])
        number = self.random.choice([1, power, power - 1, -power, self.random.randint(-12, 12)])
        return constant(number, name)

    def leaf(self, name):
        source = self.narrow if self.random.random() < 0.85 else self.random.choice(list(DTYPES))
        row = self.random.randrange(2)
        return cast(Expression(f"a_{source}[{row}, i]", self.inputs[source][row]), name)

    def other(self, name):
        if self.random.random() < 0.3:
            return self.number(name)
        if self.random.random() < 0.15:
            return self.binary(self.leaf(name), name)
        return self.leaf(name)

    def binary(self, first, name):
        return combine(*self.random.choice(BINARY), first, self.other(name))

    def shift(self, first, name):
        bits = 8 * DTYPES[name].itemsize
        count = constant(
            self.random.choice([1, 8, 15, 16, -1, *self.random.sample(range(bits), 4)]), name
        )
        if self.random.random() < 0.15:
            count = self.other(name)
        count = combine("({} & {})", np.bitwise_and, count, constant(bits - 1, name))
        if self.random.random() < 0.25:
            return combine("({} << {})", np.left_shift, first, count)
        return combine("({} >> {})", np.right_shift, first, count)

    def division(self, first, name):
        divisor = constant(self.random.choice([2, 2, -2, 3, 4, 7, -5, 10, 64, 127]), name)
        forms = [
            ("({} // {})", np.floor_divide),
            ("({} % {})", np.mod),
            ("ti.raw_div({}, {})", truncated_quotient),
            ("ti.raw_mod({}, {})", np.fmod),
        ]
        return combine(*self.random.choice(forms), first, divisor)

    def clamp(self, first, name):
        limits = np.iinfo(DTYPES[self.random.choice([self.narrow, "u8", "i16", "u16"])])
        raised = combine("ti.max({}, {})", np.maximum, first, constant(limits.min, name))
        return combine("ti.min({}, {})", np.minimum, raised, constant(limits.max, name))

    def selection(self, first, name):
        second = self.other(name)
        tests = [("({} < {})", np.less), ("({} >= {})", np.greater_equal), ("({} == {})", np.equal)]
        condition = combine(*self.random.choice(tests), first, second)
        gaps = [
            combine("({} - {})", np.subtract, *pair) for pair in [(first, second), (second, first)]
        ]
        choices = self.random.sample([first, second, *gaps, constant(0, name)], 2)
        return combine("ti.select({}, {}, {})", np.where, condition, *choices)

    def magnitude(self, first, name):
        forms = [("abs({})", np.abs), ("(-{})", np.negative), ("(~{})", np.invert)]
        return combine(*self.random.choice(forms), first)

    def conversion(self, first, name):
        return cast(cast(first, self.random.choice(list(DTYPES))), name)
