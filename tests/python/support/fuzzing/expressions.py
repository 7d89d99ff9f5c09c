"""Random well-typed expressions, each written both as kernel code and as reference code."""

from typing import NamedTuple

from .reference import FLOATS, INTEGERS, bits, promoted, wrap


class Code(NamedTuple):
    kernel: str
    reference: str


def code(kernel, reference=None, *parts):
    """Fills each side's template with that side of the parts."""
    return Code(
        kernel.format(*(part.kernel for part in parts)),
        (reference or kernel).format(*(part.reference for part in parts)),
    )


def same(template, *parts):
    return code(template, template, *parts)


INTEGER_BINARY = [
    *((f"({{}} {op} {{}})", f"{{}} {op} {{}}") for op in "+-*&|^"),
    ("({} // {})", "floor_div({}, {})"),
    ("({} % {})", "floor_mod({}, {})"),
    ("ti.raw_div({}, {})", "raw_div({}, {})"),
    ("ti.raw_mod({}, {})", "raw_mod({}, {})"),
    ("ti.min({}, {})", "min({}, {})"),
    ("ti.max({}, {})", "max({}, {})"),
]
# In these reference templates, T stands for the name of the type.
INTEGER_UNARY = [
    ("(-{})", "-{}"),
    ("(~{})", "~{}"),
    ("ti.abs({})", "abs({})"),
    ("ti.math.popcnt({})", "unsigned(T, {}).bit_count()"),
    ("ti.math.clz({})", "bits(T) - unsigned(T, {}).bit_length()"),
]
SHIFTS = [
    ("({} << {})", "{} << {}"),
    ("({} >> {})", "{} >> {}"),
    ("ti.bit_shr({}, {})", "unsigned(T, {}) >> {}"),
    ("({} ** {})", "{} ** {}"),
]
LOGICAL = [
    *((f"({{}} {op} {{}})",) * 2 for op in "&|^"),
    ("(~{})", "(1 - {})"),
    ("ti.min({}, {})", "min({}, {})"),
    ("ti.max({}, {})", "max({}, {})"),
]
ARITHMETIC = {"+": "plus({}, {})", "-": "({} - {})", "*": "times({}, {})", "/": "over({}, {})"}
FLOAT_BINARY = [
    *((f"({{}} {op} {{}})", ARITHMETIC[op]) for op in "+-*/+-*+-*/"),
    ("({} // {})",) * 2,
    ("({} % {})",) * 2,
    # Either zero may win a plain min or max; adding +0.0 hides which.
    ("(ti.min({0}, {1}) + {2})", "plus(follow(np.fmin, {0}, {1}), {2})"),
    ("(ti.max({0}, {1}) + {2})", "plus(follow(np.fmax, {0}, {1}), {2})"),
]
FLOAT_UNARY = [
    ("(-{})", "follow(np.negative, {})"),
    ("ti.abs({})", "follow(abs, {})"),
    ("ti.sqrt({})", "root({})"),
    ("ti.floor({})", "np.floor({})"),
    ("ti.ceil({})", "np.ceil({})"),
    ("ti.round({})", "round_away({})"),
    ("({0} ** 2)", "square({0})"),
]
# NumPy's name for each math function, and its number of arguments.
MATH_FUNCTIONS = {
    "exp": ("exp", 1), "log": ("log", 1), "math.log2": ("log2", 1), "sin": ("sin", 1),
    "cos": ("cos", 1), "tan": ("tan", 1), "asin": ("arcsin", 1), "acos": ("arccos", 1),
    "tanh": ("tanh", 1), "atan2": ("arctan2", 2), "pow": ("power", 2),
}  # fmt: skip
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


