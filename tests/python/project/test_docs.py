"""The docs agree with the product: their programs and commands run, and their links lead somewhere.

The Python blocks of a page are one program. A comment after a `print` is a line of its output.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import local_ranks
import taichi_lite as ti

from ..support.markdown import blocks_of, broken_links, fenced_blocks

ROOT = Path(__file__).resolve().parents[3]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
# What a program or a command says, and the optional packages that it then needs.
OPTIONAL_PACKAGES = {
    r"import torch|from torch": ["torch"],
    r"import scipy|from scipy": ["scipy"],
    r"VTKSeries|write_vtk": ["pyevtk"],
    r"ti\.ui\.|example (lighthouse|silk)": ["wgpu", "slimgui"],
    r"\.mp4\b": ["imageio_ffmpeg"],
}
# It stands for any script or module of the reader's that a command names.
READERS_SCRIPT = """
import sys

ti = __import__("taichi_lite" if "export" in sys.orig_argv else "taichi")


@ti.aot.export
@ti.kernel
def double(x: ti.f32) -> ti.f32:
    return 2 * x


if "export" not in sys.orig_argv:
    ti.init()
    assert double(2) == 4
    ti.GUI("Script", res=32).show()
"""


def program_of(page):
    return "\n".join(blocks_of(page, "python"))


def commands_of(page):
    """The arguments of each call of the package's command, with no comment or redirection."""
    for block in blocks_of(page, "sh"):
        calls = r"^(?:\w+=\S+ )*(?:taichi-lite|python -m taichi_lite) ([^|>\n]*)"
        for arguments in re.findall(calls, block.replace("\\\n", " "), re.M):
            yield shlex.join(shlex.split(arguments, comments=True))


def packages_for(text):
    return [
        name for sign, names in OPTIONAL_PACKAGES.items() if re.search(sign, text) for name in names
    ]


def as_parameter(page):
    marks = [pytest.mark.torch] if "torch" in packages_for(program_of(page)) else []
    return pytest.param(page, id=page.stem, marks=marks)


def output_of(arguments, folder):
    """Every warning is an error, except that a program for a GPU falls back to the CPU."""
    done = subprocess.run(
        [sys.executable, "-Werror", "-Wignore:arch=", *arguments],
        cwd=folder,
        env=os.environ | {"TI_GUI_SHOW": "0", "DISPLAY": "", "WAYLAND_DISPLAY": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def missing_output(program, output):
    """The comments after `print` calls that are not lines of the output, in their order."""
    lines = iter(line.split() for line in output.splitlines())
    shown = re.findall(r"^ *print\(.*\)  # (.*)", program, re.M)
    return [comment for comment in shown if comment.split() not in lines]


@pytest.mark.large
@pytest.mark.parametrize("page", [as_parameter(p) for p in PAGES if blocks_of(p, "python")])
def test_the_examples_of_a_page_run_and_print_what_they_show(page, tmp_path):
    program = program_of(page)
    for package in packages_for(program):
        pytest.importorskip(package)
    (tmp_path / "page.py").write_text(program)
    output = output_of(["page.py"], tmp_path)
    assert missing_output(program, output) == [], output


@pytest.mark.backend("cpu")
@pytest.mark.skipif(not local_ranks.is_available(), reason="needs mpiexec and mpi4py")
def test_the_example_of_several_processes_prints_the_same_on_four_ranks(tmp_path):
    program = program_of(DOCS / "distributed.md")
    (tmp_path / "heat.py").write_text(program)
    done = local_ranks.run(4, [tmp_path / "heat.py"])
    assert done.returncode == 0, done.stderr
    assert missing_output(program, done.stdout) == []


def test_output_that_differs_from_its_comment_is_found():
    program = "print(a)  # [1.  2.]\nprint(b)\nif c:\n    print(c)  # 3\n"
    assert missing_output(program, "[1. 2.]\nanything\n3\n") == []
    assert missing_output(program, "[1. 2.]\nanything\n30\n") == ["3"]
    assert missing_output(program, "3\n[1. 2.]\n") == ["3"]


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("command", sorted({c for page in PAGES for c in commands_of(page)}))
def test_a_command_runs(command, tmp_path):
    for package in packages_for(command):
        pytest.importorskip(package)
    arguments = shlex.split(command)
    scripts = [word for word in arguments if word.endswith(".py")]
    if "-m" in arguments:
        scripts.append(arguments[arguments.index("-m") + 1] + ".py")
    for script in scripts:
        (tmp_path / script).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / script).write_text(READERS_SCRIPT)
    if arguments[0] == "example" and arguments[1:]:
        arguments += ["--size", "32", "--frames", "2", "--arch", "cpu"]
    output_of(["-m", "taichi_lite", *arguments], tmp_path)


def test_no_block_hides_from_the_tests_under_another_name():
    known = {"python", "sh", "c", "cpp", "cmake", "text", "asm", "json", "toml"}
    used = {(page.name, name) for page in PAGES for name, _ in fenced_blocks(page.read_text())}
    assert ("README.md", "python") in used
    assert {(page, name) for page, name in used if name not in known} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# `ti.init`, again\n## Cost\n## Cost\n```sh\n# note\n```\n")
    good = "[a](other.md#tiinit-again) [b](other.md#cost-1) [c](#top) `f[i](x)`"
    bad = '[d](other.md#note) [two\nlines](#cost) <img src="gone.png">'
    (tmp_path / "page.md").write_text(f"# Top\n{good}\n{bad}\n")
    assert list(broken_links(tmp_path / "page.md")) == ["other.md#note", "#cost", "gone.png"]


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w+/[\w/]*(?:\.\w+)?)`", (DOCS / "architecture.md").read_text())
    assert "codegen/jit.cpp" in paths
    starts = ["", "python/taichi_lite", "taichi_lite", "taichi_lite/passes", "codegen"]
    assert [path for path in paths if not any((ROOT / s / path).exists() for s in starts)] == []


@pytest.mark.backend("cpu")
@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs x86-64-v3")
def test_the_architecture_shows_the_real_ir_of_its_kernel(tmp_path):
    def words(listing):
        return " ".join(re.sub("#.*", "", listing).split())

    page = DOCS / "architecture.md"
    (tmp_path / "page.py").write_text(program_of(page))
    inspection = ti.inspect(runpy.run_path(tmp_path / "page.py")["axpy"], 2.0)
    passes = ["promote_variables", "lower_layout", "mask_lanes"]
    for name, shown in zip(passes, blocks_of(page, "text"), strict=True):
        assert words(shown) in words(inspection.ir_after(name))
