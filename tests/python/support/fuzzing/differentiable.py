"""Random f64 kernels that keep the rules of differentiation, with outputs of moderate size.

Two parallel loops stand among serial statements. The second reads what the first wrote.
"""

import random

BINS = 3
WEIGHTS = 4
CHAIN = 4
INPUTS = "x", "w"
INTERMEDIATES = "middle", "sums", "peaks", "chain"
OUTPUTS = "y", "total"

UNARY = [
    "ti.sin({})",
    "ti.cos({})",
    "ti.tanh({})",
    "-{}",
    "ti.abs({} - 0.1)",
    "ti.exp(ti.sin({}))",
    "ti.log(1.5 + ti.cos({}))",
    "ti.sqrt(1 + ({}) ** 2)",
    "ti.rsqrt(2 + ti.sin({}))",
    "ti.tan(ti.sin({}))",
    "ti.asin(0.8 * ti.sin({}))",
    "ti.acos(0.8 * ti.cos({}))",
    "ti.floor({} + 0.123) * 0.2",
    "({} + 0.123) % 0.7",
]
BINARY = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} * {})",
    "({} / (2 + ti.sin({})))",
    "ti.min({}, {} + 0.01)",
    "ti.max({} + 0.01, {})",
    "ti.atan2({}, 1.5 + ti.sin({}))",
    "(1.5 + ti.sin({})) ** ti.cos({})",
    "ti.raw_mod({} + 0.321, 1.5 + ti.sin({}))",
]


