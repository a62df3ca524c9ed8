"""Standard errors and derivatives of kernel regression, against their definitions in mpmath."""

import mpmath as mp
import numpy as np
import pytest

from loocore import KernelRegression, Truncated, Tuned, loo


def definition(model, X, y, weights, point, digits):
    """The standard error; the slopes; and the size that their error is measured against."""
    residuals = loo(model, X, y, weights=weights).residuals
    (n, d), w = X.shape, np.ones(len(X)) if weights is None else weights
    with mp.workdps(digits):
        h = [mp.mpf(float(value)) for value in np.broadcast_to(model.bandwidth, d)]
        u = [[(mp.mpf(row[a]) - mp.mpf(point[a])) / h[a] for a in range(d)] for row in X]
        k = [mp.mpf(w[j]) * mp.exp(-mp.fdot(u[j], u[j]) / 2) for j in range(n)]
        total = mp.fsum(k) + model.stabilizer * mp.fsum(w)
        shares = [own / total for own in k]
        centre = [mp.fdot(shares, [row[a] for row in u]) for a in range(d)]
        levers = [mp.matrix([row[a] - centre[a] for a in range(d)]) for row in u]
        pulls = [share * lever for share, lever in zip(shares, levers, strict=True)]
        if model.degree:
            spread = sum((pull * lever.T for pull, lever in zip(pulls, levers, strict=True)), mp.zeros(d))
            inverse = (spread + mp.eye(d) * mp.mpf(10) ** (-digits // 2)) ** -1  # the least slope
            pulls = [inverse * pull for pull in pulls]
            shares = [share - mp.fdot(centre, pull) for share, pull in zip(shares, pulls, strict=True)]
        error = mp.sqrt(mp.fsum((share * e) ** 2 for share, e in zip(shares, residuals, strict=True)))
        slopes = [float(mp.fdot([pull[a] for pull in pulls], y) / h[a]) for a in range(d)]
        level = mp.fdot(k, np.abs(y)) / total
        sizes = [
            float((level + mp.fdot([abs(pull[a]) for pull in pulls], np.abs(y))) / h[a]) for a in range(d)
        ]
    return float(error), np.array(slopes), np.array(sizes)


def check(model, X, y, weights, points, checked=None, digits=60):
    fit = model.fit(X, y, weights=weights)
    errors, slopes = fit.standard_error(points), fit.derivative(points)
    for place in range(len(points)) if checked is None else checked:
        error, slope, size = definition(model, X, y, weights, points[place], digits)
        assert errors[place] == pytest.approx(error, rel=1e-6, abs=1e-200), points[place]
        assert (np.abs(slopes[place] - slope) <= 1e-7 * size + 1e-200).all(), points[place]


def sample(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + rng.normal(size=n) * np.exp(X[:, 0]), rng.exponential(size=n)


KINDS = [{}, {"stabilizer": 0.01}, {"degree": 1}]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_near_and_far_from_few_rows(kind, d, weighted):
    X, y, weights = sample(25, d)
    weights[3] = 0
    points = np.vstack([X[:2], np.outer([0.3, -4, 12, 100], np.linspace(1, 0.5, d))])
    model = KernelRegression(np.linspace(0.5, 0.9, d), **kind)
    check(model, X, y, weights if weighted else None, points, digits=700)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 2])
def test_dense_data_and_many_points(kind, d):
    X, y, _ = sample(1200, d)
    points = np.random.default_rng(1).normal(size=(20_000, d)) * 3
    order = np.argsort(np.abs(points).sum(axis=1))
    check(KernelRegression(0.3, **kind), X, y, None, points, order[[0, 9000, 16_000, -1]], digits=300)


@pytest.mark.parametrize("degree", [0, 1])
def test_isolated_and_tied_rows(degree):
    x = np.array([0, 0, 0, 0.1, 9, 9, 30, 30.5, 75, 75, 140])[:, None]
    y, weights = sample(11, 1)[1:]
    points = np.array([-20, 0, 4.5, 9, 9, 19.4, 52, 75, 100, 140, 150])[:, None]
    check(KernelRegression(1.0, degree=degree), x, y, weights, points, digits=3000)


@pytest.mark.parametrize("degree", [0, 1])
def test_a_million_bandwidths_away(degree):
    _, y, _ = sample(12, 1)
    x = np.linspace(0, 1e-5, 12)[:, None]
    check(KernelRegression(1.0, degree=degree), x, y, None, np.array([[3e3], [1e6], [-3e6]]))


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-100, 1e100), (1e100, 1e-150)])
def test_extreme_units_and_weights(degree, x_unit, y_unit):
    X, y, _ = sample(15, 1)
    model = KernelRegression(0.3 * x_unit, degree=degree)
    for weights in None, np.logspace(-40, 40, 15):
        check(model, X * x_unit, y * y_unit, weights, X[:4] * 1.5 * x_unit, digits=400)


def test_collinear_and_constant_columns_get_the_least_slope():
    X, y, _ = sample(20, 1)
    for other in 2 * X, np.ones_like(X):
        both = np.hstack([X, other])
        check(
            KernelRegression([0.5, 0.7], degree=1),
            both,
            y,
            None,
            np.vstack([both[:2], [[0.5, 3]]]),
            digits=200,
        )


