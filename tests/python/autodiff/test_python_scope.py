"""Derivatives through what Python itself reads, computes and writes, in both modes."""

import copy
import json
import math
import pickle
import weakref

import numpy as np
import pytest

import taichi_lite as ti

from ..support.both_modes import BOTH, POINT, add_up
from ..support.both_modes import gradient as gradient
from ..support.both_modes import loss as loss
from ..support.both_modes import x as x

pytestmark = pytest.mark.init(default_fp=ti.f64)


def differences(function):
    steps = 1e-6 * np.eye(4)
    return [
        (function(*(POINT + h).tolist()) - function(*(POINT - h).tolist())) / 2e-6 for h in steps
    ]


def test_a_loss_divided_in_python(gradient, x, loss):
    def program():
        add_up(x, loss)
        loss[None] /= 4

    assert gradient(program) == pytest.approx([0.25] * 4)


def test_a_sum_that_python_resets(gradient, x, loss):
    partial = ti.field(float, (), **BOTH)

    def program():
        for _ in range(3):
            partial[None] = 0
            add_up(x, partial)
            loss[None] += partial[None]

    assert gradient(program) == pytest.approx([3] * 4)


def test_elements_that_are_scaled_and_replaced(gradient, x, loss):
    def program():
        x[2] *= 3
        x[0] = 5
        x[1], x[3] = x[3] * x[1], x[1]
        add_up(x, loss)

    assert gradient(program) == pytest.approx([0, 1 + POINT[3], 3, POINT[1]])


V, M = ti.Vector, ti.Matrix
Pair = ti.types.struct(mass=float, count=int, place=ti.math.vec2)
FORMULAS = {
    "arithmetic": lambda a, b, c, d: (a + 2 * b - c / d) * (1 - a) + 3 / b - -c + +d,
    "powers": lambda a, b, c, d: a**b + 2**c + (-d) ** 3 + pow(b, 0),
    "remainders": lambda a, b, c, d: d % b + 5 % c + divmod(d, a)[1] + d // a,
    "builtins": lambda a, b, c, d: sum([abs(-a), max(b, c), min(d, 0.0), int(d), round(a)]),
    "numpy_scalars": lambda a, b, c, d: np.float64(2) * a + b * np.float64(3) - np.int64(2) / c,
    "copies": lambda a, b, c, d: copy.copy(a) * copy.deepcopy(V([b, c]))[1] + d.real,
    "functions": lambda a, b, c, d: ti.sqrt(a) * ti.exp(b) + ti.atan2(c, d) + ti.rsqrt(d),
    "choices": lambda a, b, c, d: ti.select(a < b, c, d) + ti.max(a, b, 0.5) + ti.min(c, 0),
    "roundings": lambda a, b, c, d: ti.floor(d) * a + ti.round(c) * ti.f64(b) + ti.cast(d, int),
    "raw": lambda a, b, c, d: ti.raw_div(a, b) + ti.raw_mod(-d, b) + ti.frexp(c)[0],
    "glsl": lambda a, b, c, d: ti.math.smoothstep(a, d, b) + ti.math.fract(c) * ti.math.sign(a),
    "complex": lambda a, b, c, d: (ti.math.cpow(V([a, b]), 2) + ti.math.csqrt(V([c, d]))).sum(),
    "rotation": lambda a, b, c, d: ti.math.rot_by_axis(ti.math.vec3(a, b, c), d)[0, 1],
    "norms": lambda a, b, c, d: V([a, b, 1]).norm() + V([c, d]).normalized(0.1).x,
    "products": lambda a, b, c, d: V([a, b, 2]).cross(V([c, 1, d])).dot([1, 2, a]),
    "outer": lambda a, b, c, d: V([a, b]).outer_product(V([c, d])).transpose()[0, 1],
    "matmul": lambda a, b, c, d: (M([[a, 1], [2, b]]) @ M([[c, d], [d, 3]])).trace(),
    "inverse": lambda a, b, c, d: M([[a, b], [c, d]]).inverse()[0, 1],
    "determinant": lambda a, b, c, d: M([[a, b, 1], [c, d, 2], [a, 0, b]]).determinant(),
    "elementwise": lambda a, b, c, d: (ti.sin(V([a, 2]) / b) ** 2 - abs(-c * V([1, d]))).sum(),
    "extremes": lambda a, b, c, d: V([a, d, 1]).max() * ti.min(V([b, c]), 1.0).min(),
    "masks": lambda a, b, c, d: ((V([a, d]) > 1) * V([b, c]).yx + M.diag(2, a)[1, :]).sum(),
    "casts": lambda a, b, c, d: V([a, b], float).cast(float).dot(V([c, d]).cast(int)),
    "structs": lambda a, b, c, d: Pair(a, d, [b, c]).place.y * ti.Struct(k=a).k * Pair(b).mass,
}  # fmt: skip


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_computed_in_python(gradient, x, loss, name):
    formula = FORMULAS[name]

    def program():
        loss[None] = formula(x[0], x[1], x[2], x[3])

    assert gradient(program) == pytest.approx(differences(formula), abs=1e-6, rel=1e-6)
    assert loss[None] == pytest.approx(formula(*POINT.tolist()))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="they are refused")
