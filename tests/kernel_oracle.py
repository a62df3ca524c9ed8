"""Literal kernel refits, one target at a time, and hard data to try them on."""

import math
from fractions import Fraction

import mpmath
import numpy as np
from scipy.spatial import KDTree


def columns(values):
    values = np.asarray(values, dtype=float)
    return values[:, None] if values.ndim == 1 else values


def relative_kernels(X, point, bandwidth, weights):
    """The weighted kernels of the rows that matter, over the nearest one's; and the log of that one."""
    X, point = X.astype(np.longdouble), point.astype(np.longdouble)
    pivot = X[np.argmin((((X - point) / bandwidth) ** 2).sum(axis=1))]
    delta, offset = (X - pivot) / bandwidth, (pivot - point) / bandwidth
    excess = (delta * (delta + 2 * offset)).sum(axis=1)
    kernels = np.zeros(len(X), np.longdouble)
    near = excess < 1500
    kernels[near] = weights[near] * np.exp(-excess[near] / 2)
    return kernels, -(offset**2).sum() / 2


def log_density(X, point, bandwidth, weights):
    kernels, scale = relative_kernels(X, point, bandwidth, weights)
    norm = np.log(np.broadcast_to(bandwidth, X.shape[1]) * math.sqrt(2 * math.pi)).sum()
    return float(np.log(kernels.sum() / weights.sum()) + scale - norm)


def regression(X, y, point, bandwidth, weights, stabilizer=0.0, degree=0):
    """The prediction, and the kernel-weighted mean of |y| that its error is measured against."""
    kernels, scale = relative_kernels(X, point, bandwidth, weights)
    size = (kernels @ np.abs(y) / kernels.sum()).astype(float)
    if degree:
        return local_line(X, y, point, bandwidth, weights, kernels), size
    if stabilizer:
        kernels = kernels * np.exp(scale)
    return (kernels @ y / (kernels.sum() + stabilizer * weights.sum())).astype(float), size


def local_line(X, y, point, bandwidth, weights, kernels):
    near = kernels > 0
    share = kernels[near] / kernels.sum()
    pivot = X[np.argmax(kernels)]
    offsets, target = (X[near] - pivot).astype(np.longdouble), (point - pivot).astype(np.longdouble)
    centred = offsets - share @ offsets
    covariance = centred.T @ (share[:, None] * centred)
    spread = np.sqrt(np.diag(covariance))
    if spread.min() > 1e-100 * np.max(bandwidth):
        correlation = covariance / spread / spread[:, None]
        if np.linalg.cond(correlation.astype(float)) < 1e5:
            wanted, lever = (target - share @ offsets) / spread, np.zeros_like(spread)
            for _ in range(3):  # refine to extended precision
                lever += np.linalg.solve(
                    correlation.astype(float), (wanted - correlation @ lever).astype(float)
                )
            level = y[np.argmax(kernels)]
            slopes = centred.T @ (share[:, None] * (y[near] - level.astype(np.longdouble)))
            slopes -= np.outer(share @ centred, share @ (y[near] - level))
            return (level + share @ (y[near] - level) + (lever / spread) @ slopes).astype(float)
    return exact_local_line(X, y, point, bandwidth, weights)


