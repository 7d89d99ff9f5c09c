"""A nested function shares a vector or a struct with its caller until it assigns the parameter."""

import pytest

import taichi_lite as ti

from ..support.python_kernels import agrees_with_python

DOUBT = "'v' is assigned on some paths only, so this may or may not change the caller's value"


@ti.func
def overwrite(w: ti.template()):
    w = ti.Vector([5, 5])


@ti.func
def poke(w: ti.template()):
    w[0] = 1


@ti.real_func
def bump(entry: ti.ref(int)):
    entry += 1


CHANGES = {
    "template": poke,
    "whole template": overwrite,
    "reference": lambda w: bump(w[0]),
    "fill": lambda w: w.fill(3),
    "atomic": lambda w: ti.atomic_max(w[1], 4),
    "compare and swap": lambda w: ti.atomic_cas(w[1], 0, 4),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_call_cannot_change_a_parameter_that_may_have_been_assigned(name):
    @ti.kernel
    def run(x: int, change: ti.template()) -> int:
        def work(v):
            if x > 0:
                v = v * 2
            change(v)

        u = ti.Vector([0, 0])
        work(u)
        return u[0]

    with pytest.raises(ti.TaichiSyntaxError, match=DOUBT):
        run(0, CHANGES[name])


def after_a_branch(x: int):
    def work(v):
        if x > 0:
            v = v * 2
        v[0] = 1

    work(ti.Vector([0, x]))


def in_the_other_branch(x: int):
    def work(v):
        if x > 0:
            v = v * 2
        else:
            v[0] += 1

    work(ti.Vector([0, x]))


def earlier_in_a_loop(x: int):
    def work(v):
        while v[0] < x:
            poke(v)
            v = v * 2

    work(ti.Vector([0, x]))


def after_a_walrus(x: int):
    def work(v):
        found = x > 0 and (v := v * 2).sum() > 0
        v[0] = found

    work(ti.Vector([0, x]))


def beside_nonlocal(x: int):
    def work(v):
        def reset():
            nonlocal v
            v = v * 0

        poke(v)
        reset()

    work(ti.Vector([0, x]))


def of_a_struct(x: int):
    def work(v):
        def clear(s):
            s.a = 0

        if x > 0:
            v = ti.Struct(a=2)
        clear(v)

    work(ti.Struct(a=x))


@pytest.mark.parametrize(
    "function",
    [
        after_a_branch,
        in_the_other_branch,
        earlier_in_a_loop,
        after_a_walrus,
        beside_nonlocal,
        of_a_struct,
    ],
)
def test_a_doubtful_change_is_refused(function):
    with pytest.raises(ti.TaichiSyntaxError, match=DOUBT):
        ti.kernel(function)(0)


def test_a_parameter_can_change_wherever_it_is_sure_to_have_been_assigned():
    @agrees_with_python
    def run(x: int) -> int:
        def step(w):
            w[0] += 3
            return w * 2

        def within(v):
            if x > 0:
                v = v * 2
                v[1] = step(v).sum()
            return v.sum() + abs(v).sum()

        def later(v):
            if x > 0:
                v += 1
            v = v + 1
            step(v)
            return v.sum()

        def unrolled(v):
            for _ in ti.static(range(2)):
                v = v + 1
            step(v)
            return v.sum()

        u = ti.Vector([1, x])
        return within(u) + 10 * later(u) + 100 * unrolled(u) + 10_000 * u.sum()


def test_an_inner_function_may_replace_a_parameter():
    @agrees_with_python
    def run(x: int) -> int:
        def work(v):
            def grow():
                nonlocal v
                v = v * 2
                v += 1
                v += abs(v)

            if x > 0:
                grow()
            return v.sum()

        u = ti.Vector([1, x])
        return work(u) + 1000 * u.sum()


def test_the_right_side_of_an_update_changes_the_caller_s_value():
    @agrees_with_python
    def run(x: int) -> int:
        def step(w):
            w[0] += x
            return w * 2

        def add(v):
            v += step(v)
            v[1] = 9
            return v.sum()

        def multiply(v):
            v *= step(v)
            return v.sum()

        u = ti.Vector([1, 2])
        return add(u) + 100 * multiply(u) + 100_000 * u.sum()


def test_a_parameter_in_a_list_is_the_caller_s():
    @agrees_with_python
    def run(x: int) -> int:
        def step(vectors):
            vectors[0][1] = x

        def work(v):
            step([v])
            return v[1]

        u = ti.Vector([1, 2])
        return work(u) + 100 * u[1]


def test_a_struct_s_own_update_operator_changes_the_caller_s_struct():
    @ti.dataclass
    class Total:
        value: int

        @ti.func
        def __iadd__(self, amount):
            self.value += amount
            return self

    @ti.kernel
    def run(x: int) -> int:
        def add(total):
            total += x

        total = Total(1)
        add(total)
        return total.value

    assert run(4) == 5
