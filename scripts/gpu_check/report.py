"""The text that a user pastes into a bug report. It names no user, host or private folder."""

from __future__ import annotations

import contextlib
import getpass
import re
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gpu_check.results import Result

_REASON_LENGTH = 240
_TESTS_FOR_A_REASON = 10


def anonymous(text: str, root: Path) -> str:
    folders = {
        str(Path.home()): "~",
        tempfile.gettempdir(): "<tmp>",
        sys.base_prefix: "<python>",
        sys.prefix: "<python>",
        str(root): ".",
    }
    for folder in sorted(folders.keys() - {"/", "/usr"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.>~]){re.escape(folder)}(?![\w.-])", folders[folder], text)
    text = re.sub(r"/(?:home|Users)/[^/\s'\"]+", "~", text)
    text = re.sub(r"pytest-of-[^/\s]+", "pytest", text)
    text = re.sub(r"\b(GPU|MIG)-[0-9a-f-]{8,}", r"\1-<id>", text)
    host = socket.gethostname()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    for name, stand_in in names.items():
        # These identify nobody, and are words of the report.
        if name not in ("", "root", "cuda", "gpu", "python", "test", "tests"):
            text = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", stand_in, text)
    return text


def status_of(results: Iterable[Result]) -> str:
    results = list(results)
    if any(result.failed for result in results):
        return "FAILED"
    return "CUT SHORT" if any(result.cut_short_because for result in results) else "passed"


def summary_of(result: Result) -> str:
    if result.skipped_because:
        return f"skipped: {result.skipped_because}"
    counts = Counter[str](verdict.outcome for verdict in result.verdicts.values())
    counts.update({"not run": len(result.not_run), "deselected": result.deselected})
    kinds = ("passed", "failed", "skipped", "not run", "deselected")
    parts = [", ".join(f"{counts[kind]} {kind}" for kind in kinds if counts[kind]), *result.notes]
    if result.cut_short_because:
        parts.append(f"cut short: {result.cut_short_because}")
    return f"{status_of([result]):10}{result.seconds:4.0f} s  {'; '.join(filter(None, parts))}"


def _short(reason: str, root: Path) -> str:
    # Names go first, since half a name would not be recognised.
    reason = " ".join(anonymous(reason, root).split())
    return reason if len(reason) <= _REASON_LENGTH else f"{reason[: _REASON_LENGTH - 3]}..."


def _failures(results: Mapping[str, Result], root: Path) -> Iterator[str]:
    for stage, result in results.items():
        yield from (f"[{stage}] {_short(problem, root)}" for problem in result.problems)
        tests: dict[str, list[str]] = {}
        for verdict in sorted(result.with_outcome("failed"), key=lambda verdict: verdict.test):
            tests.setdefault(_short(verdict.reason, root), []).append(verdict.test)
        for reason, names in tests.items():
            yield from (f"[{stage}] {name}" for name in names[:_TESTS_FOR_A_REASON])
            if names[_TESTS_FOR_A_REASON:]:
                yield f"[{stage}] and {len(names) - _TESTS_FOR_A_REASON} more"
            yield f"    {reason}"


def _tally(subjects: Iterable[str]) -> list[str]:
    return [f"{count:5}  {subject}" for subject, count in Counter(subjects).most_common()]


def render(facts: Mapping[str, str], results: Mapping[str, Result], root: Path) -> str:
    everything = results.values()
    skips = [verdict for result in everything for verdict in result.with_outcome("skipped")]
    not_run = [test for result in everything for test in result.not_run]
    sections = {
        "taichi_lite GPU check": [f"{label:14}{fact}" for label, fact in facts.items()],
        "Stages": [f"{name:14}{summary_of(result)}".rstrip() for name, result in results.items()],
        "Failures": list(_failures(results, root)),
        "Not run (--minutes gives more time)": _tally(
            str(Path(t.partition("::")[0]).parent) for t in not_run
        ),
        "Skipped": _tally(
            _short(skip.reason, root) + ("" if "::" in skip.test else " (whole files)")
            for skip in skips
        ),
        **{name.capitalize(): result.output.splitlines() for name, result in results.items()},
    }
    text = "\n\n".join(
        "\n".join([f"## {title}", *lines]) for title, lines in sections.items() if lines
    )
    return f"```text\n{anonymous(text, root)}\n```"