@pytest.mark.parametrize("step", [3, 8, 60])
@pytest.mark.parametrize("degree", [0, 1])
def test_heavy_ties_equal_their_merged_rows(step, degree):
    """Were each point to meet every tie, this would take many minutes."""
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=200_000)
    x, y = levels * float(step), rng.normal(size=len(levels))
    model, points = KernelRegression(1.0, degree=degree), rng.uniform(-step, 4 * step, 200_000)
    fit, counts = model.fit(x, y), np.bincount(levels)
    shares = model.fit(np.arange(4.0) * step, np.eye(4), weights=counts)
    variances = np.bincount(levels, loo(model, x, y).residuals ** 2) / counts**2
    np.testing.assert_allclose(
        fit.standard_error(points), np.sqrt(shares.predict(points) ** 2 @ variances), 1e-6
    )
    means = np.bincount(levels, y) / counts
    np.testing.assert_allclose(fit.derivative(points), shares.derivative(points) @ means, 1e-6, 1e-9)


@pytest.mark.parametrize("degree", [0, 1])
def test_shapes_and_several_responses(degree):
    X, y, _ = sample(40, 2)
    model, points = KernelRegression(0.5, degree=degree), np.vstack([X[:3], [[90, 0]]])
    both = model.fit(X, np.c_[y, 0 * y, 5 * y[::-1]])
    for place, own in enumerate([y, 0 * y, 5 * y[::-1]]):
        one = model.fit(X, own)
        np.testing.assert_allclose(both.standard_error(points)[:, place], one.standard_error(points), 1e-6)
        np.testing.assert_allclose(both.derivative(points)[:, :, place], one.derivative(points), 1e-6, 1e-12)
    assert both.standard_error(X[:0]).shape == (0, 3) and both.derivative(X[:0]).shape == (0, 2, 3)
    line = model.fit(X[:, 0], y)
    assert line.derivative([0, 1, 2]).shape == (3,) and line.derivative(X[:3, :1]).shape == (3, 1)


def test_threads_change_no_bit():
    X, y, _ = sample(100_000, 1)
    fits = [KernelRegression(0.05, degree=1).fit(X, y) for _ in range(2)]
    for member in "standard_error", "derivative":
        first, second = (getattr(fit, member)(2 * X, n_threads=1 + place) for place, fit in enumerate(fits))
        assert np.array_equal(first, second)


def test_bad_input_is_named():
    fit = KernelRegression(1.0).fit([0, 1, 2], [1, 3, 2])
    for member in fit.standard_error, fit.derivative:
        with pytest.raises(ValueError, match="NaN or a missing value in row 1"):
            member([0, np.nan])
    with pytest.raises(ValueError, match="at least 2 rows"):
        KernelRegression(1.0).fit([0], [1]).standard_error([0])


def test_wrapped_fits():
    X, y, _ = sample(50, 1)
    model, points = KernelRegression(0.4), np.array([-3, 0.2, 3])
    inner, fit = model.fit(X.clip(-1, 1), y.clip(-1, 1)), Truncated(model, 1).fit(X, y)
    assert np.array_equal(fit.standard_error(points), inner.standard_error(points.clip(-1, 1)))
    assert np.array_equal(fit.derivative(points), [0, inner.derivative(points.clip(-1, 1))[1], 0])
    tuned = Tuned(KernelRegression(), grid=[0.4]).fit(X, y)
    assert np.array_equal(tuned.standard_error(points), model.fit(X, y).standard_error(points))


def periodic_shares(X, weights, point, bandwidth, degree, stabilizer):
    """Of the value and of the slope in the first column, whose period is 1."""
    turns = np.arange(-25, 26)
    offsets = np.tile(X - point, (len(turns), 1))
    offsets[:, 0] += np.repeat(turns, len(X)) - np.round(X[0, 0] - point[0])
    kernels = np.tile(weights, len(turns)) * np.exp(-((offsets / bandwidth) ** 2).sum(axis=1) / 2)
    if degree:
        terms = np.c_[np.ones(len(offsets)), offsets]
        value, slope = (np.linalg.pinv(terms * np.sqrt(kernels)[:, None]) * np.sqrt(kernels))[:2]
    else:
        total, pulls = kernels.sum() + stabilizer * weights.sum(), kernels * offsets[:, 0] / bandwidth**2
        value, slope = kernels / total, (pulls - kernels / total * pulls.sum()) / total
    return value.reshape(-1, len(X)).sum(axis=0), slope.reshape(-1, len(X)).sum(axis=0)


@pytest.mark.parametrize("bandwidth", [0.04, 0.09, 0.3, 2])
@pytest.mark.parametrize(("degree", "stabilizer"), [(0, 0), (0, 0.05), (1, 0)])
@pytest.mark.parametrize(("n", "arc", "columns"), [(50, 1, 1), (500, 1, 1), (500, 0.05, 1), (80, 1, 2)])
def test_a_periodic_fit_adds_up_each_rows_images(bandwidth, degree, stabilizer, n, arc, columns, rng):
    X, y, weights = 7 + arc * rng.random((n, columns)), rng.normal(size=n), rng.uniform(0.5, 2, n)
    X[:, 1:] /= 10
    model = KernelRegression(bandwidth, stabilizer, degree, period=[1, None][:columns])
    fit, residuals = model.fit(X, y, weights=weights), loo(model, X, y, weights=weights).residuals
    points = np.c_[np.linspace(0.025, 1, 40), X[:40, 1:]]
    shares = np.array([periodic_shares(X, weights, at, bandwidth, degree, stabilizer) for at in points])
    expected = np.linalg.norm(shares[:, 0] * residuals, axis=1)
    assert fit.standard_error(points) == pytest.approx(expected, rel=1e-6)
    assert fit.standard_error(np.tile(points, (60, 1)))[:40] == pytest.approx(expected, rel=1e-6)
    assert fit.derivative(points)[:, 0] == pytest.approx(shares[:, 1] @ y, rel=1e-6, abs=1e-7)
