"""A module as one `.tcm` file, which is a ZIP of its directory."""

from __future__ import annotations

import contextlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from taichi_lite._base.errors import TaichiRuntimeError

_SUFFIX = ".tcm"


def write_archive(path: str | os.PathLike[str], save: Callable[[Path], None]) -> None:
    """`save` writes the module into a directory. A failure leaves an earlier archive whole."""
    target = Path(os.fsdecode(path))
    if target.suffix != _SUFFIX:
        raise ValueError(f"the name of an archive must end in {_SUFFIX}, unlike {str(target)!r}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        directory, packed = Path(scratch, "module"), Path(scratch, "archive")
        save(directory)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in sorted(directory.iterdir()):
                archive.write(file, file.name)
        packed.replace(target)


@contextlib.contextmanager
def as_directory(path: str | os.PathLike[str]) -> Iterator[str | os.PathLike[str]]:
    """A temporary copy of an archive's files, or else the path itself."""
    name = os.fsdecode(path)
    if not (name.endswith(_SUFFIX) and os.path.isfile(name)):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        try:
            with zipfile.ZipFile(name) as archive:
                if "manifest.json" not in archive.namelist():
                    raise TaichiRuntimeError(
                        f"taichi_lite did not save {name!r}; run the program that made it again"
                    )
                archive.extractall(directory)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise TaichiRuntimeError(f"the archive {name!r} is damaged: {error}") from None
        yield directory
