"""Whole random programs for a tape: kernels, and the Python that calls them and writes between.

The source declares its buffers, among them `loss`, and defines `run()`.
"""

import random
from dataclasses import replace

from .differentiable import indented
from .taped_buffers import CELLS, INDICES, LOSS, STATE, declarations, random_buffer
from .taped_kernels import BLIND_UPDATES, READING_UPDATES, Kernel

FEATURES = (
    "overwrites",  # without it, nothing is written after it has been read
    "python_elements",  # `x[1] = 0.5` and `x[2] *= 3`
    "python_arithmetic",  # `x[1] = y[0] * z[None]`
    "plain_fields",  # with no `needs_grad`, though a derivative flows through them
    "plain_ndarrays",
    "mixed_extrema",  # an atomic minimum or maximum in a parallel loop that updates in place
    "algorithms",
    "grad_replaced",
)
THREADED_SIZE = 4099
PYTHON_FORMULAS = [
    "{}",
    "{} + 2 * {}",
    "{} * {}",
    "1 - {} ** 2 / 2",
    "-{} / (2 + {} ** 2)",
    "sum([{}, {}]) / 2",
    "abs({} - 0.1)",
]


class Program:
    def __init__(self, seed, attempt=0, features=FEATURES):
        self.rng = rng = random.Random(f"{seed}.{attempt}")
        self.features = features
        self.overwrites = "overwrites" in features
        self.size = THREADED_SIZE if seed % 200 == 199 else rng.choice([3, 4, 5, 8, 9, 12, 19])
        # Among thousands of elements, one would lie within a step of a jump.
        self.has_jumps = self.size < THREADED_SIZE
        self.steps = rng.choice([2, 3, 4, 6]) if self.has_jumps else 2
        self.buffers, self.definitions, self.held = [LOSS], [], []
        self.add_buffer("line", is_input=True)
        for kind in rng.sample(["line", "line", *STATE, "history"], rng.randint(2, 4)):
            self.add_buffer(kind)
        for kind in ("index", "permutation", "weights"):
            if rng.random() < 0.5:
                self.add_buffer(kind)
        script = self.script()
        lines = declarations(rng, self.buffers, self.size)
        for definition in [*self.definitions, ["def run():", *indented(script)]]:
            lines += ["", *definition]
        self.source = "\n".join([*lines, ""])
        self.inputs = [each for each in self.buffers if each.needs_grad and each != LOSS]

    def add_buffer(self, kind, is_input=False):
        name = f"{kind}{len(self.buffers)}"
        needs_grad = True if is_input or self.rng.random() < 0.65 else None
        buffer = random_buffer(self.rng, name, kind, self.size, self.steps, needs_grad)
        feature = "plain_ndarrays" if buffer.storage == "ndarray" else "plain_fields"
        if kind in STATE and feature not in self.features:
            buffer = replace(buffer, needs_grad=True)
        self.buffers.append(buffer)
        return buffer

    def of_kinds(self, kinds):
        """A kind that is named twice is twice as likely to be chosen from the result."""
        return [each for kind in kinds for each in self.buffers if each.kind == kind]

    def target(self, kinds, taken):
        if not self.overwrites:
            return self.add_buffer(self.rng.choice(kinds))
        free = [each for each in self.of_kinds(kinds) if each not in taken]
        return self.rng.choice(free) if free else None

    def number(self):
        return f"{self.rng.uniform(0.2, 1.2):.3f}"

    def call(self, kernel, name=None):
        """Arrays that are alike may change places, as in double buffering."""
        names = {each.name: each.name for each in self.buffers}
        lines = [each.name for each in self.of_kinds(["line"]) if each.storage == "ndarray"]
        if self.overwrites and not name:
            names |= zip(lines, self.rng.sample(lines, len(lines)), strict=True)
        scale = self.rng.choice([self.number(), f"{self.number()} - 0.2 * t"])
        arguments = ["t", scale, *(names[each.name] for each in kernel.arguments)]
        return [f"{name or kernel.name}({', '.join(arguments)})"]

    def random_kernel(self):
        kernel = Kernel(self, f"step{len(self.definitions)}")
        self.definitions.append(kernel.random_source())
        return lambda: self.call(kernel)

    def elementwise_kernel(self):
        """Its two arguments may be the same buffer."""
        rng = self.rng
        first = rng.choice(self.of_kinds(["line"]))
        alike = [each for each in self.of_kinds(["line"]) if each.is_argument == first.is_argument]
        second = rng.choice(alike)
        annotation = "ti.types.ndarray()" if first.is_argument else "ti.template()"
        forms = BLIND_UPDATES + READING_UPDATES
        body = [rng.choice(forms).format("a[i]", "ti.sin(b[i])")]
        if rng.random() < 0.5:
            body.append(rng.choice(forms).format("b[i]", "a[i]"))
        header = f"def blend(a: {annotation}, b: {annotation}):"
        self.definitions.append(
            ["@ti.kernel", header, "    for i in a:", *indented(indented(body))]
        )
        return lambda: ["blend({}, {})".format(*rng.sample([first.name, second.name], 2))]

    def replaced_kernel(self):
        """Its gradient reads the kernel's input, which later steps may overwrite."""
        source, result = self.buffers[1], self.add_buffer("line", is_input=True)
        loop = f"for i in range({self.size}):"
        kernel, adjoint = Kernel(self, "wave"), Kernel(self, "wave_adjoint")
        body = [loop, f"    {result.at('i')} += s * ti.sin({source.at('i')})"]
        self.definitions.append(kernel.source(body))
        gradient = "wave.grad"
        if self.rng.random() < 0.5:
            gradient = adjoint.name
            slope = f"s * ti.cos({source.at('i')}) * {result.name}.grad[i]"
            self.definitions.append(adjoint.source([loop, f"    {source.name}.grad[i] += {slope}"]))
        self.definitions += [
            ["@ti.ad.grad_replaced", "def replaced(*arguments):", "    wave(*arguments)"],
            ["@ti.ad.grad_for(replaced)", "def _(*arguments):", f"    {gradient}(*arguments)"],
        ]
        return lambda: self.call(kernel, "replaced")

    def measuring_kernel(self):
        rng = self.rng
        terms, lines = [], []
        for buffer in self.of_kinds(STATE):
            if buffer == LOSS or (terms and rng.random() < 0.15):
                continue
            index = {"scalar": [], "grid": [f"i % {CELLS}"]}
            rows = [str(self.steps), "1", f"i % {self.steps + 1}"]
            index["history"] = [rng.choice(rows), "i"]
            element = buffer.at(*index.get(buffer.kind, ["i"]))
            if buffer.kind == "vector":
                element = f"({element}[0] - 0.7 * {element}[1])"
            terms.append(
                rng.choice(["{1} * {0}", "{0} * ({0} + {1})"]).format(element, self.number())
            )
        lines.append(f"for i in range({self.size}):")
        weight = f"(1 + i % 5) * {0.5 / self.size:.2g}"
        lines.append(f"    loss[None] += {weight} * ({' + '.join(terms)})")
        kernel = Kernel(self, "measure")
        self.definitions.append(kernel.source(lines))
        return lambda: self.call(kernel)

    def python_element(self, buffer=None):
        rng = self.rng
        buffer = buffer or rng.choice(self.of_kinds(STATE))
        index = [rng.choice([rng.randrange(extent), f"t % {extent}"]) for extent in buffer.shape]
        return buffer.at(*index) + (f"[{rng.randrange(2)}]" if buffer.kind == "vector" else "")

    def element_write(self, buffer=None):
        rng = self.rng
        if not buffer and (vectors := self.of_kinds(["vector"])) and rng.random() < 0.2:
            change = rng.choice(["= [0.5, -0.25]", "*= 0.5", "+= ti.Vector([0.5, -0.25])"])
            return [f"{rng.choice(vectors).at(rng.randrange(self.size))} {change}"]
        changes = ["/= 4", "*= 3", "+= 0.5", "-= 0.25"] + ["= 0", f"= {self.number()}"] * (
            not buffer
        )
        return [f"{self.python_element(buffer)} {rng.choice(changes)}"]

    def python_arithmetic(self, buffer=None):
        rng = self.rng
        operands = [self.python_element(buffer), rng.choice([self.python_element(), *self.held])]
        value = rng.choice(PYTHON_FORMULAS).format(*operands)
        operator = rng.choice(["=", "=", "+=", "-=", "*="])
        return [f"{self.python_element(buffer)} {operator} {value}"]

    def whole_write(self):
        rng = self.rng
        buffer = rng.choice([each for each in self.of_kinds(STATE) if each != LOSS])
        sources = [
            each
            for each in self.of_kinds([buffer.kind])
            if each != buffer
            and (each.is_argument, each.first_row) == (buffer.is_argument, buffer.first_row)
        ]
        if sources and rng.random() < 0.7:
            return [f"{buffer.name}.copy_from({rng.choice(sources).name})"]
        if rng.random() < 0.5:
            return [f"{buffer.name}.fill({rng.choice(['0', self.number()])})"]
        return [f"{buffer.name}.from_numpy({self.new_values(buffer)})"]

    def new_values(self, buffer):
        generator = f"np.random.default_rng({self.rng.randrange(100)} + t)"
        if buffer.kind in INDICES:
            return f"{generator}.permutation({self.size}).astype(np.int32)"
        return f"{generator}.uniform(-1, 1, {buffer.array_shape})"

    def constant_write(self):
        """Changes a buffer that has no derivative, but whose values the backward pass needs."""
        rng = self.rng
        buffer = rng.choice(self.of_kinds(["index", "permutation", "weights", "weights"]))
        if buffer.kind != "permutation" and rng.random() < 0.4:
            value = self.number() if buffer.kind == "weights" else rng.randrange(self.size)
            return [f"{buffer.at(rng.randrange(self.size))} = {value}"]
        if buffer.storage == "numpy":
            return [f"{buffer.name}[:] = {self.new_values(buffer)}"]
        return [f"{buffer.name}.from_numpy({self.new_values(buffer)})"]

    def algorithm(self):
        rng = self.rng
        candidates = self.of_kinds(["line", "vector", "index", "permutation"])
        fields = [each for each in candidates if not each.is_argument]
        if not (lines := [each for each in fields if each.kind == "line"]):
            return self.whole_write()
        keys = rng.choice(lines + [each for each in fields if each.kind == "permutation"])
        if keys.kind == "line" and rng.random() < 0.4:
            return [f"ti.algorithms.PrefixSumExecutor({self.size}).run({keys.name})"]
        values = rng.choice(fields)
        names = [keys.name] if values == keys else [keys.name, values.name]
        return [f"ti.algorithms.parallel_sort({', '.join(names)})"]

    def python_writes(self):
        writes = [self.whole_write] * 2
        if self.of_kinds(["index", "permutation", "weights"]):
            writes += [self.constant_write] * 3
        if "python_elements" in self.features:
            writes += [self.element_write] * 2
        if "python_arithmetic" in self.features:
            writes += [self.python_arithmetic] * 2
        if "algorithms" in self.features and self.has_jumps:
            writes.append(self.algorithm)
        return writes

    def script(self):
        rng = self.rng
        calls = []
        if "grad_replaced" in self.features and rng.random() < 0.1:
            calls.append(self.replaced_kernel())
        elif self.overwrites and rng.random() < 0.15:
            calls.append(self.elementwise_kernel())
        calls += [self.random_kernel() for _ in range(2 - len(calls))]
        measure = self.measuring_kernel()
        if not self.overwrites:
            return [
                f"t = {self.steps - 1}",
                *(line for call in [*calls, measure] for line in call()),
            ]

        writes = self.python_writes()
        # A field that Python sets to constants before its first use has their gradient. The
        # reference knows only literals for constants, so a scalar, which one formula sets, is read.
        inputs = [each for each in self.of_kinds(["scalar"]) if each.needs_grad and each != LOSS]
        lines = ["t = 0", *(f"first = {each.at()}" for each in inputs)]
        if "python_arithmetic" in self.features and rng.random() < 0.3:
            lines += [*rng.choice(calls)(), f"held = {self.python_element()}"]
            self.held = ["held"]
        step = calls + rng.choices([*calls, measure], k=rng.randint(0, 1))
        step += rng.choices(writes, k=rng.choice([0, 1, 1, 2, 3]))
        rng.shuffle(step)
        body = []
        for action in step:
            if action in writes and rng.random() < 0.4:
                body += [f"if t == {rng.randrange(self.steps)}:", *indented(action())]
            else:
                body += action()
        order = rng.choice(["range({})"] * 4 + ["reversed(range({}))", "[*range({}), 0]"])
        lines += [f"for t in {order.format(self.steps)}:", *indented(body), *measure()]
        if "python_elements" in self.features and rng.random() < 0.25:
            lines += self.element_write(LOSS)
        if "python_arithmetic" in self.features and rng.random() < 0.25:
            lines += self.python_arithmetic(LOSS)
        if rng.random() < 0.3:
            lines += rng.choice(calls + writes)()
        return lines
