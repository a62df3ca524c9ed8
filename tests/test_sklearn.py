import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import linear_model, neighbors
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from loocore import KernelRegression, Ridge, select
from loocore.sklearn import KernelDensityCV, KernelRegressionCV, RidgeCV

ALPHAS = [30.0, 0.01, 1.0, 5.0, 1000.0]


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(43, 4)) + 1
    return X, X @ rng.normal(size=(4, 3)) + rng.normal(size=(43, 3)) * [0.1, 2, 20], rng.uniform(0.5, 3, 43)


@parametrize_with_checks([RidgeCV(), KernelDensityCV(), KernelRegressionCV()])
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


def test_ridge_scores_each_target(sample):
    X, y, _ = sample
    ours, theirs = (
        kind(ALPHAS, scoring="r2", alpha_per_target=True).fit(X, y)
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    assert len(set(ours.alpha_)) == 3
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
        ({"cv": ShuffleSplit(3, random_state=0)}, "partition"),
        ({"cv": TimeSeriesSplit(3)}, "partition"),
        ({"cv": 3, "store_cv_results": True}, "need cv=None"),
        ({"cv": 3, "alpha_per_target": True}, "need cv=None"),
        ({"alphas": None, "scoring": "r2"}, "scoring must be one of"),
        ({"alphas": None, "store_cv_results": True}, "list of alphas"),
        ({"alphas": []}, "at least one penalty"),
        ({"alphas": [1, -1]}, "alphas must be finite and not negative"),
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
        RidgeCV().fit(scipy.sparse.csr_array(X), y)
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
