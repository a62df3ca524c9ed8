import math
import warnings

import numpy as np
import pytest
import scipy.stats

from loocore import OLS, IntervalWarning, KernelDensity, KernelRegression, Mean, bound, laws, loo, simulate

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
        (lambda study: study.bounds(sizes=[10.7]), "whole number"),
        (lambda study: study.table(rows=0), "rows"),
        (lambda study: study.bounds("sharpest"), "method"),
    ],
)
def test_bad_input_is_named(study, call, message):
    with pytest.raises(ValueError, match=message):
        call(study)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_sd_follows_the_scale_of_the_law(scale):
    plain, scaled = (simulate(Mean(), laws.Normal(0, sd), 20, 50, rng=0) for sd in (1, scale))
    np.testing.assert_allclose(scaled.sd, plain.sd * scale**2, rtol=1e-10)


def test_a_law_whose_variance_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        simulate(KernelDensity(1e200), laws.Normal(0, 1e200), 20, 2, loss="log")


def test_coverage_keeps_each_samples_doubts_to_itself():
    study = simulate(OLS(), LINE, 5, 20, rng=0)
    with pytest.warns(IntervalWarning):
        [loo(OLS(), *study.sample(5, r)).interval() for r in range(20)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        study.coverage()


def test_counts_may_be_written_as_floats(study):
    np.testing.assert_array_equal(study.coverage(replications=1e1), study.coverage(replications=10))
    np.testing.assert_array_equal(study.sample(1e2, 3.0), study.sample(100, 3))
    assert simulate(OLS(), LINE, np.array(10), np.float32(2)).errors.shape == (1, 2)


def test_titles_stay_short():
    wide = simulate(OLS(), laws.GaussianLinear(np.full(100, 1 / 3)), 200, 1)
    assert "slope=[0.3333, 0.3333, 0.3333, 0.3333, ... (100 in all)]" in wide.title
    own = simulate(Mean(), lambda n, rng: rng.random(n), 5, 1, risk="monte-carlo")
    assert own.title == "Mean() on Custom(sampler=<lambda>), squared loss"


def test_saving_names_what_is_wrong_with_the_path(study, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"folder .*absent does not exist"):
        study.save(tmp_path / "absent" / "study.npz")
    with pytest.raises(IsADirectoryError, match="name a file"):
        study.save(tmp_path)
