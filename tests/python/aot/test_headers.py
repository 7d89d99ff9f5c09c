"""The generated header: its names, and that it serves no module with another interface."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

from .programs import run

pytestmark = pytest.mark.backend("cpu")

CLIENTS = Path(__file__).with_name("clients")
FLOATS = ti.types.ndarray(ti.f32, 1)
BODY, RANGE = ti.types.struct(mass=ti.f32, charge=ti.f32), ti.types.struct(low=ti.f32, high=ti.f32)
RIGHT = "8 13"  # what by_header.cpp prints for `forces()`
REFUSED = "the module does not match the module.h that this program was compiled with"


def forces(body=BODY, array=FLOATS, result=RANGE, scale=1, writes=False, names=("pull",)):
    @ti.kernel
    def pull(p: body, x: array) -> result:
        if ti.static(writes):
            x[0] = 0
        return result(low=x[0] - scale * p.mass, high=x[0] + scale * p.charge)

    module = ti.aot.Module()
    for name in names:
        module.add_kernel(pull, name=name)
    return module


def odd_kernel():
    inner = ti.types.struct(new=ti.i32, λ=ti.f32, 质量=ti.f32, क=ti.f32)
    outer = ti.types.struct(**{"a": inner, "a_new": ti.math.vec2, "*/\n#error\\": ti.f32})
    pack = ti.types.argpack(body=BODY, x=FLOATS)

    @ti.kernel
    def odd(p: outer, n: ti.template(), p_a_new: ti.f32, all: pack) -> tuple[ti.i32, outer]:
        return n, p

    return odd


@pytest.fixture(scope="module")
def folder(runtime_prefix, tmp_path_factory):
    """It holds a module, and a program that is compiled with its header."""
    path = tmp_path_factory.mktemp("headers")
    ti.init(arch=ti.cpu)
    forces().save(path / "forces")
    odd = ti.aot.Module()
    odd.add_kernel(odd_kernel(), {"n": 1})
    odd.save(path / "odd")
    run(
        *("c++", "-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", path / "program"),
        *(f"-I{runtime_prefix}/include", f"-I{path}", "-include", path / "odd/module.h"),
        *(CLIENTS / "by_header.cpp", runtime_prefix / "lib/libtaichi_lite_runtime.a"),
        *("-pthread", "-ldl"),
    )
    return path


def test_the_members_of_structs_and_packs_have_their_names(folder):
    header = (folder / "odd/module.h").read_text()
    declaration = re.search(r" odd\((\n.*?)\) const", header, re.S)[1]
    assert [line.split()[-1] for line in declaration.split(",\n")] == [
        *("p_a_new_2", "p_a_λ", "p_a_质量", "p_a_u0915", "p_a_new_3", "p_error", "p_a_new"),
        *("all_body_mass", "all_body_charge", "all_x"),
    ]
    assert (
        "// Returns result0, result1_a_new, result1_a_λ, result1_a_质量, result1_a_u0915, "
        "result1_a_new_2, result1_error.\n"
    ) in header


def test_python_still_passes_and_gets_whole_structs(folder):
    result = ti.aot.load(folder / "forces").pull(BODY(2, 3), np.float32([10]))
    assert (result.low, result.high) == (8, 13)


def test_a_module_with_the_same_interface_needs_no_new_program(folder, tmp_path):
    forces(scale=2, names=("added", "pull")).save(tmp_path)
    assert run(folder / "program", folder / "forces", tmp_path).splitlines() == [RIGHT, "6 16"]


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"body": ti.types.struct(charge=ti.f32, mass=ti.f32)}, "(p.charge: f32, p.mass: f32,"),
        ({"body": ti.types.struct(mass=ti.f32, charge=ti.i32)}, "p.charge: i32"),
        ({"body": ti.types.struct(mass=ti.f32, charge=ti.f32, spin=ti.f32)}, "p.spin: f32"),
        ({"array": ti.types.ndarray(ti.i32, 1)}, "x: const array<i32, 1>"),
        ({"writes": True}, "x: array<f32, 1>"),
        ({"result": ti.types.struct(high=ti.f32, low=ti.f32)}, "-> (result.high: f32, result.low"),
        ({"names": ("push",)}, "no kernel or graph of that name"),
    ],
)
def test_a_module_with_another_interface_is_refused(folder, tmp_path, change, shown):
    forces(**change).save(tmp_path)
    start, actual = run(folder / "program", tmp_path).split("but the module has")
    assert start == (
        f"{REFUSED}. The header has pull(p.mass: f32, p.charge: f32, x: const array<f32, 1>)"
        " -> (result.low: f32, result.high: f32), "
    )
    assert shown in actual


@pytest.mark.parametrize("fault", ["kill", "fail"])
def test_a_save_that_stops_at_any_step_leaves_no_mismatch(folder, tmp_path, fault):
    shim, saves = tmp_path / "faulty_files.so", tmp_path / "saves"
    run("cc", "-shared", "-fPIC", CLIENTS / "faulty_files.c", "-o", shim)
    script = [sys.executable, CLIENTS / "stopped_saves.py", folder / "forces", saves, fault]
    failures = run(*script, LD_PRELOAD=str(shim)).splitlines()
    directories = sorted(saves.glob("*/forces"))
    old, new = ((each / "module.h").read_text() for each in (folder / "forces", directories[-1]))
    assert old != new

    states = set()
    outputs = run(folder / "program", *directories).splitlines()
    for directory, output in zip(directories, outputs, strict=True):
        is_old = output == RIGHT
        assert is_old or output.startswith(REFUSED)
        result = ti.aot.load(directory).pull({"mass": 2, "charge": 3}, np.float32([10]))
        assert (result.low, result.high) == (8, 13)
        header = directory / "module.h"
        states.add((is_old, header.exists()))
        if header.exists():
            assert header.read_text() == (old if is_old else new)
        if str(directory) in failures:
            assert is_old
            assert files_of(directory) == files_of(folder / "forces")
    assert states >= {(True, True), (False, True)}
    assert len(states) == 4 if fault == "kill" else len(failures) >= 6

    again = forces()
    for directory in directories:
        again.save(directory)
        assert files_of(directory) == files_of(folder / "forces")


def files_of(directory):
    """Their names, with no checksums."""
    return sorted(re.sub("[0-9a-f]{16}", "", path.name) for path in directory.iterdir())
