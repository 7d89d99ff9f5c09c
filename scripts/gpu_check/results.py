"""What a stage of the check found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    test: str
    outcome: Literal["passed", "failed", "skipped"]
    reason: str = ""
    lacked_memory: bool = False


@dataclass
class Result:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    not_run: list[str] = field(default_factory=list)
    deselected: int = 0
    problems: list[str] = field(default_factory=list)  # failures that are no single test's
    notes: list[str] = field(default_factory=list)
    output: str = ""
    skipped_because: str = ""
    cut_short_because: str = ""
    seconds: float = 0

    def with_outcome(self, outcome: str) -> list[Verdict]:
        return [verdict for verdict in self.verdicts.values() if verdict.outcome == outcome]

    @property
    def failed(self) -> bool:
        return bool(self.problems or self.with_outcome("failed"))
