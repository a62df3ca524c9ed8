import datetime
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import config_context, linear_model, neighbors
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import loocore
from loocore import KernelDensity, KernelRegression, Ridge, loo, select
from loocore.sklearn import KernelDensityCV, KernelRegressionCV, RidgeClassifierCV, RidgeCV

ALPHAS = [30.0, 0.01, 1.0, 5.0, 1000.0]


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(43, 4)) + 1
    return X, X @ rng.normal(size=(4, 3)) + rng.normal(size=(43, 3)) * [0.1, 2, 20], rng.uniform(0.5, 3, 43)


@parametrize_with_checks([RidgeCV(), RidgeClassifierCV(), KernelDensityCV(), KernelRegressionCV()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("responses", [1, slice(1, 2), slice(None)], ids=["vector", "column", "matrix"])
@pytest.mark.parametrize(
    "options",
    [
        {"alphas": (0.1, 1.0, 10.0)},
        {"fit_intercept": False, "gcv_mode": "svd"},
        {"alpha_per_target": True},
        {"store_cv_results": True},
        {"store_cv_results": True, "alpha_per_target": True},
        {"scoring": "neg_mean_squared_error"},
        {"scoring": "neg_mean_absolute_error"},
        {"scoring": "r2", "store_cv_results": True},
        {"scoring": make_scorer(mean_pinball_loss, alpha=0.3, greater_is_better=False)},
        {"cv": 3},
        {"cv": KFold(3, shuffle=True, random_state=0), "scoring": "neg_mean_squared_error"},
    ],
    ids=lambda options: "-".join(options),
)
def test_ridge_gives_scikit_learns_answers(sample, options, responses, weighted):
    X, y, weights = sample
    ours, theirs = (
        kind(**{"alphas": ALPHAS} | options).fit(X, y[:, responses], weights if weighted else None)
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    for name in ["alpha_", "best_score_", "coef_", "intercept_"] + ["cv_results_"] * ours.store_cv_results:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, err_msg=name)
        assert name == "best_score_" or np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-8)


def test_scikit_learns_own_tests_pass():
    """All but the largest grids of cases."""
    quick = "not (regularization_limits or gcv_vs_ridge_loo or cv_results_predictions or array_api)"
    command = [sys.executable, Path(__file__).with_name("sklearn_suite.py"), "-k", quick]
    path = [str(Path(loocore.__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": os.pathsep.join(path)}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 100


def test_pickles_may_name_the_package():
    assert pickle.loads(b"cloocore.sklearn\nRidgeCV\n.") is RidgeCV


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scoring", [*loocore.sklearn.ridge._METRIC_OF_SCORING, "d2_absolute_error_score"])
def test_ridge_scores_each_target(sample, scoring, weighted):
    X, y, weights = sample
    ours, theirs = (
        kind(ALPHAS, scoring=scoring, alpha_per_target=True, store_cv_results=True).fit(
            X, y, weights if weighted else None
        )
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    assert len(set(ours.alpha_)) > 1
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])


def test_ridge_has_scikit_learns_defaults():
    assert RidgeCV().get_params() == linear_model.RidgeCV().get_params()


def test_global_search_beats_a_fine_grid(sample):
    X, y = sample[0], sample[1][:, 1]
    found = RidgeCV(None).fit(X, y)
    assert found.alpha_ == select(Ridge(), X, y).model.alpha
    assert found.best_score_ >= linear_model.RidgeCV(np.geomspace(1e-3, 1e3, 100)).fit(X, y).best_score_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": [([0, 1], [99])]}, "split 0 of folds is not a pair of lists of rows"),
        ({"cv": [([], [0, 1])]}, "leaves nothing to fit on"),
        ({"cv": []}, "no split"),
        ({"cv": GroupKFold(3)}, "'groups' parameter"),
        ({"cv": 3, "store_cv_results": True}, "are incompatible"),
        ({"cv": 3, "alpha_per_target": True}, "are incompatible"),
        ({"alphas": None, "scoring": "r2"}, "scoring must be one of"),
        ({"alphas": None, "store_cv_results": True}, "list of alphas"),
        ({"alphas": []}, "at least one penalty"),
        ({"alphas": [1, -1]}, r"alphas\[1\] == -1, must be >= 0"),
        ({"alphas": [1, np.nan]}, "alphas has NaN"),
        ({"alphas": [np.inf]}, "alphas has an infinite"),
        ({"gcv_mode": "qr"}, "gcv_mode"),
        ({"scoring": "best"}, "not a valid scoring"),
    ],
)
def test_ridge_refuses(sample, options, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**options).fit(*sample)


def test_sparse_and_misaligned_input_is_refused(sample):
    X, y, _ = sample
    with pytest.raises(TypeError, match="dense"):
        KernelRegressionCV().fit(scipy.sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="indexes of X and y"):
        RidgeCV().fit(pd.DataFrame(X), pd.DataFrame(y)[::-1])


def test_density_matches_a_grid_search(sample):
    X, grid = sample[0][:40, :2], [0.2, 0.5, 1.0, 2.0]
    ours = KernelDensityCV(grid, loss="log", cv=4).fit(X)
    theirs = GridSearchCV(neighbors.KernelDensity(), {"bandwidth": grid}, cv=4).fit(X)
    assert ours.bandwidth_ == theirs.best_params_["bandwidth"]
    assert_allclose([ours.best_score_ * 10, ours.score(X)], [theirs.best_score_, theirs.score(X)])


def test_regression_in_a_pipeline(rng):
    X = rng.normal(3, 5, size=(60, 1))
    y = np.sin(X[:, 0] / 2) + 0.1 * rng.normal(size=60)
    pipeline = make_pipeline(StandardScaler(), KernelRegressionCV(degree=1)).fit(X, y)
    best = select(KernelRegression(degree=1), X, y)
    assert pipeline[-1].bandwidth_ * X.std() == pytest.approx(best.model.bandwidth, rel=1e-5)
    assert_allclose(pipeline.predict(X), best.model.fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("estimator", [RidgeCV, KernelDensityCV, KernelRegressionCV])
@pytest.mark.parametrize("bad", [np.nan, "text"])
def test_errors_name_the_column(estimator, bad, rng):
    frame, y = pd.DataFrame(rng.normal(size=(20, 2)), columns=["age", "dose"]), rng.normal(size=20)
    spoilt = frame.assign(dose=bad)
    fitted = estimator().fit(frame, y)
    for call in (estimator().fit, fitted.score):
        with pytest.raises((ValueError, TypeError), match="column 'dose'"):
            call(spoilt, y)


DAYS = np.arange(1.0, 31.0)
DATES = np.datetime64("2020-01-01", "s") + DAYS.astype("m8[D]")
NOT_NUMBERS = {
    "dates": DATES,
    "durations": DATES - DATES[0],
    "date objects": np.array(list(DATES), object),
    "python dates": np.array([datetime.date(2020, 1, int(day)) for day in DAYS]),
    "text": DAYS.astype(str),
    "bytes": DAYS.astype(bytes),
    "text objects": DAYS.astype(str).astype(object),
    "masked": np.ma.masked_equal(DAYS, 5),
    "records": DAYS.astype([("day", float)]),
    "complex": DAYS + 1j,
}


def as_argument(name, values):
    return values[:, None] if name == "X" else values


def bad_arguments():
    for name in ("X", "y", "sample_weight"):
        for kind, values in NOT_NUMBERS.items():
            yield pytest.param(name, as_argument(name, values), id=f"{name}-{kind}")
            yield pytest.param(name, list(as_argument(name, values)), id=f"{name}-list of {kind}")
        for kind in ("dates", "durations", "text"):
            column = pd.Series(NOT_NUMBERS[kind])
            polars = pl.Series(column.tolist())
            yield pytest.param(name, column.to_frame() if name == "X" else column, id=f"{name}-pandas {kind}")
            yield pytest.param(name, polars.to_frame() if name == "X" else polars, id=f"{name}-polars {kind}")
        yield pytest.param(name, pl.LazyFrame(DAYS), id=f"{name}-lazy")
    yield pytest.param("X", pd.DataFrame({"a": DAYS, "b": DATES}), id="X-mixed frame")
    yield pytest.param("X", pd.DataFrame(DATES)[0].dt.tz_localize("UTC").to_frame(), id="X-time zone")


@pytest.mark.parametrize(("name", "values"), list(bad_arguments()))
def test_what_the_verbs_refuse_is_refused_in_their_words(name, values):
    good = {"X": DAYS[:, None], "y": DAYS, "sample_weight": DAYS}
    bad = good | {name: values}
    with pytest.raises((TypeError, ValueError)) as expected:
        loo(KernelRegression(1), bad["X"], bad["y"], weights=bad["sample_weight"])

    ridge, smoother, density = (
        kind([1.0]).fit(**good) for kind in (RidgeCV, KernelRegressionCV, KernelDensityCV)
    )
    calls = [(method, bad) for method in (ridge.score, smoother.score, ridge.fit, smoother.fit)]
    if name != "y":
        calls.append((density.fit, bad))
    if name == "X":
        methods = ridge.predict, smoother.predict, density.score_samples, density.score
        calls += [(method, {"X": values}) for method in methods]
    for method, arguments in calls:
        with pytest.raises(expected.type) as found:
            method(**arguments)
        assert str(found.value).startswith(str(expected.value).replace("weights", "sample_weight"))


@pytest.mark.parametrize("estimator", [RidgeCV, KernelRegressionCV])
def test_score_checks_weights_and_indexes_as_fit_does(estimator, sample):
    X, y, weights = pd.DataFrame(sample[0]), pd.Series(sample[1][:, 0]), sample[2]
    fitted = estimator([1.0]).fit(X, y)
    errors, spread = (y - fitted.predict(X)) ** 2, (y - np.average(y, weights=weights)) ** 2
    assert fitted.score(X, y, weights) == pytest.approx(1 - weights @ errors / (weights @ spread))
    with pytest.raises(ValueError, match="indexes of X and y"):
        fitted.score(X, y[::-1])
    with pytest.raises(ValueError, match="negative value in row"):
        fitted.score(X, y, weights - 1)


@pytest.mark.parametrize("name", ["toarray", "sparse", "index", "columns", "dtype", "fit", "collect"])
def test_a_column_may_have_any_name(name, sample):
    X, y = sample[0], sample[1][:, 0]
    frame = pd.DataFrame(X, columns=[name, *"bcd"])
    assert_allclose(RidgeCV().fit(frame, y).predict(frame), RidgeCV().fit(X, y).predict(X))


def reads_x(estimator, X, y, sample_weight=None):
    errors = np.abs(estimator.predict(X) - y) * np.exp(np.asarray(X).reshape(len(y), -1)[:, -1] / 20)
    return -np.average(errors, weights=sample_weight)


def reads_the_fit(estimator, X, y):
    return estimator.score(X, y) - np.abs(estimator.coef_).sum() + estimator.intercept_ / estimator.alpha


def reads_labels(estimator, X, y):
    return -np.average((estimator.predict(X) - y) ** 2, weights=X["a"] ** 2 + y.index)


def fails_at_small_penalties(estimator, X, y):
    if estimator.alpha < 2:
        raise ArithmeticError
    return estimator.score(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning")  # about failures, and scorers that take no weights
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": 3, "scoring": reads_x},
        {"cv": 3, "scoring": reads_the_fit},
        {"cv": 3, "scoring": reads_the_fit, "fit_intercept": False},
        {"cv": KFold(4, shuffle=True, random_state=0), "scoring": reads_labels},
        {"cv": 3, "scoring": fails_at_small_penalties},
        {"cv": 3, "scoring": make_scorer(lambda y, p: -np.abs(y - p) @ y.index)},
        {"cv": 3, "scoring": "neg_max_error"},
        {"cv": None, "scoring": reads_x},
    ],
)
def test_scorers_see_what_scikit_learn_shows_them(sample, options, weighted):
    X, y = pd.DataFrame(sample[0], columns=list("abcd")), pd.Series(sample[1][:, 1])
    ours, theirs = (
        kind(ALPHAS, **options).fit(X, y, sample[2] if weighted else None)
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    for name in ["alpha_", "best_score_", "coef_", "intercept_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, err_msg=name)


def test_refits_name_a_missing_value(sample):
    X, y, _ = sample
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"^X has NaN or a missing value in row 7, column 2"):
        RidgeCV(cv=3, scoring=reads_x).fit(X, y)


def test_a_ranking_scorer_under_leave_one_out(sample):
    X, y = sample[0], sample[1][:, 1] > np.median(sample[1][:, 1])
    ours, theirs = (kind(ALPHAS, scoring="roc_auc").fit(X, y) for kind in (RidgeCV, linear_model.RidgeCV))
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])


