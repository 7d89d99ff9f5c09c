"""Derivatives through what Python itself reads, computes and writes, in both modes."""

import copy
import functools
import json
import math
import pickle
import statistics
import sys
import weakref

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.ad import _instructions, _lost_derivatives

pytestmark = pytest.mark.init(default_fp=ti.f64)
BOTH = {"needs_grad": True, "needs_dual": True}
POINT = np.array([0.3, 0.7, 1.1, 1.9])


@pytest.fixture
def x():
    return ti.field(float, 4, **BOTH)


@pytest.fixture
def loss():
    return ti.field(float, (), **BOTH)


@pytest.fixture(params=["reverse", "forward"])
def gradient(request, x, loss):
    """Runs a program from `x` at POINT, and gives the gradient of `loss`."""

    def reverse(program):
        x.from_numpy(POINT)
        with ti.ad.Tape(loss):
            program()
        return x.grad.to_numpy()

    def forward(program):
        slopes = []
        for seed in np.eye(4):
            x.from_numpy(POINT)
            loss[None] = 0
            with ti.ad.FwdMode(loss, x, seed):
                program()
            slopes.append(loss.dual[None])
        return np.array(slopes)

    return reverse if request.param == "reverse" else forward


@ti.kernel
def add_up(source: ti.template(), total: ti.template()):
    for i in source:
        total[None] += source[i]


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


def root(value):
    return math.sqrt(value) + value


def store(field, value):
    field[None] = value


class Model:
    def __init__(self, x):
        self.x, self.history, self.step = x, [], 0.5

    def remember(self, value):
        self.logarithm = math.log(value)

    @property
    def length(self):
        return math.sqrt(self.x.to_numpy().sum())

    def update(self, frame):
        self.history.append(frame)

    def advance(self):
        self.history.append(float(self.x[0]))
        return self.step


def loses_in_place(x, y, loss):
    loss[None] = x[1]
    loss[None] = math.sqrt(loss[None])


def loses_through_a_name(x, y, loss):
    s = math.log(x[1])
    loss[None] = 2 * s


def loses_to_float(x, y, loss):
    loss[None] += float(x[1]) * 2


def loses_to_numpy(x, y, loss):
    loss[None] = np.mean([x[i] for i in range(4)])


def loses_a_part(x, y, loss):
    v = x[1] * 2
    loss[None] = math.sqrt(v) + v


def loses_in_a_function(x, y, loss):
    loss[None] = root(x[1])


def loses_in_the_caller(x, y, loss):
    store(loss, math.exp(x[1]))


def loses_in_a_loop(x, y, loss):
    s = 1.0
    for i in range(2):
        t = math.sqrt(s)
        s = t + x[i]
    loss[None] = s


def loses_in_a_list(x, y, loss):
    terms = []
    for i in range(2):
        terms.append(math.sin(x[i]))
    loss[None] = sum(terms)


def loses_in_a_list_of_another_name(x, y, loss):
    def add(target):
        alias = target
        alias.append(math.sqrt(x[0]))

    terms = []
    add(terms)
    loss[None] = sum(terms)


def loses_in_text(x, y, loss):
    loss[None] = float(f"{x[0]}")


def loses_in_a_function_from_a_table(x, y, loss):
    functions = {"root": math.sqrt}
    loss[None] = functions["root"](x[0])


def loses_in_a_function_that_is_made(x, y, loss):
    def make(exponent):
        return functools.partial(math.pow, 2) if exponent else ti.sqrt

    loss[None] = make(True)(x[0])


def loses_in_a_method_of_an_unknown_object(x, y, loss):
    class Spring:
        def __init__(spring, length):
            spring.strain = math.log(length)

        def energy(spring):
            return spring.strain**2

    loss[None] = sum(each.energy() for each in [Spring(x[0])])


def loses_in_map(x, y, loss):
    loss[None] = sum(map(math.sin, [x[0], x[1]]))


def loses_in_a_lambda(x, y, loss):
    loss[None] = functools.reduce(lambda a, b: a + math.sin(b), [x[0], x[1]])


