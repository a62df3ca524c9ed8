"""What an expert would write with other libraries. Each gives the risk, then its values at every row."""

import math

import finufft
import numpy as np
import scipy.linalg
import scipy.optimize
from KDEpy import FFTKDE
from sklearn.linear_model import RidgeCV

REACH = 7.2  # bandwidths, or their reciprocal in frequency, at which the kernel is 1e-11
ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _plan(X, h):
    X = X.reshape(len(X), -1)
    low, periods = X.min(axis=0), np.ptp(X, axis=0) + REACH * h
    modes = [2 * math.ceil(REACH / h * period / (2 * math.pi)) for period in periods]
    # Measured best: one thread when small, and no sort while the grid fits in cache.
    options = {"nthreads": 0 if len(X) > 5000 else 1, "spread_sort": int(X.shape[1] > 1 or modes[0] > 50_000)}
    plan = finufft.Plan(1, tuple(modes), eps=1e-11, **options)
    plan.setpts(
        *[(x - a) * (2 * math.pi / period) - math.pi for x, a, period in zip(X.T, low, periods, strict=True)]
    )
    return (
        plan,
        [np.arange(-m // 2, m // 2) * 2 * math.pi / p for m, p in zip(modes, periods, strict=True)],
        periods,
    )


def finufft_sums(X, values, h):
    """Type 1, multiply, type 2, and subtract each row's own term."""
    plan, frequencies, periods = _plan(X, h)
    spectrum = plan.execute(values)
    for k, period in zip(np.ix_(*frequencies), periods, strict=True):
        spectrum *= np.exp(-0.5 * (h * k) ** 2) * (h * ROOT_TWO_PI / period)
    return plan.execute_adjoint(spectrum) - values


def kdepy_sums(x, values, h):
    total = len(x) if values is None else values.sum()
    grid, density = FFTKDE(bw=h).fit(x, weights=values).evaluate(1024 if len(x) < 5000 else 4096)
    return np.interp(x, grid, density * (total * h * ROOT_TWO_PI)) - (1 if values is None else values)


def _log_loss(sums, X, h):
    with np.errstate(invalid="ignore", divide="ignore"):
        log_density = np.log(sums) - math.log((len(X) - 1) * (h * ROOT_TWO_PI) ** (X.size // len(X)))
    return -log_density.mean(), log_density


def _squared_loss(y, predictions):
    return np.mean((y - predictions) ** 2), predictions


def finufft_density(X, h):
    return _log_loss(finufft_sums(X, np.ones(len(X), complex), h).real, X, h)


def finufft_regression(X, y, h):
    sums = finufft_sums(X, 1 + 1j * y, h)  # both channels in one transform
    return _squared_loss(y, sums.imag / sums.real)


def kdepy_density(x, h):
    return _log_loss(kdepy_sums(x, None, h), x, h)


def kdepy_regression(x, y, h):
    least = y.min() - 1  # its weights must be positive
    return _squared_loss(y, kdepy_sums(x, y - least, h) / kdepy_sums(x, None, h) + least)


def numpy_density(x, h):
    kernels = np.exp((x[:, None] - x) ** 2 * (-0.5 / h**2))
    return _log_loss(kernels.sum(axis=1) - 1, x, h)


def numpy_regression(x, y, h):
    kernels = np.exp((x[:, None] - x) ** 2 * (-0.5 / h**2))
    return _squared_loss(y, (kernels @ y - y) / (kernels.sum(axis=1) - 1))


def numpy_block_density(X, h):
    """Symmetric blocks of 256 rows, each one matrix product and one `exp`."""
    Z = (X - X.mean(axis=0)) / h
    half, ones = -0.5 * (Z * Z).sum(axis=1), np.ones(len(Z))
    left, right, sums = np.c_[Z, half, ones], np.c_[Z, ones, half], np.zeros(len(Z))
    for i in range(0, len(Z), 256):
        for j in range(i, len(Z), 256):
            block = left[i : i + 256] @ right[j : j + 256].T
            np.exp(block, out=block)
            if i == j:
                np.fill_diagonal(block, 0)
            else:
                sums[j : j + 256] += ones[: len(block)] @ block
            sums[i : i + 256] += block @ ones[: block.shape[1]]
    return _log_loss(sums, X, h)


def finufft_ise_search(x):
    """One transform, a 60-point scan of its power spectrum, then Brent."""
    n, reference = len(x), 1.06 * x.std() * len(x) ** -0.2
    plan, (k,), (period,) = _plan(x, reference / 10)
    power = np.abs(plan.execute(np.ones(n, complex))) ** 2 / period

    def ise(h):
        damping = np.exp(-0.5 * (h * k) ** 2)
        return power @ damping**2 / n**2 - 2 * (power @ damping - n / (h * ROOT_TWO_PI)) / (n * (n - 1))

    grid = np.geomspace(reference / 10, reference * 4, 60)
    best = np.clip(np.argmin([ise(h) for h in grid]), 1, 58)
    return scipy.optimize.minimize_scalar(ise, bounds=grid[[best - 1, best + 1]], method="bounded").x


def numpy_mean(x):
    residuals = (x - x.mean()) * (len(x) / (len(x) - 1))
    return residuals @ residuals / len(x), residuals


def numpy_least_squares(X, y, alpha=0.0):
    """Centred Cholesky."""
    X, y = X - np.ones(len(X)) @ X / len(X), y - y.mean()
    Z = X @ np.linalg.inv(np.linalg.cholesky(X.T @ X + alpha * np.eye(X.shape[1]))).T
    residuals = (y - Z @ (y @ Z)) / (1 - 1 / len(y) - np.einsum("ij,ij->i", Z, Z))
    return residuals @ residuals / len(y), residuals


def ridge_cv(X, y, alphas=(1e-9,)):
    return -RidgeCV(alphas=list(alphas)).fit(X, y).best_score_, None


def numpy_ridge_path(X, y, alphas):
    """One eigendecomposition, then blocks of rows that stay in cache."""
    X, y = X - np.ones(len(X)) @ X / len(X), y - y.mean()
    values, vectors = scipy.linalg.eigh(X.T @ X)
    inverse = 1 / (values[:, None] + alphas)
    slopes, totals = (y @ X @ vectors)[:, None] * inverse, np.zeros(len(alphas))
    for start in range(0, len(y), 2048):
        Z = X[start : start + 2048] @ vectors
        residuals = (y[start : start + 2048, None] - Z @ slopes) / (1 - 1 / len(y) - (Z * Z) @ inverse)
        totals += np.einsum("ij,ij->j", residuals, residuals)
    return totals / len(y)
