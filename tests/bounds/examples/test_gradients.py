"""Gradient bounds against finite differences, at data that a random search makes as bad as it can."""

import numpy as np
import pytest
from bounds_oracle import draw, predict, risk, score

from loocore import laws
from loocore.bounds import truncation
from loocore.bounds.examples import density, kernel_regression, likely_set, mean, stabilized_ols
from loocore.bounds.population import Population
from loocore.linear.mean import Mean
from loocore.linear.ridge import OLS
from loocore.linear.stabilized import StabilizedOLS
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.wrappers.truncated import Truncated

NORMAL, LINE, SINE = laws.Normal(), laws.GaussianLinear(1), laws.NoisySine(2, 0.5)
R = 4
# model, law, loss, constants, and the share of the bound that the search must attain
CASES = [
    *(
        (Mean(), NORMAL, loss, mean.stability(Population(NORMAL), loss), 0.99)
        for loss in ("absolute", "squared")
    ),
    *(
        (Truncated(Mean(), 0.7), NORMAL, loss, mean.stability(Population(NORMAL), loss, 0.7), 0.95)
        for loss in ("absolute", "squared")
    ),
    (
        KernelDensity(0.5),
        NORMAL,
        "density",
        density.stability(lambda r: np.array([0.5]), Population(NORMAL), 0),
        0.99,
    ),
    *(
        (model, LINE, "absolute", stabilized_ols.stability(model, Population(LINE)), 0.6)
        for model in (StabilizedOLS(3, 0.1), StabilizedOLS(0.5, 2))
    ),
    *(
        (
            KernelRegression(0.5, delta),
            SINE,
            "absolute",
            kernel_regression.stability(0.5, delta, Population(SINE)),
            attained,
        )
        for delta, attained in [(0.01, 0.15), (1, 0.5)]  # delta1 is tight only if R * delta is at least 1
    ),
    (
        Truncated(KernelRegression(0.5, 1), 1),
        SINE,
        "absolute",
        kernel_regression.stability(0.5, 1, Population(SINE), 1),
        0.2,
    ),
]
cases = pytest.mark.parametrize(
    ("model", "law", "loss", "constants", "attained"), CASES, ids=[f"{case[0]}-{case[2]}" for case in CASES]
)


def gradient_norm(f, points):
    steps = 1e-6 * np.eye(points.shape[-1])
    return np.linalg.norm(f(points[..., None, :] + steps) - f(points[..., None, :] - steps), axis=-1) / 2e-6


def worst(ratio, size, rng):
    """The largest ratio found by mutating the worst points so far."""
    points = rng.normal(size=(300, size)) * 10 ** rng.uniform(-2, 1, (300, 1))
    points[:, 0] = 2 * rng.normal(size=300)  # the test point has a scale of its own
    for _ in range(80):
        parents = points[np.argsort(ratio(points))[-10:]]
        noise = rng.normal(size=(10, 10, size)) * 10 ** rng.uniform(-2.5, 0, (10, 10, 1))
        points = np.concatenate([parents, *(parents + noise)])
    return ratio(points).max()


@cases
def test_delta1_and_delta2(model, law, loss, constants, attained, rng):
    k = 1 if law is NORMAL else 2

    def ratio(points):
        data, z = points[:, k:], points[:, None, :k]
        gradient = gradient_norm(
            lambda d: score(loss, z[..., -1:], predict(model, d[..., :R], d[..., -R:], z[..., :1]))[..., 0],
            data,
        )
        delta1 = constants.rate("delta1", R) + constants.rate("delta1_slope", R) * np.abs(points[:, 0])
        return gradient / (delta1 + constants.rate("delta2", R) * np.linalg.norm(data, axis=-1))

    assert attained < worst(ratio, k * (R + 1), rng) < 1 + 1e-6


