import math

import numpy as np
import pytest

from loocore import OLS, KernelDensity, Mean, Ridge, kfold, loo
from loocore.stability import Bounded, Learner, Variance, risk_bound, rounds


def quartic(y, prediction):
    return (y - prediction) ** 4


@pytest.mark.parametrize("folds", [7, 60])
@pytest.mark.parametrize("responses", [1, 2])
def test_rounds_equal_literal_refits(regression, folds, responses):
    X, y = regression
    y = y if responses == 1 else np.column_stack([y, y**2])
    result = rounds(Learner(OLS(), X, y, loss=quartic), folds=folds, shuffle=False)
    X, y = np.column_stack([X, np.ones(60)])[: result.n], y[: result.n]
    for fold in range(folds):
        held = np.arange(result.n) // (60 // folds) == fold
        losses = quartic(y, X @ np.linalg.lstsq(X[~held], y[~held], rcond=None)[0])
        training, test = losses[~held].mean(), losses[held].mean()
        found = result.training[fold], result.test[fold], result.gaps[fold]
        assert found == pytest.approx((training, test, abs(test - training)))
    assert result.dropped == 60 % folds and result.plug_ins == ("the realised gap for U",)


def test_rounds_of_the_mean():
    result = rounds(Learner(Mean(), [0, 2, 3, 7]), folds=2, shuffle=False)
    assert (result.training.tolist(), result.test.tolist()) == ([4, 1], [17, 20])


@pytest.mark.parametrize(
    ("loss", "score"), [("log", lambda f: -np.log(f)), ("density", lambda f: f), ("ise", lambda f: -2 * f)]
)
def test_gaps_of_a_density(rng, loss, score):
    x = rng.normal(size=20)
    kernel = np.exp(-((x[:, None] - x) ** 2) / 2) / math.sqrt(2 * math.pi)
    losses = score(kernel[:, 10:].mean(axis=1))
    result = rounds(Learner(KernelDensity(1.0), x, loss=loss), folds=2, shuffle=False)
    assert result.test[0] - result.training[0] == pytest.approx(losses[:10].mean() - losses[10:].mean())


def test_errors_name_the_callers_row():
    with pytest.raises(ValueError, match="row 2"):
        Learner(Mean(), [0, 2, math.nan, 7])


def test_risk_bound_uses_the_smallest_fold(regression):
    result = kfold(Ridge(1.0), *regression, folds=7, rng=0)
    bound = risk_bound(result, Variance(2))
    assert bound.upper == pytest.approx(result.risk + 2 * math.sqrt(9 / 8)) and bound.guaranteed


def test_risk_bound_refuses_what_it_does_not_cover(regression):
    with pytest.raises(ValueError, match="no weights"):
        risk_bound(loo(OLS(), *regression, weights=np.arange(60)), Variance(2))
    with pytest.raises(ValueError, match="two losses differ"):
        risk_bound(kfold(OLS(), *regression, rng=0), Bounded(0.1))
    with pytest.raises(TypeError, match="kfold or loo"):
        risk_bound(1.0, Variance(2))
