"""A build from source names every missing library in one message."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

pytestmark = [
    pytest.mark.backend("cpu"),
    pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake"),
]


def configure(folder, *options, without):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in without]
    command = ["cmake", "-S", ROOT, "-B", folder, f"-DPython_EXECUTABLE={sys.executable}"]
    return subprocess.run(
        [*command, *options, *hidden], capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("without", "packages"),
    [
        (["LLVM"], "llvm-22-dev zlib1g-dev libzstd-dev"),
        (["LLVM", "Eigen3"], "llvm-22-dev zlib1g-dev libzstd-dev libeigen3-dev"),
        (["zstd", "Python"], "libzstd-dev python3-dev"),
    ],
)
def test_one_message_says_what_to_install(without, packages, tmp_path):
    done = configure(tmp_path, "-DTAICHI_LITE_PYTHON=ON", without=without)
    assert done.returncode != 0
    assert done.stderr.count("CMake Error") == 1
    assert f"sudo apt-get install {packages}\n" in done.stderr
    assert ("apt.llvm.org" in done.stderr) == ("LLVM" in without)


def test_the_runtime_alone_needs_no_llvm(tmp_path):
    done = configure(tmp_path, "-DTAICHI_LITE_COMPILER=OFF", without=["LLVM", "Eigen3"])
    assert done.returncode == 0, done.stderr
