"""Runs a function's statements: static ones now, and the rest by emitting control flow."""

from __future__ import annotations

import ast
import enum
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from taichi_lite._base.dtypes import is_scalar_type, scalar_type
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.buffers import ArrayValue, domain_of, index_ranges, show_layout
from taichi_lite._language.directives import Grouped, NdRange, RunTimeRange, may_fail
from taichi_lite._language.expr import Expr
from taichi_lite._language.formatting import phrases_of
from taichi_lite._language.native import Operand
from taichi_lite._language.sparse_builder import SparseBuilderEntry
from taichi_lite._language.trace import LoopConfig, Trace
from taichi_lite._language.variables import assign, copy_to_variables, require_place, snapshot
from taichi_lite._storage.description import IndexSpace
from taichi_lite._tracing.accessors import Accessor, has_same_places
from taichi_lite._tracing.choices import ChoosingEvaluator
from taichi_lite._tracing.expressions import OPERATORS, unsupported
from taichi_lite._tracing.source import jumps_in, may_write
from taichi_lite._values.matrix import Matrix, Vector
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import Struct, convert, is_value_type

_ATOMIC_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}


class Exit(enum.Enum):
    """Why the statements after this one are not traced. None means that they are."""

    JUMPED = enum.auto()  # every path has returned, or left a run-time loop's body
    STATIC_BREAK = enum.auto()
    STATIC_CONTINUE = enum.auto()


def in_place_operator(node: ast.AugAssign) -> Any:
    return getattr(operator, "i" + OPERATORS[type(node.op)].__name__.rstrip("_"))


def _own_serial_reason(config: LoopConfig, jumps: set[type[ast.stmt]], axes: int) -> str:
    if config.serial:
        return "ti.loop_config() asks for that, with serialize=True or parallelize=1"
    if ast.Return in jumps:
        return "a `return` can leave it"
    return "" if axes else "it has no axes, and so runs once"


