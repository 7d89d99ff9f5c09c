"""A pytest plugin that runs the tests which `pool.py` hands it, and reports on each."""

from __future__ import annotations

import os
import re
import socket
from itertools import zip_longest
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from gpu_check.results import Verdict
from taichi_lite._base import _core

_NO_MEMORY = re.compile(r"MemoryError|out.of.memory", re.IGNORECASE)


def _verdict(report: pytest.TestReport | pytest.CollectReport) -> Verdict:
    if report.passed:
        return Verdict(report.nodeid, "passed")
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        return Verdict(report.nodeid, "skipped", reason.removeprefix("Skipped: "))
    text = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = [line.strip() for line in (crash.message if crash else text).splitlines()]
    lines = [line.removeprefix("E ").strip() for line in lines if line] or [""]
    # A traceback gives the cause last, and a failed program's is in what it printed.
    if lines[0].startswith("subprocess.CalledProcessError") and report.capstderr.strip():
        lines, crash = report.capstderr.strip().splitlines(), None
    causes = [line for line in lines if re.match(r"[\w.]*(Error|Exception)(: |$)", line)]
    is_traceback = not crash or "Traceback" in lines[0]
    reason = (causes or lines)[-1] if is_traceback else " ".join(lines[:4])
    errors = "\n".join([*lines, report.capstderr])
    return Verdict(report.nodeid, "failed", reason, bool(_NO_MEMORY.search(errors)))


class Worker:
    def __init__(self, address: str) -> None:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(address)
            self._pool = Connection(line.detach())
        self._files: set[Path] = self._pool.recv()
        self._ordinal = int(os.environ.get("TI_VISIBLE_DEVICE") or 0)
        self._uncollected: list[Verdict] = []
        self._deselected = 0
        self._phases: list[Verdict] = []

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_foreign = collection_path.match("test_*.py") and collection_path not in self._files
        return True if is_foreign else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected.append(_verdict(report))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += sum(item.path in self._files for item in items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._phases.append(_verdict(report))
        if report.failed:
            # At once, since this process may not live to print its summary.
            print(f"\n{report.nodeid}\n{report.longreprtext}\n{report.capstderr}")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items if item.path in self._files}
        self._pool.send((list(items), self._uncollected, self._deselected))
        while batch := [items[name] for name in self._pool.recv()]:
            for item, following in zip_longest(batch, batch[1:]):
                if not self._run(item, following):
                    return True
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> bool:
        """Says whether this process can still use the GPU."""
        self._phases.clear()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        verdict = min(self._phases, key=lambda v: ("failed", "skipped", "passed").index(v.outcome))
        problem = _core.Runtime.cuda_unusable_because(self._ordinal)
        if problem and verdict.outcome != "failed":
            reason = f"the GPU is unusable after it: {problem}"
            verdict = Verdict(item.nodeid, "failed", reason, bool(_NO_MEMORY.search(problem)))
        self._pool.send((verdict, not problem))
        return not problem


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Worker(os.environ.pop("GPU_CHECK_POOL")))
