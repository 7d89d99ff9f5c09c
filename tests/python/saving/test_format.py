"""The format of pickles is a promise to every later release."""

import importlib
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


def test_the_stored_sample_opens_and_has_every_kind(samples):
    unpickler = RecordingUnpickler((SAVED / "version_1.pickle").read_bytes())
    unpickler.load().check()
    documented = set(re.findall(r'`"([a-z ]+)"`', MANUAL.read_text()))
    assert unpickler.kinds == documented == set(pickling._rebuilders)


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_pickles_name_only_public_addresses(protocol, samples):
    unpickler = RecordingUnpickler(pickle.dumps(samples.World(), protocol))
    unpickler.load().check()
    ours = {each for each in unpickler.addresses if each.startswith("taichi_lite")}
    assert [each for each in ours if "._" in each] == ["taichi_lite.types.quant._quant_type"]
    assert [each for each in unpickler.addresses if each.startswith("numpy")] == []


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "FORMAT_VERSION", 99)
        stored = pickle.dumps(ti.ndarray(ti.f32, 1))
    with pytest.raises(pickle.UnpicklingError, match=r"later release.*version 99"):
        pickle.loads(stored)
