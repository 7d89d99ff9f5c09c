"""Runs compilers, and the programs that they build."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"
# Only the simulator, which is not a GPU, stands in where CUDA is not the backend under test.
ON_CUDA = os.environ.get("TI_ARCH") == "cuda"
ENVIRONMENT = os.environ | ({} if ON_CUDA else {"LD_LIBRARY_PATH": str(BUILD / "tests/simulator")})


def run(*command, status=0, folder=None, **variables):
    """The command's output or, if it is meant to fail, its errors."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr
