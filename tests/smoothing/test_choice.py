"""Default bandwidths on data with ties, copies and far rows."""

import numpy as np
import pytest
from scipy.special import ndtri
from sklearn.model_selection import ShuffleSplit

from loocore import KernelDensity, KernelRegression, loo, select


def U(n, k=2):
    return np.arange(1, n + 1) ** 2 * np.sqrt(k) % 1


def Z(n, k=2):
    return ndtri(U(n, k))


def bandwidth(X, **options):
    return np.array(select(KernelDensity(), X, **options).model.bandwidth)


def rounded(x, step):
    return np.round(x / step) * step


SPOILS = {
    "heaped": lambda x, rng: rounded(x, rng.choice([0.25, 0.05, 0.001], x.shape)),
    "capped": lambda x, rng: np.minimum(x, 1),
    "zeros": lambda x, rng: x * (rng.random(x.shape) < 0.6),
    "imputed": lambda x, rng: np.where(rng.random(x.shape) < 0.05, x.mean(), rounded(x, 0.1)),
    "resampled": lambda x, rng: x[rng.integers(len(x), size=len(x))],
    "repeated": lambda x, rng: np.repeat(x, rng.geometric(0.4, len(x)), axis=0),
}


@pytest.mark.parametrize("loss", ["ise", "log"])
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("kind", SPOILS)
def test_ties_draw_no_spikes(kind, columns, loss, rng):
    """The best bandwidth for these normal rows is about 0.3, or half that beside the jump at a cap."""
    chosen = [bandwidth(SPOILS[kind](rng.normal(size=(600, columns)), rng), loss=loss) for _ in range(3)]
    assert np.all((np.median(chosen, axis=0) > 0.1) & (np.median(chosen, axis=0) < 0.6))


def test_it_says_what_it_did_and_its_result_is_exact():
    x = np.r_[np.zeros(20), np.exp(Z(180))]
    best = select(KernelDensity(), x)
    assert 0.1 < best.model.bandwidth < 0.3
    assert "20 rows at 0" in repr(best)
    assert best.risk == best.result.risk == loo(best.model, x).risk


@pytest.mark.parametrize(
    "options", [{"folds": 5, "rng": 0}, {"gap": 2}, {"folds": ShuffleSplit(5, random_state=0)}]
)
def test_ties_under_other_schemes(options, rng):
    assert bandwidth(SPOILS["zeros"](rng.normal(size=600), rng), **options) > 0.13


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_it_follows_units_and_ignores_weightless_rows(unit, rng):
    x = SPOILS["heaped"](rng.normal(size=500), rng)
    padded = bandwidth(unit * np.r_[x, np.full(300, 0.123)], weights=np.r_[np.ones(500), np.zeros(300)])
    assert padded == pytest.approx(unit * bandwidth(x), rel=1e-4)


def test_ties_after_arithmetic_are_ties():
    k, shift = np.repeat([0.1, 0.2, 0.3, 0.4, 0.5], [20, 55, 15, 7, 3]), np.round(100 * U(100, 3), 1)
    assert bandwidth((shift + k) - shift) == pytest.approx(bandwidth(k), rel=1e-6)


def test_plain_rounding_keeps_the_exact_minimum():
    best = select(
        KernelDensity(), np.repeat(np.arange(-3, 3.1, 0.5), [1, 4, 11, 26, 48, 70, 80, 70, 48, 26, 11, 4, 1])
    )
    assert best.model.bandwidth == pytest.approx(0.415245, rel=1e-5)
    assert "ties" not in repr(best)


def test_one_far_row_does_not_decide():
    x = np.r_[U(80), 50]
    y, model = np.sin(6 * x) + 0.2 * Z(81, 3), KernelRegression(degree=1)
    best = select(model, x, y)
    assert best.model.bandwidth == pytest.approx(select(model, x[:80], y[:80]).model.bandwidth, rel=1e-4)
    assert "1 far from the rest" in repr(best)


def test_duplicated_rows_do_not_decide():
    x = U(60)
    y, model = np.sin(6 * x) + 0.3 * Z(60, 3), KernelRegression()
    best = select(model, np.tile(x, 2), np.tile(y, 2))
    assert best.model.bandwidth == pytest.approx(select(model, x, y).model.bandwidth, rel=1e-4)
    assert "60 that repeat another" in repr(best)


def test_a_discrete_response_is_not_taken_for_copies(rng):
    x = rng.integers(40, size=2000) / 40
    assert "left out" not in repr(select(KernelRegression(), x, rng.random(2000) < x))


def test_zeros_in_one_column_draw_no_stripes_in_a_rounded_one(rng):
    X = np.c_[rng.exponential(size=800) * (rng.random(800) < 0.2), rng.normal(0, 20, 800).round()]
    assert bandwidth(X)[1] > 3


@pytest.mark.parametrize("copies", [2, 10, 30])
def test_copies_of_few_values_change_little(copies, rng):
    ratios = [bandwidth(np.repeat(x, copies)) / bandwidth(x) for x in rng.normal(size=(9, 100))]
    assert np.quantile(ratios, 0.25) > 2 / 3  # a plain minimum so near the other one stands


def test_few_uneven_values_are_not_flattened():
    years = np.repeat([0.125, 0.417, 0.75, 1.5, 4, 7, 10, 15], [11, 10, 31, 88, 105, 82, 70, 204])
    assert 1 < bandwidth(years) < 3


def test_the_log_of_a_rounded_column_is_still_only_rounded(rng):
    exact = rng.normal(120, 20, 1400)
    assert "ties" not in repr(select(KernelDensity(), np.log(exact.round())))
    assert bandwidth(np.log(exact.round())) == pytest.approx(bandwidth(np.log(exact)), rel=0.3)
