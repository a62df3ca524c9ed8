"""What holds for every model under every verb."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    kfold,
    loo,
    select,
)

MODELS = [
    Mean(),
    OLS(),
    Ridge(1.0, intercept=False),
    StabilizedOLS(1.0, 0.1),
    KernelDensity(0.5),
    KernelRegression(0.5, stabilizer=0.01),
    KernelRegression(1.0, degree=1),
    Truncated(OLS(), 1.0),
    Truncated(KernelDensity(0.5), 1.0),
]
FREE_MODELS = [Ridge(), KernelDensity(), KernelRegression(), Truncated(Ridge(), 1.0)]
VERBS = {
    "loo": (loo, MODELS),
    "kfold": (partial(kfold, folds=3, rng=0), MODELS),
    "fit": (lambda model, **given: model.fit(**given), MODELS),
    "select": (select, FREE_MODELS),
    "grid": (partial(select, grid=[0.5, 1], folds=3, rng=0), FREE_MODELS),
}
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
every_call = pytest.mark.parametrize(
    ("verb", "model"),
    [pytest.param(verb, m, id=f"{name}-{m!r}") for name, (verb, models) in VERBS.items() for m in models],
)


def sample(model, rows=12, columns=2):
    rng = np.random.default_rng(rows)
    given = {"X": rng.normal(size=(rows, columns)), "weights": rng.uniform(1, 2, rows)}
    return given | ({"y": rng.normal(size=rows)} if model.takes_y else {})


@every_call
@pytest.mark.parametrize("shape", [(12, 1), (12, 2), (12, 20), (3000, 1), (3000, 2)], ids=str)
def test_values_that_are_not_finite(verb, model, shape):
    faults = [
        (np.nan, "NaN or a missing value"),
        (np.inf, "an infinite value"),
        (-np.inf, "an infinite value"),
    ]
    for name in sample(model):
        for value, cause in faults:
            for weight in [1, 0] if name == "weights" else [1, 0, None]:
                given = sample(model, *shape)
                given["weights"][[7, 9]] = weight or 0
                given[name].reshape(shape[0], -1)[[7, 9], -1] = value
                with pytest.raises(ValueError, match=f"^{name} has {cause} in row 7"):
                    verb(model, **given | ({"weights": None} if weight is None else {}))


@every_call
def test_other_bad_input(verb, model):
    good = sample(model)

    def refuses(message, **changes):
        with pytest.raises(ValueError, match=message):
            verb(model, **good | changes)

    for name, values in good.items():
        spot = np.zeros(values.shape, bool)
        spot[4:6] = True
        refuses(f"^{name} has a masked value in row 4", **{name: np.ma.array(values, mask=spot)})
        refuses(f"^{name} has a complex value in row 4", **{name: values + 1j * spot})
        refuses("X has 11 rows but" if name == "X" else f"but {name} has 11", **{name: values[1:]})
    refuses("weights has a negative value in row 3", weights=2.5 - np.arange(12))
    refuses("X has 0 rows", **{name: values[:0] for name, values in good.items()})
    refuses("n_threads must be", n_threads=0)
    with pytest.raises(TypeError, match=r"needs a response y|takes no y"):
        verb(model, **good | {"y": None if "y" in good else np.ones(12)})


@every_model
def test_one_row_cannot_be_left_out(model):
    with pytest.raises(ValueError, match="X has 1 rows; it needs at least 2"):
        loo(model, **sample(model, rows=1))


@every_model
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("columns", [1, 2])
def test_bad_points_to_predict_at(model, value, columns):
    given = sample(model, columns=columns)
    fitted = model.fit(**given)
    assert len(fitted.predict(given["X"][:0])) == 0
    with pytest.raises(ValueError, match=f"X has 3 columns but the model was fitted on {columns}"):
        fitted.predict(np.ones((4, 3)))
    given["X"][5, -1] = value
    with pytest.raises(ValueError, match=r"^X has .* in row 5"):
        fitted.predict(given["X"])


@pytest.mark.parametrize("kind", [KernelDensity, KernelRegression])
@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf, [1, 0]])
def test_bad_bandwidths(kind, bandwidth):
    with pytest.raises(ValueError, match="bandwidth must be finite and positive"):
        kind(bandwidth)


@pytest.mark.parametrize("verb", [loo, kfold, select])
def test_bad_models_and_losses(verb):
    given = sample(OLS())
    with pytest.raises(TypeError, match=r"write Ridge\(\)"):
        verb(Ridge, **given)
    with pytest.raises(TypeError, match="must be a loocore model"):
        verb("ridge", **given)
    with pytest.raises(ValueError, match="'squared', 'absolute'"):
        verb(Ridge(None if verb is select else 1), **given, loss="log")


@every_call
def test_the_callers_arrays_are_left_alone(verb, model):
    given = sample(model)
    verb(model, **given)
    for name, values in sample(model).items():
        assert_array_equal(given[name], values)
        assert given[name].flags.writeable


@every_model
@pytest.mark.parametrize("verb", ["loo", "kfold"])
def test_results_own_their_arrays(model, verb):
    verb, given = VERBS[verb][0], sample(model)
    result, expected = verb(model, **given), verb(model, **sample(model))
    for values in given.values():
        values[:] = np.nan
    for name in ["losses", "predictions", "residuals", "log_density", "leverage", "folds"]:
        assert_array_equal(getattr(result, name, None), getattr(expected, name, None), name)


@every_model
def test_fits_own_their_arrays(model):
    given, points = sample(model), sample(model, rows=5)["X"]
    fitted = model.fit(**given)
    expected = fitted.predict(points)
    for values in given.values():
        values[:] = np.nan
    assert_array_equal(fitted.predict(points), expected)


@every_model
def test_folds_equal_refits(model):
    given = sample(model, rows=31)
    result = kfold(model, **given, folds=4, rng=0)
    for fold in range(4):
        held = result.folds == fold
        fitted = model.fit(**{name: values[~held] for name, values in given.items()})
        assert_allclose(result.predictions[held], fitted.predict(given["X"][held]), rtol=1e-9)
    losses = result.losses.reshape(31, -1).mean(axis=1)
    assert result.risk == pytest.approx(np.average(losses, weights=given["weights"]), rel=1e-12)
    assert kfold(model, **given, folds=31).risk == loo(model, **given).risk
