"""Draws how many times faster taichi_lite is than each peer."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = {"taichi": "#4477aa", "quadrants": "#66ccee", "numba": "#ee6677", "torch": "#ccbb44"}


def draw(tables: Mapping[str, Mapping[str, Mapping[str, float]]], path: Path) -> None:
    """`tables[title][workload][peer]` is the peer's time over ours."""
    heights = [len(rows) + 1 for rows in tables.values()]
    figure = Figure(figsize=(7, 0.8 + 0.24 * sum(heights)), layout="constrained")
    plots = figure.subplots(len(tables), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    marks = {}
    for plot, (title, rows) in zip(plots, tables.items(), strict=True):
        for height, ratios in enumerate(rows.values()):
            for peer, ratio in ratios.items():
                marks[peer] = plot.scatter(ratio, height, color=COLOURS[peer], zorder=3)
        plot.set_yticks(range(len(rows)), list(rows))
        plot.set_ylim(len(rows) - 0.5, -0.5)
        plot.set_title(title, loc="left", fontsize=10, fontweight="bold")
        plot.axvline(1, color="black", linewidth=1)
        plot.grid(color="#e4e4e4")
    plots[-1].set_xscale("log", base=2)
    plots[-1].xaxis.set_major_formatter("{x:g}x")
    plots[-1].set_xlabel("the peer's time over taichi_lite's")
    figure.legend(marks.values(), marks.keys(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
