"""How deep a recursion may go, what it may not do, and which of its derivatives exist."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti


@ti.real_func
def sum_to(n: int) -> ti.i64:
    if n == 0:
        return 0
    return sum_to(n - 1) + n


@ti.kernel
def total(n: int) -> ti.i64:
    return sum_to(n)


@ti.kernel
def totals(n: ti.types.ndarray()):
    for i in n:
        n[i] = sum_to(int(n[i]))


def test_the_stated_depth_works_and_one_more_raises_with_the_line(arch):
    deepest = (12 << 20 if arch == ti.cpu else 16 << 10) // 8
    with pytest.raises(ti.TaichiAssertionError) as raised:
        total(deepest + 1)
    assert "return sum_to(n - 1) + n" in str(raised.value)
    assert f"the recursion in 'sum_to' is more than {deepest + 1} calls deep" in str(raised.value)
    assert total(deepest) == deepest * (deepest + 1) // 2


def test_calls_that_are_inlined_count_towards_the_depth(arch):
    @ti.real_func
    def comb(n: int) -> int:
        return 1 if n <= 0 else comb(n - 1) + comb(-n)

    @ti.kernel
    def run(n: int) -> int:
        return comb(n)

    deepest = (12 << 20 if arch == ti.cpu else 16 << 10) // 8
    assert run(deepest) == deepest + 1
    # The last three calls may be inlined, and then take no room.
    for beyond in range(4, 8):
        with pytest.raises(RuntimeError, match="stack overflow"):
            run(deepest + beyond)


def test_a_small_frame_does_not_count_as_the_largest(arch):
    deep = 1_000_000 if arch == ti.cpu else 1000

    @ti.real_func
    def wide(n: int) -> ti.i64:
        held = ti.Vector([0] * 300)
        held[n] = n
        return sum_to(deep) if n == 0 else wide(n - 1) + held[n]

    @ti.kernel
    def run(n: int) -> ti.i64:
        return wide(n)

    assert run(3) == deep * (deep + 1) // 2 + 6


def test_tail_calls_take_no_room_between_calls_that_wait(arch):
    step = 1_000_000 if arch == ti.cpu else 2000

    @ti.real_func
    def count(n: int, so_far: int) -> int:
        if n == 0:
            return so_far
        if n % step == 0:
            return count(n - 1, so_far) + n
        return count(n - 1, so_far + 1)

    @ti.kernel
    def run(n: int) -> int:
        return count(n, 0)

    assert run(3 * step) == 3 * (step - 1) + 6 * step


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(("lanes", "shares"), [(1, 1), (4, 4), (32, 8)])
def test_lanes_divide_the_stack_and_the_error_says_so(init, lanes, shares):
    init(cpu_lanes=lanes)
    deepest = (12 << 20) // shares // 8
    n = np.arange(deepest - 7, deepest + 1)
    expected = n * (n + 1) // 2
    totals(n)
    assert n.tolist() == expected.tolist()
    with pytest.raises(RecursionError, match=f"more than {deepest + 1} calls deep.*cpu_lanes=1"):
        totals(np.arange(deepest - 6, deepest + 2))


@pytest.mark.backend("cuda")
def test_only_a_loop_that_recurses_has_a_stack():
    @ti.kernel
    def run(n: ti.types.ndarray()):
        for i in n:
            n[i] = sum_to(int(n[i]))
        for i in range(n.shape[0] // 2):
            n[i] += n[n.shape[0] - 1 - i]

    entries = ti.inspect(run, np.zeros(4, np.int64)).assembly.split(".entry")[1:]
    assert len(entries) > 1
    assert sum(".local" in entry for entry in entries) == 1


def test_every_thread_has_a_stack_and_reports_its_overflow(schedule, arch):
    deep = 1_000_000 if arch == ti.cpu else 300
    n = np.full(8, deep, np.int64)
    totals(n)
    assert n.tolist() == [deep * (deep + 1) // 2] * 8
    with pytest.raises(RecursionError, match="stack overflow"):
        totals(np.array([1, 2, 3, 4, 5, -1, 7, 8], np.int64))


@pytest.mark.backend("cuda")
def test_cuda_stack_limit_sets_the_depth_of_saved_modules_too(init, tmp_path):
    init(cuda_stack_limit=32768)
    assert total(4096) == 4096 * 4097 // 2
    init(cuda_stack_limit=800)
    module = ti.aot.Module()
    module.add_kernel(total)
    module.save(tmp_path)
    with pytest.raises(RuntimeError, match=r"more than 101 calls deep.*cuda_stack_limit"):
        ti.aot.load(tmp_path).total(101)


@pytest.mark.backend("cpu")
def test_tail_calls_with_no_end_raise_too():
    @ti.real_func
    def endless(n: int) -> int:
        return endless(n + 1)

    @ti.kernel
    def run() -> int:
        return endless(0)

    with pytest.raises(RuntimeError, match=f"more than {2**22} calls deep"):
        run()


@pytest.mark.backend("cpu")
def test_tail_calls_with_no_end_raise_above_a_frame():
    @ti.real_func
    def endless(n: int) -> int:
        return endless(1) * 3 if n == 0 else endless(n + 1)

    @ti.kernel
    def run(n: int) -> int:
        return endless(n)

    with pytest.raises(RecursionError, match="or write it as a loop"):
        run(0)


@pytest.mark.backend("cuda")
def test_a_frame_larger_than_the_stack_raises():
    @ti.real_func
    def wide(n: int) -> int:
        held = ti.Vector([0] * 5000)
        held[n] = n
        return 0 if n == 0 else wide(n - 1) + held[n]

    @ti.kernel
    def run(n: int) -> int:
        return wide(n)

    assert run(0) == 0
    with pytest.raises(RuntimeError, match="stack overflow"):
        run(1)


@pytest.mark.init(debug=True)
def test_checks_inside_a_recursion_show_their_lines():
    x = ti.field(ti.i32, 4)

    @ti.real_func
    def walk(n: int) -> int:
        assert n != 9, f"met {n}"
        if n < 0:
            return 0
        if n != 20:
            return walk(n - 1) + x[n]

    @ti.kernel
    def run(n: int) -> int:
        return walk(n)

    assert run(3) == 0
    for n, text in ((4, "+ x[n]"), (12, "met 9"), (21, "'walk' ended without returning a value")):
        with pytest.raises(ti.TaichiAssertionError, match=re.escape(text)):
            run(n)


@ti.real_func
def unannotated(n: int):
    return 0 if n == 0 else 1 + unannotated(n - 1)


@ti.real_func
def unfinished(n: int):
    if n > 0:
        return 1


@ti.real_func
def misshapen(n: int) -> ti.math.vec2:
    return ti.Vector([1, 2, misshapen(n - 1)[0]])


@ti.real_func
def unsized(n: int) -> ti.types.vector(None, ti.f32):
    return unsized(n - 1)


@ti.real_func
def growing(n: int, depth: ti.template() = 0):
    if n > 0:
        growing(n - 1, depth + 1)


@ti.real_func
def misspelt(n: int) -> int:
    return misspelt(n - 1) + missing  # noqa: F821


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unannotated, "needs a return annotation"),
        (unfinished, "can end without returning a value"),
        (misshapen, "must return"),
        (unsized, "needs the shape and type of what it returns"),
        (growing, "if its template arguments stay the same"),
        (misspelt, "missing"),
    ],
)
def test_a_mistake_in_a_recursive_function_is_explained(function, message):
    @ti.kernel
    def run(n: int):
        function(n)

    with pytest.raises(ti.TaichiCompilationError, match=message) as raised:
        run(3)
    assert "function(n)" in str(raised.value)


@pytest.mark.parametrize("operation", ["barrier", "shuffle"])
def test_threads_cannot_cooperate_inside_a_recursion(operation):
    @ti.real_func
    def descend(n: int) -> int:
        if ti.static(operation == "barrier"):
            ti.simt.block.sync()
        else:
            n = ti.simt.subgroup.shuffle_xor(n, 1)
        return 0 if n == 0 else descend(n - 1)

    @ti.kernel
    def run(out: ti.types.ndarray()):
        for i in out:
            out[i] = descend(i)

    with pytest.raises(ti.TaichiSyntaxError, match="inside the recursive function 'descend'"):
        run(np.zeros(32, np.int32))


class TestDerivatives:
    @pytest.fixture(autouse=True)
    def fields(self, runtime):
        self.values = np.linspace(0.5, 2, 7, dtype=np.float32)
        self.x = ti.field(ti.f32, 7, needs_grad=True, needs_dual=True)
        self.loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)
        self.x.from_numpy(self.values)

    def assert_gradient(self, kernel, expected):
        with ti.ad.Tape(self.loss):
            kernel()
        assert_allclose(self.x.grad.to_numpy(), expected, rtol=1e-5)
        self.loss[None] = 0
        with ti.ad.FwdMode(self.loss, self.x, seed=list(range(7))):
            kernel()
        assert_allclose(self.loss.dual[None], expected @ np.arange(7), rtol=1e-5)

    def test_a_float_that_waits_for_a_call_has_none(self):
        x, loss = self.x, self.loss

        @ti.real_func
        def product(i: int) -> float:
            return 1.0 if i == 7 else x[i] * product(i + 1)

        @ti.kernel
        def run():
            loss[None] = product(0)

        refusal = pytest.raises(ti.TaichiCompilationError, match="this recursive call")
        with refusal, ti.ad.Tape(loss):
            run()
        with refusal, ti.ad.FwdMode(loss, x, seed=[1] * 7):
            run()
        with refusal:
            run.grad()

    def test_a_walk_that_only_keeps_integers_has_them(self):
        x, loss = self.x, self.loss

        @ti.real_func
        def add_squares(node: int):
            if node < 7:
                add_squares(2 * node + 1)
                loss[None] += x[node] ** 2
                add_squares(2 * node + 2)

        @ti.kernel
        def run():
            for root in range(2):
                add_squares(root)

        self.assert_gradient(run, 2 * self.values * [1, 2, 1, 2, 2, 1, 1])
        with pytest.raises(ti.TaichiCompilationError, match="the course of this recursion"):
            run.grad()

    def test_tail_calls_have_them(self):
        x, loss = self.x, self.loss

        @ti.real_func
        def product(i: int, so_far: float) -> float:
            return so_far if i == 7 else product(i + 1, so_far * x[i])

        @ti.kernel
        def run():
            loss[None] = product(0, 1)

        self.assert_gradient(run, self.values.prod() / self.values)

    def test_a_recursion_may_pick_the_elements(self):
        x, loss = self.x, self.loss

        @ti.kernel
        def run():
            for i in range(4):
                loss[None] += x[int(sum_to(i))] ** 2

        self.assert_gradient(run, 2 * self.values * [1, 1, 0, 1, 0, 0, 1])

    def test_stop_grad_belongs_outside(self):
        x = self.x

        @ti.real_func
        def walk(n: int):
            ti.stop_grad(x)
            walk(n + 1)

        @ti.kernel
        def run():
            walk(0)

        with pytest.raises(ti.TaichiSyntaxError, match="before the outermost call"):
            run()
