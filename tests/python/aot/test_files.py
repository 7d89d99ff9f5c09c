"""A module's directory: damage to it, saves that fail, and modules from earlier releases."""

import ctypes
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

ARCH = os.environ.get("TI_ARCH", "cpu")
VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("saved_modules/*/cpu"))


def module_returning(number, arch=None):
    @ti.kernel
    def answer() -> ti.i32:
        return number

    module = ti.aot.Module(arch)
    module.add_kernel(answer)
    return module


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def xxh64(data):
    """From the reference implementation."""
    function = ctypes.CDLL("libxxhash.so.0").XXH64
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    function.restype = ctypes.c_uint64
    return f"{function(data, len(data), 0):016x}"


def documented_checksum(module):
    """As docs/aot.md defines it."""
    text = json.dumps(module, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return xxh64(text.encode())


def edit_manifest(directory, edit, seal=False):
    path = directory / "manifest.json"
    manifest = json.loads(path.read_bytes())
    edit(manifest)
    if seal:
        manifest["checksum"] = documented_checksum(manifest["module"])
    path.write_text(json.dumps(manifest))


@pytest.fixture
def directory(tmp_path):
    return Path(shutil.copytree(VERSIONS[0] / ARCH, tmp_path / "copy"))


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_module_from_each_version_still_runs(version, capsys):
    loaded = ti.aot.load(version / ARCH)
    assert loaded.scatter({"count": 100_002, "weight": -3}) == [-75_003, 1]
    assert loaded.bins.to_numpy().tolist() == [
        [0, -3 * n] for n in (25_001, 25_001, 25_000, 25_000)
    ]
    ti.sync()
    assert capsys.readouterr().out == "weight -3\n"
    if ARCH == "cpu":
        x = np.zeros((3, 3, 2), np.float32)
        loaded.corner(x[:2])
        loaded.corner(x[1:, ::-2])
        assert {(*index,): x[(*index,)] for index in np.argwhere(x)} == {(0, 1, 1): 3, (1, 0, 1): 2}


@pytest.mark.parametrize("version", VERSIONS[3:], ids=lambda path: path.name)
def test_a_module_from_each_version_with_temporaries_still_has_them(version):
    find_starts = ti.aot.load(version / ARCH).find_starts
    counts, starts = np.full(300_000, 3, np.uint8), np.zeros(300_000, np.int32)
    find_starts.run({"counts": counts, "starts": starts})
    np.testing.assert_array_equal(starts, 3 * np.arange(300_000))
    with pytest.raises(ti.TaichiRuntimeTypeError, match="has length 300000, but 'starts'"):
        find_starts.run({"counts": counts, "starts": starts[1:]})


@pytest.mark.parametrize("pattern", ["manifest.json", "code-*"])
@pytest.mark.parametrize("damage", ["missing", "truncated", "altered"])
def test_a_damaged_file_is_named(directory, pattern, damage):
    path = next(directory.glob(pattern))
    data = path.read_bytes()
    path.unlink()
    if damage == "truncated":
        path.write_bytes(data[: len(data) // 2])
    if damage == "altered":
        path.write_bytes(data.replace(b"kernel", b"kernal").replace(b"entry", b"entri"))
    with pytest.raises(ti.TaichiRuntimeError, match=f"{path.name}.*{damage}"):
        ti.aot.load(directory)


def test_a_manifest_may_be_reformatted(directory):
    path = directory / "manifest.json"
    text = json.dumps(json.loads(path.read_bytes()), indent="\t")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert ti.aot.load(directory).bins.shape == (4,)


@pytest.mark.parametrize("key", ["format_version", "abi_version"])
def test_a_newer_version_is_refused(directory, key):
    edit_manifest(directory, lambda manifest: manifest.update({key: 99, "module": "new form"}))
    with pytest.raises(ti.TaichiRuntimeError, match=f"newer taichi_lite.*{key} 99"):
        ti.aot.load(directory)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"arch": "arm64"}, '"arm64" is not supported'),
        ({"targets": ["x86-64-v9", "sm_999"]}, "does not support this [CG]PU.*x86-64-v9, sm_999"),
        ({"memories": [8]}, "a field ends after its memory"),
        ({"memories": []}, "memory that is not listed"),
        ({"files": {"../x": {"bytes": 0, "checksum": ""}}}, "outside the module"),
        ({"kernels": 3}, "not a valid manifest"),
    ],
)
def test_a_manifest_that_cannot_be_served_says_why(directory, change, problem):
    edit_manifest(directory, lambda manifest: manifest["module"].update(change), seal=True)
    with pytest.raises(ti.TaichiRuntimeError, match=problem):
        ti.aot.load(directory)


