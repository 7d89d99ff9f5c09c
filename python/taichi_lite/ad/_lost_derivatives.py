"""Finds the lines that hand on a float whose derivative Python has dropped on the way."""

from __future__ import annotations

import ast
import os
import sys
import traceback
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from taichi_lite._base.errors import SourceSpan, TaichiRuntimeError, render
from taichi_lite._storage.grid import exported
from taichi_lite.ad._callees import Activation, Arguments
from taichi_lite.ad._definitions import Given, Source, source_of
from taichi_lite.ad._dependence import Dependence, Flow, Level, span_of
from taichi_lite.ad._instructions import expressions_at

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_EXAMPLES = f"{_PACKAGE}examples{os.sep}"
_MOST_FRAMES = 12
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

_Stack = tuple[int, ...]  # the id of each frame's code, and its instruction


def _place(frame: types.FrameType) -> tuple[int, int, int]:
    return id(frame), id(frame.f_code), frame.f_lasti


class _Site(NamedTuple):
    """An instruction of the user's."""

    code: types.CodeType
    offset: int
    line: int

    @staticmethod
    def of(frame: types.FrameType) -> _Site:
        return _Site(frame.f_code, frame.f_lasti, frame.f_lineno)

    def locate(self) -> tuple[Source | None, list[ast.expr]]:
        source = source_of(self.code.co_filename)
        return source, [] if source is None else expressions_at(source, self.code, self.offset)

    def span(self) -> SourceSpan:
        _, nodes = self.locate()
        file = self.code.co_filename
        return span_of(nodes[0], file) if nodes else SourceSpan(file, self.line, 0, 0)


def _outermost(name: str) -> str:
    """A call gives all the members of an argument pack in one argument."""
    return name.partition(".")[0]


class Parameters(NamedTuple):
    """Some parameters of the kernel that the user's line calls."""

    names: tuple[str, ...]  # of all
    positions: tuple[int, ...]

    def given_by(self, call: ast.Call) -> list[ast.expr] | None:
        """Their arguments, or None if those cannot be told from the others."""
        keywords = {each.arg: each.value for each in call.keywords}
        # A method's object and the arguments of a `functools.partial` come first.
        names = list(dict.fromkeys(map(_outermost, self.names)))
        hidden = len(names) - len(keywords) - len(call.args)
        if hidden < 0 or not Given.of(call).is_in_order or not keywords.keys() <= set(names):
            return None
        arguments = dict(zip(names, [*[call.func] * hidden, *call.args], strict=False)) | keywords
        return [arguments[_outermost(self.names[k])] for k in self.positions]


class Loss(NamedTuple):
    """A line's use of a value that lacks some of its derivative."""

    use: SourceSpan
    flow: Flow

    def error(self, mode: str, what: str) -> Exception:
        origin = render(self.flow.origin or self.use)
        return TaichiRuntimeError(
            f"\n{render(self.use)}\nti.ad.{mode} cannot differentiate {what}, which depends on\n"
            f"{origin}\nwhere a plain float or an array takes the place of a value with a "
            "derivative; compute it in a kernel or with functions such as ti.sqrt, or, if it is "
            "meant as a constant, in a function that is decorated with ti.ad.no_grad"
        )


class _Verdict(NamedTuple):
    loss: Loss | None
    callees: dict[tuple[int, str], Any]  # the local names of frames that it relies on
    codes: Sequence[types.CodeType]  # held, so that no others take their ids