def exact_local_line(X, y, point, bandwidth, weights):
    """Many digits, on the distinct rows nearest the point; a vanishing ridge picks the least slope."""
    distinct, group = np.unique(X, axis=0, return_inverse=True)
    totals = np.bincount(group.ravel(), weights)
    level = y[np.argmin((((X - point) / bandwidth) ** 2).sum(axis=1))]
    means = np.column_stack(
        [np.bincount(group.ravel(), weights * column) / totals for column in (y - level).T]
    )
    distances = (((distinct - point) / bandwidth) ** 2).sum(axis=1)
    nearest = np.argsort(distances)
    nearest = nearest[
        (np.arange(len(nearest)) < 40) | (distances[nearest] < distances[nearest[:9][-1]] + 160)
    ]
    scales = [Fraction(h) for h in np.broadcast_to(bandwidth, X.shape[1])]
    rows = [
        [(Fraction(a) - Fraction(b)) / h for a, b, h in zip(distinct[i], point, scales, strict=True)]
        for i in nearest
    ]
    squares = [sum(u * u for u in row) for row in rows]
    # A gap of 200 in the exponent is as good as any larger one.
    exponents, total = {}, Fraction(0)
    for square, before in zip(sorted(squares), [min(squares), *sorted(squares)], strict=False):
        total += min((square - before) / 2, 200)
        exponents[square] = total
    with mpmath.workdps(int(min(total, 200 * (len(point) + 3))) + 150):
        exact = lambda value: mpmath.mpf(value.numerator) / value.denominator  # noqa: E731
        design = mpmath.matrix([[1, *map(exact, row)] for row in rows])
        k = [totals[i] * mpmath.exp(-exact(exponents[s])) for i, s in zip(nearest, squares, strict=True)]
        ridge = mpmath.diag([0] + [mpmath.mpf(10) ** (70 - mpmath.mp.dps)] * len(point))
        moments = mpmath.matrix(
            [[weight * value for value in row] for weight, row in zip(k, design.tolist(), strict=True)]
        ).T
        solution = (moments * design + ridge) ** -1 * (moments * mpmath.matrix(means[nearest].tolist()))
        return level + np.array([float(solution[0, c]) for c in range(y.shape[1])])


def assert_refits(model, got, X, y=None, *, weights=None, labels=None, targets=None, rows=None, others=()):
    """Hold the promise at `rows`: of `targets`, or else of X with each row or its fold left out.

    `others` are more answers to the same question.
    """
    X, got = columns(X), columns(got)
    weights = np.ones(len(X)) if weights is None else weights
    labels = np.arange(len(X)) if labels is None else labels
    bandwidth = np.asarray(model.bandwidth)
    for row in range(len(got)) if rows is None else rows:
        train = (weights > 0) & (labels != labels[row] if targets is None else True)
        point = (X if targets is None else columns(targets))[row]
        if y is None:
            expected = log_density(X[train], point, bandwidth, weights[train])
            allowed = 1e-10 * (1 + abs(expected))
        else:
            responses = columns(y)[train]
            expected, size = regression(
                X[train], responses, point, bandwidth, weights[train], model.stabilizer, model.degree
            )
            allowed = 1e-10 * np.maximum(size, abs(expected)) + 1e-200 * abs(responses).max(axis=0)
            if model.degree:  # the ridge of `exact_local_line` leaves this much
                allowed += 1e-80 * abs(responses).max(axis=0)
            if model.degree and X.shape[1] > 1:  # a nearly singular plane magnifies the last bit of X twice
                allowed += 1e-14 * expected**2 / np.maximum(size, 1e-8 * abs(expected) + 1e-300)
        for answer in (got, *others):
            assert np.all(abs(answer[row] - expected) <= allowed), (row, point, answer[row], expected)


def telling_rows(X, bandwidth, rng, count=6):
    """The most isolated rows, the extremes, and a few at random."""
    X = columns(X)
    scaled = (X - np.median(X, axis=0)) / bandwidth
    distinct, first, ties = np.unique(scaled, axis=0, return_index=True, return_counts=True)
    gaps = np.where(ties > 1, 0, KDTree(distinct).query(distinct, k=2)[0][:, 1])
    by_gap = first[np.argsort(-gaps)]
    awkward = first[np.argsort(abs(gaps - 3.7))]  # where a grid only just vouches for a row
    return [
        *by_gap[:count],
        *awkward[:count],
        X[:, 0].argmin(),
        X[:, 0].argmax(),
        *rng.integers(len(X), size=count),
    ]


def _outlier(rng, n, d):
    X = rng.normal(size=(n, d))
    X[0], X[1] = 1e9, 9.0
    return X


SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(0, 2, (n, d)),
    "rounded": lambda rng, n, d: rng.normal(size=(n, d)).round(1),
    "sorted": lambda rng, n, d: np.sort(rng.normal(size=(n, d)), axis=0),
    "clusters": lambda rng, n, d: (
        rng.normal(size=(n, d)) * 0.2 + rng.normal(size=(7, d))[rng.integers(7, size=n)] * 1e5
    ),
    "offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1e9,
    "outlier": _outlier,
}
