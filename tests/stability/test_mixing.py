import math

import numpy as np
import pytest

from loocore.stability import (
    Bounded,
    FiniteClass,
    L1Ball,
    L2Ball,
    Mixing,
    Population,
    mixing_bound,
    rademacher,
    rounds,
)

AR1 = Mixing.gaussian_ar1(0.5)
INDEPENDENT = Mixing(lambda lag: 0.0)


def test_reference_values():
    bound = mixing_bound(Population(4000, lambda size: 1 / size), Bounded(1), AR1, folds=5, block=20)
    assert AR1.coefficient(20) == pytest.approx(4.768371582e-7, rel=1e-9)
    assert [bound.block_varpi, bound.deviation] == pytest.approx([0.049952793, 0.244813270], abs=1e-8)
    assert bound.complexity == 1 / 20 and bound.guaranteed and "block length" in repr(bound)


@pytest.mark.parametrize("one_round", [False, True])
def test_a_scalar_complexity_needs_a_block(one_round):
    arguments = Population(40_000, 0.2236), Bounded(1), Mixing(lambda lag: 0.95**lag)
    with pytest.raises(ValueError, match="scalar complexity holds at one sample size"):
        mixing_bound(*arguments, folds=2, one_round=one_round)
    bound = mixing_bound(*arguments, folds=2, block=200, one_round=one_round)
    assert (bound.complexity, bound.complexity_size) == (0.2236, 50)
    assert "complexity at k = 50 " in repr(bound)


def test_a_complexity_is_taken_at_the_size_of_the_chosen_block():
    population = Population(40_000, lambda size: size**-0.5)
    bound = mixing_bound(population, Bounded(1), Mixing(lambda lag: 0.95**lag), folds=2)
    assert bound.complexity_size == 40_000 // (4 * bound.block) < 100
    assert bound.complexity == bound.complexity_size**-0.5


def test_one_round():
    bound = mixing_bound(Population(4000, 0), Bounded(1), AR1, folds=5, block=20, one_round=True)
    assert bound.beta == pytest.approx(math.sqrt((1 / 20 + 1 / 80) * -math.log(0.049952793) / 2))


def test_several_states_and_lags():
    mixing = Mixing.gaussian_ar1([0.5, -0.9], lags=2, estimated=True)
    assert mixing.coefficient(2) == 1
    assert mixing.coefficient(5) == pytest.approx(math.sqrt(-math.log((1 - 0.5**6) * (1 - 0.9**6))) / 2)
    assert mixing_bound(Population(4000, 0), Bounded(1), mixing).plug_ins == ("the mixing coefficients",)


def test_finite_class_uses_odd_and_even_block_means(rng):
    losses = rng.random((125, 3))
    bound = mixing_bound(FiniteClass(losses, 0.5), Bounded(1), INDEPENDENT, folds=3, block=4)
    means = losses[:120].reshape(30, 4, 3).mean(axis=1)
    parities = [
        rademacher(FiniteClass(means[start::2], 0.5), folds=3, shuffle=False).upper for start in (0, 1)
    ]
    assert bound.beta == pytest.approx(np.mean(parities) + 4 * math.sqrt(math.log(20) / 30))
    assert bound.base == pytest.approx(
        rounds(FiniteClass(losses[:120]), folds=3, shuffle=False).training.mean()
    )
    assert bound.dropped == 5


def test_random_signs_take_half_of_a_paritys_varpi():
    bound = mixing_bound(FiniteClass(np.ones(400)), Bounded(1), INDEPENDENT, folds=2, block=2, rng=0)
    assert bound.monte_carlo == pytest.approx(math.sqrt(8 * math.log(40) * 100 / 1000) / 100)
    assert bound.deviation == pytest.approx(4 * math.sqrt(math.log(40) / 200))


@pytest.mark.parametrize("kind", [L2Ball, L1Ball])
def test_a_ball_averages_over_subsequences(regression, kind):
    X, y = regression
    bound = mixing_bound(kind(X, y, 2), Bounded(1e3), INDEPENDENT, folds=2, block=3)
    parts = [rademacher(kind(X[j::6], y[j::6], 2), folds=2, shuffle=False).upper for j in range(6)]
    assert bound.complexity == pytest.approx(np.mean(parts))


@pytest.mark.parametrize("phi", [0, 0.5, 0.9, 0.98])
def test_default_block_has_the_least_tail_term(phi):
    arguments = Population(3001, 0), Bounded(1), Mixing.gaussian_ar1(phi)
    least = min(mixing_bound(*arguments, folds=3, block=block).deviation for block in range(1, 501))
    assert mixing_bound(*arguments, folds=3).deviation == least < math.inf


def test_slow_mixing_leaves_no_bound():
    assert mixing_bound(Population(100, 0), Bounded(1), Mixing.gaussian_ar1(0.999)).beta == math.inf


def test_bad_input():
    with pytest.raises(ValueError, match="stationary"):
        Mixing.gaussian_ar1(1.0)
    with pytest.raises(ValueError, match="need 20 rows, not 10"):
        mixing_bound(Population(10, 0), Bounded(1), AR1)
    with pytest.raises(ValueError, match="needs a Population"):
        mixing_bound(FiniteClass(np.ones(40)), Bounded(1), AR1, one_round=True)
    with pytest.raises(ValueError, match="the coefficient must be"):
        mixing_bound(Population(100, 0), Bounded(1), Mixing(lambda lag: math.nan))
    with pytest.raises(TypeError, match="Mixing"):
        mixing_bound(Population(100, 0), Bounded(1), 0.5)
