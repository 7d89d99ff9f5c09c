"""Evaluates expressions. What holds only Python values runs in Python; the rest emits IR."""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import TaichiNameError, TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.number import Number
from taichi_lite._language import directives, formatting, sparse
from taichi_lite._language.buffers import domain_of, field_element, index_ranges
from taichi_lite._language.expr import Expr, binary, unary
from taichi_lite._language.trace import Trace
from taichi_lite._language.variables import (
    REBINDABLE,
    assign,
    copy_scalars,
    copy_to_variables,
    is_run_time,
    snapshot,
    unpack,
)
from taichi_lite._storage.description import KernelField, KernelStructField
from taichi_lite._storage.snode import SNode
from taichi_lite._tracing import accessors, callees, comparisons, host_functions
from taichi_lite._tracing.builtin_calls import REPLACEMENTS
from taichi_lite._tracing.enclosing import ComprehensionBlock, Enclosing
from taichi_lite._tracing.run_time_dict import dict_of
from taichi_lite._tracing.source import is_closure, may_write, names_around, source_of
from taichi_lite._values.matrix import Matrix, Vector, holds_run_time_value
from taichi_lite._values.struct import Struct, is_property

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: comparisons.identical,
    ast.IsNot: lambda left, right: comparisons.negated(comparisons.identical(left, right)),
    ast.In: lambda item, whole: comparisons.contains(whole, item),
    ast.NotIn: lambda item, whole: comparisons.negated(comparisons.contains(whole, item)),
}

_CONSTRUCTS = {
    "Set": "a set",
    "SetComp": "a set comprehension",
    "AsyncFunctionDef": "'async'",
    "ClassDef": "defining a class",
    "Delete": "'del'",
    "ImportFrom": "'import'",
    "TryStar": "'try'",
    "YieldFrom": "'yield'",
}
_DISPLAYS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp)
_FIELDS = (KernelField, KernelStructField)
_MISSING = object()


def unsupported(node: ast.AST) -> TaichiSyntaxError:
    kind = type(node).__name__
    return TaichiSyntaxError(
        f"{_CONSTRUCTS.get(kind, repr(kind.lower()))} is not supported in a kernel or a @ti.func"
    )


def _calls_property(owner: object, name: str) -> bool:
    return type(owner) is not Expr and isinstance(getattr(type(owner), name, None), property)


def _fill_field(trace: Trace, field: KernelField | KernelStructField, val: object) -> None:
    value = snapshot(val)
    if isinstance(field, KernelStructField):
        value = field._struct_members()[0].cast(value)
    serial = trace.is_serial_loop()
    ranges, domain = index_ranges(trace, field), domain_of(trace, field)
    indices = trace.session.begin_for(ranges, serial, False, False, 0, 0, domain)
    assign(field_element(trace, field, [Expr(index) for index in indices]), value)
    trace.session.end_loop()


