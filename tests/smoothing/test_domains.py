"""Supports, periods and bandwidth matrices; and a density's cdf, quantile and sample."""

from itertools import pairwise

import numpy as np
import pytest
from kernel_oracle import assert_refits, telling_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from loocore import KernelDensity, KernelRegression, compare, kfold, loo, select
from loocore.core.inputs import Data
from loocore.sklearn import KernelDensityCV, KernelRegressionCV
from loocore.smoothing import images
from loocore.smoothing.sums import Smoothing, regression_sums, unwrapped

pytestmark = pytest.mark.vectorised

OPTIONS = [{"support": (0, 1)}, {"support": (0, None)}, {"support": (None, 1)}, {"period": 1}]
B = np.array([[0.3, 0.1], [-0.2, 0.05]])


def beta(rng, n):
    return np.r_[0, 1, rng.beta(1, 4, n - 2)]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("h", [1e-7, 0.003, 0.1, 0.6, 5])
@pytest.mark.parametrize("scheme", ["loo", "folds", "gap", "points"])
def test_densities_equal_refits(options, h, scheme, rng):
    x, weights, model = beta(rng, 600), rng.exponential(size=600), KernelDensity(h, **options)
    setting = {"loo": {}, "folds": {"labels": np.arange(600) % 3}, "gap": {"gap": 4}}.get(scheme)
    if scheme == "points":
        setting = {"targets": np.r_[0, 1, rng.uniform(-0.1, 1.1, 598)]}
        got = model.fit(x, weights=weights).log_density(setting["targets"])
    elif scheme == "folds":
        got = kfold(model, x, folds=setting["labels"], weights=weights).log_density
    else:
        got = loo(model, x, weights=weights, **setting).log_density
    assert_refits(model, got, x, weights=weights, rows=[0, 1, *telling_rows(x, h, rng, 2)], **setting)


@pytest.mark.parametrize("h", [1e-4, 0.02, 0.3, 3])
@pytest.mark.parametrize("settings", [{}, {"stabilizer": 0.1}, {"degree": 1}], ids=str)
@pytest.mark.parametrize("gap", [0, 2])
def test_periodic_regressions_equal_refits(h, settings, gap, rng):
    x = beta(rng, 100) + rng.integers(10**6, size=100)
    y, model = np.sin(2 * np.pi * x) + rng.normal(size=100), KernelRegression(h, period=1, **settings)
    assert_refits(model, loo(model, x, y, gap=gap).predictions, x, y, gap=gap, rows=range(6))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("h", [0.01, 0.3, 5])
def test_dense_rows_in_one_column_need_no_extra_rows(options, h, rng, monkeypatch):
    monkeypatch.setattr(images, "pose_part", None)
    x, model = rng.random(5000), KernelDensity(h, **options)
    assert_refits(model, loo(model, x).log_density, x, rows=[x.argmin(), x.argmax(), 0])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("h", [0.004, 0.02, 0.03])
@pytest.mark.parametrize("lone", [0, 1e-9, 0.004, 0.03, 0.97, 1])
def test_a_lone_rows_own_image_is_not_taken_for_its_neighbour(options, h, lone):
    x, model = np.r_[lone, np.linspace(0.45, 0.55, 50)], KernelDensity(h, **options)
    assert_refits(model, loo(model, x).log_density, x, rows=[0, 1])


def test_a_search_flattens_a_periodic_column_that_does_not_matter(rng):
    X = rng.random((300, 2))
    y = np.sin(2 * np.pi * X[:, 0])
    best = select(KernelRegression(period=1), X, y)
    assert best.model.bandwidth[0] < 0.1 and best.model.bandwidth[1] >= 2
    assert best.risk == pytest.approx(loo(best.model, X, y).risk, rel=1e-12)
    assert not ((best.grid > 0.35) & (best.grid < 2)).any()


def test_too_many_images_are_refused(rng):
    X = rng.random((2000, 4))
    with pytest.raises(ValueError, match="images, and the limit is"):
        loo(KernelRegression(1, period=1), X, X[:, 0])


