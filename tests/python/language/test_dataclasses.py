"""A dataclass has operators, properties, base classes and private names, as a Python class does."""

import copy
import pickle

import numpy as np
import pytest

import taichi_lite as ti

from ..support.python_kernels import agrees_with_python


@ti.dataclass
class Complex:  # noqa: PLW1641
    re: float
    im: float

    @ti.func
    def __add__(self, other):
        return Complex(self.re + other.re, self.im + other.im)

    @ti.func
    def __mul__(self, other):
        if ti.static(isinstance(other, Complex)):
            re = self.re * other.re - self.im * other.im
            return Complex(re, self.re * other.im + self.im * other.re)
        return Complex(self.re * other, self.im * other)

    __rmul__ = __mul__

    def __neg__(self):
        return type(self)(-self.re, -self.im)

    @ti.func
    def __abs__(self):
        return ti.sqrt(self.re**2 + self.im**2)

    @ti.func
    def __eq__(self, other):
        return self.re == other.re and self.im == other.im

    @ti.func
    def __gt__(self, bound):
        return abs(self) > bound

    @ti.func
    def __rmatmul__(self, matrix):
        return matrix @ ti.Vector([self.re, self.im])

    @ti.func
    def __call__(self, t, power=1):
        return self.re + self.im * t**power

    @ti.func
    def __getitem__(self, k):
        return self.im if k else self.re

    @ti.func
    def __setitem__(self, k, value):
        if k:
            self.im = value
        else:
            self.re = value

    @property
    def total(self):
        return self.re + self.im

    @total.setter
    def total(self, value):
        self.re = value - self.im

    @staticmethod
    @ti.pyfunc
    def unit():
        return Complex(0, 1)

    @classmethod
    @ti.pyfunc
    def real(cls, re):
        return cls(re, 0)


def arithmetic(x: float) -> ti.types.vector(13, float):
    z = Complex(x, 4)
    w = -(x * z + z * z * Complex.unit() + np.float32(2) * z.real(x) + 2 * z)
    w += z
    w *= 2
    u = Complex(1, 1)
    u[int(x) % 2] = 5
    u[0] += 1
    u.total *= 3
    swapped = ti.Matrix([[0, 1], [1, 0]]) @ z
    tests = [z == Complex(3, 4), z != Complex(3, 4), z > 6, x < z]
    return ti.Vector(
        [w.re, w.im, abs(z), z(2, power=3), z[1], z.total, u.re, u.im, swapped.x, *tests]
    )


@pytest.mark.parametrize("run", [arithmetic, ti.kernel(arithmetic)], ids=["python", "kernel"])
def test_operators_and_properties(run):
    z = 3 + 4j
    w = 2 * (z - (3 * z + z * z * 1j + 6 + 2 * z))
    assert run(3.0).to_list() == [w.real, w.imag, 5, 35, 4, 7, 16, 5, 4, 1, 0, 0, 1]


def test_truth_conversions_and_membership():
    @ti.dataclass
    class Interval:
        low: int
        high: int

        @ti.func
        def __bool__(self):
            return self.low < self.high

        @ti.func
        def __float__(self):
            return (self.low + self.high) / 2

        @ti.func
        def __contains__(self, x):
            return self.low <= x < self.high

    @agrees_with_python
    def run(x: int, y: int) -> float:
        span = Interval(x, y)
        total = float(span) + 10 * (not span) + (20 if span else 0) + 40 * (1 in span)
        if span:
            total += 100
        while span:
            span.low += 1
            total += 1000
        return total


def test_elements_of_a_field_have_the_operators_and_so_do_copies():
    zs = Complex.field(shape=2)
    zs[0] = Complex(1, 2)
    zs[1] = zs[0] * zs[0]
    zs[1] += zs[0]
    zs[0].total = 10

    @ti.kernel
    def product(z: Complex) -> Complex:
        return z * zs[1]

    assert zs[0].to_dict() == {"re": 8, "im": 2}
    for z in product(Complex(0, 1)), copy.deepcopy(zs[1]) * Complex.unit():
        assert pickle.loads(pickle.dumps(z)) == Complex(-6, -2)


@pytest.mark.parametrize("decorator", [ti.func, lambda function: function], ids=["func", "plain"])
def test_updates_of_a_shared_struct_are_not_lost(schedule, decorator):
    @ti.dataclass
    class Tally:
        count: int

        @decorator
        def __iadd__(self, amount):
            self.count += amount
            return self

        @decorator
        def __sub__(self, amount):
            return Tally(self.count - amount)

    tallies = Tally.field(shape=2)

    @ti.kernel
    def run():
        for i in range(10_000):
            tallies[0] += i
        for i in range(10_000):
            tallies[1] -= i

    run()
    assert tallies.count.to_numpy().tolist() == [49_995_000, -49_995_000]


