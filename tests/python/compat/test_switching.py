"""`ti.install_as_taichi()` and `run -m`. Each runs in a process of its own, which it changes."""

import os
import subprocess
import sys
import tempfile
import venv

import pytest

pytestmark = pytest.mark.backend("cpu")

SWITCH = "import taichi_lite as ti\nti.install_as_taichi()\n"


@pytest.fixture
def temporary():
    """The children's TMPDIR. A fork server's socket needs a shorter path than `tmp_path`."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


@pytest.fixture
def python(tmp_path, temporary):
    """Runs Python in a folder where `installed/` is on the path and holds another `taichi`."""
    (tmp_path / "installed/taichi").mkdir(parents=True)
    (tmp_path / "installed/taichi/__init__.py").write_text("")
    (tmp_path / "installed/taichi/lang.py").write_text("")
    (tmp_path / "installed/sitecustomize.py").write_text("import sys\nsys.customised = True")
    path = os.pathsep.join(filter(None, [str(tmp_path / "installed"), os.getenv("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path, "TMPDIR": temporary}

    def run(*arguments, program=None, fails=False):
        if program is not None:
            (tmp_path / "program.py").write_text(program)
        command = [sys.executable, *(arguments or ["program.py"])]
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
        )
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stderr.splitlines()[-1] if fails else done.stdout.split()

    return run


def test_every_later_import_gives_the_same_modules(python):
    program = """
import importlib.metadata, importlib.util, os, sys
before = list(sys.path), list(sys.meta_path), dict(os.environ)
ti.install_as_taichi()
assert before == (sys.path, sys.meta_path, os.environ)
assert sys.path[0] == os.path.dirname(__file__)

import taichi, taichi.math, taichi.lang.impl, taichi._kernels, taichi._snode.snode_tree
import taichi.profiler.memory_profiler, taichi.math.mathimpl
from taichi.types.primitive_types import f32
from taichi.lang.simt.block import sync
assert taichi is ti and sys.modules["taichi.math"] is ti.math and f32 is ti.f32
assert sync is ti.simt.block.sync and ti._kernels is sys.modules["taichi_lite._kernels"]
assert importlib.util.find_spec("taichi").origin == ti.__file__
assert importlib.util.find_spec("taichi.ui") and not importlib.util.find_spec("taichi.absent")
assert all(d.metadata["Summary"] != "taichi_lite" for d in importlib.metadata.distributions())
print(importlib.metadata.version("taichi"))
"""
    assert python(program=SWITCH + program) == ["1.7.4"]


def test_it_is_too_late_once_the_real_one_is_imported(python):
    error = python(program="import taichi\n" + SWITCH, fails=True)
    assert error.startswith("RuntimeError")
    assert "installed/taichi" in error


def test_an_import_that_the_table_lacks_names_the_public_way(python):
    program = """
for line in ["from taichi.lang.impl import ndrange", "import taichi.lang.ast.ast_transformer",
             "from taichi.lang import mesh", "import taichi._funcs"]:
    try:
        exec(line)
    except ImportError as error:
        print(str(error).split()[0], str(error).partition("use ")[2].split()[0])
"""
    assert python(program=SWITCH + program) == [
        *("taichi.lang.impl.ndrange", "ti.ndrange"),
        *("taichi.lang.ast", "the"),
        *("taichi.lang.mesh", "the"),
        *("taichi._funcs", "the"),
    ]


def test_what_does_not_exist_is_named(python):
    assert "not support meshes" in python(program=SWITCH + "from taichi import Mesh", fails=True)
    program = "import os, sys\nos.execv(sys.executable, [sys.executable, '-m', 'taichi'])"
    assert "`ti` command does not exist" in python(program=SWITCH + program, fails=True)


WORKERS = """
import multiprocessing, multiprocessing.forkserver

def name():
    from taichi.lang import impl
    import taichi
    return taichi.__name__

if __name__ == "__main__":
    multiprocessing.forkserver.ensure_running()
    import taichi_lite
    taichi_lite.install_as_taichi()
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(name))
"""


def test_workers_get_it_however_they_start(python):
    assert python(program=WORKERS) == ["taichi_lite"] * 3


def test_children_and_theirs_get_it_and_keep_their_customisation(python, tmp_path, temporary):
    (tmp_path / "child.py").write_text("""
import subprocess, sys
print(sys.customised, "taichi_lite" in sys.modules, flush=True)
subprocess.run([sys.executable, "-c", "import taichi.lang.impl; print(taichi.__name__)"])
""")
    program = "import os, shlex, sys\nos.system(shlex.join([sys.executable, 'child.py']))"
    assert python(program=SWITCH + program) == ["True", "False", "taichi_lite"]
    assert os.listdir(temporary) == []


def test_a_child_in_another_environment_keeps_its_own_taichi(python, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    program = """
import subprocess
subprocess.run(["other/bin/python", "-c", "import taichi.lang; print(taichi.lang.__file__)"])
"""
    assert python(program=SWITCH + program) == [str(tmp_path / "installed/taichi/lang.py")]


def test_a_module_runs_with_its_own_arguments(python, tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__init__.py").write_text("import taichi")
    (tmp_path / "tool/__main__.py").write_text("""
import sys
from . import taichi
print(__name__, taichi.__name__, sys.argv[0] == __file__, *sys.argv[1:])
""")
    printed = python("-m", "taichi_lite", "run", "-m", "tool", "-m", "slow", "--record", "-h")
    assert printed == ["__main__", "taichi_lite", "True", "-m", "slow", "--record", "-h"]
