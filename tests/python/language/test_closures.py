"""`lambda`, nested `def` and `nonlocal` mean in a kernel what they mean in Python."""

import functools
import itertools
import runpy

import numpy as np
import pytest

import taichi_lite as ti

from ..support.python_kernels import agrees_with_python


def test_a_closure_sees_later_assignments_and_later_variables():
    @agrees_with_python
    def run(x: int) -> int:
        scale = 2
        scaled = lambda v: v * scale + shift
        shift = 1
        first = scaled(x)
        scale = x
        return 100 * first + scaled(3)


def test_parameters_of_every_kind():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        base = x

        def mix(a, /, b=base, *rest, weight=10, **named):
            return a + 2 * b + weight * sum(rest) + 1000 * sum(named.values())

        base = 50
        return mix(y) + mix(1, 2, x, y, weight=3) + mix(*(x, y), a=y)


def test_closures_made_in_a_loop_share_its_variables():
    @agrees_with_python
    def run(x: int) -> int:
        k = x
        late = [lambda: k for k in range(3)]
        early = [lambda k=k: k for k in range(3)]
        looped = []
        for j in ti.static(range(3)):
            t = j * x
            if ti.static(j < 2):
                looped.append(lambda: t + j)
        return late[0]() + 10 * early[1]() + 100 * looped[0]() + 1000 * k


def test_nonlocal_changes_the_variable_in_order():
    @agrees_with_python
    def run(x: int) -> int:
        count = x

        def step(by):
            nonlocal count
            count += 1
            if count > 3:
                return -by
            return by

        count += step(1)
        return count + step(count) * 10 + count * 100 + step(count) * 1000


def test_assignment_without_nonlocal_makes_a_variable_of_its_own():
    @agrees_with_python
    def run(x: int) -> int:
        t = x

        def double(v):
            t = 2 * v
            v += 1
            return t + v

        return double(t) + 100 * t


def test_a_function_returns_a_closure_over_its_parameter():
    @agrees_with_python
    def run(x: int) -> int:
        def counter(start):
            def advance():
                nonlocal start
                start += x
                return start

            return advance

        one, other = counter(1), counter(100)
        return one() + one() + other()


def test_compile_time_arguments_stay_known_and_may_end_a_recursion():
    @agrees_with_python
    def run(x: int) -> int:
        def factorial(n):
            if n <= 1:
                return 1
            return n * factorial(n - 1)

        fibonacci = lambda n: x if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        items = (x, 2, 3, 4, 5, 6, 2 * x)
        return items[factorial(3)] + fibonacci(8)


def test_the_caller_sees_changes_to_a_vector_s_entries_but_no_rebinding():
    @agrees_with_python
    def run(x: int) -> int:
        def poke(v):
            v[0] = x
            return v.sum()

        def replace(v):
            v = v * 2
            return v[1]

        u = ti.Vector([1, 2])
        return poke(u) + 10 * replace(u) + 100 * u.sum() + 1000 * poke(u + 1)


def test_the_caller_sees_the_changes_that_come_before_a_rebinding():
    @agrees_with_python
    def run(x: int) -> int:
        def poke(v):
            v[1] += 5
            return v * 3

        def replace(v):
            v[0] = x
            v = poke(v)
            v[0] = 77
            return v.sum()

        def double_if_positive(v):
            v[0] += 1
            if x > 0:
                v = v * 2
            return v.sum()

        def swap(s, t):
            s.a = x
            s, t = t, s
            return s.a - t.a

        u, w = ti.Vector([1, 2]), ti.Vector([3, 4])
        p, q = ti.Struct(a=1), ti.Struct(a=2)
        results = replace(u) + 3 * double_if_positive(w) + 5 * replace(w + 1) + 7 * swap(p, q)
        return results + 100 * u.sum() + 10_000 * w.sum() + 1_000_000 * (p.a + 2 * q.a)


