import math

import numpy as np
import pytest

from loocore.stability import FiniteClass, Stability, resplit_stability, rounds, simulated_stability


def coins(rng):
    return FiniteClass(rng.random((40, 5)))


def test_reference_rounds(losses):
    result = rounds(FiniteClass(losses), folds=3, shuffle=False)
    assert result.gaps == pytest.approx([1, 2, 1.5], abs=1e-8)
    assert [result.training.mean(), result.test.mean()] == pytest.approx([1, 11 / 6], abs=1e-8)
    assert result.centered(1.5) == pytest.approx([-0.5, 0.5, 0])
    assert result.supremum and result.guaranteed and repr(result).splitlines()[-2].split()[0] == "mean"


def test_a_held_out_outlier_does_not_reach_the_training_error(losses):
    losses[0] = 1e30
    assert rounds(FiniteClass(losses), folds=3, shuffle=False).training[0] == 1.5


@pytest.mark.parametrize(
    ("count", "varpi", "rank"),
    [(9, 0.1, 9), (8, 0.1, math.inf), (200, 0.1, 181), (99, 0.29, 71), (3, 0.99, 1)],
)
def test_beta_is_an_order_statistic(rng, count, varpi, rank):
    ranks = rng.permutation(count) + 1.0
    result = Stability(gaps=np.column_stack([ranks, 3 * ranks]), fresh=True, n=2, dropped=0)
    assert (result.beta(varpi, one_round=True), result.beta(varpi)) == (rank, 2 * rank)
    assert (result.varpi(2, one_round=True), result.varpi(2)) == ((count - 2) / count, (count - 1) / count)


def test_simulated_beta_covers_new_data():
    first, second = (simulated_stability(coins, folds=4, replications=1000, rng=seed) for seed in (0, 1))
    assert second.varpi(first.beta(0.1)) == pytest.approx(0.1, abs=0.04)  # three standard errors
    assert first.guaranteed and first.centered.mean() == pytest.approx(0)
    dependence = first.dependence
    assert dependence.mean_variance == pytest.approx(first.gaps.mean(axis=1).var(ddof=1))
    assert 1 < dependence.time < 4 and dependence.estimated


def test_a_plug_in_of_any_replicate_voids_the_guarantee():
    estimated = iter([False, True, False])

    def draw(rng):
        return FiniteClass(rng.random((40, 5)), estimated=next(estimated))

    assert simulated_stability(draw, replications=3, rng=0).plug_ins == ("the class",)


def test_two_folds_have_one_gap_and_time_two():
    assert simulated_stability(coins, folds=2, replications=20, rng=0).dependence.time == pytest.approx(2)


def test_resplits_are_seeded_and_claim_nothing_about_new_data(rng):
    source = coins(rng)
    first, again = (resplit_stability(source, folds=4, replications=20, rng=0) for _ in range(2))
    assert np.array_equal(first.gaps, again.gaps) and len(np.unique(first.gaps[:, 0])) == 20
    assert not first.guaranteed and "20 re-splits" in repr(first)
    with pytest.raises(ValueError, match="fresh data"):
        _ = first.dependence


def test_bad_input(rng):
    with pytest.raises(TypeError, match="the result of draw"):
        simulated_stability(lambda rng: rng.random((10, 2)))
    with pytest.raises(TypeError, match="draw must be a function"):
        simulated_stability(coins(rng))
    with pytest.raises(ValueError, match="replications must be a whole number from 1"):
        resplit_stability(coins(rng), replications=0)
