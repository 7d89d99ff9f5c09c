"""Measures the error of the math functions against NumPy in a wider type.

The tests take small samples. Run as a program, it takes large ones and prints a table. With
`--gpu` it tries every f32 on a real GPU, against PyTorch in f64 there.
"""

import argparse
import functools

import mpmath
import numpy as np

import taichi_lite as ti

UNARY = {
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "tanh": np.tanh,
}
REFERENCES = {**UNARY, "atan2": np.arctan2, "pow": np.power}
# The second has no fused multiply-add, and takes other formulas.
TARGETS = ("native", "x86-64")


def compiled(function):
    """`function` as a kernel that maps one or two arrays to a new one."""

    @ti.kernel
    def unary(result: ti.types.ndarray(), x: ti.types.ndarray()):
        for i in result:
            result[i] = function(x[i])

    @ti.kernel
    def binary(result: ti.types.ndarray(), x: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in result:
            result[i] = function(x[i], y[i])

    def apply(*operands):
        result = np.empty_like(operands[0])
        (unary if len(operands) == 1 else binary)(result, *operands)
        return result

    return apply


@np.errstate(all="ignore")
def exact(reference, *operands):
    wide = np.longdouble if operands[0].dtype == np.float64 else np.float64
    return reference(*(operand.astype(wide) for operand in operands))


@np.errstate(all="ignore")
def ulp_errors(result, expected):
    """Errors in units of the last place. A wrong sign or a misplaced NaN is an infinite error."""
    limits = np.finfo(result.dtype)
    # Infinity counts as the number after the largest.
    beyond = np.ldexp(expected.dtype.type(1), limits.maxexp)
    got = np.clip(result.astype(expected.dtype), -beyond, beyond)
    wanted = np.clip(expected, -beyond, beyond)
    _, exponent = np.frexp(np.clip(np.abs(wanted), limits.tiny, limits.max))
    errors = np.ldexp(np.abs(got - wanted), limits.nmant + 1 - exponent)
    errors[np.isnan(errors) | (np.signbit(got) != np.signbit(wanted))] = np.inf
    errors[np.isnan(got) & np.isnan(wanted)] = 0
    return errors


def any_bits(random, dtype, count):
    """Every binade equally often, subnormals and NaNs included."""
    return np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def spread(random, count, low, high):
    """Both signs, with magnitudes from 2^low to 2^high."""
    return random.choice([-1.0, 1.0], count) * np.exp2(random.uniform(low, high, count))


@functools.cache
def near_multiples_of_half_pi(dtype):
    """In each binade, floats that come closest to a multiple of pi/2, by continued fractions."""
    limits = np.finfo(dtype)
    precision = limits.nmant + 1
    scale = limits.maxexp + 4 * precision
    with mpmath.workprec(scale + 64):
        two_over_pi = int(mpmath.ldexp(2 / mpmath.pi, scale))
    found = []
    for exponent in range(1 - precision, limits.maxexp - precision + 1):
        denominator = 1 << (scale - exponent)
        numerator = two_over_pi % denominator
        previous, significand = 0, 1
        while numerator:
            quotient, rest = divmod(denominator, numerator)
            if (following := quotient * significand + previous) >> precision:
                break
            previous, significand = significand, following
            denominator, numerator = numerator, rest
        found += [np.ldexp(float(previous), exponent), np.ldexp(float(significand), exponent)]
    return np.array(found, dtype)


@np.errstate(all="ignore")
def samples(name, dtype, count, seed=0):
    """Operands from the whole domain, and `count` from each region where errors peak."""
    random = np.random.default_rng(seed)
    limits = np.finfo(dtype)
    lowest, highest = limits.minexp - limits.nmant, limits.maxexp
    around_one = 1 + spread(random, count, -limits.nmant, -1)
    subnormal = spread(random, count, lowest, limits.minexp)

    def uniform(low, high):
        return random.uniform(low, high, count)

    def joined(parts):
        return np.concatenate([any_bits(random, dtype, count), *(p.astype(dtype) for p in parts)])

    if name == "atan2":
        rise = [uniform(-1, 1), spread(random, count, -30, 30), subnormal, around_one]
        run = [uniform(-1, 1), spread(random, count, -30, 30), subnormal[::-1], around_one[::-1]]
        return joined(rise), joined(run)
    if name == "pow":
        bases = [uniform(0.5, 2), around_one, np.abs(subnormal), np.exp2(uniform(lowest, highest))]
        bases = [base.astype(dtype) for base in bases]
        exponents = [uniform(lowest - 2, highest + 2) / np.log2(base) for base in bases]
        bases += [uniform(0, 10), uniform(-4, 0)]
        exponents += [uniform(-10, 10), np.round(uniform(-200, 200))]
        return joined(bases), joined(exponents)

    parts = [subnormal, spread(random, count, -30, 0), uniform(-1, 1)]
    if name == "exp":
        parts.append(uniform(lowest - 2, highest + 2) * np.log(2))
    elif name in ("log", "log2"):
        parts += [uniform(0.25, 4), around_one]
    elif name == "tanh":
        parts.append(uniform(-22, 22))
    elif name in ("asin", "acos"):
        parts += [around_one, -around_one, around_one / 2]
    else:
        eighths = np.round(spread(random, count, 0, 44)) * (np.pi / 4)
        parts += [uniform(-100, 100), spread(random, count, 0, 44), eighths]
        parts.append(near_multiples_of_half_pi(dtype))
    return (joined(parts),)


def worst_error(name, dtype, batches, stride):
    function = compiled(getattr(ti.math, name))
    if dtype == np.float32 and name in UNARY:
        size = stride << 14
        patterns = (np.arange(k, min(k + size, 2**32), stride) for k in range(0, 2**32, size))
        inputs = ((bits.astype(np.uint32).view(dtype),) for bits in patterns)
    else:
        inputs = (samples(name, dtype, 100_000, seed) for seed in range(batches))
    return max(ulp_errors(function(*x), exact(REFERENCES[name], *x)).max() for x in inputs)


def worst_error_on_gpu(function, reference):
    """The largest error of `function` for any f32, counted as `ulp_errors` does."""
    import torch

    @ti.kernel
    def apply(result: ti.types.ndarray(), x: ti.types.ndarray()):
        for i in result:
            result[i] = function(x[i])

    limits, batch, worst = torch.finfo(torch.float32), 2**26, 0.0
    offsets = torch.arange(batch, dtype=torch.int32, device="cuda")
    for first in range(-(2**31), 2**31, batch):
        x = (offsets + first).view(torch.float32)
        result = torch.empty_like(x)
        apply(result, x)
        got = result.double().clamp(-(2.0**128), 2.0**128)
        wanted = reference(x.double()).clamp(-(2.0**128), 2.0**128)
        binade = wanted.abs().clamp(limits.tiny, limits.max).view(torch.int64) & (0x7FF << 52)
        errors = (got - wanted).abs() / (binade.view(torch.float64) * limits.eps)
        errors.masked_fill_(errors.isnan() | (got.signbit() != wanted.signbit()), np.inf)
        worst = max(worst, errors.masked_fill_(got.isnan() & wanted.isnan(), 0).max().item())
    return worst


def print_gpu_table(names):
    import torch

    print(f"| function | f32 on {torch.cuda.get_device_name()} | without fast_math |")
    for name in names:
        errors = []
        for fast_math in (True, False):
            ti.init(arch=ti.cuda, enable_fallback=False, fast_math=fast_math)
            if name in REFERENCES and name not in UNARY:
                errors.append(worst_error(name, np.float32, batches=2, stride=1))
            else:
                function = ti.rsqrt if name == "rsqrt" else getattr(ti.math, name)
                errors.append(worst_error_on_gpu(function, getattr(torch, name)))
        print(f"| `{name}` |", *(f"{error:.2f} |" for error in errors), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--stride", type=int, default=61, help="between f32 bit patterns")
    parser.add_argument("--batches", type=int, default=8, help="of 100,000 samples a region")
    arguments = parser.parse_args()
    if arguments.gpu:
        print_gpu_table(arguments.names or [*REFERENCES, "rsqrt"])
        return
    columns = [(dtype, target) for dtype in (np.float32, np.float64) for target in TARGETS]
    print("| function |", *(f"{dtype.__name__} {target} |" for dtype, target in columns))
    for name in arguments.names or REFERENCES:
        errors = []
        for dtype, target in columns:
            ti.init(arch=ti.cpu, cpu_target=target)
            errors.append(worst_error(name, dtype, arguments.batches, arguments.stride))
        print(f"| `{name}` |", *(f"{error:.2f} |" for error in errors), flush=True)


if __name__ == "__main__":
    main()
