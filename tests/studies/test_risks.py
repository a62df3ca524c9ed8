"""Exact risks against the literal integral, against Monte Carlo, and the compiled loop against the verbs."""

import math

import numpy as np
import pytest
import scipy.special
import scipy.stats

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    laws,
    loo,
    simulate,
)


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


SCALAR_LAWS = [laws.Normal(0.5, 1.5), laws.Uniform(-1, 2), laws.SineOfUniform(), laws.SineOfUniform(1.2)]
LINE, SINE, PLANE = laws.GaussianLinear(2, 1, 0.7), laws.NoisySine(), laws.GaussianLinear([1, -0.5], 1, 0.8)
REGRESSIONS = [
    OLS(),
    OLS(intercept=False),
    Ridge(3.0),
    StabilizedOLS(2.0, 0.1),
    KernelRegression(200**-0.5, 0.01),
    KernelRegression(0.3),
    KernelRegression(0.5, degree=1),
    Truncated(OLS(), 1.5),
    Truncated(KernelRegression(0.3, 0.01), 1.5),
]
LOSSES = ["squared", "absolute", pinball]
ONE_COLUMN = [
    *(
        (model, law, loss)
        for model in (Mean(), Truncated(Mean(), 0.8))
        for law in SCALAR_LAWS
        for loss in LOSSES
    ),
    *((KernelDensity(0.1), law, loss) for law in SCALAR_LAWS for loss in ("ise", "log", "density")),
    *((Truncated(KernelDensity(0.2), 0.8), law, loss) for law in SCALAR_LAWS[:3] for loss in ("ise", "log")),
    *((model, law, loss) for model in REGRESSIONS for law in (LINE, SINE) for loss in LOSSES),
]
TWO_COLUMNS = [
    *((model, PLANE, loss) for model in (OLS(), Ridge(3.0, intercept=False)) for loss in LOSSES),
    (KernelRegression((0.6, 0.9), 0.01), PLANE, "absolute"),
    (Truncated(OLS(), 1.5), PLANE, "squared"),
]


def name(value):
    return getattr(value, "__name__", str(value))


def parts(sample):
    return sample if isinstance(sample, tuple) else (sample,)


def score(loss, fitted, x, y):
    if loss in ("ise", "log", "density"):
        log_density = fitted.log_density(x)
        return -log_density if loss == "log" else np.exp(log_density) * (-2 if loss == "ise" else 1)
    prediction = fitted.predict(x)
    return pinball(y, prediction) if loss is pinball else np.abs(y - prediction) ** (1 + (loss == "squared"))


def literal_risk(model, law, loss, sample):
    """The midpoint rule on a grid that is far finer than any feature."""
    fitted, u = model.fit(*sample), (np.arange(60_000) + 0.5) / 60_000
    z = 18 * u - 9
    normal = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    if len(sample) == 2:
        d = (np.sin(10 * z) if law is SINE else law.intercept + law.slope * z) - fitted.predict(z)
        t = d / law.noise
        absolute = d * (2 * scipy.special.ndtr(t) - 1) + 2 * law.noise * scipy.stats.norm.pdf(t)
        return (
            normal
            @ {"squared": d**2 + law.noise**2, "absolute": absolute, pinball: absolute / 2 + 0.3 * d}[loss]
        )
    if isinstance(law, laws.Normal):
        x, weights = law.mean + law.sd * z, normal
    else:
        x = law.low + (law.high - law.low) * u if isinstance(law, laws.Uniform) else np.sin(law.frequency * u)
        weights = np.full(len(u), 1 / len(u))
    inner, level = (model.model, model.level) if isinstance(model, Truncated) else (model, np.inf)
    gaps = np.subtract.outer(*[sample[0].clip(-level, level)] * 2)
    offset = scipy.stats.norm.pdf(gaps, scale=math.sqrt(2) * inner.bandwidth).mean() if loss == "ise" else 0
    return offset + weights @ score(loss, fitted, x, x)


