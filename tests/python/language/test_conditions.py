"""`and`, `or`, `:=` and comparisons of wholes, where the outcome is known only at run time."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.python_kernels import agrees_with_python


@ti.dataclass
class Hit:
    distance: int
    colour: int

    def __bool__(self):
        return self.distance > 0


def test_and_and_or_give_a_struct_by_its_own_truth():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        first, second = Hit(x, 1), Hit(y, 2)
        return 10 * (first or second or Hit(0, 3)).colour + (first and second).colour


def test_a_condition_mixes_values_of_any_kind():
    nothing, names = None, ["a"]

    @agrees_with_python
    def run(x: int, y: int) -> int:
        hit, total = Hit(x, 1), 0
        if hit and y > 0:
            total += 1
        if y > 0 and (hit or nothing):
            total += 2
        total += 4 if not (y and names and hit) else 0
        while total < 20 and hit:
            total += 8
        match y:
            case 2 | 7 if x < 5 and hit:
                total += 100
        return total


def test_a_walrus_outlives_the_short_circuit_around_it():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        total = 0
        if x != 0 and (ratio := y // x) > 0 and (twice := 2 * ratio) < 6:
            total += ratio + twice
        if not (x == 0 or (rest := y % x) == 0):
            total += 10 * rest
        left = y
        while left > 0 and (half := left // 2) > 0:
            left = half
            total += 100
        total += (step := 3) if x > 0 else (step := y)
        if False if x > 0 else (late := y + 1) > 2:
            total += 1000 * late
        return total + step


def test_a_walrus_in_a_guard_reaches_the_case():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        match x:
            case 2 | 7 if (hit := Hit(y, x)) and (area := x * y) < 20:
                return area + hit.colour
        return -1


def test_a_walrus_outlives_its_comprehension():
    @agrees_with_python
    def run(x: int) -> int:
        squares = [(shifted := x + k) * shifted for k in range(3)]
        return sum(squares) + 1000 * shifted


def test_a_walrus_is_differentiated():
    x = ti.field(float, 3, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    x.from_numpy(np.float32([-2, 1, 3]))

    @ti.kernel
    def run():
        for i in x:
            if x[i] > 0 and (square := x[i] ** 2) > 2:
                loss[None] += square

    with ti.ad.Tape(loss):
        run()
    assert x.grad.to_numpy().tolist() == [0, 0, 6]


def test_tuples_and_lists_compare_as_wholes():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        tests = [
            (x, y) == (0, 2),
            [x, y] != [7, 7],
            (x, y) == [x, y],
            (x, y) < (2, 2),
            (x, y) <= (2, 2),
            (x, (y, 1)) > (0, (2, 0)),
            (x, y) >= (2,),
            (0, 0) <= (x, y) < (2, 7),
        ]
        return sum([int(test) << k for k, test in enumerate(tests)])


def test_in_searches_every_axis_of_a_numpy_array():
    table = np.array([[1, 7], [5, 2]])

    @agrees_with_python
    def run(x: int) -> int:
        return x in table


def test_get_finds_a_run_time_key():
    weights, corners = {0: 4, 2: 1, 7: 9}, {(0, 2): (1, 2), (7, 7): (3, 4)}

    @agrees_with_python
    def run(x: int, y: int) -> int:
        first, second = corners.get((x, y), (0, x))
        return 100 * weights.get(x, y) + 10 * first + second

    @ti.kernel
    def no_default(x: int) -> int:
        return weights.get(x)

    with pytest.raises(ti.TaichiTypeError, match="values and the default must be alike"):
        no_default(0)


def test_in_finds_a_field_or_a_function():
    first, second = ti.field(int, 2), ti.field(int, 2)

    @ti.kernel
    def run(field: ti.template(), f: ti.template()) -> int:
        return int(field in (first, None)) + 2 * int(f not in [ti.sin, ti.cos])

    assert (run(first, ti.sin), run(second, ti.exp)) == (1, 2)


def test_in_finds_a_type_only_inside_static():
    @ti.kernel
    def run(dtype: ti.template()) -> int:
        return dtype in (ti.i32,)

    with pytest.raises(ti.TaichiSyntaxError, match=r"ti\.static"):
        run(ti.i32)


def test_a_walrus_on_the_side_that_is_known_not_to_run_still_makes_its_variable():
    @agrees_with_python
    def run(a: int) -> int:
        total = 0
        if False if (1, a) >= (0, a) else (twice := 2 * a) > 1:
            total += twice
        if (thrice := 3 * a) > 1 if (1, a) < (0, a) else a != a:
            total += thrice
        return total + a