class Expressions:
    """`i` counts rows and `j` columns, of which there are `n`. Input `a_T` has 3 n + 2 scalars."""

    def __init__(self, rng, dtypes, divides_by_zero):
        self.rng = rng
        self.dtypes = dtypes
        self.divides_by_zero = divides_by_zero
        self.variables = {dtype: [] for dtype in dtypes}
        self.counters = []  # small i32 values that are never negative
        self.vectors = []  # (name, dtype, size)
        self.functions = []  # (name, dtype); each takes two values of its dtype
        self.known_true = []  # the names of the conditions of the branches around
        self.in_kernel = False

    def constant(self, dtype, value=None):
        rng = self.rng
        if dtype in FLOATS:
            value = rng.choice([0.0, 1.0, -1.0, 0.5, 3.0, -2.25, 100.0]) if value is None else value
            return Code(f"ti.{dtype}({value})", f"DTYPES['{dtype}']({value})")
        if value is None:
            top = 1 << (bits(dtype) - 1)
            value = wrap(dtype, rng.choice([0, 1, 2, 3, 4, 7, 10, -1, -3, top, top - 1]))
        return Code(f"ti.{dtype}({value})", f"({value})")

    def below(self, limit, depth):
        """An i32 from 0 up to a positive limit."""
        return same(f"({{}} % {limit})", self.value("i32", depth))

    def index(self, depth):
        rng = self.rng
        shift = rng.randint(-3, 3)
        choices = [
            "j", "j", "(j + 1)", "(j + 2)", "(2 * j)", "(2 * j + 1)", "(3 * j + 2)", "(3 * j)",
            "(3 * j + 1)", "(n - 1 - j)", "(3 * n + 1 - 2 * j)", "(2 * n + 2 + j)", "0", "(n - 1)",
            f"((j + {shift}) % n)", f"max(j + {shift}, 0)", f"min(j + {abs(shift)}, n - 1)",
            f"max(0, min(n - 1, j + {shift}))", "(j // n + j % n)", "(j // 16)", "(j & 15)",
            *(f"(j + {counter} % 3)" for counter in self.counters),
        ]  # fmt: skip
        return self.below("n", depth) if rng.random() < 0.2 else same(rng.choice(choices))

    def load(self, dtype, index):
        return code(f"a_{dtype}[{{}}]", f"load(a_{dtype}, {{}})", index)

    def guarded_load(self, dtype, depth):
        """One that is out of bounds in the lanes that skip it."""
        if self.known_true and self.rng.random() < 0.5:
            # No lane takes this one, though only the branch around it tells.
            never = self.load(dtype, same("(3 * n + 2 + j)"))
            test = self.rng.choice(self.known_true)
            return same(f"({{}} if {test} else {{}})", self.value(dtype, depth), never)
        guard, index = self.rng.choice(
            [("j > 0", "(j - 1)"), ("j >= 2", "(2 * j - 4)"), ("j < n - 1", "(2 * n + 3 + j)")]
        )
        loaded = self.load(dtype, same(index))
        return same(f"({{}} if {guard} else {{}})", loaded, self.value(dtype, depth))

    def element(self, vector, depth):
        name, _, size = vector
        fixed = same(str(self.rng.randrange(size)))
        return same(f"{name}[{{}}]", fixed if self.rng.random() < 0.3 else self.below(size, depth))

    def condition(self, depth):
        rng = self.rng
        roll = rng.random()
        if depth > 0 and roll < 0.25:
            template = rng.choice(["({} and {})", "({} or {})", "(not {})"])
            return same(template, self.condition(depth - 1), self.condition(depth - 1))
        comparison = rng.choice(COMPARISONS)
        if self.in_kernel and roll < 0.5:
            left = rng.choice(["j", "j + 1", "j - 2", "i", "n"])
            return same(
                f"({left} {comparison} {rng.choice(['0', '1', '2', 'n - 1', 'n - 2', 'i'])})"
            )
        dtype = rng.choice(self.dtypes)
        return same(f"({{}} {comparison} {{}})", self.value(dtype, depth), self.value(dtype, depth))

    def leaf(self, dtype):
        rng = self.rng
        roll = rng.random()
        if roll < 0.15:
            return self.constant(dtype)
        if self.in_kernel and roll < 0.45:
            return self.load(dtype, self.index(0))
        names = self.counters + (["i", "j", "n"] if self.in_kernel else [])
        if names and roll < 0.6:
            return self.cast(same(rng.choice(names)), dtype)
        if self.variables[dtype]:
            return same(rng.choice(self.variables[dtype]))
        return self.constant(dtype)

    def cast(self, value, dtype):
        return code(f"ti.cast({{}}, ti.{dtype})", f"convert('{dtype}', {{}})", value)

    def converted(self, dtype, depth):
        source = self.rng.choice(self.dtypes)
        value = self.value(source, depth)
        if source in INTEGERS and dtype in FLOATS and bits(source) == bits(dtype):
            if self.rng.random() < 0.3:
                return code(f"ti.bit_cast({{}}, ti.{dtype})", f"from_bits('{dtype}', {{}})", value)
        if source in FLOATS and dtype in INTEGERS and dtype != "u1":
            bounds = self.constant(source, 0.0), self.constant(source, 100.0)
            value = code(
                "ti.min(ti.max({}, {}), {})", "np.fmin(np.fmax({}, {}), {})", value, *bounds
            )
        return self.cast(value, dtype)

    def integer_arithmetic(self, dtype, left, right):
        roll = self.rng.random()
        if roll < 0.15:
            kernel, reference = self.rng.choice(INTEGER_UNARY)
        elif roll < 0.3:
            right = same("({} & {})", right, self.constant(dtype, bits(dtype) - 1))
            kernel, reference = self.rng.choice(SHIFTS)
        else:
            kernel, reference = self.rng.choice(INTEGER_BINARY)
            if reference.startswith(("floor_", "raw_")) and not self.divides_by_zero:
                right = same("({} | {})", right, self.constant(dtype, 1))
        return code(kernel, f"wrap(T, {reference})".replace("T", repr(dtype)), left, right)

    def mixed_arithmetic(self, dtype, left, depth):
        """Arithmetic whose other operand is promoted to `dtype` without a cast."""
        source = self.rng.choice([each for each in self.dtypes if promoted(each, dtype) == dtype])
        other = code("{}", f"convert('{dtype}', {{}})", self.value(source, depth))
        op = self.rng.choice("+-*")
        operands = self.rng.sample([left, other], 2)
        return code(f"({{}} {op} {{}})", f"convert('{dtype}', {ARITHMETIC[op]})", *operands)

    def sum_of_products(self, dtype, left, right):
        """What fast math fuses. Taken from itself in another order, it has to cancel exactly."""
        first, second = self.leaf(dtype), self.leaf(dtype)
        kernel, reference = self.rng.choice(
            [
                ("({0} * {1} + {2})", "plus(times({0}, {1}), {2})"),
                ("({0} * {2} + {1} * {3})", "plus(times({0}, {2}), times({1}, {3}))"),
                ("({0} ** 2 + {1} ** 2)", "plus(square({0}), square({1}))"),
                ("ti.sqrt({0} ** 2 + {2} ** 2)", "root(plus(square({0}), square({2})))"),
                ("ti.sqrt({2} * {3} + -({3} * {2}))", "root(times({2}, {3}) - times({3}, {2}))"),
            ]
        )
        return code(kernel, reference, left, right, first, second)

    def math_function(self, dtype):
        name = self.rng.choice(list(MATH_FUNCTIONS))
        numpy_name, count = MATH_FUNCTIONS[name]
        holes = ", ".join(["{}"] * count)
        return code(
            f"ti.cast(ti.{name}({holes}), ti.{dtype})",
            f"in_doubles('{dtype}', np.{numpy_name}, {holes})",
            *(self.value(dtype, 2) for _ in range(count)),
        )

    def value(self, dtype, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            return self.leaf(dtype)
        depth -= 1
        roll = rng.random()
        vectors = [vector for vector in self.vectors if vector[1] == dtype]
        functions = [name for name, result in self.functions if result == dtype]
        if roll < 0.12:
            return self.converted(dtype, depth)
        if roll < 0.18 and self.in_kernel:
            return self.guarded_load(dtype, depth)
        if roll < 0.28 and vectors:
            return self.element(rng.choice(vectors), depth)
        left, right = self.value(dtype, depth), self.value(dtype, depth)
        if roll < 0.36 and functions:
            return same(f"{rng.choice(functions)}({{}}, {{}})", left, right)
        if roll < 0.46:
            lazy = "({1} if {0} else {2})"
            kernel = rng.choice([lazy, "ti.select({0}, {1}, {2})"])
            return code(kernel, lazy, self.condition(depth), left, right)
        if dtype == "u1":
            return code(*rng.choice(LOGICAL), left, right)
        if roll < 0.52:
            return self.mixed_arithmetic(dtype, left, depth)
        if dtype in INTEGERS:
            return self.integer_arithmetic(dtype, left, right)
        if dtype in ("f32", "f64") and roll < 0.65:
            return self.sum_of_products(dtype, left, right)
        kernel, reference = rng.choice(FLOAT_UNARY if rng.random() < 0.25 else FLOAT_BINARY)
        if dtype == "bf16":
            reference = f"convert('bf16', {reference})"
        return code(kernel, reference, left, right, self.constant(dtype, 0.0))
