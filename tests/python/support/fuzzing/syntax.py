"""Random kernels of closures, `match`, `is`, `in`, early returns and dataclass operators.

The same text is a valid Python program. Its numbers are small integers, so the two agree exactly.
"""

import contextlib
import dataclasses
import random
from types import SimpleNamespace

ROWS = 19

_PRELUDE = """\
import enum, functools

class Kind(enum.IntEnum):
    LOW = 1
    HIGH = 4

@ti.dataclass
class Pair:
    p: int
    _type: int

    @ti.func
    def __add__(self, other):
        return Pair((self.p + other._type) % 7, (self._type - other.p) % 7)

    @ti.func
    def __rmul__(self, factor):
        return Pair(self.p * factor % 7, self._type)

    @ti.func
    def __lt__(self, other):
        return self.size < other.size

    @ti.func
    def __getitem__(self, index):
        return self.p if index % 2 == 0 else self.__other()

    @ti.func
    def __other(self):
        return self._type

    @property
    @ti.func
    def size(self):
        return self.p + 2 * self._type

@ti.dataclass
class Triple(Pair):
    r: int

    @property
    @ti.func
    def size(self):
        return super().size - self.r

@ti.func
def twice(f: ti.template(), x, extra=None):
    if extra is None:
        extra = 1
    return f(f(x) + extra)

outside = (lambda x: x + 1 if x % 2 else x // 2, lambda x: x > 2 and x - 1)

@ti.kernel
def run(out: ti.types.ndarray(), a: int, b: int) -> int:
"""


