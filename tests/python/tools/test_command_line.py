import subprocess
import sys

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite._command_line import main

EXAMPLES = [
    "beam",
    "cloth",
    "coral",
    "lighthouse",
    "mpm",
    "nbody",
    "path_tracer",
    "silk",
    "smoke",
    "splash",
    "throw",
    "wake",
]
SCRIPT = """
import sys
import taichi as ti
import taichi.math as tm
from taichi.tools import imwrite
from neighbour import FACTOR

@ti.kernel
def scaled(x: float) -> float:
    return tm.clamp(x, 0, 10) * FACTOR

print(__name__, ti.__name__, tm is ti.math, scaled(float(sys.argv[2])))
import taichi.Mesh
"""


@pytest.mark.backend("cpu")
def test_a_script_may_choose_its_arch_as_taichi_s_examples_do(tmp_path):
    (tmp_path / "script.py").write_text("""
import taichi as ti
import taichi.lang.impl
from taichi._lib import core
ti.init(ti.vulkan if ti._lib.core.with_vulkan() else ti.cpu, enable_fallback=False)
print(core is ti._lib.core, core.GGUI_AVAILABLE, ti.lang.impl.current_cfg().arch == ti.cpu)
assert ti.lang.MatrixField is ti.MatrixField
import taichi.lang.ast
""")
    command = [sys.executable, "-m", "taichi_lite", "run", tmp_path / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "True True True\n"
    assert "taichi.lang.ast is private" in done.stderr.splitlines()[-1]


@pytest.mark.backend("cpu")
def test_a_script_may_ask_what_kind_of_type_a_member_has(tmp_path):
    (tmp_path / "script.py").write_text("""
import taichi as ti
from taichi.lang.simt import warp
from taichi.lang.simt.block import SharedArray
print(SharedArray is ti.simt.block.SharedArray, warp.ballot is ti.simt.warp.ballot)
kinds = ti.lang.matrix.VectorType, ti.lang.matrix.MatrixType, ti.lang.struct.StructType
for each in ti.f32, ti.math.vec2, ti.math.mat2, ti.types.struct(a=ti.f32):
    print(*(int(isinstance(each, kind)) for kind in kinds))
""")
    command = [sys.executable, "-m", "taichi_lite", "run", tmp_path / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["True True", "0 0 0", "1 1 0", "0 1 0", "0 0 1"]


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("folder", ["examples", "examples/graph/taichi/examples", "examples/other"])
def test_taichi_s_examples_come_from_the_user_s_copy(folder, tmp_path):
    """It is around the script, or in a `taichi` package on the path, which must not be run."""
    script = tmp_path / "examples" / "graph" / "script.py"
    for each in (script.parent / "taichi", tmp_path / folder):
        each.mkdir(parents=True, exist_ok=True)
    (script.parent / "taichi" / "__init__.py").write_text("raise SystemExit")
    (tmp_path / folder / "patterns.py").write_text("import taichi as ti\nNAME = ti.__name__")
    script.write_text("""
from taichi.examples.patterns import NAME
from taichi.lang.impl import grouped
import taichi as ti
print(NAME, grouped is ti.grouped, ti.examples.patterns.NAME)
""")
    command = [sys.executable, "-m", "taichi_lite", "run", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if folder.endswith("examples"):
        assert done.stdout == "taichi_lite True taichi_lite\n"
    else:
        assert "does not include taichi.examples" in done.stderr


@pytest.mark.backend("cpu")
def test_a_taichi_script_runs_unedited(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("import taichi\nFACTOR = 3")
    command = [sys.executable, "-m", "taichi_lite", "run", tmp_path / "script.py", "--x", "12"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "__main__ taichi_lite True 30.0\n"
    assert "does not support meshes" in done.stderr


@pytest.mark.large
@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_saves_a_picture(name, tmp_path, monkeypatch):
    if name in ("lighthouse", "silk"):
        pytest.importorskip("wgpu")
    monkeypatch.chdir(tmp_path)
    main(["example", name, "--size", "32", "--frames", "2", "--no-window"])
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.png"]
    assert np.ptp(ti.tools.imread(f"{name}.png")[:, :, 0]) > 30


def test_a_missing_package_is_named_before_an_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(SystemExit, match="saving nbody.png needs Pillow"):
        main(["example", "nbody", "--size", "32", "--frames", "1", "--no-window"])
    assert "1/1" not in capsys.readouterr().err


@pytest.mark.backend("cpu")
def test_a_scene_names_the_package_that_draws_it():
    program = "import sys; sys.modules['wgpu'] = None\n"
    program += "from taichi_lite._command_line import main; main()"
    command = [sys.executable, "-c", program, "example", "silk", "--size", "32"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stderr.startswith("error: ")
    assert "pip install wgpu" in done.stderr


def test_the_examples_are_listed(capsys):
    main(["example"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == EXAMPLES


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run absent.py", "no file absent.py"),
        ("run -m absent.part", "no module absent.part"),
        ("example absent", "invalid choice"),
        ("example smoke --output a.txt", "the output is"),
    ],
)
def test_a_bad_command_is_explained(command, message, capsys):
    with pytest.raises(SystemExit):
        main(command.split())
    assert message in capsys.readouterr().err


def test_the_diagnosis_names_the_processor_and_the_gpu(capsys, arch):
    main(["diagnose"])
    report = capsys.readouterr().out
    assert "sse4_2" in report
    assert "CUDA" in report
    if arch == ti.cuda:
        assert ti._runtime.current().core.device_name in report


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("program", [["saver.py"], ["-m", "saver"]])
def test_a_program_can_pickle_its_own_classes_as_it_exits(program, tmp_path):
    (tmp_path / "saver.py").write_text("""
import atexit, pickle, sys

class State:
    step = 3

atexit.register(lambda: print(pickle.loads(pickle.dumps(State())).step, sys.argv[0][-8:]))
sys.exit(7)
""")
    command = [sys.executable, "-m", "taichi_lite", "run", *program]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert (done.stdout, done.stderr, done.returncode) == ("3 saver.py\n", "", 7)


def run_both_ways(folder, *arguments):
    """As the command that pip installs, and as a module."""
    command = folder / "bin/taichi-lite"
    command.parent.mkdir()
    command.write_text("import sys\nfrom taichi_lite._command_line import main\nsys.exit(main())\n")
    return [
        subprocess.run(
            [sys.executable, *start, *arguments],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
        for start in ([command], ["-m", "taichi_lite"])
    ]


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("program", [["scripts/show.py"], ["-m", "scripts.show"]])
def test_the_installed_command_gives_a_program_what_the_module_does(program, tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "settings.py").write_text("")
    (tmp_path / "scripts/show.py").write_text("import sys, settings; print(sys.argv, sys.path)")
    command, module = run_both_ways(tmp_path, "run", *program, "--flag")
    assert (command.returncode, command.stderr) == (0, "")
    assert "--flag" in command.stdout
    assert command.stdout == module.stdout


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(
    ("arguments", "prefix"), [("run absent.py", "run"), ("example mpm --size 1", "example mpm")]
)
def test_an_error_names_the_command_as_it_was_typed(arguments, prefix, tmp_path):
    command, module = run_both_ways(tmp_path, *arguments.split())
    assert f"\ntaichi-lite {prefix}: error" in command.stderr
    assert f"\npython -m taichi_lite {prefix}: error" in module.stderr


def test_the_list_of_examples_keeps_a_sentence_with_a_dotted_name_whole(capsys):
    main(["example"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == EXAMPLES
    assert any("`ti.ui`" in line for line in lines)
    assert [line for line in lines if line.count("`") % 2] == []
