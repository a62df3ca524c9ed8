import math

import numpy as np
import pytest
from scipy import stats

from loocore.stability import FiniteClass, KernelBall, L1Ball, L2Ball, rademacher


@pytest.mark.parametrize(
    ("center", "folds", "expected"),
    [(0, 1, 13 / 8), (0, 2, 13 / 6), (0, 3, 3), (0, 6, 13 / 3), (2, 3, 7 / 3)],
)
def test_reference_finite_class(losses, center, folds, expected):
    result = rademacher(FiniteClass(losses, center), folds=folds, shuffle=False)
    assert result.upper == result.value == pytest.approx(expected, abs=1e-8)
    assert result.guaranteed and "Monte Carlo" not in repr(result)


def test_reference_monte_carlo_margin(losses):
    # Six rows are enumerated; four copies of them are not, and halve the margin.
    result = rademacher(FiniteClass(np.tile(losses, (4, 1))), varpi=0.05, draws=1000, rng=0)
    assert 2 * result.monte_carlo == pytest.approx(0.152643833, abs=1e-8)
    assert result.upper == result.value + result.monte_carlo


@pytest.mark.parametrize(("n", "exact"), [(16, True), (17, False), (5000, False)])
def test_constant_loss_gives_the_mean_distance_of_a_random_walk(n, exact):
    result = rademacher(FiniteClass(np.ones((n, 40))), rng=1)
    heads = np.arange(n + 1)
    expected = 2 / n * np.abs(2 * heads - n) @ stats.binom.pmf(heads, n, 0.5)
    assert (result.monte_carlo == 0) == exact
    assert abs(result.value - expected) <= result.monte_carlo + 1e-14


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("absolute", [6.588926070, 8.760622637, 4.535533906]),
        ("squared", [29.257830062, 39.339509672, 14.688516351]),
    ],
)
def test_reference_balls(design, loss, expected):
    balls = [kind(*design, 1, loss=loss) for kind in (L2Ball, L1Ball, KernelBall)]
    assert [rademacher(ball, folds=2, shuffle=False).upper for ball in balls] == pytest.approx(
        expected, abs=1e-8
    )


@pytest.mark.parametrize(("kind", "order"), [(L2Ball, 2), (L1Ball, 1)])
def test_a_ball_dominates_its_finite_subsets(regression, rng, kind, order):
    X, y = regression
    members = rng.normal(size=(4, 50))
    members *= 3 / np.linalg.norm(members, order, axis=0)
    losses, ball = (y[:, None] - X @ members) ** 2, kind(X, y, 3)
    assert (losses.max(axis=1) <= ball.envelope).all()
    assert rademacher(FiniteClass(losses), folds=6, rng=0).upper < rademacher(ball, folds=6, rng=0).upper


@pytest.mark.parametrize("kind", [L2Ball, L1Ball, KernelBall])
@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_balls_follow_the_units_of_y(design, kind, unit):
    X, y = design
    plain, scaled = (rademacher(kind(X, y * u, u), rng=0).upper / u**2 for u in (1, unit))
    assert scaled == pytest.approx(plain)


def test_dropped_rows_are_reported(losses):
    result = rademacher(FiniteClass(losses, estimated=True), folds=4, rng=0)
    assert (result.n, result.dropped, result.guaranteed) == (4, 2, False)
    assert "2 more dropped" in repr(result) and "plug-in inputs: the class" in repr(result)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rademacher(np.ones((4, 2))), TypeError, "must be a FiniteClass"),
        (lambda: rademacher(FiniteClass([1, 2]), folds=3), ValueError, "from 1 to 2, got 3"),
        (lambda: rademacher(FiniteClass([1, 2]), folds=1.5), ValueError, "folds must be a whole number"),
        (lambda: rademacher(FiniteClass([1, 2]), draws=0), ValueError, "draws must be a whole number from 1"),
        (lambda: FiniteClass([[1, math.inf]]), ValueError, "infinite value in row 0, column 1"),
        (lambda: FiniteClass([1], math.nan), ValueError, "center must be"),
        (lambda: FiniteClass([1e308, 1e308]), ValueError, "rescale"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
