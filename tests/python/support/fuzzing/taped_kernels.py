"""Random kernels that overwrite their own inputs, with no data races.

A parallel loop treats each buffer in one of three ways. Each iteration owns some elements, which it
reads and writes at will. Or all iterations accumulate into it, and none reads it. Or it is only
read. Serial code reads and writes any element.
"""

import re

from .differentiable import indented
from .taped_buffers import INDICES, LOSS, STATE

# The first is linear, so its gradient needs no values.
FORMULAS = [
    "(0.6 * {} - 0.3 * {})",
    "({} * {})",
    "({} * {})",
    "ti.sin({})",
    "ti.tanh({})",
    "({} / (1.5 + {} ** 2))",
    "ti.sqrt(1 + {} ** 2)",
]
KINKS = ["ti.max({}, {} + 0.01)", "ti.abs({} - 0.1)"]
BLIND_UPDATES = ["{0} = {1}", "{0} += 0.3 * {1}", "{0} -= 0.3 * {1}"]
READING_UPDATES = [
    "{0} = 0.8 * {0} + 0.3 * {1}",
    "{0} = ti.sin({0}) + 0.3 * {1}",
    "{0} = 0.5 * {0} * {0} - 0.3 * {1}",
    "{0} += 0.2 * {0} * {1}",
    "{0} *= 0.8 + 0.2 * {1}",
    "{0} /= 1.2 + {1} ** 2",
]
EXTREMA = ["ti.atomic_max({0}, {1})", "ti.atomic_min({0}, {1})"]
SERIALIZE = "ti.loop_config(serialize=True)"


