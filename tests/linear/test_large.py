"""The routes for many columns or responses, on samples that are small enough to refit."""

from unittest.mock import Mock

import numpy as np
import pytest
from linear_differential import fault
from linear_oracle import assert_matches, qr_fit, refits
from linear_samples import SAMPLES, blocks

from loocore import Ridge, kfold, loo, select
from loocore.linear import fast_paths, filters, large, penalty, routes


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(large, "MANY_COLUMNS", 2)
    monkeypatch.setattr(large, "_LEAST_FOLD_WORK", 0)
    monkeypatch.setattr(penalty, "_MANY_COEFFICIENTS", 2)
    monkeypatch.setattr(filters, "_WORTH_A_SEARCH", 0)


@pytest.fixture
def never_careful(monkeypatch):
    for module, name in (routes, "Validation"), (penalty, "RidgePath"):
        monkeypatch.setattr(module, name, Mock(side_effect=AssertionError("it took the careful route")))


def sample(n, p, m, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 50) * rng.uniform(0.5, 2, p)
    return X, X @ rng.normal(size=(p, m)) * rng.uniform(0.02, 0.5, m) + rng.normal(size=(n, m))


@pytest.mark.parametrize("seed", range(100))
def test_hard_problems_are_solved_or_handed_on(seed, all_are_large):
    assert fault(seed) is None


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("fold_size", [1, 7])
def test_paths_on_hard_samples_equal_the_careful_route(name, fold_size, request):
    X, y, weights = SAMPLES[name]()
    options = {"weights": weights, "folds": blocks(len(y), fold_size)}
    grid = np.r_[0, np.logspace(-7, 5, 13)]
    expected = [kfold(Ridge(alpha), X, y, **options).risk for alpha in grid]
    request.getfixturevalue("all_are_large")
    assert select(Ridge(), X, y, grid=grid, **options).risks == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("n", "p"), [(90, 12), (40, 70)])
@pytest.mark.parametrize("count", [None, 3, 15])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_penalty_equals_refits(n, p, count, weighted, rng, all_are_large, never_careful):
    X, y = sample(n, p, 2)
    weights = rng.uniform(0.2, 3, n) if weighted else None
    labels = np.arange(n) % (count or n)
    for alpha in 0, 3:
        result = kfold(Ridge(alpha), X, y, folds=labels, weights=weights)
        assert_matches(result, refits(X, y, weights, labels, fit=qr_fit, alpha=alpha))


@pytest.mark.parametrize(("n", "p"), [(170, 20), (330, 160), (161, 300)])
@pytest.mark.parametrize("way", ["loo", "own bases", "one basis"])
@pytest.mark.parametrize("loss", ["squared", "absolute", lambda y, prediction: np.abs(y - prediction) ** 1.5])
@pytest.mark.vectorised
def test_paths_equal_one_call_for_each_penalty(n, p, way, loss, rng, monkeypatch, request):
    X, y = sample(n, p, 5)
    options = {
        "weights": rng.uniform(0.2, 3, n),
        "loss": loss,
        "folds": np.arange(n) % (n if way == "loo" else 3),
    }
    grid = np.logspace(-2, 5, 13)
    expected = np.array([kfold(Ridge(alpha), X, y, **options).risks for alpha in grid])
    request.getfixturevalue("all_are_large"), request.getfixturevalue("never_careful")
    monkeypatch.setattr(fast_paths, "prefers_one_basis", lambda *_: way == "one basis")
    best = select(Ridge(), X, y, grid=grid, per_response=True, **options)
    assert np.transpose(best.risks) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("n", "p"), [(90, 12), (40, 70)])
@pytest.mark.parametrize("count", [None, 3])
def test_a_penalty_for_each_response_equals_refits(n, p, count, rng, never_careful):
    X, y = sample(n, p, 6)
    alphas, labels, weights = (
        rng.permutation(np.logspace(-1, 3, 6)),
        np.arange(n) % (count or n),
        rng.uniform(1, 2, n),
    )
    weights[4] = 0
    result, fitted = (
        kfold(Ridge(alphas), X, y, folds=labels, weights=weights),
        Ridge(alphas).fit(X, y, weights=weights),
    )
    for k, alpha in enumerate(alphas):
        expected = refits(X, y[:, k], weights, labels, fit=qr_fit, alpha=alpha)
        assert result.residuals[:, k] == pytest.approx(expected[1], abs=1e-9)
        assert fitted.predict(X)[:, k] == pytest.approx(
            qr_fit(X, y, weights, X, y, alpha)[0][:, k], rel=1e-10
        )
        if count is None:
            centred = np.sqrt(weights)[:, None] * (X - np.average(X, 0, weights))
            hat = centred @ np.linalg.solve(centred.T @ centred + alpha * np.eye(p), centred.T)
            assert result.leverage[:, k] == pytest.approx(hat.diagonal() + weights / weights.sum(), abs=1e-10)


@pytest.mark.parametrize(("n", "p"), [(120, 15), (50, 80)])
@pytest.mark.parametrize("folds", [None, 5])
def test_many_responses_get_the_penalties_of_their_own_searches(n, p, folds):
    X, y = sample(n, p, 20)
    together = select(Ridge(), X, y, per_response=True, folds=folds, rng=0)
    alone = [select(Ridge(), X, own, folds=folds, rng=0).risk for own in y.T]
    assert together.result.risks == pytest.approx(alone, rel=1e-6)
    assert [risks.min() for risks in together.risks] == pytest.approx(together.result.risks, rel=1e-6)


def test_the_interval_of_many_responses_from_a_sample_of_them_is_close(monkeypatch):
    X, y = sample(60, 20, 48)
    sampled = loo(Ridge(5), X, y).interval()
    monkeypatch.setattr("loocore.intervals.terms._MAX_RESPONSES", 48)
    low, high = loo(Ridge(5), X, y).interval()
    assert sampled != (low, high)
    assert sampled == pytest.approx((low, high), abs=0.05 * (high - low))


@pytest.mark.parametrize("large_columns", [1, 90])
def test_a_search_on_wide_data_is_not_led_astray_by_large_columns(large_columns, rng):
    factors = rng.normal(size=(100, 3))
    X, y = factors @ rng.normal(size=(3, 300)) + rng.normal(size=(100, 300)), factors.sum(axis=1)
    X[:, :large_columns] = rng.normal(5e4, 2e4, (100, large_columns))
    assert select(Ridge(), X, y).risk <= min(loo(Ridge(a), X, y).risk for a in (1, 100, 1e12)) * (1 + 1e-6)
