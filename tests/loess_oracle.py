"""Loess from its definition, in 300 digits."""

import decimal

import numpy as np

exact = np.frompyfunc(decimal.Decimal, 1, 1)


def _in_300_digits(function):
    def precise(*arguments):
        with decimal.localcontext() as context:
            context.prec = 300
            return function(*arguments)

    return precise


def edge_of(x, t, span, degree):
    """The value that sets the radius at t. The two sides are compared by rounded distances."""

    def by_distance(values):
        return values[np.lexsort((np.where(values < t, -values, values), values >= t, np.abs(values - t)))]

    neighbours, distinct = int(span * len(x) + 1e-10), by_distance(np.unique(x))
    wanted = min(neighbours, max(min(len(distinct), 44) // 4, max(degree, 1) + 2))
    if len(distinct) < wanted:
        return t + (2 * abs(distinct[-1] - t) or max(abs(t), 1))
    return by_distance(np.array([by_distance(x)[neighbours - 1], distinct[wanted - 1]]))[-1]


@_in_300_digits
def shares(x, w, t, span, degree, number=exact):
    """Each row's share of the value at t and of the slope, and its weight. Long doubles are faster."""
    edge = edge_of(x, t, span, degree)
    same_side = (x < t) == (edge < t)
    inside = np.where(same_side, np.abs(x - t) <= abs(edge - t), np.abs(x - t) < abs(edge - t))
    inside &= ~same_side | ((x > edge) if edge < t else (x < edge))
    offsets, radius = number(x[inside]) - number(t), abs(number(edge) - number(t))
    weights = number(w[inside]) * np.maximum(1 - abs(offsets / radius) ** 3, 0) ** 3
    value = weights / weights.sum()
    slope, earlier = 0 * value, [(1 + 0 * offsets, 1, 0)]
    for _ in range(min(degree, len(np.unique(x[inside][weights > 0])) - 1)):
        # The next orthogonal polynomial: at the rows, at t, and its slope at t.
        at_rows, at_t, slope_at_t = offsets * earlier[-1][0], 0, earlier[-1][1]
        for old_rows, old_at_t, old_slope in earlier:
            part = (weights * at_rows * old_rows).sum() / (weights * old_rows**2).sum()
            at_rows, at_t, slope_at_t = (
                at_rows - part * old_rows,
                at_t - part * old_at_t,
                slope_at_t - part * old_slope,
            )
        earlier.append((at_rows, at_t, slope_at_t))
        dual = weights * at_rows / (weights * at_rows**2).sum()
        value, slope = value + at_t * dual, slope + slope_at_t * dual
    return inside, value, slope, weights / weights.sum()


@_in_300_digits
def fitted(x, y, w, t, span, degree, number=exact):
    """The value at t, and the weighted mean of |y| there. Rows of no weight are left out."""
    x, y, w = x[w > 0], y[w > 0], w[w > 0]
    inside, value, _, weights = shares(x, w, t, span, degree, number)
    return float((value * number(y[inside])).sum()), float((weights * number(np.abs(y[inside]))).sum())


def held_out(x, y, w, labels, gap, span, degree, number=exact, only=None):
    """Predictions and their scales. Each row loses those whose labels are within `gap` of its own."""
    rows = range(len(x)) if only is None else only
    found = [fitted(x, y, w * (np.abs(labels - labels[i]) > gap), x[i], span, degree, number) for i in rows]
    return np.transpose(found)


def worst_error(values, expected, y):
    """In units of the promise's scale."""
    right, scales = expected
    scales = np.maximum(np.maximum(np.abs(right), scales), np.median(np.abs(y)) + 1e-300)
    return np.max(np.abs(values - right) / scales)
