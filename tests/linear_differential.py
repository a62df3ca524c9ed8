"""Random hard problems: every row of `loo`, `kfold` and `predict` against 300-digit refits.

`python tests/linear_differential.py SECONDS [FIRST_SEED]` runs them for as long as you like.
"""

import itertools
import sys
import time
from typing import NamedTuple

import numpy as np
import scipy.linalg
from linear_oracle import exact_fit
from linear_samples import indicators

from loocore import Mean, Ridge, StabilizedOLS, kfold, loo

TOLERANCE = 1e-10  # an error below this passes, and so does one within this factor of a QR refit's:
FACTOR = 1000


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    parameters: dict  # of `exact_fit`
    units: tuple  # powers of two that loocore's X and y are multiplied by
    traits: list


def draw(seed):
    rng, traits = np.random.default_rng(seed), []

    def has(trait, chance=0.15):
        if rng.random() < chance:
            traits.append(trait)
        return trait in traits

    def some_rows():
        return rng.choice(n, rng.integers(1, 4), replace=False)

    def powers(low, high, size=None):
        return 2.0 ** rng.integers(low, high, size)

    n, p = rng.integers(4, 26), rng.integers(1, 6)
    if has("wide"):
        n = rng.integers(4, 10)
        p = n + rng.integers(-2, 5)
    elif has("tall", 0.05):
        n = rng.integers(130, 300)
    X = rng.standard_cauchy((n, p)) if has("heavy tails") else rng.normal(size=(n, p))
    if has("collinear"):
        X[:, -1] = X[:, 0] + powers(-24, -3) * X[:, -1]
    bits = 1 if has("ties") else 2**30
    X = np.round(X * bits) / bits  # so that sums of columns are exact
    noise = powers(-30, 0) if has("little noise") else 1
    y = X @ rng.normal(size=(p, 1)) + noise * rng.normal(size=(n, rng.integers(1, 3)))
    if has("far rows"):
        X[some_rows(), rng.integers(p)] = powers(5, 40)
    if has("twins"):
        X[some_rows()] = X[0]
    if has("duplicate column"):
        X = np.c_[X, X[:, 0]]
    if has("dummy trap"):
        X = np.c_[X, indicators(rng.integers(3, size=n))]
    if has("singletons"):
        X = np.c_[X, np.eye(n)[:, some_rows()]]
    if has("constant column", 0.05):
        X = np.c_[X, np.ones(n)]
    if has("offsets"):
        X, y = X + powers(0, 20, X.shape[1]), y + powers(0, 30)
    if has("graded columns", 0.25):
        X = X * powers(-27, 27, X.shape[1])
    if has("huge responses"):
        y[some_rows(), 0] = powers(10, 40)

    weights = rng.uniform(0.1, 3, n) if has("weights", 0.3) else np.ones(n)
    if has("graded weights", 0.1):
        weights *= powers(-30, 30, n)
    if has("dominant weights", 0.1):
        weights[some_rows()] *= powers(7, 130)
    labels = np.arange(n)
    if has("folds", 0.5) or n > 30:
        labels = rng.permutation(n) % rng.integers(2, min(n, 40))
    if has("zero weights", 0.1):
        weights[some_rows()] = 0
        weights[[np.argmax(labels == 0), np.argmax(labels == 1)]] = 1

    parameters = {"alpha": 0.0, "intercept": not has("no intercept")}
    if has("ridge", 0.4):
        parameters["alpha"] = powers(-40, 12)
    elif has("stabilized"):
        parameters = {"clip": powers(-1, 4), "stabilizer": powers(-30, 3)}
    elif has("mean", 0.05):
        X, parameters = X[:, :0], {}
    units = (powers(-400, 400), powers(-850, 400)) if has("extreme units") else (1.0, 1.0)
    return Problem(X, y, weights, labels, parameters, units, traits)


