import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from loocore import OLS, KernelDensity, Mean, Refit, Result, Ridge, Truncated, Tuned, kfold, loo, results


@pytest.fixture
def frames(rng):
    X = pd.DataFrame(rng.normal(size=(40, 2)), [f"row {i}" for i in range(40)], ["age", "size"])
    return X, pd.DataFrame({"price": X.age + rng.normal(size=40), "rent": 5 + 3 * rng.normal(size=40)})


@pytest.mark.parametrize("model", [OLS(), Refit(LinearRegression()), Truncated(OLS(), 9), Tuned(Ridge())])
def test_names_are_kept(frames, model):
    X, Y = frames
    for y, names in (Y, ["price", "rent"]), (Y.rent, ["rent"]), (Y.to_numpy(), None):
        for found in kfold(model, X, y, folds=2), model.fit(X, y):
            assert (found.columns, found.responses) == (["age", "size"], names)


def test_the_responses_of_a_mean_are_its_columns(frames):
    X = frames[0]
    for given, names in (X, ["age", "size"]), (X.age, ["age"]), (pl.Series("age", [1, 2, 4]), ["age"]):
        assert loo(Mean(), given).responses == Mean().fit(given).responses == names
    assert loo(Mean(), [1, 2, 4]).responses is None


def test_frames_name_their_columns_and_lose_none(frames):
    X, Y = frames
    result = loo(OLS(), X, Y)
    assert result.to_frame().loc["row 3", "residual_rent"] == result.residuals[3, 1]
    twins = loo(OLS(), X, Y.set_axis(["y", "y"], axis=1)).to_frame()
    np.testing.assert_array_equal(twins["residual_y"], result.residuals)


@pytest.mark.parametrize("weights", [None, np.arange(40) % 4])
@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1), (lambda y, p: (y - p) ** 4, 4)])
def test_accuracy_is_that_of_the_refits(frames, weights, loss, power):
    X, Y = (frame.to_numpy() for frame in frames)
    predictions = np.empty_like(Y)
    for row in range(40):
        rest = np.arange(40) != row
        fit = LinearRegression().fit(X[rest], Y[rest], None if weights is None else weights[rest])
        predictions[row] = fit.predict(X[[row]])
    risks = np.average(np.abs(Y - predictions) ** power, 0, weights)
    rmse = np.sqrt(np.average((Y - predictions) ** 2, 0, weights))
    r_squared = r2_score(Y, predictions, sample_weight=weights, multioutput="raw_values")
    both, one = (loo(OLS(), X, y, weights=weights, loss=loss) for y in (Y, Y[:, 0]))
    np.testing.assert_allclose([both.risks, both.rmse, both.r_squared], [risks, rmse, r_squared], 1e-10)
    assert [*one.risks, one.rmse, one.r_squared] == pytest.approx([risks[0], rmse[0], r_squared[0]], 1e-10)
    assert isinstance(one.rmse, float) and isinstance(one.r_squared, float)
    assert f"RMSE  {rmse[0]:.6g}, held-out R squared  {r_squared[0]:.4g}" in repr(one)
    assert f"1 {risks[1]:.6g} {rmse[1]:.6g} {r_squared[1]:.4g}" in " ".join(repr(both).split())


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_accuracy_survives_squares_that_leave_float64(frames, unit):
    X, y = frames[0], frames[1].price
    plain, scaled = (loo(OLS(), X, y * factor, loss="absolute") for factor in (1, unit))
    assert (scaled.rmse / unit, scaled.r_squared) == pytest.approx((plain.rmse, plain.r_squared))


def test_a_constant_response_has_no_r_squared_and_says_so(frames):
    X, Y = frames
    Y["flat"] = np.r_[1e200, np.full(39, 0.1)]  # the odd one has no weight
    weights = np.arange(40) / 7
    result = loo(OLS(), X, Y, weights=weights)
    with pytest.warns(UserWarning, match="constant response: flat$"):
        assert np.isnan(result.r_squared).tolist() == [False, False, True]
    assert np.isfinite(result.risks).all()
    wide = np.ones((40, 9))
    for text in map(repr, [result, loo(OLS(), X, Y.flat, weights=weights), loo(OLS(), X, wide)]):
        assert "undefined" in text and "nan" not in text


def test_what_does_not_apply_is_refused(frames):
    X, Y = frames
    together = loo(OLS(), X, Y, loss=lambda y, p: np.abs(y - p).max(axis=1))
    with pytest.raises(AttributeError, match="scores the responses together"):
        _ = together.risks
    assert f"{together.rmse[1]:.6g}" in repr(together)
    for name in "risks", "rmse", "r_squared", "leverage_one_rows":
        assert not hasattr(loo(KernelDensity(1), X), name)
    assert not hasattr(kfold(OLS(), X, Y), "leverage_one_share")


def test_a_changed_response_gives_no_r_squared(rng):
    x, y = rng.normal(size=(2, 30))
    result = loo(OLS(), x, y)
    y *= 2
    with pytest.raises(ValueError, match="have changed"):
        _ = result.r_squared
    assert "R squared" not in repr(result)


@pytest.mark.parametrize("weights", [None, np.arange(40) % 4])
def test_rows_of_leverage_one_are_named_with_their_share(frames, weights):
    X, y = frames[0], frames[1].price.copy()
    assert (loo(OLS(), X, y).leverage_one_rows, loo(OLS(), X, y).leverage_one_share) == ([], 0)
    assert "leverage 1" not in repr(loo(OLS(), X, y))
    y.iloc[[5, 9]] += [10, 30]
    X = X.assign(pool=np.arange(40) == 5, moat=np.arange(40) == 9)
    result = loo(OLS(), X, y, weights=weights)
    assert result.leverage_one_rows == ["row 9", "row 5"]
    assert loo(OLS(), X.to_numpy(float), y.to_numpy(), weights=weights).leverage_one_rows == [9, 5]
    w = np.ones(40) if weights is None else weights
    share = (w * result.losses)[[5, 9]].sum() / (w * result.losses).sum()
    assert result.leverage_one_share == pytest.approx(share)
    assert f"2 rows have leverage 1 and {share:.1%} of the risk: row 9, row 5\n" in repr(result)
    others = ~(X.pool | X.moat).to_numpy()
    without = loo(OLS(), frames[0][others], y[others], weights=w[others])
    assert f"have a risk of {without.risk:.6g}" in repr(result)


def test_many_rows_of_leverage_one_are_counted(rng):
    y = rng.normal(size=60)
    assert "and 46 more" in repr(loo(OLS(), np.eye(60)[:, :50], y))
    assert "all 60 fitted rows have leverage 1" in repr(loo(OLS(), rng.normal(size=(60, 90)), y))


def test_a_print_checks_the_data_and_finds_the_units_once(frames, monkeypatch):
    calls = []
    for owner, name in (Result, "_require_unchanged"), (results, "independent_units"):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, name=name, call=original: calls.append(name) or call(*a))
    result = loo(OLS(), *frames, groups=np.arange(40) // 2)
    assert not calls
    assert "95% interval" in repr(result) and "RMSE" in repr(result)
    assert sorted(calls) == ["_require_unchanged", "independent_units"]
