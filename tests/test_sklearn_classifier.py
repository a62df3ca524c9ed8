import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, ShuffleSplit, cross_val_predict

from loocore import Ridge, select
from loocore.sklearn import RidgeClassifierCV

ALPHAS = [3000.0, 0.01, 30.0]
KINDS = RidgeClassifierCV, linear_model.RidgeClassifierCV


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(40, 4)) + 0.3
    values = X @ rng.normal(size=(4, 3)) + rng.normal(size=(40, 3))
    labels = {
        "binary": np.where(values[:, 0] > 0.5, "yes", "no"),
        "multiclass": np.array([7, -2, 3])[values.argmax(axis=1)],
        "multilabel": (values > 0).astype(int),
    }
    return X, labels, rng.uniform(0.5, 3, 40)


def assert_same(ours, theirs, X):
    names = ["alpha_", "best_score_", "coef_", "intercept_"] + ["cv_results_"] * ours.store_cv_results
    for name in names:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, err_msg=name)
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), rtol=1e-8, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)


def test_it_has_scikit_learns_defaults():
    assert RidgeClassifierCV().get_params() == linear_model.RidgeClassifierCV().get_params()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"class_weight": "balanced", "store_cv_results": True},
        {"cv": 3},
        {"cv": 3, "class_weight": "balanced", "scoring": "f1_macro"},
        {"cv": ShuffleSplit(3, test_size=0.4, random_state=0)},
        {"cv": 3, "class_weight": "balanced", "scoring": metrics.make_scorer(metrics.accuracy_score)},
    ],
    ids=lambda options: "-".join(options),
)
def test_it_gives_scikit_learns_answers(sample, options, target, weighted):
    X, labels, weights = sample
    fits = (kind(ALPHAS, **options).fit(X, labels[target], weights if weighted else None) for kind in KINDS)
    assert_same(*fits, X)


@pytest.mark.parametrize(
    ("target", "scoring", "metric", "method"),
    [
        ("binary", "accuracy", metrics.accuracy_score, "predict"),
        ("binary", "roc_auc", metrics.roc_auc_score, "decision_function"),
        ("multiclass", "balanced_accuracy", metrics.balanced_accuracy_score, "predict"),
        ("multilabel", "accuracy", metrics.accuracy_score, "predict"),
    ],
)
@pytest.mark.parametrize("groups", [None, np.arange(40) % 7])
def test_leave_one_out_scores_are_those_of_refits(sample, target, scoring, metric, method, groups):
    X, y = sample[0], sample[1][target]
    options = {"cv": LeaveOneOut() if groups is None else LeaveOneGroupOut(), "groups": groups}
    scores = [
        metric(y, cross_val_predict(linear_model.RidgeClassifier(alpha), X, y, method=method, **options))
        for alpha in ALPHAS
    ]
    found = RidgeClassifierCV(ALPHAS, scoring=scoring).fit(X, y, groups=groups)
    assert len(set(scores)) > 1
    assert_allclose([found.alpha_, found.best_score_], [ALPHAS[np.argmax(scores)], max(scores)])


@pytest.mark.parametrize("cv", [KFold(2), [(np.arange(20, 40), np.arange(20))]])
def test_a_training_set_may_lack_a_class(sample, cv):
    X, y = sample[0], np.r_[np.full(16, 9), np.arange(24) % 2]
    X[:20] *= -30  # without an intercept, a column of -1 would win there
    X[20:] += 2
    assert_same(*(kind(ALPHAS, cv=cv, fit_intercept=False).fit(X, y) for kind in KINDS), X)


def test_no_grid_minimises_the_squared_error(sample):
    X, y = sample[0], sample[1]["binary"]
    expected = select(Ridge(), X, np.where(y == "yes", 1, -1)).model.alpha
    assert RidgeClassifierCV(None).fit(X, y).alpha_ == pytest.approx(expected)


def test_labels_may_be_categorical_or_sparse(sample):
    X, labels, _ = sample
    assert_same(*(kind().fit(X, pd.Series(labels["binary"], dtype="category")) for kind in KINDS), X)
    y = labels["multilabel"]
    dense, sparse = (RidgeClassifierCV(scoring="accuracy").fit(X, v) for v in (y, scipy.sparse.csr_array(y)))
    assert sparse.best_score_ == dense.best_score_
    assert_array_equal(sparse.predict(X).toarray(), dense.predict(X))


def test_bad_input_is_refused(sample):
    X, y = pd.DataFrame(sample[0]), pd.Series(sample[1]["multiclass"])
    for call in RidgeClassifierCV().fit, RidgeClassifierCV().fit(X, y).score:
        with pytest.raises(ValueError, match="indexes of X and y"):
            call(X, y[::-1])
        with pytest.raises(ValueError, match="masked value"):
            call(X, np.ma.masked_equal(y, 7))
    with pytest.raises(ValueError, match="class_weight must be"):
        RidgeClassifierCV(class_weight="even").fit(X, y)
    with pytest.raises(ValueError, match="Unknown label type"):
        RidgeClassifierCV().fit(X, X[0])
