import copy
import importlib
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

SAVED = Path(__file__).parent / "saved_pickles"


@pytest.fixture
def samples(monkeypatch):
    monkeypatch.syspath_prepend(SAVED)
    return importlib.import_module("pickle_samples").samples


def contents(value):
    """All that a value holds, in a form that == can compare."""
    if isinstance(value, ti.Matrix):
        entries = value.to_numpy()
        return type(value), entries.dtype, entries.shape, repr(entries.tolist())
    if isinstance(value, ti.Struct):
        return ti.Struct, contents(value.entries), value.methods
    if isinstance(value, dict):
        return [(name, contents(member)) for name, member in value.items()]
    if isinstance(value, list):
        return [contents(entry) for entry in value]
    if isinstance(value, type(ti.types.struct())):
        return repr(value), contents(value.members), value.methods
    return type(value), repr(value)


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, stored):
        super().__init__(io.BytesIO(stored))
        self.addresses = set()

    def find_class(self, module, name):
        self.addresses.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_the_pickles_of_the_first_release_open_whole(protocol, samples, init):
    loaded = pickle.loads((SAVED / f"protocol_{protocol}.pickle").read_bytes())
    assert contents(loaded) == contents(samples(with_methods=protocol >= 4))
    assert loaded["float_types"][2] is ti.f32
    assert loaded["choices"][1] is ti.cuda

    init(default_fp=ti.f64, default_ip=ti.i64)
    assert [kind.dtype for kind in loaded["matrix_types"]] == [ti.f64, ti.u64, ti.f64, None]


def test_a_stored_dataclass_still_has_its_methods(samples):
    loaded = pickle.loads((SAVED / "protocol_5.pickle").read_bytes())
    assert loaded["particle"].moment().to_list() == pytest.approx([0.15, -0.2])
    particles = loaded["dataclass"].field(shape=1)
    particles[0] = loaded["nested"].first

    @ti.kernel
    def moment() -> ti.math.vec2:
        return particles[0].moment()

    assert moment().to_list() == pytest.approx([0.15, -0.2])


def test_a_stored_pickle_opens_before_the_package_is_imported():
    program = "import pickle; print(pickle.load(open('protocol_5.pickle', 'rb'))['column'].m)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=SAVED) == b"1\n"
    alone = b"ctaichi_lite._dtypes\nf32\n."
    program = f"import pickle; print(pickle.loads({alone!r}))"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"f32\n"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_new_pickles_name_only_public_addresses(protocol, samples):
    unpickler = RecordingUnpickler(pickle.dumps(samples(), protocol))
    assert contents(unpickler.load()) == contents(samples())
    ours = {each for each in unpickler.addresses if each.startswith("taichi_lite")}
    assert {"taichi_lite.Vector", "taichi_lite.f32", "taichi_lite.types.struct"} <= ours
    assert [each for each in ours if "._" in each] == []


def test_a_pickled_type_still_follows_the_default_types(init):
    stored = pickle.dumps([ti.math.vec2, ti.math.uvec2, ti.types.struct(a=int)])
    init(default_fp=ti.f64, default_ip=ti.i64)
    real, unsigned, record = pickle.loads(stored)
    assert (real.dtype, unsigned.dtype, record.members["a"]) == (ti.f64, ti.u64, ti.i64)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_unusual_vectors_and_elements_are_duplicated_as_values(duplicate):
    for vector in (ti.Vector([2**70, 1]), ti.Vector([], ti.i32), ti.math.vec2(np.nan, 1e-45)):
        assert contents(duplicate(vector)) == contents(vector)
    x, records = ti.Vector.field(2, ti.f32, 1), ti.Struct.field({"a": ti.i32}, shape=1)
    x[0], records[0].a = (1, 2), 3
    element, record = duplicate(x[0]), duplicate(records[0])
    x[0], records[0].a = (0, 0), 0
    assert (type(element), element.to_list(), record.a) == (ti.Vector, [1, 2], 3)
