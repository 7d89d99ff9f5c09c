"""The format of pickles is a promise to every later release."""

import importlib
import inspect
import io
import pickle
import re
from pathlib import Path

import pytest

import taichi_lite as ti
from taichi_lite._base import pickling

SAVED = Path(__file__).parent / "saved_state"
MANUAL = Path(__file__).resolve().parents[3] / "docs/saving.md"


@pytest.fixture
def samples(monkeypatch):
    monkeypatch.syspath_prepend(SAVED)
    return importlib.import_module("state_samples")


def public_names(module):
    return getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, stored):
        super().__init__(io.BytesIO(stored))
        self.addresses, self.kinds = set(), set()

    def _rebuild(self, version, kind, *parts):
        self.kinds.add(kind)
        return ti.rebuild_pickled(version, kind, *parts)

    def find_class(self, module, name):
        self.addresses.add(f"{module}.{name}")
        found = super().find_class(module, name)
        return self._rebuild if found is ti.rebuild_pickled else found

    def private_addresses(self):
        return sorted(each for each in self.addresses if re.match(r"taichi_lite.*\._", each))


def test_the_stored_samples_open_and_have_every_kind(samples):
    unpickler = RecordingUnpickler((SAVED / "version_1.pickle").read_bytes())
    unpickler.load().check()
    of_types = RecordingUnpickler((SAVED / "version_1_types.pickle").read_bytes())
    assert of_types.load() == samples.element_types()
    documented = set(re.findall(r'`"([a-z ]+)"`', MANUAL.read_text()))
    assert unpickler.kinds | of_types.kinds == documented == set(pickling._rebuilders)


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_pickles_name_only_public_addresses(protocol, samples):
    unpickler = RecordingUnpickler(
        pickle.dumps((samples.World(), samples.element_types()), protocol)
    )
    world, element_types = unpickler.load()
    world.check()
    assert element_types == samples.element_types()
    assert unpickler.private_addresses() == []
    assert [each for each in unpickler.addresses if each.startswith("numpy")] == []


def test_the_functions_and_classes_that_an_object_may_hold_go_by_public_names():
    modules = [ti, *filter(inspect.ismodule, (getattr(ti, n) for n in dir(ti) if n[0] != "_"))]
    values = [getattr(module, name) for module in modules for name in public_names(module)]
    held = [value for value in values if callable(value) and hasattr(value, "__qualname__")]
    assert {ti.tanh, ti.scatter, ti.math.clamp, ti.ad.Tape, ti.types.vector} <= set(held)
    unpickler = RecordingUnpickler(pickle.dumps((held, ti.ndrange(2, (3, 4)))))
    loaded, indices = unpickler.load()
    assert (loaded, list(indices)) == (held, [(0, 3), (1, 3)])
    assert unpickler.private_addresses() == []


def test_an_element_type_of_the_first_release_opens():
    stored = b"ctaichi_lite._ndarray\n_TensorType\n(ctaichi_lite._dtypes\nf32\n(I3\ntt\x81."
    assert pickle.loads(stored) == ti.Vector.ndarray(3, ti.f32, 1).element_type


def test_an_unknown_kind_is_refused():
    with pytest.raises(pickle.UnpicklingError, match=r"later release.*'mesh' in version 1"):
        ti.rebuild_pickled(1, "mesh")


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "FORMAT_VERSION", 99)
        stored = pickle.dumps(ti.ndarray(ti.f32, 1))
    with pytest.raises(pickle.UnpicklingError, match=r"later release.*version 99"):
        pickle.loads(stored)
