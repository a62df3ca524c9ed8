import pickle

import numpy as np
import pytest

from loocore import laws
from loocore.bounds import NoBoundError, bandwidth_sequence, bound, sample_size
from loocore.linear.mean import Mean
from loocore.linear.ridge import OLS, Ridge
from loocore.linear.stabilized import StabilizedOLS
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.wrappers.truncated import Truncated

NORMAL, LINE, SINE = laws.Normal(), laws.GaussianLinear(5), laws.NoisySine()
CASES = {
    "density": (KernelDensity(0.1), laws.SineOfUniform(), "density"),
    "ols": (OLS(), LINE, "absolute"),
    "kernel": (KernelRegression(200**-0.5, 0.01), SINE, "absolute"),
    "absolute": (Mean(), NORMAL, "absolute"),
    "squared": (Mean(), NORMAL, "squared"),
}
# 95% radii, computed independently. The density's data-only radius is tested with its own function.
METHODS = ("paper", "moments", "holder", "general", "class", "known-law")
RADII = {
    ("density", 490): (11.8991, 15.9392, 11.8991, 11.8991, None, 0.0475207),
    ("density", 10_000): (2.63313, 3.52715, 2.63313, 2.63313, None, 0.00612601),
    ("density", 1_000_000): (0.263309, 0.352709, 0.263309, 0.263309, None, 0.000450251),
    ("ols", 490): (137.133, None, None, 0.469119, 0.177499, 0.124544),
    ("ols", 10_000): (21.8646, None, None, 0.0733651, 0.0312309, 0.0169417),
    ("ols", 1_000_000): (1.99901, None, None, 0.00664548, 0.00280048, 0.00126577),
    ("kernel", 490): (26583.5, 7379.08, 11827, 6967.52, 0.369198, 0.190254),
    ("kernel", 10_000): (4866, 1519.7, 2208.92, 1220.07, 0.0456195, 0.0215808),
    ("kernel", 1_000_000): (486.578, 151.199, 217.854, 113.782, 0.00344886, 0.00137892),
    ("absolute", 490): (0.370285, 0.495313, 0.370285, 0.370285, 0.164948, 0.112988),
    ("absolute", 10_000): (0.0815875, 0.109255, 0.0815875, 0.0815875, 0.0303582, 0.0160382),
    ("absolute", 1_000_000): (0.00814961, 0.0109163, 0.00814961, 0.00814961, 0.00278294, 0.00124997),
    ("squared", 490): (5.96142, 1.69401, 2.23023, 1.55679, 0.356356, 0.271142),
    ("squared", 10_000): (1.67735, 0.374432, 0.492292, 0.336641, 0.0620867, 0.0413056),
    ("squared", 1_000_000): (0.22274, 0.0374404, 0.0492221, 0.033464, 0.00558497, 0.00294636),
}
# From 500,000 data sets each: n, then the 95% quantile of |H| and P(|H| > 0.02).
SIMULATED = {
    "density": [(50, 0.0826, 0.6312), (200, 0.0319, 0.2002), (490, 0.0191, 0.0421)],
    "ols": [(50, 0.1772, 0.8236), (200, 0.0847, 0.6441), (490, 0.0536, 0.4660)],
    "kernel": [(50, 0.2190, 0.8581), (200, 0.0933, 0.6732), (490, 0.0570, 0.4918)],
    "absolute": [(50, 0.1711, 0.8206), (200, 0.0841, 0.6419), (490, 0.0535, 0.4640)],
    "squared": [(50, 0.4038, 0.9238), (200, 0.1972, 0.8440), (490, 0.1256, 0.7540)],
}


def of(case, n, **options):
    model, law, loss = CASES[case]
    return bound(model, law, n, loss=loss, **options)


def normal_rows(n, rng):
    return rng.normal(size=n)


@pytest.mark.parametrize(("case", "n"), RADII)
def test_reference_radii(case, n):
    expected = {method: radius for method, radius in zip(METHODS, RADII[case, n], strict=True) if radius}
    assert {method: of(case, n, method=method).radius() for method in expected} == pytest.approx(
        expected, 5e-5
    )
    assert of(case, n).radius() == pytest.approx(min(expected.values()), 5e-5)


