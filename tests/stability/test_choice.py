import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from loocore import OLS, KernelDensity, KernelRegression, Mean, Model, Ridge, choose_folds, kfold, laws, loo
from loocore.stability import Bounded, L2Ball, Variance, convoluted_bound, criteria
from loocore.stability.choice import allowed_misses


def sample(n, p):
    return laws.GaussianLinear(np.full(p, p**-0.5)).sample(n, rng=0)


def test_reference_number_of_misses(regression):
    assert choose_folds(OLS(), *regression, beta=0, rng=0).allowed == 9


@pytest.mark.parametrize(("replications", "varpi", "level"), [(47, 0.1, 0.05 / 7), (1000, 0.3, 0.01)])
def test_allowed_misses_is_the_exact_binomial_test(replications, varpi, level):
    allowed = allowed_misses(replications, varpi, level)
    law = stats.binom(replications, varpi)
    assert law.cdf(allowed) <= level < law.cdf(allowed + 1)


def test_new_splits_at_the_chosen_k_stay_close():
    X, y = sample(150, 5)
    choice = choose_folds(Ridge(1.0), X, y, rng=0)
    exact = loo(Ridge(1.0), X, y)
    assert choice.beta == pytest.approx(exact.losses.std(ddof=1) / (2 * math.sqrt(150)))
    risks = np.array([kfold(Ridge(1.0), X, y, folds=choice.folds, rng=seed).risk for seed in range(500)])
    assert np.mean(np.abs(risks - exact.risk) > choice.beta) <= 0.1
    *failed, passed = choice.trials.values()
    assert failed and all(trial.misses == 10 and trial.splits < 200 for trial in failed)
    assert passed.splits == 200 and list(choice.trials)[-1] == choice.folds and choice.guaranteed


def test_ample_data_need_two_folds_and_scarce_data_need_all():
    assert choose_folds(Ridge(1.0), *sample(6000, 5), rng=0).folds == 2
    scarce = choose_folds(Ridge(1.0), *sample(60, 30), grid=[2, 5, 10], rng=0)
    assert scarce.folds == 60 and "(leave-one-out)" in repr(scarce)


def test_depends_on_the_seed_alone_and_not_on_units(regression):
    X, y = regression
    first, threaded = (choose_folds(OLS(), X, y, rng=3, n_threads=threads) for threads in (1, 2))
    assert repr(first) == repr(threaded)
    assert choose_folds(OLS(), X, 1e90 * y, rng=3).trials == first.trials


def test_other_criteria_are_plug_ins_by_default():
    choice = choose_folds(Ridge(1.0), *sample(600, 5), rng=0)
    assert choice.certified.plug_ins == ("the tail constant",)
    assert choice.paper.plug_ins == ("the radius", "the tail constant")
    assert choice.paper.folds == choice.certified.folds == 2
    assert "K_cert" not in repr(choice) and "K_paper" not in repr(choice)


def test_other_criteria_wait_until_they_are_read(regression, monkeypatch):
    X, y = regression
    with monkeypatch.context() as patch:
        patch.delattr(criteria, "risk_criterion")
        patch.delattr(criteria, "paper_criterion")
        choice, stale = (choose_folds(OLS(), X, y, rng=0) for _ in range(2))
        repr(choice)
    assert choice.paper.folds == 2
    y[0] += 1
    with pytest.raises(ValueError, match="have changed"):
        _ = stale.certified


def test_declared_criteria_equal_the_public_bounds(regression):
    X, y = regression
    tail, options = Variance(50), {"grid": [2, 5], "loss": "absolute"}
    choice = choose_folds(OLS(), X, y, tail=tail, radius=5, rng=0, **options)
    generator = np.random.default_rng(0)
    for folds in (2, 5):
        risk = kfold(OLS(), X, y, folds=folds, loss="absolute", rng=generator).risk
        assert choice.certified.bounds[folds] == pytest.approx(risk + tail.mean_deviation(60 // folds, 0.05))
    order = generator.permutation(60)
    ball = L2Ball(np.column_stack([X, np.ones(60)])[order], y[order], 5, loss="absolute")
    for folds in (2, 5):
        expected = convoluted_bound(ball, tail, folds=folds, varpi=0.05, shuffle=False).upper
        assert choice.paper.bounds[folds] == pytest.approx(expected)
    assert choice.certified.guaranteed and choice.paper.guaranteed
    assert "K_cert bound  K_paper bound" in repr(choice) and "K_paper = 2: guaranteed" in repr(choice)
    assert choose_folds(OLS(), X, y, tail=tail, radius=1, rng=0, **options).paper.plug_ins == ("the radius",)


def test_criteria_are_left_out_where_they_do_not_apply(regression):
    X, y = regression
    for choice in (
        choose_folds(Mean(), y, rng=0),
        choose_folds(KernelDensity(1.0), y, loss="log", rng=0),
        choose_folds(KernelRegression(0.5), X[:, 0], y, rng=0),
        choose_folds(OLS(), X, np.column_stack([y, y]), rng=0),
        choose_folds(OLS(), X, y, loss=lambda y, prediction: -np.cos(y - prediction), rng=0),
    ):
        assert choice.certified and choice.paper is None and "K_paper" not in repr(choice)
    assert choose_folds(KernelDensity(1.0), y, loss="ise", rng=0).certified is None


def test_weights_enter_the_standard_error(regression):
    X, y = regression
    choice = choose_folds(OLS(), X, y, weights=3.0 * (np.arange(60) < 40), rng=0)
    assert choice.beta == pytest.approx(choose_folds(OLS(), X[:40], y[:40], rng=0).beta)
    assert choice.certified is None and choice.paper is None


def test_a_split_with_all_weight_in_one_fold_is_a_miss():
    choice = choose_folds(Mean(), np.arange(8), weights=[1, 1, 0, 0, 0, 0, 0, 0], grid=[2], beta=1e9, rng=0)
    assert choice.folds == 8


def test_tiny_and_constant_data():
    assert choose_folds(Mean(), [1, 2], rng=0).folds == 2
    assert choose_folds(OLS(), [1, 2, 4], [1, 0, 5], rng=0).folds == 3
    assert choose_folds(OLS(), np.arange(30), np.ones(30), rng=0).folds == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"replications": 46}, ValueError, "these settings need 47"),
        ({"grid": [1, 2]}, ValueError, "each K in grid must be a whole number from 2"),
        ({"grid": []}, ValueError, "grid is empty"),
        ({"grid": 5}, TypeError, "grid must be a sequence"),
        ({"alpha": 5}, ValueError, "alpha must lie"),
        ({"beta": -1}, ValueError, "beta must be"),
        ({"tail": Bounded(20), "radius": 5}, ValueError, "two losses differ"),
        ({"tail": 1}, TypeError, "tail must be"),
    ],
)
def test_bad_input(regression, options, error, message):
    with pytest.raises(error, match=message):
        choose_folds(OLS(), *regression, **options)