def test_the_functions_of_numpy(gradient, x, loss):
    unary = """negative positive absolute fabs square reciprocal sqrt cbrt exp exp2 expm1 log log2
        log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh degrees radians
        floor sign"""
    binary = """add subtract multiply divide power float_power remainder fmod arctan2 hypot
        logaddexp copysign minimum maximum fmin fmax"""
    formulas = [lambda a, b, c, d: np.arccosh(d)]
    formulas += [lambda a, b, c, d, f=name: getattr(np, f)(a) for name in unary.split()]
    formulas += [lambda a, b, c, d, f=name: getattr(np, f)(d, b) for name in binary.split()]
    for formula in formulas:

        def program(formula=formula):
            loss[None] = formula(*(x[i] for i in range(4)))

        assert gradient(program) == pytest.approx(differences(formula), abs=1e-6, rel=1e-6)


def test_an_infinite_slope_that_nothing_depends_on(gradient, x, loss):
    def program():
        ti.sqrt(x[0] - POINT[0])
        loss[None] = x[0]

    assert gradient(program).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_elements_that_are_vectors(gradient, x, loss, make):
    v = make(ti.math.vec2, 2, **BOTH)

    def program():
        v[0] = [x[0], x[1]]
        v[1] = x[2]
        v[0][0] += 1
        v[1].y = x[3]
        v[0] = v[0] * 0.5 + v[1]
        local = ti.Vector([0.0, 0.0])
        local[1] = v[0].norm()
        loss[None] = local.sum()

    expected = differences(lambda a, b, c, d: math.hypot((a + 1) / 2 + c, b / 2 + d))
    assert gradient(program) == pytest.approx(expected)


def test_elements_that_are_structs(gradient, x, loss):
    pairs = Pair.field(shape=2)
    ti.root.lazy_grad()
    ti.root.lazy_dual()

    def program():
        pairs[0] = Pair(x[0], 2, [x[1], x[2]])
        pairs[1] = pairs[0]
        pairs[1].mass *= x[3]
        pairs[1].place[0] = 0
        loss[None] = pairs[1].mass * pairs[1].count + pairs[1].place.sum()

    assert gradient(program) == pytest.approx([2 * POINT[3], 0, 1, 2 * POINT[0]])


def test_fill_and_copy(gradient, x, loss):
    y, z = ti.field(float, 4, **BOTH), ti.field(ti.f32, 4, **BOTH)

    def program():
        y.fill(x[0] * x[1])
        add_up(y, loss)
        z.copy_from(x)
        x.fill(1)
        loss[None] += z[2] + x[3]

    assert gradient(program) == pytest.approx([4 * POINT[1], 4 * POINT[0], 1, 0])


