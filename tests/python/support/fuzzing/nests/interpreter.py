"""Runs a kernel's source in NumPy, with all the iterations of a parallel loop in step.

A value is a NumPy scalar, an array with an entry for each iteration, or a list of those for a
vector. The kernel must be free of races, so that this order is as good as any other.
"""

import ast
import math
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from ..reference import DTYPES

ALL, NONE = np.True_, np.False_


class Buffer(NamedTuple):
    array: np.ndarray
    offset: tuple[int, ...]  # for each axis; a further axis of the array holds components


@cache
def promoted(first, second):
    return max(
        first, second, key=lambda t: (t.kind == "f", t.kind != "b", t.itemsize, t.kind == "u")
    )


def cast(value, dtype):
    if isinstance(value, list):
        return [cast(each, dtype) for each in value]
    return value if value.dtype == dtype else value.astype(dtype)


def spread(value, length):
    return value if isinstance(value, list) else [value] * length


def elementwise(function, *operands):
    for operand in operands:
        if isinstance(operand, list):
            columns = [spread(each, len(operand)) for each in operands]
            return [function(*each) for each in zip(*columns, strict=True)]
    return function(*operands)


def promoting(function):
    def apply(a, b):
        if a.dtype != b.dtype:
            dtype = promoted(a.dtype, b.dtype)
            a, b = cast(a, dtype), cast(b, dtype)
        return function(a, b)

    return apply


def shifting(function):
    return lambda a, b: function(a, cast(b, a.dtype))


def raw_div(a, b):
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)


def select(condition, a, b):
    return promoting(lambda a, b: np.where(condition, a, b)[()])(a, b)


def truth(value):
    return value if value.dtype == bool else value != 0


def is_empty(mask):
    return not (mask.any() if mask.ndim else mask)


UPDATES = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "min": np.fmin, "max": np.fmax,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip
UFUNCS = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.remainder, ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or, ast.BitXor: np.bitwise_xor, ast.Lt: np.less, ast.Gt: np.greater,
    ast.LtE: np.less_equal, ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
OPERATORS = {op: promoting(ufunc) for op, ufunc in UFUNCS.items()} | {
    ast.LShift: shifting(np.left_shift), ast.RShift: shifting(np.right_shift),
    ast.USub: np.negative, ast.Invert: np.invert, ast.Not: np.logical_not,
}  # fmt: skip
FUNCTIONS = {
    "min": promoting(np.fmin), "max": promoting(np.fmax), "abs": np.abs, "exp": np.exp,
    "sqrt": np.sqrt, "select": select, "raw_div": promoting(raw_div),
    "raw_mod": promoting(lambda a, b: (a - raw_div(a, b) * b) * (b != 0).astype(a.dtype)),
}  # fmt: skip


def updated(ufunc, old, value):
    """What an atomic leaves. It orders -0.0 below +0.0."""
    value = cast(value, old.dtype)
    if ufunc not in (np.fmin, np.fmax) or old.dtype.kind != "f":
        return ufunc(old, value)
    is_first = np.signbit(old) == (ufunc is np.fmin)
    return select(old == value, select(is_first, old, value), ufunc(old, value))


def update_at(ufunc, array, index, values):
    """Applies every update, where several have one address too."""
    before = array[index]
    ufunc.at(array, index, values)
    if ufunc in (np.fmin, np.fmax) and array.dtype.kind == "f":
        for each in (before, values):
            wins = (each == 0) & (np.signbit(each) == (ufunc is np.fmin)) & (array[index] == 0)
            array[tuple(axis[wins] for axis in index)] = each[wins]


def earlier_sums(addresses, values):
    """For each value, the sum of those before it that have its address."""
    order = np.argsort(addresses, kind="stable")
    sums = np.cumsum(values[order], dtype=values.dtype) - values[order]
    result = np.empty_like(values)
    result[order] = sums - sums[np.searchsorted(addresses[order], addresses[order])]
    return result