def test_a_vector_argument_keeps_its_value_when_the_caller_s_variable_is_assigned():
    @agrees_with_python
    def run(x: int) -> int:
        current, previous = ti.Vector([1, x]), ti.Vector([2, 3])

        def advance(new):
            nonlocal current, previous
            previous = current
            current = new

        advance(previous)
        return 10 * current[1] + previous[1]


def test_each_side_of_a_compile_time_branch_may_define_the_function():
    @agrees_with_python
    def run(x: int) -> int:
        if ti.static(len("ab") == 2):
            step = 3

            def move(v):
                return v + step
        else:

            def move(v):
                return v

        return move(x)


def test_map_reduce_sorted_min_and_max_take_closures():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        values = [x, y, 2, -x, 5]
        digits = lambda items: functools.reduce(lambda s, v: 7 * s + v, items, 0)
        return (
            digits(map(lambda v: v + y, values))
            + digits(sorted(values))
            + 2 * digits(sorted(values, key=abs, reverse=True))
            + 3 * digits(sorted(values, key=lambda v: (v % 2, -v)))
            + 5 * max(values, key=lambda v: v * v)
            + 11 * min(x, y, key=lambda v: v % 3)
            + 13 * max(map(lambda v: -v, values))
            + 17 * any(map(lambda v: v == 7, values))
        )


def test_a_name_takes_another_function_and_decorators_apply():
    @agrees_with_python
    def run(x: int) -> int:
        def repeated(f):
            return lambda v: f(f(v))

        @repeated
        def grow(v):
            return 3 * v + 1

        first = grow(x)
        grow = lambda v: -v
        return first + grow(x)


def test_a_nested_ti_func_copies_and_casts_its_arguments():
    @ti.kernel
    def run(x: float) -> ti.math.vec3:
        @ti.func
        def change(copy, shared: ti.template(), whole: int) -> float:
            copy[0] = 9
            shared[0] = 9
            return whole + x

        u, v = ti.Vector([1, 2]), ti.Vector([1, 2])
        result = change(u, v, x)
        return [u[0], v[0], result]

    assert run(2.5).to_list() == [1, 9, 4.5]


def test_a_loop_in_a_nested_function_is_parallel_and_reduces(schedule):
    @ti.func
    def each(a: ti.template(), visit):
        for i in a:
            visit(i)

    @ti.kernel
    def run(a: ti.types.ndarray()) -> int:
        total = 0

        def add(i):
            nonlocal total
            total += a[i]

        each(a, add)
        return total

    a = np.arange(10_000, dtype=np.int32)
    assert run(a) == a.sum()
    assert len(ti.inspect(run, a).loops) == 1


def test_a_recursive_function_takes_a_closure():
    @ti.real_func
    def add_up(f: ti.template(), n: int) -> int:
        if n == 0:
            return 0
        return add_up(f, n - 1) + f(n)

    @ti.kernel
    def run(n: int) -> int:
        calls = 0
        shift = n * n

        def term(k):
            nonlocal calls
            calls += 1
            return k + shift

        return add_up(term, n) * 100 + calls

    assert run(6) == (21 + 6 * 36) * 100 + 6