def loses_in_a_library(x, y, loss):
    loss[None] = statistics.fmean(x[i] for i in range(4))


def loses_in_the_second_round(x, y, loss):
    for function in (ti.sqrt, math.sqrt):
        loss[None] += function(x[1])


def loses_in_an_attribute(x, y, loss):
    model = Model(x)
    model.remember(x[1])
    loss[None] = model.logarithm


def loses_in_a_property(x, y, loss):
    loss[None] = Model(x).length


def loses_in_a_closure(x, y, loss):
    total = 0

    def add():
        nonlocal total
        total += math.cos(x[1])

    add()
    loss[None] = total


def loses_in_a_vector(x, y, loss):
    v = ti.Vector.field(2, float, (), **BOTH)
    v[None] = [x[0], x[1]]
    a, b = v[None]
    loss[None] = math.hypot(a, b)


def loses_in_a_struct(x, y, loss):
    pairs = ti.Struct.field({"a": float, "b": float}, shape=(), **BOTH)
    pairs[None].a = x[0]
    a, b = pairs[None]
    loss[None] = math.hypot(a, b)


def loses_to_an_array_operand(x, y, loss):
    y.from_numpy(np.ones(4) * x[0])
    add_up(y, loss)


def loses_in_the_array_of_a_vector(x, y, loss):
    loss[None] = ti.Vector([x[0], x[1]]).to_numpy()[1]


def loses_in_an_array(x, y, loss):
    values = np.zeros(4)
    values[0] = x[1]
    y.from_numpy(values)
    add_up(y, loss)


def loses_in_the_list_that_it_loads(x, y, loss):
    y.from_numpy([x[1], 0, 0, 0])
    add_up(y, loss)


def loses_in_fill(x, y, loss):
    y.fill(math.exp(x[1]))
    add_up(y, loss)


def loses_a_scaled_array(x, y, loss):
    x.from_numpy(x.to_numpy() * 2)
    add_up(x, loss)


def loses_a_summed_array(x, y, loss):
    loss[None] = x.to_numpy().sum()


def loses_a_view(x, y, loss):
    loss[None] = np.asarray(x)[1]


def loses_a_reversed_array(x, y, loss):
    y.from_numpy(x.to_numpy()[::-1])
    add_up(y, loss)


def loses_an_array_that_a_function_changes(x, y, loss):
    saved = x.to_numpy()
    saved.sort(), np.random.default_rng(0).shuffle(saved)
    y.from_numpy(saved)
    add_up(y, loss)


def loses_zeros_that_are_scaled(x, y, loss):
    y[0] = x[0] - POINT[0]
    saved = y.to_numpy()
    saved *= 2
    y.from_numpy(saved)
    add_up(y, loss)


def loses_a_zero_that_is_assigned(x, y, loss):
    y[0] = x[0] - POINT[0]
    saved = y.to_numpy()
    saved[0] = 0
    y.from_numpy(saved)
    add_up(y, loss)


def loses_a_tensor(x, y, loss):
    pytest.importorskip("torch")
    y.from_torch(x.to_torch())
    add_up(y, loss)


def programs(prefix):
    found = [each for name, each in globals().items() if name.startswith(prefix)]
    return pytest.mark.parametrize("program", found)


@pytest.fixture(params=["columns", "lines"] if sys.version_info[:2] == (3, 11) else ["as_given"])
def positions(request, monkeypatch):
    """The instructions of Python 3.10 have no columns."""
    if request.param == "lines":
        monkeypatch.setattr(_lost_derivatives, "expressions_at", _instructions._by_counting)


@programs("loses_")
@pytest.mark.usefixtures("positions")
def test_a_lost_derivative_is_refused(gradient, x, loss, program):
    y = ti.field(float, 4, **BOTH)
    with pytest.raises(ti.TaichiRuntimeError, match=r"(?s)python_scope.py.*kernel.*ti.ad.no_grad"):
        gradient(lambda: program(x, y, loss))


