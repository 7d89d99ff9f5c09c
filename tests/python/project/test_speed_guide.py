"""The reports that docs/fast-kernels.md shows are the ones that its program prints."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ..support.markdown import blocks_of

PAGE = Path(__file__).resolve().parents[3] / "docs" / "fast-kernels.md"


@pytest.mark.backend("cpu")
@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs x86-64-v3")
@pytest.mark.parametrize("threads", [2, 16])
def test_the_guide_shows_every_report_that_its_program_prints(threads, tmp_path):
    program = tmp_path / "tuning.py"
    program.write_text("\n\n".join(blocks_of(PAGE, "python")))
    done = subprocess.run(
        [sys.executable, "-W", "error", program],
        env=os.environ | {"TI_CPU_MAX_NUM_THREADS": str(threads)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr

    printed = done.stdout.replace(str(program), program.name).splitlines()
    reports = [line for line in printed if not line.endswith(" ms")]
    assert reports == "".join(blocks_of(PAGE, "text")).splitlines()