class Kernel:
    """Takes a time step `t`, a float `s`, and then the arrays in `arguments`."""

    def __init__(self, program, name):
        self.program, self.rng, self.name = program, program.rng, name
        self.counters = {"t": program.steps}  # each is below its value here, and not negative
        self.mixes_extrema = "mixed_extrema" in program.features
        self.variables = []
        self.reads, self.writes = {}, {}  # for a buffer, a function that picks an allowed element
        self.hidden = []
        self.accumulations = []
        self.names = 0
        self.arguments = []

    def source(self, body):
        words = set(re.findall(r"\w+", " ".join(body)))
        buffers = self.program.buffers
        self.arguments = [each for each in buffers if each.is_argument and each.name in words]
        arrays = "".join(f", {each.name}: ti.types.ndarray()" for each in self.arguments)
        return ["@ti.kernel", f"def {self.name}(t: ti.i32, s: ti.f64{arrays}):", *indented(body)]

    def new_name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def readable(self, kinds):
        hidden = self.hidden if self.program.overwrites else [*self.hidden, LOSS]
        return [each for each in self.program.buffers if each.kind in kinds and each not in hidden]

    def position(self, extent, may_look_up=True):
        rng = self.rng
        roll = rng.random()
        if roll < 0.25 and may_look_up and (indices := self.readable(INDICES)):
            entry = self.element(rng.choice(indices), may_look_up=False)
            return entry if extent >= self.program.size else f"{entry} % {extent}"
        if roll > 0.9:
            return str(rng.randrange(extent))
        counter = rng.choice([*self.counters, *list(self.counters)[-1:] * 2])
        if self.counters[counter] <= extent and rng.random() < 0.6:
            return counter
        return f"({counter} + {rng.choice(['1', '2', 't'])}) % {extent}"

    def row(self):
        steps = self.program.steps
        rows = ["t", "t", "t + 1", "t + 1", "t % 2", "t // 2", f"{steps} - t", "ti.max(t - 1, 0)"]
        rows += ["int(t + 0.5 * s + 0.5)", "int(t / 1.4)"]
        return self.rng.choice(rows) if self.rng.random() < 0.7 else self.position(steps + 1)

    def any_element(self, buffer, may_look_up=True):
        if buffer.kind == "history":
            return buffer.at(self.row(), self.position(buffer.shape[1]))
        return buffer.at(*(self.position(extent, may_look_up) for extent in buffer.shape))

    def element(self, buffer, may_look_up=True):
        if buffer in self.reads:
            return self.reads[buffer]()
        return self.any_element(buffer, may_look_up)

    def scalar_in(self, buffer, element):
        if buffer.kind != "vector":
            return element
        return f"{element}[{self.rng.choice(['0', '1', self.position(2)])}]"

    def leaf(self):
        rng = self.rng
        roll = rng.random()
        if roll < 0.08:
            return "s"
        if roll < 0.3 and self.variables:
            return rng.choice(self.variables)
        buffers = self.readable((*STATE, "weights"))
        written = [each for each in buffers if each in self.writes]
        if not buffers:
            return "s"
        buffer = rng.choice(written if written and rng.random() < 0.35 else buffers)
        return self.scalar_in(buffer, self.element(buffer))

    def value(self, depth=1):
        rng = self.rng
        if depth == 0 or rng.random() < 0.2:
            return self.leaf()
        formula = rng.choice(FORMULAS + KINKS * self.program.has_jumps)
        return formula.format(self.value(depth - 1), self.leaf())

    def condition(self):
        if self.program.has_jumps and self.rng.random() < 0.7:
            return f"{self.leaf()} {self.rng.choice('<>')} {self.rng.uniform(-0.4, 0.6):.5f}"
        return f"{self.position(3)} != 1"

    def index_update(self, buffer, element):
        size = self.program.size
        if self.program.has_jumps and self.rng.random() < 0.6:
            return f"{element} = int(ti.abs({self.leaf()}) * 3.7131 + 0.1713) % {size}"
        old = element if buffer not in self.hidden else self.position(size)
        return f"{element} = ({old} * 2 + t + 1) % {size}"

    def update(self):
        rng = self.rng
        if self.accumulations and (not self.writes or rng.random() < 0.3):
            return rng.choice(self.accumulations)()
        buffer = rng.choice(list(self.writes))
        element = self.writes[buffer]()
        if buffer.kind == "index":
            return self.index_update(buffer, element)
        forms = list(BLIND_UPDATES)
        if self.program.overwrites:
            forms += READING_UPDATES
        if buffer.kind == "vector" and rng.random() < 0.6:
            value = f"ti.Vector([{self.value()}, {self.leaf()}])"
            if buffer not in self.hidden and rng.random() < 0.4:
                value = f"({element} * {element}.dot({value}))"
            return rng.choice(forms).format(element, value)
        target = self.scalar_in(buffer, element)
        others = [each for each in self.writes if each.kind in STATE and each != buffer]
        if self.program.overwrites and others and rng.random() < 0.1:
            other = self.scalar_in(others[0], self.writes[others[0]]())
            return f"{target}, {other} = {other}, {target}"
        may_contend = self.mixes_extrema or "i" not in self.counters
        if (
            self.program.overwrites
            and self.program.has_jumps
            and may_contend
            and rng.random() < 0.1
        ):
            forms = EXTREMA
        return rng.choice(forms).format(target, self.value(rng.choice([1, 1, 2])))

    def inner_loop(self):
        rng = self.rng
        counter = self.new_name("k")
        count = rng.choice(["2", "3", "t + 1", f"{self.position(3)} + 1"])
        self.counters[counter] = max(3, self.program.steps) + 1
        body = self.block(nests=False)
        if rng.random() < 0.25:
            lines = [f"{counter} = 0", f"while {counter} < 3 and {self.condition()}:"]
            body.append(f"{counter} += 1")
        else:
            lines = [f"for {counter} in range({count}):"]
            if rng.random() < 0.25:
                body += [f"if {self.condition()}:", "    break"]
        del self.counters[counter]
        return lines + indented(body)

    def block(self, nests=True):
        rng = self.rng
        lines, outer = [], list(self.variables)
        for _ in range(rng.choice([1, 2, 2, 3] if nests else [1, 1, 2])):
            roll = rng.random()
            if roll < 0.2:
                name = self.new_name("a")
                lines.append(f"{name} = {self.value()}")
                self.variables.append(name)
            if nests and roll > 0.85:
                lines += self.inner_loop()
            elif 0.7 < roll <= 0.85:
                lines += [f"if {self.condition()}:", f"    {self.update()}"]
                if rng.random() < 0.3:
                    lines += ["else:", f"    {self.update()}"]
            else:
                lines.append(self.update())
        self.variables = outer
        return lines

    def claim(self, kinds):
        """A buffer that this loop does not write yet, or None."""
        buffer = self.program.target(kinds, [*self.writes, *self.hidden])
        if buffer and not self.program.overwrites:
            self.hidden.append(buffer)
        return buffer

    def own(self, buffer, count):
        """Gives iteration `i` of `count` its elements of the buffer."""
        rng, size = self.rng, self.program.size
        columns = ["i"] * 5 + [f"{size - 1} - i", f"(i + t) % {size}"]
        columns += [each.at("i") for each in self.readable(["permutation"])] * 2
        column = rng.choice(columns)
        if buffer.kind == "history" and rng.random() < 0.7:
            old, new = rng.choice([("t", "t + 1"), ("t", "t + 1"), ("t % 2", "(t + 1) % 2")])
            self.writes[buffer] = lambda: buffer.at(new, column)
            self.reads[buffer] = lambda: (
                buffer.at(old, self.position(size)) if rng.random() < 0.8 else self.writes[buffer]()
            )
        elif buffer.kind == "history":
            self.reads[buffer] = self.writes[buffer] = lambda: buffer.at(self.row(), column)
        elif 2 * count <= size:
            self.writes[buffer] = lambda: buffer.at("2 * i + t % 2")
            self.reads[buffer] = lambda: buffer.at(rng.choice(["2 * i", "2 * i + 1"]))
        else:
            self.reads[buffer] = self.writes[buffer] = lambda: buffer.at(column)

    def accumulate_into(self, buffer):
        """Lets all iterations accumulate into the buffer, and gives the lines that clear it."""
        rng = self.rng
        addition = f"{{0}} += {min(0.3, 2 / self.program.size):.2g} * {{1}}"
        form = rng.choice([addition] * 3 + EXTREMA * (self.mixes_extrema or not self.writes))
        self.hidden.append(buffer)
        self.accumulations.append(
            lambda: form.format(self.scalar_in(buffer, self.any_element(buffer)), self.value())
        )
        if buffer.kind == "history" or rng.random() < 0.5:
            return []
        if buffer.kind == "scalar":
            return [f"{buffer.at()} = 0.0"]
        zero = "ti.Vector([0.0, 0.0])" if buffer.kind == "vector" else "0.0"
        return [f"for i in range({buffer.shape[0]}):", f"    {buffer.at('i')} = {zero}"]

    def parallel_loop(self):
        rng, size = self.rng, self.program.size
        count = rng.choice([size] * 6 + [size - 1, size // 2])
        before, total = [], None
        for _ in range(rng.choice([0, 1, 1, 1, 2, 2])):
            if buffer := self.claim(["line", "line", "vector", "history", "history", "index"]):
                self.own(buffer, count)
        if (not self.writes or rng.random() < 0.3) and (buffer := self.claim([*STATE, "grid"])):
            before += self.accumulate_into(buffer)
        if not (self.writes or self.accumulations) or rng.random() < 0.12:
            total = self.new_name("total")
            before.append(f"{total} = 0.0")
            self.accumulations.append(lambda: f"{total} += {1 / size:.2g} * {self.value()}")
        ranges = [f"range({count})"]
        ranges += [each.name for each in self.writes if each.shape == (count,)]
        self.counters["i"] = count
        body = self.block()
        if rng.random() < 0.08:
            body = [f"if {self.condition()}:", "    continue", *body]
        del self.counters["i"]
        self.variables += [total] if total else []
        # A NumPy array iterates over its values in the reference.
        arrays = [each.name for each in self.writes if each.storage == "numpy"]
        indices = rng.choice([each for each in ranges if each not in arrays])
        return [*before, f"for i in {indices}:", *indented(body)]

    def write_anywhere(self, kinds):
        if buffer := self.claim(kinds):
            self.writes[buffer] = lambda: self.any_element(buffer)
        return buffer

    def serial_loop(self):
        rng, size = self.rng, self.program.size
        line = self.write_anywhere(["line"])
        self.write_anywhere([*STATE, "index"])
        counter, lines = self.new_name("k"), []
        count = min(size, 40)
        self.counters[counter] = count
        bounds, earlier = rng.choice([(f"1, {count}", "- 1"), (f"{count - 2}, -1, -1", "+ 1")])
        if self.program.overwrites and rng.random() < 0.6:
            carried = f"ti.sin({line.at(f'{counter} {earlier}')} + {self.leaf()})"
            lines.append(
                rng.choice(BLIND_UPDATES + READING_UPDATES).format(line.at(counter), carried)
            )
        lines += self.block(nests=not lines)
        del self.counters[counter]
        return [SERIALIZE, f"for {counter} in range({bounds}):", *indented(lines)]

    def serial_statements(self):
        self.write_anywhere(["scalar"])
        self.write_anywhere([*STATE, "index"])
        name = self.new_name("a")
        lines = [f"{name} = {self.value()}"]
        self.variables.append(name)
        return lines + self.block(nests=False)

    def permutation_update(self):
        buffer = self.program.target(["permutation"], [])
        element = buffer.at("i")
        return [
            f"for i in range({self.program.size}):",
            f"    {element} = ({element} + t + 1) % {self.program.size}",
        ]

    def random_source(self):
        parts = [self.parallel_loop] * 7 + [self.serial_loop, self.serial_statements] * 2
        if self.program.overwrites and self.readable(["permutation"]):
            parts.append(self.permutation_update)
        body = []
        for _ in range(self.rng.choice([1, 1, 2, 2, 3])):
            body += self.rng.choice(parts)()
            self.reads, self.writes, self.hidden, self.accumulations = {}, {}, [], []
        return self.source(body)
