"""Takes sparse trees back to what was active earlier, as a tape's backward pass needs them.

Only active cells have gradients. So where a cell was activated or deactivated, going back past
that moment ends its gradient, as going back past an assignment does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._storage.scalar import Scalar
from taichi_lite._storage.shadows import BORROWED
from taichi_lite._storage.snode import place_shadows, share_cells
from taichi_lite._storage.tree import Tree, live_trees


def scalar_view(scalar: Scalar) -> _core.FieldView:
    leaf = scalar.leaf
    assert leaf is not None
    parts = scalar.dtype.code, (), *leaf._index_space(), [leaf._component()]
    return _core.FieldView(leaf._tree.runtime.core, *parts)


def _lies_in(scalar: Scalar, tree: Tree | None) -> bool:
    """Whether it is below one of the tree's sparse nodes."""
    return scalar.leaf is not None and scalar.leaf._tree is tree and scalar.leaf._is_sparse


def sparse_scalars(tree: Tree | None) -> list[Scalar]:
    return [each for each in tree.scalars.members() if _lies_in(each, tree)] if tree else []


def saved_tree(sparse: _core.SparseTree, scalars: list[Scalar]) -> list[Any]:
    """What is active and the scalars' values, in the order in which to restore them.

    A loaded module's tree has no `Scalar`s, so all its data is saved.
    """
    is_loaded = all(tree.allocated_sparse() is not sparse for tree in live_trees())
    views = _core.SavedModule.words_of(sparse) if is_loaded else map(scalar_view, scalars)
    return [_core.SavedActivity(sparse), *map(_core.SavedCells, views)]


def _zero(view: _core.FieldView, numbers: Any) -> None:
    _core.write_scalars(view, numbers, np.zeros(len(numbers)))


def _name_of(scalar: Scalar) -> str:
    element = scalar.element()
    return f"'{element.name}'" if element and element.name else "a sparse field"


class _Separate(NamedTuple):
    """A scalar whose derivative is not active where it is, as one in another node or tree."""

    primal: Scalar
    derivative: Scalar


