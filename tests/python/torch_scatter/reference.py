"""What each function means, one group at a time, in PyTorch's own differentiable operations."""

import itertools
import math

import torch


def group_numbers(positions, layout, axis, shape):
    """The group of each element of a tensor of this shape, or -1 for none."""
    if layout == "csr":
        members = torch.arange(shape[axis], device=positions.device)
        numbers = (positions[..., None] <= members).sum(-2) - 1
        positions = numbers.where(numbers < positions.shape[-1] - 1, -1)
    leading = axis if positions.ndim == 1 else 0
    trailing = len(shape) - leading - positions.ndim
    return positions.reshape([*[1] * leading, *positions.shape, *[1] * trailing]).expand(shape)


def lines(tensor, axis):
    others = tensor.shape[:axis] + tensor.shape[axis + 1 :]
    return tensor.movedim(axis, -1).reshape(math.prod(others), tensor.shape[axis])


def from_lines(elements, like, axis, extent):
    others = like.shape[:axis] + like.shape[axis + 1 :]
    flat = torch.stack(elements) if elements else like.flatten()[:0]
    return flat.reshape(*others, extent).movedim(-1, axis)


def _best(values, positions, reduce, start, nobody):
    """The first of the best values, with its position. A NaN never wins."""
    best, winner = start, nobody
    for value, position in zip(values, positions, strict=True):
        if value == value and (best is None or (value < best if reduce == "min" else value > best)):
            best, winner = value, position
    return values[:0].sum() if best is None else best, winner


def _reduced(values, reduce, start, truncates):
    total, count = values.sum() + (0 if start is None else start), max(len(values), 1)
    if reduce == "sum":
        return total
    if reduce == "mean" and not values.is_floating_point():
        return torch.div(total, count, rounding_mode="trunc" if truncates else "floor")
    if reduce == "mean":
        return total / count
    if reduce == "mul":
        return math.prod(values, start=values[:0].sum() + (1 if start is None else start))
    if reduce == "logsumexp":
        values = values if start is None else torch.cat([values, start[None]])
        return values.logsumexp(0) if len(values) else values.sum()
    squares = (values - values.sum() / count).square().sum() + (0 if start is None else start)
    return (squares / (max(count - 1, 1) + 1e-6)).sqrt() if squares != 0 else 0 * squares


def reduce_groups(src, numbers, axis, count, reduce, start=None, truncates=False):
    """The values, and for a minimum or a maximum their positions."""
    values, winners = [], []
    rows, groups = lines(src, axis), lines(numbers, axis)
    for line, group in itertools.product(range(len(rows)), range(count)):
        positions = (groups[line] == group).nonzero()[:, 0]
        own = None if start is None else lines(start, axis)[line, group]
        members = rows[line][positions]
        if reduce in ("min", "max"):
            value, winner = _best(
                members, positions, reduce, own, positions.new_tensor(src.shape[axis])
            )
            winners.append(winner)
        else:
            value = _reduced(members, reduce, own, truncates)
        values.append(value.to(src.dtype))
    result = from_lines(values, src, axis, count)
    return (
        (result, from_lines(winners, numbers.long(), axis, count))
        if reduce in ("min", "max")
        else result
    )


def normalise(src, numbers, axis, function):
    results = []
    for row, groups in zip(lines(src, axis), lines(numbers, axis), strict=True):
        for member, group in enumerate(groups):
            results.append(function(row[groups == group], 0)[(groups[:member] == group).sum()])
    return from_lines(results, src, axis, src.shape[axis])


def gather(src, numbers, axis, start=None):
    filler = src.new_zeros([*src.shape[:axis], 1, *src.shape[axis + 1 :]])
    taken = torch.cat([filler, src], axis).gather(axis, numbers.long() + 1)
    return taken if start is None else taken.where(numbers >= 0, start)
