"""Turns a Python function into IR.

    trace_kernel(function, arguments, returns, options) -> TracedKernel

`function` is the undecorated Python function. `arguments` has one `ValueArgument`,
`ArrayArgument` or `TemplateArgument` for each of its parameters, in order. `returns` is its
evaluated return annotation, or None.

Call `source_of(function)` when decorating, so that later edits of the file do not reach it.

A mistake raises a `TaichiCompilationError` whose text shows the user's lines. The caller drops
the compiler's frames by raising it again as `error.with_traceback(None)`.

Fields take part by deriving from `KernelField` or `KernelStructField`. While
`_scope.active_trace()` is not None, this thread is inside a kernel and must not launch another.
"""

from taichi_lite._tracing.contract import (
    Argument,
    ArrayArgument,
    ArrayShadow,
    Component,
    FieldStorage,
    FieldUse,
    IndexSpace,
    KernelField,
    KernelStructField,
    TemplateArgument,
    TracedKernel,
    TraceOptions,
    ValueArgument,
)
from taichi_lite._tracing.kernel import trace_kernel
from taichi_lite._tracing.source import source_of

__all__ = [
    "Argument",
    "ArrayArgument",
    "ArrayShadow",
    "Component",
    "FieldStorage",
    "FieldUse",
    "IndexSpace",
    "KernelField",
    "KernelStructField",
    "TemplateArgument",
    "TraceOptions",
    "TracedKernel",
    "ValueArgument",
    "source_of",
    "trace_kernel",
]
