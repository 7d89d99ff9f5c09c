"""What passes into and out of a recursive function."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()


@pytest.mark.parametrize(
    "dtype", [ti.i8, ti.u16, ti.i32, ti.i64, ti.u64, ti.f16, ti.f32, ti.f64], ids=str
)
def test_a_value_of_any_type_keeps_its_bits_across_a_call(dtype):
    @ti.real_func
    def reverse(x: Array, i: int):
        if i < x.shape[0]:
            held, is_odd = x[i], i % 2 == 1
            reverse(x, i + 1)
            if is_odd == (i % 2 == 1):
                x[x.shape[0] - 1 - i] = held

    @ti.kernel
    def run(x: Array):
        reverse(x, 0)

    kind = ti.ndarray(dtype, 1).to_numpy().dtype
    x = np.random.default_rng(0).integers(0, 256, 9 * kind.itemsize, np.uint8).view(kind)
    expected = x[::-1].tobytes()
    run(x)
    assert x.tobytes() == expected


def test_vectors_matrices_structs_and_tuples_pass_in_and_out():
    @ti.dataclass
    class Span:
        low: ti.f32
        ends: ti.math.ivec2

    @ti.real_func
    def power(m: ti.math.mat2, n: int) -> ti.math.mat2:
        if n == 0:
            return ti.Matrix([[1, 0], [0, 1]])
        half = power(m, n // 2)
        return half @ half @ m if n % 2 else half @ half

    @ti.real_func
    def widen(span: Span, shift: ti.math.vec2, n: int) -> tuple[Span, ti.math.vec2, ti.i64]:
        if n == 0:
            return span, shift, 0
        span.ends += ti.Vector([-1, 1])
        shift += 0.5
        wider, moved, count = widen(span, shift, n=n - 1)
        wider.low += span.ends[1]
        return wider, moved, count + (ti.i64(1) << 40)

    @ti.kernel
    def run() -> tuple[ti.math.mat2, Span, ti.math.vec2, ti.i64]:
        span, shift, count = widen(Span(0.25), ti.Vector([0, 1]), 3)
        return power(ti.Matrix([[1, 1], [1, 0]]), 11), span, shift, count

    matrix, span, shift, count = run()
    assert matrix.to_list() == [[144, 89], [89, 55]]
    assert span.to_dict() == {"low": 6.25, "ends": [-3, 3]}
    assert (shift.to_list(), count) == ([1.5, 2.5], 3 << 40)


def test_a_method_sorts_the_field_that_it_is_given():
    @ti.data_oriented
    class Sorter:
        def __init__(self, sign):
            self.sign = sign

        @ti.real_func
        def sort(self, keys: ti.template(), low: int, high: int):
            if low >= high:
                return
            split = low
            for j in range(low, high + 1):
                if self.sign * keys[j] <= self.sign * keys[high]:
                    keys[split], keys[j] = keys[j], keys[split]
                    split += 1
            self.sort(keys, low, split - 2)
            self.sort(keys, split, high)

        @ti.kernel
        def run(self, first: ti.template(), second: ti.template()):
            self.sort(first, -10, 89)
            self.sort(second, 0, 99)

    values = np.random.default_rng(1).permutation(100)
    first, second = ti.field(ti.i32, 100, offset=-10), ti.field(ti.f32, 100)
    for sign in (1, -1):
        first.from_numpy(values.astype(np.int32))
        second.from_numpy(values.astype(np.float32))
        Sorter(sign).run(first, second)
        assert_array_equal(first.to_numpy(), np.arange(100)[::sign])
        assert_array_equal(second.to_numpy(), np.arange(100)[::sign])


def test_templates_may_change_places_or_count_down():
    @ti.real_func
    def hanoi(n: int, start: ti.template(), end: ti.template(), spare: ti.template()):
        if n > 0:
            hanoi(n - 1, start, spare, end)
            start[None] -= 1 << (n - 1)
            end[None] += 1 << (n - 1)
            hanoi(n - 1, spare, end, start)

    @ti.real_func
    def factorial(n: ti.template()):
        if ti.static(n == 0):
            return 1
        return n * factorial(n - 1)

    pegs = [ti.field(ti.i32, ()) for _ in range(3)]
    pegs[0][None] = 31

    @ti.kernel
    def run() -> int:
        hanoi(5, *pegs)
        return factorial(6)

    assert run() == 720
    assert [peg[None] for peg in pegs] == [0, 31, 0]


def test_a_method_of_a_struct_walks_a_field_of_them():
    @ti.dataclass
    class Node:
        size: int
        children: ti.math.ivec2

        @ti.real_func
        def measure(self) -> int:
            self.size = 1
            for k in range(2):
                if self.children[k] > 0:
                    self.size += nodes[self.children[k]].measure()
            return self.size

    nodes = Node.field(shape=5)
    nodes.children.from_numpy(np.array([[1, 2], [0, 0], [3, 4], [0, 0], [0, 0]], np.int32))

    @ti.kernel
    def run() -> int:
        return nodes[0].measure()

    assert run() == 5
    assert_array_equal(nodes.size.to_numpy(), [5, 1, 3, 1, 1])


def test_references_reach_variables_of_the_kernel_and_of_callers_and_elements(schedule):
    @ti.real_func
    def count_leaves(depth: int, total: ti.ref(int), same: ti.ref(int)):
        if depth == 0:
            total += 2
            same -= 1
        else:
            own = 0
            count_leaves(depth - 1, own, own)
            count_leaves(depth - 1, total, same)
            total += own

    @ti.kernel
    def run(out: Array) -> int:
        shared = 0
        for i in out:
            count_leaves(i, out[i], out[i])
            count_leaves(i, shared, shared)
        return shared

    out = np.zeros(6, np.int32)
    assert run(out) == 63
    assert_array_equal(out, 2 ** np.arange(6))


def test_backtracking_shares_one_array_and_copies_another(schedule):
    @ti.real_func
    def queens(size: int, row: int, columns: ti.template()) -> int:
        if row == size:
            return 1
        taken = ti.Vector([0] * 20)
        for earlier in range(row):
            for side in ti.static(range(-1, 2)):
                taken[columns[earlier] + side * (row - earlier) + 6] = 1
        count = 0
        for column in range(size):
            if taken[column + 6]:
                continue
            columns[row] = column
            count += queens(size, row + 1, columns)
        return count

    @ti.kernel
    def run(out: Array):
        for size in out:
            columns = ti.Vector([0] * 32)
            out[size] = queens(size, 0, columns)

    out = np.zeros(7, np.int32)
    run(out)
    assert_array_equal(out, [1, 1, 0, 0, 2, 10, 4])
