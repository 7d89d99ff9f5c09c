"""Turns a Python function into IR.

    trace_kernel(function, arguments, returns, options) -> TracedKernel

`function` is the undecorated Python function. `arguments` has one `ValueArgument`,
`ArrayArgument` or `TemplateArgument` for each of its parameters, in order. `returns` is its
evaluated return annotation, or None.

A mistake raises a `TaichiCompilationError` whose text shows the user's lines. The caller drops
the compiler's frames by raising it again as `error.with_traceback(None)`.

Fields take part by deriving from `KernelField` or `KernelStructField`. While
`_scope.active_trace()` is not None, this thread is inside a kernel and must not launch another.
"""

from taichi_lite._tracing.contract import (
    Argument,
    ArrayArgument,
    Component,
    FieldStorage,
    IndexSpace,
    KernelField,
    KernelStructField,
    TemplateArgument,
    TracedKernel,
    TraceOptions,
    ValueArgument,
)

__all__ = [
    "Argument",
    "ArrayArgument",
    "Component",
    "FieldStorage",
    "IndexSpace",
    "KernelField",
    "KernelStructField",
    "TemplateArgument",
    "TraceOptions",
    "TracedKernel",
    "ValueArgument",
]