class TreeRecord:
    """What one tape or forward mode knows about a tree."""

    def __init__(self, sparse: _core.SparseTree, role: str) -> None:
        self.sparse, self._role = sparse, role
        self._tree = next((t for t in live_trees() if t.allocated_sparse() is sparse), None)
        self.is_used = False  # other than in a `no_grad` function
        self.is_needed = False  # a step so far depends on what is active now
        self.is_saved = False  # the backward pass may change what is active
        self.is_deactivated = False
        self.is_recomputed = False  # a hand-written gradient has deactivated cells
        self._has_gone_back = False
        self._last_saved: _core.SavedActivity | None = None
        self._seeds: list[_core.SavedCells] = []

    @property
    def scalars(self) -> list[Scalar]:
        return sparse_scalars(self._tree)

    @property
    def holds_only_derivatives(self) -> bool:
        return self._tree is not None and bool(self._tree.roles) and None not in self._tree.roles

    @property
    def has_derivatives(self) -> bool:
        return any(each.role in (self._role, BORROWED[self._role]) for each in self.scalars)

    def place_borrowed(self) -> bool:
        """Makes room for each derivative that a field may borrow, and tells whether it had to."""
        role = self._role
        wanted = [each for each in self.scalars if each.may_borrow(role)]
        return self._place([each for each in wanted if not _has_placed(each, role)], BORROWED[role])

    def place_marks(self) -> bool:
        return self._place([each for each in self.scalars if each.shadow("marks")], "marks")

    def _place(self, scalars: list[Scalar], role: str) -> bool:
        missing = [each for each in scalars if not _has_placed(each, role)]
        if missing:
            place_shadows(missing, role)
        return bool(missing)

    @functools.cached_property
    def _separate(self) -> list[_Separate]:
        """Those that have the primal or the derivative in this tree."""
        found = []
        for primal in (each for tree in live_trees() for each in tree.scalars.members()):
            derivative = primal.shadow(self._role)
            if primal.leaf is None or derivative is None or derivative.leaf is None:
                continue
            is_here = _lies_in(primal, self._tree) or _lies_in(derivative, self._tree)
            if is_here and not share_cells(primal.leaf, derivative.leaf):
                found.append(_Separate(primal, derivative))
        return found

    def _separate_of_own_fields(self) -> Iterator[_Separate]:
        return (each for each in self._separate if _lies_in(each.primal, self._tree))

    def check_refill(self, kernel_name: str) -> None:
        for primal, _ in self._separate_of_own_fields():
            raise TaichiRuntimeError(
                f"cannot differentiate {kernel_name}(), which both deactivates and uses cells in "
                f"the tree of {_name_of(primal)}, whose .{self._role} has cells of its own; place "
                "that beside its field, or deactivate in another kernel"
            )

    def spare_guests(self, perform: Callable[[], Any]) -> Any:
        """Keeps the derivatives of fields that lie elsewhere from a deactivation of this tree."""
        guests = [pair for pair in self._separate if not _lies_in(pair.primal, self._tree)]
        views = [scalar_view(pair.derivative) for pair in guests]
        kept = [(v, cells := _core.active_scalars(v), _core.read_scalars(v, cells)) for v in views]
        result = perform()
        for each in kept:
            _core.write_scalars(*each)
        return result

    def deactivate(self, perform: Callable[[], Any]) -> Any:
        """Also zeroes the separate derivatives of the cells that `perform` deactivates."""
        pairs = [tuple(map(scalar_view, pair)) for pair in self._separate_of_own_fields()]
        before = [_core.active_scalars(primal) for primal, _ in pairs]
        result = self.spare_guests(perform)
        for (primal, derivative), cells in zip(pairs, before, strict=True):
            _zero(derivative, np.setdiff1d(cells, _core.active_scalars(primal), True))
        return result

    def expect_change(self, *, deactivates: bool) -> None:
        """Comes before a change to what is active."""
        if deactivates and not self.is_deactivated:
            # That zeroes the gradients too, from which the backward pass was to start.
            self._seeds = [_core.SavedCells(scalar_view(each)) for each in self._gradients()]
        self.is_saved = True
        self.is_deactivated = self.is_deactivated or deactivates

    def save_activity(self) -> _core.SavedActivity:
        saved = _core.SavedActivity(self.sparse)
        if self._last_saved is not None:
            saved.share_with(self._last_saved)
        self._last_saved = saved
        return saved

    def _gradients(self) -> list[Scalar]:
        return [each for each in self.scalars if each.role == "grad"]

    def go_back_to(self, saved: _core.SavedActivity) -> None:
        self._has_gone_back = True
        self._restore(saved, self._separate)

    def _restore(self, saved: _core.SavedActivity, pairs: list[_Separate]) -> None:
        """A separate derivative keeps its values where its field is active before and after."""
        kept = []
        for pair in pairs:
            primal, derivative = map(scalar_view, pair)
            follows_primal = _lies_in(pair.primal, self._tree)
            cells = _core.active_scalars(primal if follows_primal else derivative)
            values = _core.read_scalars(derivative, cells)
            _zero(derivative, cells)
            kept.append((primal if follows_primal else None, derivative, cells, values))
        saved.restore()
        for followed, derivative, cells, values in kept:
            stays = np.ones(len(cells), bool)
            if followed is not None:
                _zero(derivative, active := _core.active_scalars(followed))
                stays = np.isin(cells, active, assume_unique=True)
            _core.write_scalars(derivative, cells[stays], values[stays])

    def begin_backward(self) -> Callable[[], str | None]:
        """Gives what puts the tree back as it is now, and names a field that loses its gradient."""
        for seeds in self._seeds:
            seeds.restore_over_zeros()
        values = [each for each in self.scalars if each.role not in ("grad", BORROWED["grad"])]
        return functools.partial(self._end_backward, saved_tree(self.sparse, values))

    def _end_backward(self, final: list[Any]) -> str | None:
        if not (self._has_gone_back or self.is_deactivated):
            return None
        may_lose = self.is_deactivated and not self.is_recomputed
        gradients = [
            (each, _core.SavedCells(scalar_view(gradient)))
            for each in (self.scalars if may_lose else ())
            if (gradient := each.shadow("grad")) and _lies_in(gradient, self._tree)
        ]
        activity, *values = final
        self._restore(activity, [p for p in self._separate if _lies_in(p.derivative, self._tree)])
        for each in values:
            each.restore()
        return next((_name_of(each) for each, saved in gradients if not saved.is_current()), None)


def _has_placed(scalar: Scalar, role: str) -> bool:
    shadow = scalar.shadow(role)
    return shadow is not None and shadow.leaf is not None


class Trees:
    def __init__(self, role: str) -> None:
        self._role = role
        self.known: dict[_core.SparseTree, TreeRecord] = {}
        self.rewound: list[TreeRecord] = []  # those that the backward pass may take back

    def of(self, sparse: _core.SparseTree) -> TreeRecord:
        if sparse not in self.known:
            self.known[sparse] = TreeRecord(sparse, self._role)
        return self.known[sparse]

    def rewind(self, run_steps: Callable[[], None], *, has_hand_written: bool) -> None:
        """Runs a backward pass, and then leaves the trees as they are now."""
        self.rewound = [
            tree
            for tree in self.known.values()
            if tree.is_saved or (has_hand_written and tree.is_used)
        ]
        ends = [tree.begin_backward() for tree in self.rewound]
        try:
            run_steps()
        finally:
            losers = [end() for end in ends]
        for name in filter(None, losers):
            raise TaichiRuntimeError(
                f"the loss depends on what {name} held on entry to the ti.ad.Tape, in cells that "
                "its block has left inactive, where .grad cannot hold the gradient; deactivate "
                "them before or after the block, or place .grad in a node of its own"
            )
