import numpy as np
import pytest

from loocore.bounds import extension, restricted_constant, theorem3

CONSTANTS = {"log_sobolev": 4, "lipschitz": 0.01, "outside": 0.001, "rms": 0.3, "delta3": 0.02}
ODDS = np.sqrt(0.001 / 0.999)


def test_the_restriction_costs_a_factor_of_301():
    assert np.sqrt(restricted_constant(1, 0)) == pytest.approx(301, abs=0.5)
    assert restricted_constant(2, 0.5) == pytest.approx(2 * 3 * 2**12 * np.e**2 * np.log(np.e / 0.5))


@pytest.mark.parametrize("sides", [1, 2])
def test_theorem_3_counts_the_bad_set_once(sides):
    epsilon = np.array([10, 20, 1000])
    gaussian = np.exp(-((epsilon - 0.02 - 0.3 * ODDS) ** 2) / (2 * restricted_constant(4, 0.001) * 0.01**2))
    assert theorem3(**CONSTANTS).probability(epsilon, sides=sides) == pytest.approx(0.001 + sides * gaussian)


def test_the_extension_pays_in_the_shift_only():
    expected = 0.02 + (0.3 + 0.02) * ODDS + 0.02 * np.sqrt(2 * np.log(2 / 0.049))
    assert extension(**CONSTANTS).radius() == pytest.approx(expected)
    assert extension(**CONSTANTS).probability(expected) == pytest.approx(0.05)
    whole_space = extension(**CONSTANTS | {"outside": 0})
    assert whole_space.log_probability(20.02, sides=1) == pytest.approx(-(1000**2) / 2)


@pytest.mark.parametrize("theorem", [theorem3, extension])
def test_outside_the_hypotheses(theorem):
    assert theorem(**CONSTANTS).radius(0.9995) == np.inf
    assert theorem(**CONSTANTS).probability(0.025, sides=1) == 1
    with pytest.raises(ValueError, match="outside"):
        theorem(**CONSTANTS | {"outside": 1})