def test_metadata_routing_leaves_a_scorer_its_weights(sample):
    X, y, weights = sample[0], sample[1][:, 1], sample[2]
    expected = linear_model.RidgeCV(cv=3, scoring=reads_x).fit(X, y, weights).best_score_
    with config_context(enable_metadata_routing=True):
        assert RidgeCV(cv=3, scoring=reads_x).fit(X, y, weights).best_score_ == pytest.approx(expected)


def test_named_scorers_take_no_refits(sample, monkeypatch):
    expected = linear_model.RidgeCV(cv=3, scoring="explained_variance").fit(*sample).best_score_
    monkeypatch.delattr(linear_model.Ridge, "fit")
    assert RidgeCV(cv=3, scoring="explained_variance").fit(*sample).best_score_ == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_scorer_that_always_fails_chooses_nothing(sample):
    with pytest.raises(ValueError, match="NaN at every penalty"):
        RidgeCV([0.1, 1], cv=3, scoring=fails_at_small_penalties).fit(*sample)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("responses", [1, slice(1, 2), slice(None)], ids=["vector", "column", "matrix"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda ridge: ridge.coef_.fill(2),
        lambda ridge: setattr(ridge, "coef_", ridge.coef_.round()),
        lambda ridge: setattr(ridge, "intercept_", ridge.intercept_ + 5),
        lambda ridge: vars(ridge).update(coef_=np.ones((2, 4)), intercept_=np.array([1, 2])),
    ],
    ids=["in place", "coef", "intercept", "other shape"],
)
def test_predict_follows_edits(sample, edit, responses, fit_intercept):
    X, y = sample[0], sample[1][:, responses]
    ours, theirs = (kind(fit_intercept=fit_intercept).fit(X, y) for kind in (RidgeCV, linear_model.RidgeCV))
    edit(ours)
    edit(theirs)
    assert_allclose(
        ours.predict(X),
        theirs.predict(X),
        rtol=1e-8,
    )
    with pytest.raises(ValueError, match="X has NaN"):
        ours.predict(X * np.nan)