def test_operators_are_differentiated():
    zs = Complex.field(shape=(), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    zs[None] = Complex(3, 4)

    @ti.kernel
    def run():
        loss[None] = (zs[None] * zs[None])[0]

    with ti.ad.Tape(loss):
        run()
    assert zs.grad[None].to_dict() == {"re": 6, "im": -8}


def test_a_template_counts_by_value_whatever_its_operators():
    @ti.kernel
    def read(point: ti.template()) -> float:
        return point.mass

    point = Body(1)
    assert read(point) == 1
    point.mass = 2
    assert read(point) == 2


def test_structs_with_no_equality_compare_their_members():
    @ti.kernel
    def run(m: float) -> ti.math.ivec3:
        return [Body(m) == Body(2), Body(m) != Body(2), Body(m) in (Body(1), Ion(3))]

    assert [run(m).to_list() for m in (1, 2, 3)] == [[0, 1, 1], [1, 0, 0], [0, 1, 0]]


@ti.dataclass
class Body:
    mass: float

    @ti.pyfunc
    def weight(self):
        return 10 * self.mass

    @ti.pyfunc
    def report(self):
        return self.weight() + self.__secret()

    @ti.pyfunc
    def __secret(self):
        return 0.5

    @classmethod
    @ti.pyfunc
    def of(cls, mass):
        return cls(mass)


@ti.dataclass
class Ion(Body):
    charge: float

    @ti.pyfunc
    def weight(self):
        return super().weight() + self.charge

    @ti.pyfunc
    def __secret(self):
        return 100

    @classmethod
    @ti.pyfunc
    def of(cls, mass):
        return super().of(2 * mass)


@ti.dataclass
class Spinning(Body):
    spin: int

    @ti.pyfunc
    def weight(self):
        return super().weight() * self.spin


@ti.dataclass
class Electron(Spinning, Ion):
    pass


def reports(m: float) -> ti.types.vector(5, float):
    ion = Ion.of(m)
    ion.charge = 3
    kinds = isinstance(ion, Body) + 2 * isinstance(Body(m), Ion)
    return ti.Vector(
        [Body(m).report(), ion.report(), Body.weight(ion), Electron(m, 1, 2).weight(), kinds]
    )


@pytest.mark.parametrize("run", [reports, ti.kernel(reports)], ids=["python", "kernel"])
def test_inheritance_follows_python_s_order(run):
    assert run(2.0).to_list() == [20.5, 43.5, 40, 42, 1]
    assert list(Electron.members) == ["mass", "charge", "spin"]
    assert issubclass(Electron, Body)
    assert not issubclass(Body, Ion)


def test_methods_cannot_be_picked_at_run_time():
    @ti.dataclass
    class Light(Body):
        @ti.func
        def weight(self):
            return 0

    @ti.kernel
    def choose(n: int) -> float:
        return (Body(1) if n else Light(1)).weight()

    @ti.kernel
    def replace(n: int) -> float:
        body = Body(1)
        body = Light(1)
        return body.weight()

    for kernel in choose, replace:
        with pytest.raises(ti.TaichiTypeError, match="picked at compile time"):
            kernel(0)


def test_a_subclass_needs_the_decorator():
    class Undecorated(Body):
        extra: int

    with pytest.raises(TypeError, match="needs that decorator too"):
        Undecorated(1, 2)


def test_a_missing_operator_is_named():
    @ti.kernel
    def run(x: float):
        y = x * Body(x)

    with pytest.raises(ti.TaichiTypeError, match=r"unsupported operand.*\*.*'Body'"):
        run(1)


@pytest.mark.parametrize("name", ["_type", "_members", "_grids", "_struct_type"])
def test_a_member_may_have_any_private_name(name):
    lamp_type = ti.types.struct(**{name: int, "power": float})
    lamps = lamp_type.field(shape=2)

    @ti.kernel
    def run(given: lamp_type) -> lamp_type:
        lamp = given
        lamp.power = 1.5 * getattr(lamp, name)
        lamps[1] = lamp
        return lamps[1]

    result = run(lamp_type(2, 1))
    assert copy.copy(result).to_dict() == lamps[1].to_dict() == {name: 2, "power": 3}
    assert lamps.to_numpy()[name].tolist() == [0, 2]


__scale = 10


def test_private_names_are_mangled():
    @ti.dataclass
    class Cell:
        __value: int

        @ti.func
        def doubled(self):
            return 2 * self.__value

    @ti.data_oriented
    class Base:
        def __init__(self):
            self.__mass = 3
            setattr(self, "__as_in_taichi", 1000)

        @ti.func
        def __own(self):
            return self.__mass

        @ti.kernel
        def base(self, __extra: int) -> int:
            __local = lambda __v: __v + self.__own()
            return __local(__extra) * __scale + self.__as_in_taichi

    class Derived(Base):
        def __init__(self):
            super().__init__()
            self.__mass = 4

        @ti.kernel
        def derived(self) -> int:
            return Cell(self.__mass).doubled()

    assert (Derived().base(2), Derived().derived()) == (1050, 8)
