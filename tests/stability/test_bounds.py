import math
from types import SimpleNamespace

import numpy as np
import pytest

from loocore import Model, Ridge, kfold, loo
from loocore.error_bars import Tuning
from loocore.stability import (
    Bounded,
    Dependence,
    FiniteClass,
    Orlicz,
    Population,
    Variance,
    autocovariance_time,
    chebyshev_bound,
    convoluted_bound,
    final_fit_bound,
    one_round_bound,
    rademacher,
    risk_bound,
)


def test_reference_bounds_from_data(losses):
    options = {"hypotheses": FiniteClass(losses, 2), "tail": Bounded(4), "folds": 3, "shuffle": False}
    assert one_round_bound(**options).upper == pytest.approx(10.950697455, abs=1e-8)
    bound = convoluted_bound(**options)
    assert bound.upper == pytest.approx(10.342029026, abs=1e-8)
    assert bound.guaranteed and "cross-validated error at most  10.342" in repr(bound)


@pytest.mark.parametrize(
    ("tail", "one_round", "convoluted"),
    [
        (Bounded(1), 0.268245753, 0.214596603),
        (Orlicz(1, 1), 0.536491507, 0.429193205),
        (Variance(1), 0.75, 0.6),
    ],
)
def test_reference_bounds_from_a_population(tail, one_round, convoluted):
    population = Population(103, lambda size: 10 / size)
    first, mean = (bound(population, tail, folds=5) for bound in (one_round_bound, convoluted_bound))
    assert [first.beta, mean.beta] == pytest.approx([0.5 + one_round, 0.5 + convoluted], abs=1e-8)
    assert (mean.n, mean.dropped, mean.upper) == (100, 3, None)


def test_a_bound_says_where_it_took_a_declared_complexity():
    population, tail = Population(103, 0.5), Bounded(1)
    for bound in (
        one_round_bound(population, tail, folds=5),
        convoluted_bound(population, tail, folds=5),
        chebyshev_bound(population, Dependence(0.04, 2, 5)),
    ):
        assert bound.complexity_size == 20 and "complexity at k = 20 " in repr(bound)


def test_the_heavy_branch_of_the_orlicz_tail_sees_the_largest_influence(losses):
    hypotheses, exponent = FiniteClass(losses), math.log(1000)
    squares, largest = 1 / 2 + 1 / 4 + 12 / 6, 1 / 2 + 2 / 6
    first, mean = (
        b(hypotheses, Orlicz(1, 1), folds=3, varpi=1e-3) for b in (one_round_bound, convoluted_bound)
    )
    assert first.deviation == pytest.approx(largest * exponent + squares / (2 * largest))
    assert mean.deviation == pytest.approx(4 * (exponent / 6 + 1 / 2))


def test_final_fit(losses):
    bound = final_fit_bound(FiniteClass(losses), Bounded(4))
    assert bound.upper == pytest.approx(7 / 6 + 13 / 8 + 3 * 4 * math.sqrt(math.log(10) / 12))


def test_random_signs_take_half_of_varpi(rng):
    hypotheses = FiniteClass(rng.random((100, 3)), 0.5)
    bound = convoluted_bound(hypotheses, Bounded(1), folds=2, rng=1)
    complexity = rademacher(hypotheses, folds=2, varpi=0.05, rng=1)
    assert bound.beta == pytest.approx(complexity.upper + 4 * math.sqrt(math.log(20) / 200))


def test_every_plug_in_is_listed(losses):
    hypotheses = FiniteClass(losses, estimated=True)
    bound = convoluted_bound(hypotheses, Variance.estimate(hypotheses.envelope), folds=2)
    assert bound.plug_ins == ("the class", "the tail constant") and "not guaranteed" in repr(bound)
    assert not one_round_bound(Population(10, 1, estimated=True), Bounded(1)).guaranteed
    assert not chebyshev_bound(Population(10, 1), Dependence(1, 1, 2, estimated=True)).guaranteed


def test_data_that_refute_the_declared_tail_are_refused(losses):
    with pytest.raises(ValueError, match=r"Bounded\(1\), but two losses differ by 4"):
        convoluted_bound(FiniteClass(losses), Bounded(1), folds=2)


def test_reference_autocovariance_times():
    assert autocovariance_time(0.5 ** np.arange(1, 5), 5) == pytest.approx(2.225, abs=1e-8)
    assert autocovariance_time(0.25, 5) == pytest.approx(2, abs=1e-8)
    assert [autocovariance_time(rho, 7) for rho in (-1 / 6, 1)] == pytest.approx([0, 7])


def test_reference_chebyshev_bound():
    dependence = Dependence(0.04, 2, 5)
    bound = chebyshev_bound(Population(100, 0.5), dependence)
    assert bound.beta == pytest.approx(0.5 + 0.379473319, abs=1e-8) and bound.guaranteed
    assert dependence.probability(bound.deviation, two_sided=False) == pytest.approx(0.1)
    assert [dependence.probability(epsilon) for epsilon in (0.4, 1e-200)] == pytest.approx([0.1, 1])


def test_chebyshev_with_the_variance_bound_is_the_convoluted_bound():
    population, tail = Population(100, 0.5), Variance(3)
    worst = Dependence(tail.variance(4 / 100), time=5, folds=5)
    expected = convoluted_bound(population, tail, folds=5).beta
    assert chebyshev_bound(population, worst).beta == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: convoluted_bound(Population(10, 1), 1.0), TypeError, "tail must be Bounded"),
        (lambda: convoluted_bound(Population(10, 1), Bounded(1), folds=1), ValueError, "from 2"),
        (lambda: one_round_bound(Population(10, 1), Bounded(1), varpi=0), ValueError, "varpi must lie"),
        (lambda: final_fit_bound(Population(10, 1), Bounded(1)), TypeError, "must be a FiniteClass"),
        (lambda: chebyshev_bound(Population(10, 1), 0.5), TypeError, "Dependence"),
        (lambda: Population(10, -1), ValueError, "complexity must be"),
        (lambda: Dependence(1, 6, 5), ValueError, "cannot exceed folds"),
        (lambda: autocovariance_time([0.1, 0.2], 5), ValueError, "4 lags"),
        (lambda: autocovariance_time(-0.5, 5), ValueError, "no 5 variables"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_tuned_result_has_no_guarantee(regression):
    result = kfold(Ridge(1.0), *regression, folds=5, rng=0)
    fixed = risk_bound(result, Variance(3.0))
    result.tuning = Tuning(1, None)
    tuned = risk_bound(result, Variance(3.0))
    assert fixed.guaranteed and not tuned.guaranteed and tuned.upper == fixed.upper
    assert "not guaranteed" in repr(tuned) and "tuned on these same rows" in repr(tuned)


class Zero(Model):
    def fit(self, X, y):
        return SimpleNamespace(predict=lambda new: np.zeros(len(new)))


def test_risk_bound_refuses_dependent_rows(regression):
    groups = np.arange(60) // 3
    for result, cause in (
        (loo(Zero(), *regression, gap=2), "a gap"),
        (loo(Ridge(1.0), *regression, groups=groups), "groups"),
        (kfold(Ridge(1.0), *regression, folds=4, groups=groups, rng=0), "groups"),
    ):
        with pytest.raises(ValueError, match=f"assumes independent rows, but the result has {cause}"):
            risk_bound(result, Variance(3.0))
