import numpy as np
import pytest
from scipy import special

from loocore import laws
from loocore.bounds import quadrature


def test_the_absolute_normal():
    rule, rates = quadrature.folded_normal(1, 1), np.array([-5, -1e-6, 1e-6, 1, 20])
    assert (rule.sd, rule.third_moment) == pytest.approx((0.602810, 1.718247), rel=3e-5)
    exact = rates**2 / 2 + np.log1p(special.erf(rates / 2**0.5)) - rates * np.sqrt(2 / np.pi)
    assert rule.log_mgf(rates) == pytest.approx(exact, rel=1e-8, abs=0)


def test_the_squared_normal_up_to_its_largest_rate():
    rule = quadrature.folded_normal(1, 2)
    rates = np.array([-2, 1e-6, rule.largest_rate])
    assert (rule.sd, rule.third_moment) == pytest.approx((2**0.5, 3.072932), rel=1e-6)
    assert rule.log_mgf(rates) == pytest.approx(-rates - np.log1p(-2 * rates) / 2, rel=1e-8, abs=0)


def test_an_offset_square_up_to_its_largest_rate():
    rule = quadrature.folded_normal(0.1, 2, quadrature.Rule(np.array([-1.5]), np.ones(1)))
    rate, shrink = rule.largest_rate, 1 - 0.02 * rule.largest_rate
    exact = 2.25 * rate / shrink - np.log(shrink) / 2 - 2.26 * rate
    assert rule.log_mgf(np.array(rate)) == pytest.approx(exact)


@pytest.mark.parametrize(
    "law", [laws.Uniform(1e9, 1e9 + 2), *map(laws.SineOfUniform, [1e-6, 1, 2, 4, 5.5, 2 * np.pi, 10, 1e6])]
)
def test_rules_have_their_laws_moments(law):
    rule = quadrature.deviations(law, quadrature.span(law) / 8)
    assert rule.weights.sum() == pytest.approx(1, rel=1e-12)
    assert rule.weights @ rule.values == pytest.approx(0, abs=1e-12 * rule.sd)
    assert rule.sd**2 == pytest.approx(law.variance, rel=1e-12, abs=0)
