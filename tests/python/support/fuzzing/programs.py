"""Random kernels with divergent control flow, whose results do not depend on the schedule."""

import random
from dataclasses import dataclass, field

from .expressions import Code, Expressions, code, same
from .reference import COMBINE, DTYPES, FLOATS, INTEGERS

OUTPUTS = 3  # for each iteration, and then one more for a math function
# Of a long sum, as kernel code and as reference code. Fast math may estimate all but the first.
TERMS = [
    ("{0} * {1}", "times({0}, {1})"),
    ("{0} / {1}", "over({0}, {1})"),
    ("{1} / ti.sqrt({0})", "estimated({1}, {0}, 1)"),
    ("{1} / ({0} * ti.sqrt({0}))", "estimated({1}, {0}, 3)"),
]
BINS = 5
# Around the widths of a vector, a warp and a block.
COLUMNS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40, 64, 65, 257]
# Rows and columns that several threads share, in chunks that end anywhere in a row.
LARGE_GRIDS = [(4099, 1), (2049, 3), (511, 17), (129, 64), (33, 257), (7, 1023), (2, 4097)]
LARGE_ROWS = [8191, 8192, 8193, 10007]
PLAIN_UPDATES = {
    "add": "{1} + {0}", "sub": "{0} - {1}", "mul": "{0} * {1}", "and": "{0} & {1}",
    "or": "{1} | {0}", "xor": "{0} ^ {1}", "min": "ti.min({0}, {1})", "max": "ti.max({1}, {0})",
}  # fmt: skip
# What the atomics of these names mean on u1.
PLAIN_FOR_U1 = {"add": "or", "mul": "and"}


@dataclass
class Statement:
    line: Code
    body: list["Statement"] | None = None
    otherwise: list["Statement"] = field(default_factory=list)
    needed: bool = False  # shrinking has to keep it


def render(statements, side, depth=0):
    indent = "    " * depth
    lines = []
    for statement in statements:
        lines.append(indent + statement.line[side])
        if statement.body is not None:
            lines += render(statement.body, side, depth + 1) or [indent + "    pass"]
        if statement.otherwise:
            lines += [indent + "else:", *render(statement.otherwise, side, depth + 1)]
    return lines


def fixed(kernel, reference=None, body=None):
    return Statement(Code(kernel, kernel if reference is None else reference), body, needed=True)


def operations(dtype):
    if dtype == "u1":
        return [op for op in COMBINE if op != "sub"]
    return list(COMBINE) if dtype in INTEGERS else ["add", "sub", "mul", "min", "max"]