@cases
def test_c_and_d(model, law, loss, constants, attained, rng):
    x, y = draw(law, (300, 1, 1, R), rng)
    z = rng.normal(size=(100, 1 if law is NORMAL else 2)) * 10 ** rng.uniform(-1, 1, (100, 1))
    gradient = gradient_norm(
        lambda z: score(loss, z[..., -1:], predict(model, x, y, z[..., :1])).mean(axis=0)[..., 0], z
    )
    # The allowance is for the simulated mean of the fits.
    limit = constants.rate("c", R) + constants.rate("d", R) * (np.linalg.norm(z, axis=-1) + 0.1)
    assert 0.04 < np.max(gradient / limit) < 1 + 1e-6


@cases
@pytest.mark.parametrize("n", [5, 20])
def test_delta3(model, law, loss, constants, attained, n, rng):
    x, y = draw(law, (1000, n), rng)
    change = risk(model, law, loss, x, y) - risk(model, law, loss, x[:, 1:], y[:, 1:])
    assert abs(change.mean()) < constants.rate("delta3", n) + 3 * change.std() / len(change) ** 0.5


def test_the_density_slope_with_a_bandwidth_for_each_column(rng):
    bandwidths, plane = np.array([2, 0.5]), laws.Custom(lambda n, rng: rng.normal(size=(n, 2)), 1)
    fitted = KernelDensity(bandwidths).fit(np.zeros((1, 2)))
    c = density.stability(lambda r: bandwidths, Population(plane), 0).rate("c", 1)

    def ratio(z):
        return gradient_norm(lambda z: fitted.predict(z.reshape(-1, 2)).reshape(-1, 2), z) / c

    assert 0.99 < worst(ratio, 2, rng) < 1 + 1e-6


def test_truncation_of_training_and_test_values(rng):
    def ratio(points):
        z = np.clip(points[:, None, :1], -0.7, 0.7)
        gradient = gradient_norm(
            lambda d: ((predict(Truncated(Mean(), 0.7), d, d, z) - z) ** 2)[..., 0], points[:, 1:]
        )
        return gradient / (4 * 0.7 / R**0.5)

    assert 0.95 < worst(ratio, R + 1, rng) < 1 + 1e-6


def test_the_truncation_rule_is_attained_by_a_mean_of_squares():
    # |grad mean |z|^2| = 2 |D| / r, for r rows of 3 numbers
    gradient = gradient_norm(lambda d: (np.clip(d, -2, 2) ** 2).sum(axis=-1) / R, np.full(3 * R, 1.9999))
    assert gradient == pytest.approx(truncation(2, 1, level=2, coordinates=3)(R), rel=1e-4)


def test_least_squares_is_lipschitz_for_pairs_in_its_set(rng):
    n, law = 12, laws.GaussianLinear(0)
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])

    def describe(x, e):
        ends = np.array([0.0, 1.0])
        deleted, full = predict(OLS(), x[:, others], e[:, others], ends), predict(OLS(), x, e, ends)
        slopes = np.hstack([np.diff(deleted)[..., 0], np.diff(full)])
        estimate = np.abs(e - deleted[..., 0] - slopes[:, :n] * x).mean(axis=-1)
        thresholds = [
            -(n - 1) * x[:, others].var(axis=-1).min(axis=-1),  # negated, so that all four are maxima
            n * np.maximum(x.var(axis=-1), e.var(axis=-1)),
            np.maximum(np.abs(x.mean(axis=-1)), np.abs(e.mean(axis=-1))),
            np.abs(slopes).max(axis=-1),
        ]
        return risk(OLS(), law, "absolute", x, e) - estimate, thresholds

    def ratio(points):
        data, move = points[:, : 2 * n], points[:, 2 * n :]
        (first, one), (second, other) = (describe(d[:, :n], d[:, n:]) for d in (data, data + move))
        s, q, a, b = np.maximum(one, other)
        return np.abs(first - second) / np.linalg.norm(move, axis=-1) / likely_set.lipschitz(n, -s, q, a, b)

    assert 0.15 < worst(ratio, 4 * n, rng) < 1
