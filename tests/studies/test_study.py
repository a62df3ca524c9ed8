import math

import numpy as np
import pytest
import scipy.stats

from loocore import OLS, KernelRegression, Mean, bound, laws, loo, simulate

LINE = laws.GaussianLinear(5)


@pytest.fixture(scope="module")
def study():
    return simulate(OLS(), LINE, [400, 100, 1600], 2000, loss="absolute", rng=0)


def test_summaries_are_those_of_the_errors(study):
    errors = study.risks - study.estimates
    assert errors.shape == (3, 2000)
    np.testing.assert_allclose(study.bias, errors.mean(axis=1))
    np.testing.assert_allclose(study.sd, errors.std(axis=1, ddof=1))
    np.testing.assert_allclose(study.quantiles([0.1, 0.9]), np.quantile(errors, [0.1, 0.9], axis=1).T)
    np.testing.assert_allclose(study.radius(0.9), np.quantile(abs(errors), 0.9, axis=1))


@pytest.mark.parametrize("epsilon", [0, 0.05, 9])
def test_binomial_intervals_are_exact(study, epsilon):
    for errors, found in zip(study.errors, np.transpose(study.exceedance(epsilon, 0.9)), strict=True):
        test = scipy.stats.binomtest(int((abs(errors) > epsilon).sum()), 2000)
        np.testing.assert_allclose(found, [test.statistic, *test.proportion_ci(0.9)], atol=1e-10)


def test_the_fitted_rates_are_those_of_a_normal_limit():
    sizes = np.array([200, 300, 400])
    study = simulate(Mean(), laws.Normal(), sizes, 30_000, loss="absolute", rng=0)
    tails = scipy.stats.norm.logsf(0.06 * np.sqrt(sizes / (1 - 2 / math.pi)))
    assert study.sd_slope == pytest.approx(-0.5, abs=0.04)
    assert study.decay_rate(0.06) == pytest.approx((tails[0] - tails[2]) / 200, rel=0.08)


def test_one_replication_still_prints():
    study = simulate(OLS(), LINE, 10, 1)
    assert np.isnan([study.sd[0], study.sd_slope, study.decay_rate()]).all()
    assert "replications: 1\n" in repr(study)


def test_bounds_hold_and_stand_in_the_table(study):
    best, paper = ([one.radius(0.95) for one in study.bounds(method)] for method in ("best", "paper"))
    assert (study.radius() < best).all() and np.less(best, paper).all()
    assert best[0] == bound(OLS(), LINE, 400, loss="absolute").radius(0.95)
    row = next(line for line in study.table(bounds=True).splitlines() if line.split()[0] == "400")
    assert row.split()[3:5] == [f"{study.radius()[0]:.3g}", f"{best[0]:.3g}"]


def test_a_model_without_a_bound_gets_a_dash():
    study = simulate(KernelRegression(0.5, degree=1), LINE, 30, 3, rng=0)
    assert study.bounds() == [None]
    assert study.table(bounds=True).splitlines()[3].split().count("-") == 4


def test_coverage_counts_the_intervals_that_hold_the_risk(study):
    intervals = np.array(
        [loo(OLS(), *study.sample(100, r), loss="absolute").interval(0.5) for r in range(40)]
    )
    inside = (intervals[:, 0] <= study.risks[1, :40]) & (study.risks[1, :40] <= intervals[:, 1])
    assert study.coverage(0.5, 40).probability[1] == inside.mean()
    assert study.coverage(0.95, 400).probability == pytest.approx(0.955, abs=0.035)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.sample(101, 0), "sizes"),
        (lambda study: study.sample(100, 2000), "from 0 to 1999"),
        (lambda study: study.exceedance(-1), "epsilon"),
        (lambda study: study.radius(95), "level"),
        (lambda study: study.coverage(replications=0), "replications"),
        (lambda study: study.bounds("sharpest"), "method"),
    ],
)
def test_bad_input_is_named(study, call, message):
    with pytest.raises(ValueError, match=message):
        call(study)
