"""Every radius, and the constants behind the sharp ones, against simulated fits."""

import numpy as np
import pytest
from bounds_oracle import draw, errors, predict, risk, score

from loocore import laws, loo
from loocore.bounds import Bound, bandwidth_sequence, bound
from loocore.bounds.examples import kernel_regression, likely_set, linear, stabilized_ols
from loocore.bounds.population import Population
from loocore.linear.mean import Mean
from loocore.linear.ridge import OLS, Ridge
from loocore.linear.stabilized import StabilizedOLS
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.wrappers.truncated import Truncated

LEVELS = np.array([0.5, 0.8, 0.95])
LINE, SINE = laws.GaussianLinear(2, 1, 0.5), laws.NoisySine(2, 0.5)
SCALAR_LAWS = [laws.Normal(0.5, 2), laws.Uniform(-1, 3), laws.SineOfUniform()]
BOTH_LOSSES = [
    *((model, law) for model in (Mean(), Truncated(Mean(), 0.8)) for law in SCALAR_LAWS),
    (OLS(), LINE),
    (OLS(intercept=False), laws.GaussianLinear(2)),
    (Ridge(0.5), LINE),
    (KernelRegression(0.5, 0.3), SINE),
]
CASES = [
    *((model, law, loss) for model, law in BOTH_LOSSES for loss in ("absolute", "squared")),
    *((KernelDensity(0.3), law, "density") for law in SCALAR_LAWS),
    (Truncated(KernelDensity(0.3), 0.8), laws.Normal(), "density"),
    *(
        (model, law, "absolute")
        for model in (StabilizedOLS(2, 0.5), KernelRegression(1, 1), Truncated(KernelRegression(1, 1), 1))
        for law in (LINE, SINE)
    ),
]


def rms(values):
    return np.sqrt(np.mean(values**2))


def assert_covers(result, h):
    for inequality in result.inequalities:
        one = Bound((inequality,))
        assert np.all(one.radius(LEVELS) > np.quantile(np.abs(h), LEVELS)), inequality
        assert np.all(one.radius(LEVELS, sides=1)[:, None] > np.quantile([h, -h], LEVELS, axis=1)), inequality


@pytest.mark.parametrize(("model", "law", "loss"), CASES, ids=repr)
def test_every_inequality_covers(model, law, loss, rng):
    assert_covers(bound(model, law, 30, loss=loss), errors(model, law, loss, 30, 500, rng))


@pytest.mark.parametrize(("model", "law", "loss"), CASES, ids=repr)
def test_large_sample_radii_cover_the_normal_limit_and_known_law_ones_meet_it(model, law, loss, rng):
    (x, y), (at, truth) = draw(law, 4000, rng), draw(law, (6, 250), rng)
    sd = np.std(
        [score(loss, *pair) for pair in zip(truth, (predict(model, x, y, a) for a in at), strict=True)]
    )
    best = bound(model, law, 1e12, loss=loss)
    ratio = best.radius() * 1e6 / (1.96 * sd)
    assert 0.85 < ratio < (1.15 if best.method == "known-law" else np.inf)


@pytest.mark.parametrize(("n", "least"), [(10**4, 0.05), (10**10, 0.9)])
def test_the_exact_law_for_the_gaussian_mean(n, least, rng):
    h = 1 + rng.chisquare(1, 400_000) / n - n * rng.chisquare(n - 1, 400_000) / (n - 1) ** 2
    best, epsilon = bound(Mean(), laws.Normal(), n), np.array([1.5, 2.8]) / n**0.5
    for sides, deviations in [(2, np.abs(h)), (1, h), (1, -h)]:
        ratio = np.mean(deviations[:, None] > epsilon, axis=0) / best.probability(epsilon, sides=sides)
        assert np.all((least < ratio) & (ratio < 1.02))  # two standard errors of the rarest event


