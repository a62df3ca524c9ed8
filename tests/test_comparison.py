from collections import Counter

import numpy as np
import pandas as pd
import pytest

from loocore import OLS, KernelDensity, KernelRegression, Mean, Result, Ridge, compare, kfold, loo, select
from loocore.intervals import LeverageWarning

pytestmark = pytest.mark.filterwarnings("ignore::loocore.intervals.SkewWarning")


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 2))
    return X, X[:, 0] / 2 + rng.normal(size=120)


def test_worked_value():
    x, y = [0, 1, 2, 3, 5, 8], [1, 3, 2, 5, 4, 9]
    comparison = compare(loo(OLS(), x, y), loo(Mean(), y))
    assert (comparison.difference, comparison.pvalue) == pytest.approx((-6.961253, 0.315374), rel=2e-6)
    assert "-6.96125, p = 0.315\n  95% interval  [-40.7698, 9.08096]" in repr(comparison)


@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0)], ids=repr)
@pytest.mark.parametrize("folds", [4, 120])
def test_the_pvalue_inverts_the_interval_and_order_only_flips_signs(data, model, folds):
    a, b = kfold(model, *data, folds=folds, rng=1), kfold(Mean(), data[1], folds=folds, rng=1)
    forward, backward = compare(a, b), compare(b, a)
    assert forward.interval(1 - forward.pvalue)[1] == pytest.approx(0, abs=1e-9)
    assert np.negative(backward.interval()[::-1]) == pytest.approx(forward.interval())
    assert backward.pvalue == pytest.approx(forward.pvalue)


@pytest.mark.parametrize("model", [OLS(), KernelRegression(0.1), KernelRegression(1, degree=1)], ids=repr)
def test_a_model_does_not_differ_from_itself(data, model):
    comparison = compare(loo(model, *data), loo(model, *data))
    assert (comparison.difference, comparison.pvalue) == (0, 1)
    assert comparison.interval() == pytest.approx((0, 0), abs=1e-15)


def test_mismatched_results_are_refused(data):
    X, y = data
    result = loo(OLS(), X, y)
    for other, cause in [
        (loo(OLS(), X, y, loss="absolute"), "different losses"),
        (loo(OLS(), X[1:], y[1:]), "120 and 119 rows"),
        (loo(OLS(), X[::-1], y[::-1]), "their y differ"),
        (loo(OLS(), X, y, weights=np.arange(120)), "their weights differ"),
        (kfold(OLS(), X, y), "different folds"),
    ]:
        with pytest.raises(ValueError, match=cause):
            compare(result, other)
    with pytest.raises(ValueError, match="their X differ"):
        compare(loo(KernelDensity(1), X), loo(KernelDensity(1), 2 * X))
    with pytest.raises(ValueError, match="different losses"):
        compare(loo(OLS(), X, y, loss=lambda y, p: y - p), loo(OLS(), X, y, loss=lambda y, p: p - y))
    with pytest.raises(TypeError, match="results of loo"):
        compare(result, OLS())


def test_folds_must_match_but_for_their_names(data):
    labels = np.arange(120) % 6
    a, b, renamed = (
        kfold(m, *data, folds=f) for m, f in [(OLS(), labels), (Ridge(9), labels), (Ridge(9), -labels)]
    )
    assert compare(a, renamed).interval() == pytest.approx(compare(a, b).interval())
    for other in np.sort(labels), labels // 2:
        with pytest.raises(ValueError, match="different folds"):
            compare(a, kfold(OLS(), *data, folds=other))


def test_a_reused_buffer_is_noticed(data):
    X, y = data
    a = loo(OLS(), X, y)
    y[0] += 1
    with pytest.raises(ValueError, match="have changed"):
        compare(a, loo(OLS(), X, y))


def test_extreme_leverage_is_warned_of(data):
    X, y = data
    X[0] = 30
    with pytest.warns(LeverageWarning):
        compare(loo(OLS(), X, y), loo(Mean(), y)).interval()


def test_the_print_names_a_winner_only_if_the_interval_does(data):
    X, y = data
    frame = pd.DataFrame(X, columns=["signal", "noise"])
    y = y + 2 * X[:, 0]
    both, signal, noise = (loo(OLS(), frame[names], y) for names in (list(frame), ["signal"], ["noise"]))
    assert "the first did better than the second" in repr(compare(signal, noise))
    assert "the second did better than the first" in repr(compare(noise, signal))
    assert "only the first has noise\n  only the second has signal" in repr(compare(noise, signal))
    low, high = compare(both, signal).interval()
    assert low < 0 < high and signal.risk < both.risk
    assert "no clear winner: the second is ahead" in repr(compare(both, signal))
    assert "equal to within rounding" in repr(compare(both, loo(OLS(), X @ [[1, 3], [2, 1]], y)))
    assert "'b' did better than 'a'" in repr(compare({"a": noise, "b": signal}))
    text = repr(compare({"a": noise, "b": signal, "c": both}))
    assert "'b' ranks first, but is not clearly better than 'c'\n" in text and "the best of 3" in text
    assert "'b' did better than each" in repr(compare({"a": noise, "b": signal, "c": loo(Mean(), y)}))


@pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"folds": 120},
        {"folds": 4, "rng": 0, "weights": np.arange(120) % 5},
        {"folds": 4, "rng": 0, "groups": np.arange(120) // 6},
    ],
)
@pytest.mark.parametrize("curved", [0, 3])
def test_a_ranking_holds_each_pair_with_the_best(data, options, curved):
    X, y = data[0], data[1] + curved * np.abs(data[0][:, 0])
    models = {"ols": OLS(), "ridge": Ridge(20), "near": KernelRegression(0.3), "far": KernelRegression(1)}
    models["line"] = KernelRegression(1, degree=1)
    named = {name: kfold(model, X, y, **options) for name, model in models.items()}
    named["tuned"] = select(KernelRegression(), X, y, grid=[[0.4, 0.4], [0.4, 9], [9, 9]], **options)
    ranking = compare(named)
    assert list(ranking) == sorted(named, key=lambda name: named[name].risk)
    assert ranking.best == next(iter(ranking))
    frame = ranking.to_frame(0.9)
    assert list(frame.index) == list(ranking)
    assert frame.loc[ranking.best].tolist() == [named[ranking.best].risk, 0, 0, 0, 1]
    for name in list(ranking)[1:]:
        pair = compare(named[name], named[ranking.best])
        expected = [pair.difference, *pair.interval(0.9), pair.pvalue]
        assert frame.loc[name].tolist()[1:] == expected
        assert [ranking[name].difference, *ranking[name].interval(0.9), ranking[name].pvalue] == expected
    assert "optimistic for 'tuned'" in repr(ranking)


def test_a_higher_density_ranks_first(data):
    good, poor = (loo(KernelDensity(width), data[1], loss="density") for width in (0.4, 9))
    assert good.risk > poor.risk
    assert compare({"poor": poor, "good": good}).best == "good"
    assert "the second did better" in repr(compare(poor, good))


def test_a_ranking_does_each_results_own_work_once(data, monkeypatch):
    named = {alpha: kfold(Ridge(alpha), *data, folds=4, rng=0) for alpha in (1, 30, 300, 3000)}
    calls = Counter()

    def count(kind, method):
        original = getattr(kind, method)

        def counted(self, *arguments):
            if method != "hold_out" or arguments[1] is None:
                calls[method, getattr(self, "model", self).alpha] += 1
            return original(self, *arguments)

        monkeypatch.setattr(kind, method, counted)

    count(Result, "_require_unchanged"), count(Ridge, "hold_out"), count(Ridge, "effects")
    compare(named)
    assert len(calls) == 12 and set(calls.values()) == {1}


def test_names_stay_as_they_are(data):
    names = ["007", "1e3", "alpha=0.123456789", "{x} 100%", "two\nlines", "", ("a", 1), 7]
    ranking = compare({name: loo(Ridge(50 * place), *data) for place, name in enumerate(names, 1)})
    assert list(ranking) == list(ranking.to_frame().index) == names
    rows = repr(ranking).splitlines()[2:10]
    shown = [*names[:4], r"'two\nlines'", "''", "('a', 1)", "7"]
    assert all(row.startswith(f"  {name}  ") for row, name in zip(rows, shown, strict=True))
    with pytest.raises(KeyError):
        ranking["7"]


def test_penalties_as_names_are_rounded_while_they_stay_distinct(data):
    def text(alphas):
        return repr(compare({alpha: loo(Ridge(alpha), *data) for alpha in alphas}))

    assert "\n  3.333 " in text(np.array([10 / 3, 50]))
    assert "\n  3.3333334 " in text([10 / 3, 3.3333334])
    assert "and 10 more, which to_frame() has" in text(range(1, 41))


def test_errors_name_the_entry(data):
    X, y = data
    good, changing = loo(OLS(), X, y), X.copy()
    stale = loo(Ridge(99), changing, y)
    changing[0] = 0
    up, down = (loo(OLS(), X, pd.Series(y, index)) for index in (range(120), range(120, 0, -1)))
    for named, kind, message in [
        ({"a": good, "b": good, "c": loo(OLS(), X, -y)}, ValueError, "'a' and 'c': .* their y differ"),
        ({"a": good, "b": up, "c": down}, ValueError, "'b' and 'c': the indexes"),
        ({"a": good, "b": stale}, ValueError, "entry 'b': .* have changed"),
        ({"a": loo(Mean(), y), "b": stale}, ValueError, "entry 'b': .* have changed"),
        ({"a": good, "b": OLS()}, TypeError, "entry 'b' is of type OLS"),
        ({"a": good}, ValueError, "at least two"),
        ([good, good], TypeError, "one mapping"),
        (good, TypeError, "two results"),
    ]:
        with pytest.raises(kind, match=message):
            compare(named)
    with pytest.raises(TypeError, match="one mapping"):
        compare({"a": good, "b": good}, good)


def test_a_rankings_doubts_name_the_entry(data):
    X, y = data
    spike = np.c_[X, np.arange(120) == 3]
    ranking = compare(
        {"plain": loo(OLS(), X[:, 0], y), "spike": loo(OLS(), spike, y), "mean": loo(Mean(), y)}
    )
    with pytest.warns(LeverageWarning, match="for 'spike': some rows") as record:
        ranking.to_frame()
    assert record[0].filename == __file__
    assert "% for 'spike'" in repr(ranking)
