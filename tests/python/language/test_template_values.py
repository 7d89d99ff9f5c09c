"""A template argument that compares by value is never stale."""

import argparse
import array
import collections
import dataclasses
import types

import numpy as np
import pytest

import taichi_lite as ti

Holder = collections.namedtuple("Holder", "inner")


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Row(list):
    pass


class Labelled(Holder):
    pass


@dataclasses.dataclass
class Settings:
    k: object


@dataclasses.dataclass(slots=True)
class SlottedSettings:
    k: int


class Plain:
    def __init__(self, k):
        self.k = k


@ti.data_oriented
@dataclasses.dataclass
class Solver:
    k: int


@ti.kernel
def evaluate(read: ti.template(), value: ti.template()) -> float:
    return read(value)


def first(values):
    return values[0]


def only(values):
    return next(iter(values))


def attribute(value):
    return value.k


MUTABLE = {
    "OrderedDict": lambda: collections.OrderedDict({0: 1}),
    "Counter": lambda: collections.Counter({0: 1}),
    "defaultdict": lambda: collections.defaultdict(int, {0: 1}),
    "UserDict": lambda: collections.UserDict({0: 1}),
    "ChainMap": lambda: collections.ChainMap({0: 1}),
    "dict_subclass": lambda: Attributes({0: 1}),
    "list_subclass": lambda: Row([1]),
    "UserList": lambda: collections.UserList([1]),
    "deque": lambda: collections.deque([1]),
    "bytearray": lambda: bytearray([1]),
    "memoryview": lambda: memoryview(bytearray([1])),
    "array": lambda: array.array("i", [1]),
    "ndarray": lambda: np.array([1]),
    "object_ndarray": lambda: np.array([1], object),
}


@pytest.mark.parametrize("kind", MUTABLE)
def test_a_changed_item_is_seen_at_any_depth(kind):
    inner = MUTABLE[kind]()
    outer = {"a": [Labelled(Settings(inner))]}

    def read(outer):
        return outer["a"][0].inner.k[0]

    for number in (1, 2):
        inner[0] = number
        assert evaluate(read, outer) == number
        if "ndarray" not in kind:
            assert evaluate(first, inner) == number


def test_a_changed_set_or_view_is_seen():
    members, table = {1}, {0: 1}
    views = [(only, members), (only, table.values()), (first, types.MappingProxyType(table))]
    assert [evaluate(*view) for view in views] == [1] * 3
    members ^= {1, 2}
    table[0] = 2
    assert [evaluate(*view) for view in views] == [2] * 3


@pytest.mark.parametrize(
    "kind", [types.SimpleNamespace, argparse.Namespace, Settings, SlottedSettings, ti.Struct]
)
def test_a_changed_attribute_of_a_record_is_seen(kind):
    value = kind(k=1)
    assert evaluate(attribute, value) == 1
    value.k = 2
    assert evaluate(attribute, value) == 2


def test_the_state_of_a_container_beside_its_items_counts():
    row = Row()
    for number in (1, 2):
        row.k = number
        assert evaluate(attribute, row) == number
    assert evaluate(first, collections.defaultdict(lambda: 3)) == 3
    assert evaluate(first, collections.defaultdict(lambda: 4)) == 4


@pytest.mark.parametrize("kind", [Plain, Solver])
def test_the_attributes_of_other_objects_are_read_once(kind):
    value = kind(1)
    assert evaluate(attribute, value) == 1
    value.k = 2
    assert (evaluate(attribute, value), evaluate(attribute, kind(3))) == (1, 3)


def test_equal_values_share_a_specialisation_and_no_others_do():
    traces = []

    @ti.kernel
    def run(value: ti.template()):
        ti.static(traces.append(None))

    def values():
        numbers = [1, 1.0, True, 0.0, -0.0, 10**5000, 1j, np.timedelta64(1, "s")]
        numbers += [np.timedelta64(1, "h"), range(1), range(2), slice(1), np.zeros(2), np.zeros(3)]
        kinds = [Settings, Holder, lambda each: collections.OrderedDict(k=each)]
        others = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, (dict,), {}, set(), frozenset(), Row()]
        return [kind(number) for kind in kinds for number in numbers] + others

    for value in values() + values():
        run(value)
    assert len(traces) == len(values())


def test_a_record_may_refer_to_its_owner():
    parent = types.SimpleNamespace(k=1)
    parent.child = types.SimpleNamespace(parent=parent)
    assert evaluate(attribute, parent) == 1
    parent.k = 2
    assert evaluate(attribute, parent) == 2


def test_a_tape_differentiates_each_call_with_the_value_that_it_had():
    x, loss = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))

    @ti.kernel
    def add(settings: ti.template()):
        loss[None] += settings[0].k * x[None]

    settings = [Settings(2)]
    with ti.ad.Tape(loss):
        add(settings)
        settings[0].k = 30
        add(settings)
        settings[0].k = 400
    assert x.grad[None] == 32