@pytest.mark.parametrize(("model", "law", "loss"), CASES, ids=repr)
def test_the_simulated_error_is_that_of_loo(model, law, loss):
    x, y = draw(law, 12, 0)
    estimate = loo(model, x, None if law in [*SCALAR_LAWS, laws.Normal()] else y, loss=loss).risk
    assert errors(model, law, loss, 12, 1, 0)[0] == pytest.approx(risk(model, law, loss, x, y) - estimate)


def test_a_bandwidth_sequence_covers(rng):
    law, n = laws.Normal(), 30
    x, _ = draw(law, (500, n), rng)
    full, deleted = (KernelDensity(r**-0.2) for r in (n, n - 1))
    held_out = (n * predict(deleted, x, x, x) - predict(deleted, *np.zeros((3, 1)))) / (n - 1)
    h = risk(full, law, "density", x, x) - held_out.mean(axis=-1)
    assert_covers(bandwidth_sequence(lambda r: r**-0.2, law, n, loss="density", density_maximum=0.4), h)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_linear_constants_in_three_dimensions(intercept, loss, rng):
    r, alpha, slope = 25, 0.7, np.array([1, -2, 2])
    X, noise = rng.normal(size=(20_000, r + 1, 3)), rng.normal(size=(20_000, r + 1))
    y = X @ slope + noise

    def last_loss(rows, alpha=0):
        u, v = (w - intercept * w[:, :rows].mean(axis=1, keepdims=True) for w in (X, y[..., None]))
        transposed = u[:, :rows].swapaxes(1, 2)
        fitted = np.linalg.solve(transposed @ u[:, :rows] + alpha * np.eye(3), transposed @ v[:, :rows])
        return score(loss, v[:, -1, 0], (u[:, -1:] @ fitted)[:, 0, 0])

    fit, plain = linear.Fit(3, intercept, loss == "squared"), last_loss(r)
    ratios = [
        rms(plain - last_loss(r - 1)) / fit.beta(r),
        rms(plain - score(loss, noise[:, -1], 0)) / float(fit.tau2(r)) ** 0.5,
    ]
    assert ratios == pytest.approx([0.93, 0.93], abs=0.1)  # both are nearly exact, up to simulation error
    assert 0.25 < rms(last_loss(r, alpha) - plain) / fit.ridge_distance(r, alpha, 3) < 1


@pytest.mark.parametrize("n", [10, 100])
def test_beta_of_the_stabilized_models(n, rng):
    (x, y), (at, _) = draw(SINE, (5000, n), rng), draw(SINE, (5000, 1), rng)
    for model, beta in [
        (KernelRegression(0.5, 0.3), kernel_regression.beta(0.5, 0.3, SINE.noise, n)),
        (KernelRegression(0.1, 0.01), kernel_regression.beta(0.1, 0.01, SINE.noise, n)),
        (StabilizedOLS(2, 0.5), stabilized_ols.beta(StabilizedOLS(2, 0.5), Population(SINE), n)),
    ]:
        assert 0.02 < rms(predict(model, x, y, at) - predict(model, x[:, 1:], y[:, 1:], at)) / beta < 1


def test_the_likely_set_is_likely(rng):
    n, (s, q, a, b) = 20, (6, 35, 0.6, 0.8)
    x, e = rng.normal(size=(2, 4000, n))
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    inside = (np.abs([x.mean(axis=1), e.mean(axis=1)]) <= a) & (n * np.var([x, e], axis=-1) <= q)
    inside &= ((n - 1) * x[:, others].var(axis=-1) >= s).all(axis=-1)
    for rows in (others, np.arange(n)[None]):
        slopes = np.diff(predict(OLS(), x[:, rows], e[:, rows], np.array([0, 1])))
        inside &= (np.abs(slopes) <= b).all(axis=(1, 2))
    assert 0.2 < (1 - inside.all(axis=0).mean()) / np.exp(likely_set.log_outside(n, s, q, a, b)) < 1
