"""Runs clang-tidy on each source file that was compiled again since it last passed."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def object_files(build: Path) -> dict[Path, Path]:
    """The object file of each of the project's sources."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        words = shlex.split(entry["command"])
        source = Path(entry["file"])
        if not source.is_relative_to(build):
            objects[source] = Path(entry["directory"], words[words.index("-o") + 1])
    return objects


def passes(program: str, build: Path, source: Path, object_file: Path) -> bool:
    # The build renews the object file whenever the source, a header or a flag changes.
    stamp = object_file.with_suffix(".tidy")
    changed = max(path.stat().st_mtime for path in (object_file, ROOT / ".clang-tidy"))
    if stamp.exists() and stamp.stat().st_mtime > changed:
        return True
    command = [program, "--quiet", "-p", str(build), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("build", type=Path, help="an up-to-date CMake build folder")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = [
            pool.submit(passes, arguments.program, build, source, object_file)
            for source, object_file in object_files(build).items()
            if any(source.is_relative_to(path.resolve()) for path in arguments.paths)
        ]
    failures = sum(not result.result() for result in results)
    print(f"clang-tidy: {failures} of {len(results)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
