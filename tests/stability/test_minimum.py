import numpy as np
import pytest

from loocore.stability import Bounded, FiniteClass, L2Ball, Orlicz, convoluted_bound, minimize_bound


def test_each_pair_gets_its_share_of_varpi(regression):
    balls = [L2Ball(*regression, radius, loss="absolute") for radius in (0.125, 1, 3)]
    tails = [Orlicz(2, 8 + 4 * ball.radius) for ball in balls]
    result = minimize_bound(balls, tails, grid=[5, 2], rng=0)
    expected = [
        [convoluted_bound(ball, tail, folds=folds, varpi=0.1 / 6, rng=0).upper for folds in (2, 5)]
        for ball, tail in zip(balls, tails, strict=True)
    ]
    assert result.bounds == pytest.approx(np.array(expected))
    assert (result.folds, result.index, result.cv_index) == (2, 0, 2)  # the rule underfits
    assert result.guaranteed and "least bound: K = 2, candidate 0" in repr(result)


def test_ties_go_to_the_smaller_k_and_class():
    flat = FiniteClass(np.zeros(12))
    result = minimize_bound([flat, flat], Bounded(1, estimated=True))
    assert (result.folds, result.index, result.plug_ins) == (2, 0, ("the tail constant",))


@pytest.mark.parametrize(
    ("n", "grid", "used"),
    [(2, (2,), 2), (7, (2, 3, 6), 6), (101, (2, 4, 5, 10, 20), 100), (1259, (2, 3, 4, 5, 6, 10, 20), 1200)],
)
def test_every_k_uses_the_same_rows(n, grid, used):
    result = minimize_bound(FiniteClass(np.arange(n) / n), Bounded(1), draws=10, rng=0)
    assert (result.grid, result.n, result.dropped) == (grid, used, n - used)
    assert np.ptp(result.test) < 1e-14


def test_bad_input(losses):
    hypotheses = FiniteClass(losses)
    with pytest.raises(ValueError, match="takes 20 rows, not 6"):
        minimize_bound(hypotheses, Bounded(4), grid=[4, 5])
    with pytest.raises(ValueError, match="same rows"):
        minimize_bound([hypotheses, FiniteClass(losses[:4])], Bounded(4))
    with pytest.raises(ValueError, match="must not be empty"):
        minimize_bound([], Bounded(4))
