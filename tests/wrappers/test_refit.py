import numpy as np
import pandas
import polars
import pytest
import scipy.sparse
from sklearn import compose, ensemble, linear_model, model_selection, neighbors, pipeline, preprocessing
from sklearn.feature_extraction.text import CountVectorizer

from loocore import OLS, Refit, Ridge, Truncated, compare, kfold, loo
from loocore.core import progress


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(60, 4))
    return X, X[:, 0] + rng.normal(size=60)


@pytest.mark.parametrize("responses", [(), (1,), (2,)])
def test_it_equals_the_closed_form(sample, responses, rng):
    X, y, weights = sample[0], rng.normal(size=(60, *responses)), rng.random(60)
    refit, exact = (loo(m, X, y, weights=weights) for m in (Refit(linear_model.Ridge(2)), Ridge(2)))
    assert refit.residuals == pytest.approx(exact.residuals, abs=1e-12)
    assert refit.risk == pytest.approx(exact.risk, rel=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, scipy.sparse.coo_matrix, polars.DataFrame])
def test_it_equals_scikit_learns_own_loop(sample, kind):
    (X, y), lasso, folds = sample, linear_model.Lasso(0.1, tol=1e-12), model_selection.KFold(4)
    expected = model_selection.cross_val_predict(lasso, X, y, cv=folds)
    assert kfold(Refit(lasso), kind(X), y, folds=folds).predictions == pytest.approx(expected, abs=1e-9)
    assert Refit(lasso).fit(kind(X), y).predict(kind(X[:3])) == pytest.approx(lasso.fit(X, y).predict(X[:3]))


def test_a_pipeline_gets_the_frame_with_its_text(sample, rng):
    frame = pandas.DataFrame({"x": sample[0][:, 0], "kind": rng.choice(["a", "b"], 60)}, index=range(5, 65))
    coding = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    result = loo(Refit(pipeline.make_pipeline(coding, linear_model.LinearRegression())), frame, sample[1])
    assert result.risk == pytest.approx(loo(OLS(), np.c_[frame.x, frame.kind == "a"], sample[1]).risk)
    assert result.to_frame().index.equals(frame.index)


def test_a_fitted_estimator_carries_nothing_into_the_folds(sample):
    forest = ensemble.RandomForestRegressor(3, warm_start=True, random_state=0)
    fresh = kfold(Refit(forest), *sample, folds=3, rng=0).risk
    assert not hasattr(forest, "estimators_")
    assert kfold(Refit(forest.fit(*sample)), *sample, folds=3, rng=0).risk == fresh


def test_intervals_need_no_further_fits_and_notice_changed_data(sample):
    class Noisy:
        fits = 0

        def fit(self, X, y):
            Noisy.fits += 1

        def predict(self, X):
            return np.random.default_rng(Noisy.fits).normal(size=len(X))

    result, later = (kfold(Refit(Noisy()), *sample, folds=5, rng=0, loss="absolute") for _ in range(2))
    low, high = result.interval()
    assert low < result.risk < high and "95% interval" in repr(result)
    assert compare(result, kfold(OLS(), *sample, folds=5, rng=0, loss="absolute")).difference > 0
    assert Noisy.fits == 10
    sample[1][0] += 1
    with pytest.raises(ValueError, match="have changed"):
        later.interval()


def test_refits_show_progress(sample, monkeypatch):
    shown = []
    monkeypatch.setattr(progress.Progress, "__call__", lambda self, fraction: shown.append(fraction))
    kfold(Refit(linear_model.LinearRegression()), *sample, folds=4)
    assert shown == [0.25, 0.5, 0.75, 1]


def test_it_can_be_truncated(sample):
    risks = [loo(Truncated(m, 1), *sample).risk for m in (Refit(linear_model.LinearRegression()), OLS())]
    assert risks[0] == pytest.approx(risks[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: Refit(linear_model.Lasso), r"write Lasso\(\)"),
        (lambda X, y: Refit(OLS()), "needs no wrapping"),
        (lambda X, y: loo(Refit(linear_model.Lasso()), X), "needs a response"),
        (lambda X, y: loo(Refit(linear_model.Lasso()), X, y[1:]), "60 rows but y has 59"),
        (lambda X, y: loo(Refit(linear_model.Lasso()), X, y * np.nan), "y has NaN"),
        (lambda X, y: loo(Refit(neighbors.KNeighborsRegressor()), X, y, weights=y**2), "no sample_weight"),
    ],
)
def test_bad_input(sample, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(*sample)


@pytest.mark.parametrize("kind", [list, pandas.Series])
def test_a_column_of_documents(kind, rng):
    texts, y = ["a cat", "big fish", "big cat"] * 4, rng.normal(size=12)
    reader = pipeline.make_pipeline(CountVectorizer(), linear_model.Lasso(0.01))
    expected = model_selection.cross_val_predict(reader, texts, y, cv=12)
    assert loo(Refit(reader), kind(texts), y).predictions == pytest.approx(expected)
