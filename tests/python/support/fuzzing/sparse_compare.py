"""Runs a random sparse program, compares each step with the reference, and shrinks a failure."""

import itertools
import tempfile
from pathlib import Path

import numpy as np

import taichi_lite as ti

from .sparse_cells import UnspecifiedError
from .sparse_programs import speckled
from .sparse_reference import component_of


def census_source(nodes):
    """A kernel that lists the active cells of each node, in any order."""
    lines = ["@ti.kernel", "def census(counts: ti.types.ndarray(), cells: ti.types.ndarray()):"]
    for number, name in enumerate(nodes):
        lines += [
            f"    for cell in ti.grouped({name}):",
            f"        row = ti.min(ti.atomic_add(counts[{number}], 1), cells.shape[1] - 1)",
            "        for k in ti.static(range(cell.n)):",
            f"            cells[{number}, row, k] = cell[k]",
        ]
    return "\n".join(lines) + "\n"


class Run:
    def __init__(self, program, folder):
        self.program, self.folder = program, Path(folder)
        self.names = {"ti": ti, "speckled": speckled, "__name__": "program"}
        self._files = itertools.count()
        self.counted = [name for name, node in program.forest.nodes.items() if node.kind != "dense"]
        self.execute("\n".join([*program.forest.lines, census_source(self.counted)]))

    def execute(self, source):
        path = self.folder / f"step{next(self._files)}.py"
        if "def " in source:
            path.write_text(source)
        exec(compile(source, str(path), "exec"), self.names)

    def scalar_field(self, name, selector):
        made = self.names[name]
        if selector is None:
            return made
        is_member = isinstance(selector, str)
        return made.get_member_field(selector) if is_member else made.get_scalar_field(selector)

    def columns(self):
        for name, made in self.program.fields.items():
            for column, selector in zip(made.columns, made.selectors, strict=True):
                yield (name, selector), column

    def activity_difference(self, state):
        counts = np.zeros(len(self.counted), np.int32)
        most = max(len(state.active[name]) for name in self.counted)
        cells = np.zeros((len(counts), most + 10, 4), np.int32)
        self.names["census"](counts, cells)
        for name, count, rows in zip(self.counted, counts, cells, strict=True):
            rank = len(self.program.forest.nodes[name].shape)
            found, wanted = set(map(tuple, rows[:count, :rank].tolist())), set(state.active[name])
            if found != wanted or count != len(wanted):
                return (
                    f"{name} has {count} active cells, not {len(wanted)}: "
                    f"{sorted(found - wanted)[:5]} too many, {sorted(wanted - found)[:5]} missing"
                )
        return None

    def list_difference(self, state, node, head):
        """Compares a list as a multiset, and then gives it the reference's order."""
        cells = [
            cell
            for cell in state.active[self.program.forest.name_of(node)]
            if node.parent_cell(cell) == head
        ]
        parts = [
            (self.scalar_field(*key), column, state.values[key])
            for key, column in self.columns()
            if column.node is node
        ]
        found = [[int(x[column.indices_of(cell)]) for x, column, _ in parts] for cell in cells]
        wanted = [[values.get(cell, 0) for _, _, values in parts] for cell in cells]
        if sorted(found) != sorted(wanted):
            return (
                f"the list {head} of {self.program.forest.name_of(node)} is {found}, not {wanted}"
            )
        for cell, (x, column, values) in itertools.product(cells, parts):
            x[column.indices_of(cell)] = values.get(cell, 0)
        return None

    def value_difference(self, state):
        arrays = {}
        for (name, selector), column in self.columns():
            values = state.values[name, selector]
            if column.fits_an_array:
                if name not in arrays:
                    arrays[name] = self.names[name].to_numpy()
                array = component_of(arrays[name], selector)
                cells = map(tuple, np.argwhere(array).tolist())
                found = dict(zip(cells, array[array != 0].tolist(), strict=True))
            else:
                x = self.scalar_field(name, selector)
                cells = state.active[self.program.forest.name_of(column.node)]
                found = {cell: value for cell in cells if (value := x[column.indices_of(cell)])}
            if found != values:
                cell = min(cell for cell, _ in found.items() ^ values.items())
                return (
                    f"{name}{list(column.indices_of(cell))}, part {selector}, "
                    f"is {found.get(cell, 0)}, not {values.get(cell, 0)}"
                )
        return None

    def difference(self, state):
        found = self.activity_difference(state)
        for node, head in state.shuffled:
            found = found or self.list_difference(state, node, head)
        return found or self.value_difference(state)


def first_difference(program):
    """The number of the first step that goes wrong and how it does, if any does."""
    with tempfile.TemporaryDirectory() as folder:
        run = Run(program, folder)
        for number, (step, state) in enumerate(zip(program.steps, program.states, strict=True)):
            try:
                run.execute(program.source(step))
                found = run.difference(state)
            except Exception as error:
                found = f"{type(error).__name__}: {error}"
            if found:
                return number, found
    return None


def still_fails(program, raises):
    try:
        program.replay()
    except (UnspecifiedError, NameError):
        return False
    found = first_difference(program)
    return found is not None and ("Error" in found[1]) == raises


def shrink(program, items, raises):
    """Removes every step or statement that the failure does not depend on."""
    for position in reversed(range(len(items))):
        item = items[position]
        if isinstance(item, list) or not item.is_needed:
            del items[position]
            if still_fails(program, raises):
                continue
            items.insert(position, item)
        shrink(program, item if isinstance(item, list) else item.body or [], raises)


def check(program, options, shrinks):
    if (found := first_difference(program)) is None:
        return
    del program.steps[found[0] + 1 :]
    if shrinks:
        shrink(program, program.steps, "Error" in found[1])
        program.replay()
        found = first_difference(program) or found
    raise AssertionError(f"seed {program.seed}, {options}: {found[1]}\n{program}")
