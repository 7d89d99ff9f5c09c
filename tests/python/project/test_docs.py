"""The Python blocks of a page, joined in order, are a program that runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[3] / "docs"


@pytest.mark.large
@pytest.mark.parametrize(
    "page",
    [
        "autodiff",
        "distributed",
        "from-taichi",
        "language",
        "linalg",
        "runtime",
        "tutorial",
        "visualization",
    ],
)
def test_the_examples_of_a_page_run(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.M | re.S)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(["import taichi_lite as ti", *blocks]))
    done = subprocess.run(
        [sys.executable, "-W", "error", "page.py"],
        cwd=tmp_path,
        env=os.environ | {"TI_GUI_SHOW": "0"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