def qr_refit(X, y, w, new_X, new_y, alpha=0.0, intercept=True, clip=np.inf, stabilizer=0.0):
    """As `exact_fit`, by pivoted QR of centred columns of equal norms, with the heaviest rows first."""
    clipped, root, p = np.clip(y, -clip, clip), np.sqrt(w)[:, None], X.shape[1]
    if intercept:
        X, new_X = X - X[w.argmax()], new_X - X[w.argmax()]
    x_mean, y_mean, clipped_mean = (w @ values / w.sum() * intercept for values in (X, y, clipped))
    left = np.vstack([root * (X - x_mean), np.sqrt(alpha + stabilizer * w.sum()) * np.eye(p)])
    right = np.vstack([root * (clipped - clipped_mean), np.zeros((p, y.shape[1]))])
    scales, slope = np.linalg.norm(left, axis=0), np.zeros((p, y.shape[1]))
    if scales.any():
        scales[scales == 0] = 1
        order = np.argsort(-np.abs(left / scales).max(axis=1))
        Q, R, pivots = scipy.linalg.qr(left[order] / scales, mode="economic", pivoting=True)
        rank = np.count_nonzero(np.abs(R.diagonal()) > 2e-13)
        if rank == p:
            slope[pivots] = np.linalg.solve(R, Q.T @ right[order]) / scales[pivots, None]
        else:
            basis, triangle = np.linalg.qr((R[:rank] * scales[pivots]).T)
            slope[pivots] = basis @ np.linalg.lstsq(triangle.T, Q[:, :rank].T @ right[order], rcond=0)[0]
    predictions = y_mean + (new_X - x_mean) @ slope
    return predictions, new_y - predictions, slope


def computed(problem, wrap=None):
    """loocore's held-out predictions and residuals, and its full fit at `points`, in the problem's units."""
    (x_unit, y_unit), given = problem.units, problem.parameters
    X, y = problem.X * x_unit, problem.y * y_unit
    arrays, new_X = (X, y), points(problem) * x_unit
    if "alpha" in given:
        model = Ridge(given["alpha"] * x_unit**2, given["intercept"])
    elif "clip" in given:
        model = StabilizedOLS(given["clip"] * y_unit, given["stabilizer"] * x_unit**2)
    else:
        model, arrays, new_X = Mean(), (y,), y
    arrays = arrays if wrap is None else tuple(map(wrap, arrays))
    options = {"weights": None if (problem.weights == 1).all() else problem.weights}
    if len(set(problem.labels)) == len(y):
        result = loo(model, *arrays, loss="absolute", **options)
    else:
        result = kfold(model, *arrays, folds=problem.labels, loss="absolute", **options)
    values = result.predictions, result.residuals, model.fit(*arrays, **options).predict(new_X)
    return np.array([np.reshape(np.asarray(part), y.shape) for part in values]) / y_unit


def points(problem):
    return (problem.X + np.roll(problem.X, 1, axis=0)) / 2


def refitted(problem, fit):
    X, y, weights, labels, parameters = problem[:5]
    values = np.empty((3, *y.shape))
    for label in set(labels):
        out = labels == label
        values[:2, out] = fit(X[~out], y[~out], weights[~out], X[out], y[out], **parameters)[:2]
    values[2] = fit(X, y, weights, points(problem), y, **parameters)[0]
    return values


def errors(problem, wrap=None):
    """loocore's worst error and a QR refit's, relative to each value or to a typical one.

    Ties and zeros can spare one refit its rounding by luck, so a second has each entry of X moved by one.
    """
    exact, X = refitted(problem, exact_fit), problem.X
    typical = np.median(np.abs(exact), axis=1, keepdims=True) + np.median(np.abs(problem.y), axis=0)
    spreads = np.quantile(np.abs(X - np.median(X, axis=0)), 0.75, axis=0) if X.size else 0
    moved = problem._replace(X=X + 2e-16 * spreads * np.random.default_rng(0).normal(size=X.shape))
    ours, *theirs = (
        np.max(np.abs(values - exact) / (np.abs(exact) + typical))
        for values in (computed(problem, wrap), refitted(problem, qr_refit), refitted(moved, qr_refit))
    )
    return ours, max(theirs)


def fault(seed, wrap=None):
    """What is wrong at this seed, if anything. `wrap` may turn X and y into another kind of array."""
    problem = draw(seed)
    try:
        ours, theirs = errors(problem, wrap)
    except ValueError as error:
        if "underflows" in str(error) and problem.units[1] / max(problem.units[0], 1) < 1e-250:
            return None
        return f"seed {seed}: {error}; {problem.traits}"
    if ours <= max(TOLERANCE, FACTOR * theirs):
        return None
    return f"seed {seed}: error {ours:.1e}, and a QR refit's {theirs:.1e}; {problem.X.shape} {problem.traits}"


def main(fault, seconds, first=0):
    end, faults = time.monotonic() + seconds, 0
    for seed in itertools.count(first):
        if message := fault(seed):
            faults += 1
            print(message, flush=True)
        if time.monotonic() > end:
            print(f"{faults} faults in {seed + 1 - first} problems")
            return faults


if __name__ == "__main__":
    sys.exit(main(fault, *map(int, sys.argv[1:])) > 0)
