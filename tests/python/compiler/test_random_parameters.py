"""Random nested functions that change and replace a vector parameter, against Python."""

import itertools
import random
import runpy
import textwrap

import pytest

import taichi_lite as ti

from ..support.fuzzing import targets

PROGRAM = """
def run(x: int, y: int) -> int:
    def step(w):
        w[0] = (w[0] + 3) % 50
        return w % 7

    def work(v):
{body}
        return v[0] + 3 * v[1]

    u = ti.Vector([1, x + 2])
    result = 0
    if x < 9:  # keeps the function's loops serial
        result = work(u)
    return result + 1000 * u[0] + 100_000 * u[1]
"""
REPLACEMENTS = ["v = v * 2 % 11", "v += 1", "v = abs(v - 4)", "v %= 5"]
CHANGES = ["v[1] = y + 4", "v[0] += 2", "step(v)", "v = step(v)", "v += step(v)"]
HEADERS = ["if x > 0:", "if y == 1:", "for i{} in range(y):", "for i{} in ti.static(range(2)):"]


def random_block(chance, depth):
    lines = []
    for _ in range(chance.randint(1, 3)):
        if depth < 2 and chance.random() < 0.35:
            lines += [chance.choice(HEADERS).format(depth), random_block(chance, depth + 1)]
            if lines[-2].startswith("if") and chance.random() < 0.4:
                lines += ["else:", random_block(chance, depth + 1)]
        else:
            lines.append(chance.choice(chance.choice([REPLACEMENTS, CHANGES])))
    return textwrap.indent("\n".join(lines), "    ")


def result_or_refusal(kernel, x, y):
    try:
        return kernel(x, y)
    except ti.TaichiSyntaxError as error:
        return str(error)


@pytest.mark.parametrize("seed", targets.SEEDS)
def test_a_function_agrees_with_python_or_is_refused(seed, init, tmp_path):
    body = textwrap.indent(random_block(random.Random(seed), 0), "    ")
    source = PROGRAM.format(body=body)
    (tmp_path / "program.py").write_text(source)
    init()
    function = runpy.run_path(str(tmp_path / "program.py"), {"ti": ti})["run"]
    kernel = ti.kernel(function)
    for x, y in itertools.product(range(2), range(3)):
        got = result_or_refusal(kernel, x, y)
        if isinstance(got, str):
            assert "may or may not change the caller's value" in got, source
            return
        assert got == function(x, y), f"{x}, {y} in\n{source}"
