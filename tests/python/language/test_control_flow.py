"""Branches, loops and early exits, compared with the same code run by Python."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

LOW, HIGH = -(2**31), 2**31 - 1


def nested_jumps(n):
    total = 0
    for a in range(n):
        if a % 5 == 1:
            continue
        b = 0
        while b < a:
            b += 1
            if b % 3 == 0:
                continue
            if a + b > 17:
                break
            total += a * b
        if total > 400:
            break
    return total


def early_returns(n):
    if n < 2:
        return -1
    for d in range(2, n):
        if d * d > n:
            break
        while True:
            if n % d == 0:
                return d
            break
    return n


def endless_loop(n):
    steps = 0
    while True:
        if n <= 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


def returns_of_two_types(n):
    if n % 3 == 0:
        return 1
    elif n % 3 == 1:
        return n / 4
    else:
        return n > 10


def boolean_values(n):
    return (n % 3 and n) + 100 * (n % 4 or -n) + 1000 * (not n % 2) + 10000 * (3 < n <= 9 != n)


def walrus(n):
    total = 0
    while (rest := n - total) > 3:
        total += (half := rest // 2) + half % 2
    return total


def changed_loop_variable(n):
    total = 0
    for k in range(n, 0, -2):
        k *= 3
        total += k
    return total


@pytest.mark.parametrize(
    "function",
    [
        nested_jumps,
        early_returns,
        endless_loop,
        returns_of_two_types,
        boolean_values,
        walrus,
        changed_loop_variable,
    ],
)
def test_divergent_code_matches_python(function, schedule):
    inlined = ti.func(function)

    @ti.kernel
    def run(out: ti.types.ndarray()):
        for i in out:
            out[i] = inlined(i)

    out = np.zeros(53, np.float32)
    run(out)
    assert out.tolist() == [function(n) for n in range(53)]


BOUNDS = [
    (0, 10),
    (10, -3),
    (5, 5),
    (HIGH - 9, HIGH),
    (HIGH, HIGH - 9),
    (LOW + 9, LOW),
    (LOW, LOW + 9),
]


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("known_step", [None, 1, -1, 4, -4])
def test_a_range_with_a_step_never_overflows(serial, known_step):
    @ti.kernel
    def summarise(start: ti.i32, stop: ti.i32, step: ti.i32) -> ti.types.vector(2, ti.i64):
        count, total = ti.i64(0), ti.i64(0)
        ti.loop_config(serialize=serial)
        for i in range(start, stop, known_step or step):
            count += 1
            total += i
        return [count, total]

    steps = [known_step] if known_step else [1, -1, 7, -2, HIGH, LOW]
    cases = [(*bounds, step) for bounds in BOUNDS for step in steps]
    if known_step is None:
        cases += [(LOW, HIGH, 2**30), (HIGH, LOW, LOW)]
        with pytest.raises(ti.TaichiAssertionError, match="step of a range is zero"):
            summarise(0, 9, 0)
    for case in cases:
        assert summarise(*case).to_list() == [len(range(*case)), sum(range(*case))], case


def test_a_bound_that_the_index_cannot_hold_raises():
    @ti.kernel
    def count(n: ti.u32) -> ti.i32:
        total = 0
        for _ in range(n):
            total += 1
        return total

    assert count(5) == 5
    with pytest.raises(ti.TaichiAssertionError, match="2147483648 does not fit"):
        count(2**31)


def test_a_variable_starts_afresh_in_each_iteration(schedule):
    @ti.kernel
    def run(out: ti.types.ndarray()):
        for i in out:
            for j in range(i):
                counts = ti.Vector.zero(ti.i32, 40)
                counts[(i + j) % 3] += 1
                out[i] += counts[i % 3] + counts[39]

    out = np.zeros(21, np.int32)
    run(out)
    assert out.tolist() == [len(range(0, i, 3)) for i in range(21)]


def test_ndrange_visits_each_combination_once(schedule):
    @ti.kernel
    def visit(seen: ti.types.ndarray(), low: ti.i32):
        for i, j, k in ti.ndrange((low, 3), 4, (1, seen.shape[2])):
            seen[i + 2, j, k] += 1
        for index in ti.grouped(ti.ndrange((4, 2), 4, 19)):
            seen[index] += 100

    seen, want = np.zeros((2, 6, 4, 19), np.int32)
    want[1:5, :, 1:] = 1
    visit(seen, -1)
    assert_array_equal(seen, want)


def test_break_leaves_every_axis_of_a_serial_ndrange():
    @ti.kernel
    def until(limit: ti.i32) -> ti.i32:
        code = 0
        ti.loop_config(serialize=True)
        for i, j in ti.ndrange(3, 3):
            if i == j:
                continue
            if i + j == limit:
                break
            code = code * 10 + 3 * i + j
        return code

    assert (until(3), until(9)) == (123, 123567)


def test_struct_for_follows_the_offset_and_runs_once_without_axes():
    x, single = ti.field(ti.i32, shape=(2, 3), offset=(-1, 5)), ti.field(ti.i32, shape=())

    @ti.kernel
    def label():
        for i, j in x:
            x[i, j] = 10 * i + j
        for index in ti.grouped(single):
            single[index] += 7

    label()
    assert x.to_numpy().tolist() == [[-5, -4, -3], [5, 6, 7]]
    assert single[None] == 7


def test_only_loops_outside_run_time_control_flow_are_parallel():
    x = ti.field(ti.i32, shape=8)
    enabled = True

    @ti.func
    def bump():
        for i in x:
            x[i] += 1

    @ti.func
    def bump_unless(skip):
        bump()
        if skip:
            return
        bump()

    @ti.kernel
    def run(n: ti.i32):
        for _ in ti.static(range(2)):
            bump()
        if n > 0:
            bump()
        if enabled:
            bump()
        bump_unless(n)
        ti.loop_config(parallelize=1)
        for i in range(8):
            x[i] += 1
        bump()

    run(1)
    assert x.to_numpy().tolist() == [7] * 8
    assert len(ti.inspect(run, 1).loops) == 4


def test_and_or_and_conditionals_skip_the_whole_of_a_call():
    calls = ti.field(ti.i32, shape=())

    @ti.func
    def counted(value):
        calls[None] += 1
        return value

    @ti.kernel
    def run(a: ti.i32, b: ti.i32):
        x = a and counted(b)
        y = a or counted(b) or counted(b)
        z = counted(1) if b else 0
        w = ti.select(a, counted(1), 0)

    for a, b in itertools.product((0, 1), repeat=2):
        calls[None] = 0
        run(a, b)
        assert calls[None] == a + (0 if a else 2 - b) + b + 1


def test_static_loops_unroll_with_static_jumps():
    weights = {"a": 2, "b": 30, "skipped": 7, "c": 400, "stop": 0, "never": 5000}

    @ti.kernel
    def total(n: ti.i32) -> ti.i32:
        s = 0
        for name, weight in ti.static(weights.items()):
            if ti.static(name in ("skipped",)):
                continue
            if ti.static(weight == 0):
                break
            s += n * weight
        for offset in ti.static(ti.grouped(ti.ndrange((-1, 1), 2))):
            s += offset.dot(ti.Vector([1000, 10000]))
        return s

    assert total(1) == 432 - 2000 + 20000


def test_a_long_chain_of_elifs(tmp_path):
    arms = "".join(f"    elif n == {k}:\n        r = {k * k}\n" for k in range(1, 300))
    path = tmp_path / "chain.py"
    path.write_text(
        f"def square(n: ti.i32) -> ti.i32:\n    r = 0\n    if n < 0:\n        r = -1\n{arms}"
        "    return r\n"
    )
    names = {"ti": ti}
    exec(compile(path.read_text(), str(path), "exec"), names)
    assert ti.kernel(names["square"])(299) == 299**2


def test_a_parallel_loop_may_turn_out_to_do_nothing(schedule):
    x, total = ti.field(ti.i32, (64, 1, 3)), ti.field(ti.i32, ())

    @ti.kernel
    def run():
        for i, j in ti.ndrange(64, 1):
            if j > 0:
                x[i, j, 0] = 1
                total[None] += 1
        for i, j in ti.ndrange(64, 1):
            if j > 0:
                x[i, j, 1] = 1
        for i in range(64):
            x[i, 0, 2] = i

    run()
    assert x.to_numpy().tolist() == [[[0, 0, i]] for i in range(64)]
    assert total[None] == 0