@pytest.mark.parametrize("case", SIMULATED)
def test_bounds_exceed_the_simulated_truth(case):
    for n, quantile, exceedance in SIMULATED[case]:
        assert of(case, n).radius() > quantile
        assert of(case, n).probability(0.02) > exceedance


@pytest.mark.parametrize(
    ("case", "sd"),
    [("density", 0.2123), ("ols", 0.60281), ("kernel", 0.625678), ("absolute", 0.60281), ("squared", 2**0.5)],
)
def test_the_best_radius_tends_to_the_normal_limit(case, sd):
    assert 1 < of(case, 1e12).radius() * 1e6 / (1.959964 * sd) < 1.003


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("n", "sides"), [(6, 2), (1000, 1), (10**12, 2)])
def test_probability_inverts_radius(case, n, sides):
    levels = np.array([0.8, 1 - 1e-6])
    for method in ("best", "paper"):
        one = of(case, n, method=method)
        probabilities = one.probability(one.radius(levels, sides=sides), sides=sides)
        assert probabilities == pytest.approx(1 - levels, rel=2e-3, abs=0)


@pytest.mark.parametrize("case", CASES)
def test_probabilities_fall_steadily_and_end_exponential(case):
    logs = of(case, 1e12).log_probability([0, *np.geomspace(1e-8, 100, 20)])
    assert logs[0] == 0 and np.all(np.diff(logs) <= 0) and -np.inf < logs[-1] < -1e6


def test_the_result_says_whose_it_is_and_pickles():
    paper, best = of("ols", 490, method="paper"), pickle.loads(pickle.dumps(of("ols", 490)))
    assert (paper.inequality, best.method, best.source) == ("Theorem 3", "known-law", "loocore")
    assert paper.source == "Concentration inequalities for leave-one-out cross-validation"
    assert any("Gaussian covariates" in assumption for assumption in best.assumptions)
    assert best.tightest(1 - 1e-9).method == "general"


def test_default_losses():
    assert bound(Mean(), NORMAL, 99).radius() == of("squared", 99).radius()
    assert bound(*CASES["density"][:2], 99).radius() == 2 * of("density", 99).radius()


@pytest.mark.parametrize("method", ["paper", "general", "class", "known-law"])
def test_radii_follow_the_units_of_the_data(method):
    def radius(model, law, loss):
        return bound(model, law, 200, loss=loss, method=method).radius()

    assert radius(Mean(), laws.Normal(1e9, 3), "squared") == pytest.approx(
        9 * radius(Mean(), NORMAL, "squared")
    )
    noisy = laws.GaussianLinear([-2], 7, noise=3)
    assert radius(OLS(), noisy, "absolute") == pytest.approx(3 * radius(OLS(), LINE, "absolute"))
    wide, narrow = (radius(KernelDensity(s / 10), laws.Uniform(s, 2 * s), "ise") for s in (1e6, 1))
    assert 1e6 * wide == pytest.approx(narrow)


def test_a_custom_law_gets_what_its_declarations_allow():
    declared = laws.Custom(normal_rows, log_sobolev=1)
    assert bound(Mean(), declared, 490).radius() == pytest.approx(of("squared", 490, method="class").radius())
    assert bound(
        KernelDensity(0.1), laws.Custom(normal_rows), 490, loss="density", method="mcdiarmid"
    ).radius() == pytest.approx(0.734286, abs=5e-7)


def test_a_constant_bandwidth_sequence_is_one_bandwidth():
    for method in ("paper", "best"):
        sequence = bandwidth_sequence(lambda r: 0.3, NORMAL, 200, method=method)
        assert sequence.radius() == bound(KernelDensity(0.3), NORMAL, 200, method=method).radius()


