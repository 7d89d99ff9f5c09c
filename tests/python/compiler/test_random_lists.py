"""Random long loops that read and assign the rows that a list names, against Python."""

import random
import runpy

import numpy as np
import pytest

from ..support.fuzzing.targets import SEEDS, vector_choices
from ..support.python_kernels import check_against_python, kernel_of

ROWS, WIDTH = 90, 12
STATEMENTS = [
    ["s = (5 * s + rows[p, 1]) % 1009"],
    ["rows[p, 2] = (rows[p, 3] * 7 + s) % 1009"],
    ["rows[p, s % 4] += k"],
    ["own[k] = s"],
    ["own[k] += rows[p, 0] // (1 + k % 3)"],
    ["totals[0] += s"],
    ["totals[1 + s % 5] += 1"],
    ["if rows[p, 1] % 5 == 0: continue"],
    ["if k > 0: s += members[k - 1]"],
    ["for j in range(rows.shape[1]): s += rows[p, j]"],
    ["for j in range(1, rows.shape[1]): rows[p, j] = (rows[p, j - 1] + s) % 1009"],
    ["for j in range(s % 4): own[k] += rows[p, j]"],
    ["for j in range(6):", " if rows[p, j] % 3 == 0: break", " rows[p, j] += 1"],
    ["while rows[p, 0] > 300: rows[p, 0] //= 2"],
]


def source_for(seed):
    rng = random.Random(seed)
    body = ["p = members[k]", "s = rows[p, 0]"]
    for statement in rng.choices(STATEMENTS, k=8):
        if rng.random() < 0.3:
            body += [rng.choice(["if s % 3 > 0:", "if rows.shape[1] > 4:"])]
            body += [f" {line}" for line in statement]
        else:
            body += statement
    body.append("rows[p, 0] = s % 1009")
    header = ["def run(members, rows, own, totals):", " for k in range(members.shape[0]):"]
    return "\n".join(header + [f"  {line}" for line in body])


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 4, 1)])
def test_loops_over_lists_agree_with_python(seed, init, tmp_path):
    """Only one thread may meet a row twice, and its lanes then take their turns in order."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 1000, (ROWS, WIDTH), np.int32)
    repeats = seed % 3 == 0
    members = rng.choice(ROWS, rng.integers(1, ROWS), replace=repeats).astype(np.int32)
    path = tmp_path / "lists.py"
    path.write_text(source_for(seed))
    run = runpy.run_path(str(path))["run"]
    choices = vector_choices(seed)
    init(**choices[seed % len(choices)] | {"cpu_max_num_threads": 1 if repeats else 3})
    outputs = np.zeros_like(members), np.zeros(6, np.int32)
    check_against_python(kernel_of(run), run, members, rows, *outputs)
