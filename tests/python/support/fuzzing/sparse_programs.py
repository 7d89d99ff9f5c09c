"""A random program on sparse trees: declarations, then kernels and operations from Python."""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np

from .sparse_cells import UnspecifiedError
from .sparse_kernels import LoopWriter, Statement, selected
from .sparse_reference import Reference
from .sparse_trees import Forest

KERNELS = 6  # in each program


class State(NamedTuple):
    """What the trees hold after a step."""

    active: dict  # the cells of each node that has fields or is not dense, by the node's name
    values: dict  # for each field's name and selector, the cells that are not zero
    shuffled: list  # the node and the head of each list whose order is unspecified


def speckled(seed, shape, dtype, components=()):
    """An array for `from_numpy`, with some elements zero and the others nowhere zero."""
    rng = np.random.default_rng(seed)
    kept = rng.random(shape) < rng.choice([0.01, 0.1, 0.6])
    values = rng.integers(1, 10, (*components, *shape)) * kept
    return np.moveaxis(values, 0, -1).astype(dtype) if components else values.astype(dtype)


class Program:
    """Each step runs on the reference as it is written, and is drawn again if it has no one result.

    `threads` is "many", or "one", where plain updates of one element lose nothing, or "in order",
    where iterations may depend on each other.
    """

    def __init__(self, seed, threads):
        self.seed, self.threads = seed, threads
        self.in_order = threads == "in order"
        self.rng = rng = random.Random(f"sparse {seed} {threads}")
        self.debug = rng.random() < 0.15
        self.size = rng.choices(["small", "vast", "large"], [16, 3, int(threads == "many")])[0]
        self.reference = Reference(self.debug, self.in_order)
        self.names = self.reference.names() | {"speckled": speckled, "stalled": lambda t, _: t}
        self.forest = Forest(rng, self.names, self.size)
        self.fields = self.forest.fields | {name: self.names[name] for name in ("log", "turns")}
        self.steps, self.states = [], []
        self._numbers = itertools.count()
        self._restart = self.reference.save()
        for number in range(KERNELS):
            while not self._try(self._kernel(f"kernel{number}")):
                pass
            for _ in range(rng.choice([0, 1, 2] if self.size == "large" else [1, 2, 4])):
                again = f"kernel{rng.randint(0, number)}({rng.randrange(100)})"
                self._try([Statement(rng.choice([again, self._host_operation() or again]))])

    def source(self, step):
        return "\n".join(line for statement in step for line in statement.lines()) + "\n"

    def __str__(self):
        return "\n".join([*self.forest.lines, "".join(map(self.source, self.steps))])

    def replay(self):
        """Finds the states again, after the steps have been changed."""
        self._restart()
        self._restart = self.reference.save()
        for number in range(KERNELS):
            self.names.pop(f"kernel{number}", None)
        self.states = [self._run(step) for step in self.steps]

    def _run(self, step):
        reference = self.reference
        reference.steps_left = 80_000 if self.size == "large" else 15_000
        reference.appended = {}
        exec(self.source(step), self.names)
        active = {
            name: node.active_cells()
            for name, node in self.forest.nodes.items()
            if node.kind != "dense" or node.columns
        }
        if sum(map(len, active.values())) > (100_000 if self.size == "large" else 12_000):
            raise UnspecifiedError("too slow")
        values = {
            (name, selector): dict(column.values)
            for name, made in self.fields.items()
            for column, selector in zip(made.columns, made.selectors, strict=True)
        }
        shuffled = [key for key, appended in reference.appended.items() if len(appended) > 1]
        return State(active, values, shuffled)

    def _try(self, step):
        restore = self.reference.save()
        try:
            self.states.append(self._run(step))
        except UnspecifiedError:
            restore()
            return False
        self.steps.append(step)
        return True

    def _kernel(self, name):
        rng, body = self.rng, []
        sparse = [key for key, node in self.forest.nodes.items() if node.kind != "dense"]
        is_empty = not self.states or not any(self.states[-1].active[key] for key in sparse)
        if keeps_inactive := not is_empty and rng.random() < 0.12:
            body.append(Statement(f"ti.no_activate({rng.choice(sparse)})", is_needed=True))
        count = rng.choice([1, 1, 2, 2, 3])
        for number in range(count):
            writer = LoopWriter(self, self._numbers, keeps_inactive)
            must_grow = is_empty and number == 0
            kind = (
                "parallel" if must_grow else rng.choice(["parallel"] * 8 + ["serial", "straight"])
            )
            if kind == "straight":
                body += writer.straight_code()
                continue
            is_ordered = self.in_order and not must_grow
            body.append(writer.loop(kind == "serial", is_ordered, number == count - 1, must_grow))
            if number < count - 1 and rng.random() < 0.05:
                body.append(Statement(self._whole_field_operation()))
        definition = Statement(f"@ti.kernel\ndef {name}(n: ti.i32):", body)
        return [definition, Statement(f"{name}({rng.randrange(100)})")]

    def _whole_field_operation(self):
        """One that works both in a kernel and from Python."""
        rng = self.rng
        whole = [
            name
            for name, made in self.forest.fields.items()
            if len({column.node for column in made.columns}) == 1
        ]
        if whole and rng.random() < 0.5:
            return f"{rng.choice(whole)}.fill({rng.randrange(5)})"
        return f"{rng.choice(list(self.forest.nodes))}.deactivate_all()"

    def _host_operation(self):
        rng = self.rng
        name, made = rng.choice(list(self.forest.fields.items()))
        kind = rng.choice(["write"] * 4 + ["from_numpy"] * 3 + ["whole"] * 2 + ["copy", "fill"])
        column = made.columns[0]
        if kind == "write":
            return "\n".join(self._host_write(name, made) for _ in range(rng.randint(1, 6)))
        if kind == "whole":
            return rng.choice([self._whole_field_operation()] * 5 + ["ti.deactivate_all_snodes()"])
        if kind == "fill":
            return f"{name}.fill({rng.randrange(5)})"
        if math.prod(column.node.shape) > 20_000:
            return None
        if kind == "copy":
            return self._copy(name, made)
        arguments = f"{rng.randrange(1000)}, {column.node.shape}"
        if isinstance(made.selectors[0], str):
            members = [
                f"'{key}': speckled({arguments}, '{each.numpy_dtype}')"
                for key, each in zip(made.selectors, made.columns, strict=True)
            ]
            return f"{name}.from_numpy({{{', '.join(members)}}})"
        components = () if made.selectors == [None] else (len(made.columns),)
        return f"{name}.from_numpy(speckled({arguments}, '{column.numpy_dtype}', {components}))"

    def _host_write(self, name, made):
        column = made.columns[0]
        windows = self.forest.windows[column.node]
        cell = [first + self.rng.randrange(count) for first, count in windows]
        indices = ", ".join(map(str, column.indices_of(cell)))
        part = selected(self.rng.choice(made.selectors))
        return f"{name}[{indices}]{part} = {self.rng.randrange(10)}"

    def _copy(self, name, made):
        def form(field):
            return field.selectors, [(c.dtype, c.node.shape, c.offset) for c in field.columns]

        sources = [
            key
            for key, other in self.forest.fields.items()
            if other is not made and form(other) == form(made)
        ]
        return f"{name}.copy_from({self.rng.choice(sources)})" if sources else None