@pytest.mark.parametrize(("model", "law", "loss"), ONE_COLUMN, ids=name)
def test_an_exact_risk_is_the_integral(model, law, loss):
    study = simulate(model, law, [15, 101], 2, loss=loss, rng=1)
    for row, n in enumerate(study.sizes):
        sample = parts(study.sample(n, 1))
        assert study.estimates[row, 1] == pytest.approx(loo(model, *sample, loss=loss).risk, rel=1e-11)
        assert study.risks[row, 1] == pytest.approx(literal_risk(model, law, loss, sample), rel=1e-6)


@pytest.mark.parametrize(("model", "law", "loss"), ONE_COLUMN + TWO_COLUMNS, ids=name)
def test_exact_and_monte_carlo_risks_agree(model, law, loss):
    exact, sampled = (
        simulate(model, law, 501, 16, loss=loss, risk=risk, rng=2) for risk in ("exact", "monte-carlo")
    )
    np.testing.assert_array_equal(exact.estimates, sampled.estimates)
    noise = (sampled.risks - exact.risks)[0]
    assert 0 < abs(noise.mean()) < 4.5 * noise.std(ddof=1) / 4


@pytest.mark.parametrize("risk", ["exact", "monte-carlo"])
@pytest.mark.parametrize(
    ("model", "law"),
    [(Mean(), SCALAR_LAWS[2]), (OLS(), PLANE), (Ridge(1.0), SINE), (KernelRegression(0.2, 0.01), SINE)],
)
@pytest.mark.vectorised
def test_a_loss_function_gives_what_its_name_does(model, law, risk):
    named, given = (
        simulate(model, law, [9, 40], 3, loss=loss, risk=risk, rng=3)
        for loss in ("absolute", lambda y, p: abs(y - p))
    )
    np.testing.assert_allclose(given.estimates, named.estimates, rtol=1e-11)
    np.testing.assert_allclose(given.risks, named.risks, rtol=1e-9)


@pytest.mark.parametrize("law", SCALAR_LAWS, ids=repr)
@pytest.mark.vectorised
def test_the_tabulated_density_risk_in_every_build(law):
    study, model = simulate(KernelDensity(0.2), law, 37, 1, loss="density", rng=4), KernelDensity(0.2)
    expected = literal_risk(model, law, "density", (study.sample(37, 0),))
    assert study.risks[0, 0] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("risk", ["exact", "monte-carlo"])
@pytest.mark.parametrize(("law", "n"), [(LINE, 2), (LINE, 4), (laws.GaussianLinear([1] * 6), 5)])
def test_fits_that_the_loop_does_not_trust_are_redone(law, n, risk):
    study = simulate(OLS(), law, n, 40, risk=risk, rng=5)
    slow = simulate(OLS(), law, n, 40, loss=lambda y, p: (y - p) ** 2, risk=risk, rng=5)
    np.testing.assert_allclose(study.estimates, slow.estimates, rtol=1e-9)
    np.testing.assert_allclose(study.risks, slow.risks, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "law"),
    [(KernelDensity(1e-9), laws.Normal()), (KernelRegression(0.1), laws.GaussianLinear([1] * 40))],
)
def test_a_hopeless_quadrature_is_refused(model, law):
    with pytest.raises(ValueError, match='use risk="monte-carlo"'):
        simulate(model, law, 10, 1)


@pytest.mark.parametrize("stabilizer", [1e-30, 1e-6, 0.01])
@pytest.mark.parametrize("n", [5, 300, 30_000])
@pytest.mark.vectorised
def test_one_grid_for_both_fits_changes_nothing(n, stabilizer):
    for risk in ("exact", "monte-carlo"):
        named, given = (
            simulate(KernelRegression(0.1, stabilizer), SINE, n, 2, loss=loss, risk=risk, rng=6)
            for loss in ("absolute", lambda y, p: abs(y - p))
        )
        np.testing.assert_allclose([named.estimates, named.risks], [given.estimates, given.risks], rtol=1e-10)