class Average(Model):
    def fit(self, X, y):
        return SimpleNamespace(predict=lambda new: np.full(len(new), y.mean()))


class QuickAverage(Average):
    def predict_held_out(self, X, y, folds, weights):
        return (y.sum() - y) / (len(y) - 1) if folds is None and len(y) % 2 == 0 else None


QUICK = {"grid": [2, 5], "replications": 40, "rng": 0}


@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0), QuickAverage(), [Ridge(1), QuickAverage()]])
def test_closed_forms_are_told_to_use_loo(regression, model):
    choice = choose_folds(model, *regression, beta=1e9, **QUICK)
    assert choice.use_loo and choice.folds == 2 and repr(choice).startswith("Use loo")


@pytest.mark.parametrize("model", [Average(), QuickAverage(), [OLS(), Average()]])
def test_refitted_models_are_told_a_k(model):
    X, y = sample(61, 2)  # the closed form declines an odd number of rows
    choice = choose_folds(model, X, y, beta=1e9, **QUICK)
    assert not choice.use_loo and repr(choice).startswith("Use 2 folds")
    strict = choose_folds(model, X, y, beta=0, **QUICK)
    assert strict.use_loo and repr(strict).startswith("Use loo") and "no smaller K" in repr(strict)


def test_several_models_need_stable_differences():
    X, y = sample(2000, 5)
    models = {"ols": OLS(), "light": Ridge(30.0), "heavy": Ridge(300.0)}
    choice = choose_folds(models, X, y, grid=[2, 5, 20, 200], replications=60, rng=0)
    assert choose_folds(OLS(), X, y, rng=0).folds < choice.folds < 2000
    assert list(choice.beta) == [("ols", "light"), ("ols", "heavy"), ("light", "heavy")]
    misses = 0
    for seed in range(50):
        moved = {
            name: kfold(model, X, y, folds=choice.folds, rng=seed).risk - choice.loo[name].risk
            for name, model in models.items()
        }
        misses += any(abs(moved[a] - moved[b]) > beta for (a, b), beta in choice.beta.items())
    assert misses <= 5
    paired = choice.loo["ols"].losses - choice.loo["light"].losses
    assert choice.beta["ols", "light"] == pytest.approx(paired.std(ddof=1) / (2 * math.sqrt(2000)))
    assert "ols - light" in repr(choice) and choice.certified is None


def test_equal_models_differ_stably(regression):
    assert choose_folds([Average(), QuickAverage(), Ridge(1e300)], *regression, **QUICK).folds == 2


@pytest.mark.parametrize("size", [10, 1e3, 1e6])
@pytest.mark.parametrize("spoilt", ["X", "y"])
@pytest.mark.parametrize("model", [OLS(), KernelRegression(0.3), [OLS(), Ridge(30.0)]])
def test_one_outlier_does_not_loosen_the_tolerance(model, spoilt, size):
    def tolerance(X, y):
        beta = choose_folds(model, X, y, **QUICK).beta
        return beta[0, 1] if isinstance(model, list) else beta

    X, y = sample(300, 2)
    clean = tolerance(X, y)
    {"X": X, "y": y}[spoilt][7] += size
    assert 0.7 * clean < tolerance(X, y) < 1.16 * clean


def test_bad_lists_of_models(regression):
    X, y = regression
    with pytest.raises(ValueError, match="at least one model"):
        choose_folds([], X, y)
    with pytest.raises(TypeError, match="must be a loocore model"):
        choose_folds({"a": OLS(), "b": "ridge"}, X, y)
    with pytest.raises(ValueError, match="take one model"):
        choose_folds([OLS(), Ridge(1)], X, y, radius=3)
    with pytest.raises(ValueError, match="different default losses"):
        choose_folds([Mean(), KernelDensity(1.0)], y)
