"""A kernel returns from serial branches and loops, and the loops that follow stay parallel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

Array = ti.types.ndarray()


def test_a_serial_search_returns_what_it_finds():
    @ti.kernel
    def find(a: Array, wanted: int) -> tuple[int, ti.math.ivec2]:
        ti.loop_config(serialize=True)
        for i, j in a:
            if a[i, j] == wanted:
                return 1, [i, j]
            a[i, j] = -1
        return 0, [-1, -1]

    a = np.arange(12, dtype=np.int32).reshape(3, 4)
    found, where = find(a, 6)
    assert (found, where.to_list()) == (1, [1, 2])
    assert a.ravel().tolist() == [-1] * 6 + list(range(6, 12))
    assert find(a, 99)[0] == 0


def test_every_return_takes_the_annotated_type():
    pair = ti.types.struct(count=ti.i64, mean=ti.f64)

    @ti.kernel
    def run(n: int) -> pair:
        while True:
            if n > 0:
                return pair(2**40, 0.1)
            return pair(n, n)

    assert run(1).to_dict() == {"count": 2**40, "mean": 0.1}
    assert run(-2).to_dict() == {"count": -2, "mean": -2}


@pytest.mark.parametrize("debug", [False, True])
def test_loops_after_guard_clauses_stay_parallel(init, schedule, debug):
    init(debug=debug)
    x = ti.field(int, (40, 50), offset=(-3, 0))
    marks = ti.field(int, 8)

    @ti.func
    def add_to_all(amount):
        for i, j in x:
            x[i, j] += amount

    @ti.kernel
    def run(a: Array, stop: int) -> int:
        if stop == 0:
            return -1
        first = a[0]
        local = ti.Vector([1, 2, 3])
        local[stop % 3] = first
        marks.fill(stop)
        if stop == 1:
            return first
        total = 0
        for i in range(a.shape[0] - 1, -1, -1):
            total += a[i] * local[2]
        if total > 0 and stop == 2:
            return total
        add_to_all(total % 1000)
        return 0

    a = np.arange(5, 1005, dtype=np.int32)
    assert run(a[:0], 0) == -1
    assert not marks.to_numpy().any()
    assert (run(a, 1), run(a, 2)) == (5, 5 * a.sum())
    assert (marks[7], x.to_numpy().any()) == (2, False)
    assert run(a, 3) == 0
    assert (x.to_numpy() == 3 * a.sum() % 1000).all()
    assert len(ti.inspect(run, a, 3).loops) == 3


def test_a_guard_skips_a_loop_over_a_sparse_field():
    x = ti.field(int)
    ti.root.pointer(ti.i, 8).dense(ti.i, 4).place(x)
    x[9] = 1

    @ti.kernel
    def run(skip: bool):
        if skip:
            return
        for i in x:
            x[i] += 1

    run(True)
    run(False)
    assert x.to_numpy().tolist() == [0] * 8 + [1, 2, 1, 1] + [0] * 20


def test_a_variable_keeps_the_last_iteration_s_value_after_a_guard(schedule):
    @ti.kernel
    def run(a: Array) -> int:
        if a[0] < 0:
            return -1
        last = 0
        for i in a:
            last = a[i]
            a[i] = 2 * last
        return last

    assert run(np.arange(100_003, dtype=np.int32)) == 100_002
    assert run(np.int32([-1, 5])) == -1


def test_a_static_loop_may_return_at_run_time():
    @ti.kernel
    def run(v: ti.math.ivec3) -> int:
        for k in ti.static(range(3)):
            if v[k] < 0:
                return k
        return -1

    assert [run(v) for v in ([1, -1, -1], [1, 1, 1])] == [1, -1]


@pytest.mark.parametrize("scale", [-1.0, 0.0, 4.0, 25.0])
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_the_derivative_is_that_of_what_ran(scale, mode):
    s, loss = (ti.field(float, (), needs_grad=True, needs_dual=True) for _ in range(2))
    s[None] = scale

    @ti.kernel
    def run():
        value = s[None]
        loss[None] += value
        if value <= 0:
            return
        root = ti.sqrt(value) + 1 / value
        for i in range(4):
            loss[None] += root * i
        ti.loop_config(serialize=True)
        for k in range(3):
            if value * k > 20:
                return
            loss[None] += value * value

    with ti.ad.Tape(loss) if mode == "reverse" else ti.ad.FwdMode(loss, s):
        run()
    want = 1
    if scale > 0:
        squares = sum(scale * k <= 20 for k in range(3))
        want += 6 * (0.5 / scale**0.5 - scale**-2) + 2 * scale * squares
    assert_allclose(s.grad[None] if mode == "reverse" else loss.dual[None], want, rtol=1e-6)


def test_a_return_in_a_parallel_loop_is_refused():
    @ti.kernel
    def run(a: Array) -> int:
        for i in a:
            while a[i] > 0:
                return i
        return -1

    with pytest.raises(ti.TaichiSyntaxError, match=r"(?s)return i.*serialize=True"):
        run(np.zeros(3))


def test_every_path_must_return_a_value():
    @ti.kernel
    def falls_off(n: int) -> int:
        if n:
            return 1

    @ti.kernel
    def returns_nothing(n: int) -> int:
        if n:
            return
        return 1

    with pytest.raises(ti.TaichiSyntaxError, match="can end without returning"):
        falls_off(1)
    with pytest.raises(ti.TaichiSyntaxError, match="returns nothing"):
        returns_nothing(0)


def test_a_kernel_may_return_a_struct_with_no_members():
    empty = ti.types.struct()
    outer = ti.types.struct(inner=empty)

    @ti.kernel
    def plain() -> empty:
        return empty()

    @ti.kernel
    def early(n: int) -> outer:
        if n:
            return outer(empty())
        return outer(inner=empty())

    @ti.kernel
    def never_returns() -> empty:
        pass

    assert plain().to_dict() == {}
    assert early(0).to_dict() == early(1).to_dict() == {"inner": {}}
    with pytest.raises(ti.TaichiSyntaxError, match="returns nothing"):
        never_returns()
