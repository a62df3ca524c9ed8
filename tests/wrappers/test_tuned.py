import pickle

import numpy as np
import pytest

from loocore import OLS, KernelDensity, KernelRegression, Ridge, Tuned, kfold, loo, select


@pytest.mark.parametrize(
    ("model", "options"),
    [(Ridge(), {}), (Ridge(), {"folds": 3, "rng": 1}), (KernelRegression(), {"grid": [0.1, 0.3, 1]})],
)
def test_it_equals_a_search_without_each_fold(model, options, rng):
    x, w, labels = rng.normal(size=60), rng.random(60), np.arange(60) % 3
    y, expected = np.sin(2 * x) + rng.normal(size=60) / 2, np.empty(60)
    for fold in range(3):
        rows = x[labels != fold], y[labels != fold]
        choice = select(model, *rows, weights=w[labels != fold], **options).model
        expected[labels == fold] = choice.fit(*rows, weights=w[labels != fold]).predict(x[labels == fold])
    tuned = pickle.loads(pickle.dumps(Tuned(model, **options)))
    assert np.array_equal(kfold(tuned, x, y, folds=labels, weights=w).predictions, expected)
    assert tuned.fit(x, y).model == select(model, x, y, **options).model


def test_a_tuned_density(rng):
    x, grid = rng.normal(size=25), [0.2, 0.4, 0.8]
    result = loo(Tuned(KernelDensity(), grid=grid), x)
    for row in range(25):
        others = np.delete(x, row)
        expected = select(KernelDensity(), others, grid=grid).model.fit(others).log_density(x[row])
        assert result.log_density[row] == expected[0]


def test_it_prints_as_it_is_typed():
    assert repr(Tuned(Ridge(), folds=5)) == "Tuned(Ridge(alpha=None, intercept=True), folds=5)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tuned(OLS()), "no parameter to select"),
        (lambda: Tuned(Ridge(1)), "has its alpha"),
        (lambda: Tuned(Ridge(), gird=[1]), "takes the options loss, grid.*not gird"),
        (lambda: Tuned(Ridge(), weights=[1]), "not weights"),
        (lambda: Tuned(Ridge(), folds=[0, 1]), "a count or a splitter"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_each_refit_brings_its_own_integral(rng):
    x, labels = rng.normal(size=40), np.arange(40) % 2
    risks = []
    for fold in 0, 1:
        train = x[labels != fold]
        h = select(KernelDensity(), train).model.bandwidth
        integral = KernelDensity(h * 2**0.5).fit(train).predict(train).mean()
        risks.append(integral - 2 * KernelDensity(h).fit(train).predict(x[labels == fold]).mean())
    assert kfold(Tuned(KernelDensity()), x, folds=labels).risk == pytest.approx(np.mean(risks))
