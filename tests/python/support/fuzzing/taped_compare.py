"""Compares the derivatives of a taped program with central differences of its plain Python run."""

import ast
import tempfile

import numpy as np

import taichi_lite as ti

from . import plain_python
from .taped_kernels import SERIALIZE
from .taped_programs import FEATURES, Program

STEP = 1e-5
TOLERANCE = 1e-6


class Instance:
    """The buffers and functions that a program's source defines, holding `values`."""

    def __init__(self, code, package, values):
        self.names = {"ti": package, "np": np, "__name__": "program"}
        exec(code, self.names)
        self.run = self.names["run"]
        self.buffers = {name: self.names[name] for name in values}
        for name, buffer in self.buffers.items():
            if isinstance(buffer, np.ndarray):
                buffer[...] = values[name]
            else:
                buffer.from_numpy(np.asarray(values[name]))

    def values(self):
        return {
            name: buffer if isinstance(buffer, np.ndarray) else buffer.to_numpy()
            for name, buffer in self.buffers.items()
        }


class Reference:
    """What plain Python gives for a source at a random point, and along a random direction."""

    def __init__(self, program, source, seed):
        self.source, self.code = source, plain_python.compiled(source)
        rng = np.random.default_rng(seed)
        self.point = {each.name: each.random_values(rng) for each in program.buffers}
        self.point["loss"] = np.zeros(())
        self.direction = {each.name: each.random_values(rng) for each in program.inputs}
        self.results = self.results_at({}, 0)
        self.slope = self.slope_along(self.direction)

    def results_at(self, direction, step):
        instance = Instance(self.code, plain_python.TI, self.point)
        for name, change in direction.items():
            instance.buffers[name].move(step * change)
        with np.errstate(all="raise", under="ignore"):
            instance.run()
        return instance.values()

    def slope_along(self, direction, step=STEP):
        above, below = (self.results_at(direction, each)["loss"] for each in (step, -step))
        return float(above - below) / (2 * step)

    def is_decisive(self):
        """Whether the loss depends on the inputs, and two step sizes agree on how."""
        largest = max(np.abs(each).max() for each in self.results.values() if each.dtype == float)
        if largest > 100 or not 1e-3 < abs(self.slope) < 1e3:
            return False
        coarse = self.slope_along(self.direction, 3 * STEP)
        return abs(coarse - self.slope) < 0.05 * TOLERANCE * max(1, abs(self.slope))

    def agrees_with(self, slope):
        return abs(slope - self.slope) < TOLERANCE * max(1, abs(self.slope))


def decisive_reference(program, source, seed):
    try:
        reference = Reference(program, source, seed)
        return reference if reference.is_decisive() else None
    except (plain_python.AmbiguousError, FloatingPointError, OverflowError):
        return None


def smooth_program(seed, features=FEATURES):
    """The seed's first program that is smooth at its point. Only plain Python has a say in that."""
    for attempt in range(100):
        program = Program(seed, attempt, features)
        if reference := decisive_reference(program, program.source, seed):
            return program, reference
    raise AssertionError(f"seed {seed} gives no smooth program")


def instantiate(reference, folder):
    # Tracing reads a kernel's source from its file, and remembers files by name.
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder, delete=False) as file:
        file.write(reference.source)
    return Instance(compile(reference.source, file.name, "exec"), ti, reference.point)


def check_values(instance, reference):
    for name, values in instance.values().items():
        expected = reference.results[name]
        assert np.allclose(values, expected, rtol=1e-9, atol=1e-9), (
            f"wrong values: {name} holds\n{values}\nand not\n{expected}"
        )


def check_tape(reference, folder):
    instance = instantiate(reference, folder)
    with ti.ad.Tape(instance.buffers["loss"]):
        instance.run()
        left = {name: values.copy() for name, values in instance.values().items()}
    for name, values in instance.values().items():
        assert values.tobytes() == left[name].tobytes(), (
            f"the backward pass changed a value: {name} holds\n{values}\nand not\n{left[name]}"
        )
    check_values(instance, reference)
    slopes = {
        name: float(np.sum(instance.buffers[name].grad.to_numpy() * change))
        for name, change in reference.direction.items()
    }
    if not reference.agrees_with(sum(slopes.values())):
        lines = [
            f"{name}: {slopes[name]}, by differences {reference.slope_along({name: change})}"
            for name, change in reference.direction.items()
        ]
        raise AssertionError("\n".join(["wrong gradient: along a random direction,", *lines]))


def check_forward_mode(reference, folder):
    instance = instantiate(reference, folder)
    for name, change in reference.direction.items():
        instance.buffers[name].dual.from_numpy(np.asarray(change))
    name, change = next(iter(reference.direction.items()))
    loss = instance.buffers["loss"]
    with ti.ad.FwdMode(loss, instance.buffers[name], seed=change, clear_gradients=False):
        instance.run()
    check_values(instance, reference)
    slope = loss.dual[None]
    assert reference.agrees_with(slope), f"wrong dual: {slope}, by differences {reference.slope}"


def without_each_statement(source):
    """Gives the source less one statement of a function or one whole function, last first."""
    lines = source.splitlines()
    for node in sorted(statements(ast.parse(source)), key=lambda node: -node.lineno):
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]) - 1
        if lines[first].strip() != SERIALIZE:
            first -= lines[first - 1].strip() == SERIALIZE
            yield "\n".join([*lines[:first], *lines[node.end_lineno :], ""])


def statements(module):
    for function in module.body:
        # The two halves of a replaced gradient must stay in agreement.
        if isinstance(function, ast.FunctionDef) and function.name not in ("_", "replaced"):
            for node in ast.walk(function):
                if (
                    isinstance(node, ast.stmt)
                    and not is_loop_counting(node)
                    and not is_first_read(node)
                ):
                    yield node


def is_first_read(node):
    return ast.unparse(node).startswith("first = ")


def is_loop_counting(node):
    return isinstance(node, ast.AugAssign) and ast.unparse(node).endswith("+= 1")


def shrunk(program, reference, seed, fails):
    """The reference of a shorter source for which `fails(reference)` still holds."""
    while True:
        for source in without_each_statement(reference.source):
            try:
                shorter = decisive_reference(program, source, seed)
            except (SyntaxError, NameError, KeyError):
                continue
            if shorter and fails(shorter):
                reference = shorter
                break
        else:
            return reference