def test_coefficients_can_be_set_without_a_fit():
    ridge = RidgeCV()
    with pytest.raises(NotFittedError):
        ridge.predict([[1, 1]])
    ridge.coef_, ridge.intercept_ = np.array([1.0, 2.0]), 3.0
    assert_allclose(ridge.predict([[1, 1], [0, 2]]), [6, 7])


@pytest.mark.parametrize("responses", [1, slice(1, 2), slice(None)], ids=["vector", "column", "matrix"])
def test_unedited_predictions_are_accurate_at_a_large_offset(sample, responses):
    X, y = np.round(8 * sample[0]), sample[1][:, responses]
    shifted = RidgeCV([1.0]).fit(X + 2.0**45, y).predict(X + 2.0**45)
    assert_allclose(shifted, linear_model.Ridge(1.0).fit(X, y).predict(X), atol=1e-10)


GROUPS = np.array(list("gbfadce"))[np.arange(43) ** 2 % 13 % 7]
ESTIMATORS = [RidgeCV, KernelDensityCV, KernelRegressionCV]
SPLITTERS = {
    "time": lambda: TimeSeriesSplit(3, gap=2),
    "repeated": lambda: RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    "shuffle": lambda: ShuffleSplit(4, test_size=0.3, random_state=0),
    "stateful": lambda: ShuffleSplit(4, test_size=0.3, random_state=np.random.RandomState(0)),
    "group folds": lambda: GroupKFold(3),
    "one group out": LeaveOneGroupOut,
    "group shuffle": lambda: GroupShuffleSplit(3, random_state=0),
    "parts groups": lambda: KFold(3),
    "pairs": lambda: [([0, 1, 1, *range(5, 30)], list(range(25, 43))), (np.arange(20, 43), np.arange(9))],
    "generator": lambda: TimeSeriesSplit(3).split(GROUPS),
}


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("scoring", "responses"), [(None, 1), ("neg_mean_absolute_error", slice(None)), (reads_x, 1)]
)
@pytest.mark.parametrize("name", SPLITTERS)
def test_ridge_takes_any_splitter(sample, name, scoring, responses, weighted):
    X, y, weights = sample[0], sample[1][:, responses], sample[2] if weighted else None
    ours = RidgeCV(ALPHAS, cv=SPLITTERS[name](), scoring=scoring).fit(X, y, weights, groups=GROUPS)
    cv = SPLITTERS[name]()
    pairs = list(cv.split(X, y, GROUPS) if hasattr(cv, "split") else cv)
    theirs = linear_model.RidgeCV(ALPHAS, cv=pairs, scoring=scoring).fit(X, y, weights)
    for attribute in ["alpha_", "best_score_", "coef_"]:
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("name", SPLITTERS)
def test_kernel_estimators_take_any_splitter(sample, name):
    X, y, grid = sample[0][:, :1], sample[1][:, 0], [0.2, 0.5, 1.5]
    cv = SPLITTERS[name]()
    pairs = list(cv.split(X, y, GROUPS) if hasattr(cv, "split") else cv)

    def squared(h, train, test):
        return (y[test] - KernelRegression(h).fit(X[train], y[train]).predict(X[test])) ** 2

    def log(h, train, test):
        return -KernelDensity(h).fit(X[train]).log_density(X[test])

    for kind, loss in (KernelRegressionCV, squared), (KernelDensityCV, log):
        risks = [np.concatenate([loss(h, *pair) for pair in pairs]).mean() for h in grid]
        found = kind(grid, loss=loss.__name__, cv=SPLITTERS[name]()).fit(X, y, groups=GROUPS)
        assert_allclose([found.bandwidth_, -found.best_score_], [grid[np.argmin(risks)], min(risks)])


