"""Runs a random program both ways, and shrinks it if the results differ."""

import tempfile
from pathlib import Path

import numpy as np

import taichi_lite as ti

from . import reference
from .memory import guarded_copy
from .programs import BINS, OUTPUTS


def random_values(rng, dtype, shape):
    kind = reference.DTYPES[dtype]
    small = rng.integers(-6, 7, shape)
    if dtype in reference.FLOATS:
        special = rng.choice(
            [np.nan, np.inf, -np.inf, -0.0, np.finfo(kind).smallest_subnormal], shape
        )
        return np.where(rng.random(shape) < 0.05, special, small * rng.random(shape)).astype(kind)
    large = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
    return np.where(rng.random(shape) < 0.3, large, small.astype(kind))


def initial_arrays(program):
    rng = np.random.default_rng(program.seed)
    grid = (program.rows, program.columns)
    shapes = {"a": 3 * program.columns + 2, "out": (*grid, OUTPUTS), "row": grid, "bins": BINS}
    kinds = (name.split("_") for name in program.names)
    return {f"{kind}_{dtype}": random_values(rng, dtype, shapes[kind]) for kind, dtype in kinds}


def expected_arrays(program):
    arrays = initial_arrays(program)
    names = vars(reference) | arrays
    exec(program.source(1), names)
    with np.errstate(all="ignore"):
        names["run"]()
    return arrays


def as_arguments(program, arrays):
    if program.storage == "strided":
        return {
            name: np.repeat(array, 2, -1)[..., ::-2][..., ::-1] for name, array in arrays.items()
        }
    if program.storage == "aliased":
        # Interleaved views overlap as ranges of bytes, though they share no element.
        both = np.zeros((max(len(arrays["a_i32"]), BINS), 2), np.int32)
        views = {"a_i32": both[: len(arrays["a_i32"]), 0], "bins_i32": both[:BINS, 1]}
        for name, view in views.items():
            view[...] = arrays[name]
        return arrays | views
    return {name: guarded_copy(array, program.seed % 3 > 0) for name, array in arrays.items()}


def computed_arrays(program):
    arrays = initial_arrays(program)
    fields = {}
    if program.storage == "field":
        for name, array in arrays.items():
            order = "ijk"[: array.ndim][:: -1 if program.seed % 2 else 1]
            fields[name] = ti.field(getattr(ti, name.split("_")[1]), array.shape, order=order)
            fields[name].from_numpy(array)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"program{program.seed}.py")
        path.write_text(program.source(0))
        names = {"ti": ti, "__name__": path.stem, **fields}
        exec(compile(path.read_text(), str(path), "exec"), names)
        if fields:
            names["run"]()
            return {name: field.to_numpy() for name, field in fields.items()}
        arguments = as_arguments(program, arrays)
        names["run"](**arguments)
        return arguments


def difference(program, expected=None):
    """Describes the first wrong element, if there is one."""
    computed = computed_arrays(program)
    for name, want in (expected or expected_arrays(program)).items():
        got = computed[name]
        right = (got == want) & (np.signbit(got) == np.signbit(want)) | (got != got) & (
            want != want
        )
        for index in np.argwhere(~right)[:1]:
            return f"{name}{index.tolist()} is {got[tuple(index)]}, not {want[tuple(index)]}"
    return None


def shrink(program, statements):
    """Removes every statement that the difference does not depend on."""
    for position in reversed(range(len(statements))):
        statement = statements[position]
        if not statement.needed:
            del statements[position]
            if difference(program):
                continue
            statements.insert(position, statement)
        shrink(program, statement.body or [])
        shrink(program, statement.otherwise)


def check(program, expected=None):
    if difference(program, expected):
        shrink(program, program.statements)
        raise AssertionError(
            f"seed {program.seed}, {program.storage} storage, n = {program.columns}: "
            f"{difference(program)}\n{program.source(0)}"
        )
