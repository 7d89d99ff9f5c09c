"""Draws a nest, runs it compiled and interpreted, and shrinks it if the results differ."""

import ast
import re
import tempfile
from pathlib import Path

import numpy as np

import taichi_lite as ti

from .divisions import division, inverse_distances
from .grids import (
    convolution,
    matrix_product,
    matrix_vector,
    nearest_centre,
    permutation,
    row_updates,
    stencil,
    triangle,
)
from .images import image_filter, look_up, narrow_arithmetic, sampling
from .interpreter import Buffer, Interpreter
from .rows import rows, serial_rows
from .scatters import axis_reduction, compaction, histogram, ring_buffers
from .tables import scan, table
from .tangles import tangle
from .writer import Writer

KINDS = [
    rows, matrix_product, axis_reduction, image_filter, rows, compaction, permutation, table,
    rows, division, serial_rows, convolution, rows, histogram, stencil, matrix_product, rows,
    scan, narrow_arithmetic, image_filter, inverse_distances, rows, scan, nearest_centre,
    axis_reduction, matrix_vector, row_updates, table, stencil, look_up, ring_buffers, sampling,
    tangle, tangle, tangle, triangle,
]  # fmt: skip


def random_nest(seed):
    nest = Writer(seed)
    KINDS[seed % len(KINDS)](nest)
    nest.finish()
    return nest


def initial_arrays(nest, sizes):
    rng = np.random.default_rng(nest.seed)
    return {array.name: array.contents(rng, sizes) for array in nest.arrays if not array.view_of}


def with_views(nest, arrays):
    return arrays | {array.name: array.view(arrays) for array in nest.arrays if array.view_of}


def interpreted(nest, sizes, inputs):
    arrays = {name: each.copy() for name, each in inputs.items()}
    views = with_views(nest, arrays)
    names = {array.name: Buffer(views[array.name], array.offset) for array in nest.arrays}
    names |= {name: np.int32(size) for name, size in sizes.items()}
    Interpreter(names | {"INFINITY": np.float32(np.inf)}, nest.in_order).run(nest.source)
    return arrays


class Compiled:
    """The nest as a kernel of the current runtime."""

    def __init__(self, nest, folder):
        self.nest = nest
        sizes = nest.sizes[0]
        self.fields = {array.name: array.field(sizes) for array in nest.arrays if array.is_field}
        names = {"ti": ti, "__name__": "nest", "INFINITY": np.inf} | self.fields
        names |= {name: sizes[name] for name in nest.constants}
        path = Path(folder, f"nest{nest.seed}.py")
        path.write_text(nest.source)
        exec(compile(nest.source, str(path), "exec"), names)
        self.kernel = names["run"]

    def arguments(self, sizes, inputs):
        nest = self.nest
        arrays = {
            array.name: array.argument(inputs[array.name], at_end=nest.seed % 4 > 0)
            for array in nest.arrays
            if not array.is_field and not array.view_of
        }
        return with_views(nest, arrays) | {k: sizes[k] for k in sizes if k not in nest.constants}

    def __call__(self, sizes, inputs):
        for name, field in self.fields.items():
            field.from_numpy(inputs[name])
        arguments = self.arguments(sizes, inputs)
        self.kernel(**arguments)
        return arguments | {name: field.to_numpy() for name, field in self.fields.items()}


def difference(nest, computed, expected):
    """Describes the first wrong element, if there is one."""
    # Only atomics order the zeros, and the sign of a zero sum depends on the order of its terms.
    has_signed_zeros = not any(
        text in nest.source for text in ["ti.min", "ti.max", *["+", "-"] * ti.cfg.fast_math]
    )
    for array in nest.arrays:
        if array.view_of:
            continue
        got, want = computed[array.name], expected[array.name]
        if array.is_unordered:
            got, want = (np.sort(each, len(array.shape) - 1) for each in (got, want))
        right = got == want
        if want.dtype.kind == "f":
            if has_signed_zeros and not array.is_unordered:
                right &= np.signbit(got) == np.signbit(want)
            if array.is_rounded and ti.cfg.fast_math:
                limits = np.finfo(want.dtype)
                right |= np.isclose(got, want, 600 * limits.eps, 600 * limits.smallest_subnormal)
            right |= np.isnan(got) & np.isnan(want)
        for index in [] if right.all() else np.argwhere(~right):
            return f"{array.name}{index.tolist()} is {got[tuple(index)]}, not {want[tuple(index)]}"
    return None


def difference_from_numpy(nest, sizes):
    inputs = initial_arrays(nest, sizes)
    try:
        expected = interpreted(nest, sizes, inputs)
        with tempfile.TemporaryDirectory() as folder:
            return difference(nest, Compiled(nest, folder)(sizes, inputs), expected)
    except (KeyError, ti.TaichiCompilationError):
        return None  # Shrinking has removed a definition.


def shrink(nest, sizes):
    """Removes every statement that the difference does not depend on."""
    tree = ast.parse(nest.source)
    for node in ast.walk(tree.body[0]):
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            for position in reversed(range(len(block) if isinstance(block, list) else 0)):
                statement, before = block[position], nest.source
                # Without these a loop would race, or never end.
                if re.match(r"ti.loop_config|at\d+ \+= 1", ast.unparse(statement)):
                    continue
                block[position] = ast.Pass()
                nest.source = ast.unparse(tree)
                if not difference_from_numpy(nest, sizes):
                    block[position], nest.source = statement, before


def check(nest, sizes, computed, expected, options):
    found = difference(nest, computed, expected)
    if found:
        shrink(nest, sizes)
        layouts = [
            f"{array.name}: {array.storage} {array.dtype} {array.extents(sizes)}"
            for array in nest.arrays
            if f"{array.name}[" in nest.source
        ]
        raise AssertionError(
            f"seed {nest.seed}, {options}, sizes {sizes} of which {nest.constants} are constants: "
            f"{difference_from_numpy(nest, sizes) or found}\n{nest.source}\n" + "\n".join(layouts)
        )
