"""`@ti.func` and its kin, variables, and Python's containers inside a kernel."""

import numpy as np
import pytest

import taichi_lite as ti

ivec2, ivec4 = ti.math.ivec2, ti.math.ivec4


def test_arguments_are_copies_unless_they_are_templates():
    x = ti.field(ti.i32, shape=2)

    @ti.func
    def bump(copy, reference: ti.template()):
        copy += 1
        reference += 1

    @ti.kernel
    def run() -> ivec4:
        a, b = ivec2(1, 2), ivec2(3, 4)
        bump(a, b.y)
        bump(x[0], x[1])
        return ivec4(a, b)

    assert run().to_list() == [1, 2, 3, 5]
    assert x.to_numpy().tolist() == [0, 1]


def test_defaults_keywords_stars_and_tuples():
    @ti.func
    def split(a, b=10, *, scale: ti.i32 = 1):
        return a * scale, b * scale

    @ti.kernel
    def run(n: ti.i32) -> ivec4:
        first, *rest = split(*[n, 2], scale=3.9)
        return [first, *rest, *split(b=n, a=5)]

    assert run(7).to_list() == [21, 6, 5, 7]


def test_annotations_cast_arguments_and_results():
    @ti.func
    def halve(x: int) -> ti.f32:
        return x // 2

    @ti.kernel
    def run() -> ti.f32:
        y = halve(7.9)
        y += 0.5
        return y

    assert run() == 3.5


def test_recursion_ends_on_a_static_condition():
    @ti.func
    def power(x, n: ti.template()):
        if ti.static(n == 0):
            return 1
        else:
            return x * power(x, n - 1)

    @ti.kernel
    def run(x: ti.i32, n: ti.template()) -> ti.i32:
        return power(x, n)

    assert run(-1, 101) == -1
    with pytest.raises(ti.TaichiCompilationError, match="nested more than 128 deep"):
        run(1, -1)


def test_early_returns_carry_tuples_and_structs():
    hit = ti.types.struct(depth=ti.f32, cell=ivec2)

    @ti.func
    def find(limit):
        for i, j in ti.ndrange(5, 5):
            if i * j > limit:
                return True, hit(0.5 * i, [i, j])
        return False, hit(-1)

    @ti.kernel
    def run(limit: ti.i32) -> ti.math.vec4:
        found, where = find(limit)
        return [found, where.depth, *where.cell]

    assert run(6).to_list() == [1, 1, 2, 4]
    assert run(16).to_list() == [0, -1, 0, 0]


def test_operands_are_evaluated_from_left_to_right():
    x = ti.field(ti.i32, shape=())

    @ti.func
    def advance(state: ti.template()):
        state += 1
        return state

    @ti.func
    def digits(a, b, counter: ti.template(), c):
        return 1000 * a + 100 * b + 10 * advance(counter) + c

    @ti.func
    def cell():
        return x[None]

    @ti.kernel
    def run() -> ti.types.vector(7, ti.i32):
        s = 0
        pair = ti.Vector([advance(s) for _ in range(2)])
        total = s * 10 + (s + advance(s))
        rising = s < advance(s)
        ti.atomic_add(cell(), 7)
        moved = ti.Vector([0])
        moved[0 * advance(total)] = total
        pair += moved.x * 100
        return [*pair, total, rising, digits(s, advance(s), s, c=advance(s)), cell(), (s := 0)]

    assert run().to_list() == [2501, 2502, 26, 1, 4576, 7, 0]


def test_addresses_follow_the_layout():
    v = ti.Vector.field(3, ti.f32, shape=(4, 5), offset=(-1, 0))

    @ti.kernel
    def distance(i: ti.i32, j: ti.i32) -> ti.u64:
        return ti.get_addr(v.get_scalar_field(2), [i, j]) - ti.get_addr(v.snode, [-1, 0])

    assert distance(1, 3) == ((2 * 5 + 3) * 3 + 2) * 4


def test_assignment_copies_and_static_aliases():
    @ti.kernel
    def run() -> ivec4:
        v = ivec2(1, 2)
        copy = v
        alias = ti.static(v)
        alias.x = 10
        v[0], v[1] = v[1], v[0]
        copy.xy = copy.yx
        return ivec4(v, copy)

    assert run().to_list() == [2, 10, 2, 1]


def test_lists_and_dicts_hold_variables():
    @ti.kernel
    def run(n: ti.i32) -> ivec4:
        squares = [k * n for k in range(5) if k % 2 == 0]
        named = {key: value for key, value in zip("abc", squares, strict=True)}
        for _ in range(3):
            named["b"] += 1
        squares[0] = sum(squares)
        return [*squares, named["b"]]

    assert run(5).to_list() == [30, 10, 20, 13]


def test_python_values_freeze_and_plain_functions_run_at_compile_time():
    table = np.array([3, 4])
    calls = []

    def scaled(value):
        calls.append(1)
        return value * table[1]

    @ti.kernel
    def run(n: ti.i32) -> ti.i32:
        return scaled(n) + table[0]

    assert run(2) == 11
    table[:] = 0
    assert run(3) == 15
    assert len(calls) == 1


def test_methods_reach_their_base_class_and_static_ones_copy():
    @ti.data_oriented
    class Base:
        @ti.func
        def scale(self, x):
            return 2 * x

        @staticmethod
        @ti.func
        def consume(x):
            x = 0

    class Derived(Base):
        @ti.func
        def scale(self, x):
            self.consume(x)
            return super().scale(x) + 1

        @ti.kernel
        def run(self, n: ti.i32) -> ti.i32:
            return self.scale(n)

    assert Derived().run(5) == 11


def test_pyfunc_serves_both_scopes():
    @ti.pyfunc
    def stretch(v):
        return v * ti.sqrt(v.norm_sqr())

    @ti.kernel
    def run(v: ti.math.vec2) -> ti.math.vec2:
        return stretch(v)

    v = ti.Vector([3.0, 4.0])
    assert run(v).to_list() == stretch(v).to_list() == [15, 20]


def test_real_func_takes_references():
    @ti.real_func
    def accumulate(total: ti.ref(ti.i32), n: ti.i32):
        for k in range(n):
            total = total * 2 + k

    @ti.kernel
    def run() -> ti.i32:
        total = 0
        accumulate(total, 4)
        return total

    assert run() == 11


def test_arrays_pass_by_reference_and_may_clamp():
    @ti.func
    def smooth(a: ti.types.ndarray(ndim=1), i):
        return a[i - 1] + a[i + 1] + a[ti.i64(2**40)]

    @ti.kernel
    def run(a: ti.types.ndarray(boundary="clamp"), out: ti.types.ndarray()):
        for i in a:
            out[i] = smooth(a, i)

    out = np.zeros(3, np.int32)
    run(np.array([1, 10, 100], np.int32), out)
    assert out.tolist() == [111, 201, 210]

    @ti.kernel
    def entry(a: ti.types.ndarray(ivec2, boundary="clamp"), k: ti.i32) -> ti.i32:
        return a[0][k]

    assert [entry(np.array([[1, 2], [3, 4]], np.int32), k) for k in (-5, 2)] == [1, 2]


def test_a_component_view_shares_memory_with_its_field():
    m = ti.Matrix.field(2, 2, ti.i32, shape=3)
    corner = m.get_scalar_field(1, 0)

    @ti.kernel
    def run():
        m.fill(1)
        for i in corner:
            corner[i] += i
            m[i][0, 1] = 10 * m[i][1, 0]

    run()
    assert m.to_numpy().tolist() == [[[1, 10 * k], [k, 1]] for k in (1, 2, 3)]
