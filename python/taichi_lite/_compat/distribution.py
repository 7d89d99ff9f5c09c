"""What `importlib.metadata` says of a package that we stand in for."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path
from typing import Any


class Distribution(importlib.metadata.Distribution):
    """It has the version of the interface, as `ti.__version__` does, and lists no files."""

    def __init__(self, name: str, version: str) -> None:
        self._text = (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: taichi_lite\n"
        )

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parents[2].joinpath(path)
