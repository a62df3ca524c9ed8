"""NumPy's error settings, and warnings that are errors, change no value and no message."""

import inspect
import warnings
from functools import partial

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

from loocore import (
    OLS,
    IntervalWarning,
    KernelDensity,
    KernelRegression,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    bound,
    bounds,
    choose_folds,
    compare,
    kfold,
    laws,
    loo,
    select,
    simulate,
    stability,
)
from loocore.sklearn import KernelDensityCV, KernelRegressionCV, RidgeCV

UNITS = [1e-150, 1e-310, 1e150]


def plain(value):
    if isinstance(value, matplotlib.figure.Figure):
        pyplot.close(value)
        return [line.get_xydata() for panel in value.axes for line in panel.lines]
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return np.asarray(value) if hasattr(value, "__array__") else repr(value)


def values_in(found):
    """With every public attribute, and what the methods that need no argument return."""
    values = {"itself": plain(found)}
    if type(found).__module__.startswith("loocore"):
        for name in (name for name in dir(found) if not name.startswith("_")):
            try:
                member = getattr(found, name)
                values[name] = plain(member() if inspect.ismethod(member) else member)
            except (AttributeError, TypeError, ValueError) as error:
                values[name] = repr(error)
    return values


def outcome(call):
    try:
        return values_in(call())
    except (ValueError, OverflowError) as error:
        return repr(error)


def assert_unmoved(*calls):
    matplotlib.use("Agg")
    for call in calls:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = outcome(call)
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", IntervalWarning)
            with np.errstate(all="raise"):
                np.testing.assert_equal(outcome(call), expected)
                assert set(np.geterr().values()) == {"raise"}


@pytest.fixture
def sample(rng):
    X, weights = rng.normal(size=(24, 2)), 10 ** rng.uniform(-60, 0, 24)
    X[0] = 60
    return X, np.sin(X[:, 1]) + rng.normal(size=24), weights


def test_a_density_that_underflows_is_zero():
    with np.errstate(all="raise"):
        assert KernelDensity(0.1).fit(range(9)).predict([100]) == 0


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "model",
    [
        Mean(),
        OLS(),
        Ridge(1e-300),
        StabilizedOLS(1e-200, 1e-300),
        Truncated(OLS(), 1),
        KernelDensity(0.1),
        KernelRegression(0.1, stabilizer=1e-300),
        KernelRegression(0.1, degree=1),
    ],
    ids=repr,
)
def test_models(sample, model, unit):
    X, y, weights = sample
    for columns, w in [(X, None), (X[:, [0, 1, 1]], weights)]:
        data = (columns, y * unit) if model.takes_y else (columns * unit,)
        validate, far = partial(loo, model, *data, weights=w), columns * 50
        assert_unmoved(
            validate,
            partial(validate, loss=lambda y, prediction: np.exp(-1e4 * abs(y - prediction))),
            partial(kfold, model, *data, weights=w, folds=3, rng=0),
            lambda validate=validate: compare(validate(), validate()),
            lambda data=data, w=w, far=far: model.fit(*data, weights=w).predict(far),
        )


def test_input_that_underflows_as_it_is_read():
    assert_unmoved(partial(loo, Mean(), np.array([1, 2, np.finfo(np.longdouble).tiny], np.longdouble)))


@pytest.mark.parametrize("unit", UNITS)
def test_selection(sample, unit):
    X, y, weights = sample
    tiny_X, tiny_y = X * unit, y * unit
    assert_unmoved(
        partial(select, Ridge(), X, tiny_y, weights=weights),
        partial(select, KernelDensity(), tiny_y),
        partial(select, KernelRegression(), tiny_X, y),
        lambda: RidgeCV(cv=3).fit(X, tiny_y).predict(X),
        lambda: KernelDensityCV().fit(tiny_X).score(X),
        lambda: KernelRegressionCV().fit(X, tiny_y).predict(X),
    )


@pytest.mark.parametrize("unit", UNITS)
def test_bounds_and_studies(unit):
    line = partial(laws.GaussianLinear, [unit, 1e-200], noise=unit)
    assert_unmoved(
        line,
        lambda: line().sample(9, rng=0),
        lambda: bound(OLS(), line(), 1000),
        lambda: bound(Mean(), laws.Normal(0, unit), 10**6).probability([1e-3, 1.0]),
        lambda: bounds.density_radius(100, unit, unit, 0.9),
        lambda: bounds.log_sobolev.gaussian([[unit, 0], [0, 1e-310]]),
        lambda: simulate(OLS(), line(), [10, 20], 5, rng=0),
        lambda: simulate(KernelDensity(0.01), laws.Normal(0, unit), 10, 5, rng=0).errors,
    )


@pytest.mark.parametrize("unit", UNITS)
def test_stability(sample, unit):
    X, y = sample[0], sample[1] * unit
    tail, losses = stability.Variance(1.0), np.abs(np.c_[y, y / 3])
    sources = [
        partial(stability.FiniteClass, losses),
        partial(stability.L1Ball, X, y, unit),
        partial(stability.L2Ball, X, y, unit),
        partial(stability.KernelBall, X, y, unit, bandwidth=0.1),
    ]
    for source in sources:
        assert_unmoved(
            lambda source=source: stability.rademacher(source(), folds=3, rng=0),
            lambda source=source: stability.convoluted_bound(source(), tail, folds=3, rng=0),
            lambda source=source: stability.resplit_stability(source(), folds=3, replications=4, rng=0),
        )
    assert_unmoved(
        partial(stability.Orlicz.estimate, losses[:, 0], nu=2),
        partial(stability.Variance.estimate, losses[:, 0]),
        partial(stability.autocovariance_time, 1e-200, 5),
        partial(choose_folds, OLS(), X, y, rng=0),
    )
