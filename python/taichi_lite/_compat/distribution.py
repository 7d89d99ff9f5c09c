"""What `importlib.metadata` says of `taichi` after `ti.install_as_taichi()`."""

from __future__ import annotations

import importlib.metadata
import sys
from pathlib import Path
from typing import Any


class Distribution(importlib.metadata.Distribution):
    """It has the version of the interface, as `ti.__version__` does, and lists no files."""

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        version = ".".join(map(str, sys.modules["taichi_lite"].__version__))
        return f"Metadata-Version: 2.1\nName: taichi\nVersion: {version}\nSummary: taichi_lite\n"

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parents[2].joinpath(path)
