"""A dataclass whose base is a plain class, which Taichi accepts too."""

import abc
import pickle
from typing import ClassVar

import taichi_lite as ti


class Solid(abc.ABC):
    radius: float
    height: float
    label: str = "solid"
    sides: int = 3
    count: ClassVar[int]
    kinds: ClassVar[list[str]] = []

    def __init_subclass__(cls, kind):
        Solid.kinds.append(kind)

    @ti.func
    def size(self):
        return 10 * self.radius + self.height

    @abc.abstractmethod
    def draw(self): ...


@ti.dataclass
class Cone(Solid, kind="cone"):
    height: float
    radius: float


@ti.dataclass
class Funnel(Cone, kind="funnel"):
    spout: float
    height: ti.f64


def test_a_plain_base_does_not_reorder_the_members():
    @ti.kernel
    def run() -> float:
        return Cone(1, 2).size()

    assert run() == 21
    assert list(Cone.members) == ["height", "radius"]
    assert pickle.loads(pickle.dumps(Cone(1, 2))).sides == 3


def test_a_member_of_a_dataclass_keeps_its_place_when_it_is_declared_again():
    assert list(Funnel.members) == ["height", "radius", "spout"]
    assert Funnel.members["height"] == ti.f64


def test_the_base_hears_of_each_class_once():
    assert Solid.kinds == ["cone", "funnel"]


def test_a_plain_base_gives_the_members_that_only_it_declares():
    class Hinted:
        scene: "OnlyForTypeCheckers"  # noqa: F821

    class Massive:
        mass: float

    @ti.dataclass
    class Ion(Hinted, Massive):
        charge: float

    assert list(Ion.members) == ["mass", "charge"]