def test_a_closure_is_differentiated():
    x = ti.field(float, 4, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    x.from_numpy(np.float32([1, 2, 3, 4]))

    @ti.kernel
    def run():
        for i in x:
            power = lambda n: x[i] ** n
            loss[None] += power(2) + power(3)

    with ti.ad.Tape(loss):
        run()
    assert x.grad.to_numpy().tolist() == [2 * v + 3 * v * v for v in (1, 2, 3, 4)]


@ti.kernel
def applied(f: ti.template(), x: int) -> int:
    return f(x)


def test_lambdas_of_python_scope_may_branch_and_share_a_line():
    limit = 4
    functions = [lambda v: v if v > 0 else 0, lambda v: v if v < 0 else 0, lambda v: min(v, limit)]
    functions += [lambda v: v > 0 and (lambda w: w + v if w % 2 else ti.abs(w))(v + 1)]
    for f, x in itertools.product(functions, [-3, 2, 7]):
        assert applied(f, x) == f(x)
    assert applied(ti.func(lambda v: 1 if v in (2, 3) else 0), 3) == 1


def test_lambdas_of_python_scope_and_built_ins_may_be_handed_on():
    positive_part = lambda v: v if v > 0 else 0

    @agrees_with_python
    def run(x: int, y: int) -> int:
        largest = functools.reduce(max, map(int, (x / 2, y, 1)))
        first = sorted([x, y], key=positive_part)[0]
        return sum(map(positive_part, (x, y))) + 20 * largest + 400 * first


def test_a_lambda_of_python_scope_reads_a_field_at_a_constant_index():
    x = ti.field(int, 3)
    read = lambda i: x[i]

    @ti.kernel
    def run() -> int:
        return sum(map(read, range(3))) + read(2)

    for values in [1, 2, 3], [4, 0, 1]:
        x.from_numpy(np.int32(values))
        assert run() == sum(values) + values[2]


def test_a_lambda_runs_as_it_was_imported(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("f = lambda v: v + 1\n")
    f = runpy.run_path(str(path))["f"]
    path.write_text("f = lambda v: v - 1  # edited\n")
    assert applied(f, 5) == 6


def test_a_closure_cannot_outlive_the_run_time_block_of_a_variable():
    @ti.kernel
    def run(x: int) -> int:
        kept = []
        if x > 0:
            inner = ti.static(1)
            kept.append(lambda: inner)
        return kept[0]()

    with pytest.raises(ti.TaichiNameError, match="outlived the variable 'inner'"):
        run(1)


def test_a_closure_cannot_outlive_its_kernel():
    kept = []

    @ti.kernel
    def run():
        kept.append(lambda: 1)

    run()
    with pytest.raises(ti.TaichiSyntaxError, match="defined inside a kernel"):
        kept[0]()


def test_a_forgotten_nonlocal_is_named_with_each_call():
    @ti.kernel
    def run():
        count = 0

        def step():
            count += 1  # noqa: F823

        step()

    with pytest.raises(ti.TaichiNameError, match=r"(?s)in run.*in step.*`nonlocal count`"):
        run()


def test_a_function_cannot_be_picked_at_run_time():
    @ti.kernel
    def run(x: int) -> int:
        f = lambda: 1
        if x:
            f = lambda: 2
        return f()

    with pytest.raises(ti.TaichiSyntaxError, match="cannot be replaced inside a run-time"):
        run(1)


def test_a_container_holds_numbers_and_not_their_variables():
    @agrees_with_python
    def run(x: int) -> int:
        count = x

        def advance():
            nonlocal count
            count += 1
            return count

        def spend(listed, keyed, **named):
            advance()
            listed[0] += 5
            return listed[0] + 3 * keyed["n"][0] + 7 * named["n"]

        total = int((count, 0) < (advance(), 0))
        total += 2 * {"before": count, "after": advance()}["before"]
        return total + 10 * spend([count], {"n": (count,)}, n=count) + 1000 * count


@ti.pyfunc
def first_plus(pair, other):
    return 100 * pair[0] + other


def test_nested_containers_and_comprehensions_read_their_numbers_in_order():
    @agrees_with_python
    def run(x: int) -> ti.types.vector(8, int):
        count = x

        def advance():
            nonlocal count
            count += 1
            return count

        return [
            [(count, 1), advance()][0][0],
            {"a": [count], "b": advance()}["a"][0],
            sum({advance(): count for _ in range(3)}.values()),
            sum({count: advance() for _ in range(3)}),  # noqa: B035
            sum([count for _ in range(3) for _ in [advance()]]),
            sum(a * b for a, b in [(advance(), count) for _ in range(3)]),
            ([count] + [advance()])[0],
            first_plus((count, 0), advance()),
        ]


def test_a_template_changes_a_list_s_variables_though_a_later_argument_is_a_call():
    @ti.func
    def raise_first(pair: ti.template(), by):
        pair[0] += by
        return pair[0]

    @ti.kernel
    def run(x: int) -> int:
        a, b = x, 0
        return raise_first([a, b], abs(x)) + 100 * a

    assert run(3) == 606
