"""A gap around each held-out row, and penalties chosen under a gap or on arbitrary splits."""

import functools

import numpy as np
import pytest
from linear_oracle import assert_matches, exact_fit, qr_fit
from linear_samples import SAMPLES, indicators, with_row

from loocore import OLS, Mean, Ridge, StabilizedOLS, Truncated, loo, select
from loocore.linear import routes, windows


def refits(X, y, weights, gap, fit=exact_fit, only=None, **parameters):
    Y, rows = y.reshape(len(y), -1), np.arange(len(y))
    weights = np.ones(len(y)) if weights is None else weights
    values = np.full((2, *Y.shape), np.nan)
    for i in rows if only is None else only:
        kept = abs(rows - i) > gap
        values[:, [i]] = fit(X[kept], Y[kept], weights[kept], X[[i]], Y[[i]], **parameters)[:2]
    return values.reshape(2, *y.shape)


@functools.cache
def refitted(name, gap, columns=True, **parameters):
    X, y, weights = SAMPLES[name]()
    if parameters.get("intercept") is False and name in ("offsets", "wide"):
        X, y = X - X[0], y - np.median(y)  # the offset would make the problem itself ill-conditioned
    gap = min(gap, len(y) // 2 - 1)
    expected = refits(X if columns else X[:, :0], y, weights, gap, **parameters)
    return X, y, {"weights": weights, "gap": gap}, expected


NAMES = [name for name in SAMPLES if name != "two_rows"]


@pytest.mark.parametrize("gap", [1, 5])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (1e-9, True), (2, True), (0, False)])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.vectorised
def test_ridge_equals_literal_refits(name, alpha, intercept, gap):
    X, y, options, expected = refitted(name, gap, alpha=alpha, intercept=intercept)
    result = loo(Ridge(alpha, intercept), X, y, **options)
    assert_matches(result, expected)
    assert not hasattr(result, "leverage")


@pytest.mark.parametrize("name", NAMES)
def test_mean_equals_literal_refits(name):
    _, y, options, expected = refitted(name, 3, columns=False)
    assert_matches(loo(Mean(), y, **options), expected)


@pytest.mark.parametrize("name", NAMES)
def test_stabilized_equals_literal_refits(name):
    X, y, options, expected = refitted(name, 2, clip=1.5, stabilizer=0.1)
    assert_matches(loo(StabilizedOLS(1.5, 0.1), X, y, **options), expected)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_huge_response_in_a_light_row_beside_a_dominant_weight(intercept):
    X, y, _ = SAMPLES["ordinary"]()
    y, weights = with_row(y, 5, 1e10), with_row(np.ones(len(y)), [0, 20], 1e30)
    result = loo(OLS(intercept), X, y, weights=weights, gap=6)
    only = range(7, 12)  # they lack the huge response, which sets the scale of the other rows
    assert_matches(result, refits(X, y, weights, 6, only=only, intercept=intercept))


def test_a_penalty_for_each_response():
    X, y, weights = SAMPLES["several_responses_and_weights"]()
    expected = np.stack([refits(X, y[:, k], weights, 2, alpha=a) for k, a in enumerate((0, 3, 0))], axis=2)
    assert_matches(loo(Ridge((0, 3, 0)), X, y, weights=weights, gap=2), expected)


def test_truncated():
    X, y, _ = SAMPLES["ordinary"]()
    predictions = refits(X.clip(-1, 1), y.clip(-1, 1), None, 2)[0]
    assert_matches(loo(Truncated(OLS(), 1), X, y, gap=2), np.array([predictions, y - predictions]))