def test_a_bandwidth_sequence_adds_its_bias():
    sequence = bandwidth_sequence(lambda r: r**-0.2, NORMAL, 200, loss="density")
    fixed = bound(KernelDensity(199**-0.2), NORMAL, 200, loss="density")
    assert sequence.radius() - fixed.radius() == pytest.approx(0.00115342, abs=5e-9)


def test_sample_size_passes_over_sizes_with_no_bound():
    def at(n):
        return bound(OLS(), laws.GaussianLinear([1] * 20), n)

    n = sample_size(at, 0.1)
    assert at(n).radius() <= 0.1 < at(n - 1).radius()
    assert sample_size(at, 1e9) == 27


@pytest.mark.parametrize(
    ("model", "law", "options", "advice"),
    [
        (KernelDensity(0.1), NORMAL, {"loss": "log"}, "'ise' or 'density'"),
        (KernelDensity(), NORMAL, {}, "fixed bandwidth"),
        (KernelDensity(0.1), LINE, {}, "without a response"),
        (KernelDensity(0.1), laws.Custom(normal_rows), {"method": "paper"}, "'mcdiarmid'"),
        (KernelDensity(1e-200), NORMAL, {}, "rescale"),
        (Mean(), NORMAL, {"loss": np.absolute}, "'squared' or 'absolute'"),
        (Mean(), laws.Custom(normal_rows), {}, "log_sobolev="),
        (Mean(), laws.Custom(lambda n, rng: np.ones((n, 2)), 1), {}, "1 column"),
        (Mean(), laws.Normal(sd=1e-90), {}, "rescale"),
        (Mean(), laws.Normal(sd=1e200), {}, "rescale"),
        (Truncated(Mean(), 1), laws.Custom(normal_rows, 1), {}, "mean="),
        (Truncated(OLS(), 1), LINE, {}, "only for Mean"),
        (OLS(), SINE, {}, "StabilizedOLS"),
        (OLS(), LINE, {"method": "paper"}, "'known-law'"),
        (OLS(), laws.GaussianLinear([1] * 50), {}, "n >= 57"),
        (OLS(intercept=False), laws.GaussianLinear(1, 2), {}, "intercept=True"),
        (Ridge(), LINE, {}, "fixed alpha"),
        (StabilizedOLS(3, 0), LINE, {}, "positive stabilizer"),
        (KernelRegression(0.1), SINE, {}, "positive stabilizer"),
        (KernelRegression(0.1, 0.01), laws.Custom(LINE.sample, 27), {}, "loss='absolute'"),
        (KernelRegression(0.1, 0.01), NORMAL, {}, "regression law"),
        (KernelRegression(0.1, 1e-300), SINE, {}, "overflow"),
    ],
)
def test_a_case_with_no_bound_says_what_to_use(model, law, options, advice):
    with pytest.raises(NoBoundError, match=advice):
        bound(model, law, 50, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bound("OLS", LINE, 50), "model must be"),
        (lambda: bound(OLS(), laws.Normal, 50), "law must be"),
        (lambda: bound(OLS(), LINE, [50, 60]), "n must be one whole number"),
        (lambda: bound(OLS(), LINE, 1e16), "from 2 to 1e"),
        (lambda: bound(OLS(), LINE, 50, method="sharpest"), "method must be"),
        (lambda: bound(OLS(), LINE, 50, loss="ise"), "loss for this model"),
        (lambda: bound(KernelDensity((1, 2)), NORMAL, 50), "2 bandwidths"),
        (lambda: bound(Mean(), laws.Custom(normal_rows, 1, variance=(1, 1)), 50), "2 entries"),
        (lambda: bandwidth_sequence(0.1, NORMAL, 50), "function of the sample size"),
        (lambda: bandwidth_sequence(lambda r: 50 - r, NORMAL, 50), r"bandwidth\(50\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_bare_sampler_is_a_law_with_no_constants():
    def sampler(n, rng):
        return rng.standard_cauchy(n)

    model = KernelDensity(0.3)
    assert bound(model, sampler, 100).radius() == bound(model, laws.Custom(sampler), 100).radius()
    with pytest.raises(NoBoundError, match=r"laws\.Custom"):
        bound(Mean(), sampler, 100)
