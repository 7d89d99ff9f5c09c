"""Runs tests in several pytest processes, and replaces one that faults, crashes or hangs.

A fault spoils its process for good, which pytest-xdist does not see, and xdist has no deadline.
"""

from __future__ import annotations

import contextlib
import itertools
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from gpu_check.child import child, describe_exit, last_line, wait_for
from gpu_check.results import Result, Verdict

_BATCH = 20  # tests of one file that a process takes at a time, and that share its fixtures


@dataclass(frozen=True)
class Plan:
    root: Path
    files: set[Path]
    log_stem: Path  # each process adds its number
    processes: int
    deadline: float  # on `time.monotonic`
    test_seconds: float  # after which a test counts as hung
    pytest_arguments: Sequence[str] = ()
    wrapper: Sequence[str] = ()  # a command that runs each process


class _OutOfTime(Exception):
    pass


class _Lost(Exception):
    """The process has ended or hangs."""


def batches_of(tests: Sequence[str]) -> list[list[str]]:
    """Files take turns, so that a run which is cut short has seen some of each."""
    files: dict[str, list[str]] = {}
    for test in tests:
        files.setdefault(test.partition("::")[0], []).append(test)
    return [
        names[start : start + _BATCH]
        for start in range(0, len(tests), _BATCH)
        for names in files.values()
        if start < len(names)
    ]


class _Pool:
    def __init__(self, plan: Plan, stop: threading.Event) -> None:
        self._plan = plan
        self._stop = stop
        self._result = Result()
        self._tests: list[str] | None = None
        self._batches: deque[list[str]] = deque()
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)

    def run(self) -> Result:
        result = self._result
        self._drain(self._plan.processes)
        starved = [verdict.test for verdict in result.verdicts.values() if verdict.lacked_memory]
        if starved and self._plan.processes > 1 and not self._batches:
            self._batches.extend(batches_of([t for t in self._tests or () if t in starved]))
            self._drain(1)
            if relieved := sum(result.verdicts[test].outcome == "passed" for test in starved):
                result.notes.append(f"{relieved} lacked memory beside others, and passed alone")
        result.not_run = [test for test in self._tests or () if test not in result.verdicts]
        if not result.not_run and self._tests is not None:
            result.cut_short_because = ""
        result.problems = sorted(set(result.problems))
        return result

    def _drain(self, processes: int) -> None:
        with ThreadPoolExecutor(processes) as threads:
            for done in [threads.submit(self._keep_a_process) for _ in range(processes)]:
                done.result()

    def _keep_a_process(self) -> None:
        while self._tests is None or self._batches:
            log = Path(f"{self._plan.log_stem}-{next(self._numbers)}.log")
            try:
                with self._started(log) as (process, worker):
                    self._serve(process, worker)
            except _OutOfTime:
                self._result.cut_short_because = "interrupted" if self._stop.is_set() else "no time"
                return
            except _Lost as lost:
                self._result.problems.append(f"pytest {lost} before any test: {last_line(log)}")
                return

    @contextlib.contextmanager
    def _started(self, log: Path) -> Iterator[tuple[subprocess.Popen[bytes], Connection]]:
        plan = self._plan
        command = [*plan.wrapper, sys.executable, "-m", "pytest", "-v", "--no-summary"]
        command += ["-p", "gpu_check.worker", "-p", "no:cacheprovider"]
        command += ["-o", f"faulthandler_timeout={0.9 * plan.test_seconds}", *plan.pytest_arguments]
        # A socket with a name, since a wrapper need not pass descriptors on.
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/pool")
            listener.listen()
            with child(command, plan.root, log, {"GPU_CHECK_POOL": f"{folder}/pool"}) as process:
                self._await(process, listener, float("inf"))
                with Connection(listener.accept()[0].detach()) as worker:
                    yield process, worker

    def _await(
        self, process: subprocess.Popen[bytes], source: socket.socket | Connection, seconds: float
    ) -> None:
        start = time.monotonic()
        while True:
            if self._stop.is_set() or time.monotonic() > self._plan.deadline:
                raise _OutOfTime
            status = process.poll()
            if select.select([source], [], [], 0.1)[0]:
                return
            if status is not None:
                raise _Lost(describe_exit(status))
            if time.monotonic() > start + seconds:
                raise _Lost(f"hung, and was stopped after {seconds:g} s")

    @contextlib.contextmanager
    def _talking_to(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            status = wait_for(process, 10)
            raise _Lost("hung as it exited" if status is None else describe_exit(status)) from None

    def _serve(self, process: subprocess.Popen[bytes], worker: Connection) -> None:
        with self._talking_to(process):
            worker.send(self._plan.files)
            self._await(process, worker, float("inf"))
            tests, uncollected, deselected = worker.recv()
        with self._lock:
            if self._tests is None:
                self._batches.extend(batches_of(tests))
                self._tests = tests
                self._result.deselected = deselected
                self._result.verdicts |= {verdict.test: verdict for verdict in uncollected}
        if set(tests) != set(self._tests):
            raise _Lost("found other tests than the first process did")
        while batch := self._next_batch():
            if not self._run_batch(process, worker, batch):
                return
        with contextlib.suppress(OSError):
            worker.send([])
        # pytest's own statuses are at most 5. A crash at exit gives another, and so does a wrapper.
        status = wait_for(process, min(20, self._plan.deadline + 5 - time.monotonic()))
        if status is not None and status not in range(6):
            self._result.problems.append(f"pytest {describe_exit(status)} after its last test")

    def _next_batch(self) -> list[str]:
        with self._lock:
            return self._batches.popleft() if self._batches else []

    def _run_batch(
        self, process: subprocess.Popen[bytes], worker: Connection, batch: list[str]
    ) -> bool:
        """Says whether the process can go on. What it leaves of the batch goes to the next one."""
        for done, test in enumerate(batch, 1):
            try:
                with self._talking_to(process):
                    if done == 1:
                        worker.send(batch)
                    self._await(process, worker, self._plan.test_seconds)
                    verdict, is_usable = worker.recv()
            except _Lost as lost:
                verdict, is_usable = Verdict(test, "failed", f"its process {lost}"), False
            self._result.verdicts[test] = verdict
            if not is_usable:
                if batch[done:]:
                    self._batches.appendleft(batch[done:])
                return False
        return True


def run_tests(plan: Plan, stop: threading.Event) -> Result:
    """A test that runs out of memory runs again alone, since the processes share one GPU."""
    return _Pool(plan, stop).run()
