"""Writes the constants of the math functions: minimax polynomials, and pi and ln 2 in pieces.

Run it after any change here. A test checks that the header is current.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import Any

import mpmath

HEADER = Path(__file__).resolve().parent.parent / "taichi_lite/passes/math/coefficients.h"

mp = mpmath.mp.clone()
mp.prec = 200
Real = Any  # mpmath has no annotations
PRECISION = {"f32": 24, "f64": 53}
GRID_POINTS = 256
# Rounding in an argument reduction can leave the argument just outside its nominal interval.
MARGIN = mp.mpf("1.005")

# From here on, the errors of a GPU's estimates add up to about 3 ULP of tanh at most.
TANH_LIMIT = 0.75

CHUNK_BITS = 21
CHUNKS_PER_WORD = 3
# The largest exponent, the deepest cancellation by a multiple of pi/2, and the result's bits.
TWO_OVER_PI_BITS = {"f32": 128 + 30 + 28, "f64": 1024 + 62 + 57}


@dataclass(frozen=True)
class Fit:
    """function(x) = head(x) + factor(x) * P(x ** power) on an interval, in relative error."""

    name: str
    formula: str
    function: Callable[[Real], Real]
    head: Callable[[Real], Real]
    factor: Callable[[Real], Real]
    power: int
    interval: tuple[Real, Real]
    terms: dict[str, int]


def odd_fit(name: str, function: Callable[[Real], Real], end: Real, f32: int, f64: int) -> Fit:
    formula = f"{name}(x) = x + x^3 P(x^2)"
    terms = {"f32": f32, "f64": f64}
    return Fit(name, formula, function, lambda x: x, lambda x: x**3, 2, (0, end), terms)


def fits() -> Iterator[Fit]:
    half_ln2 = mp.ln2 / 2 * MARGIN
    quarter_pi = mp.pi / 4 * MARGIN
    root = mp.sqrt(2)
    log_ratio = 2 * (root - 1) / (root + 1) * MARGIN

    def log_of_ratio(u: Real) -> Real:
        return 2 * mp.atanh(u / 2)

    yield Fit(
        "exp", "exp(x) = 1 + x P(x)", mp.exp, lambda x: 1, lambda x: x,
        1, (-half_ln2, half_ln2), {"f32": 5, "f64": 11},
    )  # fmt: skip
    yield Fit(
        "expm1", "exp(x) - 1 = x + x^2 P(x)", mp.expm1, lambda x: x, lambda x: x**2,
        1, (-half_ln2, half_ln2), {"f32": 5, "f64": 11},
    )  # fmt: skip
    yield Fit(
        "log1p", "log(1 + x) = x + x^2 P(x)", mp.log1p, lambda x: x, lambda x: x**2,
        1, (1 / root - 1, root - 1), {"f32": 8},
    )  # fmt: skip
    yield Fit(
        "log_ratio", "log((2 + x) / (2 - x)) = x + x^3 P(x^2)", log_of_ratio,
        lambda x: x, lambda x: x**3, 2, (0, log_ratio), {"f64": 7},
    )  # fmt: skip
    yield Fit(
        "log_ratio_tail", "log((2 + x) / (2 - x)) = x + x^3 / 12 + x^5 P(x^2)", log_of_ratio,
        lambda x: x + x**3 / 12, lambda x: x**5, 2, (0, log_ratio), {"f32": 3, "f64": 8},
    )  # fmt: skip
    yield odd_fit("sin", mp.sin, quarter_pi, 3, 6)
    yield Fit(
        "cos", "cos(x) = 1 + x^2 P(x^2)", mp.cos, lambda x: 1, lambda x: x**2,
        2, (0, quarter_pi), {"f32": 3, "f64": 7},
    )  # fmt: skip
    yield odd_fit("tan", mp.tan, quarter_pi, 6, 14)
    yield Fit(
        "tanh", "tanh(x) = x + x^3 P(x^2)", mp.tanh, lambda x: x, lambda x: x**3,
        2, (0, mp.mpf(TANH_LIMIT)), {"f32": 5},
    )  # fmt: skip
    yield odd_fit("asin", mp.asin, mp.mpf(0.5), 5, 12)
    yield odd_fit("atan", mp.atan, mp.mpf(1), 8, 20)


def horner(coefficients: Sequence[Real], x: Real) -> Real:
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def alternating_extrema(errors: Sequence[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda index: errors[index] > 0)
    extrema = [max(run, key=lambda index: abs(errors[index])) for _, run in runs]
    while len(extrema) > count:
        extrema.pop(0 if abs(errors[extrema[0]]) < abs(errors[extrema[-1]]) else -1)
    return extrema


def remez(fit: Fit, terms: int) -> tuple[list[Real], Real]:
    """The exchange algorithm on a Chebyshev grid: the coefficients and their largest error."""
    start, end = (mp.mpf(x) ** fit.power for x in fit.interval)
    grid, targets, weights = [], [], []
    for index in range(GRID_POINTS):
        point = start + (end - start) * (1 - mp.cospi((index + 0.5) / GRID_POINTS)) / 2
        x = point if fit.power == 1 else mp.sqrt(point)
        value = fit.function(x)
        grid.append(point)
        targets.append((value - fit.head(x)) / fit.factor(x))
        weights.append(abs(fit.factor(x) / value))

    # Starting off centre keeps the first reference away from a zero of the weight.
    reference = [(4 * k + 3) * GRID_POINTS // (4 * terms + 4) for k in range(terms + 1)]
    while True:
        rows = [
            [*(grid[index] ** k for k in range(terms)), (-1) ** row / weights[index]]
            for row, index in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), [targets[k] for k in reference])
        errors = [
            (horner(coefficients, point) - target) * weight
            for point, target, weight in zip(grid, targets, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return coefficients, worst
        reference = alternating_extrema(errors, terms + 1)


def rounded(value: Real, bits: int, direction: str = "n") -> Real:
    return mp.fadd(value, 0, prec=bits, rounding=direction)


def pieces(value: Real, widths: Sequence[int], direction: str = "n") -> list[Real]:
    """Numbers with these counts of significant bits whose sum approaches `value`."""
    result: list[Real] = []
    for bits in widths:
        result.append(rounded(value - sum(result), bits, direction))
    return result


def literal(value: Real) -> str:
    significand, exponent = float(value).hex().split("p")
    return f"{significand.rstrip('0').rstrip('.')}p{exponent}"


def braced(items: Sequence[str]) -> str:
    return "{" + ",\n     ".join(", ".join(items[k : k + 3]) for k in range(0, len(items), 3)) + "}"


def table(name: str, comment: str, rows: dict[str, list[str]], element: str = "double") -> str:
    body = "".join(f"\n    {braced(rows.get(dtype, []))}," for dtype in PRECISION)
    return f"// {comment}\ninline constexpr Table<{element}> {name} = {{{body}\n}};\n"


def polynomial_table(fit: Fit) -> str:
    rows, errors = {}, []
    for dtype, terms in fit.terms.items():
        coefficients, error = remez(fit, terms)
        rows[dtype] = [literal(rounded(value, PRECISION[dtype])) for value in coefficients]
        errors.append(f"{float(error):.1e} for {dtype}")
    return table(fit.name, f"{fit.formula}, within {' and '.join(errors)}.", rows)


def pieces_table(
    name: str, comment: str, value: Real, f32: list[int], f64: list[int], direction: str = "n"
) -> str:
    widths = {"f32": f32, "f64": f64}
    rows = {key: list(map(literal, pieces(value, widths[key], direction))) for key in widths}
    return table(name, comment, rows)


def two_over_pi_table() -> str:
    width = CHUNK_BITS * CHUNKS_PER_WORD
    rows = {}
    for dtype, bits in TWO_OVER_PI_BITS.items():
        count = -(-bits // width)
        with mp.workprec(count * width + 64):
            digits = int(mp.ldexp(2 / mp.pi, count * width))
        rows[dtype] = [f"{(digits >> k * width) % 2**width:#018x}" for k in reversed(range(count))]
    comment = f"The binary digits of 2/pi, {CHUNKS_PER_WORD} chunks to a word."
    return (
        f"inline constexpr int chunk_bits = {CHUNK_BITS};\n"
        f"inline constexpr int chunks_per_word = {CHUNKS_PER_WORD};\n"
    ) + table("two_over_pi", comment, rows, "std::int64_t")


def header_text() -> str:
    half_pi = mp.pi / 2
    tables = [
        *map(polynomial_table, fits()),
        f"// Where the polynomial of tanh ends.\n"
        f"inline constexpr double tanh_limit = {TANH_LIMIT};\n",
        pieces_table(
            "ln2", "The first piece is short enough to multiply exactly by any exponent.",
            mp.ln2, [15, 24], [41, 53],
        ),
        pieces_table("twelfth", "1/12.", mp.mpf(1) / 12, [24, 24], [53, 53]),
        pieces_table("half_pi", "pi/2.", half_pi, [24, 24], [53, 53]),
        pieces_table(
            "half_pi_fused", "Pieces that are all positive, so that a reduction keeps -0.0.",
            half_pi, [24] * 3, [53] * 3, "d",
        ),
        pieces_table(
            "half_pi_unfused", "The same, short enough to multiply exactly by a quadrant count.",
            half_pi, [12] * 4 + [24], [33] * 3 + [53], "d",
        ),
        two_over_pi_table(),
    ]  # fmt: skip
    body = "\n".join(tables)
    return f"""\
// Generated by scripts/math_coefficients.py. Polynomials start at the constant term, and their
// errors are relative, before the coefficients are rounded.
#pragma once

#include <cstdint>

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math::coefficients {{
// clang-format off

{body}
// clang-format on
}}  // namespace taichi_lite::passes::math::coefficients
"""


if __name__ == "__main__":
    HEADER.write_text(header_text(), encoding="utf-8")
