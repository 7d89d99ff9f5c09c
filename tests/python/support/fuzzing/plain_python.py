"""Runs the source of a taped program as plain Python, with NumPy in the place of `ti`."""

import ast
from types import SimpleNamespace

import numpy as np


class AmbiguousError(Exception):
    """The program has several right results."""


class Field:
    grad = dual = None

    def __init__(self, dtype, shape=(), offset=(0,), entries=(), **_):
        self.array = np.zeros((*shape, *entries), dtype)
        self.first_row = offset[0]

    def note_use(self):
        if self.assigned is not None and self.assigned.all():
            self.values += self.shift
        self.assigned = None

    @property
    def array(self):
        self.note_use()
        return self.values

    @array.setter
    def array(self, values):
        self.values, self.assigned = values, None

    def move(self, shift):
        """Moves an input's values, or those that Python assigns to all of it before any use."""
        self.array += shift
        self.shift, self.assigned = shift, np.zeros(self.values.shape, bool)

    def locate(self, index):
        if index is None:
            return ()
        return (index[0] - self.first_row, *index[1:]) if self.first_row else index

    def __getitem__(self, index):
        return self.array[self.locate(index)]

    def __setitem__(self, index, value):
        self.array[self.locate(index)] = value

    def __iter__(self):
        return iter(range(len(self.array)))

    def fill(self, value):
        self.array[...] = value

    from_numpy = fill

    def copy_from(self, other):
        self.fill(other.array)

    def to_numpy(self):
        return self.array.copy()


class Node:
    def __init__(self, length=1):
        self.length = length

    def dense(self, _axis, length):
        return Node(self.length * length)

    def place(self, *fields):
        for field in filter(None, fields):
            field.array = np.zeros((self.length, *field.array.shape), field.array.dtype)


class Vector:
    def __new__(cls, entries):
        return np.array(entries, np.float64)

    @staticmethod
    def field(length, dtype, **options):
        return Field(dtype, entries=(length,), **options)

    ndarray = field


def parallel_sort(keys, values=None):
    order = np.argsort(keys.array)
    keys.fill(keys.array[order])
    if values is not None:
        if np.diff(keys.array).min() < 1e-9:
            raise AmbiguousError("equal keys come in any order")
        values.fill(values.array[order])


def prefix_sum(field):
    field.fill(np.cumsum(field.array))


def assign_constant(buffer, index, value):
    if isinstance(buffer, Field) and buffer.assigned is not None:
        buffer.values[buffer.locate(index)] = value
        buffer.assigned[buffer.locate(index)] = True
    else:
        buffer[index] = value


def kernel(function):
    """A launch uses each field that the kernel names, even in a branch that it does not take."""

    def launch(*arguments):
        for each in [*arguments, *map(function.__globals__.get, function.__code__.co_names)]:
            if isinstance(each, Field):
                each.note_use()
        return function(*arguments)

    return launch


def unchanged(function):
    return function


def ignore(*_, **__):
    return None


TI = SimpleNamespace(
    f64=np.float64, i32=np.int32, field=Field, ndarray=Field, Vector=Vector, root=Node(), i=0,
    Layout=SimpleNamespace(SOA=None), types=SimpleNamespace(ndarray=ignore), template=ignore,
    kernel=kernel, loop_config=ignore, assign_constant=assign_constant,
    sin=np.sin, cos=np.cos, tanh=np.tanh, sqrt=np.sqrt, abs=abs, min=min, max=max,
    ad=SimpleNamespace(grad_replaced=unchanged, grad_for=lambda _: unchanged),
    algorithms=SimpleNamespace(
        parallel_sort=parallel_sort, PrefixSumExecutor=lambda _: SimpleNamespace(run=prefix_sum)
    ),
)  # fmt: skip


class AtomicsToAssignments(ast.NodeTransformer):
    """`ti.atomic_max(x[i], v)` becomes `x[i] = ti.max(x[i], v)`."""

    def visit_Expr(self, node):
        text = ast.unparse(node)
        if not text.startswith("ti.atomic_"):
            return node
        target = ast.unparse(node.value.args[0])
        return ast.parse(f"{target} = {text.replace('atomic_', '', 1)}").body[0]


class MarkConstants(ast.NodeTransformer):
    """In `run`, `x[i] = 0.5` becomes `ti.assign_constant(x, i, 0.5)`."""

    def visit_FunctionDef(self, node):
        return self.generic_visit(node) if node.name == "run" else node

    def visit_Assign(self, node):
        match node:
            case ast.Assign([ast.Subscript(ast.Name(name), index)], ast.Constant(value)):
                call = f"ti.assign_constant({name}, ({ast.unparse(index)}), {value})"
                return ast.parse(call).body[0]
        return node


def compiled(source):
    module = MarkConstants().visit(AtomicsToAssignments().visit(ast.parse(source)))
    return compile(module, "<plain Python>", "exec")