def test_the_refusal_shows_the_store_and_the_cause(gradient, x, loss):
    with pytest.raises(ti.TaichiRuntimeError, match=r"(?s)= 2 \* s\n.*s = math.log.*\n +\^{14}\n"):
        gradient(lambda: loses_through_a_name(x, None, loss))


def test_a_lost_derivative_is_refused_without_source(gradient, x, loss):
    code = compile("s = math.log(x[1])\nloss[None] = s", "<typed>", "exec")
    with pytest.raises(ti.TaichiRuntimeError, match="line 2"):
        gradient(lambda: exec(code, {"math": math, "x": x, "loss": loss}))


# Each of these leaves 0.5 in `u`, as a constant.
def logs_beside_writes(x, u):
    history, frames, controls = [], [], np.full((3, 1), 0.5)
    for t in range(3):
        history.append(math.log(x[0]))
        frames.append(x.to_numpy())
        print("%f" % x[1], f"{x[2]:.2f}", np.mean(history))  # noqa: UP031
        u[0] = 0
        u.from_numpy(controls[t])
    for t, _ in enumerate(frames):
        u[0] = t * 0.25


def logs_and_reuses_the_name(x, u):
    value = float(x[0])
    print(value)
    value = 0.25
    u[0] = math.sqrt(value)


def logs_in_a_method(x, u):
    model = Model(x)
    model.update(x.to_numpy())
    u[0] = model.step
    u[0] = 0 + model.advance()


def logs_in_a_dict(x, u):
    record = {"step": 0.5, "first": float(x[0])}
    record["second"] = math.log(x[1])
    u[0] = record["step"]


def logs_one_of_two_results(x, u):
    def measure():
        return math.sqrt(x[0]), 0.5

    _, step = measure()
    u[0] = step


def logs_with_the_function_that_stores(x, u):
    def report(value, step):
        print(value)
        u[0] = step

    report(math.sqrt(x[0]), step=0.5)


def logs_and_branches(x, u):
    size = math.sqrt(x[0])
    u[0] = 0.5 if size > 0 else 0.25
    u[0] = max(-x[0], 0.5) * int(size + 1) * math.floor(x[2]) * [1, 1][round(size)]


def logs_and_takes_a_shape(x, u):
    frame = x.to_numpy()
    u.from_numpy(np.zeros_like(frame)[:1] + 2 / frame.shape[0] + 0 * np.argmax(frame))


def logs_a_drawing(x, u):
    gui = ti.GUI("drawing", 16, show_gui=False)
    gui.circles(x.to_numpy().reshape(2, 2) / 2)
    gui.line((x[0], x[1]), (0, 0))
    gui.show()
    u[0] = 0.5


def logs_under_no_grad(x, u):
    u[0] = ti.ad.no_grad(lambda value: math.sqrt(value / value) / 2)(x[0])
    frozen = ti.ad.no_grad(math.sqrt)
    u[0] = frozen(x[0] / x[0]) / 2


@programs("logs_")
@pytest.mark.usefixtures("positions")
def test_what_only_looks_at_values_is_allowed(gradient, x, loss, program):
    u, angles = ti.field(float, 1, **BOTH), [0.0]

    def whole():
        program(x, u)
        loss[None] = u[0] * x[3] * math.cos(angles[0])

    assert gradient(whole).tolist() == [0, 0, 0, 0.5]


def test_a_tape_allows_a_lost_derivative_that_the_loss_does_not_need(x, loss):
    x.from_numpy(POINT)
    shown = ti.field(float, 4, **BOTH)
    with ti.ad.Tape(loss):
        add_up(x, loss)
        shown.from_numpy(x.to_numpy() * 2)
        shown[0] = math.log(loss[None])
    assert x.grad.to_numpy().tolist() == [1] * 4


def test_forward_mode_allows_math_on_what_does_not_vary(x, loss):
    x.from_numpy(POINT)
    with ti.ad.FwdMode(loss, x, [1, 0, 0, 0]):
        loss[None] = x[0] * math.sqrt(x[1])
    assert loss.dual[None] == pytest.approx(math.sqrt(POINT[1]))
