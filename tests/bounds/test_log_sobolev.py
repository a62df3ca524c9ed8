import numpy as np
import pytest

from loocore import laws
from loocore.bounds import log_sobolev


def test_the_rules_give_the_constants_of_the_experiments():
    assert log_sobolev.gaussian([[1, 5], [5, 26]]) == pytest.approx(26.9629, abs=5e-5)
    assert log_sobolev.lipschitz_image(log_sobolev.uniform(1), 10) == pytest.approx(10.13, abs=5e-3)
    assert log_sobolev.density_above(1 / (5 * abs(np.cos(10)))) == pytest.approx(1.783357, abs=5e-7)
    assert log_sobolev.uniform(5) == pytest.approx(laws.Uniform(-1, 4).log_sobolev)


def test_rules_agree_where_they_overlap():
    assert log_sobolev.log_concave(1 / 4) == log_sobolev.gaussian(4) == 4
    assert log_sobolev.product(1, 9, 4) == log_sobolev.gaussian(np.diag([1, 9, 4]))
    assert log_sobolev.reweighted(2, low=0.5, high=1.5) == 6


def test_the_uniform_constant_is_attained():
    x = np.arange(0.5, 2000) / 2000 * 3
    f, slope = 1 + 0.01 * np.cos(np.pi * x / 3), 0.01 * np.pi / 3 * np.sin(np.pi * x / 3)
    entropy = np.mean(f**2 * np.log(f**2 / np.mean(f**2)))
    assert 0.999 < entropy / (2 * log_sobolev.uniform(3) * np.mean(slope**2)) <= 1


@pytest.mark.parametrize(
    ("rule", "arguments", "message"),
    [
        (log_sobolev.gaussian, [[[1, 2], [0, 1]]], "symmetric"),
        (log_sobolev.gaussian, [[1, 2]], "symmetric"),
        (log_sobolev.gaussian, [[[1, 2], [2, 1]]], "semi-definite"),
        (log_sobolev.log_concave, [0], "curvature"),
        (log_sobolev.reweighted, [1, 2, 1], "high"),
        (log_sobolev.product, [1, np.inf], "finite"),
    ],
)
def test_bad_input_is_named(rule, arguments, message):
    with pytest.raises(ValueError, match=message):
        rule(*arguments)


def test_a_masked_covariance_is_refused():
    with pytest.raises(ValueError, match="covariance has a masked value in row 1"):
        log_sobolev.gaussian(np.ma.masked_equal([[1, 0], [0, 9]], 9))