def test_images_are_exact_beside_an_end_that_is_far_from_zero(rng):
    x = np.r_[rng.random(20) * 1e-9, 1 - rng.random(20) * 1e-9]
    for model in (KernelDensity(1e-11, period=1), KernelDensity(1e-11, support=(0, 1))):
        assert_refits(model, loo(model, x).log_density, x)


@pytest.mark.parametrize("options", [OPTIONS[0], OPTIONS[3]], ids=str)
@pytest.mark.parametrize("h", [0.03, 0.2, 0.7, (0.05, 0.1), (0.05, 0.8), (0.6, 9)])
@pytest.mark.parametrize("gap", [0, 1])
def test_the_integral_is_over_the_domain(options, h, gap, rng):
    X, weights, model = rng.beta(1, 3, (40, np.size(h))), rng.random(40), KernelDensity(h, **options)
    nodes = (np.arange(100) + 0.5) / 100  # the midpoint rule is exact for such smooth, repeating curves
    points = np.stack(np.meshgrid(*[nodes] * np.size(h)), -1).reshape(-1, np.size(h))
    fit = model.fit(X, weights=weights)
    values = fit.predict(points)
    assert_allclose(values.mean(), 1, rtol=1e-11)
    integrals = loo(model, X, weights=weights, gap=gap).held.offset, fit.squared_integral(1)
    assert_allclose(integrals, (values**2).mean(), rtol=1e-11)


def test_a_matrix_keeps_its_digits_in_far_clusters(rng):
    X, model = rng.normal(size=(60, 2)) + 1e10 * rng.integers(3, size=(60, 1)), KernelDensity(B)
    result = loo(model, X)
    assert_refits(model, result.log_density, X)
    pairs = stats.multivariate_normal(cov=2 * B @ B.T).pdf(X[:, None] - X)
    assert_allclose(result.held.offset, pairs.mean(), rtol=1e-10)


def test_a_diagonal_matrix_is_a_vector(rng):
    X = rng.random((50, 2))
    matrix, vector = (KernelDensity(h, support=(0, 1)) for h in (np.diag([0.1, -0.2]), [0.1, 0.2]))
    assert loo(matrix, X).risk == loo(vector, X).risk


def test_an_interval_does_not_depend_on_the_coordinates(rng):
    Z = rng.normal(size=(200, 2))
    plain, sheared = loo(KernelDensity(1), Z).interval(), loo(KernelDensity(B), Z @ B.T).interval()
    assert_allclose(sheared, np.array(plain) / abs(np.linalg.det(B)))


def test_intervals_and_comparisons(rng):
    x = rng.exponential(size=1000)
    bounded, plain = loo(KernelDensity(0.2, support=(0, None)), x), loo(KernelDensity(0.2), x)
    assert bounded.interval()[0] < -0.5 < bounded.interval()[1]
    assert compare(bounded, plain).interval()[1] < 0
    periodic = loo(KernelRegression(0.1, degree=1, period=1), x, rng.normal(size=1000)).interval()
    assert periodic[0] < 1 < periodic[1]


@pytest.mark.parametrize("rounding", [1, 15])
@pytest.mark.parametrize("loss", ["ise", "log"])
def test_a_chosen_matrix_follows_the_correlation(rounding, loss, rng):
    X = (rng.normal(size=(300, 2)) @ [[1, 1], [0, 0.3]]).round(rounding)
    best = select(KernelDensity(correlated=True), X, loss=loss)
    covariance = np.array(best.model.bandwidth) @ np.array(best.model.bandwidth).T
    assert covariance[0, 1] > 0.7 * np.sqrt(covariance[0, 0] * covariance[1, 1])
    assert best.result.risk < select(KernelDensity(), X, loss=loss).risk
    assert best.to_frame().shape[1] == 6 and np.shape(best.one_standard_error.bandwidth) == (2, 2)
    assert select(KernelDensity(), X, loss=loss, grid=best.grid).risks == pytest.approx(best.risks)


