"""Least squares and the mean by leave-one-out."""

from functools import partial

import numpy as np
import peers

from jobs import OURS, Job, power
from loocore import OLS, Mean, loo


def sample(n, p, order="C"):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2 + 3
    return np.asarray(X, order=order), X @ rng.normal(size=p) + rng.normal(size=n)


def ours(model, *data):
    result = loo(model, *data)
    return result.risk, result.residuals


def worst_row(answer, X, y):
    """Against QR refits without the farthest row and without the first, relative to the residuals' size."""
    worst = 0.0
    for row in (np.argmax(((X - X.mean(axis=0)) ** 2).sum(axis=1)), 0):
        others, responses = np.delete(X, row, axis=0), np.delete(y, row)
        centre, level = others.mean(axis=0), responses.mean()
        slope = np.linalg.lstsq(np.c_[others - centre, np.ones(len(others))], responses - level)[0]
        worst = max(worst, abs(y[row] - level - np.r_[X[row] - centre, 1] @ slope - answer[1][row]))
    return float(worst / answer[0] ** 0.5)


def jobs():
    section = "Linear models"
    contenders = {OURS: partial(ours, OLS()), "NumPy": peers.numpy_least_squares, "RidgeCV": peers.ridge_cv}
    mean = {OURS: partial(ours, Mean()), "NumPy": peers.numpy_mean}
    yield Job(section, "mean, n = 100", lambda: (sample(100, 1)[1],), mean, 1)
    yield Job(section, "OLS, 100 x 3", partial(sample, 100, 3), contenders, 1, worst_row)
    shapes = [(10**6, p, order, floor) for p in (1, 3, 10, 20) for order, floor in [("C", 5), ("F", 4)]]
    for n, p, order, floor in [*shapes[:1], *shapes[2:], (10**5, 100, "C", 2)]:
        name = f"OLS, {power(n)} x {p}" + ", Fortran order" * (order == "F")
        limits = {"least_bytes": 8 * n * (2 * (p + 1) + 3), "least_flops": 2 * n * (p + 2) ** 2}
        yield Job(section, name, partial(sample, n, p, order), contenders, floor, worst_row, **limits)
    with_gap = {OURS: lambda X, y: (loo(OLS(), X, y, gap=30).risk, None), "our loo": contenders[OURS]}
    yield Job("A gap of 30, n = 1e6", "OLS, 10 columns", partial(sample, 10**6, 10), with_gap, 1 / 15)
