"""`a if c else b`, `and` and `or`, which evaluate only the side that they need."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import ClassVar

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._language import ops
from taichi_lite._language.expr import Expr, binary
from taichi_lite._language.trace import Trace
from taichi_lite._language.variables import NUMERIC, Packed, snapshot
from taichi_lite._tracing.comparisons import tested
from taichi_lite._tracing.expressions import Evaluator
from taichi_lite._values.matrix import Matrix


def _probe(trace: Trace, evaluate: Callable[[], object]) -> object:
    """The value, of which only the type may be used, or None if it raises. No code is left.

    Python would not evaluate it at all, so its mistakes do not count.
    """
    state = len(trace.calls), trace.serial_depth, trace.loop_config, trace.is_probing
    recursive_calls = trace.real_calls.made
    draft = trace.session.begin_draft()
    trace.is_probing = True
    try:
        return evaluate()
    except (TaichiRuntimeError, MemoryError):
        raise
    except Exception:
        if trace.real_calls.made != recursive_calls:
            raise  # the frontend may hold half of a recursive function
        return None
    finally:
        trace.session.drop_draft(draft)
        depth, trace.serial_depth, trace.loop_config, trace.is_probing = state
        del trace.calls[depth:]


class ChoosingEvaluator(Evaluator):
    """Also evaluates the expressions that branch."""

    def _choose(
        self, test: object, if_true: Callable[[], object], if_false: Callable[[], object]
    ) -> object:
        """Runs one side or the other, as the test decides at run time."""
        self.session.begin_if(self.trace.operand(test))
        first = Packed(self.trace, if_true())
        self.session.begin_else(first.operands)
        second = Packed(self.trace, if_false())
        second.require_like(first, "the two sides of a run-time choice")
        return first.rebuild(self.session.end_if(second.operands))

    def _conditional(self, node: ast.IfExp) -> object:
        test, static = self.evaluate_header(node.test)
        test = tested(test)
        if isinstance(test, (Expr, Matrix)) and not static:
            if test.ndim:
                mask = snapshot(test)
                return ops.select(mask, *self._items([node.body, node.orelse]))  # type: ignore[arg-type]
            return self._choose(
                test, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
            )
        if static or self._static_depth:
            return self.evaluate(node.body if test else node.orelse)
        return self._promoted_choice(bool(test), node)

    def _promoted_choice(self, test: bool, node: ast.IfExp) -> object:
        """If either side is a run-time value, the result has both sides' common type."""
        value = self.evaluate(node.body if test else node.orelse)
        if not isinstance(value, NUMERIC):
            return value
        count = len(self.blocks)
        self.blocks.append({})
        rival = _probe(self.trace, lambda: self.evaluate(node.orelse if test else node.body))
        self.culprit, self._static_depth = None, 0
        del self.blocks[count:]
        if type(rival) is Expr:
            rival = ops.zero(rival)
        elif type(value) is not Expr or not isinstance(rival, NUMERIC):
            return value
        return Expr(self.session.select([True, *map(self.trace.operand, (value, rival))]))

    def _boolean(self, node: ast.BoolOp, start: int = 0) -> object:
        value = self.evaluate(node.values[start])
        if start + 1 == len(node.values):
            return value
        is_and = isinstance(node.op, ast.And)

        def rest() -> object:
            return self._boolean(node, start + 1)

        if not isinstance(value, (Expr, Matrix)):
            return rest() if bool(value) == is_and else value
        first = +self.trace.lift(value)
        if first.ndim:
            return binary("and" if is_and else "or", first, rest())
        if is_and:
            return self._choose(first, rest, lambda: first)
        return self._choose(first, lambda: first, rest)

    _EXPRESSIONS: ClassVar = Evaluator._EXPRESSIONS | {
        ast.IfExp: _conditional,
        ast.BoolOp: _boolean,
    }
