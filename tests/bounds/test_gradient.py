import numpy as np
import pytest
from scipy import stats

from loocore.bounds import GradientBound, theorem4

R = 5
CHI2 = GradientBound(a=0, b=2, r=R, log_sobolev=1, second_moment=1)  # F = |D|^2 for standard normal data
NORMAL = GradientBound(a=3, b=0, r=R, log_sobolev=4, second_moment=4)  # F = 3 Z_1 with sd(Z_1) = 2


def test_lemma_2_bounds_the_exact_log_mgf_inside_its_range():
    rates = np.array([-0.125, -0.01, 0.01, 0.125])
    assert CHI2.log_mgf(rates) == pytest.approx(2 * rates**2 * 2 * 4 * R)
    assert np.all(CHI2.log_mgf(rates) > -R / 2 * np.log1p(-2 * rates) - R * rates)
    assert np.all(CHI2.log_mgf([-0.126, 0.126]) == np.inf)
    assert NORMAL.log_mgf(7) == pytest.approx(6**2 * 7**2 / 2)


def test_theta_has_two_regimes_and_vanishes_without_a_gradient():
    assert CHI2.log_theta([0, 4, 1e9]) == pytest.approx([0, -(4**2) / (8 * 2 * 4 * R), -1e9 / 16])
    assert NORMAL.log_theta(5) == pytest.approx(-25 / (8 * 4 * 9))
    assert GradientBound(0, 0, R, 1, 1).log_theta(1e-9) == -np.inf


def test_corollary_2_bounds_the_exact_tails():
    t = np.geomspace(0.1, 1000, 30)
    assert CHI2.corollary2().log_probability(t, sides=1) == pytest.approx(CHI2.log_theta(t))
    assert np.all(CHI2.corollary2().log_probability(t, sides=1) > stats.chi2(R).logsf(R + t))
    assert NORMAL.corollary2().log_probability(t, sides=1) == pytest.approx(-(t**2) / 72)


@pytest.mark.parametrize("p", [2, 3, 8])
def test_lemma_3_bounds_the_exact_moments(p):
    assert CHI2.data_norm(p) == pytest.approx(np.sqrt(R + p - 2))
    assert stats.chi(R).moment(p) ** (1 / p) <= CHI2.data_norm(p) * (1 + 1e-12)
    assert CHI2.moment(p) == pytest.approx(2 * np.sqrt((p - 1) * (R + p - 2)))
    assert stats.chi2(R).expect(lambda x: abs(x - R) ** p) ** (1 / p) < CHI2.moment(p)


def test_the_poincare_bound_is_exact_for_a_linear_function():
    assert NORMAL.variance() == pytest.approx(36)
    assert CHI2.variance() == pytest.approx(2 * stats.chi2(R).var())


def test_theorem_4_bounds_the_mean_of_exponentials():
    n, scale, t = 30, 2, np.array([0.3, 1.5, 2.5, 20])
    log_bound = theorem4(scale, n).log_probability(t, sides=1)
    assert log_bound == pytest.approx(np.maximum(-(t**2) * n / (2 * scale**2), -t * n / (2 * scale)))
    assert np.all(log_bound > stats.gamma(n).logsf(n * (1 + t)))
    assert theorem4(scale, n).radius(-np.expm1(log_bound[:3]), sides=1) == pytest.approx(t[:3])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="p must be finite and >= 2"):
        CHI2.moment(1)
    with pytest.raises(ValueError, match="b must be"):
        GradientBound(1, -1, 5, 1, 1)