class Evaluator:
    """The names of one call of a function, and the meaning of expressions over them."""

    def __init__(self, trace: Trace, function: Callable[..., Any]) -> None:
        function = inspect.unwrap(function)
        self.trace = trace
        self.session = trace.session
        self.source = source_of(function)
        self.blocks: list[dict[str, object]] = [{}]  # the innermost is last
        self.culprit: ast.expr | ast.stmt | None = None  # the innermost node that has raised
        self.run_time_start = 0  # the first of the blocks within the innermost run-time one
        self.enclosing: Enclosing | None = None  # once this function has defined another
        self._outer = names_around(function)
        self._static_depth = 0
        self._static_call: ast.Call | None = None  # the latest call of ti.static

    def call_plain(
        self, function: Callable[..., Any], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        """Inlines a lambda or a nested function that has no decorator."""
        raise NotImplementedError

    def locate(self, node: ast.expr | ast.stmt) -> None:
        self.trace.locations.mark(node, self.source)

    def evaluate(self, node: ast.expr) -> Any:
        try:
            method = self._EXPRESSIONS.get(type(node))
            if method is None:
                raise unsupported(node)
            value = method(self, node)
        except Exception:
            self.culprit = self.culprit or node
            raise
        if type(value) is Number:
            value.owner.frozen = value
        return value

    def evaluate_header(self, node: ast.expr) -> tuple[object, bool]:
        """The value, and whether the whole expression is a call of `ti.static`."""
        value = self.evaluate(node)
        return value, self._static_call is node

    def evaluate_test(self, node: ast.expr) -> tuple[Any, bool]:
        """The same for an expression of which only the truth counts."""
        if type(node) is ast.BoolOp:
            vars(node)["is_test"] = True
        value, static = self.evaluate_header(node)
        return comparisons.tested(value), static

    def local(self, name: str) -> object:
        for block in reversed(self.blocks):
            if name in block:
                return block[name]
        return _MISSING

    def is_local(self, name: str) -> bool:
        return self.local(name) is not _MISSING

    def assign_name(self, name: str, value: object) -> None:
        target = self.local(name)
        if target is _MISSING:
            self.blocks[-1][name] = copy_to_variables(self.trace, name, value)
        elif type(target) is Expr or not isinstance(target, REBINDABLE):
            assign(target, value)
        else:
            self._rebind(name, value)

    def _rebind(self, name: str, value: object) -> None:
        for block in reversed(self.blocks[self.run_time_start :]):
            if name in block:
                block[name] = copy_to_variables(self.trace, name, value)
                return
        raise TaichiSyntaxError(
            f"'{name}' holds the compile-time value {self.local(name)!r}, which cannot be replaced "
            "inside a run-time branch or loop; give it a number first, or use another name"
        )

    def destructure(self, target: ast.expr, value: object) -> Iterator[tuple[ast.expr, object]]:
        """Pairs each simple target within tuples and lists with its part of the value."""
        if not isinstance(target, (ast.Tuple, ast.List)):
            yield target, value
            return
        targets = list(target.elts)
        stars = [k for k, each in enumerate(targets) if isinstance(each, ast.Starred)]
        values = unpack(value, None if stars else len(targets))
        for k in stars:
            end = len(values) - (len(targets) - k - 1)
            if end < k:
                raise TaichiSyntaxError(f"{len(values)} values are too few to unpack here")
            values[k:end] = [values[k:end]]
            targets[k] = targets[k].value  # type: ignore[attr-defined]
        for each, part in zip(targets, values, strict=True):
            yield from self.destructure(each, part)

    def alias(self, target: ast.expr, value: object) -> None:
        """Binds names in the innermost block to the value itself, not to copies."""
        for name, part in self.destructure(target, value):
            if not isinstance(name, ast.Name):
                raise TaichiSyntaxError("only a plain name can be bound at compile time")
            self.blocks[-1][name.id] = part

    def _name(self, node: ast.Name) -> object:
        name = node.id
        for block in reversed(self.blocks):
            if name in block:
                return block[name]
        for names in self._outer:
            if name in names:
                return names[name]
        # Taichi does not mangle, so its programs may name a global `__x` within a class.
        if (written := getattr(node, "written", name)) != name:
            return self._name(ast.Name(written))
        assigned = name in self.source.assigned_names
        hint = " here; a variable lives only in the block that first assigns it" if assigned else ""
        raise TaichiNameError(f"name '{name}' is not defined{hint}")

    def _constant(self, node: ast.Constant) -> object:
        return node.value

    def _settled(self, node: ast.expr) -> object:
        """Keeps evaluation left to right: reads places now, before later code gets to change them.

        A list that has a name is shared, as in Python, so only one that is written out is read.
        """
        value = self.evaluate(node)
        return self._read(value, is_own=isinstance(node, _DISPLAYS))

    def _read(self, value: object, *, is_own: bool = False) -> object:
        is_copied = isinstance(value, (Expr, Struct)) or (is_own and is_run_time(value))
        return snapshot(value) if is_copied and not self._static_depth else value

    def _items(self, nodes: list[ast.expr], *, for_closure: bool = False) -> list[Any]:
        items: list[Any] = []
        last_write = max((k for k, node in enumerate(nodes) if may_write(node)), default=0)
        for k, node in enumerate(nodes):
            evaluate = self._settled if k < last_write else self.evaluate
            if isinstance(node, ast.Starred):
                entries = unpack(evaluate(node.value), None)
                items += map(self._read, entries) if k < last_write else entries
            elif for_closure and isinstance(node, _DISPLAYS):
                items.append(copy_scalars(self.trace, self.evaluate(node)))
            else:
                items.append(evaluate(node))
        return items

    def _list(self, node: ast.List) -> list[object]:
        return self._items(node.elts)

    def _tuple(self, node: ast.Tuple) -> tuple[object, ...]:
        return tuple(self._items(node.elts))

    def _dict(self, node: ast.Dict) -> object:
        evaluate = self._settled if may_write(node) else self.evaluate
        pairs: list[tuple[object, object]] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                spread: Any = evaluate(value)
                pairs += ((k, self._read(v)) for k, v in spread.items())
            else:
                pairs.append((evaluate(key), evaluate(value)))
        return dict_of(pairs)

    def _comprehend(
        self,
        clauses: list[ast.comprehension],
        produce: Callable[[], None],
        latest: dict[str, object],
    ) -> None:
        if not clauses:
            produce()
            return
        for item in self.evaluate(clauses[0].iter):
            self.trace.step()
            self.blocks.append(block := ComprehensionBlock())
            self.alias(clauses[0].target, item)
            latest |= block
            block.latest = latest
            if all(self.evaluate(condition) for condition in clauses[0].ifs):
                self._comprehend(clauses[1:], produce, latest)
            self.blocks.pop()

    def _comprehended(self, clauses: list[ast.comprehension], parts: list[ast.expr]) -> list[Any]:
        """The values of the parts, in a tuple for each pass through the clauses."""
        repeated = [*parts, *clauses[0].ifs, *clauses[1:]]
        evaluate = self._settled if any(map(may_write, repeated)) else self.evaluate
        rows: list[object] = []
        self._comprehend(clauses, lambda: rows.append(tuple(map(evaluate, parts))), {})
        return rows

    def _list_comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> list[object]:
        return [item for (item,) in self._comprehended(node.generators, [node.elt])]

    def _dict_comprehension(self, node: ast.DictComp) -> object:
        return dict_of(self._comprehended(node.generators, [node.key, node.value]))

    def _slice(self, node: ast.Slice) -> slice:
        parts = (node.lower, node.upper, node.step)
        return slice(*(None if part is None else self.evaluate(part) for part in parts))

    def _subscript(self, node: ast.Subscript) -> object:
        return self._element_of(self.evaluate(node.value), self.evaluate(node.slice), node)

    def _element_of(self, whole: Any, key: Any, node: ast.Subscript) -> object:
        self.locate(node)
        if isinstance(whole, _FIELDS):
            name = getattr(node.value, "id", "") or getattr(node.value, "attr", "")
            return field_element(self.trace, whole, key, name)
        if isinstance(whole, (np.ndarray, dict)) and holds_run_time_value(key):
            # Neither asks for `__index__`, which is what explains the mistake.
            key = tuple(map(operator.index, key)) if type(key) is tuple else operator.index(key)
        if type(node.ctx) is ast.Store and accessors.defines_items(whole):
            return accessors.item_accessor(whole, key)
        try:
            return whole[key]
        except (IndexError, TaichiSyntaxError):
            element = accessors.stand_in_element(self.trace, whole, key, node.slice)
            if element is None:
                raise
            return element

    def _attribute(self, node: ast.Attribute) -> object:
        if isinstance(node.value, ast.Subscript) and node.attr in sparse.LIST_METHODS:
            whole, key = self.evaluate(node.value.value), self.evaluate(node.value.slice)
            owner = sparse.list_at(whole, key) or self._element_of(whole, key, node.value)
        else:
            owner = self.evaluate(node.value)
        if isinstance(owner, _FIELDS):
            if node.attr == "fill":
                return functools.partial(_fill_field, self.trace, owner)
            if node.attr in sparse.LIST_METHODS and not hasattr(owner, node.attr):
                owner = sparse.list_at(owner, None) or owner
        elif node.attr == "deactivate_all" and isinstance(owner, SNode):
            return functools.partial(sparse.deactivate_all, self.trace, owner)
        elif owner is Vector or owner is Matrix:
            return accessors.matrix_attribute(owner, node.attr)
        elif type(node.ctx) is ast.Store and is_property(owner, node.attr):
            return accessors.property_accessor(owner, node.attr)
        elif self.trace.options.debug and _calls_property(owner, node.attr):
            self.locate(node)
        try:
            return getattr(owner, node.attr)
        except AttributeError:
            # Taichi does not mangle, so its programs may have set `__x` by that very name.
            written = getattr(node, "written", node.attr)
            if written == node.attr or not hasattr(owner, written):
                raise
            return getattr(owner, written)

    def _call(self, node: ast.Call) -> object:
        callee = self.evaluate(node.func)
        if callee is directives.static:
            return self._static(node)
        written = [*node.args, *(keyword.value for keyword in node.keywords)]
        args = self._items(written, for_closure=is_closure(callee))
        kwargs: dict[str, object] = {}
        if count := len(node.keywords):
            for keyword, value in zip(node.keywords, args[-count:], strict=True):
                kwargs.update(value if keyword.arg is None else {keyword.arg: value})
            del args[-count:]
        self.locate(node)
        if callee is super and not args and self.source.receiver:
            # Python fills these in from the calling frame, which here is the tracer's.
            args = [self._outer[0]["__class__"], self.blocks[0][self.source.receiver]]
        if self.source.is_in_outside_lambda and callees.is_extreme_of_constants(
            callee, args, kwargs
        ):
            return callee(*args)
        if not self._static_depth:
            if callee is Vector or callee is Matrix:
                callee = self.trace.matrix
            elif inspect.isbuiltin(callee) and callee.__qualname__ == "str.format":
                callee = functools.partial(formatting.format_braces, str(callee.__self__))
            elif inspect.isbuiltin(callee) and callee.__name__ == "get" and is_run_time(args[:1]):
                table: Any = callee.__self__
                callee = functools.partial(comparisons.looked_up, table.items())
            elif id(callee) in callees.HIGHER_ORDER:
                args[:1] = (callees.as_called_from_kernel(f, self.call_plain) for f in args[:1])
                if "key" in kwargs:
                    kwargs["key"] = callees.as_called_from_kernel(kwargs["key"], self.call_plain)
            elif type(callee) is FunctionType and callee.__name__ == "<lambda>":
                callee = callees.as_called_from_kernel(callee, self.call_plain)
        try:
            return REPLACEMENTS.get(id(callee), callee)(*args, **kwargs)
        except Exception:
            refusal = host_functions.refusal_of(callee)
            if refusal is None or not is_run_time((args, kwargs)):
                raise
            raise refusal from None

    def _static(self, node: ast.Call) -> object:
        self._static_depth += 1
        values = self._items(node.args)
        self._static_depth -= 1
        if node.keywords or self._static_call in node.args:
            raise TaichiSyntaxError("ti.static takes plain arguments, and cannot be nested")
        self._static_call = node
        return directives.static(*values)

    def _left_operand(self, value: object, written: ast.expr, right: ast.expr) -> object:
        """Reads it now, if evaluating the right one could change it."""
        if not may_write(right):
            return value
        if type(value) is Expr:
            return value.frozen()
        return self._read(value, is_own=True) if isinstance(written, _DISPLAYS) else value

    def _binary(self, node: ast.BinOp) -> object:
        left = self._left_operand(self.evaluate(node.left), node.left, node.right)
        right = self.evaluate(node.right)
        if isinstance(left, str) and isinstance(node.op, ast.Mod) and holds_run_time_value(right):
            return formatting.format_percent(left, right)
        if self.trace.options.debug:
            self.locate(node)
        return OPERATORS[type(node.op)](left, right)

    def _unary(self, node: ast.UnaryOp) -> object:
        if not isinstance(node.op, ast.Not):
            return OPERATORS[type(node.op)](self.evaluate(node.operand))
        value, _ = self.evaluate_test(node.operand)
        return unary("not", value) if isinstance(value, (Expr, Matrix)) else not value

    def _compare(self, node: ast.Compare) -> object:
        left = self.evaluate(node.left)
        result: object = True
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            left = self._left_operand(left, node.left, comparator)
            if type(comparator) is ast.Set and isinstance(op, (ast.In, ast.NotIn)):
                right: Any = self._items(comparator.elts)
            else:
                right = self.evaluate(comparator)
            holds = self._holds(op, left, right)
            result = binary("and", result, holds) if isinstance(result, (Expr, Matrix)) else holds
            if isinstance(result, (bool, np.bool_)) and not result:
                break
            left = right
        return result

    def _holds(self, op: ast.cmpop, left: Any, right: Any) -> object:
        if isinstance(op, (ast.In, ast.NotIn)):
            if self._static_depth:
                return (left in right) == isinstance(op, ast.In)
            if isinstance(left, DataType) and not self.source.is_in_outside_lambda:
                raise TaichiSyntaxError(
                    f"as in Taichi, 'in' looks for a type such as {left} only inside ti.static(...)"
                )
        elif type(left) is not Expr and comparisons.are_wholes(op, left, right):
            return comparisons.OF_WHOLES[type(op)](left, right)
        return OPERATORS[type(op)](left, right)

    def _joined_string(self, node: ast.JoinedStr) -> formatting.Text | str:
        phrases: list[formatting.Phrase] = []
        for part in node.values:
            if not isinstance(part, ast.FormattedValue):
                phrases.append((self.evaluate(part), None))
                continue
            value = self.evaluate(part.value)
            spec = "" if part.format_spec is None else self.evaluate(part.format_spec)
            if not isinstance(spec, str):
                raise TaichiTypeError("a format specification must be known at compile time")
            if part.conversion == ord("r") and isinstance(value, str):
                value = repr(value)
            phrases += formatting.phrases_of(value, spec)
        return formatting.join(phrases)

    _EXPRESSIONS: ClassVar[dict[type[ast.expr], Callable[..., object]]] = {
        ast.Name: _name,
        ast.Constant: _constant,
        ast.List: _list,
        ast.Tuple: _tuple,
        ast.Dict: _dict,
        ast.ListComp: _list_comprehension,
        ast.GeneratorExp: _list_comprehension,
        ast.DictComp: _dict_comprehension,
        ast.Slice: _slice,
        ast.Subscript: _subscript,
        ast.Attribute: _attribute,
        ast.Call: _call,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.Compare: _compare,
        ast.JoinedStr: _joined_string,
    }