@pytest.mark.parametrize("options", [{}, {"store_cv_results": True}, {"scoring": "neg_mean_squared_error"}])
def test_ridge_leaves_one_group_out_by_default(sample, options):
    X, y = sample[0], sample[1][:, 1]
    refits = [
        cross_val_predict(linear_model.Ridge(a), X, y, groups=GROUPS, cv=LeaveOneGroupOut()) for a in ALPHAS
    ]
    risks = ((np.array(refits) - y) ** 2).mean(axis=1)
    found = RidgeCV(ALPHAS, **options).fit(X, y, groups=GROUPS)
    assert_allclose([found.alpha_, -found.best_score_], [ALPHAS[risks.argmin()], risks.min()])


@pytest.mark.parametrize("kind", [KernelDensityCV, KernelRegressionCV])
def test_kernel_estimators_leave_one_group_out_by_default(sample, kind):
    X, y = sample[0][:, :1], sample[1][:, 0]
    default, explicit = (kind([0.3, 1], cv=cv).fit(X, y, groups=GROUPS) for cv in (None, LeaveOneGroupOut()))
    assert default.best_score_ == pytest.approx(explicit.best_score_)
    assert default.best_score_ != pytest.approx(kind([0.3, 1]).fit(X, y).best_score_)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_groups_pass_through_a_pipeline(sample, kind):
    X, y = sample[0][:, :2], sample[1][:, 0]

    def direct(cv):
        return kind([0.3, 1], cv=cv).fit(StandardScaler().fit_transform(X), y, groups=GROUPS).best_score_

    def piped(estimator, **params):
        return make_pipeline(StandardScaler(), estimator).fit(X, y, **params)[-1].best_score_

    expected = direct(GroupKFold(3))
    assert piped(kind([0.3, 1], cv=GroupKFold(3)), **{f"{kind.__name__.lower()}__groups": GROUPS}) == expected
    with config_context(enable_metadata_routing=True):
        assert piped(kind([0.3, 1], cv=GroupKFold(3)), groups=GROUPS) == expected
        renamed = GroupKFold(3).set_split_request(groups="firm")
        assert piped(kind([0.3, 1], cv=renamed), firm=GROUPS) == expected
        assert piped(kind([0.3, 1]).set_fit_request(groups=True), groups=GROUPS) == direct(None)


