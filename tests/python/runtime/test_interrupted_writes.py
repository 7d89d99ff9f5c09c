"""A full disk or a kill, at each step of a module's save and of a write to the kernel cache."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import taichi_lite as ti

# It forks for each attempt, in a copy of the folder, until one is not disturbed.
PROGRAM = """
import ctypes, json, os, resource, shutil, sys
import taichi_lite as ti

work, fault, original = sys.argv[1:]

@ti.kernel
def answer(number: ti.template()) -> ti.i32:
    return number

@ti.kernel
def last(table: ti.template()) -> ti.i32:
    return table[999]

def compile_in(folder, number):
    ti.init(arch=ti.cpu, offline_cache_file_path=folder)
    assert answer(number) == number

if work == "cache":
    compile_in(original, 1)
else:
    ti.init(arch=ti.cpu, offline_cache=False)
    for number in (1, 2):
        table = ti.field(ti.i32, 1000)
        table.fill(number)
        module = ti.aot.Module(getattr(ti, work))
        module.add_kernel(answer, template_args={"number": number})
        module.add_kernel(last, template_args={"table": table}, name=f"last_{number}")
        if number == 1:
            module.save(original)

def attempt(folder, step):
    if fault == "kill":
        ctypes.CDLL(None).kill_after(step)
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (32 * (2**step - 1),) * 2)
    if work == "cache":
        compile_in(folder, 2)
        return 0 if sum(len(names) for _, _, names in os.walk(folder)) == 2 else 3
    try:
        module.save(folder)
    except ti.TaichiRuntimeError:
        return 3
    return 0

outcomes = {}
for step in range(100):
    folder = shutil.copytree(original, f"{original}-{step}")
    child = os.fork()
    if child == 0:
        try:
            os._exit(attempt(folder, step))
        finally:
            os._exit(1)
    outcomes[folder] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if outcomes[folder] == 0:
        break
print(json.dumps(outcomes))
"""
KILLED, GAVE_UP = -9, 3


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def kill_switch(tmp_path_factory):
    library = tmp_path_factory.mktemp("kill_switch") / "kill_switch.so"
    source = Path(__file__).with_name("kill_switch.c")
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def interrupt(tmp_path, kill_switch):
    """Gives the files from before, and a folder for each step at which the fault struck."""

    def run(work, fault):
        script, original = tmp_path / "program.py", tmp_path / "original"
        script.write_text(PROGRAM)
        output = subprocess.check_output(
            [sys.executable, script, work, fault, original],
            env=os.environ | {"LD_PRELOAD": str(kill_switch), "TI_ARCH": "cpu", "TMPDIR": tmp_path},
        )
        outcomes = json.loads(output.splitlines()[-1])
        *struck, last = outcomes.values()
        assert (set(struck), last) == ({KILLED if fault == "kill" else GAVE_UP}, 0)
        return contents(original), [Path(folder) for folder in outcomes][:-1]

    return run


@ti.kernel
def answer(number: ti.template()) -> ti.i32:
    return number


def test_a_full_disk_during_a_save_changes_no_file(interrupt):
    before, folders = interrupt(os.environ.get("TI_ARCH", "cpu"), "full")
    assert len(folders) >= 5
    assert all(contents(folder) == before for folder in folders)


def test_a_kill_during_a_save_leaves_the_old_module_or_the_new_one(interrupt):
    _, folders = interrupt(os.environ.get("TI_ARCH", "cpu"), "kill")
    answers = [ti.aot.load(folder).answer() for folder in folders]
    assert answers == sorted(answers)
    assert set(answers) == {1, 2}
    for folder, number in zip(folders, answers, strict=True):
        assert ti.aot.load(folder)[f"last_{number}"]() == number
        header = folder / "module.h"
        assert not header.exists() or f"last_{number}" in header.read_text()

    # The next save clears away what the killed one left, and nothing else.
    module = ti.aot.Module()
    module.add_kernel(answer, template_args={"number": 3})
    mine = {"code-mine.so", "code-0123456789abcdef.so.bak", ".saving", ".notes.saving"}
    for folder in folders:
        for name in mine:
            (folder / name).write_text("mine")
        module.save(folder)
        listed = json.loads((folder / "manifest.json").read_bytes())["module"]["files"]
        assert set(os.listdir(folder)) == {"manifest.json", "module.h", *listed, *mine}


@pytest.mark.backend("cpu")
def test_a_full_disk_during_a_cache_write_changes_no_file(interrupt):
    before, folders = interrupt("cache", "full")
    assert len(folders) >= 4
    assert all(contents(folder) == before for folder in folders)


@pytest.mark.backend("cpu")
def test_a_kill_during_a_cache_write_keeps_the_other_entries_and_adds_none(interrupt, init):
    before, folders = interrupt("cache", "kill")
    assert len(folders) >= 3
    for folder in folders:
        assert {path: data for path, data in contents(folder).items() if not path.suffix} == before
        init(offline_cache=True, offline_cache_file_path=folder)
        assert (answer(1), answer(2)) == (1, 2)
