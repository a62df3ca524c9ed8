import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from loocore import OLS, KernelDensity, KernelRegression, Truncated, bounds, kfold, loo
from loocore.intervals import IntervalWarning, IsolatedRowWarning, SkewWarning

pytestmark = pytest.mark.filterwarnings("error::loocore.IntervalWarning")


@pytest.fixture
def arrays(rng):
    return {"X": rng.normal(size=(200, 2)), "y": rng.normal(size=200), "weights": rng.uniform(1, 2, 200)}


@pytest.mark.parametrize("verb", [loo, kfold])
@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0)], ids=repr)
@pytest.mark.parametrize("value", [0.5, np.nan])
@pytest.mark.parametrize("name", ["X", "y", "weights", "residuals"])
def test_changed_arrays_are_refused(arrays, verb, model, name, value):
    result = verb(model, **arrays)
    (result.residuals if name == "residuals" else arrays[name])[17] = value
    with pytest.raises(ValueError, match="have changed"):
        result.interval()
    assert "no interval: X, y, weights" in repr(result)


def test_an_interval_once_found_outlives_the_data(arrays):
    result = loo(OLS(), **arrays)
    expected = loo(OLS(), **arrays).interval(0.8)
    assert pickle.loads(pickle.dumps(result)).interval(0.8) == expected
    low, high = result.interval()
    arrays["y"][:] = 0
    assert result.interval(0.8) == expected
    assert f"95% interval  [{low:.6g}, {high:.6g}]" in repr(result)


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, "0.9"])
def test_bad_levels(arrays, level):
    with pytest.raises(ValueError, match="level must"):
        loo(OLS(), **arrays).interval(level)


def test_k_fold_reaches_the_leave_one_out_interval(rng):
    X, y = rng.normal(size=(100, 30)), rng.normal(size=100)
    halves, (low, high) = kfold(OLS(), X, y, folds=2, rng=0), loo(OLS(), X, y).interval()
    assert halves.interval()[0] == low
    assert halves.interval()[1] > halves.risk > high


def test_doubts_are_warned_of_but_printed_quietly(arrays):
    arrays["y"][0] = arrays["X"][0, 0] = 40
    skewed = loo(OLS(), arrays["X"][:, 1], arrays["y"])
    with pytest.warns(SkewWarning, match="absolute") as record:
        skewed.interval()
    assert record[0].filename == __file__
    assert "may be too narrow" in repr(skewed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkewWarning)
        with pytest.warns(IsolatedRowWarning, match="ise"):
            loo(KernelDensity(1.0), arrays["X"], loss="log").interval()
    loo(KernelDensity(1.0), arrays["X"]).interval()


def test_approximated_lines_are_warned_of(rng):
    with pytest.warns(IntervalWarning, match="local means"):
        loo(KernelRegression(9.0, degree=1), rng.normal(size=(99, 9)), rng.normal(size=99)).interval()


def test_density_radius(arrays):
    X, model = arrays["X"], KernelDensity((0.3, 0.5))
    result = loo(model, X, loss="density")
    expected = bounds.density_radius(200, result.losses.std(ddof=1), 1 / (2 * np.pi * 0.15), 0.9)
    assert result.density_radius(0.9) == pytest.approx(expected)
    assert loo(model, X).density_radius(0.9) == pytest.approx(2 * expected)
    for other in (
        loo(model, X, loss="log"),
        loo(model, X, weights=arrays["weights"]),
        kfold(model, X),
        loo(Truncated(model, 1), X),
        loo(KernelRegression(1.0), X, arrays["y"]),
    ):
        with pytest.raises(ValueError, match="density_radius needs"):
            other.density_radius()


def test_frames(arrays):
    X = pd.DataFrame(arrays["X"], index=np.arange(200)[::-1])
    result = loo(OLS(), X, arrays["y"])
    frame = result.to_frame()
    assert list(frame) == ["loss", "prediction", "residual", "leverage"]
    assert frame.loc[199, "residual"] == result.residuals[0]
    several = kfold(OLS(), X, np.c_[arrays["y"], arrays["weights"]])
    assert several.to_frame()["prediction_1"].tolist() == several.predictions[:, 1].tolist()
    assert several.to_frame()["fold"].tolist() == several.folds.tolist()
    assert list(loo(KernelDensity(1.0), X).to_frame()) == ["loss", "prediction", "log_density"]


@pytest.mark.parametrize("loss", ["ise", "density"])
def test_a_density_with_no_neighbours_doubts_its_interval(loss):
    with pytest.warns(IsolatedRowWarning, match="widen the bandwidth"):
        loo(KernelDensity(0.01), np.arange(20.0), loss=loss).interval()


@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0)], ids=repr)
@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_the_interval_of_tiny_losses_is_right_or_refused(arrays, model, loss, power):
    def interval(size, weight):
        scaled = {"y": arrays["y"] * size ** (1 / power), "weights": arrays["weights"] * weight}
        return np.array(loo(model, **arrays | scaled, loss=loss).interval()) / size

    assert interval(1e-280, 1) == pytest.approx(interval(1, 1), rel=1e-12)
    with pytest.raises(ValueError, match="underflow float64: rescale"):
        interval(1e-240, 1e-90)
