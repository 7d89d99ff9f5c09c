"""Says what to write in place of a function of `math` or NumPy that got a run-time value."""

from __future__ import annotations

import cmath
import math
import random

import numpy as np

from taichi_lite._base.errors import TaichiTypeError

_IN_TI = "sqrt exp log sin cos tan asin acos atan2 tanh floor ceil round abs pow frexp min max"
_IN_TI_MATH = "log2 degrees radians isnan isinf sign mod dot cross"
_METHODS = "sum any all trace transpose"

_SUGGESTIONS = {
    **{name: f"ti.{name}" for name in _IN_TI.split()},
    **{name: f"ti.math.{name}" for name in _IN_TI_MATH.split()},
    **{name: f"the method .{name}()" for name in _METHODS.split()},
    **{f"arc{name}": f"ti.a{name}" for name in ("sin", "cos", "tan2")},
    **dict.fromkeys(("atan", "arctan"), "ti.atan2(x, 1.0)"),
    **dict.fromkeys(("fabs", "absolute"), "ti.abs"),
    **dict.fromkeys(("minimum", "fmin", "amin"), "ti.min"),
    **dict.fromkeys(("maximum", "fmax", "amax"), "ti.max"),
    **dict.fromkeys(("rint", "around"), "ti.round"),
    **dict.fromkeys(("array", "asarray"), "ti.Vector or ti.Matrix"),
    **dict.fromkeys(("trunc", "fix"), "ti.cast(x, int)"),
    **dict.fromkeys(("uniform", "randint", "randrange"), "ti.random"),
    **dict.fromkeys(("gauss", "normal"), "ti.randn"),
    **{f"float{bits}": f"ti.cast(x, ti.f{bits})" for bits in (16, 32, 64)},
    **{f"int{bits}": f"ti.cast(x, ti.i{bits})" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ti.cast(x, ti.u{bits})" for bits in (8, 16, 32, 64)},
    "power": "ti.pow",
    "square": "ti.pow(x, 2)",
    "cbrt": "ti.pow(x, 1 / 3)",
    "exp2": "ti.pow(2.0, x)",
    "expm1": "ti.exp(x) - 1",
    "log10": "ti.log(x) / ti.log(10)",
    "log1p": "ti.log(1 + x)",
    "sinh": "(ti.exp(x) - ti.exp(-x)) / 2",
    "cosh": "(ti.exp(x) + ti.exp(-x)) / 2",
    "hypot": "ti.Vector([x, y]).norm()",
    "dist": "ti.math.distance",
    "fmod": "ti.raw_mod",
    "remainder": "ti.math.mod",
    "isfinite": "ti.math.isnan and ti.math.isinf",
    "deg2rad": "ti.math.radians",
    "rad2deg": "ti.math.degrees",
    "clip": "ti.math.clamp",
    "where": "ti.select",
    "matmul": "the operator @",
    "outer": "the method .outer_product()",
    "norm": "ti.math.length, or the method .norm()",
    "det": "ti.math.determinant",
    "inv": "ti.math.inverse",
    "solve": "ti.solve",
    "svd": "ti.svd",
    "eig": "ti.eig",
    "eigh": "ti.sym_eig",
}
_MODULES = (math, cmath, np, np.linalg, random)


def refusal_of(callee: object) -> TaichiTypeError | None:
    """The error for a call that failed on run-time arguments, if the callee is of that kind."""
    name = getattr(callee, "__name__", "")
    homes = [f"{each.__name__}." for each in _MODULES if vars(each).get(name) is callee]
    if not homes and callee is not round:
        return None
    instead = _SUGGESTIONS.get(name, "a @ti.func of your own, as there is no ti. function for it")
    return TaichiTypeError(
        f"{''.join(homes[:1])}{name} runs in Python while the kernel compiles, so it cannot take a "
        f"run-time value; use {instead}"
    )