def series(name, n):
    rng, time = np.random.default_rng(3), np.arange(n)
    X, weights = rng.normal(size=(n, 2)), None
    y = X @ [1, -2] + 3 * time / n + rng.normal(size=n)
    event = abs(time - 0.4 * n) < 4
    if name == "time":
        X = np.c_[X * n, time + 1.7e9]
    elif name == "trend":
        X = np.c_[X, np.vander(time / n, 4)[:, :-1]]
    elif name == "event":
        X = np.c_[X, event, time > 0.9 * n]
    elif name == "dummy trap":
        X = np.asfortranarray(np.c_[X, indicators(time * 5 // n)])
    elif name == "majority":  # the column's usual value is missing from some training sets
        X = np.c_[X, 0.1 * (abs(time - n / 2) < 0.3 * n)]
    elif name == "far rows":
        X, y = with_row(X, (n // 3, 0), 1e8), with_row(y, n // 2, 1e12)
    elif name == "fading weights":
        weights = np.exp(-30 * time / n)
    elif name == "idle rows":
        weights = np.where(rng.random(n) < 0.5, 0, rng.uniform(1, 2, n))
    elif name == "flat response":
        y = np.c_[y, event + 1.0]
    return X, y, weights


SERIES = [
    "plain", "time", "trend", "event", "dummy trap", "majority", "far rows", "fading weights", "idle rows",
    "flat response",
]  # fmt: skip


@pytest.mark.parametrize("gap", [1, 12, 75, 130])
@pytest.mark.parametrize("name", SERIES)
@pytest.mark.vectorised
def test_series_equal_refits_at_every_row(name, gap):
    X, y, weights = series(name, 301)
    assert_matches(loo(OLS(), X, y, weights=weights, gap=gap), refits(X, y, weights, gap, qr_fit), 1e-9)


@pytest.mark.parametrize("gap", [30, 5000, 9000])
@pytest.mark.parametrize("name", SERIES)
def test_long_series_need_few_fits_and_ignore_the_threads(name, gap, monkeypatch):
    X, y, weights = series(name, 20_000)
    fits, spectrum = [], windows.Spectrum
    monkeypatch.setattr(windows, "Spectrum", lambda *arguments: fits.append(1) or spectrum(*arguments))
    result = loo(OLS(), X, y, weights=weights, gap=gap, n_threads=1)
    assert 0 < len(fits) < 100
    rows = [0, 6667, 8000, 10_000, 13_001, 19_999]
    assert_matches(result, refits(X, y, weights, gap, qr_fit, rows), 1e-9)
    assert np.array_equal(result.residuals, loo(OLS(), X, y, weights=weights, gap=gap, n_threads=3).residuals)


@pytest.mark.parametrize(("rows", "gap"), [(150, 1), (150, 9), (70, 12), (40, 3), (40, 18)])
def test_many_columns(rows, gap, rng):
    X, y, weights = rng.normal(size=(rows, 50)), rng.normal(size=rows), rng.uniform(1, 2, rows)
    assert_matches(loo(OLS(), X, y, weights=weights, gap=gap), refits(X, y, weights, gap, qr_fit))


def test_columns_of_zeros_without_an_intercept(rng):
    y = rng.normal(size=30)
    assert np.array_equal(loo(OLS(intercept=False), np.zeros((30, 2)), y, gap=2).residuals, y)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, -1])
@pytest.mark.parametrize("columns", [2, 40])
def test_values_that_are_not_finite(columns, column, bad, weight, rng):
    table, weights = with_row(rng.normal(size=(30, columns + 1)), (7, column), bad), np.ones(30)
    weights[7] = weight
    with pytest.raises(FloatingPointError):
        routes.hold_out(table[:, :-1], table[:, -1], weights, True, 0.0, windows.Gap(2), 1)


def test_a_column_that_underflows_outside_a_window_is_refused(rng):
    x, y = with_row(rng.normal(size=30) * 1e-305, [10, 14], 1), rng.normal(size=30)
    assert np.isfinite(loo(OLS(), x, y, gap=1).risk)
    with pytest.raises(ValueError, match="column 0 of X underflows"):
        loo(OLS(), x, y, gap=2)


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


LOSSES = {"squared": lambda y, p: (y - p) ** 2, "absolute": lambda y, p: abs(y - p), pinball: pinball}
ROWS = np.arange(30)
SCHEMES = {
    "gap": ({"gap": 2}, [(ROWS[abs(ROWS - i) > 2], ROWS[[i]]) for i in ROWS]),
    **{
        name: ({"folds": pairs}, pairs)
        for name, pairs in {
            "forward": [(ROWS[:k], ROWS[k : k + 7]) for k in (3, 12, 21)],
            "repeats": [(ROWS**2 % 30, ROWS[5:20]), (ROWS[::2], np.array([9, 3, 9, 29]))],
        }.items()
    },
}


def literal_risks(X, y, weights, pairs, loss, alpha):
    predictions = [qr_fit(X[a], y[a], weights[a], X[b], y[b], alpha)[0] for a, b in pairs]
    tested = np.concatenate([test for _, test in pairs])
    return np.average(LOSSES[loss](y[tested], np.vstack(predictions)), axis=0, weights=weights[tested])


@pytest.mark.parametrize("columns", [3, 35])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_selection_equals_literal_refits(scheme, loss, columns, rng):
    X, weights = rng.normal(size=(30, columns)) + 100, with_row(rng.uniform(0.5, 2, 30), 8, 0)
    y = X[:, :2] + rng.normal(size=(30, 2)) * [0.3, 2]
    options, pairs = SCHEMES[scheme]
    risks = functools.partial(literal_risks, X, y, weights, pairs, loss)
    choose = functools.partial(select, Ridge(), X, y, weights=weights, loss=loss, **options)
    grid = [3, 0, 0.1, 100]
    expected = np.array([risks(alpha) for alpha in grid])
    assert choose(grid=grid).risks == pytest.approx(expected.mean(axis=1), rel=1e-9)
    assert np.transpose(choose(grid=grid, per_response=True).risks) == pytest.approx(expected, rel=1e-9)
    best = choose()
    assert best.risk == pytest.approx(risks(best.model.alpha).mean(), rel=1e-9)
    assert best.risk <= min(risks(alpha).mean() for alpha in np.logspace(-8, 8, 17)) * (1 + 1e-6)


@pytest.mark.parametrize("scheme", ["gap", "forward"])
def test_truncated_selection_is_scored_against_the_raw_response(scheme, rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=(30, 1))
    options, pairs = SCHEMES[scheme]
    inner_X, inner_y = X.clip(-1, 1), y.clip(-1, 1)
    errors = [qr_fit(inner_X[a], inner_y[a], np.ones(len(a)), inner_X[b], y[b], 2)[1] for a, b in pairs]
    risk = select(Truncated(Ridge(), 1), X, y, grid=[2], **options).risk
    assert risk == pytest.approx(np.mean(np.vstack(errors) ** 2), rel=1e-10)
