"""Ridge regression with many columns or responses, as an expert would write it with NumPy and SciPy."""

import numpy as np
import scipy.linalg
from sklearn.linear_model import RidgeCV


def _centred(X, y):
    return X - X.mean(axis=0), y - y.mean(axis=0)


def _scored(residuals):
    return np.mean(residuals**2), residuals


def cholesky(X, y, alpha):
    X, y = _centred(X, y)
    n, p = X.shape
    if n <= p:
        inverse = scipy.linalg.inv(X @ X.T + alpha * np.eye(n) + 1, check_finite=False, assume_a="pos")
        inverse -= 1 / (n * (n + alpha))
        return _scored(inverse @ y / inverse.diagonal())
    factor = np.linalg.cholesky(X.T @ X + alpha * np.eye(p))
    Q = scipy.linalg.solve_triangular(factor, X.T, lower=True, check_finite=False, overwrite_b=True)
    return _scored((y - (Q @ y) @ Q) / (1 - 1 / n - np.einsum("ij,ij->j", Q, Q)))


def _axes(X):
    """Left singular vectors of centred X, and the squares of their values."""
    if len(X) <= X.shape[1]:
        values, vectors = np.linalg.eigh(X @ X.T)
        return vectors[:, 1:], values[1:]
    values, vectors = np.linalg.eigh(X.T @ X)
    return X @ (vectors / np.sqrt(values)), values


def eigen(X, y, alpha):
    X, y = _centred(X, y)
    U, values = _axes(X)
    kept = values / (values + alpha)
    return _scored((y - U @ (kept * (y @ U))) / (1 - 1 / len(X) - U**2 @ kept))


def penalties_by_loo(X, Y, grid):
    """Each response's best penalty."""
    X, Y = _centred(X, Y)
    U, values = _axes(X)
    coordinates, squares, risks = U.T @ Y, U**2, []
    for alpha in grid:
        kept = values / (values + alpha)
        errors = U @ (kept[:, None] * coordinates)
        errors -= Y
        errors *= errors
        risks.append((1 - 1 / len(X) - squares @ kept) ** -2 @ errors)
    return grid[np.argmin(risks, axis=0)]


def penalties_by_folds(X, Y, grid, labels):
    """One eigendecomposition, and for each fold a system on its rows or on the axes, whichever are fewer."""
    X, Y = _centred(X, Y)
    U, values = _axes(X)
    U, values = np.c_[U, np.full(len(X), len(X) ** -0.5)], np.r_[values, 1e300]
    coordinates, risks = U.T @ Y, np.zeros((len(grid), Y.shape[1]))
    for fold in np.unique(labels):
        own, y = U[labels == fold], Y[labels == fold]
        if is_tall := len(own) > len(values):
            gram, rest = own.T @ own, coordinates - own.T @ y
        for risk, alpha in zip(risks, grid, strict=True):
            if is_tall:
                errors = own @ np.linalg.inv(np.diag(1 + alpha / values) - gram) @ rest - y
            else:
                scaled = own * (values / (values + alpha))
                errors = np.linalg.inv(np.eye(len(own)) - scaled @ own.T) @ (y - scaled @ coordinates)
            risk += np.einsum("ij,ij->j", errors, errors)
    return grid[risks.argmin(axis=0)]


def ridge_cv(X, y, alphas):
    return RidgeCV(alphas).fit(X, y).alpha_
