"""Runs a random sparse program, compares each step with the reference, and shrinks a failure."""

import itertools
import pickle
import tempfile
from pathlib import Path

import numpy as np

import taichi_lite as ti

from .sparse_cells import UnspecifiedError
from .sparse_kernels import selected
from .sparse_programs import speckled
from .sparse_reference import component_of

MOST_AXES = 4


@ti.func
def stalled(t, n):
    """Gives `t` for a small `n`. On the CPU it takes long enough for other threads to join in."""
    mixed = t
    for _ in range(2000 if ti.static(ti.cfg.arch == ti.cpu) else 0):
        mixed = (mixed * 1103515245) ^ (mixed >> 7)
    return t + (mixed & (n >> 10))


def census_source(nodes):
    """A kernel that gives a row for each active cell: its indices, then these columns' values."""
    lines = ["@ti.kernel", "def census(counts: ti.types.ndarray(), rows: ti.types.ndarray()):"]
    for number, (name, columns) in enumerate(nodes.items()):
        lines += [
            f"    for cell in ti.grouped({name}):",
            f"        row = ti.min(ti.atomic_add(counts[{number}], 1), rows.shape[1] - 1)",
            "        for k in ti.static(range(cell.n)):",
            f"            rows[{number}, row, k] = cell[k]",
        ]
        for place, ((field, selector), column) in enumerate(columns, MOST_AXES):
            element = f"{field}[cell + {list(column.offset)}]{selected(selector)}"
            lines.append(f"        rows[{number}, row, {place}] = ti.i64({element})")
    return "\n".join(lines) + "\n"


class Run:
    def __init__(self, program, folder):
        self.program, self.folder = program, Path(folder)
        self.names = {"ti": ti, "speckled": speckled, "stalled": stalled, "__name__": "program"}
        self._files = itertools.count()
        self.counted = {}  # the nodes of the census, each with its columns that fit no array
        for name, node in program.forest.nodes.items():
            vast = [(key, c) for key, c in self.columns() if c.node is node and not c.fits_an_array]
            if vast or node.kind != "dense":
                self.counted[name] = vast
        self.execute("\n".join([*program.forest.lines, census_source(self.counted)]))

    def restart(self):
        """Goes on with duplicates of all the fields and nodes."""
        kinds = (ti.Field, ti.SNode, ti.BitpackedFields, ti.FieldsBuilder)
        storage = {name: each for name, each in self.names.items() if isinstance(each, kinds)}
        self.names.update(pickle.loads(pickle.dumps(storage)))
        for name, each in self.names.items():
            if hasattr(each, "_kernel"):  # it has been compiled for the originals
                self.names[name] = ti.kernel(each.__wrapped__)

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

    def census(self, state):
        """For each node its count of active cells, and the cells with their values."""
        counts = np.zeros(len(self.counted), np.int32)
        most = max(len(state.active[name]) for name in self.counted)
        width = MOST_AXES + max(map(len, self.counted.values()))
        table = np.zeros((len(counts), most + 10, width), np.int64)
        self.names["census"](counts, table)
        for name, count, rows in zip(self.counted, counts, table, strict=True):
            rank = len(self.program.forest.nodes[name].shape)
            yield name, count, {tuple(row[:rank]): row[MOST_AXES:] for row in rows[:count].tolist()}

    def census_difference(self, state):
        for name, count, cells in self.census(state):
            found, wanted = set(cells), set(state.active[name])
            if found != wanted or count != len(wanted):
                return (
                    f"{name} has {count} active cells, not {len(wanted)}: "
                    f"{sorted(found - wanted)[:5]} too many, {sorted(wanted - found)[:5]} missing"
                )
            for place, (key, column) in enumerate(self.counted[name]):
                values = {cell: row[place] for cell, row in cells.items() if row[place]}
                if column.dtype == "u64":
                    values = {cell: value % 2**64 for cell, value in values.items()}
                if difference := value_difference(key, column, values, state.values[key]):
                    return difference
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

    def host_difference(self, state):
        """Compares `to_numpy()`, or a few elements of a vast field."""
        arrays = {}
        for (name, selector), column in self.columns():
            wanted = state.values[name, selector]
            if column.fits_an_array:
                if name not in arrays:
                    arrays[name] = self.names[name].to_numpy()
                array = component_of(arrays[name], selector)
                cells = map(tuple, np.argwhere(array).tolist())
                found = dict(zip(cells, array[array != 0].tolist(), strict=True))
            else:
                x = self.scalar_field(name, selector)
                wanted = dict(itertools.islice(wanted.items(), 3))
                found = {cell: x[column.indices_of(cell)] for cell in wanted}
            if difference := value_difference((name, selector), column, found, wanted):
                return difference
        return None

    def difference(self, state):
        for node, head in state.shuffled:
            if found := self.list_difference(state, node, head):
                return found
        return self.census_difference(state) or self.host_difference(state)


def value_difference(key, column, found, wanted):
    if found == wanted:
        return None
    cell = min(cell for cell, _ in found.items() ^ wanted.items())
    element = f"{key[0]}{list(column.indices_of(cell))}{selected(key[1])}"
    return f"{element} is {found.get(cell, 0)}, not {wanted.get(cell, 0)}"


def first_difference(program):
    """The number of the first step that goes wrong and how it does, if any does."""
    with tempfile.TemporaryDirectory() as folder:
        run = Run(program, folder)
        for number, (step, state) in enumerate(zip(program.steps, program.states, strict=True)):
            try:
                run.execute(program.source(step))
                if program.seed % 2 and number == len(program.steps) // 2:
                    run.restart()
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
