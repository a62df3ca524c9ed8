"""Random tables with factors or sparse columns: every held-out row and the fit, against 300-digit refits.

`python tests/table_differential.py SECONDS [FIRST_SEED]` runs them for as long as you like.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from linear_differential import FACTOR, TOLERANCE, main, qr_refit
from linear_oracle import exact_fit

from loocore import Ridge, kfold, loo


class Problem(NamedTuple):
    table: object  # a frame or a sparse matrix
    X: np.ndarray  # the same as dense one-hot columns
    y: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    gap: int
    parameters: dict
    traits: list


def draw(seed):
    rng, traits = np.random.default_rng(seed), []

    def has(trait, chance=0.15):
        if rng.random() < chance:
            traits.append(trait)
        return trait in traits

    def powers(low, high, size=None):
        return 2.0 ** rng.integers(low, high, size)

    n = rng.integers(5, 12) if has("few rows") else rng.integers(15, 45)
    codes = [rng.integers(rng.integers(1, 13 if k == 0 else 7), size=n) for k in range(rng.integers(1, 4))]
    if has("skewed levels", 0.4):
        codes = [np.minimum(rng.zipf(1.6, n), 14 - 3 * k) for k in range(len(codes))]
    if has("chain"):
        codes = [np.arange(n) // 4, (np.arange(n) + rng.integers(1, 3)) // 4]
    if has("nested"):
        codes.append(codes[0] // 3)
    if has("disconnected") and len(codes) > 1:
        codes[1] = codes[1] % 3 + 3 * (codes[0] % 2)
    X = np.round(rng.normal(size=(n, rng.integers(4))) * 2**20) / 2**20
    if has("constant within levels", 0.25):
        X = np.c_[X, np.round(rng.normal(size=20) * 64)[codes[0]], codes[-1] * 0.5 + codes[0]]
    if X.size and has("collinear", 0.1):
        X = np.c_[X, X[:, 0] + powers(-20, -3) * np.round(rng.normal(size=n) * 64)]
    if X.size and has("duplicate column", 0.1):
        X = np.c_[X, X[:, 0]]
    if has("dummy of one row", 0.1):
        X = np.c_[X, np.arange(n) == 2]
    y = (
        rng.normal(size=(n, rng.integers(1, 3)))
        + rng.normal(size=20)[codes[0], None]
        + X[:, :1].sum(1)[:, None]
    )
    if X.size and has("far row", 0.1):
        X[rng.integers(n), 0] = powers(5, 30)
    if has("offsets"):
        X, y = X + powers(0, 20, X.shape[1]), y + powers(0, 30)
    if has("graded columns"):
        X = X * powers(-17, 17, X.shape[1])
    if has("huge response", 0.05):
        y[rng.integers(n), 0] = powers(10, 40)

    table = pd.DataFrame(X).assign(**{f"f{k}": pd.Categorical(own) for k, own in enumerate(codes)})
    X = pd.get_dummies(table).to_numpy(float)
    if has("sparse", 0.35):
        if has("real entries", 0.5):
            extra = np.round(rng.normal(size=(n, rng.integers(1, 15))) * 64) / 16
            X = np.c_[X[:, : rng.integers(1, X.shape[1] + 1)], extra * (rng.random(extra.shape) < 0.15)]
        if has("wide", 0.3):
            extra = np.round(rng.normal(size=(n, n + 3)) * 64) / 16
            X = np.c_[X, extra * (rng.random(extra.shape) < 0.2)]
        table = scipy.sparse.csr_array(X)

    weights = rng.uniform(0.1, 3, n) if has("weights", 0.3) else np.ones(n)
    if has("graded weights", 0.1):
        weights *= powers(-18, 18, n)
    labels, gap = np.arange(n), 0
    if has("folds", 0.3):
        labels = rng.permutation(n) % rng.integers(2, n)
    elif has("folds by level", 0.25) and np.ptp(codes[0]):
        labels = np.unique(codes[0] * 2 + rng.integers(rng.integers(1, 3), size=n), return_inverse=True)[1]
    elif n > 8 and has("gap"):
        gap = rng.integers(1, 3)
    if has("zero weights", 0.15):
        weights[rng.choice(n, 3)] = 0
        weights[[np.argmax(labels == 0), np.argmax(labels == 1), -1]] = 1
    parameters = {
        "alpha": powers(-40, 12) if has("ridge", 0.5) else 0.0,
        "intercept": not has("no intercept"),
    }
    return Problem(table, X, y, weights, labels, gap, parameters, traits)


def computed(problem):
    """Held-out predictions and residuals, and the full fit's values at new rows, from its slope."""
    model, arrays = Ridge(**problem.parameters), (problem.table, problem.y)
    options = {"weights": None if (problem.weights == 1).all() else problem.weights}
    if len(set(problem.labels)) == len(problem.y):
        result = loo(model, *arrays, gap=problem.gap, loss="absolute", **options)
    else:
        result = kfold(model, *arrays, folds=problem.labels, loss="absolute", **options)
    fitted = model.fit(*arrays, **options)
    moved = fitted.predict(problem.table) + (points(problem) - problem.X) @ fitted.slope
    return np.array([result.predictions, result.residuals, moved])


def points(problem):
    """With each level in turn unseen."""
    is_level = np.isin(problem.X, (0, 1)).all(axis=0)
    return problem.X * ~(
        is_level & (np.arange(len(problem.X))[:, None] % len(is_level) == np.arange(len(is_level)))
    )


def refitted(problem, fit):
    _, X, y, weights, labels, gap, parameters, _ = problem
    values = np.empty((3, *y.shape))
    for label in set(labels):
        tested, kept = labels == label, np.abs(labels - label) > gap
        values[:2, tested] = fit(X[kept], y[kept], weights[kept], X[tested], y[tested], **parameters)[:2]
    values[2] = fit(X, y, weights, points(problem), y, **parameters)[0]
    return values


def fault(seed):
    """What is wrong at this seed, if anything."""
    problem = draw(seed)
    found, by_qr = computed(problem), refitted(problem, qr_refit)

    def error(values, right):
        typical = np.median(np.abs(right), axis=1, keepdims=True) + np.median(np.abs(problem.y), axis=0)
        return np.max(np.abs(values - right) / (np.abs(right) + typical))

    if (
        error(found, by_qr) < TOLERANCE / 10
    ):  # the exact refits are slow, and are needed only to judge a dispute
        return None
    exact = refitted(problem, exact_fit)
    ours, theirs = error(found, exact), error(by_qr, exact)
    if ours <= max(TOLERANCE, FACTOR * theirs):
        return None
    return f"seed {seed}: error {ours:.1e}, and a QR refit's {theirs:.1e}; {problem.X.shape} {problem.traits}"


if __name__ == "__main__":
    sys.exit(main(fault, *map(int, sys.argv[1:])) > 0)