def test_parameters_that_are_set_inside(gradient, x, loss):
    def program():
        for i in range(4):
            x[i] = i + 1.0
        loss[None] = sum(x[i] ** 2 for i in range(4))

    assert gradient(program) == pytest.approx([2, 4, 6, 8])


def test_parameters_that_are_set_after_a_use(gradient, x, loss):
    def program():
        loss[None] = 2 * x[1]
        for i in range(4):
            x[i] = i + 1.0
        add_up(x, loss)

    assert gradient(program) == pytest.approx([0, 2, 0, 0])


def test_vector_parameters_that_are_set_entry_by_entry(loss):
    v = ti.Vector.field(2, float, 2, **BOTH)
    with ti.ad.Tape(loss, grad_check=[v]):
        for i, k in np.ndindex(2, 2):
            v[i][k] = 1 + i + k
        loss[None] = v[0].dot(v[1])
    assert v.grad.to_numpy().tolist() == [[2, 3], [1, 2]]


def test_no_grad_hides_what_python_does(gradient, x, loss):
    @ti.ad.no_grad
    def scale(value):
        return math.sqrt(x[1]) * value

    def program():
        loss[None] = x[0] * scale(x[2])

    assert gradient(program) == pytest.approx([math.sqrt(POINT[1]) * POINT[2], 0, 0, 0])


def test_grad_check_replays_python(x, loss):
    y = ti.field(float, 4, **BOTH)
    x.from_numpy(POINT)
    with ti.ad.Tape(loss, grad_check=[x]):
        x[0] = ti.sin(x[1]) * x[0]
        x[3] = 2
        y.fill(x[2] ** 2)
        add_up(x, loss)
        add_up(y, loss)
        loss[None] = loss[None] ** 2


def test_a_number_is_a_float_and_outlives_its_tape(x, loss):
    x.from_numpy(POINT)
    others = [ti.field(float, (), **BOTH)]
    with ti.ad.Tape(loss):
        others[0][None] = x[0]
        kept, vector = others[0][None], ti.Vector([x[0], 1])
        assert isinstance(kept, float)
        assert (repr(kept), f"{kept:.2f}", json.dumps(kept)) == ("0.3", "0.30", "0.3")
        assert hash(kept) == hash(0.3)
        assert type(pickle.loads(pickle.dumps(kept))) is float
        assert np.array([kept]).dtype == vector.to_numpy().dtype == np.float64
        with pytest.raises(ZeroDivisionError):
            kept / 0
    freed = weakref.ref(others.pop())
    assert freed() is None
    assert type(kept * 2) is type(vector[0]) is float
    with ti.ad.Tape(loss):
        loss[None] = kept * x[1] + vector[0]
    assert x.grad.to_numpy().tolist() == [0, 0.3, 0, 0]


def test_a_number_as_a_template_argument_is_specialised_by_value(x, loss):
    traced = []

    @ti.kernel
    def take(value: ti.template()):
        ti.static(traced.append(value))

    with ti.ad.Tape(loss):
        kept = [x[0], x[0]]
    for value in (*kept, 0.0):
        take(value)
    assert traced == [0]


def test_state_that_is_saved_and_loaded_again(gradient, x, loss):
    v = ti.Vector.field(2, float, 1, **BOTH)

    def program():
        v[0] = [x[0], x[1] ** 2]
        saved, vectors = x.to_numpy(), [v.to_numpy()]
        for _ in range(2):
            x[2] *= 5
            add_up(x, loss)
            x.from_numpy(saved)
        v.fill(0)
        v.from_numpy(vectors[0])
        loss[None] += v[0].sum()

    assert gradient(program) == pytest.approx([3, 2 + 2 * POINT[1], 10, 2])


def test_grad_check_replays_a_saved_array(x, loss):
    x.from_numpy(POINT)
    with ti.ad.Tape(loss, grad_check=[x]):
        saved = x.to_numpy()
        x.fill(1)
        x.from_numpy(saved)
        loss[None] = x[1] ** 2
