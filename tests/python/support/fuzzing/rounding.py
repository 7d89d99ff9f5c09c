"""How far a kernel's floats may lie from the reference's.

The reference rounds every step as written. Beside each sum, and what is computed from it, this
keeps a bound on what fusing or reordering it could change. A value without one has to be exact.
"""

import numpy as np

# By the value's id. Holding the value keeps that id from being used again.
_slack = {}


def forget_slack():
    _slack.clear()


def slack_of(value):
    return _slack.get(id(value), (None, 0.0))[1]


def with_slack(value, slack):
    if slack != 0 and not isinstance(value, int):
        _slack[id(value)] = value, np.inf if np.isnan(slack) else float(slack)
    return value


def last_place(value):
    """A little more than the distance to the next float of its type."""
    limits = np.finfo(value.dtype)
    return 2 * (float(limits.eps) * abs(float(value)) + float(limits.smallest_subnormal))


def inherit(result, slack):
    """A result whose operands may be off, and which may therefore round the other way."""
    if isinstance(result, int) or slack == 0:
        return result
    if np.isfinite(result):
        return with_slack(result, slack + last_place(result))
    return with_slack(result, np.inf)


def scaled(slack, factor):
    return slack * abs(float(factor)) if slack else 0.0


def plus(a, b):
    slack = slack_of(a) + slack_of(b)
    if isinstance(a, int) or not (np.isfinite(a) and np.isfinite(b)):
        return inherit(a + b, slack)
    return inherit(a + b, slack + last_place(a) + last_place(b))


def times(a, b):
    product = a * b
    if not isinstance(a, int) and np.isinf(product) and np.isfinite(a) and np.isfinite(b):
        return with_slack(product, np.inf)  # fused into a sum, it need not overflow
    slack = scaled(slack_of(a), b) + scaled(slack_of(b), abs(float(a)) + slack_of(a))
    return inherit(product, slack)


def square(a):
    return times(a, a)


def relative_slack(value):
    """A divisor or a radicand may be off only as a sum of terms of one sign is: by little."""
    if not slack_of(value) or value == 0 or not np.isfinite(value):
        return 0.0
    return min(slack_of(value), 64 * last_place(value)) / abs(float(value))


def over(a, b):
    if np.isinf(a / b) and np.isfinite(a) and b != 0:
        return with_slack(a / b, np.inf)  # as a product that is fused, it need not overflow
    slack = scaled(slack_of(a), 1 / np.float64(b)) + scaled(relative_slack(b), a / b)
    return inherit(a / b, slack)


def root(a):
    return inherit(np.sqrt(a), scaled(relative_slack(a), np.sqrt(a)))


def estimated(numerator, radicand, exponent):
    """numerator / sqrt(radicand) ** exponent, for 1 or 3, as a term that fast math may estimate."""
    divisor = root(radicand) if exponent == 1 else times(radicand, root(radicand))
    quotient = over(numerator, divisor)
    limits = np.finfo(quotient.dtype)
    if radicand > 0 and not limits.tiny <= divisor <= limits.max:
        return with_slack(quotient, np.inf)  # a GPU never forms the divisor
    if not np.isfinite(quotient):
        return quotient
    # A subnormal numerator may move by half of its last place.
    of_numerator = abs(float(limits.smallest_subnormal / divisor))
    return with_slack(quotient, slack_of(quotient) + 6 * last_place(quotient) + of_numerator)


def slack_through(function, result, a, b=None):
    """How far a math function moves with its operand. Most take only an exact one."""
    if function is np.tanh:
        return slack_of(a)
    if function is np.log:
        return relative_slack(a)
    factor = a if function is np.exp else b if function is np.power else 0
    return scaled(scaled(relative_slack(a), factor), result)


def follow(function, *operands):
    """For a function that moves no further than its operands do, such as `abs` and `min`."""
    result = function(*operands)
    if any(result is operand for operand in operands):
        result = result if isinstance(result, int) else type(result)(result.item())
    return inherit(result, sum(map(slack_of, operands)))


class Bounded(np.ndarray):
    """An array that keeps the slack of each element."""

    def __array_finalize__(self, source):
        self.slack = np.zeros(self.shape)

    def __getitem__(self, index):
        return with_slack(super().__getitem__(index), self.slack[index])

    def __setitem__(self, index, value):
        super().__setitem__(index, value)
        self.slack[index] = slack_of(value)