def indented(lines):
    return ["    " + line for line in lines]


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed = seed
        self.n = rng.choice([1, 3, 8, 9, 17, 33])
        self.uses_arrays = rng.random() < 0.4
        self.shapes = dict.fromkeys(("x", "middle", "y"), (self.n,))
        self.shapes |= {"w": (WEIGHTS,), "sums": (BINS,), "peaks": (BINS,), "total": (1,)}
        self.shapes["chain"] = (self.n, CHAIN)
        self.readable, self.effects = list(INPUTS), []
        self.variables, self.constants, self.counters = [], [], []
        self.vector = None
        self.names = 0
        self.loops_left, self.calls_left = 1, 2  # these bound the time that it takes to compile
        self.has_function = False
        self.source = "\n".join([*self.function(), *self.kernel(), ""])

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def index(self, extent):
        rng = self.rng
        counters = rng.sample(self.counters, min(len(self.counters), rng.randint(1, 2)))
        return f"({' + '.join([*counters, str(rng.randrange(5))])}) % {extent}"

    def element(self, name):
        return f"{name}[{', '.join(map(self.index, self.shapes[name]))}]"

    def leaf(self):
        rng = self.rng
        roll = rng.random()
        if roll < 0.1:
            return f"{rng.uniform(0.2, 1.5):.3f}"
        if roll < 0.2 and self.vector:
            return f"{self.vector[0]}[{self.index(self.vector[1])}]"
        if (roll < 0.7 or not self.readable) and self.variables + self.constants:
            return rng.choice(self.variables + self.constants)
        return self.element(rng.choice(self.readable))

    def value(self, depth=2):
        rng = self.rng
        roll = rng.random() if depth > 0 else 1
        if roll < 0.25:
            return f"({rng.choice(UNARY).format(self.value(depth - 1))})"
        if roll < 0.7:
            return rng.choice(BINARY).format(self.value(depth - 1), self.value(depth - 1))
        if roll < 0.76:
            return f"({self.value(depth - 1)} if {self.condition()} else {self.value(depth - 1)})"
        if roll < 0.8:
            return f"(ti.sin({self.value(depth - 1)}) ** ({self.index(4)}))"
        if roll < 0.85 and self.has_function and self.calls_left > 0:
            self.calls_left -= 1
            return f"helper({self.value(depth - 1)}, {self.leaf()})"
        return self.leaf()

    def condition(self):
        if self.counters and self.rng.random() < 0.4:
            return f"{self.index(3)} == 0"
        return f"ti.sin(5 * {self.leaf()}) > {self.rng.uniform(-0.5, 0.8):.3f}"

    def assignment(self):
        rng = self.rng
        if self.effects and rng.random() < 0.35:
            return rng.choice(self.effects)()
        target = rng.choice(self.variables)
        if self.vector and rng.random() < 0.2:
            target = f"{self.vector[0]}[{self.index(self.vector[1])}]"
        # Each keeps most of the old value, so long loops neither forget it nor turn chaotic.
        change = f"ti.sin({self.value()})"
        forms = ["{0} += 0.05 * {1}", "{0} = 0.95 * {0} + 0.05 * {1}", "{0} *= 1 + 0.02 * {1}"]
        if len(self.counters) < 2:
            forms += ["{0} = {1}", "ti.atomic_max({0}, {1})"]
        return rng.choice(forms).format(target, change)

    def loop(self, depth, exits):
        rng = self.rng
        counter = self.name("k")
        self.loops_left -= 1
        # The long ones outrun the slots of the loop history.
        longest = rng.choice([3, 5, 75] if len(self.counters) < 2 else [3, 4])
        count = rng.choice([str(longest), f"{longest} - {self.index(4)}"])
        self.counters.append(counter)
        returns = [each for each in exits if each.startswith("return")]
        leaves = ["continue", "break"] if rng.random() < 0.6 else []
        body = indented(self.block(depth, leaves + returns))
        is_while = rng.random() < 0.3
        test = f"{counter} < {longest} and ({counter} % 4 != 2 or {self.condition()})"
        self.counters.pop()
        if is_while:
            return [f"{counter} = 0", f"while {test}:", f"    {counter} += 1", *body]
        bounds = rng.choice(["{}", "1, {}", "{}, 0, -1", "0, {}, 2"]).format(count)
        return ["ti.loop_config(serialize=True)", f"for {counter} in range({bounds}):", *body]

    def branch(self, depth, exits):
        rng = self.rng
        lines = [f"if {self.condition()}:", *indented(self.block(depth, exits))]
        if exits and rng.random() < 0.5:
            lines.append(f"    {rng.choice(exits)}")
        if rng.random() < 0.4:
            lines += ["else:", *indented(self.block(depth, exits))]
        return lines

    def block(self, depth, exits=()):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            roll = self.rng.random() if depth > 0 else 1
            if roll < 0.25:
                lines += self.branch(depth - 1, exits)
            elif roll < 0.55 and self.loops_left > 0:
                lines += self.loop(depth - 1, exits)
            else:
                lines.append(self.assignment())
        return lines

    def declarations(self, count):
        lines = []
        for _ in range(count):
            name = self.name("v")
            lines.append(f"{name} = {self.value(1)}")
            self.variables.append(name)
        return lines

    def function(self):
        self.readable, self.variables = [], ["a", "b"]
        body = [*self.block(2, ["return a * b"]), f"return {self.value(1)}"]
        self.readable, self.variables, self.has_function = list(INPUTS), [], True
        return ["@ti.func", "def helper(a, b):", *indented(body)]

    def parallel_loop(self, result, effects):
        rng = self.rng
        self.loops_left = 3
        outer, self.variables = self.variables, []
        shared = outer[0]
        self.constants, self.counters = outer[1:], ["i"]
        self.effects = [*effects, lambda: f"{shared} += 0.02 * ti.sin({self.value()})"]
        body = self.declarations(2)
        if rng.random() < 0.5:
            name, size = self.name("u"), rng.choice([2, 4, 18])
            body.append(f"{name} = ti.Vector([{self.value(1)}, {self.leaf()}] * {size // 2})")
            self.vector = name, size
        if result == "middle":
            body += [
                f"chain[i, 0] = {self.value(1)}",
                f"for c in range({CHAIN - 1}):",
                f"    chain[i, c + 1] = ti.sin(chain[i, c] * {self.leaf()})",
            ]
        body += self.block(rng.randint(2, 3), ["continue"] * (rng.random() < 0.3))
        everything = " + ".join([*self.variables, self.value()])
        body.append(f"{result}[i] {rng.choice(['=', '+='])} ti.sin({everything})")
        self.variables, self.constants, self.counters = outer, [], []
        self.vector, self.effects = None, []
        return [f"for i in range({self.n}):", *indented(body)]

    def kernel(self):
        extremum = self.rng.choice(["min", "max"])

        def contend():
            # The counters break ties.
            operand = f"{self.value()} + 0.01 * ({' + '.join(self.counters)})"
            return f"ti.atomic_{extremum}({self.element('peaks')}, {operand})"

        def add_to(name):
            return lambda: f"{self.element(name)} += 0.05 * ti.sin({self.value()})"

        self.loops_left = 1
        body = self.declarations(2) + self.block(2)
        body += self.parallel_loop("middle", [add_to("sums"), contend])
        self.readable += INTERMEDIATES
        body += self.block(1)
        self.rng.shuffle(self.variables)
        body += self.parallel_loop("y", [add_to("total")])
        body.append(f"total[0] += ti.sin({' * '.join(self.variables)}) + {self.element('peaks')}")
        names = self.shapes if self.uses_arrays else ()
        parameters = ", ".join(f"{name}: ti.types.ndarray()" for name in names)
        return ["@ti.kernel", f"def run({parameters}):", *indented(body)]
