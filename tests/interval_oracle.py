"""The interval's recipe with every n x n matrix written out, and each row of it from a literal refit."""

import numpy as np
from scipy import special, stats

from loocore import OLS, KernelRegression, Mean, Ridge, StabilizedOLS, Truncated, loo


def linear_row(X, w, x, alpha, intercept):
    """Each training row's weight in the prediction at x."""
    mean = w / w.sum() * intercept
    centre, root = mean @ X, np.sqrt(w)
    left, values, right = np.linalg.svd((X - centre) * root[:, None], full_matrices=False)
    kept = values > 1e-11 * values.max(initial=0)
    return (
        mean
        + (x - centre) @ right[kept].T * (values / (values**2 + alpha + ~kept))[kept] @ left.T[kept] * root
    )


def kernel_row(X, w, x, model):
    logs = np.log(w) - (((X - x) / model.bandwidth) ** 2).sum(axis=1) / 2
    if getattr(model, "degree", 0):
        return linear_row(X, np.exp(logs), x, 0.0, True)
    stabilizer = getattr(model, "stabilizer", 0) * w.sum()
    return np.exp(logs - special.logsumexp([*logs, np.log(stabilizer) if stabilizer else -np.inf]))


def smoother(row, X, w, *arguments):
    S = np.zeros((len(X), len(X)))
    for i, others in enumerate(~np.eye(len(X), dtype=bool)):
        S[i, others] = row(X[others], w[others], X[i], *arguments)
    return S


def shifts(model, X, y, w, response):
    """How far row i's held-out prediction of y falls, to first order, when row j is also deleted."""
    if isinstance(model, Truncated):
        clipped = (np.clip(values, -model.level, model.level) for values in (X, y))
        return shifts(model.model, *clipped, w, response)
    if isinstance(model, StabilizedOLS):
        clipped = np.clip(y, -model.clip, model.clip)
        return shifts(Ridge(model.stabilizer * (len(X) - 1)), X, clipped, w, 0) + shifts(
            Mean(), X, y - clipped, w, 0
        )
    if isinstance(model, KernelRegression):
        S = smoother(kernel_row, X, w, model)
    elif isinstance(model, OLS | Ridge):
        alpha = getattr(model, "alpha", 0.0)
        S = smoother(
            linear_row, X, w, alpha[response] if isinstance(alpha, tuple) else alpha, model.intercept
        )
    else:
        S = smoother(linear_row, X[:, :0], w, 0.0, True)
    return S * (y - S @ y)


def result_of(model, X, y, **options):
    return loo(model, y, **options) if isinstance(model, Mean) else loo(model, X, y, **options)


def effects(model, X, y, w, loss):
    """Each row's loss, and a_ij."""
    n = len(X)
    result = result_of(model, X, y, weights=w, loss=loss)
    if y is None:
        S = smoother(kernel_row, X, w, model)
        slopes = {"log": np.ones(n), "ise": 2 * result.predictions, "density": -result.predictions}[loss]
        return result.losses, slopes[:, None] * (S - smoother(linear_row, X[:, :0], w, 0.0, True))
    y, e = y.reshape(n, -1), result.residuals.reshape(n, -1)
    slopes = 2 * e if loss == "squared" else np.sign(e)
    each = [slopes[:, [r]] * shifts(model, X, y[:, r], w, r) for r in range(y.shape[1])]
    return result.losses.reshape(n, -1).mean(axis=1), np.mean(each, axis=0)


def interval(losses, a, w, level=0.95):
    mean, size = np.average(losses, weights=w), w.sum() ** 2 / (w @ w)
    d = w * (losses - mean)
    error = np.sqrt(d @ d * size / (size - 1) + max(w @ (a * a.T) @ w, 0)) / w.sum()
    skew, t = (d**3).sum() / (d @ d) ** 1.5, stats.t.ppf((1 + level) / 2, size - 1)
    return mean - error * (t + t * t * max(-skew, 0)), mean + error * (t + t * t * max(skew, 0))