def all_indices(extents):
    """Unlike itertools.product it stores no range, which a `break` may cut short."""
    strides = [math.prod(extents[k + 1 :]) for k in range(len(extents))]
    pairs = [(int(stride), int(extent)) for stride, extent in zip(strides, extents, strict=True)]
    for k in range(math.prod(extents)):
        yield [k // stride % extent for stride, extent in pairs]


class Interpreter(ast.NodeVisitor):
    def __init__(self, names, in_order=False):
        self.names = dict(names)
        self.in_order = in_order
        self.mask = ALL  # the iterations that reach the current statement
        self.continued = NONE
        self.iterations = 1
        self.shared = set()
        self.is_serial = False

    def run(self, source):
        with np.errstate(all="ignore"):
            for statement in ast.parse(source).body[0].body:
                self.visit(statement)

    def generic_visit(self, node):
        raise NotImplementedError(ast.dump(node))

    def under(self, mask, node):
        outer, self.mask = self.mask, self.mask & mask
        value = self.visit(node)
        self.mask = outer
        return value

    def visit_Constant(self, node):
        if isinstance(node.value, float):
            return np.float32(node.value)
        return np.int32(node.value) if node.value < 2**31 else np.uint64(node.value)

    def visit_Name(self, node):
        return self.names[node.id]

    def visit_List(self, node):
        return [self.visit(each) for each in node.elts]

    visit_Tuple = visit_List

    def visit_Attribute(self, node):
        if node.attr in DTYPES:
            return DTYPES[node.attr]
        return [np.int32(extent) for extent in self.visit(node.value).array.shape]

    def visit_UnaryOp(self, node):
        return elementwise(OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_BinOp(self, node):
        return elementwise(OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node):
        values = [self.visit(node.left), *map(self.visit, node.comparators)]
        pairs = zip(node.ops, values, values[1:], strict=False)
        return reduce(np.logical_and, [OPERATORS[type(op)](a, b) for op, a, b in pairs])

    def visit_BoolOp(self, node):
        value = truth(self.visit(node.values[0]))
        for operand in node.values[1:]:
            if isinstance(node.op, ast.And):
                value = value & truth(self.under(value, operand))
            else:
                value = value | truth(self.under(~value, operand))
        return value

    def visit_IfExp(self, node):
        test = truth(self.visit(node.test))
        sides = self.under(test, node.body), self.under(~test, node.orelse)
        return elementwise(select, test, *sides)

    def visit_Call(self, node):
        name = node.func.attr
        if name.startswith("atomic_"):
            ufunc = UPDATES[name.removeprefix("atomic_")]
            return self.update(ufunc, node.args[0], self.visit(node.args[1]), gives_old=True)
        operands = [self.visit(each) for each in node.args]
        if name in DTYPES:
            return cast(operands[0], DTYPES[name])
        if name == "cast":
            return cast(*operands)
        return operands[0] if name == "Vector" else elementwise(FUNCTIONS[name], *operands)

    def places(self, node):
        """The array, or a list with one for each component, and the index of the elements."""
        array, offset = self.names[node.value.id]
        index = spread(self.visit(node.slice), 1)
        index = tuple(map(self.checked, index, offset, array.shape))
        if array.ndim > len(offset):
            return [array[..., k] for k in range(array.shape[-1])], index
        return array, index

    def checked(self, index, first, extent):
        if first:
            index = index - first
        if self.mask is not ALL and (index.ndim or not 0 <= index < extent):
            index = np.where(self.mask, index, 0)[()]
        low, high = (index.min(), index.max()) if index.ndim else (index, index)
        if low < 0 or high >= extent:
            raise IndexError(f"{low} to {high} is not within an extent of {extent}")
        return index

    def is_element(self, node):
        return isinstance(node.value, ast.Name) and isinstance(self.names[node.value.id], Buffer)

    def visit_Subscript(self, node):
        if self.is_element(node):
            arrays, index = self.places(node)
            return elementwise(lambda array: array[index], arrays)
        entries, index = self.visit(node.value), self.visit(node.slice)
        if index.ndim == 0:
            return entries[index]
        return np.select([index == k for k in range(len(entries))], entries)

    def active(self, value):
        every = np.full(self.iterations, value) if value.ndim == 0 else value
        return every[self.mask] if self.mask.ndim else every

    def blend(self, new, old):
        new = cast(new, old.dtype)
        return new if self.mask is ALL else select(self.mask, new, old)

    def assign(self, target, value):
        if isinstance(target, ast.Subscript):
            arrays, index = self.places(target)

            def store(array, value):
                if self.mask.ndim == 0 and (self.iterations == 1 or any(k.ndim for k in index)):
                    array[index] = cast(value, array.dtype)
                else:
                    array[tuple(map(self.active, index))] = self.active(cast(value, array.dtype))

            elementwise(store, arrays, value)
        elif target.id in self.names:
            self.names[target.id] = elementwise(self.blend, value, self.names[target.id])
        else:
            self.names[target.id] = value

    def is_shared(self, target):
        if isinstance(target, ast.Name):
            return target.id in self.shared
        return self.iterations > 1

    def update(self, ufunc, target, value, gives_old=False):
        """Only an addition or a subtraction of integers may have its old value used."""

        def apply(array, value):
            values = self.active(cast(value, array.dtype))
            old = np.zeros(self.iterations, array.dtype)
            if gives_old and ufunc in (np.add, np.subtract):
                earlier = earlier_sums(np.ravel_multi_index(index, array.shape), values)
                old[self.mask] = ufunc(array[index], earlier)
            update_at(ufunc, array, index, values)
            return old if self.iterations > 1 else old[0]

        if isinstance(target, ast.Subscript) and not self.is_element(target):
            index, entries = self.visit(target.slice), self.visit(target.value)
            changed = [select(index == k, ufunc(old, value), old) for k, old in enumerate(entries)]
            return self.assign(target.value, changed)
        if isinstance(target, ast.Subscript):
            arrays, index = self.places(target)
            index = tuple(map(self.active, index))
            return elementwise(apply, arrays, value)
        old = self.names[target.id]
        if target.id not in self.shared:
            self.assign(target, elementwise(partial(updated, ufunc), old, value))
            return old
        cells, index = elementwise(np.atleast_1d, old), (self.active(np.int32(0)),)
        old = elementwise(apply, cells, value)
        self.names[target.id] = elementwise(lambda cell: cell[0], cells)
        return old

    def visit_Assign(self, node):
        target = node.targets[0]
        if self.is_shared(target):
            match node.value:
                case ast.BinOp(old, op, term) if ast.unparse(old) == ast.unparse(target):
                    return self.update(UFUNCS[type(op)], target, self.visit(term))
                case ast.Call(ast.Attribute(_, "min" | "max" as name), [old, term]):
                    if ast.unparse(old) == ast.unparse(target):
                        return self.update(UPDATES[name], target, self.visit(term))
        return self.assign(target, self.visit(node.value))

    def visit_AugAssign(self, node):
        self.update(UFUNCS[type(node.op)], node.target, self.visit(node.value))

    def visit_Expr(self, node):
        if node.value.func.attr == "loop_config":
            self.is_serial = None  # until the next loop ends
        else:
            self.visit(node.value)

    def visit_Pass(self, _):
        pass

    def visit_Break(self, _):
        self.mask = NONE

    def visit_Continue(self, _):
        self.continued, self.mask = self.continued | self.mask, NONE

    def block(self, statements, mask, **variables):
        """Gives the iterations that reach its end."""
        if is_empty(mask):
            return NONE
        self.mask = ALL if mask.ndim and mask.all() else mask
        outer, was_serial = len(self.names), self.is_serial
        self.names |= variables
        self.is_serial = True
        for statement in statements:
            self.visit(statement)
            if self.mask is NONE:
                break
        while len(self.names) > outer:
            self.names.popitem()
        self.is_serial = was_serial
        return self.mask

    def visit_If(self, node):
        mask, test = self.mask, truth(self.visit(node.test))
        mask = self.block(node.body, mask & test) | self.block(node.orelse, mask & ~test)
        self.mask = NONE if is_empty(mask) else mask

    def visit_While(self, node):
        entered = mask = self.mask
        while not is_empty(mask):
            mask = self.block(node.body, mask & truth(self.visit(node.test)))
        self.mask = entered

    def trip(self, node, mask, values):
        names = [each.id for each in getattr(node.target, "elts", [node.target])]
        outer, self.continued = self.continued, NONE
        mask = self.block(node.body, mask, **dict(zip(names, values, strict=True)))
        mask, self.continued = mask | self.continued, outer
        return mask

    def axes(self, node):
        """The first index, the end and the step along each axis of a loop."""
        zero, one = np.int32(0), np.int32(1)
        if isinstance(node, ast.Name):
            array, offset = self.names[node.id]
            ends = zip(offset, array.shape, strict=False)
            return [(zero + first, zero + first + extent, one) for first, extent in ends]
        bounds = [self.visit(each) for each in node.args]
        if isinstance(node.func, ast.Attribute):
            return [
                (*each, one) if isinstance(each, list) else (zero, each, one) for each in bounds
            ]
        bounds = cast(bounds, np.int64 if any(each.itemsize == 8 for each in bounds) else np.int32)
        first, end, step = [zero, *bounds, one] if len(bounds) == 1 else [*bounds, one][:3]
        return [(cast(first, end.dtype), end, step)]

    def visit_For(self, node):
        entered, loop = self.mask, node.iter
        is_static = getattr(getattr(loop, "func", None), "attr", "") == "static"
        axes = self.axes(loop.args[0] if is_static else loop)
        if self.is_serial is False and not is_static and not self.in_order:
            self.parallel(node, axes)
        else:
            counts = [np.where(entered, -((first - end) // step), 0) for first, end, step in axes]
            mask = entered
            is_ragged = any(each.ndim for axis in axes for each in axis)
            for trip in all_indices([max(each.max(), 0) for each in counts]):
                reached = mask
                if is_ragged:
                    reached = reduce(np.logical_and, map(np.less, trip, counts), mask)
                values = [first + k * step for k, (first, _, step) in zip(trip, axes, strict=True)]
                remaining = self.trip(node, reached, values)
                mask = mask & ~reached | remaining if is_ragged else remaining
                if is_empty(mask):
                    break
        self.mask, self.is_serial = entered, bool(self.is_serial)

    def parallel(self, node, axes):
        ranges = [np.arange(*axis, dtype=axis[0].dtype) for axis in axes]
        indices = [each.ravel() for each in np.meshgrid(*ranges, indexing="ij")]
        if len(indices[0]) == 1:
            self.trip(node, ALL, [each[0] for each in indices])
        elif len(indices[0]):
            self.iterations, self.shared = len(indices[0]), set(self.names)
            self.trip(node, ALL, indices)
            self.iterations, self.shared = 1, set()
