"""Random functions that call one another. One text runs both as a kernel and as plain Python."""

import random
from types import SimpleNamespace

import numpy as np

MODULUS = 251
ROWS = 5
TYPES = ["ti.i32", "ti.i32", "ti.i64", "ti.f32", "ti.f64", "ti.u8", "ti.i16", "ti.f16"]
# `cell` is a reference to a variable of some caller, `key` is passed on unchanged, and `log` keeps
# a hash of all that is written to it, in order.
PARAMETERS = (
    "fuel: ti.i32, a: ti.i32, key: ti.i32, cell: ti.template(), log: ti.types.ndarray(), "
    "row: ti.i32"
)
RESULTS = [[], ["ti.i32"], ["ti.i32"], ["ti.i64"], ["ti.f64", "ti.i32"]]


class Writer:
    """Every value is a whole number below the modulus, so all types hold it exactly."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.results = [rng.choice(RESULTS) for _ in range(rng.choice([1, 1, 2, 3]))]
        # Small functions with no loops are inlined into one another.
        self.is_small = rng.random() < 0.35
        self.lines, self.names = [], 0
        self.scalars, self.arrays, self.calls_left = [], [], 0

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def element(self):
        name, size = self.rng.choice(self.arrays)
        index = self.rng.randrange(size) if self.rng.random() < 0.5 else f"{self.atom()} % {size}"
        return f"{name}[{index}]"

    def atom(self):
        pick = self.rng.random()
        if pick < 0.15:
            return str(self.rng.randrange(MODULUS))
        if pick < 0.35:
            return self.element()
        return f"int({self.rng.choice([name for name, _ in self.scalars])})"

    def call(self, callee):
        self.calls_left -= 1
        rng = self.rng
        key = "key" if rng.random() < 0.9 else self.atom()
        cell = rng.choice([name for name, size in self.arrays if size == 2])
        return f"f{callee}(fuel - 1, {self.value(1)}, {key}, {cell}, log, row)"

    def value(self, depth=2):
        rng = self.rng
        pick = rng.random()
        single = [k for k, results in enumerate(self.results) if len(results) == 1]
        if depth == 0 or pick < 0.25:
            return self.atom()
        if pick < 0.45 and single and self.calls_left > 0:
            return f"int({self.call(rng.choice(single))})"
        if pick < 0.55:
            return (
                f"({self.value(depth - 1)} if {self.test(depth - 1)} else {self.value(depth - 1)})"
            )
        operator = rng.choice("+*^")
        return f"(({self.value(depth - 1)} {operator} {self.value(depth - 1)}) % {MODULUS})"

    def test(self, depth=1):
        simple = (
            f"{self.value(depth)} % {self.rng.choice([2, 3, 4])} {self.rng.choice(['==', '>'])} 0"
        )
        if depth == 0 or self.rng.random() < 0.8:
            return simple
        return f"({simple} {self.rng.choice(['and', 'or'])} {self.test(depth - 1)} )"

    def emit(self, indent, line):
        self.lines.append("    " * indent + line)

    def leave(self, indent, function):
        results = self.results[function]
        alike = [k for k, other in enumerate(self.results) if other == results]
        if self.calls_left > 0 and self.rng.random() < 0.4:
            call = self.call(self.rng.choice(alike))
            self.emit(indent, f"return {call}" if results else f"{call}; return")
        else:
            self.emit(indent, f"return {', '.join(self.value() for _ in results)}")

    def declare(self, indent):
        rng = self.rng
        if rng.random() < 0.35:
            name, size = self.name("v"), rng.choice([2, 2, 5, 20])
            self.emit(indent, f"{name} = ti.Vector([{self.atom()}] + [0] * {size - 1})")
            self.arrays.append((name, size))
        else:
            name, dtype = self.name("x"), rng.choice(TYPES)
            self.emit(indent, f"{name} = ti.cast({self.value()}, {dtype})")
            self.scalars.append((name, dtype))

    def assign(self, indent):
        name, dtype = self.rng.choice([each for each in self.scalars if each[1]])
        if self.rng.random() < 0.4:
            # Python evaluates the value before the index, and a call may change either.
            held = self.name("x")
            self.emit(indent, f"{held} = {self.value()}")
            self.emit(indent, f"{self.element()} = {held}")
        else:
            self.emit(indent, f"{name} = ti.cast({self.value()}, {dtype})")

    def note(self, indent, value):
        self.emit(indent, f"note(log, row, {value})")

    def call_statement(self, indent):
        callee = self.rng.randrange(len(self.results))
        names = [self.name("x") for _ in self.results[callee]]
        self.emit(indent, f"{', '.join(names)}{' = ' if names else ''}{self.call(callee)}")
        self.scalars += zip(names, self.results[callee], strict=True)

    def loop(self, indent, function, size):
        rng, name = self.rng, self.name("k")
        if rng.random() < 0.3:
            self.emit(indent, f"{name} = 0")
            self.emit(indent, f"while {name} < 3 and {self.test()}:")
            self.emit(indent + 1, f"{name} += 1")
        else:
            bounds = rng.choice(["2", f"{self.atom()} % 4", f"{self.atom()} % 6, 0, -2"])
            self.emit(indent, f"for {name} in range({bounds}):")
        self.scalars.append((name, None))
        self.block(indent + 1, function, size, in_loop=True)
        self.scalars.pop()

    def block(self, indent, function, size, in_loop=False, may_leave=False):
        rng = self.rng
        scope = len(self.scalars), len(self.arrays)
        for _ in range(rng.randint(1, size)):
            pick = rng.random()
            if pick < 0.2:
                self.declare(indent)
            elif pick < 0.35:
                self.assign(indent)
            elif pick < 0.55 and self.calls_left > 0:
                self.call_statement(indent)
            elif pick < 0.58 and indent < 3 and self.calls_left > 0 and not self.is_small:
                for _ in range(rng.randint(5, 20)):
                    self.emit(indent, f"if {self.atom()} % 5 == {rng.randrange(5)}:")
                    self.emit(indent + 1, self.call(rng.randrange(len(self.results))))
            elif pick < 0.75 and indent < 4:
                self.emit(indent, f"if {self.test()}:")
                self.block(indent + 1, function, 3, in_loop, may_leave=True)
                if rng.random() < 0.5:
                    self.emit(indent, "else:")
                    self.block(indent + 1, function, 3, in_loop, may_leave=True)
            elif pick < 0.87 and indent < 4 and not self.is_small:
                self.loop(indent, function, 3)
            else:
                self.note(indent, self.value())
        if indent == 1:
            for name, _ in rng.sample(self.scalars, rng.randint(0, 1 if self.is_small else 3)):
                self.note(indent, f"int({name})")
        if indent == 1 or (may_leave and rng.random() < 0.25):
            self.leave(indent, function)
        elif may_leave and in_loop and rng.random() < 0.4:
            self.emit(indent, rng.choice(["break", "continue"]))
        del self.scalars[scope[0] :], self.arrays[scope[1] :]

    def function(self, number):
        results = self.results[number]
        self.scalars = [("a", "ti.i32"), ("key", None), ("fuel", None)]
        self.arrays, self.calls_left = [("cell", 2)], self.rng.randint(1, 7)
        annotation = f"({', '.join(results)})" if results else "None"
        self.emit(0, "@ti.real_func")
        self.emit(0, f"def f{number}({PARAMETERS}) -> {annotation}:")
        self.emit(1, "if fuel == 0:")
        self.emit(2, f"return {', '.join('a' for _ in results)}")
        for _ in range(2 * self.is_small):
            self.call_statement(1)
        self.block(1, number, 3 if self.is_small else 7)

    def program(self):
        self.lines += [
            "@ti.func",
            "def note(log: ti.types.ndarray(), row, value):",
            "    log[row] = (log[row] * 31 + value) % 1000003",
        ]
        for number in range(len(self.results)):
            self.function(number)
        self.lines += ["@ti.kernel", "def run(log: ti.types.ndarray(), depth: ti.i32):"]
        if self.rng.random() < 0.3:
            self.emit(1, "ti.loop_config(serialize=True)")
        self.emit(1, f"for row in range({ROWS}):")
        self.emit(2, "cell = ti.Vector([row, 7])")
        names = [f"r{k}" for k in range(len(self.results[0]))]
        call = "f0(depth, row + 5, 3 * row + 1, cell, log, row)"
        self.emit(2, f"{', '.join(names)} = {call}" if names else call)
        for name in [*names, "cell[0]", "cell[1]"]:
            self.note(2, f"int({name})")
        return "\n".join(self.lines) + "\n"


def random_program(seed):
    return Writer(seed).program()


class TooLongError(Exception):
    pass


def in_python(source, depth, most_calls):
    """The log, or None if the functions are called more often than that."""
    calls = iter(range(most_calls))

    def counted(function):
        def call(*arguments):
            if next(calls, None) is None:
                raise TooLongError
            return function(*arguments)

        return call

    def ignore(*_, **__):
        return None

    stand_in = SimpleNamespace(
        **dict.fromkeys(name[3:] for name in TYPES),
        types=SimpleNamespace(ndarray=ignore),
        template=ignore,
        loop_config=ignore,
        real_func=counted,
        func=lambda function: function,
        kernel=lambda function: function,
        cast=lambda value, _: value,
        Vector=list,
    )
    names, log = {"ti": stand_in}, [0] * ROWS
    exec(source, names)
    try:
        names["run"](log, depth)
    except TooLongError:
        return None
    return np.array(log, np.int32)
