"""Standard errors of linear fits, against shares from a pseudo-inverse and residuals from refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from loocore import OLS, Mean, Ridge, StabilizedOLS, Truncated
from loocore.linear import sandwich


def shares(X, weights, alpha, intercept, points):
    portions = weights / weights.sum() if intercept else 0 * weights
    centre, roots = portions @ X, np.sqrt(weights)
    left, values, right = np.linalg.svd((X - centre) * roots[:, None], full_matrices=False)
    gains = np.where(values > 1e-9 * values.max(), values / (values**2 + alpha + 1e-300), 0)
    return (points - centre) @ right.T * gains @ left.T * roots + portions


def definition(X, y, weights, alpha, intercept, points):
    weights = np.ones(len(X)) if weights is None else weights
    others = weights * (1 - np.eye(len(X)))
    residuals = y - [shares(X, kept, alpha, intercept, row) @ y for row, kept in zip(X, others, strict=True)]
    return np.sqrt(shares(X, weights, alpha, intercept, points) ** 2 @ residuals**2)


def settings(test):
    for name, values in ("alpha", [0.0, 0.7]), ("intercept", [True, False]), ("weighted", [False, True]):
        test = pytest.mark.parametrize(name, values)(test)
    return test


def check(X, points, dense, dense_points, alpha, intercept, weighted):
    rng = np.random.default_rng(1)
    y, weights = rng.normal(size=len(dense)), rng.exponential(size=len(dense)) if weighted else None
    if weighted:
        weights[2] = 0
    fit = Ridge(alpha, intercept).fit(X, y, weights=weights)
    wanted = definition(dense, y, weights, alpha, intercept, dense_points)
    np.testing.assert_allclose(fit.standard_error(points), wanted, 1e-6, 1e-12)
    return fit, wanted


@settings
@pytest.mark.parametrize("shape", [(60, 3), (12, 5), (10, 30), (10, 250), "collinear"])
def test_dense(shape, alpha, intercept, weighted):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(60, 2)) @ [[1, 0, 1], [0, 1, 1]]
        if shape == "collinear"
        else 3 + rng.normal(size=shape)
    )
    points = np.vstack([X[:3], 5 * rng.normal(size=(3, X.shape[1]))])
    fit, wanted = check(X, points, X, points, alpha, intercept, weighted)
    np.testing.assert_allclose(fit.standard_error(scipy.sparse.csr_array(points)), wanted, 1e-6)


@settings
@pytest.mark.parametrize("sizes", [[7], [9, 4], [9, 4, 3], [50, 50, 50, 50]])
@pytest.mark.parametrize("numeric", ["none", "free", "explained"])
def test_factors_with_unseen_levels(sizes, numeric, alpha, intercept, weighted):
    rng, rows = np.random.default_rng(0), 50
    codes = rng.integers(sizes, size=(rows + 8, len(sizes)))
    codes[-1, 0], codes[-2, -1] = sizes[0], sizes[-1]
    frame = pd.DataFrame(codes).astype(str)
    dense = np.hstack([np.eye(size + 1)[column] for size, column in zip(sizes, codes.T, strict=True)])
    if numeric != "none":
        frame["x"] = rng.normal(size=len(frame)) + 2
        if numeric == "explained":
            frame.loc[: rows - 1, "x"] = codes[:rows, 0] / 4
        dense = np.c_[dense, frame["x"]]
    check(frame[:rows], frame[rows - 3 :], dense[:rows], dense[rows - 3 :], alpha, intercept, weighted)


@settings
@pytest.mark.parametrize("columns", [6, 90])
def test_sparse(columns, alpha, intercept, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(46, columns)) * (rng.random((46, columns)) < 0.3)
    X[:, 1], X[:40, 3], X[40:, 4] = 2 + rng.normal(size=46), 0, 1
    table = scipy.sparse.csr_array(X)
    fit, wanted = check(table[:40], table[37:], X[:40], X[37:], alpha, intercept, weighted)
    np.testing.assert_allclose(fit.standard_error(X[37:]), wanted, 1e-6)


def test_a_penalty_for_each_response_in_batches(monkeypatch):
    monkeypatch.setattr(sandwich, "_BATCH_NUMBERS", 40)
    rng, alphas = np.random.default_rng(0), (3.0, 0.0, 3.0)
    X, y = rng.normal(size=(50, 3)), rng.normal(size=(50, 3))
    wanted = [definition(X, own, None, alpha, True, X) for own, alpha in zip(y.T, alphas, strict=True)]
    np.testing.assert_allclose(Ridge(alphas).fit(X, y).standard_error(X), np.transpose(wanted), 1e-9)


def test_offsets_units_and_later_changes_to_the_input_do_not_matter():
    rng = np.random.default_rng(0)
    X, y = rng.integers(100, size=(50, 2)).astype(float), rng.normal(size=50)
    wanted, points = definition(X, y, None, 0.0, True, X), X + 1e12
    X, y = points.copy(), y * 1e-200
    fit = OLS().fit(X, y)
    X[:], y[:] = 0, 0
    np.testing.assert_allclose(fit.standard_error(points), wanted * 1e-200, 1e-9)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).standard_error(points), fit.standard_error(points))
    assert fit.standard_error(points[:0]).shape == (0,)


def test_mean():
    X = np.random.default_rng(0).normal(size=(30, 2))
    wanted = X.std(axis=0, ddof=1) / np.sqrt(29)
    np.testing.assert_allclose(Mean().fit(X).standard_error(X[:2]), [wanted, wanted])
    np.testing.assert_allclose(Mean().fit(X[:3, 0]).standard_error([0]), X[:3, 0].std(ddof=1) / np.sqrt(2))


def test_clipped_fits_and_bad_input():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    inner, fit = OLS().fit(x.clip(-1, 1), y.clip(-1, 1)), Truncated(OLS(), 1).fit(x, y)
    assert np.array_equal(fit.standard_error([0, 5]), inner.standard_error([0, 1]))
    with pytest.raises(TypeError, match="has no derivative"):
        fit.derivative([0])
    with pytest.raises(TypeError, match="nonlinear in y"):
        StabilizedOLS(1, 0.1).fit(x, y).standard_error([0])
    with pytest.raises(ValueError, match="infinite value in row 1"):
        inner.standard_error([0, np.inf])
    with pytest.raises(ValueError, match="at least 2 rows"):
        OLS().fit([1], [2]).standard_error([0])


def test_a_column_in_raw_units_beside_wide_sparse_ones(rng):
    X = np.c_[rng.normal(size=(40, 90)) * (rng.random((40, 90)) < 0.2), rng.lognormal(10, 1, 40)]
    y = rng.normal(size=40)
    errors = Ridge(1).fit(scipy.sparse.csr_array(X), y).standard_error(X + 1)
    assert errors == pytest.approx(Ridge(1).fit(X, y).standard_error(X + 1), rel=1e-8)
