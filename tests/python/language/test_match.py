"""`match`, `is` and `in`, on values of either time."""

import enum

import numpy as np
import pytest

import taichi_lite as ti

from ..support.python_kernels import agrees_with_python


class Material(enum.IntEnum):
    WATER = 0
    SAND = 2


class Scheme(enum.Enum):
    UPWIND = 1
    CENTRAL = 2


@ti.dataclass
class Point:
    x: int
    y: int


@ti.dataclass
class Marked(Point):
    mark: int


def test_literals_names_alternatives_guards_and_captures():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        match x:
            case Material.WATER if y > 0:
                return 1
            case Material.WATER | Material.SAND:
                return 2
            case -3 as n if n * y < 0:
                return n
            case "text" | None | True:
                return 4
            case other:
                return 10 * other


def test_sequences():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        result = -1
        match x, y, (x + y, 1):
            case (0, other, _) | (other, 0, _):
                result = other
            case [2, *rest]:
                result = 100 + rest[0] + rest[1][0]
            case (_, _):
                result = 1000
            case *_, (4, one):
                result = 2000 + one
        return result


def test_the_subject_is_read_once_and_a_capture_assigns_an_existing_variable():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        state, seen = x, 50

        def spoil():
            nonlocal state
            state = 7
            return y > 0

        match state, y:
            case 2, seen if spoil():
                seen += 1
            case 7, _:
                state = 8
        return 100 * state + seen


def test_cases_break_continue_and_return():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        total, i = 0, x
        while i < 12:
            i += 1
            match (i + y) % 9:
                case 0 | 3:
                    continue
                case 5 if total > 8:
                    break
                case 8:
                    return -total
            total += i
        return total


def test_lanes_take_different_cases_of_a_vector(schedule):
    @ti.kernel
    def run(out: ti.types.ndarray()):
        for index in ti.grouped(out):
            match index:
                case ti.Vector(x=1, y=1):
                    continue
                case (0, j):
                    out[index] = j
                case (i, j) if i == j:
                    out[index] = -1
                case _:
                    out[index] = 99

    out, want = np.zeros((5, 37), np.int32), np.full((5, 37), 99)
    run(out)
    np.fill_diagonal(want, -1)
    want[0], want[1, 1] = range(37), 0
    assert out.tolist() == want.tolist()


def test_class_patterns_follow_inheritance():
    @ti.func
    def classify(value):
        match value:
            case Marked(0, mark=m):
                return 100 + m
            case Point(x, y=0):
                return x
            case Point():
                return -1
            case float(f):
                return int(10 * f)
            case int():
                return -2

    @ti.kernel
    def run(n: int) -> ti.types.vector(5, int):
        values = Marked(n, 0, 5), Point(n, 0), Point(1, n + 1), n / 2, n
        return [classify(each) for each in values]

    assert run(0).to_list() == [105, 0, -1, 0, -2]
    assert run(3).to_list() == [3, 3, -1, 15, -2]


def test_a_compile_time_subject_compiles_only_its_case():
    @ti.kernel
    def run(option: ti.template(), x: int) -> int:
        match option:
            case Scheme.UPWIND | "upwind":
                return x
            case None:
                return -1
            case {"power": n, **rest}:
                return sum([x for _ in range(n)]) + len(rest)
            case (first, *_) if x > 0:
                return (10, 20)[first]
            case Scheme.CENTRAL:
                return undefined  # noqa: F821
        return 0

    options = [Scheme.UPWIND, "upwind", None, {"power": 3, "b": 0}, (1, 5), 4.5]
    assert [run(option, 2) for option in options] == [2, 2, -1, 7, 20, 0]
    assert run((1, 5), 0) == 0


def test_only_a_static_match_leaves_loops_parallel():
    @ti.kernel
    def run(a: ti.types.ndarray()):
        match ti.static(1):
            case 1:
                for i in a:
                    a[i] = 1
        match 1:
            case 1:
                for i in range(1, a.shape[0]):
                    a[i] += a[i - 1]

    a = np.zeros(5000, np.int32)
    run(a)
    assert a.tolist() == list(range(1, 5001))
    assert len(ti.inspect(run, a).loops) == 1


def test_a_wide_literal_matches_a_wide_subject():
    @ti.kernel
    def run(x: ti.i64) -> int:
        match x:
            case 0x10000000001:
                return 1
        return x in range(0, 2**50, 2**40)

    assert [run(x) for x in (2**40 + 1, 1, 2**41)] == [1, 0, 1]


def test_is_none_picks_for_optional_arguments_and_templates():
    weights = ti.field(float, ())
    weights[None] = 3

    @ti.func
    def scaled(x, scale=None):
        if scale is None:
            scale = 2.0
        return x * scale

    @ti.kernel
    def run(x: float, w: ti.template()) -> float:
        weight = w[None] if w is not None else 1
        return scaled(x) + scaled(x, x) * weight + 100 * (w is weights) + 1000 * ((x > 1) is True)

    assert (run(5, None), run(0.5, weights)) == (1035, 101.75)


def test_in_searches_any_compile_time_container():
    @agrees_with_python
    def run(x: int, y: int) -> int:
        tests = [
            x in (2, y),
            x not in [0, None, "a"],
            x in {-3, 7},
            x in {2: 0},
            x in range(-3, 8, 5),
            x in range(7, y, -1),
            x / 2 in range(4),
            (x, y) in [(0, 2), (7, 7), (7,)],
            x in ti.Vector([y, 2]),
            x in list(Material),
            "a" in ("a", "b"),
        ]
        return sum([int(test) << k for k, test in enumerate(tests)])


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (lambda x, a, b: x is x + 0, "use =="),
        (lambda x, a, b: Point(x) is Point(x), "use =="),
        (lambda x, a, b: a is b, "two array arguments"),
        (lambda x, a, b: x in a, "write a loop"),
        (lambda x, a, b: x in (Scheme.UPWIND,), "IntEnum"),
        (lambda x, a, b: a in (b,), "two array arguments"),
    ],
)
def test_a_test_with_no_meaning_is_refused(test, words):
    @ti.kernel
    def run(x: int, a: ti.types.ndarray(), b: ti.types.ndarray()) -> int:
        return test(x, a, b)

    with pytest.raises(ti.TaichiCompilationError, match=words):
        run(1, np.zeros(1), np.zeros(1))


def test_a_wrong_pattern_is_shown():
    @ti.kernel
    def run(x: int):
        match Point(x, x):
            case Point(1, 2, 3):
                pass

    with pytest.raises(ti.TaichiTypeError, match=r"(?s)case Point\(1, 2, 3\).*takes 2 positional"):
        run(1)
