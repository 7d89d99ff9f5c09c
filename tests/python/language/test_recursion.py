"""Real functions that call themselves, or one another, at run time."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

FIBONACCI = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144]
Array = ti.types.ndarray()


@ti.real_func
def fib(n: int) -> int:
    if n < 2:
        return n
    return fib(n - 1) + fib(n - 2)


def test_serial_code_parallel_loops_and_inner_loops_may_recurse(schedule):
    @ti.kernel
    def run(out: Array) -> int:
        last = fib(12)
        for i in range(out.shape[0]):
            for j in range(i + 1):
                out[i] += fib(j)
        return last + fib(fib(5))

    out = np.zeros(13, np.int32)
    assert run(out) == 144 + 5
    assert_array_equal(out, np.cumsum(FIBONACCI))


def test_a_call_may_be_an_argument_of_another_and_the_last_return_conditional():
    @ti.real_func
    def ackermann(m: int, n: int) -> int:
        if m == 0:
            return n + 1
        if n == 0:
            return ackermann(m - 1, 1)
        if n > 0:
            return ackermann(m - 1, ackermann(m, n - 1))

    @ti.kernel
    def run(m: int, n: int) -> int:
        return ackermann(m, n)

    assert [run(2, 5), run(3, 3)] == [2 * 5 + 3, 2**6 - 3]


def test_an_inlined_function_may_branch_and_call_back(schedule):
    @ti.func
    def after(n):
        following = n // 2
        if n % 2 == 1:
            following = 3 * n + 1
        return steps(following)

    @ti.real_func
    def steps(n: int) -> int:
        if n == 1:
            return 0
        return 1 + after(n)

    @ti.kernel
    def table(out: Array):
        for i in out:
            out[i] = steps(i + 1)

    out = np.zeros(9, np.int32)
    table(out)
    assert_array_equal(out, [0, 1, 7, 2, 5, 8, 16, 3, 19])


def test_the_disk_cache_sees_an_edit_anywhere_on_a_cycle(init, tmp_path):
    def build(bonus):
        @ti.real_func
        def ping(n: int) -> int:
            return 0 if n == 0 else bonus + pong(n - 1)

        @ti.real_func
        def pong(n: int) -> int:
            return 0 if n == 0 else 1 + ping(n - 1)

        @ti.kernel
        def run(function: ti.template(), n: int) -> int:
            return function(n)

        return run(ping, 5), run(pong, 5)

    for bonus in (10, 100):
        init(offline_cache=True, offline_cache_file_path=str(tmp_path))
        assert build(bonus) == (3 * bonus + 2, 2 * bonus + 3)


def test_tail_calls_run_in_lanes(schedule):
    @ti.real_func
    def gcd(a: int, b: int) -> int:
        return a if b == 0 else gcd(b, a % b)

    @ti.kernel
    def run(out: Array):
        for i in out:
            out[i] = gcd(i, 360)

    out = np.zeros(100, np.int32)
    run(out)
    assert_array_equal(out, np.gcd(np.arange(100), 360))


def test_iterations_lose_no_update_that_they_make_inside_a_recursion(schedule):
    size = 256
    atomic, plain = ti.field(ti.i32, size), ti.field(ti.i32, size)

    @ti.real_func
    def count_ancestors(node: int):
        atomic[node] += 1
        if node > 1:
            count_ancestors(node // 2)
        plain[node] = plain[node] + 1

    @ti.kernel
    def run():
        for leaf in range(size // 2, size):
            count_ancestors(leaf)

    run()
    expected = [0] + [size >> node.bit_length() for node in range(1, size)]
    assert_array_equal(atomic.to_numpy(), expected)
    assert_array_equal(plain.to_numpy(), expected)


def test_a_caller_sees_what_its_callee_wrote():
    x = ti.field(ti.i32, ())

    @ti.real_func
    def double(n: int) -> int:
        if n == 0:
            return 0
        before = x[None]
        x[None] = 2 * before
        below = double(n - 1)
        return below + x[None] - before

    @ti.kernel
    def run() -> int:
        x[None] = 1
        return double(4) + x[None]

    assert run() == 4 * 16 - 15 + 16


def test_a_flood_fill_activates_and_appends_to_sparse_fields():
    filled, order = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.pointer(ti.ij, 4).bitmasked(ti.ij, 4).place(filled)
    ti.root.dynamic(ti.i, 256).place(order)

    @ti.real_func
    def fill(i: int, j: int):
        if abs(i - 8) + abs(j - 8) > 3 or ti.is_active(filled.parent(), [i, j]):
            return
        filled[i, j] = 1
        ti.append(order.parent(), [], 16 * i + j)
        for di, dj in ti.static(ti.ndrange((-1, 2), (-1, 2))):
            fill(i + di, j + dj)

    @ti.real_func
    def count(rounds: int) -> int:
        total = 0
        if rounds > 0:
            for i, j in filled:
                total += filled[i, j] + count(rounds - 1)
        return total

    @ti.kernel
    def run() -> int:
        fill(8, 8)
        return count(2)

    assert run() == 25 + 25 * 25
    inside = np.abs(np.indices((16, 16)) - 8).sum(0) <= 3
    assert_array_equal(filled.to_numpy(), inside)
    assert_array_equal(np.sort(order.to_numpy()[:25]), np.flatnonzero(inside))


def test_many_conditional_calls_give_code_of_a_proportional_size():
    def compiled(children):
        @ti.real_func
        def count(depth: int, mask: ti.i64) -> int:
            total = 1
            for k in ti.static(range(children)):
                if depth > 0 and (mask >> (k % 64)) & 1:
                    total += count(depth - 1, mask)
            return total

        @ti.kernel
        def run(depth: int, mask: ti.i64) -> int:
            return count(depth, mask)

        return run

    few, many = compiled(16), compiled(64)
    assert many(3, 1 << 50 | 1 << 20 | 1) == 1 + 3 + 9 + 27
    assert len(ti.inspect(many, 0, 0).ir) < 7 * len(ti.inspect(few, 0, 0).ir)


def test_random_numbers_are_those_of_the_same_draws_in_a_loop(init):
    @ti.real_func
    def draw(out: Array, i: int, k: int):
        if k < 4:
            out[i, k] = ti.random()
            draw(out, i, k + 1)
            out[i, 7 - k] = ti.random()

    @ti.kernel
    def run(out: Array, recursive: ti.template()):
        for i in range(out.shape[0]):
            if ti.static(recursive):
                draw(out, i, 0)
            else:
                for k in range(8):
                    out[i, k] = ti.random()

    drawn = np.zeros((2, 5, 8), np.float32)
    for recursive in (0, 1):
        init(random_seed=3)
        run(drawn[recursive], recursive)
    assert_array_equal(*drawn)
    assert len(np.unique(drawn)) == 40


def test_prints_come_in_the_order_of_the_calls(capsys):
    @ti.real_func
    def nest(n: int):
        print("in", n)
        if n > 0:
            nest(n - 1)
        print("out", n)

    @ti.kernel
    def run():
        nest(1)

    run()
    ti.sync()
    assert capsys.readouterr().out == "in 1\nin 0\nout 0\nout 1\n"


def test_a_saved_module_recurses(tmp_path):
    @ti.kernel
    def table(out: ti.types.ndarray(ti.i32, 1)):
        for i in out:
            out[i] = fib(i)

    module = ti.aot.Module()
    module.add_kernel(table)
    module.save(tmp_path)
    out = np.zeros(13, np.int32)
    ti.aot.load(tmp_path).table(out)
    assert_array_equal(out, FIBONACCI)


@pytest.mark.backend("cpu")
def test_arithmetic_that_all_iterations_run_alike_takes_lanes_and_other_recursions_do_not():
    @ti.real_func
    def waves(x: float, depth: int) -> float:
        total = 0.0
        for k in range(20):
            total += ti.sin(k * x)
        return total if depth == 0 else total + 0.5 * waves(2 * x, depth - 1)

    @ti.kernel
    def run(x: Array, counts: Array):
        for i in x:
            x[i] = waves(x[i], i % 3)
        for i in counts:
            counts[i] = fib(i)

    x, counts = np.linspace(0, 1, 50, dtype=np.float32), np.zeros(13, np.int32)
    level = np.arange(3)[:, None]
    sums = np.sin(np.arange(20)[:, None, None] * x * 2.0**level).sum(0)
    run(x, counts)
    assert_allclose(x, (sums * 0.5**level * (level <= np.arange(50) % 3)).sum(0), atol=1e-4)
    assert [loop.lanes > 1 for loop in ti.inspect(run, x, counts).loops] == [True, False]


def test_a_recursion_may_use_another_and_math_functions():
    @ti.real_func
    def area(low: ti.f64, high: ti.f64, depth: int) -> ti.f64:
        middle = (low + high) / 2
        if depth == 0:
            return (high - low) * ti.sin(middle) * fib(depth + 3)
        return area(low, middle, depth - 1) + area(middle, high, depth - 1)

    @ti.kernel
    def run() -> ti.f64:
        return area(0, math.pi, 7)

    assert_allclose(run(), 2 * 2, rtol=1e-4)
