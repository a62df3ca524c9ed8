from dataclasses import replace

import mpmath
import numpy as np
import pytest

from loocore import bounds
from loocore.bounds import NoBoundError, Stability

ABSOLUTE_MEAN = Stability(
    log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: (n * (n - 1)) ** -0.5
)
SQUARED_MEAN = Stability(
    log_sobolev=1,
    second_moment=1,
    delta1=0,
    delta1_slope=lambda r: 2 / r**0.5,
    delta2=lambda r: 2 / r,
    c=0,
    d=2,
    delta3=lambda n: 1 / (n * (n - 1)),
    z_sd=1,
)
PLAIN = Stability(log_sobolev=2, second_moment=3, delta1=0.01, c=0.5, delta3=0.02)
THEOREMS = [bounds.theorem2, bounds.corollary1, bounds.holder, bounds.sub_gamma]


def theta(t, a, b, r):
    """The rate function for the law of PLAIN."""
    return np.exp(-np.minimum(t**2 / (16 * (a**2 + 6 * b**2 * r)), t / (16 * b)))


def test_worked_radii_at_n_490():
    def radii(theorems, stability):
        return [theorem(stability, 490).radius() for theorem in theorems]

    lipschitz = radii([bounds.theorem1, *THEOREMS[1:]], ABSOLUTE_MEAN)
    assert lipschitz == pytest.approx([0.37028, 0.49531, 0.37028, 0.37028], abs=5e-6)
    assert radii(THEOREMS, SQUARED_MEAN) == pytest.approx([5.9614, 1.6940, 2.2302, 1.5568], abs=5e-5)
    law_unknown = radii(THEOREMS, replace(SQUARED_MEAN, z_sd=None))
    assert law_unknown[0] > 5.9614
    assert law_unknown[1:] == pytest.approx([1.8759, 2.2960, 1.6064], abs=5e-5)


