"""Runs a forward kernel that writes down the values which it destroys, in a long enough log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from taichi_lite._base import _core
from taichi_lite._base.dtypes import u32
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray
from taichi_lite.ad import _foreign
from taichi_lite.ad._analysis import ReversePlan
from taichi_lite.ad._buffers import saved_box
from taichi_lite.ad._launch import Launch
from taichi_lite.ad._trees import saved_tree


def _saved_outputs(launch: Launch) -> list[Any]:
    saved: list[Any] = []
    for tree, deactivates in launch.tree_changes():
        saved += saved_tree(tree.sparse, tree.scalars if deactivates else [])
    for number, box in launch.analysis.writes.boxes(launch.call, launch.read):
        buffer = launch.buffers[number]
        if buffer is not None and buffer.view is not None:
            saved.append(saved_box(buffer.view, box))
        elif buffer is not None and _foreign.can_copy(buffer.array):
            saved.append(_foreign.Part.of(buffer.array, box))
        else:
            raise TaichiRuntimeError(
                f"cannot differentiate {launch.analysis.name}(): it overwrites values in a loop "
                "of unknown length, so it may write only to fields, ndarrays, NumPy arrays and "
                "tensors"
            )
    return saved


def _words_used(log: Ndarray) -> int:
    view = log._host_view()
    return int(view.read(0, 0)) + (int(view.read(1, 0)) << 32)


def run_with_log(
    launch: Launch, plan: ReversePlan, run: Callable[..., Any], values: Sequence[Any]
) -> tuple[Any, Ndarray]:
    """Gives the result of `run(*values, log)`, and the log."""
    assert plan.log_size is not None
    if (words := plan.log_size.evaluate(launch.call, launch.read)) is not None:
        log = ScalarNdarray(u32, words)
        return run(*values, log), log
    # Only running it tells the length. If the last one will not do, it is undone and runs again.
    saved, is_repeat = _saved_outputs(launch), False
    while True:
        words = max(plan.log_size.least, plan.last_log_words * 5 // 4)
        log = ScalarNdarray(u32, words)
        log._host_view().write(_core.LOG_SILENCE_WORD, 0, int(is_repeat))
        result = run(*values, log)
        plan.last_log_words = _words_used(log)
        if plan.last_log_words <= words:
            return result, log
        is_repeat = True
        for each in saved:
            each.restore()
