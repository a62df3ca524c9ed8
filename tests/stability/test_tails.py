import math

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.laguerre import laggauss

from loocore.stability import Bounded, Orlicz, Variance, orlicz_norm


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (Bounded(1), [0.268245753, 0.214596603, 0.758713565]),
        (Orlicz(2, 1), [0.536491507, 0.429193205, 1.517427129]),
        (Orlicz(1, 1), [0.536491507, 0.429193205, 1.651292546]),
        (Variance(1), [0.75, 0.6, 2.121320344]),
    ],
)
def test_reference_deviations(tail, expected):
    values = [tail.deviation(1 / 20 + 1 / 80, 1 / 20), 2 * tail.mean_deviation(100), tail.mean_deviation(2)]
    assert values == pytest.approx(expected, abs=1e-8)


def test_variance_bounds():
    tails = Bounded(2), Orlicz(1.5, 2), Variance(2)
    assert [tail.variance(0.25) for tail in tails] == pytest.approx([0.25, 0.5, 1])


@pytest.mark.parametrize(("nu", "expected"), [(1, 3.042070937), (1.5, 2.839827964), (2, 2.786041144)])
@pytest.mark.parametrize("scale", [1, -1e-300, 1e300])
def test_reference_sample_norms(nu, expected, scale):
    assert orlicz_norm(scale * np.array([1, 2, 3]), nu) / abs(scale) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("rule", "nu", "expected"), [(laggauss, 1, 2), (hermegauss, 2, math.sqrt(8 / 3))])
def test_reference_norms_of_the_exponential_and_normal_laws(rule, nu, expected):
    nodes, weights = rule(80)
    assert orlicz_norm(nodes, nu, weights=weights) == pytest.approx(expected, abs=1e-8)


def test_norm_at_the_ends_of_its_range():
    assert orlicz_norm([0, 0]) == orlicz_norm([0, 5], weights=[1, 0]) == 0
    assert orlicz_norm([3, -3, 3], 1) == pytest.approx(3 / math.log(2))
    assert orlicz_norm([3] + [0] * 999, 1) == pytest.approx(3 / math.log(1001))


def test_estimates_are_plug_ins():
    bounded, orlicz, variance = (kind.estimate([1, 2, 3]) for kind in (Bounded, Orlicz, Variance))
    expected = [3, math.sqrt(2) * 3.042070937, math.sqrt(14 / 3)]
    assert [bounded.width, orlicz.sigma, variance.sd] == pytest.approx(expected)
    assert bounded.plug_ins and orlicz.plug_ins and variance.plug_ins and not Bounded(3).plug_ins


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Orlicz(0.5, 1), "nu must be from 1 to 2"),
        (lambda: Bounded(-1), "width must be finite"),
        (lambda: Variance(math.nan), "sd must be finite"),
        (lambda: Bounded(1).mean_deviation(10, 1.0), "varpi must lie"),
        (lambda: Bounded.estimate([1, -1]), "non-negative"),
        (lambda: orlicz_norm([1, 2], weights=[1]), "weights must hold"),
        (lambda: orlicz_norm([]), "values is empty"),
        (lambda: orlicz_norm([1, math.nan]), "NaN or a missing value in row 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
