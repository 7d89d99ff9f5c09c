"""`a if c else b`, `and` and `or`, which evaluate only the side that they need, and `:=`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import ClassVar, cast

from taichi_lite._base.errors import TaichiRuntimeError, TaichiSyntaxError
from taichi_lite._language import ops
from taichi_lite._language.expr import Expr, binary, unary
from taichi_lite._language.trace import Trace
from taichi_lite._language.variables import (
    NUMERIC,
    REBINDABLE,
    Packed,
    copy_to_variables,
    map_numeric,
    snapshot,
)
from taichi_lite._tracing.comparisons import tested
from taichi_lite._tracing.expressions import Evaluator
from taichi_lite._tracing.source import has_walrus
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
        """Runs one side or the other, as the test decides at run time.

        The variables that `:=` makes on the first side live on, and are zero after the other.
        """
        self.session.begin_if(self.trace.operand(test))
        first, named = self._side(if_true)
        carried = Packed(self.trace, named)
        self.session.begin_else([*first.operands, *carried.operands])
        second, also_named = self._side(if_false)
        second.require_like(first, "the two sides of a run-time choice")
        others = Packed(
            self.trace, {k: also_named.get(k, map_numeric(ops.zero, v)) for k, v in named.items()}
        )
        others.require_like(carried, "the values that ':=' gives on the two sides of a choice")
        handles = iter(self.session.end_if([*second.operands, *others.operands]))
        result = first.rebuild(handles)
        for name, value in cast("dict[str, object]", carried.rebuild(handles)).items():
            self._define(name, value)
        return result

    def _side(self, evaluate: Callable[[], object]) -> tuple[Packed, dict[str, object]]:
        """Its value, and the variables that it has made."""
        self.blocks.append({})
        return Packed(self.trace, evaluate()), self.blocks.pop()

    def _conditional(self, node: ast.IfExp) -> object:
        test, static = self.evaluate_test(node.test)
        if isinstance(test, (Expr, Matrix)) and not static:
            if test.ndim:
                mask = snapshot(test)
                return ops.select(mask, *self._items([node.body, node.orelse]))  # type: ignore[arg-type]
            first, second = node.body, node.orelse
            if has_walrus(second) and not has_walrus(first):
                test, first, second = unary("not", test), second, first
            return self._choose(test, lambda: self.evaluate(first), lambda: self.evaluate(second))
        if static or self._static_depth or self.source.is_in_outside_lambda:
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
        named = self.blocks[count]
        del self.blocks[count:]
        for name, variable in named.items():  # as after a run-time choice, they are zero
            self._define(name, map_numeric(ops.zero, variable))
        if type(rival) is Expr:
            rival = ops.zero(rival)
        elif type(value) is not Expr or not isinstance(rival, NUMERIC):
            return value
        return Expr(self.session.select([True, *map(self.trace.operand, (value, rival))]))

    def _operand(self, node: ast.BoolOp, position: int) -> object:
        """In a condition, `n > 0 and ray` may mix values of all kinds."""
        if not getattr(node, "is_test", False):
            return self.evaluate(node.values[position])
        value, _ = self.evaluate_test(node.values[position])
        return value if isinstance(value, NUMERIC) else bool(value)

    def _boolean(self, node: ast.BoolOp, start: int = 0) -> object:
        value = self._operand(node, start)
        if start + 1 == len(node.values):
            return value
        is_and = isinstance(node.op, ast.And)

        def rest() -> object:
            return self._boolean(node, start + 1)

        outcome = tested(value)
        if not isinstance(outcome, (Expr, Matrix)):
            return rest() if bool(outcome) == is_and else value
        test = +self.trace.lift(outcome)
        if test.ndim:
            return binary("and" if is_and else "or", test, rest())
        first = test if outcome is value else value
        if is_and:
            return self._choose(test, rest, lambda: first)
        if has_walrus(node):
            return self._choose(unary("not", test), rest, lambda: first)
        return self._choose(test, lambda: first, rest)

    def _named(self, node: ast.NamedExpr) -> object:
        value = self.evaluate(node.value)
        if isinstance(self.local(node.target.id), REBINDABLE):
            raise TaichiSyntaxError(
                f"':=' cannot replace the compile-time value '{node.target.id}'"
            )
        if self.is_local(node.target.id):
            self.assign_name(node.target.id, value)
        else:
            self._define(node.target.id, value)
        return snapshot(self.local(node.target.id))

    def _define(self, name: str, value: object) -> None:
        """A new variable of `:=`, which outlasts any comprehension around it."""
        block = next(each for each in reversed(self.blocks) if type(each) is dict)
        block[name] = copy_to_variables(self.trace, name, value)

    _EXPRESSIONS: ClassVar = Evaluator._EXPRESSIONS | {
        ast.IfExp: _conditional,
        ast.BoolOp: _boolean,
        ast.NamedExpr: _named,
    }
