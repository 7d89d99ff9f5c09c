"""Small things that programmers write out of habit."""

# ruff: noqa: PLW0108

import math

import numpy as np
import pytest

import taichi_lite as ti

Array = ti.types.ndarray()


def test_a_vector_condition_chooses_each_entry():
    mask = ti.Vector([1, 0, 1])

    @ti.kernel
    def run(v: ti.math.vec3) -> ti.math.vec3:
        return (0 if v < 0 else v) + (10 if mask else 20)

    assert run([-1, 2, 3]).to_list() == [10, 22, 13]


def test_the_untaken_side_of_a_compile_time_choice_may_be_wrong():
    n, missing, table = 1, None, {}

    @ti.func
    def broken(a: ti.template()):
        for i in range(3):
            if a[i] > 0:
                a[i] = missing.value
        return 1

    @ti.kernel
    def run(a: Array) -> ti.types.vector(4, int):
        for i in a:
            a[i] += 1
        return [
            a[n - 2] if n >= 2 else 7,
            6 // (n - 1) if n > 1 else 8,
            table["key"] if "key" in table else 9,
            broken(a) if missing else 10,
        ]

    a = np.zeros(1, np.int32)
    assert (run(a).to_list(), a[0]) == ([7, 8, 9, 10], 1)


def test_an_untaken_element_out_of_range_still_gives_its_type():
    @ti.kernel
    def run(v: ti.math.vec2) -> float:
        total = 0.0
        for k in ti.static(range(2)):
            before = v[k - 1] if k > 0 else 0
            after = v[k + 1] if k < 1 else 0
            before += 0.25
            after += 0.25
            total += before + after
        return total

    assert run([1, 2]) == 4


def test_a_computed_negative_index_raises_only_if_it_is_reached():
    n = 1

    @ti.kernel
    def run(a: Array, length: int) -> int:
        return a[n - 2] if length >= 2 else 7

    @ti.kernel
    def last(a: Array) -> int:
        return a[-1]

    a = np.zeros(n, np.int32)
    assert run(a, 1) == 7
    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)a\[n - 2\].*an index is -1"):
        run(a, 2)
    with pytest.raises(ti.TaichiSyntaxError, match="negative indices"):
        last(a)


def through_python(x):
    return math.sqrt(x)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: math.sqrt(x), r"math\.sqrt runs in Python.*use ti\.sqrt"),
        (lambda x: np.sqrt(x), r"numpy\.sqrt runs in Python.*use ti\.sqrt"),
        (lambda x: np.arctan2(1, x), r"ti\.atan2"),
        (lambda x: math.isnan(x), r"ti\.math\.isnan"),
        (lambda x: np.clip(x, 0, 1), r"ti\.math\.clamp"),
        (lambda x: np.linalg.norm(ti.Vector([x, x])), r"\.norm\(\)"),
        (lambda x: round(x), r"ti\.round"),
        (lambda x: math.gamma(x), r"@ti\.func of your own"),
        (through_python, r"ti\.sqrt"),
    ],
)
def test_a_host_function_names_its_replacement(call, words):
    @ti.kernel
    def run(x: float) -> float:
        return call(x)

    with pytest.raises(ti.TaichiCompilationError, match=words):
        run(4)


def test_a_vector_s_methods_can_be_called_through_the_class():
    constant = ti.Vector([6, 8])

    @ti.kernel
    def run(v: ti.math.vec2) -> ti.math.vec3:
        lengths = sum(map(ti.Vector.norm, (v * 1.0, constant)))
        return [lengths, ti.Vector.dot(constant, v), ti.Matrix.trace(v.outer_product(v))]

    assert run([3, 4]).to_list() == [15, 50, 25]


@pytest.mark.parametrize("lookup", ["in", "get"])
def test_a_plain_function_cannot_look_up_a_run_time_key(lookup):
    def find(key):
        return key in {1, 2} if lookup == "in" else {1: 5}.get(key, 0)

    @ti.kernel
    def run(key: int) -> int:
        return find(key)

    with pytest.raises(ti.TaichiCompilationError, match="compile-time number is needed"):
        run(1)


def test_a_kernels_own_dict_may_have_run_time_keys():
    @ti.kernel
    def run(n: int) -> int:
        squares = {n + k: (n + k) ** 2 for k in range(2)}
        pairs = {(n, 0): 100}
        return sum(squares.values()) + sum(pairs.values())

    assert run(3) == 125


@pytest.mark.parametrize("n", [2, 3])
def test_a_constant_is_found_among_run_time_keys(n):
    def lookups(n: int) -> ti.math.ivec3:
        table = {n: 5, (n, 1): 6}
        return [table.get(3, 0), table.get((3, 1), 0), 3 in table]

    assert ti.kernel(lookups)(n).to_list() == lookups(n)


def test_a_run_time_key_keeps_its_value_when_its_variable_changes():
    def lookups(n: int) -> ti.math.ivec3:
        k = n
        table = {k: 5}
        k += 1
        return [table.get(n, 0), table.get(k, 0), sum(table)]

    assert ti.kernel(lookups)(3).to_list() == lookups(3)


def test_a_variable_that_was_a_key_still_cannot_be_looked_up_by_a_plain_function():
    def find(key):
        return key in {1, 2}

    @ti.kernel
    def run(key: int) -> int:
        table = {key: 5}
        return find(key) + len(table)

    with pytest.raises(ti.TaichiCompilationError, match="compile-time number is needed"):
        run(1)


def test_the_last_of_equal_run_time_keys_wins_but_they_cannot_be_listed():
    @ti.kernel
    def look_up(a: int, b: int) -> int:
        later = {b: 2}
        return {a: 1, **later}.get(a, 0)

    @ti.kernel
    def total(a: int, b: int) -> int:
        return sum({a: 1, b: 2}.values())

    assert (look_up(3, 4), look_up(3, 3), total(3, 4)) == (1, 2, 3)
    with pytest.raises(RuntimeError, match="keys of a dict are equal"):
        total(3, 3)


def test_a_function_may_make_and_take_a_dict_with_run_time_keys():
    @ti.func
    def make(n):
        return {n: 10 * n, n + 1: 7}

    def find(table, key):
        return table.get(key, -1)

    @ti.kernel
    def run(found: ti.types.ndarray()):
        for i in found:
            found[i] = find(make(i), 2)

    found = np.zeros(4, np.int32)
    run(found)
    assert found.tolist() == [-1, 7, 20, -1]


@pytest.mark.parametrize(
    "use", [lambda d: d[3], lambda d: d == {3: 5}, lambda d: d.pop(3), lambda d: dict(d)]
)
def test_other_uses_of_run_time_keys_are_refused(use):
    @ti.kernel
    def run(n: int):
        use({n: 5})

    with pytest.raises(ti.TaichiCompilationError):
        run(3)


def test_a_pattern_does_not_pass_over_run_time_keys():
    @ti.kernel
    def run(n: int) -> int:
        match {n: 1}:
            case {5: value}:
                return value
        return 0

    with pytest.raises(ti.TaichiCompilationError, match="dict"):
        run(5)
