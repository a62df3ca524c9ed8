"""Small samples that break careless least squares. Each takes ordinary (X, y) and returns (X, y, weights)."""

import functools

import numpy as np
from linear_oracle import refits

ROWS = 21
SAMPLES = {}


def sample(change):
    def build():
        rng = np.random.default_rng(5)
        X = np.round(rng.normal(size=(ROWS, 3)) * 2**20) / 2**20  # so that sums of columns are exact
        y = X @ [1.0, -2.0, 0.5] + rng.normal(size=ROWS)
        return change(X, y, rng)

    SAMPLES[change.__name__] = build
    return change


def blocks(rows, size):
    return np.arange(rows) // min(size, rows // 2)


@functools.cache
def refitted(name, fold_size, columns=True, **parameters):
    """A sample, the options that split it into folds, and its exact held-out values."""
    X, y, weights = SAMPLES[name]()
    if parameters.get("intercept") is False and name in ("offsets", "wide"):
        X, y = X - X[0], y - np.median(y)  # the offset would make the problem itself ill-conditioned
    X, labels = X if columns else X[:, :0], blocks(len(y), fold_size)
    return X, y, {"weights": weights, "folds": labels}, refits(X, y, weights, labels, **parameters)


def with_row(values, row, value):
    values = values.copy()
    values[row] = value
    return values


def indicators(labels):
    return np.equal.outer(labels, np.unique(labels)).astype(float)


@sample
def ordinary(X, y, rng):
    return X, y, None


@sample
def several_responses_and_weights(X, y, rng):
    return X, np.c_[y, y**2, rng.normal(size=ROWS)], with_row(rng.uniform(0.1, 3, ROWS), [0, 10], 0)


@sample
def offsets(X, y, rng):
    return X + 1e9, y - 1e9, None


@sample
def graded_columns(X, y, rng):
    return X * [1e-8, 1, 1e8], y, None


@sample
def graded_duplicates(X, y, rng):
    return np.c_[X[:, 0] * 2**27, X[:, 1] / 2**27, X[:, 0] * 2**28, X[:, 2], X[:, 1] / 2**27], y, None


@sample
def constant_column(X, y, rng):
    return np.c_[X, np.full(ROWS, 0.1)], y, rng.uniform(0.1, 3, ROWS)


@sample
def dummy_trap(X, y, rng):
    return np.c_[X, indicators(np.arange(ROWS) % 3)], y, None


@sample
def singleton_categories(X, y, rng):
    return np.c_[X, indicators(np.minimum(np.arange(ROWS), 6))], y, None


@sample
def singletons_beside_graded_columns(X, y, rng):
    return np.c_[X * [1e-8, 1, 1e8], indicators(np.minimum(np.arange(ROWS), 5))], y, rng.uniform(1, 2, ROWS)


@sample
def singletons_and_a_far_row(X, y, rng):
    return np.c_[with_row(X, (9, 0), 1e17), np.eye(ROWS, 5)], y, None


@sample
def polynomial(X, y, rng):
    return np.vander(np.arange(ROWS) / 4 + 1, 6)[:, :-1], y, None


@sample
def far_row(X, y, rng):
    return with_row(X, (10, 1), 1e9), y, None


@sample
def huge_response(X, y, rng):
    return X, with_row(y, 10, 1e12), None


@sample
def dominant_weight(X, y, rng):
    return X, y, with_row(np.ones(ROWS), 3, 1e30)


@sample
def heavy_row_with_huge_response(X, y, rng):
    return X, with_row(y, 3, 1e12), with_row(np.ones(ROWS), 3, 50)


@sample
def two_dominant_weights(X, y, rng):
    return X, y, with_row(np.ones(ROWS), [3, 17], [1e40, 3e39])


@sample
def dominant_weights_in_a_dummy_trap(X, y, rng):
    return np.c_[X, indicators(np.arange(ROWS) % 3)], y, with_row(np.ones(ROWS), [3, 17], [1e30, 1e60])


@sample
def heavy_twins_that_disagree(X, y, rng):
    return with_row(X, 17, X[3]), y, with_row(np.ones(ROWS), [3, 9, 17], [1e30, 2e30, 1e20])


@sample
def heavy_category(X, y, rng):
    heavy = np.arange(ROWS) % 2 == 0
    return np.where(heavy[:, None], X[0], X), y, np.where(heavy, 1e16, 1)


@sample
def graded_weights(X, y, rng):
    return X, y, 10.0 ** rng.permutation(np.linspace(-10, 10, ROWS))


@sample
def few_positive_weights(X, y, rng):
    return X, y, with_row(np.zeros(ROWS), [1, 9, 20], [1, 2, 3])


@sample
def square(X, y, rng):
    return rng.normal(size=(9, 7)), y[:9], None


@sample
def wide(X, y, rng):
    return rng.normal(size=(9, 14)) + 1e6, np.c_[y[:9], y[9:18]], None


@sample
def wide_weighted(X, y, rng):
    return rng.normal(size=(9, 14)), y[:9], with_row(rng.uniform(0.1, 3, 9), [2, 4, 7], [0, 1e12, 1e-12])


@sample
def wide_graded(X, y, rng):
    return rng.normal(size=(9, 14)) * np.logspace(-8, 8, 14), y[:9], None


@sample
def wide_with_twins(X, y, rng):
    X = rng.normal(size=(9, 14))
    return with_row(X, 5, X[0]), y[:9], None


@sample
def wide_with_huge_response(X, y, rng):
    return rng.normal(size=(9, 14)), with_row(y[:9], 3, 1e12), None


@sample
def two_rows(X, y, rng):
    return X[:2], np.array([1e12, 0.1]), None