def test_a_choice_does_not_depend_on_where_the_period_starts(rng):
    x = rng.vonmises(0, 4, 400)
    chosen = [select(KernelDensity(period=2 * np.pi), (x + turn) % (2 * np.pi)) for turn in (0, 3)]
    assert chosen[0].model.bandwidth == pytest.approx(chosen[1].model.bandwidth, rel=1e-4)
    assert chosen[0].risk == pytest.approx(loo(chosen[0].model, x).risk, rel=1e-10)


def test_repeated_rows_draw_no_spikes_on_a_support(rng):
    x = rng.exponential(size=500)
    once, thrice = (select(KernelDensity(support=(0, None)), np.repeat(x, k)).model.bandwidth for k in (1, 3))
    assert 0.4 < thrice / once < 2.5


def test_a_heap_is_named_within_the_period(rng):
    x = np.r_[rng.integers(36, size=2000) * 10, np.full(500, 310)]
    assert "rows at 310)" in repr(select(KernelDensity(period=360), x))


def test_even_rows_get_the_uniform_density():
    x = (np.arange(300) + 0.5) / 300
    best = select(KernelDensity(support=(0, 1)), x)
    assert_allclose(best.model.fit(x).predict([0, 0.3, 1]), 1)
    assert "rounding" not in repr(best)


@pytest.mark.parametrize("h", [1e-6, 0.01, 0.5])
def test_cdf_equals_the_sum_even_in_the_lower_tail(h, rng):
    x, weights = rng.normal(size=500) + 1e6, rng.random(500)
    points = np.r_[x.min() - h * np.linspace(0, 36, 200), x + h * rng.normal(size=500)]
    expected = special.ndtr((points[:, None] - x) / h) @ weights / weights.sum()
    errors = abs(KernelDensity(h).fit(x, weights=weights).cdf(points) - expected)
    assert (errors <= np.minimum(1e-13, np.where(expected > 1e-100, 1e-10, 1e-4) * expected)).all()


@pytest.mark.parametrize("options", [*OPTIONS, {}], ids=str)
@pytest.mark.parametrize("h", [0.02, 0.4, 50])
def test_cdf_quantile_and_sample_agree_with_the_density(options, h, rng):
    fit = KernelDensity(h, **options).fit(beta(rng, 50), weights=rng.random(50) ** 4)
    q = np.array([1e-6, 0.1, 0.5, 0.9, 0.999])
    ends = fit.quantile(q)
    assert_allclose(fit.cdf(ends), q, atol=1e-13, rtol=0)
    nodes, weights = np.polynomial.legendre.leggauss(150)
    masses = [fit.predict(a + (b - a) * (nodes + 1) / 2) @ weights * (b - a) / 2 for a, b in pairwise(ends)]
    assert_allclose(masses, np.diff(q), atol=1e-11, rtol=0)
    assert_array_equal(fit.quantile([0, 1]), fit.limits[0])
    assert_array_equal(fit.cdf([-np.inf, *fit.limits[0], np.inf]), [0, 0, 1, 1])
    assert stats.kstest(fit.sample(5000, rng), fit.cdf).pvalue > 1e-4


def test_draws_have_the_kernels_covariance(rng):
    assert_allclose(np.cov(KernelDensity(B).fit([[5, 7]]).sample(40_000, rng).T), B @ B.T, rtol=0.05)


@pytest.mark.parametrize(("x", "low"), [([1, 23], 0), ([-3, 5], -12), ([100, 110], 100), ([5, 99], 0)])
def test_limits_cover_the_rows(x, low):
    fit = KernelDensity(1, period=24).fit(x)
    assert fit.limits.tolist() == [[low, low + 24]]
    assert stats.kstest(fit.sample(2000, 0), fit.cdf).pvalue > 1e-4