@pytest.mark.parametrize("inner", [None, 3, GroupKFold(2)])
def test_nested_groups_are_routed_as_in_scikit_learn(sample, inner):
    X, y = sample[0], sample[1][:, 1]
    options = {"cv": GroupKFold(3), "params": {"groups": GROUPS}, "return_estimator": True}
    with config_context(enable_metadata_routing=True):
        ours, theirs = (
            [fit.best_score_ for fit in cross_validate(kind(ALPHAS, cv=inner), X, y, **options)["estimator"]]
            for kind in (RidgeCV, linear_model.RidgeCV)
        )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (None, GROUPS[1:], "one label for each of the 43 rows"),
        (None, np.zeros(43), "every row in one group"),
        (None, [None, *GROUPS[1:]], "missing label in row 0"),
        (GroupKFold(3), GROUPS[1:], "inconsistent numbers of samples"),
        (GroupKFold(3), pd.Series(GROUPS)[::-1], "indexes of X and groups"),
    ],
)
def test_bad_groups(sample, kind, cv, groups, message):
    with pytest.raises(ValueError, match=message):
        kind([1.0], cv=cv).fit(pd.DataFrame(sample[0]), sample[1][:, 0], groups=groups)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(3)])
def test_one_search_scores_every_penalty_on_splits(sample, cv, scoring, monkeypatch):
    theirs = linear_model.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(*sample)
    monkeypatch.delattr(loocore.sklearn.penalty.Problem, "mean_scores")
    ours = RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(*sample)
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_], rtol=1e-10)


