"""Runs a random program both ways, and shrinks it if the results differ."""

import tempfile
from pathlib import Path

import numpy as np

import taichi_lite as ti

from . import reference, rounding
from .memory import guarded_copy
from .programs import BINS, OUTPUTS


def random_values(rng, dtype, shape):
    kind = reference.DTYPES[dtype]
    small = rng.integers(-6, 7, shape)
    if dtype == "u1":
        return small > 0
    if dtype in reference.FLOATS:
        tiniest = 2.0**-133 if dtype == "bf16" else np.finfo(kind).smallest_subnormal
        special = rng.choice([np.nan, np.inf, -np.inf, -0.0, tiniest], shape)
        values = np.where(rng.random(shape) < 0.05, special, small * rng.random(shape)).astype(kind)
        if dtype == "bf16":
            values.view(np.uint32)[...] &= 0xFFFF0000
        return values
    large = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
    return np.where(rng.random(shape) < 0.3, large, small.astype(kind))


def initial_arrays(program, grid):
    rng = np.random.default_rng(program.seed)
    shapes = {"a": 3 * grid[1] + 2, "out": (*grid, OUTPUTS + 1), "row": grid}
    shapes |= {"bins": BINS, "last": 3}
    return {
        f"{kind}_{dtype}": random_values(rng, dtype, shape)
        for dtype in program.dtypes
        for kind, shape in shapes.items()
    }


def aliases(program, arrays):
    return {name: arrays[name.replace("alias", "row")] for name in program.names if "alias" in name}


def expected_arrays(program, grid):
    rounding.forget_slack()
    arrays = {
        name: array.view(rounding.Bounded) for name, array in initial_arrays(program, grid).items()
    }
    names = vars(reference) | vars(rounding) | arrays | aliases(program, arrays)
    names["ROWS"], names["COLUMNS"] = grid
    exec(program.source(1), names)
    with np.errstate(all="ignore"):
        names["run"]()
    return arrays


def slack_for(name, array, fast_math):
    """How far each float may be off. An answer that is not the reference's has no bounds."""
    slack = np.zeros(array.shape)
    if fast_math:
        slack += getattr(array, "slack", np.inf)
    if name.startswith("out_"):
        # The math functions are within 4 units of the last place, and the halves within one.
        results = np.asarray(array)[..., OUTPUTS]
        limits = np.finfo(results.dtype)
        size = np.nan_to_num(np.abs(results.astype(float)), posinf=0)
        unit = float(limits.eps) * size + float(limits.smallest_subnormal)
        slack[..., OUTPUTS] = unit * {"out_f16": 1, "out_bf16": 2**16}.get(name, 8)
    return slack


def dtype_of(name):
    return getattr(ti, name.split("_")[1])


def stored_copy(program, name, array):
    if program.storage == "strided":
        return guarded_copy(np.repeat(array, 2, -1), True)[..., ::-2][..., ::-1]
    if program.storage == "field":
        order = "ijk"[: array.ndim][:: -1 if program.seed % 2 else 1]
        stored = ti.field(dtype_of(name), array.shape, order=order)
    elif program.storage == "ndarray":
        stored = ti.ndarray(dtype_of(name), array.shape)
    else:
        return guarded_copy(array, program.seed % 3 > 0)
    stored.from_numpy(array)
    return stored


def stored_copies(program, arrays):
    stored = {name: stored_copy(program, name, array) for name, array in arrays.items()}
    if program.storage == "aliased":
        # Interleaved views overlap as ranges of bytes, though they share no element.
        both = guarded_copy(np.zeros((max(len(arrays["a_i32"]), BINS), 2), np.int32), True)
        for column, name in enumerate(["a_i32", "bins_i32"]):
            stored[name] = both[: len(arrays[name]), column]
            stored[name][...] = arrays[name]
    return stored


class Runner:
    """Runs a program's kernel on grids of any size. Only fields need a compile for each."""

    def __init__(self, program, folder):
        self.program = program
        path = Path(folder, f"program{program.seed}.py")
        path.write_text(program.source(0))
        self.code = compile(path.read_text(), str(path), "exec")
        self.kernel = None

    def define(self, **names):
        names |= {"ti": ti, "__name__": "program"}
        exec(self.code, names)
        return names["run"]

    def __call__(self, arrays):
        stored = stored_copies(self.program, arrays)
        if self.program.storage == "field":
            rows, columns = arrays["row_i32"].shape
            self.define(ROWS=rows, COLUMNS=columns, **stored)()
        else:
            self.kernel = self.kernel or self.define()
            self.kernel(**stored, **aliases(self.program, stored))
        return {
            name: each if isinstance(each, np.ndarray) else each.to_numpy()
            for name, each in stored.items()
        }


def difference(computed, expected, fast_math=False):
    """Describes the first wrong element, if there is one."""
    for name, answer in expected.items():
        got, want = computed[name], np.asarray(answer)
        right = got == want
        if want.dtype.kind == "f":
            right = right & (np.signbit(got) == np.signbit(want)) | np.isnan(got) & np.isnan(want)
            with np.errstate(all="ignore"):
                slack = slack_for(name, answer, fast_math)
                is_near = np.isfinite(got) & (np.abs(got.astype(float) - want) <= slack)
            # A result that is not finite may become finite, but never the reverse.
            right |= (slack > 0) & np.where(np.isfinite(want), is_near, fast_math & np.isinf(slack))
        for index in [] if right.all() else np.argwhere(~right):
            return f"{name}{index.tolist()} is {got[tuple(index)]}, not {want[tuple(index)]}"
    return None


def difference_from_python(program, grid):
    with tempfile.TemporaryDirectory() as folder:
        computed = Runner(program, folder)(initial_arrays(program, grid))
    return difference(computed, expected_arrays(program, grid), ti.cfg.fast_math)


def shrink(program, grid, statements):
    """Removes every statement that the difference does not depend on."""
    for position in reversed(range(len(statements))):
        statement = statements[position]
        if not statement.needed:
            del statements[position]
            if difference_from_python(program, grid):
                continue
            statements.insert(position, statement)
        shrink(program, grid, statement.body or [])
        shrink(program, grid, statement.otherwise)


def check(program, grid, computed, expected):
    found = difference(computed, expected, ti.cfg.fast_math)
    if found:
        shrink(program, grid, program.statements)
        raise AssertionError(
            f"seed {program.seed}, {program.storage} storage, grid {grid}, "
            f"fast_math={ti.cfg.fast_math}: "
            f"{difference_from_python(program, grid) or found}\n{program.source(0)}"
        )
