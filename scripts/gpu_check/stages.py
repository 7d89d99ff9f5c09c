"""The kinds of stage: tests, tests under compute-sanitizer, and a program."""

from __future__ import annotations

import re
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_check.child import child, describe_exit, wait_for
from gpu_check.pool import Plan, run_tests
from gpu_check.results import Result


@dataclass(frozen=True)
class Setting:
    root: Path
    logs: Path
    toolkit: Path | None
    processes: int
    test_seconds: float
    pytest_arguments: Sequence[str]
    stop: threading.Event

    def find_program(self, name: str) -> str | None:
        in_toolkit = shutil.which(name, path=self.toolkit / "bin") if self.toolkit else None
        return shutil.which(name) or in_toolkit


@dataclass(frozen=True)
class Stage:
    name: str
    share: float  # of the whole check's time, at most

    def run(self, setting: Setting, deadline: float) -> Result:
        raise NotImplementedError


@dataclass(frozen=True)
class Tests(Stage):
    patterns: Sequence[str]  # of files, under tests/python/
    without: Sequence[str] = ()
    most_processes: int = sys.maxsize

    def files(self, root: Path) -> set[Path]:
        def matching(patterns: Sequence[str]) -> set[Path]:
            return {file for pattern in patterns for file in (root / "tests/python").glob(pattern)}

        return matching(self.patterns) - matching(self.without)

    def run(self, setting: Setting, deadline: float, wrapper: Sequence[str] = ()) -> Result:
        files = self.files(setting.root)
        plan = Plan(
            root=setting.root,
            files=files,
            log_stem=setting.logs / self.name,
            processes=min(setting.processes, self.most_processes),
            deadline=deadline,
            test_seconds=setting.test_seconds,
            pytest_arguments=setting.pytest_arguments,
            wrapper=wrapper,
        )
        return run_tests(plan, setting.stop)


@dataclass(frozen=True)
class Memcheck(Tests):
    def run(self, setting: Setting, deadline: float, wrapper: Sequence[str] = ()) -> Result:
        program = setting.find_program("compute-sanitizer")
        if not program:
            return Result(skipped_because="compute-sanitizer is not installed")
        # Some tests make driver calls fail on purpose, and some start programs that fault.
        options = ["--report-api-errors", "no", "--target-processes", "application-only"]
        command = [*wrapper, program, "--tool", "memcheck", "--error-exitcode", "86", *options]
        result = super().run(setting, deadline, command)
        logs = sorted(setting.logs.glob(f"{self.name}-*.log"))
        text = "".join(log.read_text(errors="replace") for log in logs)
        # Each finding has a heading, and most then name the kernel.
        findings = re.findall(r"(?<!=)={9} (Invalid .*|Error: .*)(?:\n={9} +(at .*))?", text)
        result.problems += list(dict.fromkeys(" ".join(lines).strip() for lines in findings))[:10]
        return result


@dataclass(frozen=True)
class Program(Stage):
    """A Python script whose output belongs in the report."""

    command: Sequence[str]
    needs: Sequence[str] = ()  # programs on PATH or in the toolkit, without which it is skipped

    def run(self, setting: Setting, deadline: float) -> Result:
        if missing := [name for name in self.needs if not setting.find_program(name)]:
            return Result(skipped_because=f"{missing[0]} is not installed")
        log = setting.logs / f"{self.name}.log"
        with child([sys.executable, "-W", "ignore", *self.command], setting.root, log) as process:
            status = None
            while status is None and time.monotonic() < deadline and not setting.stop.is_set():
                status = wait_for(process, 0.1)
        result = Result(output=log.read_text(errors="replace").rstrip())
        if status is None:
            result.cut_short_because = "interrupted" if setting.stop.is_set() else "no time"
        elif status:
            result.problems.append(f"{self.command[0]} {describe_exit(status)}")
        return result
