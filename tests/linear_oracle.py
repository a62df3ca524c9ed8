"""Literal refits of the linear models: in 300 digits for small samples, and by centred QR for large ones."""

import decimal

import numpy as np

_as_decimals = np.frompyfunc(decimal.Decimal, 1, 1)


def _solve(matrix, right):
    system = np.hstack([matrix, right])
    for k in range(len(system)):
        system[k] = system[k] / system[k, k]
        others = np.arange(len(system)) != k
        system[others] -= np.outer(system[others, k], system[k])
    return system[:, len(system) :]


def exact_fit(X, y, w, new_X, new_y, alpha=0.0, intercept=True, clip=np.inf, stabilizer=0.0):
    """Predictions, residuals and the slope. A vanishing penalty picks the slope of least norm."""
    with decimal.localcontext() as context:
        context.prec = 300
        arrays = X, y, np.clip(y, -clip, clip), w, new_X, new_y
        X, y, clipped, w, new_X, new_y = (_as_decimals(np.asarray(array, float)) for array in arrays)
        x_mean, y_mean = (w @ values / w.sum() * intercept for values in (X, y))
        X = X - x_mean
        penalty = decimal.Decimal(alpha) + decimal.Decimal(stabilizer) * w.sum() + decimal.Decimal("1e-120")
        slope = _solve(X.T * w @ X + np.eye(X.shape[1], dtype=object) * penalty, X.T * w @ clipped)
        predictions = y_mean + (new_X - x_mean) @ slope
        return predictions.astype(float), (new_y - predictions).astype(float), slope.astype(float)


def qr_fit(X, y, w, new_X, new_y, alpha=0.0):
    """The same in float64, for columns of like scales."""
    origin = np.median(X, axis=0)
    X, new_X = X - origin, new_X - origin
    x_mean, y_mean, root = w @ X / w.sum(), w @ y / w.sum(), np.sqrt(w)[:, None]
    p = X.shape[1]
    left = np.vstack([root * (X - x_mean), np.sqrt(alpha) * np.eye(p)])
    slope = np.linalg.lstsq(left, np.vstack([root * (y - y_mean), np.zeros((p, y.shape[1]))]), 1e-12)[0]
    predictions = y_mean + (new_X - x_mean) @ slope
    return predictions, new_y - predictions, slope


def refits(X, y, weights=None, labels=None, only=None, fit=exact_fit, **parameters):
    """Held-out predictions and residuals, shaped like y. With `only`, other folds are left as NaN."""
    X, Y = X.reshape(len(y), -1), y.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights
    labels = np.arange(len(y)) if labels is None else labels
    values = np.full((2, *Y.shape), np.nan)
    for label in np.unique(labels) if only is None else only:
        out = labels == label
        values[:, out] = fit(X[~out], Y[~out], weights[~out], X[out], Y[out], **parameters)[:2]
    return values.reshape(2, *y.shape)


def assert_matches(result, expected, tolerance=1e-10):
    """Each value is right relative to itself, or to a typical value."""
    known = ~np.isnan(expected[0])
    for got, right in zip((result.predictions, result.residuals), expected, strict=True):
        assert got.shape == right.shape
        got, right = got[known], right[known]
        assert np.max(abs(got - right) / (abs(right) + np.median(abs(right)))) < tolerance