class Program:
    """For each dtype T it reads `a_T`, writes `out_T[i, j, :]` and `row_T[i, j]`, and reduces
    into `bins_T`. With aliased storage, `alias_T` is the very array that `row_T` is.

    Variables above the loop are shared by its iterations, and end in `last_T`. A program that is
    `in_order` also reads its neighbours' rows, so it needs `cpu_max_num_threads=1`.
    """

    def __init__(self, seed, in_order=False):
        self.rng = rng = random.Random(seed)
        self.seed = seed
        self.in_order = in_order
        self.dtypes = sorted({"i32", *rng.sample(list(DTYPES), 2)})
        self.rows, self.columns = rng.choice([1, 1, 2, 5]), rng.choice(COLUMNS)
        if self.columns < 10 and rng.random() < 0.5:
            self.rows = 19
        self.small = self.rows, self.columns
        self.large = (1, rng.choice(LARGE_ROWS)) if self.rows == 1 else rng.choice(LARGE_GRIDS)
        storages = ["field", "array", "array", "array", "strided", "aliased"]
        self.storage = rng.choice(["field", "ndarray"] if "bf16" in self.dtypes else storages)
        self.reductions = {
            dtype: rng.choice(["min", "max"] if dtype in FLOATS else operations(dtype))
            for dtype in self.dtypes
        }
        self.row_names = ["row", "alias"] if self.storage == "aliased" else ["row"]
        self.names = [
            f"{k}_{t}" for t in self.dtypes for k in ("a", "out", *self.row_names, "bins", "last")
        ]
        self.debug = rng.random() < 0.15
        self.scope = Expressions(rng, self.dtypes, divides_by_zero=not self.debug)
        self.loops = 0
        self.conditions = 0
        self.has_recurrence = rng.random() < 0.1
        self.statements = [line for k in range(rng.randint(0, 2)) for line in self.function(k)]
        self.statements += self.kernel()

    def source(self, side):
        """It reads ROWS and COLUMNS where the grid's size is a constant."""
        return "\n".join(render(self.statements, side)) + "\n"

    def function(self, number):
        scope = self.scope
        dtype = self.rng.choice(self.dtypes)
        scope.variables = {each: ["x", "y"] if each == dtype else [] for each in self.dtypes}
        body = self.block(2, in_loop=False, returns=dtype)
        body.append(Statement(same("return {}", scope.value(dtype, 2)), needed=True))
        scope.functions.append((f"f{number}", dtype))
        return [fixed("@ti.func", ""), fixed(f"def f{number}(x, y):", body=body)]

    def declarations(self):
        scope, rng = self.scope, self.rng
        scope.variables = {dtype: [] for dtype in self.dtypes}
        lines = []
        for dtype in self.dtypes * 2:
            name = f"v{len(lines)}"
            lines.append(same(f"{name} = {{}}", scope.value(dtype, 1)))
            scope.variables[dtype].append(name)
        for size in rng.sample([3, 4, 20], rng.randint(0, 2)):
            dtype = rng.choice(self.dtypes)
            items = f"[{{}}, {{}}] * {size // 2} + [{{}}] * {size % 2}"
            values = [scope.leaf(dtype) for _ in range(3)]
            lines.append(code(f"w{size} = ti.Vector({items})", f"w{size} = {items}", *values))
            scope.vectors.append((f"w{size}", dtype, size))
        return [Statement(line, needed=True) for line in lines]

    def shared_variables(self, keeps_last):
        """The statements above the loop and after it. Some of its variables move up there."""
        scope, rng = self.scope, self.rng
        before, after = [], []

        def declare(name, dtype, slot):
            line = same(f"{name} = {{}}", scope.constant(dtype, 1.0 if dtype in FLOATS else 1))
            before.append(Statement(line, needed=True))
            if slot is not None:
                after.append(Statement(same(f"last_{dtype}[{slot}] = {name}")))

        for dtype, names in scope.variables.items():
            declare(f"total_{dtype}", dtype, 0)
            if rng.random() < 0.4:
                declare(names[0], dtype, 1 if keeps_last and rng.random() < 0.5 else None)
        declare("chain", "i32", 2)
        for name, dtype, size in scope.vectors:
            if rng.random() < 0.4:
                before.append(fixed(f"{name} = ti.Vector.zero(ti.{dtype}, {size})", "pass"))
        return before, after

    def kernel(self):
        self.scope.in_kernel = True
        body = self.declarations()
        is_nest = self.rows > 1 and self.seed % 4 == 0
        before, after = self.shared_variables(keeps_last=not is_nest)
        body += self.block(3, in_loop=True, can_break=False)
        for dtype, names in self.scope.variables.items():
            body += [Statement(same(f"out_{dtype}[i, j, {k}] = {v}")) for k, v in enumerate(names)]
        by_rows = "for i, j in np.ndindex(m, n):"
        if self.rows == 1:
            loop = fixed("for j in range(n):", body=[fixed("i = 0"), *body])
        elif is_nest:
            loop = fixed("for i in range(m):", body=[fixed("for j in range(n):", body=body)])
        else:
            loop = fixed("for i, j in ti.ndrange(m, n):", by_rows, body)
        if self.storage == "field":
            header = fixed(
                "def run():", body=[fixed("m, n = ROWS, COLUMNS"), *before, loop, *after]
            )
        else:
            parameters = ", ".join(f"{name}: ti.types.ndarray()" for name in self.names)
            size = fixed("m, n = row_i32.shape")
            header = fixed(f"def run({parameters}):", "def run():", [size, *before, loop, *after])
        return [fixed("@ti.kernel", ""), header]

    def row(self, dtype):
        return f"{self.rng.choice(self.row_names)}_{dtype}"

    def own_atomic(self, dtype):
        """An atomic on the iteration's own element, whose old value is therefore known."""
        target, value = self.row(dtype), self.scope.value(dtype, 2)
        op = self.rng.choice(operations(dtype) + ["exchange"] + ["cas"] * (dtype in INTEGERS))
        if op == "cas":
            reference = f"compare_exchange({target}, (i, j), {{}}, {{}})"
            kernel = f"ti.atomic_cas({target}[i, j], {{}}, {{}})"
            return code(kernel, reference, self.scope.leaf(dtype), value)
        reference = f"update('{op}', '{dtype}', {target}, (i, j), {{}})"
        return code(f"ti.atomic_{op}({target}[i, j], {{}})", reference, value)

    def plain_update(self, dtype, value):
        """A reduction that is written without an atomic, or a recurrence."""
        rng, scope = self.rng, self.scope
        if self.has_recurrence and rng.random() < 0.5:
            step = "chain * 3 + {}"
            return code(f"chain = {step}", f"chain = wrap('i32', {step})", scope.value("i32", 1))
        op = self.reductions[dtype]
        template = PLAIN_UPDATES[op if dtype != "u1" else PLAIN_FOR_U1.get(op, op)]
        if dtype in FLOATS:
            # Either zero may win a plain min or max.
            value = code("({} + {})", "plus({}, {})", value, scope.constant(dtype, 0.0))
        elif rng.random() < 0.5:
            index = rng.choice(["0", "1", f"i % {BINS}", f"j % {BINS}", "slot", "slot"])
            place = f"bins_{dtype}[{index}]"
            return code(
                f"slot = {{1}}; {place} = {template.format(place, '{0}')}",
                f"slot = {{1}}; update('{op}', '{dtype}', bins_{dtype}, ({index},), {{0}})",
                value,
                scope.below(BINS, 1),
            )
        name = f"total_{dtype}"
        reference = f"{name} = convert('{dtype}', COMBINE['{op}']({name}, {{}}))"
        return code(f"{name} = {template.format(name, '{}')}", reference, value)

    def effect(self, dtype):
        rng, scope = self.rng, self.scope
        if dtype in FLOATS and rng.random() < 0.2:
            return same(f"out_{dtype}[i, j, {OUTPUTS}] = {{}}", scope.math_function(dtype))
        value = scope.value(dtype, 2)
        if rng.random() < 0.25:
            return self.plain_update(dtype, value)
        roll = rng.random()
        if roll < 0.25:
            return same(f"out_{dtype}[i, j, {{}}] = {{}}", scope.below(OUTPUTS, 1), value)
        if roll < 0.5:
            return same(f"{self.row(dtype)}[i, j] = {{}}", value)
        if roll < 0.65:
            return self.own_atomic(dtype)
        op = self.reductions[dtype]
        fixed_bin = same(rng.choice(["0", "1", f"i % {BINS}", f"n % {BINS}"]))
        index = scope.below(BINS, 1) if roll < 0.85 else fixed_bin
        reference = f"update('{op}', '{dtype}', bins_{dtype}, ({{}},), {{}})"
        return code(f"ti.atomic_{op}(bins_{dtype}[{{}}], {{}})", reference, index, value)

    def assignment(self):
        rng, scope = self.rng, self.scope
        if scope.vectors and rng.random() < 0.25:
            vector = rng.choice(scope.vectors)
            return same("{} = {}", scope.element(vector, 1), scope.value(vector[1], 2))
        dtype = rng.choice([each for each in self.dtypes if scope.variables[each]])
        if scope.in_kernel and rng.random() < 0.5:
            return self.effect(dtype)
        name = rng.choice(scope.variables[dtype])
        roll = rng.random() if scope.in_kernel else 1
        if self.in_order and roll < 0.5:
            index = rng.choice(["i, max(j - 1, 0)", "i, min(j + 1, n - 1)", "max(i - 1, 0), j"])
            row = self.row(dtype)
            return code(f"{name} = {row}[{index}]", f"{name} = load({row}, {index})")
        if roll < 0.1:
            row = self.row(dtype)
            return code(f"{name} = {row}[i, j]", f"{name} = load({row}, i, j)")
        if roll < 0.18:
            return same(f"{name} = {{}}", self.own_atomic(dtype))
        return same(f"{name} = {{}}", scope.value(dtype, 3))

    def loop(self, depth, returns):
        rng, scope = self.rng, self.scope
        self.loops += 1
        counter = f"k{self.loops}"
        limit = same(str(rng.randint(0, 4))) if rng.random() < 0.4 else scope.below(5, 1)
        is_while = rng.random() < 0.4
        if is_while:
            header = same(f"while {counter} < 4 and {{}}:", scope.condition(1))
        else:
            shape = rng.choice(["{}", "1, {}", "{}, 0, -1", "0, {} + 2, 2"])
            header = same(f"for {counter} in range({shape}):", limit)
        scope.counters.append(counter)
        body = self.block(depth, in_loop=True, returns=returns)
        scope.counters.pop()
        if is_while:
            return [fixed(f"{counter} = 0"), Statement(header, [fixed(f"{counter} += 1"), *body])]
        return [Statement(header, body)]

    def long_sum(self, dtype):
        """What fast math may fuse and reorder, in a variable or in the iteration's own element."""
        rng, scope = self.rng, self.scope
        self.loops += 1
        counter = f"k{self.loops}"
        total = rng.choice([*scope.variables[dtype], f"{self.row(dtype)}[i, j]"])
        limit = scope.below(rng.choice([3, 40]), 1)
        scope.counters.append(counter)
        factor = scope.load(dtype, same(f"min({counter}, n)"))
        kernel, reference = rng.choice(TERMS if dtype in ("f32", "f64") else TERMS[:1])
        add = code(
            f"{total} += {kernel}",
            f"{total} = plus({total}, {reference})",
            factor,
            scope.value(dtype, 1),
        )
        scope.counters.pop()
        return Statement(same(f"for {counter} in range({{}}):", limit), [Statement(add)])

    def branch(self, depth, in_loop, can_break, returns):
        rng, scope = self.rng, self.scope
        self.conditions += 1
        name = f"c{self.conditions}"
        condition = Statement(same(f"{name} = {{}}", scope.condition(2)), needed=True)
        sides = []
        for test in [name, f"(not {name})"][: rng.randint(1, 2)]:
            scope.known_true.append(test)
            sides.append(self.block(depth, in_loop, can_break, returns))
            scope.known_true.pop()
        exits = [same("continue")] * in_loop + [same("break")] * (in_loop and can_break)
        if returns:
            exits.append(same("return {}", scope.value(returns, 1)))
        if exits and rng.random() < 0.4:
            rng.choice(sides).append(Statement(rng.choice(exits)))
        return [condition, Statement(same(f"if {name}:"), *sides)]

    def block(self, depth, in_loop, can_break=True, returns=None):
        statements = []
        floats = [dtype for dtype in self.dtypes if dtype in ("f32", "f64")]
        for _ in range(self.rng.randint(0 if depth < 2 else 1, depth + 1)):
            roll = self.rng.random() if depth > 0 else 1
            if roll < 0.3:
                statements += self.branch(depth - 1, in_loop, can_break, returns)
            elif roll < 0.5:
                statements += self.loop(depth - 1, returns)
            elif floats and self.scope.in_kernel and self.rng.random() < 0.15:
                statements.append(self.long_sum(self.rng.choice(floats)))
            else:
                statements.append(Statement(self.assignment()))
        return statements
