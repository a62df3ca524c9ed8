"""The small inequalities of the proofs, against exact values."""

import math

import numpy as np
import pytest
from scipy import stats

from loocore.bounds import quadrature
from loocore.bounds.examples import kernel_moments, likely_set, line_moments
from loocore.bounds.examples.regression import Signal
from loocore.bounds.moments import Centred, normal_norm


@pytest.mark.parametrize("shift", [0, 1, 10])
def test_squares_over_its_range(shift):
    t = np.linspace(1e-4, 0.4999, 100)  # G = shift + e, so that sigma = L = 1
    exact = shift**2 * t / (1 - 2 * t) - np.log1p(-2 * t) / 2
    ratio = exact / (t * (1 + shift**2) / (1 - 2 * t))
    assert 0.999 < ratio.max() < 1


@pytest.mark.parametrize("floor", [2, 2.5, 30])
@pytest.mark.parametrize("share", [0.001, 0.05, 0.9])
def test_the_poisson_step_for_weights_of_zero_or_one(floor, share):
    r, total = 2000, np.arange(2001)
    exact = stats.binom.pmf(total, r, share) @ (total + floor) ** -2.0
    assert 0.3 < exact * (floor + r * share - 2) ** 2 < 1


@pytest.mark.parametrize("k", [3, 4, 30, 5000])
def test_the_envelopes_hold_at_any_freedom(k, monkeypatch):
    monkeypatch.setattr(likely_set, "LARGEST_EXACT", 0)
    rare = np.geomspace(1e-40, 0.3, 30)
    low, high, b = stats.chi2.ppf(rare, k), stats.chi2.isf(rare, k), stats.t.isf(rare / 2, k) / k**0.5
    with np.errstate(divide="ignore"):  # in the branch that np.where discards
        chi2 = [likely_set._log_chi2_tail(k, x, None) for x in (low, high)]
    for envelope in (*chi2, likely_set._log_student_tail(k, b)):
        assert 0 < np.min(envelope - np.log(rare)) < 0.1


@pytest.mark.parametrize(("mean", "clip"), [(0, 0.5), (2, 2.5), (-1, 6)])
def test_clipped_noise_has_smaller_moments_than_the_noise(mean, clip):
    e, lengths = quadrature.panels([-12, 12], 0.5, [-clip - mean, clip - mean])
    weights, clipped = lengths * stats.norm.pdf(e), np.clip(mean + e, -clip, clip)
    centre = Signal(mean, 0, 0, 1).mean(np.zeros(1), clip)
    assert centre == pytest.approx(weights @ clipped, abs=1e-12)
    shifts = np.linspace(-5, 5, 21)[:, None]
    for p in (2, 4, 18):
        assert np.all((shifts + clipped - centre) ** p @ weights < (shifts + e) ** p @ weights)


@pytest.mark.parametrize("p", [2, 3, 6, 12])
@pytest.mark.parametrize("share", [0.5, 0.01])
def test_the_norm_of_a_mean_of_coins(p, share):
    r, total = 2000, np.arange(2001)
    exact = (stats.binom.pmf(total, r, share) @ np.abs(total / r - share) ** p) ** (1 / p)
    coin = Centred.normal_mixture(np.array([share, 1 - share]), np.array([1 - share, -share]), 0.0, 12)
    assert (0.9 if p % 2 else 0.99) < exact / coin.of_mean(r, p) < 1 + 1e-12


def test_a_normal_variable_and_its_mean():
    normal = Centred.normal_mixture(np.ones(1), np.zeros(1), 1e20, 72)
    for p in (2, 4, 72):
        assert normal_norm(p) == pytest.approx(math.prod(range(1, p, 2)) ** (1 / p))
        assert (normal.norm(p), normal.of_mean(10**14, p) * 1e7) == pytest.approx([1e20 * normal_norm(p)] * 2)


@pytest.mark.parametrize(("r", "p", "delta"), [(5, 6, 0.5), (20, 6, 1e-3), (300, 12, 1e-3), (300, 6, 1)])
def test_the_floor_under_the_sample_variance(r, p, delta):
    chi2, lengths = quadrature.panels([0, 3 * r + 100], 0.05)
    exact = (lengths * stats.chi2.pdf(chi2, r - 1) @ (chi2 / r + delta) ** -p) ** (1 / p)
    assert 0.5 < exact * line_moments.Line(Signal(0, 1, 0, 1), 1, delta)._floor(r, p) < 1


@pytest.mark.parametrize(("p", "q"), kernel_moments.POWERS)
def test_the_share_of_a_new_row(p, q):
    a, t = np.geomspace(1e-4, 1e4, 17), np.exp(np.arange(-16, 6, 0.01))  # N = 1
    integral = (
        kernel_moments._share(np.outer(a, t), p, q) @ (0.01 * t**p * np.exp(-t)) / math.factorial(p - 1)
    )
    ratio = (a / (1 + a)) ** q / integral
    assert np.all(ratio < 1) and ratio[[0, -1]] == pytest.approx(1, abs=1e-3)
