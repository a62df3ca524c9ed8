import numpy as np
import pytest

from loocore import OLS, KernelDensity, KernelRegression, Mean, Ridge, compare, kfold, loo
from loocore.intervals import LeverageWarning

pytestmark = pytest.mark.filterwarnings("ignore::loocore.intervals.SkewWarning")


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 2))
    return X, X[:, 0] / 2 + rng.normal(size=120)


def test_worked_value():
    x, y = [0, 1, 2, 3, 5, 8], [1, 3, 2, 5, 4, 9]
    comparison = compare(loo(OLS(), x, y), loo(Mean(), y))
    assert (comparison.difference, comparison.pvalue) == pytest.approx((-6.961253, 0.315374), rel=2e-6)
    assert "-6.96125, p = 0.315\n  95% interval  [-40.7698, 9.08096]" in repr(comparison)


@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0)], ids=repr)
@pytest.mark.parametrize("folds", [4, 120])
def test_the_pvalue_inverts_the_interval_and_order_only_flips_signs(data, model, folds):
    a, b = kfold(model, *data, folds=folds, rng=1), kfold(Mean(), data[1], folds=folds, rng=1)
    forward, backward = compare(a, b), compare(b, a)
    assert forward.interval(1 - forward.pvalue)[1] == pytest.approx(0, abs=1e-9)
    assert np.negative(backward.interval()[::-1]) == pytest.approx(forward.interval())
    assert backward.pvalue == pytest.approx(forward.pvalue)


@pytest.mark.parametrize("model", [OLS(), KernelRegression(0.1), KernelRegression(1, degree=1)], ids=repr)
def test_a_model_does_not_differ_from_itself(data, model):
    comparison = compare(loo(model, *data), loo(model, *data))
    assert (comparison.difference, comparison.pvalue) == (0, 1)
    assert comparison.interval() == pytest.approx((0, 0), abs=1e-15)


def test_mismatched_results_are_refused(data):
    X, y = data
    result = loo(OLS(), X, y)
    for other, cause in [
        (loo(OLS(), X, y, loss="absolute"), "different losses"),
        (loo(OLS(), X[1:], y[1:]), "120 and 119 rows"),
        (loo(OLS(), X[::-1], y[::-1]), "their y differ"),
        (loo(OLS(), X, y, weights=np.arange(120)), "their weights differ"),
        (kfold(OLS(), X, y), "different folds"),
    ]:
        with pytest.raises(ValueError, match=cause):
            compare(result, other)
    with pytest.raises(ValueError, match="their X differ"):
        compare(loo(KernelDensity(1), X), loo(KernelDensity(1), 2 * X))
    with pytest.raises(ValueError, match="different losses"):
        compare(loo(OLS(), X, y, loss=lambda y, p: y - p), loo(OLS(), X, y, loss=lambda y, p: p - y))
    with pytest.raises(TypeError, match="results of loo"):
        compare(result, OLS())


def test_folds_must_match_but_for_their_names(data):
    labels = np.arange(120) % 6
    a, b, renamed = (
        kfold(m, *data, folds=f) for m, f in [(OLS(), labels), (Ridge(9), labels), (Ridge(9), -labels)]
    )
    assert compare(a, renamed).interval() == pytest.approx(compare(a, b).interval())
    for other in np.sort(labels), labels // 2:
        with pytest.raises(ValueError, match="different folds"):
            compare(a, kfold(OLS(), *data, folds=other))


def test_a_reused_buffer_is_noticed(data):
    X, y = data
    a = loo(OLS(), X, y)
    y[0] += 1
    with pytest.raises(ValueError, match="have changed"):
        compare(a, loo(OLS(), X, y))


def test_extreme_leverage_is_warned_of(data):
    X, y = data
    X[0] = 30
    with pytest.warns(LeverageWarning):
        compare(loo(OLS(), X, y), loo(Mean(), y)).interval()
