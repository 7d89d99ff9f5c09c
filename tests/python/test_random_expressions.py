"""`./run fuzz` sets FUZZ_SEEDS and FUZZ_EVERYWHERE for a longer run."""

import runpy

import numpy as np
import pytest

import taichi_lite as ti
from fuzzing.narrowing import DTYPES, LENGTH, Writer, random_inputs
from test_random_kernels import SEEDS, cpu_choices

COUNT = 12


def kernel_source(expressions, serial):
    arrays = [f"{kind}_{name}: ti.types.ndarray()" for kind in ("a", "out") for name in DTYPES]
    lines = ["import taichi_lite as ti", "@ti.kernel", f"def run({', '.join(arrays)}):"]
    lines += [f"    ti.loop_config(serialize={serial})", "    for i in range(a_i8.shape[1]):"]
    for row, expression in enumerate(expressions):
        lines.append(f"        out_{name_of(expression)}[{row}, i] = {expression.source}")
    return "\n".join(lines)


def name_of(expression):
    return f"{expression.values.dtype.kind}{8 * expression.values.itemsize}"


@pytest.mark.parametrize("seed", SEEDS)
def test_integer_expressions_agree_with_numpy(seed, init, arch, tmp_path):
    """Every third loop is serial, which leaves it to LLVM's own vectoriser."""
    inputs = random_inputs()
    writer = Writer(seed, inputs)
    expressions = [writer.expression() for _ in range(COUNT)]
    path = tmp_path / "expressions.py"
    path.write_text(kernel_source(expressions, seed % 3 == 0))
    for options in cpu_choices(seed) if arch == ti.cpu else [{}]:
        init(**options)
        outputs = {name: np.zeros((COUNT, LENGTH), dtype) for name, dtype in DTYPES.items()}
        runpy.run_path(str(path))["run"](*inputs.values(), *outputs.values())
        for row, expression in enumerate(expressions):
            np.testing.assert_array_equal(
                outputs[name_of(expression)][row],
                expression.values,
                f"{expression.source} {options}",
            )
