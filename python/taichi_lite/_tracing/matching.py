"""The `match` statement, which becomes a chain of branches."""

from __future__ import annotations

import ast
from typing import ClassVar

from taichi_lite._language.variables import is_run_time, snapshot
from taichi_lite._tracing.comparisons import Truth, truth
from taichi_lite._tracing.names import assigned_names
from taichi_lite._tracing.patterns import Matcher, Outcome
from taichi_lite._tracing.statements import Exit, Walker


class MatchingWalker(Walker):
    """Also runs `match`."""

    def _match(self, node: ast.Match) -> Exit | None:
        subject, static = self.evaluate_header(node.subject)
        # As under a plain `if`, loops are serial even where Python picks the case.
        self.trace.serial_depth += not static
        reason = self._cases(node, 0, snapshot(subject))
        self.trace.serial_depth -= not static
        return reason

    def _cases(self, node: ast.Match, first: int, subject: object) -> Exit | None:
        for number, case in enumerate(node.cases[first:], first):
            self.blocks.append({})
            taken = self._is_taken(case, subject)
            if taken is True:
                reason = self._block(case.body)
                self.end_block()
                return reason
            if taken is False:
                self.end_block()
                continue
            self.session.begin_if(taken.handle)
            own = self._run_time_block(case.body)
            self.end_block(is_run_time=True)
            self.session.begin_else([])
            outer = self.enter_run_time()
            later = self._cases(node, number + 1, subject)
            self.leave_run_time(outer)
            self.locate(node)
            self.session.end_if([])
            return Exit.JUMPED if own and later else None
        return None

    def _is_taken(self, case: ast.match_case, subject: object) -> Truth:
        """Binds the captures too, which the guard may use."""
        try:
            outcome = Matcher(self.evaluate).test(case.pattern, subject)
            if outcome.matches is False:
                return False
            self._bind_captures(case, outcome)
        except Exception:
            self.culprit = self.culprit or case.pattern  # type: ignore[assignment]
            raise
        if (guard := case.guard) is None:
            return outcome.matches

        def holds() -> Truth:
            return truth(self.evaluate_test(guard)[0])

        if outcome.matches is True:
            return holds()
        return truth(self._choose(outcome.matches, holds, lambda: False))

    def _bind_captures(self, case: ast.match_case, outcome: Outcome) -> None:
        for name, value in outcome.captures.items():
            if not self.is_local(name):
                changes = name in assigned_names(ast.Module(case.body, []))
                if changes or is_run_time(value):
                    self.assign_name(name, value)
                else:
                    self.blocks[-1][name] = value
            elif isinstance(outcome.matches, bool):
                self.assign_name(name, value)
            else:
                self.session.begin_if(outcome.matches.handle)
                outer = self.enter_run_time()
                self.assign_name(name, value)
                self.leave_run_time(outer)
                self.session.end_if([])

    _STATEMENTS: ClassVar = Walker._STATEMENTS | {ast.Match: _match}
