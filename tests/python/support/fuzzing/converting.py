"""Random expressions that pass between floats, integers and conditions of different widths."""

import math
import random

import numpy as np

from . import narrowing, reference
from .narrowing import LENGTH, Expression, combine

FLOATS = {name: np.dtype(reference.DTYPES[name]) for name in ("f16", "f32", "f64")}
DTYPES = narrowing.DTYPES | FLOATS
NUMBERS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, 0.1, 255.0, math.inf, -math.inf, math.nan]

COMPARISONS = [
    ("({} < {})", np.less),
    ("({} <= {})", np.less_equal),
    ("({} > {})", np.greater),
    ("({} >= {})", np.greater_equal),
    ("({} == {})", np.equal),
    ("({} != {})", np.not_equal),
]
LOGIC = [
    ("({} & {})", np.logical_and),
    ("({} | {})", np.logical_or),
    ("({} ^ {})", np.logical_xor),
    ("({} and {})", np.logical_and),
    ("({} or not {})", lambda a, b: a | ~b),
]


def extreme(pick):
    """A number beats a NaN, a signalling one too."""
    return lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, pick(a, b)))


def round_away(a):
    whole = np.trunc(a)
    return np.where(np.abs(a - whole) >= 0.5, whole + np.sign(a), whole)


EXTREMES = [("ti.min({}, {})", extreme(np.minimum)), ("ti.max({}, {})", extreme(np.maximum))]
ARITHMETIC = [
    ("({} + {})", np.add),
    ("({} - {})", np.subtract),
    ("({} * {})", np.multiply),
    ("({} / {})", np.divide),
]
FUNCTIONS = [
    ("abs({})", np.abs),
    ("(-{})", np.negative),
    ("ti.floor({})", np.floor),
    ("ti.ceil({})", np.ceil),
    ("ti.round({})", round_away),
    ("ti.sqrt({})", np.sqrt),
]


def random_inputs():
    """The floats start with every pair of special values, and end with arbitrary bits."""
    rng = np.random.default_rng(1)
    inputs = narrowing.random_inputs()
    for name, dtype in FLOATS.items():
        limits = np.finfo(dtype)
        edges = [0.0, -0.0, 1, -0.5, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
        edges = np.array([*edges, np.nextafter(dtype.type(0.5), dtype.type(0))], dtype)
        powers = 2.0 ** rng.integers(-2, min(limits.maxexp, 66), (2, 200))
        values = [
            [np.repeat(edges, 10), np.tile(edges, 10)],
            (rng.uniform(-1, 1, (2, 200)) * powers).astype(dtype),
            (rng.integers(-9, 10, (2, 115)) / 2).astype(dtype),
            inputs["u" + name[1:]][:, 64:164].view(dtype),
        ]
        inputs[name] = np.concatenate(values, axis=1)
    return inputs


def constant(number, name):
    if name not in FLOATS:
        return narrowing.constant(number, name)
    source = repr(number).replace("inf", "ti.math.inf").replace("nan", "ti.math.nan")
    return Expression(f"ti.{name}({source})", np.full(LENGTH, number, DTYPES[name]))


def cast(operand, name):
    return Expression(f"ti.cast({operand.source}, ti.{name})", operand.values.astype(DTYPES[name]))


def common_range(real, integer):
    """The least and the greatest whole number that both types hold."""
    floats, integers = np.finfo(DTYPES[real]), np.iinfo(DTYPES[integer])
    spare = max(integers.max.bit_length() - floats.nmant - 1, 0)
    largest = float(floats.max)
    return max(float(integers.min), -largest), min(float(integers.max >> spare << spare), largest)


class Writer:
    """Writes expressions over the arrays `a_f32` and so on, and works out their values."""

    def __init__(self, seed, inputs):
        self.random = random.Random(seed)
        self.inputs = inputs

    def expression(self):
        with np.errstate(all="ignore"):
            return self.value(self.dtype(), self.random.choice([1, 2, 2, 3]))

    def dtype(self):
        return self.random.choice(list(self.random.choice([FLOATS, narrowing.DTYPES])))

    def value(self, name, depth):
        if depth == 0:
            row = self.random.randrange(2)
            return Expression(f"a_{name}[{row}, i]", self.inputs[name][row])
        forms = [self.conversion] * 3 + [self.selection, self.binary] * 2 + [self.flag]
        if name in FLOATS:
            forms += [self.function, self.function, self.extreme, self.reinterpretation]
        return self.random.choice(forms)(name, depth - 1)

    def other(self, name, depth):
        if self.random.random() < 0.4:
            numbers = NUMBERS if name in FLOATS else [0, 0, 1, -1, 127, 255, 2**15, 2**31]
            return constant(self.random.choice(numbers), name)
        return self.value(name, self.random.randint(0, depth))

    def pair(self, name, depth):
        return self.random.sample([self.value(name, depth), self.other(name, depth)], 2)

    def condition(self, depth):
        first = combine(*self.random.choice(COMPARISONS), *self.pair(self.dtype(), depth))
        if self.random.random() < 0.5:
            return first
        return combine(*self.random.choice(LOGIC), first, self.condition(0))

    def flag(self, name, depth):
        return cast(self.condition(depth), name)

    def selection(self, name, depth):
        """Half of these choose among what they compare, which LLVM takes for a min or an abs."""
        choices = self.pair(name, depth)
        if self.random.random() < 0.5:
            condition = self.condition(self.random.randint(0, depth))
        else:
            condition = combine(*self.random.choice(COMPARISONS), *choices)
            negated = combine("(-{})", np.negative, self.random.choice(choices))
            choices = self.random.sample([*choices, negated], 2)
        pattern = self.random.choice(["ti.select({0}, {1}, {2})", "({1} if {0} else {2})"])
        return combine(pattern, np.where, condition, *choices)

    def binary(self, name, depth):
        forms = ARITHMETIC if name in FLOATS else narrowing.BINARY
        return combine(*self.random.choice(forms), *self.pair(name, depth))

    def function(self, name, depth):
        return combine(*self.random.choice(FUNCTIONS), self.value(name, depth))

    def extreme(self, name, depth):
        """Either zero may win, so the result has +0.0 added."""
        picked = combine(*self.random.choice(EXTREMES), *self.pair(name, depth))
        return combine("({} + {})", np.add, picked, constant(0.0, name))

    def reinterpretation(self, name, depth):
        bits = self.value(self.random.choice("iu") + name[1:], depth)
        return Expression(f"ti.bit_cast({bits.source}, ti.{name})", bits.values.view(DTYPES[name]))

    def conversion(self, name, depth):
        source = self.dtype()
        value = self.value(source, depth)
        if source in FLOATS and name not in FLOATS:
            # A cast from outside the integer's range is unspecified.
            low, high = (constant(limit, source) for limit in common_range(source, name))
            value = combine(*EXTREMES[0], combine(*EXTREMES[1], value, low), high)
        return cast(value, name)