class Walker(ChoosingEvaluator):
    """Walks one call of a function. A subclass says what `return` does."""

    returns_make_loops_serial: ClassVar[bool] = True

    def __init__(self, trace: Trace, function: Callable[..., Any]) -> None:
        super().__init__(trace, function)
        self.run_time_depth = 0  # the run-time branches and loops around the current statement
        # For each enclosing loop: None, or for a static one the `run_time_depth` of its body.
        self._loops: list[int | None] = []
        self.in_parallel_loop = False  # one of this function's own

    def leave_function(self, value: object) -> None:
        raise NotImplementedError

    def execute(self, statements: Iterable[ast.stmt]) -> Exit | None:
        for node in statements:
            try:
                method = self._STATEMENTS.get(type(node))
                if method is None:
                    raise unsupported(node)
                self.trace.step()
                self.locate(node)
                reason: Exit | None = method(self, node)
            except Exception:
                self.culprit = self.culprit or node
                raise
            if reason is not None:
                return reason
        return None

    def _block(self, statements: list[ast.stmt]) -> Exit | None:
        self.blocks.append({})
        reason = self.execute(statements)
        self.end_block()
        return reason

    def end_block(self, *, is_run_time: bool = False) -> None:
        """With `is_run_time`, the block holds the names of a run-time one that has just ended."""
        block = self.blocks.pop()
        if self.enclosing is not None:
            self.enclosing.keep(block, self.run_time_depth + is_run_time)
            self.enclosing.leave_run_time_block(self.run_time_depth)

    def enter_run_time(self) -> int:
        """Begins code that may run any number of times. Gives what `leave_run_time` takes."""
        self.run_time_depth += 1
        outer, self.run_time_start = self.run_time_start, len(self.blocks)
        return outer

    def leave_run_time(self, outer: int) -> None:
        self.run_time_depth -= 1
        self.run_time_start = outer
        if self.enclosing is not None:
            self.enclosing.leave_run_time_block(self.run_time_depth)

    def _run_time_block(self, statements: list[ast.stmt]) -> Exit | None:
        outer = self.enter_run_time()
        reason = self._block(statements)
        self.leave_run_time(outer)
        return reason

    def _expression(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _assign(self, node: ast.Assign) -> None:
        value, static = self.evaluate_header(node.value)
        if static:
            for target in node.targets:
                for name, part in self.destructure(target, value):
                    if isinstance(name, ast.Name) and name.id in self.blocks[-1]:
                        raise TaichiSyntaxError(f"ti.static cannot rebind '{name.id}'")
                    self.alias(name, part)
            return
        first = node.targets[0]
        if len(node.targets) > 1 or isinstance(first, (ast.Tuple, ast.List)) or may_write(first):
            value = snapshot(value)
        for target in node.targets:
            for each, part in self.destructure(target, value):
                if isinstance(each, ast.Name):
                    self.locate(node)
                    self.assign_name(each.id, part)
                else:
                    place = self.evaluate(each)
                    self.locate(node)
                    if isinstance(place, SparseBuilderEntry):
                        raise place.misuse()
                    if type(place) is Accessor:
                        place.set(part)
                    else:
                        assign(place, part)

    def _annotated_assign(self, node: ast.AnnAssign) -> None:
        value_type = self.evaluate(node.annotation)
        if not isinstance(node.target, ast.Name) or not is_value_type(value_type):
            raise TaichiSyntaxError("an annotation gives a name a scalar, matrix or struct type")
        name = node.target.id
        value = convert(value_type, 0 if node.value is None else self.evaluate(node.value))
        existing = self.local(name)
        if isinstance(existing, Expr) and existing.handle.is_place():
            if isinstance(value_type, MatrixType):
                same = value_type.accepts(existing.dtype, existing.get_shape())
            else:
                same = is_scalar_type(value_type) and scalar_type(value_type) is existing.dtype
            if not same:
                raise TaichiSyntaxError(f"'{name}' is already {existing!r}, and keeps that type")
        self.assign_name(name, value)

    def _augmented_assign(self, node: ast.AugAssign) -> None:
        target = self.evaluate(node.target)
        if type(target) is Accessor:
            old, value = snapshot(target.get()), self.evaluate(node.value)
            self.locate(node)
            target.set(in_place_operator(node)(old, value))
            return
        if type(target) is not Expr and not isinstance(target, (Struct, SparseBuilderEntry)):
            require_place(target)
        value = self.evaluate(node.value)
        self.locate(node)
        self.update(node, target, value)

    def update(self, node: ast.AugAssign, target: Any, value: object) -> None:
        """Does `target += value`, or whichever operator the statement has."""
        atomic = _ATOMIC_OPERATORS.get(type(node.op))
        if isinstance(target, SparseBuilderEntry):
            target.update(node.op, value)
        elif isinstance(target, Struct):
            result = in_place_operator(node)(target, value)
            if not has_same_places(target, result):
                assign(target, result)
        elif atomic is None or isinstance(value, Struct):
            target.fill(OPERATORS[type(node.op)](target, value))
        else:
            place = self.trace.place_to_change(target)
            self.session.atomic(atomic, place, self.trace.operand(value, target))

    def _assert(self, node: ast.Assert) -> None:
        condition = self._condition(self.evaluate_test(node.test)[0])
        message = f"assertion failed: {ast.unparse(node.test)}" if self.trace.options.debug else ""
        if node.msg is not None and self.trace.options.debug:
            # As in Python, the message is computed only if it is needed.
            self.session.begin_if(condition)
            self.session.begin_else([])
            message, condition = self.evaluate(node.msg), False
            self.locate(node)
            self.session.check(condition, list(phrases_of(message)))
            self.session.end_if([])
        else:
            self.locate(node)
            self.session.check(condition, [(message, None)])

    def _condition(self, test: object) -> Operand:
        return self.trace.operand(test) if isinstance(test, (Expr, Matrix)) else bool(test)

    def _if(self, node: ast.If) -> Exit | None:
        test, static = self.evaluate_test(node.test)
        if static or not isinstance(test, (Expr, Matrix)):
            # Only the side that Python picks is traced, but a plain `if` still makes loops serial.
            self.trace.serial_depth += not static
            reason = self._block(node.body if test else node.orelse)
            self.trace.serial_depth -= not static
            return reason
        self.locate(node.test)
        self.session.begin_if(self._condition(test))
        first = self._run_time_block(node.body)
        self.session.begin_else([])
        second = self._run_time_block(node.orelse)
        self.locate(node)
        self.session.end_if([])
        return Exit.JUMPED if first and second else None

    def _loop_body(self, node: ast.For | ast.While) -> None:
        self._loops.append(None)
        self._run_time_block(node.body)
        self._loops.pop()
        self.end_block(is_run_time=True)
        self.session.end_loop()

    def _while(self, node: ast.While) -> Exit | None:
        if node.orelse:
            raise TaichiSyntaxError("'else' after a loop is not supported in a kernel")
        jumps = jumps_in(node.body)
        self.trace.locations.note_serial_loop("a `while` loop is never parallel")
        self.session.begin_while(ast.Break in jumps, ast.Continue in jumps)
        self.blocks.append({})
        condition = self._condition(self.evaluate_test(node.test)[0])
        self.session.test_while(condition)
        self._loop_body(node)
        ends_by_return = condition is True and ast.Break not in jumps and ast.Return in jumps
        return Exit.JUMPED if ends_by_return else None

    def _for(self, node: ast.For) -> Exit | None:
        if node.orelse:
            raise TaichiSyntaxError("'else' after a loop is not supported in a kernel")
        # The header may inline functions, whose loops the directive is not meant for.
        config, self.trace.loop_config = self.trace.loop_config, LoopConfig()
        space, static = self.evaluate_header(node.iter)
        if static:
            self.trace.loop_config = config
            return self._static_for(node, space)

        grouped = isinstance(space, Grouped)
        space = space.space if isinstance(space, Grouped) else space
        ranges = self._ranges(node, space)
        jumps = jumps_in(node.body)
        if not self.returns_make_loops_serial:
            jumps.discard(ast.Return)
        self.locate(node)
        serial = self.trace.is_serial_loop(_own_serial_reason(config, jumps, len(ranges)))
        if may_fail(space):
            self.trace.locations.show_calls()
        domain = None
        if isinstance(space, (IndexSpace, ArrayValue)):
            domain = domain_of(self.trace, space)
        handles = self.session.begin_for(
            ranges,
            serial,
            ast.Break in jumps,
            ast.Continue in jumps,
            config.max_threads,
            config.block_size,
            domain,
        )
        self.blocks.append({})
        self._bind_indices(node.target, [Expr(handle) for handle in handles], grouped)
        was_parallel = self.in_parallel_loop
        self.in_parallel_loop |= not serial
        self._loop_body(node)
        self.in_parallel_loop = was_parallel
        if self.trace.cooperates and domain is not None:
            show_layout(self.trace, domain, space)
        return None

    def _ranges(self, node: ast.For, space: object) -> list[tuple[Operand, ...]]:
        if isinstance(space, (range, RunTimeRange)):
            name = getattr(node.target, "id", "_")
            if name != "_" and self.is_local(name):
                raise TaichiSyntaxError(f"'{name}' is already defined; rename the loop variable")
            return [tuple(map(self.trace.index, (space.start, space.stop, space.step)))]
        if isinstance(space, NdRange):
            return [tuple(map(self.trace.index, bounds)) for bounds in space.bounds]
        if isinstance(space, (IndexSpace, ArrayValue)):
            return index_ranges(self.trace, space)
        raise TaichiTypeError(
            f"a loop runs over a range, ti.ndrange, a field or an array argument, not over "
            f"{type(space).__name__}; ti.static(...) unrolls a loop over a Python sequence"
        )

    def _bind_indices(self, target: ast.expr, indices: list[Expr], grouped: bool) -> None:
        value: object = indices
        if grouped:
            if not isinstance(target, ast.Name):
                raise TaichiSyntaxError("a loop over ti.grouped takes one variable")
            value = self.trace.matrix(indices) if indices else Vector([], int)
        elif isinstance(target, ast.Name) and len(indices) <= 1:
            value = indices[0] if indices else None
        elif (count := len(getattr(target, "elts", [target]))) != len(indices):
            raise TaichiSyntaxError(
                f"this loop has {len(indices)} axes but {count} variables; "
                "ti.grouped gives the indices as one vector"
            )
        for name, index in self.destructure(target, value):
            self.alias(name, copy_to_variables(self.trace, getattr(name, "id", ""), index))

    def _static_for(self, node: ast.For, items: Any) -> Exit | None:
        if isinstance(items, IndexSpace):
            raise TaichiSyntaxError("a loop over a field cannot be static")
        reason = None
        self._loops.append(self.run_time_depth)
        for item in items:
            self.blocks.append({})
            self.alias(node.target, item)
            reason = self._block(node.body)
            self.end_block()
            if reason in (Exit.STATIC_BREAK, Exit.JUMPED):
                break
        self._loops.pop()
        return reason if reason is Exit.JUMPED else None

    def _jump(self, node: ast.Break | ast.Continue) -> Exit:
        is_break = isinstance(node, ast.Break)
        static_depth = self._loops[-1]
        if static_depth is None:
            (self.session.break_loop if is_break else self.session.continue_loop)()
            return Exit.JUMPED
        if static_depth != self.run_time_depth:
            raise TaichiSyntaxError(
                f"a static loop cannot {'break' if is_break else 'continue'} on a run-time "
                "condition; make the loop plain, or the `if` static"
            )
        return Exit.STATIC_BREAK if is_break else Exit.STATIC_CONTINUE

    def _return(self, node: ast.Return) -> Exit:
        value = None if node.value is None else self.evaluate(node.value)
        self.locate(node)
        self.leave_function(value)
        return Exit.JUMPED

    _STATEMENTS: ClassVar[dict[type[ast.stmt], Callable[..., Exit | None]]] = {
        ast.Expr: _expression,
        ast.Pass: _pass,
        ast.Assign: _assign,
        ast.AnnAssign: _annotated_assign,
        ast.AugAssign: _augmented_assign,
        ast.Assert: _assert,
        ast.If: _if,
        ast.While: _while,
        ast.For: _for,
        ast.Break: _jump,
        ast.Continue: _jump,
        ast.Return: _return,
    }
