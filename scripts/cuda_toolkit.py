"""Finds ptxas and cuda.h for the tests: in a CUDA toolkit, or else in NVIDIA's PyPI packages.

As a program, it prints the folder, or fails if there is none.
"""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

OLDEST_VERSION = 12000


def candidates() -> Iterator[Path]:
    if home := os.environ.get("CUDA_HOME"):
        yield Path(home)
    if ptxas := shutil.which("ptxas"):
        yield Path(ptxas).resolve().parents[1]
    yield Path("/usr/local/cuda")
    yield Path(sysconfig.get_path("purelib"), "nvidia", "cu13")


def find() -> Path | None:
    """A folder that holds bin/ptxas and include/cuda.h, of a version that knows sm_90."""
    for root in candidates():
        header = root / "include/cuda.h"
        if header.is_file() and (root / "bin/ptxas").is_file():
            version = re.search(rb"#define CUDA_VERSION (\d+)", header.read_bytes())
            if version and int(version[1]) >= OLDEST_VERSION:
                return root
    return None


if __name__ == "__main__":
    print(find() or sys.exit("found no CUDA toolkit of version 12 or later"))