@pytest.mark.parametrize("sides", [1, 2])
def test_theorem_1_as_published(sides):
    epsilon, n = np.array([0.7, 1.5]), 100
    uniform = np.exp(-((epsilon - 0.02) ** 2) / (4 * (0.01 + 0.05 + 0.01) ** 2))
    t = (epsilon - 0.02) / 3
    pointwise = (n + 1) * np.exp(-(t**2) / (4 * 0.01**2)) + np.exp(-n * t**2 / (4 * 0.5**2))
    for form, expected in [(None, uniform), ("pointwise", pointwise)]:
        got = bounds.theorem1(PLAIN, n, form).probability(epsilon, sides=sides)
        assert got == pytest.approx(sides * expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(("form", "copies"), [("uniform", 1), ("pointwise", 100)])
def test_theorem_2_as_published(form, copies):
    stability = replace(PLAIN, delta1_slope=0.004, delta2=lambda r: 0.1 / r, d=0.1, z_maximum=1.5)
    t = np.array([1.0, 3.0, 8.0])
    first = theta(t, 0.016, 0.1 / 99, 99)
    expected = copies * first + theta(t, 0.05, 0.001, 100) + theta(t - 0.02, 0.016, 0.001, 100)
    got = bounds.theorem2(stability, 100, form).probability(3 * t, sides=1)
    assert got == pytest.approx(expected, rel=2e-3 if copies > 1 else 1e-9, abs=0)


@pytest.mark.parametrize(("n", "epsilon"), [(490, 8), (10**6, 1), (10**6, 50), (10**12, 0.1)])
def test_the_average_over_z_is_right_far_into_the_tail(n, epsilon):
    # With a Gaussian |z| and delta1 = k |z|, E exp(-t^2 / (2 k^2 z^2)) = exp(-t / k).
    stability = replace(SQUARED_MEAN, delta2=0, d=0, delta3=0)
    t, slope = mpmath.mpf(epsilon) / 3, 2 / mpmath.sqrt(n - 1)
    exact = n * mpmath.exp(-t / slope) + mpmath.exp(-(t**2) / (2 * 4 / n * 2 / mpmath.pi))
    got = bounds.theorem1(stability, n).log_probability(epsilon, sides=1)
    assert got == pytest.approx(float(mpmath.log(exact)), rel=1e-7)


def test_corollary_1_as_published():
    n, p = 50, np.array([2, 4])
    z_norms, q = np.array([1, 3**0.25]), lambda r: np.sqrt(r + p - 2)
    inner = 2 * z_norms / 7 + 2 / 49 * q(49) + 2 / n * q(n) + 2 * np.sqrt(2 / np.pi / n) + 2 / n * q(n)
    assert bounds.moment_bound(SQUARED_MEAN, n, p) == pytest.approx(np.sqrt(p - 1) * inner)
    assert bounds.moment_bound(SQUARED_MEAN, n) > 0.2080848  # the exact sd of H


@pytest.mark.parametrize("theorem", [*THEOREMS, bounds.stability_bound])
@pytest.mark.parametrize("stability", [ABSOLUTE_MEAN, SQUARED_MEAN])
@pytest.mark.parametrize("sides", [1, 2])
def test_probability_inverts_radius(theorem, stability, sides):
    bound, levels = theorem(stability, 1000), np.array([0.5, 0.95, 1 - 1e-9])
    radii = bound.radius(levels, sides=sides)
    assert bound.probability(radii, sides=sides) == pytest.approx(1 - levels, rel=1e-6, abs=0)


@pytest.mark.parametrize("theorem", [bounds.theorem1, *THEOREMS])
def test_deviations_within_the_bias_get_the_trivial_bound(theorem):
    assert theorem(PLAIN, 100).probability([0, 0.01, 0.02], sides=1).tolist() == [1, 1, 1]


def test_the_union_forms_need_three_times_the_bias():
    constant = replace(PLAIN, delta1=0, c=0)
    for bound in bounds.theorem2(constant, 9), bounds.theorem1(constant, 9, "pointwise"):
        assert bound.probability([0.059, 0.061]).tolist() == [1, 0]
    assert bounds.stability_bound(constant, 9).radius() == pytest.approx(0.02)


def test_theorem_2_is_four_times_slower_than_theorem_1_in_the_exponent():
    only_c = replace(PLAIN, delta1=0, delta3=0)
    one, two = (theorem(only_c, 100, "pointwise") for theorem in (bounds.theorem1, bounds.theorem2))
    assert one.log_probability(3, sides=1) == pytest.approx(4 * two.log_probability(3, sides=1))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("theorem", THEOREMS)
def test_radii_scale_with_the_loss(theorem, unit):
    scaled = replace(PLAIN, delta1=0.01 * unit, c=0.5 * unit, delta3=0.02 * unit)
    assert theorem(scaled, 100).radius() / unit == pytest.approx(theorem(PLAIN, 100).radius())
    assert theorem(scaled, 100).probability(unit / 3) == pytest.approx(theorem(PLAIN, 100).probability(1 / 3))


def test_the_difference_of_two_models_adds_their_constants():
    squared = replace(SQUARED_MEAN, z_sd=None)
    separately = sum(bounds.sub_gamma(one, 200).radius() for one in (ABSOLUTE_MEAN, squared))
    assert bounds.sub_gamma(ABSOLUTE_MEAN - squared, 200).radius() == pytest.approx(separately)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: bounds.theorem1(SQUARED_MEAN, 9), NoBoundError, "use theorem2"),
        (lambda: bounds.theorem2(SQUARED_MEAN, 9, "uniform"), NoBoundError, "z_maximum"),
        (lambda: bounds.theorem2(PLAIN, 9, "other"), ValueError, "form must be"),
        (lambda: bounds.theorem2(PLAIN, 1), ValueError, "n must be"),
        (lambda: bounds.theorem2(PLAIN, 2.5), ValueError, "whole number"),
        (
            lambda: bounds.theorem2(replace(PLAIN, c=lambda r: np.nan), 9),
            ValueError,
            r"c\(8\) must be finite",
        ),
        (lambda: replace(PLAIN, log_sobolev=np.inf), ValueError, "log_sobolev must be finite"),
        (lambda: replace(PLAIN, delta2=-1), ValueError, "delta2"),
        (lambda: replace(PLAIN, delta2="1"), TypeError, "delta2"),
        (lambda: replace(SQUARED_MEAN, z_maximum=3), ValueError, "not both"),
        (lambda: PLAIN - ABSOLUTE_MEAN, ValueError, "share one law"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
