"""Runs trials, each in a process of its own, and prints their figures side by side."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from packages import OURS

Figures = dict[str, Any]
Row = dict[str, Figures]


def run_script(script: str, *arguments: str, **environment: str) -> Figures:
    command = [sys.executable, str(Path(__file__).with_name(script)), *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | environment
    )
    if done.returncode != 0:
        print(f"{' '.join(arguments)} failed: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return {"right": False, "failed": True}
    line = next(line for line in reversed(done.stdout.splitlines()) if line.startswith("{"))
    return {"right": True, **figures} if (figures := json.loads(line)) else {}


def run_trial(kind: str, **arguments: Any) -> Figures:
    return run_script("trial.py", kind, json.dumps(arguments))


def speedups(row: Row, figure: str = "seconds") -> dict[str, float]:
    """Each right peer's figure over ours."""
    right = {
        column: each[figure] for column, each in row.items() if each.get("right") and figure in each
    }
    ours = right.pop(OURS, None)
    return {column: theirs / ours for column, theirs in right.items()} if ours else {}


class Table:
    def __init__(self, title: str, columns: Sequence[str], rounds: int, unit: str = "ms") -> None:
        self.title, self.columns, self.rounds = title, columns, rounds
        self.scale = {"ms": 1e3, "us": 1e6}[unit]
        self.rows: dict[str, Row] = {}
        print(f"\n{f'{title}, {unit}':24}{''.join(f'{column:>13}' for column in columns)}")

    def add(
        self,
        name: str,
        measure: Callable[[str], Figures],
        remark: Callable[[Figures], str] = lambda _: "",
    ) -> None:
        """The columns take turns, and each keeps its best round. `remark` gets our figures."""
        row = self.rows[name] = {column: measure(column) for column in self.columns}
        for _ in range(self.rounds - 1):
            for column in [column for column in row if row[column].get("right")]:
                again = measure(column)
                if not again["right"] or again["seconds"] < row[column]["seconds"]:
                    row[column] = again
        ratios = speedups(row).values()
        print(
            f"{name:24}{''.join(f'{self.cell(figures):>13}' for figures in row.values())}", end=""
        )
        print(f"{min(ratios):8.2f}x" if ratios else " " * 9, end="")
        print(f"  {remark(row[OURS])}".rstrip() if row[OURS].get("right") else "", flush=True)

    def cell(self, figures: Figures) -> str:
        if figures.get("right"):
            return f"{figures['seconds'] * self.scale:.2f}"
        return "-" if not figures else "FAILED" if "failed" in figures else "WRONG"

    def summarise(self) -> None:
        def show(label: str, ratios: list[float]) -> None:
            if ratios and min(ratios) > 0:
                mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
                print(
                    f"{label}: geometric mean {mean:.2f}x, median {median:.2f}x, "
                    f"worst {min(ratios):.2f}x"
                )

        speed = [speedups(row) for row in self.rows.values()]
        show("against the fastest peer", [min(ratios.values()) for ratios in speed if ratios])
        compiles = [speedups(row, "compile") for row in self.rows.values()]
        for label, rows in (("against Taichi", speed), ("compiles against Taichi's", compiles)):
            show(label, [ratios["taichi"] for ratios in rows if "taichi" in ratios])

    def is_right(self) -> bool:
        return all(row[OURS].get("right") for row in self.rows.values())
