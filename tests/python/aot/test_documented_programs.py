"""The C++, C and CMake examples of the docs build and run by the commands that the docs give.

A comment after a statement that prints is a line of its output. To keep the compiler's work small,
the examples that are only statements are added to the `main` of a page's whole program.
"""

import re
import sys

import pytest

from ..support.markdown import blocks_of, fenced_blocks
from .programs import ROOT, run

pytestmark = [pytest.mark.backend("cpu"), pytest.mark.large]

CPP, AOT, GRAPHS, SORTING, OPS = (
    ROOT / "docs" / f"{name}.md" for name in ("cpp", "aot", "graphs", "sorting", "ops")
)
# What the statements of sorting.md take for granted.
CELL_LIST_ARRAYS = """
std::vector<float> x = {2.5, 0.5, 2.1, 0.9};
std::vector<std::int32_t> cell(4), ids(4), starts(4);
"""
CELL_LIST_CHECK = "std::cout << ids[0] << ids[1] << ids[2] << ids[3] << '\\n';  // 1302\n"
GRAPH_PARTS = """
const ti::Arch arch = ti::Arch::x64;
ti::Exporter exporter(arch);
using Ints = ti::Buffer<int>;
const ti::Kernel count("count", [](ti::Builder&, ti::Buffer<float>, Ints, Ints, Ints) {});
"""


def extended(program, headers, statements):
    """The program with each run of statements in a scope of its own, at the end of `main`."""
    start, end = program.rsplit("}", 1)
    includes = "".join(f"#include <{header}>\n" for header in headers)
    return (
        start.replace("int main", includes + "int main")
        + "".join(f"{{\n{each}}}\n" for each in statements)
        + "}"
        + end
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def shell(script, folder, **variables):
    return run("bash", "-ec", script, folder=folder, CMAKE_GENERATOR="Ninja", **variables)


def check_output(source, output):
    shown = re.findall(r"(?:std::cout|printf).*; +// (.*)", source)
    assert shown
    lines = iter(output.splitlines())
    assert [comment for comment in shown if comment not in lines] == [], output


def words(text):
    return " ".join(text.split())


def test_no_other_page_has_such_examples():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    assert {
        page
        for page in pages
        for language, _ in fenced_blocks(page.read_text())
        if language in ("cpp", "c", "cmake")
    } == {CPP, AOT, GRAPHS, SORTING, OPS}


@pytest.mark.usefixtures("prefix")
def test_the_programs_that_compile_kernels(tmp_path):
    program, *statements = blocks_of(CPP, "cpp")
    _, graph = blocks_of(GRAPHS, "cpp")
    _, sorts, sorting_graph = blocks_of(SORTING, "cpp")
    statements += [graph, sorts, GRAPH_PARTS + sorting_graph]
    source = extended(program, ["taichi_lite/ops/algorithms.h"], statements)
    [project], [ops] = blocks_of(CPP, "cmake"), blocks_of(OPS, "cpp")
    project += "add_executable(ops ops.cpp)\ntarget_link_libraries(ops taichi_lite::compiler)\n"
    write_files(tmp_path, {"main.cpp": source, "ops.cpp": ops, "CMakeLists.txt": project})

    # The checkout is built already, so of the first commands only the last is left to do.
    installing, building = blocks_of(CPP, "sh")
    shell(installing.splitlines()[-1], ROOT, HOME=str(tmp_path))
    output = shell(building, tmp_path, HOME=str(tmp_path))
    check_output(source, output)
    assert words(blocks_of(CPP, "text")[0]) in output
    assert (tmp_path / "module/module.h").exists()
    run(tmp_path / "build/ops")


def test_the_programs_that_load_modules(runtime_prefix, tmp_path):
    for page in (AOT, GRAPHS, SORTING):
        script = "\n".join(["import taichi_lite as ti", *blocks_of(page, "python")])
        write_files(tmp_path, {"page.py": script})
        run(sys.executable, "page.py", folder=tmp_path)
    assert words(blocks_of(AOT, "text")[0]) in words((tmp_path / "physics/module.h").read_text())

    [cpp], [c] = blocks_of(AOT, "cpp"), blocks_of(AOT, "c")
    cell_list = CELL_LIST_ARRAYS + blocks_of(SORTING, "cpp")[0] + CELL_LIST_CHECK
    headers = [tmp_path / name / "module.h" for name in ("particles", "cells")]
    cpp = extended(cpp, headers, [blocks_of(GRAPHS, "cpp")[0], cell_list])
    c = extended(c, [], blocks_of(GRAPHS, "c"))
    project = "".join(blocks_of(AOT, "cmake"))
    write_files(tmp_path, {"main.cpp": cpp, "main.c": c, "CMakeLists.txt": project})

    # A checkout has no wheel to ask for the prefix.
    [commands] = (block for block in blocks_of(AOT, "sh") if "cmake_prefix()" in block)
    commands = commands.partition("\n")[2]
    check_output(cpp, shell(commands, tmp_path, prefix=str(runtime_prefix)))
    check_output(c, run(tmp_path / "build/c_program", folder=tmp_path))
