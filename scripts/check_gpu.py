"""Checks taichi_lite on this machine's GPU, and prints a report to paste into a bug report.

Other arguments go to pytest. The exit status is 1 if something failed, and otherwise 3 if a stage
was cut short.
"""

from __future__ import annotations

import argparse
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import cuda_toolkit
from gpu_check import machine, report
from gpu_check.results import Result
from gpu_check.stages import Memcheck, Program, Setting, Stage, Tests

ROOT = Path(__file__).resolve().parents[1]

SPARSE = ["storage/test_*sparse*.py", "autodiff/test_*sparse*.py", "aot/test_*sparse*.py"]
SPARSE += ["cuda/test_sparse_pools.py", "cuda/test_contention.py"]
BACKEND = ["cuda/test_*.py"]
SIMT = ["simt/test_*.py"]
SANITIZED = ["cuda/test_backend.py", "ops/test_algorithms.py", "storage/test_layouts.py"]
SANITIZED += ["simt/test_blocks.py", "simt/test_warps.py", "simt/test_tiled_kernels.py"]

# In the order in which they run. The longest is last, and gets all the time that is left.
STAGES: list[Stage] = [
    Tests("backend", 0.15, BACKEND, without=SPARSE, most_processes=4),
    Tests("simt", 0.12, SIMT, most_processes=8),
    # A tree's first launch may take most of the free memory for a moment.
    Tests("sparse", 0.25, SPARSE, most_processes=6),
    Memcheck("memcheck", 0.12, SANITIZED, most_processes=4),
    Program("benchmarks", 0.15, ["benchmarks/measure.py", "--arch", "cuda"]),
    Program("twins", 0.12, ["benchmarks/cuda_twins.py", "--time"], needs=["nvcc", "nvdisasm"]),
    Tests("others", 1, ["**/test_*.py"], without=BACKEND + SIMT + SPARSE),
]


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)


def parse(arguments: Sequence[str] | None) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--logs", type=Path, default=ROOT / "output/gpu", help="the folder for the full logs")
    add("--minutes", type=positive, default=9, help="for the whole check (default: 9)")
    add("--test-seconds", type=positive, default=90, help="until a test counts as hung")
    add("--processes", type=positive, help="(default: one for each core and GiB of the GPU)")
    add("--stage", action="append", choices=[stage.name for stage in STAGES], help="only this one")
    return parser.parse_known_args(arguments)


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def run_stage(stage: Stage, setting: Setting, deadline: float) -> Result:
    start = time.monotonic()
    if setting.stop.is_set() or start >= deadline:
        return Result(cut_short_because="interrupted" if setting.stop.is_set() else "no time")
    for log in setting.logs.glob(f"{stage.name}-[0-9]*.log"):
        log.unlink()
    result = stage.run(setting, deadline)
    result.seconds = time.monotonic() - start
    say(f"{stage.name:12}{report.summary_of(result)}")
    return result


def main(arguments: Sequence[str] | None = None) -> int:
    start = time.monotonic()
    options, pytest_arguments = parse(arguments)
    logs, seconds = options.logs.resolve(), 60 * options.minutes
    try:
        logs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot make the folder for the logs: {error}")
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())

    gpu, toolkit = machine.find_gpu(ROOT, logs / "machine.log"), cuda_toolkit.find()
    facts = machine.describe(ROOT, gpu, toolkit)
    # Each process has a context of its own, which takes up to half a GiB.
    processes = max(int(options.processes or min(machine.cores(), gpu.free_gibibytes, 16)), 1)
    setting = Setting(ROOT, logs, toolkit, processes, options.test_seconds, pytest_arguments, stop)
    results: dict[str, Result] = {}
    if not gpu.problem:
        say(f"Checking {gpu.name}, for at most {options.minutes:g} minutes")
        for stage in STAGES:
            if options.stage and stage.name not in options.stage:
                results[stage.name] = Result(skipped_because="not chosen with --stage")
            else:
                allowed = seconds * (1 if options.stage else stage.share)
                deadline = min(time.monotonic() + allowed, start + seconds)
                results[stage.name] = run_stage(stage, setting, deadline)

    status = "FAILED" if gpu.problem else report.status_of(results.values())
    if status == "passed" and not any(each.verdicts or each.output for each in results.values()):
        status = "NOTHING RAN"
    facts["Selection"] = " ".join(pytest_arguments) or "every test that applies to CUDA"
    facts["Result"] = f"{status}, after {time.monotonic() - start:.0f} s in {processes} processes"
    text = report.render(facts, results, ROOT)
    print(text)
    (logs / "report.md").write_text(f"{text}\n")
    say(f"The report and the full logs are in {logs}")
    return {"passed": 0, "CUT SHORT": 3}.get(status, 1)


if __name__ == "__main__":
    sys.exit(main())
