"""Groups, gaps and splitters, and the intervals that allow for them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Refit,
    Ridge,
    Truncated,
    Tuned,
    compare,
    kfold,
    loo,
    select,
)

pytestmark = pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")


def clustered(rng, count=12, size=25, correlation=0.64):
    labels = np.repeat(np.arange(count), size)
    draws = rng.normal(size=(len(labels), 3)) * (1 - correlation) ** 0.5
    draws += rng.normal(size=(count, 3))[labels] * correlation**0.5
    return draws[:, 1:], draws[:, 0] + draws[:, 1], labels


def width(result):
    return np.diff(result.interval())[0]


def test_groups_are_left_out_whole(rng):
    X, y, labels = clustered(rng)
    names = pd.Series([f"firm {label}" for label in labels])
    result = loo(OLS(), X, y, groups=names)
    for group in range(12):
        own = labels == group
        assert_allclose(result.predictions[own], OLS().fit(X[~own], y[~own]).predict(X[own]), rtol=1e-10)
    assert repr(result).startswith("Leave-one-group-out (12 groups)")


@pytest.mark.parametrize("folds", [4, GroupKFold(4)])
def test_folds_keep_groups_together(folds, rng):
    X, y, labels = clustered(rng)
    result = kfold(OLS(), X, y, folds=folds, groups=labels, rng=0)
    assert np.ptp(result.folds.reshape(12, -1), axis=1).max() == 0
    assert np.bincount(result.folds).tolist() == [75] * 4


def test_a_nested_search_sees_the_groups(rng):
    X, y, labels = clustered(rng, count=4)
    result = loo(Tuned(Ridge()), X, y, groups=labels)
    chosen = select(Ridge(), X[25:], y[25:], groups=labels[25:]).model
    assert_allclose(result.predictions[:25], chosen.fit(X[25:], y[25:]).predict(X[:25]))


@pytest.mark.parametrize(
    "model", [Refit(linear_model.Lasso(0.1)), KernelRegression(0.5), Truncated(KernelRegression(0.5), 1)]
)
def test_a_gap_equals_its_refits(model, rng):
    X, y, _ = clustered(rng, size=4)
    result = loo(model, X, y, gap=5)
    for row in range(48):
        kept = np.abs(np.arange(48) - row) > 5
        assert_allclose(result.predictions[row], model.fit(X[kept], y[kept]).predict(X[[row]])[0], rtol=1e-10)
    assert result.interval()[0] < result.risk < result.interval()[1]


def test_a_gap_leaves_the_integral_alone(rng):
    x = rng.normal(size=500)
    plain, gapped = loo(KernelDensity(0.3), x), loo(KernelDensity(0.3), x, gap=7)
    assert_allclose(gapped.losses + 2 * gapped.predictions, plain.losses + 2 * plain.predictions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [0, 1]}, "groups must be one label for each of the 6 rows"),
        ({"groups": [0, 0, np.nan, 1, 1, 1]}, "groups has a missing label in row 2"),
        ({"groups": ["a", None, "b", "b", "a", "a"]}, "groups has a missing label in row 1"),
        ({"groups": [3] * 6}, "every row in one group"),
        ({"groups": [0, 0, 0, 1, 1, 1], "weights": [1, 1, 1, 0, 0, 0]}, "one group holds all rows"),
        ({"groups": [0, 0, 0, 1, 1, 1], "gap": 1}, "not both"),
        ({"gap": 3}, "a gap of 3 leaves no rows to fit on for row 2"),
        ({"gap": 1, "weights": [0, 0, 1, 1, 1, 0]}, "a gap of 1 leaves no rows to fit on for row 3"),
        ({"gap": -1}, "gap must be a whole number"),
        ({"gap": 1.5}, "gap must be a whole number"),
    ],
)
@pytest.mark.parametrize("verb", [loo, select])
def test_bad_groups_and_gaps(verb, options, message):
    with pytest.raises(ValueError, match=message):
        verb(Ridge(1) if verb is loo else Ridge(), np.arange(6), np.arange(6) ** 2, **options)


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (4, "from 2 to the number of groups, 3"),
        ([0, 1] * 3, "splits the group"),
        ([([0], [1])], "on one group"),
    ],
)
def test_folds_that_do_not_suit_the_groups(folds, message):
    with pytest.raises(ValueError, match=message):
        select(Ridge(), np.arange(6), np.arange(6) ** 2, folds=folds, groups=[0, 0, 1, 1, 2, 2])


def test_compare_needs_one_scheme(rng):
    X, y, labels = clustered(rng)
    with pytest.raises(ValueError, match="different folds"):
        compare(*(loo(KernelRegression(1), X, y, gap=gap) for gap in (1, 2)))
    with pytest.raises(ValueError, match="different groups"):
        compare(loo(OLS(), X, y, groups=labels), loo(OLS(), X, y))


@pytest.mark.parametrize("declared", ["groups", "folds"])
def test_intervals_cover_on_grouped_rows(declared, rng):
    covered = significant = 0
    for _ in range(200):
        X, y, labels = clustered(rng)
        verb = loo if declared == "groups" else kfold
        both, first = (verb(OLS(), X[:, part], y, **{declared: labels}) for part in ([0, 1], [0]))
        fit = OLS().fit(X, y)
        low, high = both.interval()
        covered += low <= 1 + fit.intercept**2 + np.sum((fit.slope - [1, 0]) ** 2) <= high
        significant += compare(both, first).pvalue < 0.05 and both.risk < first.risk
    assert covered >= 182
    assert significant <= 10


def test_what_declaring_groups_costs_on_independent_rows(rng):
    ratios = {}
    for count in 2, 10, 100:
        samples = (clustered(rng, count, 600 // count, correlation=0) for _ in range(30))
        ratios[count] = np.median(
            [width(loo(OLS(), X, y, groups=g)) / width(loo(OLS(), X, y)) for X, y, g in samples]
        )
    assert 0.98 < ratios[100] < ratios[10] < 1.6
    assert ratios[2] > 4


def test_only_a_shuffled_split_says_that_rows_are_independent(rng):
    X, y, _ = clustered(rng, correlation=0.9)
    ordered, shuffled = (
        kfold(OLS(), X, y, folds=KFold(12, **o)) for o in ({}, {"shuffle": True, "random_state": 0})
    )
    assert width(ordered) > 3 * width(shuffled)


def test_the_one_standard_error_rule_allows_for_groups(rng):
    X, y, labels = clustered(rng)
    best = select(Ridge(), X, y, groups=labels, grid=np.geomspace(0.1, 1e4, 200))
    totals = (best.result.losses - best.risk).reshape(12, -1).mean(axis=1)
    limit = best.risk + totals.std(ddof=1) / 12**0.5
    assert best.one_standard_error.alpha == best.grid[best.risks <= limit].max()


def test_serial_correlation_is_pointed_out(rng):
    x, noise = rng.normal(size=(2, 400))
    y = x + np.convolve(noise, np.ones(8), "same")
    assert "gap=" in repr(loo(OLS(), x, y))
    assert "gap=" in repr(compare(loo(OLS(), x, y), loo(Ridge(9), x, y)))
    assert "gap=" not in repr(loo(KernelRegression(1), x, y, gap=8))
    assert "gap=" not in repr(loo(OLS(), x, x + noise))


SPLITTERS = [
    TimeSeriesSplit(4, gap=2),
    RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    ShuffleSplit(1, random_state=0),
]


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize("given_as", [lambda s, X: s, lambda s, X: s.split(X), lambda s, X: list(s.split(X))])
@pytest.mark.parametrize("model", [Ridge(), KernelRegression(), Truncated(KernelRegression(), 1.5)])
def test_select_takes_any_splitter(model, given_as, splitter, rng):
    (X, y, _), weights = clustered(rng, size=5), rng.random(60)
    best = select(model, X, y, folds=given_as(splitter, X), grid=[0.3, 1, 3], weights=weights)
    tested = np.concatenate([test for _, test in splitter.split(X)])
    for value, risk in zip(best.grid, best.risks, strict=True):
        fits = [
            (model.with_value(value).fit(X[a], y[a], weights=weights[a]), b) for a, b in splitter.split(X)
        ]
        errors = y[tested] - np.concatenate([fit.predict(X[test]) for fit, test in fits])
        assert risk == pytest.approx(np.average(errors**2, weights=weights[tested]), rel=1e-10)
    assert best.result.n == len(tested)
    assert best.result.interval()[0] < best.risk < best.result.interval()[1]
    assert best.one_standard_error is not None


def test_repeating_the_splits_does_not_narrow_the_interval(rng):
    X, y = rng.normal(size=(2, 100))
    once, often = (
        select(KernelRegression(), X, y, grid=[1], folds=RepeatedKFold(n_repeats=k, random_state=0))
        for k in (1, 20)
    )
    assert width(often.result) > 0.6 * width(once.result)


def test_a_splitter_is_drawn_once(rng):
    X, y = rng.normal(size=(2, 50))
    drawn, given = (ShuffleSplit(3, random_state=np.random.RandomState(0)) for _ in range(2))
    risks = [
        select(KernelRegression(), X, y, grid=[1], folds=folds).risk
        for folds in (drawn, list(given.split(X)))
    ]
    assert risks[0] == pytest.approx(risks[1])


def test_many_tuned_bandwidths_are_nested_only_when_asked(rng, monkeypatch):
    X, y = rng.normal(size=(60, 6)), rng.normal(size=60)
    best = select(KernelRegression(), X, y)
    result = pickle.loads(pickle.dumps(best.result))
    with monkeypatch.context() as patch:
        patch.delattr(KernelRegression.__base__, "tune")
        assert "optimistic" in repr(result)
    nested = kfold(Tuned(KernelRegression()), X, y, folds=5, rng=0)
    assert result.interval()[1] == pytest.approx(nested.interval()[1])
    assert result.interval()[1] > loo(best.model, X, y).interval()[1]
    assert "95% interval" in repr(result)
    assert compare(result, loo(Ridge(1e6), X, y)).pvalue > 0.05


def test_one_tuned_parameter_raises_the_interval(rng):
    best = select(KernelDensity(), x := rng.normal(size=100))
    tuned, plain = best.result.interval(), loo(best.model, x).interval()
    assert tuned[0] == pytest.approx(plain[0])
    assert tuned[1] > plain[1]
    with pytest.raises(ValueError, match="selected on the same rows"):
        best.result.density_radius()


@pytest.mark.parametrize(("errors", "exact"), [(0, (0, 0.0193)), (2, (0.0013, 0.0377)), (189, (0.9807, 1))])
def test_a_rare_error_gets_about_the_binomial_interval(errors, exact, rng):
    y = np.r_[np.ones(errors), np.zeros(189 - errors)] + rng.random(189) / 10
    low, high = loo(OLS(), rng.normal(size=189), y, loss=lambda y, _: y > 0.5).interval()
    assert 0 <= low <= exact[0]
    assert exact[1] <= high <= 1
    assert high - low < 1.5 * (exact[1] - exact[0])


@pytest.mark.parametrize("model", [OLS(), Refit(linear_model.LinearRegression())])
def test_two_groups_get_a_wide_interval(model, rng):
    y = np.repeat([0, 3], 30) + rng.normal(size=60) / 10
    result = loo(model, rng.normal(size=60), y, groups=np.arange(60) // 30)
    assert result.interval()[0] == 0
    assert result.interval()[1] > 5 * result.risk


def test_one_tested_row_gets_no_interval(rng):
    best = select(Ridge(), *rng.normal(size=(2, 20)), folds=[(np.arange(19), [19])])
    with pytest.raises(ValueError, match="two tested rows"):
        best.result.interval()


def test_nesting_survives_a_long_gap(rng):
    best = select(KernelRegression(), rng.normal(size=(60, 2)), rng.normal(size=60), gap=20)
    assert best.result.interval()[1] > best.risk


def test_a_smoother_that_follows_serial_noise_points_to_the_gap(rng):
    time, noise = np.arange(300), rng.normal(size=300)
    assert "gap=" in repr(select(KernelRegression(), time, np.convolve(noise, np.ones(6), "same")))
    assert "gap=" not in repr(select(KernelRegression(), time, np.sin(time / 40) + noise))
