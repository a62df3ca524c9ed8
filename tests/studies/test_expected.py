"""Exact risks of loss functions that jump or bend, against closed forms."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.stats import norm

from loocore import OLS, KernelRegression, Mean, Truncated, laws, simulate

WIDTH = 0.3


def miss(y, prediction):
    return abs(y - prediction) > WIDTH


def hinge(y, prediction):
    return np.maximum(abs(y - prediction) - WIDTH, 0)


def wrong_side(y, prediction):
    return (y > WIDTH) != (prediction > WIDTH)


def normal_risk(loss, bias, sd):
    """For a residual that is normal."""
    t = (WIDTH + np.array([bias, -bias])) / sd
    return (norm.sf(t) if loss is miss else sd * (norm.pdf(t) - t * norm.sf(t))).sum(axis=0)


def only_fit(model, law, loss, n=30):
    study = simulate(model, law, n, 1, loss=loss, rng=0)
    sample = study.sample(n, 0)
    return study.risks[0, 0], model.fit(*sample) if isinstance(sample, tuple) else model.fit(sample)


@pytest.mark.parametrize(
    ("law", "cdf"),
    [
        (laws.Normal(1, 2), norm(1, 2).cdf),
        (laws.Uniform(-1, 2), lambda z: (z + 1) / 3),
        (laws.SineOfUniform(2 * math.pi), lambda z: 0.5 + np.arcsin(z) / math.pi),
    ],
    ids=["normal", "uniform", "sine"],
)
def test_a_jump_under_the_mean(law, cdf):
    risk, fitted = only_fit(Mean(), law, miss)
    centre = fitted.predict([0.0])[0]
    assert risk == pytest.approx(1 - cdf(centre + WIDTH) + cdf(centre - WIDTH), rel=1e-7)


@pytest.mark.parametrize("loss", [miss, hinge])
@pytest.mark.parametrize("n", [5, 5000])
def test_a_jump_or_kink_under_a_plane(loss, n):
    risk, fitted = only_fit(OLS(), laws.GaussianLinear([2, -1], 1, 0.7), loss, n)
    intercept, *ends = fitted.predict(np.eye(3, 2, -1))
    sd = math.hypot(0.7, *(np.subtract(ends, intercept) - [2, -1]))
    assert risk == pytest.approx(normal_risk(loss, intercept - 1, sd), rel=1e-7)


@pytest.mark.parametrize("loss", [miss, hinge])
def test_a_jump_or_kink_under_a_curve(loss):
    risk, fitted = only_fit(KernelRegression(0.3), laws.NoisySine(3, 0.5), loss)
    x, step = np.linspace(-9, 9, 20_001, retstep=True)
    given_x = normal_risk(loss, fitted.predict(x) - np.sin(3 * x), 0.5)
    assert risk == pytest.approx(step * given_x @ norm.pdf(x), rel=1e-7)


@pytest.mark.parametrize("noise", [1, 0.01])
@pytest.mark.parametrize("model", [OLS(), Truncated(OLS(), 3.0), KernelRegression(0.5)], ids=repr)
def test_a_jump_in_the_prediction(model, noise):
    risk, fitted = only_fit(model, laws.GaussianLinear(2, noise=noise), wrong_side)
    cut = brentq(lambda x: fitted.predict([x])[0] - WIDTH, -2, 2, xtol=1e-14)
    below, above = (
        quad(lambda x, side=side: norm.pdf(x) * norm.cdf(side * (WIDTH - 2 * x) / noise), cut, end)[0] * side
        for side, end in [(-1, min(cut, WIDTH / 2) - 5 * noise), (1, max(cut, WIDTH / 2) + 5 * noise)]
    )
    assert risk == pytest.approx(below + above, rel=1e-6)


def test_a_smooth_loss_of_both_works_in_several_columns():
    def weighted(y, prediction):
        return (y - prediction) ** 2 + prediction

    law, model = laws.GaussianLinear([1, 1]), Truncated(OLS(), 1.5)
    (risk, fitted), (squared, _) = (only_fit(model, law, loss) for loss in (weighted, "squared"))
    assert risk == pytest.approx(squared + fitted.predict([[0, 0]])[0], rel=1e-7)


@pytest.mark.parametrize("loss", [lambda y, p: (y - p) ** 2, lambda y, p: np.float32(y - p) ** 2])
def test_rounding_is_not_taken_for_a_jump(loss):
    for law in (laws.GaussianLinear(5, noise=1e-9), laws.GaussianLinear(5, 1e9)):
        assert only_fit(OLS(), law, loss)[0] == pytest.approx(only_fit(OLS(), law, "squared")[0], 1e-5, 0)


@pytest.mark.parametrize(
    ("model", "law", "loss"),
    [
        (KernelRegression(0.5), laws.GaussianLinear([1, 1]), wrong_side),
        (OLS(), laws.GaussianLinear(1, noise=1e-7), wrong_side),
        (Mean(), laws.Normal(), lambda y, p: abs(y - p) / (abs(y) + 1e-300)),
        (Mean(), laws.Normal(), lambda y, p: np.random.default_rng(0).random(len(y))),
    ],
    ids=["columns", "noise", "no mean", "random"],
)
def test_a_risk_that_cannot_be_exact_is_refused(model, law, loss):
    with pytest.raises(ValueError, match='use risk="monte-carlo"'):
        only_fit(model, law, loss)
