"""Each example's constants against values worked out independently."""

import mpmath
import numpy as np
import pytest
from scipy import special

from loocore import laws
from loocore.bounds.examples import density, kernel_regression, likely_set, linear, mean, stabilized_ols
from loocore.bounds.population import Population
from loocore.bounds.restricted import Restricted
from loocore.linear.stabilized import StabilizedOLS

H, DELTA, N = 200**-0.5, 0.01, 490
U = np.arange(0.5, 1500) / 1500


def test_mean():
    assert mean.absolute_remainder(N, 1) == pytest.approx(0.00493496)
    assert [mean.squared_remainder(N, 1, m4) for m4 in (3, 9)] == pytest.approx(
        [0.0111866, 0.011226], abs=5e-8
    )


def test_density():
    f0, zeta2 = density.projection(laws.SineOfUniform(), 0.1)
    assert (f0.weights @ f0.values, f0.sd**2, zeta2) == pytest.approx((0.531687, 0.0450712, 1.224997))
    assert f0.third_moment == pytest.approx(1.3378, abs=5e-5)
    sds = [np.sqrt(f0.sd**2 / n + 2 * zeta2 / (n * (n - 1))) for n in (50, 200, N)]
    assert sds == pytest.approx([0.04360529, 0.01693853, 0.01010975])
    assert density.bandwidth_shift(200**-0.2, 199**-0.2) == pytest.approx(0.00115342, abs=5e-9)


@pytest.mark.parametrize("h", [0.03, 0.5, 4])
@pytest.mark.parametrize(
    ("law", "z", "weights"),
    [
        (laws.Normal(1, 0.2), 0.2 * 16 * (U - 0.5), np.exp(-128 * (U - 0.5) ** 2)),
        (laws.Uniform(1, 3), 2 * U, np.ones_like(U)),
        (laws.SineOfUniform(4), np.sin(4 * U), np.ones_like(U)),
    ],
)
def test_density_projection_against_a_double_sum(law, z, weights, h):
    weights = weights / weights.sum()
    kernel = np.exp(-(((z[:, None] - z) / h) ** 2) / 2) / (h * np.sqrt(2 * np.pi))
    kernel -= weights @ kernel @ weights
    zeta1 = weights @ (kernel @ weights) ** 2
    f0, zeta2 = density.projection(law, h)
    assert (f0.sd**2, zeta2) == pytest.approx(
        (zeta1, weights @ kernel**2 @ weights - 2 * zeta1), rel=1e-3, abs=0
    )


@pytest.mark.parametrize("maximum", [None, 0.5])
def test_bandwidth_shift_bounds_the_change_in_a_uniform_laws_risk(maximum):
    x = np.linspace(-0.5, 2.5, 3001)
    smoothed = [(special.ndtr(x / h) - special.ndtr((x - 2) / h)) / 2 for h in (0.1, 0.11)]
    attained = np.abs(np.subtract(*smoothed)).max() / density.bandwidth_shift(0.1, 0.11, maximum)
    assert (0.49 if maximum else 0) < attained <= 1


def test_least_squares():
    fit = linear.Fit(columns=1, intercept=True, squared=False)
    assert (fit.beta(N), fit.remainder(N)) == pytest.approx((0.00290099, 0.00700362))
    assert fit.beta(10**15) == pytest.approx(2**0.5 * 1e-15, abs=0, rel=1e-12)
    rms, delta3 = np.sqrt((1 - 2 / np.pi) / N) + fit.remainder(N), fit.beta(N) ** 2 / np.sqrt(2 * np.pi)
    assert (rms, delta3) == pytest.approx((0.034236, 3.3574e-6), rel=1e-5)

    def constants(*thresholds):
        return likely_set.lipschitz(N, *thresholds), likely_set.log_outside(N, *thresholds)

    lipschitz, log_outside = constants(350, 600, 0.16, 0.22)
    assert (lipschitz, np.exp(log_outside)) == pytest.approx((0.168854035, 0.00267133695))
    share = 0.05 / 100
    start = constants(
        special.chdtri(N - 2, 1 - share / N),
        special.chdtri(N - 1, share / 2),
        -special.ndtri(share / 4) / N**0.5,
        -special.stdtrit(N - 2, share / (2 * N)) / (N - 2) ** 0.5,
    )
    assert Restricted(*start, rms, delta3, False).radius(np.log(20), 2) == pytest.approx(0.47172, abs=5e-6)
    assert likely_set.lipschitz(10**12, 1e12, 1e12, 0, 0) == pytest.approx(2.414e-6, abs=5e-10)


@pytest.mark.parametrize(("n", "z"), [(200_000, 6), (200_000, 60), (20_000, 45)])
def test_the_envelopes_are_just_above_the_exact_tails(n, z):
    half, spread = mpmath.mpf(n) / 2, z * np.sqrt(2 * n)

    def gamma_front(x):
        return mpmath.exp(half * mpmath.log(x) - x - mpmath.loggamma(half + 1))

    low, high, b = (n - spread) / 2, (n + spread) / 2, z / n**0.5
    exact = [
        gamma_front(low)
        * mpmath.quad(lambda u: mpmath.exp(-u + low * -mpmath.expm1(-u / half)), [0, 30, 300, 1e4]),
        gamma_front(high)
        * mpmath.quad(lambda u: mpmath.exp(u - high * mpmath.expm1(u / half)), [0, 30, 300, 1e4]),
        mpmath.quad(lambda u: ((1 + (b + u) ** 2) / (1 + b**2)) ** (-half - 0.5), [0, 1e-4, 1e-3, 1e-2, 1])
        * mpmath.mpf(1 + b**2) ** (-half - 0.5)
        * 2
        / mpmath.beta(half, 0.5),
    ]
    with np.errstate(divide="ignore"):
        got = [
            likely_set._log_chi2_tail(n, 2 * low, special.chdtr),
            likely_set._log_chi2_tail(n, 2 * high, special.chdtrc),
            likely_set._log_student_tail(n, b),
        ]
    for envelope, truth in zip(got, exact, strict=True):
        assert 0 < envelope - mpmath.log(truth) < 0.03


def test_stabilized_least_squares():
    constants = stabilized_ols.stability(StabilizedOLS(3, 0.1), Population(laws.GaussianLinear(1)))
    got = [constants.rate(name, 200) for name in ("c", "delta2", "delta3")]
    assert got == pytest.approx([np.hypot(1, 4.743416), 30 / 200, 0.847633])


def test_kernel_regression():
    population = Population(laws.NoisySine())
    constants = kernel_regression.stability(H, DELTA, population)
    got = [constants.rate(name, N) for name in ("delta1", "delta2", "c", "delta3")]
    assert got == pytest.approx([0.225877, 2.475635, 268.6153, 1.463431], rel=2e-6)
    assert (constants.second_moment, population.last_rms**2) == pytest.approx((2.5, 1.5))
    assert kernel_regression.steepness(DELTA) == pytest.approx(15.5084021)
    assert kernel_regression.mean_absolute_response(population) == pytest.approx(0.98585185)
    assert kernel_regression.beta(H, DELTA, 1, N) == pytest.approx(0.01640228)
    inflation = 1 + 1 / (4 * (N - 1) * DELTA)
    assert kernel_regression.remainder(H, DELTA, 1, N, inflation) == pytest.approx(0.03993455)
    f0 = kernel_regression.limit_loss(H, DELTA, population.law, "absolute")
    assert (f0.weights @ f0.values, f0.sd) == pytest.approx((0.828542, 0.625678))
    assert f0.third_moment == pytest.approx(1.7168, abs=1e-4)