def test_a_module_for_the_other_backend_is_refused(tmp_path):
    module_returning(1, ti.cuda if ARCH == "cpu" else ti.cpu).save(tmp_path)
    with pytest.raises(ti.TaichiRuntimeError, match="was saved for .* and cannot run on"):
        ti.aot.load(tmp_path)


def test_saving_again_replaces_the_code_and_keeps_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    module_returning(1).save(tmp_path)
    first, count = ti.aot.load(tmp_path), len(contents(tmp_path))
    module_returning(2).save(tmp_path)
    assert (first.answer(), ti.aot.load(tmp_path).answer()) == (1, 2)
    assert len(contents(tmp_path)) == count
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["manifest.json", "module.h"])
def test_a_save_overwrites_no_file_of_someone_else(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ti.TaichiRuntimeError, match=f"would overwrite.*{name}"):
        module_returning(1).save(tmp_path)
    with pytest.raises(ti.TaichiRuntimeError, match="cannot create the directory"):
        module_returning(1).save(tmp_path / name)
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize(
    ("linker", "problem"), [("false", "could not link"), ("no-such-linker", "needs a linker")]
)
def test_a_failed_link_leaves_the_previous_module(directory, monkeypatch, linker, problem):
    before = contents(directory)
    monkeypatch.setenv("CC", linker)
    with pytest.raises(ti.TaichiRuntimeError, match=problem):
        module_returning(2, ti.cpu).save(directory)
    assert contents(directory) == before


def test_a_failure_to_write_the_last_file_leaves_the_previous_module(directory):
    before = contents(directory)
    (directory / ".manifest.json.saving").mkdir()
    with pytest.raises(ti.TaichiRuntimeError, match="cannot write.*manifest.json"):
        module_returning(2).save(directory)
    assert contents(directory) == before


def test_every_kind_of_layout_passes_the_checks_of_a_load(tmp_path):
    blocked, narrow, wide, skipping = (ti.field(each) for each in (ti.i32, ti.i8, ti.f64, ti.i16))
    ti.root.dense(ti.ij, (2, 1)).dense(ti.j, 3).dense(ti.ij, (2, 2)).place(blocked)
    ti.root.dense(ti.i, 3).place(narrow, wide)
    ti.root.dense(ti.k, 2).dense(ti.i, 3).place(skipping)
    fields = [
        *(blocked, narrow, wide, skipping),
        ti.field(ti.f32, ()),
        ti.field(ti.f16, (2, 3), order="ji", offset=(-1, 5)),
        ti.Matrix.field(2, 3, ti.u8, (2, 1), layout=ti.Layout.SOA),
    ]
    module = ti.aot.Module()
    for number, field in enumerate(fields):
        module.add_field(str(number), field)
    module.save(tmp_path)
    loaded = ti.aot.load(tmp_path)
    for number, field in enumerate(fields):
        zeros = field.to_numpy()
        values = np.arange(zeros.size, dtype=zeros.dtype).reshape(zeros.shape)
        loaded[str(number)].from_numpy(values)
        np.testing.assert_array_equal(loaded[str(number)].to_numpy(), values)