@dataclasses.dataclass(frozen=True)
class _Scope:
    readable: tuple = ("a", "b")
    writable: tuple = ()
    functions: tuple = ()
    result: bool = True  # whether `return` may stand here
    in_loop: bool = False
    is_top: bool = False  # whether a loop here is parallel
    is_pure: bool = False  # whether calls must leave variables alone
    writers: tuple = ()  # the functions that do not
    depth: int = 0

    def where(self, **changes):
        return dataclasses.replace(self, **changes)

    def inner(self, *names, **changes):
        fixed = {"readable": self.readable + names, "is_top": False, "depth": self.depth + 1}
        return self.where(**fixed | changes)


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.indentation = 1
        self.names = 0

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def line(self, text):
        self.lines.append("    " * self.indentation + text)

    @contextlib.contextmanager
    def under(self, header):
        self.line(header)
        self.indentation += 1
        yield
        self.indentation -= 1

    def digit(self):
        return self.random.randrange(7)

    def pair(self, scope, depth):
        def number():
            return self.number(scope, depth)

        return self.random.choice(
            [
                lambda: f"Pair({number()}, {number()})",
                lambda: f"Triple({number()}, {number()}, {number()})",
                lambda: f"({number()} * Pair({number()}, 3) + Triple(1, {number()}, 2))",
            ]
        )()

    def number(self, scope, depth=2):
        if depth <= 0:
            return self.random.choice([*scope.readable, *scope.readable, str(self.digit())])

        def part(*names):
            return self.number(scope.where(readable=scope.readable + names), depth - 1)

        x, y = self.name(), self.name()
        choices = [
            part,
            lambda: f"{part()} {self.random.choice('+-*')} {part()}",
            lambda: f"{part()} if {self.test(scope, depth - 1)} else {part()}",
            lambda: f"(lambda {x}, {y}={part()}: {part(x, y)})({part()})",
            lambda: f"sum(map(lambda {x}: {part(x)}, ({part()}, {part()})))",
            lambda: f"functools.reduce(lambda {x}, {y}: {part(x, y)}, [{part()}, {part()}, 2])",
            lambda: f"sorted([{part()}, {part()}, {part()}], key=lambda {x}: {x} % 3)[1]",
            lambda: f"max({part()}, {part()}, {part()}, key=lambda {x}: {x} // 2)",
            lambda: f"twice(lambda {x}: {part(x)}, {part()}{self.random.choice(['', ', 3'])})",
            lambda: f"outside[{self.digit() % 2}]({part()})",
            lambda: f"{self.pair(scope, depth - 1)}{self.random.choice(['.size', f'[{part()}]'])}",
        ]
        callable_here = scope.functions + (() if scope.is_pure else scope.writers)
        if callable_here:
            choices += [lambda: f"{self.random.choice(callable_here)}({part()})"] * 6
        return f"(({self.random.choice(choices)()}) % 7)"

    def test(self, scope, depth=1):
        def part():
            return self.number(scope, depth)

        step = self.random.choice([1, 2, -1, -3])
        return self.random.choice(
            [
                lambda: f"{part()} < {part()}",
                lambda: f"{part()} == {self.digit()}",
                lambda: f"{part()} in ({self.digit()}, {part()})",
                lambda: f"{part()} not in range({self.digit()}, {self.digit()}, {step})",
                lambda: f"({part()}, {part()} % 2) in [(1, 0), (2, 1), ({part()}, 1)]",
                lambda: f"{self.pair(scope, 0)} < {self.pair(scope, 0)}",
            ]
        )()

    def literal(self):
        return self.random.choice(
            [str(self.digit()), f"{self.digit()} | {self.digit()}", "Kind.LOW", "Kind.HIGH | 0"]
        )

    def pattern(self, form):
        """Gives the names that it captures too."""
        x, one, other = self.name(), self.literal(), self.literal()
        plain, capturing = {
            "number": ([one, "None", "(1, 2)"], [f"({one}) as {x}"]),
            "tuple": (
                [f"({one}, _)", f"[*_, {one}]", "(_, _, _)"],
                [f"({x}, {one})", f"({one}, {x}) | ({x}, {other})"],
            ),
            "struct": (
                [f"Pair({one})", f"Triple(r={one})"],
                [f"Pair({x}, _type={one})", f"Triple({one}, _, {x})"],
            ),
        }[form]
        chosen = self.random.choice(plain + capturing)
        return chosen, (x,) if chosen in capturing else ()

    def match(self, scope):
        form = self.random.choice(["number", "tuple", "struct"])
        subject = self.number(scope, 1)
        if form != "number":
            subject = (
                self.pair(scope, 0) if form == "struct" else f"{subject}, {self.number(scope, 0)}"
            )
        with self.under(f"match {subject}:"):
            for _ in range(self.random.randint(1, 3)):
                pattern, names = self.pattern(form)
                inner = scope.inner(*names)
                guard = f" if {self.test(inner, 0)}" if self.random.random() < 0.3 else ""
                with self.under(f"case {pattern}{guard}:"):
                    self.block(inner)
            if self.random.random() < 0.5:
                with self.under("case _:"):
                    self.block(scope.inner())

    def define(self, scope):
        name, x = self.name(), self.name()
        shared = () if scope.is_pure else scope.writable[: self.random.randrange(3)]
        inner = scope.inner(
            x, writable=(*shared, x), result=True, in_loop=False, is_pure=not shared
        )
        if self.random.random() < 0.3:
            self.line("@ti.func")
        with self.under(f"def {name}({x}):"):
            if shared:
                self.line(f"nonlocal {', '.join(shared)}")
            self.block(inner, may_leave=False)
            self.line(f"return {self.number(inner, 1)}")
        if shared:
            return scope.where(writers=(*scope.writers, name))
        return scope.where(functions=(*scope.functions, name))

    def loop(self, scope):
        i = self.name()
        if scope.is_top and self.random.random() < 0.7:
            inner = scope.inner(i, writable=(), result=False, in_loop=False, is_pure=True)
            space = self.random.choice(["out", "range(out.shape[0])", f"range(2, {ROWS})"])
            with self.under(f"for {i} in {space}:"):
                self.line(f"out[{i}] = (3 * out[{i}] + {self.number(inner)}) % 1009")
                self.line(f"total += {i} % 3")
            return
        self.line("ti.loop_config(serialize=True)")
        with self.under(f"for {i} in range({self.number(scope, 0)} % 4):"):
            self.block(scope.inner(i, in_loop=True))

    def short_circuit(self, scope):
        """A comparison of tuples, and a `:=` whose variable is read only where it has run."""
        x = self.name()
        left, right = (f"({self.number(scope, 0)}, {self.number(scope, 1)})" for _ in range(2))
        first = f"{left} {self.random.choice(['==', '!=', '<', '<=', '>', '>='])} {right}"
        second = f"({x} := {self.number(scope, 1)}) > 1"
        forms = ["{} and {}", "not ({} or {})", "{1} if {0} else False", "False if {} else {}"]
        with self.under(f"if {self.random.choice(forms).format(first, second)}:"):
            self.line(f"total += 1 + {x}")

    def statement(self, scope):
        """Gives the scope of what follows."""
        kinds = ["declare", "assign", "update"]
        kinds += ["match", "match", "if", "define", "loop"] * (scope.depth < 3)
        kinds += ["loop"] * 3 * scope.is_top
        match self.random.choice(kinds):
            case "assign" if scope.writable:
                self.line(f"{self.random.choice(scope.writable)} = {self.number(scope)}")
            case "update" if scope.writable:
                name = self.random.choice(scope.writable)
                self.line(f"{name} {self.random.choice('+-*')}= {self.number(scope)}")
                self.line(f"{name} %= 7")
            case "match":
                self.match(scope)
            case "if":
                with self.under(f"if {self.test(scope)}:"):
                    self.block(scope.inner())
            case "define":
                return self.define(scope)
            case "loop":
                self.loop(scope)
            case _:
                name = self.name()
                self.line(f"{name} = {self.number(scope)}")
                return scope.where(
                    readable=(*scope.readable, name), writable=(name, *scope.writable)
                )
        return scope

    def block(self, scope, may_leave=True):
        for _ in range(self.random.randint(1, 2)):
            scope = self.statement(scope)
        exits = [f"return {self.number(scope, 1)}"] * scope.result
        exits += ["break", "continue"] * scope.in_loop
        if may_leave and exits and self.random.random() < 0.35:
            self.line(self.random.choice(exits))


def random_program(seed):
    writer = _Writer(seed)
    writer.line("total, first, second = 0, a, b")
    names = ("first", "second")
    scope = _Scope(readable=("a", "b", *names), writable=names, is_top=True)
    for _ in range(7):
        scope = writer.statement(scope)
    result = writer.number(scope)
    writer.short_circuit(scope)
    writer.line(f"return total * 49 + first * 7 + {result}")
    return _PRELUDE + "\n".join(writer.lines) + "\n"


def _unchanged(function):
    return function


def in_python(source):
    """The kernel as a plain function."""
    plain = SimpleNamespace(
        kernel=_unchanged, func=_unchanged, dataclass=dataclasses.dataclass, template=object,
        types=SimpleNamespace(ndarray=object), loop_config=dict,
    )  # fmt: skip
    names = {"ti": plain, "__name__": __name__}
    exec(source.replace(" in out:", " in range(len(out)):"), names)
    return names["run"]
