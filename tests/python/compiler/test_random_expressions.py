"""Short random expressions against NumPy."""

import runpy

import numpy as np
import pytest

import taichi_lite as ti

from ..support.fuzzing import converting, narrowing
from ..support.fuzzing.compare import difference
from ..support.fuzzing.targets import SEEDS, cpu_choices

COUNT = 12


def kernel_source(names, expressions, serial):
    arrays = [f"{kind}_{name}: ti.types.ndarray()" for kind in ("a", "out") for name in names]
    lines = ["import taichi_lite as ti", "@ti.kernel", f"def run({', '.join(arrays)}):"]
    lines += [f"    ti.loop_config(serialize={serial})", "    for i in range(a_i8.shape[1]):"]
    for row, expression in enumerate(expressions):
        lines.append(f"        out_{name_of(expression)}[{row}, i] = {expression.source}")
    return "\n".join(lines)


def name_of(expression):
    return f"{expression.values.dtype.kind}{8 * expression.values.itemsize}"


@pytest.mark.parametrize("family", [narrowing, converting], ids=["narrowing", "converting"])
@pytest.mark.parametrize("seed", SEEDS)
def test_expressions_agree_with_numpy(seed, family, init, arch, tmp_path):
    """Every third loop is serial, which leaves it to LLVM's own vectoriser."""
    inputs = family.random_inputs()
    writer = family.Writer(seed, inputs)
    expressions = [writer.expression() for _ in range(COUNT)]
    path = tmp_path / "expressions.py"
    path.write_text(kernel_source(inputs, expressions, seed % 3 == 0))
    for options in cpu_choices(seed) if arch == ti.cpu else [{}]:
        init(fast_math=False, **options)
        shape = (COUNT, narrowing.LENGTH)
        outputs = {name: np.zeros(shape, array.dtype) for name, array in inputs.items()}
        runpy.run_path(str(path))["run"](*inputs.values(), *outputs.values())
        computed = {each.source: outputs[name_of(each)][k] for k, each in enumerate(expressions)}
        found = difference(computed, dict(expressions))
        assert not found, f"{found} {options}"