class LostDerivatives:
    """Marks where values with derivatives enter Python, and judges the lines that use floats."""

    def __init__(self, level_of: Callable[[Any], Level]) -> None:
        self._level_of = level_of
        self.has_sources = bool(exported)  # whether Python may hold what has a derivative
        # Calls that were under way before the tape cannot have passed it a derivative.
        self._earlier_calls = {_place(frame) for frame, _ in traceback.walk_stack(sys._getframe(1))}
        self._seen: dict[tuple[Level, _Stack], list[_Site]] = {}
        self._unlocated: list[tuple[Level, list[_Site]]] = []
        self._outputs: dict[tuple[_Stack, Parameters], types.CodeType] = {}
        self._marks: dict[ast.AST, Flow] = {}
        self._inner_marks: dict[ast.AST, Flow] = {}
        self._verdicts: dict[tuple[_Stack, Parameters | None], _Verdict] = {}

    def _user_frames(self) -> tuple[list[types.FrameType], _Stack]:
        """The innermost few, innermost first."""
        frames: list[types.FrameType] = []
        stack: list[int] = []
        frame: types.FrameType | None = sys._getframe(2)
        while frame is not None and len(frames) < _MOST_FRAMES:
            code = frame.f_code
            if not code.co_filename.startswith(_PACKAGE) or code.co_filename.startswith(_EXAMPLES):
                if frames and _place(frame) in self._earlier_calls:
                    break
                frames.append(frame)
                stack += id(code), frame.f_lasti
            frame = frame.f_back
        return frames, tuple(stack)

    def mark(self, level: Level) -> None:
        """The calling expression gives a value of this level."""
        frames, stack = self._user_frames()
        if (level, stack) not in self._seen:
            self._seen[level, stack] = sites = list(map(_Site.of, frames))
            self._unlocated.append((level, sites))
            self.has_sources = True

    def mark_outputs(self, parameters: Parameters) -> None:
        """The calling line's kernel has left values with derivatives in these foreign arrays."""
        frames, stack = self._user_frames()
        if not frames or (stack[:2], parameters) in self._outputs:
            return
        site = _Site.of(frames[0])
        self._outputs[stack[:2], parameters] = site.code
        self._verdicts.clear()
        self.has_sources = True
        source, nodes = site.locate()
        for node in nodes:
            if source is not None and isinstance(node, ast.Call):
                for each in parameters.given_by(node) or ():
                    if each in source.written:
                        flow = Flow(Level.LOST, span_of(each, source.file))
                        self._marks[source.written[each]] = flow

    def find(self, parameters: Parameters | None = None) -> Loss | None:
        """Judges what the calling line assigns, or passes to the function that it calls."""
        if not self.has_sources:
            return None
        self._locate_marks()
        frames, stack = self._user_frames()
        verdict = self._verdicts.get((stack, parameters))
        if verdict is None or any(
            frames[number].f_locals.get(name) is not callee
            for (number, name), callee in verdict.callees.items()
        ):
            verdict = self._verdicts[stack, parameters] = self._judge(frames, parameters)
        return verdict.loss

    def here(self) -> Loss:
        """For a loss that is certain, though the source does not show where it happened."""
        return Loss(_Site.of(self._user_frames()[0][0]).span(), Flow(Level.LOST))

    def _locate_marks(self) -> None:
        for level, sites in self._unlocated:
            flow = Flow(level, sites[0].span()) if sites else Flow()
            for number, site in enumerate(sites):
                marks = self._inner_marks if number else self._marks
                source, nodes = site.locate()
                for node in nodes:
                    # A struct's members are read only when it is unpacked.
                    node = source.unpacked.get(node, node) if source else node
                    if level > marks.get(node, Flow()).level:
                        marks[node] = flow
                        self._verdicts.clear()
        self._unlocated.clear()

    def _judge(self, frames: list[types.FrameType], parameters: Parameters | None) -> _Verdict:
        codes = [frame.f_code for frame in frames]
        if not frames:
            return _Verdict(None, {}, codes)
        site = _Site.of(frames[0])
        walk = Dependence(self._marks, self._inner_marks, self._level_of)
        source, nodes = site.locate()
        activation = _running(frames, 0)
        if source is None or activation is None:
            flow = self._guess(site)
        else:
            flow = walk.solve(
                [each for node in nodes for each in _used_by(node, source, parameters)], activation
            )
            # As in x.from_numpy([a[0], a[1]]), where the call itself makes the array.
            converted = [
                self._marks.get(node, Flow()) for node in nodes if isinstance(node, ast.Call)
            ]
            flow = max((flow, *converted), key=lambda each: each.level)
        loss = Loss(site.span(), flow) if flow.level >= Level.COPIED else None
        return _Verdict(loss, walk.names.callees, codes)

    def _guess(self, use: _Site) -> Flow:
        """Without source, any loss in the same function may be the one that reaches the use."""
        least = Level.TRACKED if "math" in use.code.co_names else Level.COPIED
        for (level, _), sites in self._seen.items():
            if level >= least and sites and sites[0].code is use.code:
                return Flow(max(level, Level.COPIED), sites[0].span())
        return Flow()


def _used_by(node: ast.expr, source: Source, only: Parameters | None = None) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return (only and only.given_by(node)) or [
            *node.args,
            *(each.value for each in node.keywords),
        ]
    return [source.stored[node]] if node in source.stored else []


def _running(frames: list[types.FrameType], number: int) -> Activation | None:
    """The activation of a frame, linked to those of its callers."""
    source, nodes = _Site.of(frames[number]).locate()
    if source is None or not nodes:
        return None
    while frames[number].f_code.co_name in _COMPREHENSIONS and number + 1 < len(frames):
        number += 1
    frame = frames[number]
    activation = Activation(source.scopes[nodes[0]].function, frame.f_globals, frame.f_locals)
    activation.frame_number = number
    if number + 1 < len(frames) and (caller := _running(frames, number + 1)) is not None:
        activation.outer = caller
        calls = _Site.of(frames[number + 1]).locate()[1]
        if len(calls) == 1 and isinstance(calls[0], ast.Call):
            activation.arguments = Arguments(caller, Given.of(calls[0]))
        else:
            given = [each for node in calls for each in _used_by(node, caller.scope.source)]
            activation.arguments = Arguments(caller, Given(given, is_in_order=False))
    return activation