@pytest.mark.parametrize("settings", [(0.0, 1), (0.2, 0)])
@pytest.mark.parametrize("h", [0.05, 4])
def test_a_periodic_fit_unwraps_to_a_plain_one(settings, h, rng):
    X, y, points = rng.normal(size=(50, 2)) * 3, rng.normal(size=50), rng.normal(size=(9, 2))
    periodic = Smoothing(np.array([h, 2.0]), *settings, (1.0, None))
    plain, sources, rows, targets = unwrapped(periodic, Data(X, y), points)
    expected = regression_sums(periodic, Data(X, y), points, None, 1)[0]
    assert_allclose(regression_sums(plain, Data(sources, y[rows]), targets, None, 1)[0], expected, atol=1e-10)


def test_these_models_are_not_taken_for_plain_ones(rng):
    X = rng.random((30, 2))
    assert KernelRegression(1, period=1).form() is None
    for model in (KernelDensity(1, support=(0, 1)), KernelDensity(1, period=1), KernelDensity(B)):
        assert model.form() is None
        with pytest.raises(ValueError, match="density_radius takes no"):
            loo(model, X).density_radius()


def test_options_are_shown_only_if_used():
    assert repr(KernelDensity(1)) == "KernelDensity(bandwidth=1.0)"
    assert repr(KernelRegression(1)) == "KernelRegression(bandwidth=1.0, stabilizer=0.0, degree=0)"
    assert repr(KernelDensity(support=[0, np.inf])) == "KernelDensity(bandwidth=None, support=(0.0, None))"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loo(KernelDensity(1, support=(0, 1)), [0, 1, 2]), "2.0 in row 2, outside the support"),
        (lambda: select(KernelDensity(support=(0, 1)), [0, -1, 1], folds=[([0, 1], [2])]), "row 1"),
        (lambda: loo(KernelDensity(1, support=(0, 1)), [0, np.nan, 1]), "NaN.*row 1"),
        (lambda: loo(KernelDensity(9, period=1), [[0, 0], [0, np.inf]]), "infinite value in row 1"),
        (lambda: loo(KernelRegression(1, period=1), [[0, 0], [0, 1]], [0, np.nan]), "y has NaN"),
        (lambda: KernelDensity(1, support=(0, 1)).fit([0]).predict([0, np.inf]), "infinite value in row 1"),
        (lambda: KernelDensity(1, support=(1, 0)), "low end must be below"),
        (lambda: KernelDensity(1, period=0), "period must be finite and positive"),
        (lambda: KernelDensity(1, period=[1, 2]).fit([0]), "period has 2 entries"),
        (lambda: KernelDensity(1, period=1, support=(0, 1)).fit([0]), "both a support and a period"),
        (lambda: KernelDensity([[1, 2], [2, 4]]), "singular"),
        (lambda: KernelDensity([[1, 2]]), "must be square"),
        (lambda: KernelDensity(B).fit([0]), "2 rows but X has 1"),
        (lambda: KernelDensity(B, period=1), "cannot be combined"),
        (lambda: KernelDensity(correlated=True, support=(0, 1)), "cannot be combined"),
        (lambda: KernelDensity(B).fit([[0, 0]]).cdf(0), "one column"),
        (lambda: KernelDensity(1).fit([0]).cdf([0, np.nan]), "NaN.*row 1"),
        (lambda: KernelDensity(1).fit([0]).quantile(1.5), "between 0 and 1"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_estimators_pass_the_options_on(rng):
    X = rng.beta(1, 3, (200, 1))
    density = KernelDensityCV(support=(0, 1)).fit(X)
    draws = density.sample(500, random_state=0)
    assert draws.shape == (500, 1) and draws.min() >= 0 and density.score_samples([[-0.1]]) == -np.inf
    assert_array_equal(draws, density.sample(500, random_state=np.random.RandomState(0)))
    assert KernelDensityCV(correlated=True).fit(rng.normal(size=(60, 2))).bandwidth_.shape == (2, 2)
    curve = KernelRegressionCV(period=1).fit(X, np.sin(6 * X[:, 0]) + rng.normal(size=200))
    assert_allclose(*curve.predict([[0.25], [7.25]]))
