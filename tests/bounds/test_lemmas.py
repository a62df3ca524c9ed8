"""The small inequalities of the proofs, against exact values."""

import numpy as np
import pytest
from scipy import stats

from loocore.bounds.examples import likely_set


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