def test_a_target_may_be_constant_on_a_split(sample):
    X, y, _ = sample
    y[:9, 0] = 2
    ours, theirs = (kind(ALPHAS, cv=5).fit(X, y) for kind in (RidgeCV, linear_model.RidgeCV))
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])


@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
def test_an_undefined_score_warns_the_caller(sample):
    with pytest.warns(UserWarning, match="alpha_ is the first penalty") as caught:
        ridge = RidgeCV([3, 1], cv=4).fit(sample[0][:6], sample[1][:6])
    assert ridge.alpha_ == 3 and np.isnan(ridge.best_score_)
    assert caught[-1].filename == __file__


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix, scipy.sparse.dok_array])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha_per_target": True},
        {"alphas": None},
        {"scoring": "r2"},
        {"cv": 3},
        {"cv": 3, "scoring": "explained_variance"},
        {"cv": TimeSeriesSplit(3)},
        {"cv": TimeSeriesSplit(3), "scoring": "explained_variance"},
        {"cv": 3, "scoring": make_scorer(mean_pinball_loss, greater_is_better=False)},
    ],
)
def test_sparse_input_gives_the_dense_answers(sample, options, form):
    X, y, weights = sample[0] * (sample[0] > 1), *sample[1:]
    dense, sparse = (RidgeCV(**options).fit(table, y, weights) for table in (X, form(X)))
    for name in ["alpha_", "best_score_", "coef_", "intercept_"]:
        assert_allclose(getattr(sparse, name), getattr(dense, name), rtol=1e-6, err_msg=name)
    assert sparse.score(form(X), y) == pytest.approx(dense.score(X, y))
    sparse.intercept_ += 1
    assert_allclose(sparse.predict(form(X)), dense.predict(X) + 1, atol=1e-5)


def test_single_precision_results_are_the_double_ones_rounded(sample):
    X, y = sample[0].astype(np.float32), sample[1][:, 1]
    single, double = (RidgeCV(store_cv_results=True).fit(table, y) for table in (X, X.astype(float)))
    pairs = [
        (getattr(single, name), getattr(double, name)) for name in ("coef_", "intercept_", "cv_results_")
    ]
    for found, exact in [*pairs, (single.predict(X), double.predict(X))]:
        assert (found.dtype, exact.dtype) == (np.float32, np.float64)
        assert (found == exact.astype(np.float32)).all()
    assert_allclose(RidgeCV().fit(X, y * 1e60).predict(X), double.predict(X) * 1e60)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_categorical_of_numbers_is_read_as_numbers(sample, kind):
    numbers = pd.DataFrame({"dose": 10 * np.round(sample[0][:, 0]), "age": sample[0][:, 1]})
    frame, y = numbers.astype({"dose": "category"}), sample[1][:, 0]
    assert kind([5.0]).fit(frame, y).score(frame, y) == pytest.approx(
        kind([5.0]).fit(numbers, y).score(numbers, y)
    )
    assert frame["dose"].dtype == "category"
    with pytest.raises(TypeError, match="column 'dose'"):
        kind([5.0]).fit(frame.assign(dose=pd.Categorical(GROUPS)), y)
    frame.loc[3, "dose"] = np.nan
    with pytest.raises(ValueError, match="row 3, column 'dose'"):
        kind([5.0]).fit(frame, y)


def cost(y, predictions, prices, sample_weight=None):
    return -np.average(np.abs(y - predictions) * prices, weights=sample_weight)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("wants_weights", [False, True])
def test_a_scorer_gets_the_metadata_that_it_asks_for(sample, cv, wants_weights):
    X, y, weights, tariff = sample[0], sample[1][:, 1], sample[2], np.arange(43.0)
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(cost).set_score_request(prices="tariff", sample_weight=wants_weights)
        ours, theirs = (
            kind(ALPHAS, cv=cv, scoring=scorer).fit(X, y, weights, tariff=tariff)
            for kind in (RidgeCV, linear_model.RidgeCV)
        )
        with pytest.raises(TypeError, match="tarif"):
            ours.fit(X, y, tarif=tariff)
        with pytest.raises(UnsetMetadataPassedError, match="prices"):
            RidgeCV(cv=cv, scoring=make_scorer(cost)).fit(X, y, prices=tariff)
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        ours.fit(X, y, tariff=tariff)
