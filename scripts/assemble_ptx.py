"""Has ptxas assemble every PTX module in a folder for the GPU that it names and for sm_90."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cuda_toolkit

NEWEST = "sm_90"


def jobs_for(folder: Path) -> list[tuple[Path, str]]:
    """Each distinct module with each of its GPUs."""
    distinct = {re.sub(r"//.*", "", path.read_text()): path for path in folder.glob("*.ptx")}
    return [
        (path, gpu)
        for text, path in distinct.items()
        for gpu in sorted({*re.findall(r"\.target\s+(sm_\d+)", text), NEWEST})
    ]


def complaint(ptxas: Path, module: Path, gpu: str) -> str | None:
    command = [str(ptxas), "--warning-as-error", f"--gpu-name={gpu}", "-o", os.devnull, str(module)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"{module} for {gpu}:\n{done.stderr}" if done.returncode else None


def main(arguments: Sequence[str] | None = None) -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args(arguments)
    toolkit = cuda_toolkit.find()
    if toolkit is None:
        return "error: found no ptxas"
    jobs = jobs_for(options.folder)
    if not jobs:
        return f"error: {options.folder} holds no PTX"
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda job: complaint(toolkit / "bin/ptxas", *job), jobs)
        complaints = [text for text in results if text]
    modules = len({module for module, _ in jobs})
    print(f"ptxas ran {len(jobs)} times on {modules} distinct modules; {len(complaints)} failed")
    return "\n".join(complaints) or None


if __name__ == "__main__":
    sys.exit(main())
