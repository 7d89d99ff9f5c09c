"""When a kernel is traced again, and what its specialisations keep alive."""

import collections
import copy
import weakref

import numpy as np
import pytest

import taichi_lite as ti

Pair = collections.namedtuple("Pair", "a b")


def test_templates_are_told_apart_by_type_and_value():
    traces = []

    def note():
        traces.append(None)

    @ti.kernel
    def run(value: ti.template()):
        note()

    def values():
        numbers = [1, 1.0, True, 0.0, -0.0, 2**70, 2**71, np.int8(1), np.uint8(1), None]
        sequences = ["1", b"1", (1,), [1], ((1,), 2), ((1, 2),), (1, 2), Pair(1, 2), {"a": 1}]
        others = [ti.f32, ti.types.vector(2, ti.f32), ti.Vector([1, 2]), ti.Vector([1.0, 2.0])]
        return numbers + sequences + others

    for value in values() + values():
        run(value)
    assert len(traces) == len(values())


def test_a_changed_list_or_vector_is_seen():
    @ti.kernel
    def first(values: ti.template()) -> ti.i32:
        return values[0]

    for values in ([1, 2], ti.Vector([1, 2])):
        assert first(values) == 1
        values[0] = 5
        assert first(values) == 5


def test_a_list_that_holds_itself_is_refused():
    @ti.kernel
    def run(value: ti.template()):
        pass

    endless = []
    endless.append(endless)
    with pytest.raises(ti.TaichiCompilationError, match="nested"):
        run(endless)


def test_a_template_field_is_freed_and_its_successor_is_not_mistaken_for_it():
    @ti.kernel
    def length(x: ti.template()) -> ti.i32:
        x[0] = 1
        return x.shape[0]

    for extent in range(1, 6):
        x = ti.field(ti.i32, extent)
        assert (length(x), x[0]) == (extent, 1)
        field, memory = weakref.ref(x), weakref.ref(x._storage()[0].components[0].allocation)
        del x
        assert field() is None
        assert memory() is None


def test_a_kernel_keeps_the_fields_that_it_captured():
    holder = [ti.field(ti.i32, 100_000)]

    @ti.kernel
    def count() -> ti.i32:
        holder[0][99_999] += 1
        return holder[0][99_999]

    assert count() == 1
    holder.clear()
    assert count() == 2


@ti.data_oriented
class Counter:
    def __init__(self, step):
        self.step = step
        self.total = ti.field(ti.i32, ())

    @ti.kernel
    def advance(self, times: ti.i32 = 1):
        self.total[None] += self.step * times

    @property
    @ti.kernel
    def doubled(self) -> ti.i32:
        return 2 * self.total[None]

    @staticmethod
    @ti.kernel
    def negate(x: ti.i32) -> ti.i32:
        return -x

    @classmethod
    @ti.kernel
    def name_length(cls) -> ti.i32:
        return len(cls.__name__)


class Twice(Counter):
    def advance(self, times=1):
        super().advance(2 * times)


def test_kernels_bind_as_functions_do():
    one, ten = Counter(1), Twice(10)
    one.advance()
    Counter.advance(one, times=2)
    bound = ten.advance
    bound(3)
    assert (one.doubled, ten.doubled) == (6, 120)
    assert (one.negate(4), Counter.name_length(), ten.name_length()) == (-4, 7, 5)


def test_an_instance_is_not_kept_alive():
    counter = Counter(1)
    counter.advance()
    reference = weakref.ref(counter)
    del counter
    assert reference() is None


def test_a_kernel_looks_like_its_function():
    @ti.kernel
    def documented():
        """Does nothing."""

    assert (documented.__name__, documented.__doc__) == ("documented", "Does nothing.")
    assert copy.deepcopy(documented) is documented


def test_a_kernel_cannot_call_a_kernel():
    @ti.kernel
    def inner() -> ti.i32:
        return 1

    @ti.kernel
    def outer() -> ti.i32:
        return inner()

    assert inner() == 1
    with pytest.raises(ti.TaichiSyntaxError, match="inner.*@ti.func"):
        outer()
    assert inner() == 1
