"""Integer quotients and remainders, by divisors that are constant, invariant or varying."""

from contextlib import ExitStack

import numpy as np

from ..reference import DTYPES
from .arrays import extremes, numbers
from .grids import I, J, open_loops
from .writer import INTEGERS, indices


def operand(nest, dtype, axes):
    if axes and nest.chance(0.25):
        return f"ti.cast({axes[-1].index} + {nest.pick(0, 0, 1, 2, -5, 2**24 - 9)}, ti.{dtype})"
    stored = nest.pick(dtype, dtype, dtype, nest.rng.choice(INTEGERS))
    fill = nest.pick(extremes, extremes, numbers())
    array = nest.array(stored, [axis.extent for axis in axes] or ["1"], fill)
    text = f"ti.cast({array[indices(axes) or '0']}, ti.{dtype})"
    # What is known of a sign or a range picks the instructions.
    return nest.pick(
        *[text] * 5, f"ti.abs({text})", f"ti.max({text}, ti.{dtype}(1))", f"({text} >> 1)"
    )


def division(nest):
    dtype, axes = nest.rng.choice(INTEGERS), [I, J]
    limits = np.iinfo(DTYPES[dtype])
    constants = [0, 1, -1, 2, 3, -3, 7, 10, 64, -64, 127, 255, 641, 65537, limits.min, limits.max]
    constants = [each for each in constants if limits.min <= each <= limits.max]
    with ExitStack() as stack:
        if nest.chance(0.15):
            stack.enter_context(nest.loop(axes, serial=True))
        else:
            open_loops(nest, stack, axes)
        for _ in range(nest.pick(1, 2, 3)):
            a = nest.let("dividend", operand(nest, dtype, nest.pick(axes, axes, [I], [J])))
            b = operand(nest, dtype, nest.pick([], [], [I], [J], axes))
            b = nest.pick(b, b, b, nest.constant(dtype, nest.rng.choice(constants)))
            forms = [f"{a} // {b}", f"{a} % {b}"] * 2 + [f"ti.raw_div({a}, {b})"]
            forms += [f"ti.raw_mod({a}, {b})", f"ti.cast({a} % {b} == 0, ti.{dtype})"]
            with nest.sometimes_masked(0.2, axes):
                for form in nest.rng.sample(forms, nest.pick(1, 2)):
                    nest.keep(form, dtype, axes)
