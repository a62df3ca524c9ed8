from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from loocore import OLS, KernelDensity, KernelRegression, Mean, Ridge, kfold, loo, select
from loocore.core.inputs import as_data

X = np.array([[0, 1], [1, 0], [2, 3], [3, 1], [4, 5], [6, 2]], float)
y = np.array([1, 0, 4, 2, 7, 5], float)
weights = np.array([1, 2, 3, 1, 2, 3], float)
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(float).reshape(values.shape)
    array[...] = values
    return array


def in_pandas(dtype):
    return lambda values: (pd.DataFrame if values.ndim == 2 else pd.Series)(values).astype(dtype)


def in_polars(dtype):
    return lambda values: (pl.DataFrame if values.ndim == 2 else pl.Series)(values).cast(dtype)


FORMS = {
    "list": np.ndarray.tolist,
    "int": lambda values: values.astype(int),
    "uint8": lambda values: values.astype(np.uint8),
    "float16": lambda values: values.astype(np.float16),
    "float32": lambda values: values.astype(np.float32),
    "longdouble": lambda values: values.astype(np.longdouble),
    "big-endian": lambda values: values.astype(">f8"),
    "decimal": np.frompyfunc(Decimal, 1, 1),
    "fraction": np.frompyfunc(Fraction, 1, 1),
    "read-only": lambda values: np.broadcast_to(values, values.shape),
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 3, axis=-1)[..., ::3],
    "reversed": lambda values: np.flip(np.flip(values).copy()),
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    **{f"pandas {kind}": in_pandas(kind) for kind in ["float64", "Float64", "Int64", "object"]},
    **{f"polars {kind}": in_polars(kind) for kind in [pl.Float64, pl.Int32, pl.Decimal(10, 2)]},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_input_gives_the_same_answer(form):
    assert loo(Ridge(1), form(X), form(y)).risk == pytest.approx(0.181718266877, abs=1e-12)
    for model in (Ridge(1), KernelRegression(2, degree=1), KernelDensity(2), Mean()):
        given = [X, y] if model.takes_y else [X]
        for verb in (loo, lambda *arguments, **options: kfold(*arguments, folds=3, rng=0, **options)):
            result = verb(model, *map(form, given), weights=form(weights))
            assert_allclose(result.losses, verb(model, *given, weights=weights).losses, rtol=1e-12)
        assert_allclose(model.fit(*map(form, given)).predict(form(X)), model.fit(*given).predict(X), 1e-12)


def test_float32_is_computed_in_float64():
    assert loo(Ridge(1), (X + 1e4).astype(np.float32), y).risk == pytest.approx(0.181718266877, abs=1e-12)


def test_booleans_are_zero_and_one():
    for flags in (X > 1, pd.DataFrame(X > 1).astype("boolean"), pl.DataFrame(X > 1)):
        assert_array_equal(as_data(flags, None, None, 2).X, X > 1)


def test_shapes():
    assert loo(OLS(), X[:, 0], y).risk == loo(OLS(), X[:, :1], y).risk
    assert loo(OLS(), X, y[:, None]).residuals.shape == (6, 1)
    assert_allclose(loo(OLS(), X, np.c_[y, 2 * y]).residuals, np.outer(loo(OLS(), X, y).residuals, [1, 2]))


def test_floats_are_not_copied():
    data = as_data(X[::-1], y[::-1], weights, 2)
    assert all(map(np.shares_memory, (data.X, data.y, data.weights), (X, y, weights)))
    frame, series = pd.DataFrame(X), pd.Series(y)
    data = as_data(frame, series, None, 2)
    assert np.shares_memory(data.X, frame[0].to_numpy()) and np.shares_memory(data.y, series.to_numpy())


@pytest.mark.parametrize(
    "column",
    [
        pd.array([1, 2, None, 4, 5, 6], "Int64"),
        pd.array([1, 2, None, 4, 5, 6], "Float64"),
        pd.array([True, False, None, True, True, False], "boolean"),
        pd.Categorical([1, 2, None, 1, 2, 1]),
        np.array([1, 2, None, 4, 5, 6]),
        np.array([1, 2, np.nan, 4, 5, 6]),
        pl.Series([1, 2, None, 4, 5, 6]),
        pl.Series([1.0, 2, None, 4, 5, 6]),
        pl.Series([True, False, None, True, True, False]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_missing_value_is_named_by_row_and_column(column):
    frame = (pl if isinstance(column, pl.Series) else pd).DataFrame({"a": X[:, 0], "b": column})
    fitted = OLS().fit(frame.dropna(), y[1:]) if str(column.dtype) == "category" else OLS().fit(X, y)
    for name, call in [
        ("X", lambda: loo(OLS(), frame, y)),
        ("y", lambda: loo(OLS(), X, frame)),
        ("X", lambda: fitted.predict(frame)),
    ]:
        with pytest.raises(ValueError, match=rf"^{name} (?=.*column 'b').*missing value in row 2"):
            call()


@pytest.mark.parametrize(
    "column",
    [
        pd.array(list("123456"), "string"),
        pd.Categorical(list("uvuvuv")),
        pd.date_range("2020", periods=6),
        pd.date_range("2020", periods=6, tz="UTC"),
        pd.to_timedelta(range(6), "s"),
        pd.interval_range(0, 6),
        pl.Series(list("123456")),
        pl.Series(list("uvuvuv"), dtype=pl.Categorical),
        pl.Series(range(6)).cast(pl.Date),
        pl.Series([[1.0, 2.0]] * 6),
        pl.Series([{"u": 1.0, "v": 2.0}] * 6),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_column_that_is_not_numeric_is_named(column):
    frame = (pl if isinstance(column, pl.Series) else pd).DataFrame({"a": X[:, 0], "b": column})
    with pytest.raises(TypeError, match="X column 'b' must hold real numbers"):
        loo(KernelRegression(1.0), frame, y)
    if str(column.dtype) not in ("string", "category", "String", "Categorical"):  # which are factors
        with pytest.raises(TypeError, match="X column 'b' must hold real numbers"):
            loo(OLS(), frame, y)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "X is not a rectangular array"),
        ([1, 2, "3"], TypeError, "row 2 has '3'"),
        ([1, None, 3], ValueError, "missing value in row 1"),
        ([1, 10**400, 3], ValueError, "too large for float64 in row 1"),
        (np.array([1, np.complex64(1j)], object), TypeError, "real numbers, but row 1"),
        (None, TypeError, "real numbers, not None"),
        ({1, 2, 3}, TypeError, "real numbers"),
        (3.0, ValueError, r"shape is \(\)"),
        (np.ones((3, 2, 2)), ValueError, r"shape is \(3, 2, 2\)"),
        (np.ones((3, 0)), ValueError, "at least one column"),
        (pd.DataFrame(index=range(3)), ValueError, "at least one column"),
        (scipy.sparse.csr_array(X), TypeError, "sparse"),
        (np.broadcast_to(1.0, 2**31), ValueError, "at most"),
    ],
)
def test_input_that_is_no_table_of_numbers(values, error, message):
    with pytest.raises(error, match=message):
        loo(Mean(), values)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.zeros(6), "positive in 0 rows"),
        (np.eye(6)[0], "positive in 1 rows"),
        (np.ones((6, 1)), "must be 1-D"),
        ([1, 1, 1e-200, 1, 1, 1], "1e-200 in row 2"),
    ],
)
def test_unusable_weights(bad, message):
    with pytest.raises(ValueError, match=message):
        loo(OLS(), X, y, weights=bad)


def test_a_metric_is_not_a_loss():
    with pytest.raises(ValueError, match="one value a row, not their mean"):
        loo(OLS(), X, y, loss=lambda y, prediction: np.mean((y - prediction) ** 2))


@pytest.mark.parametrize(
    ("first", "second"),
    [("X", "y"), ("X", "weights"), ("y", "weights"), ("X", "folds"), ("y", "folds"), ("weights", "folds")],
)
@pytest.mark.parametrize("verb", [kfold, select])
def test_indexes_must_agree(first, second, verb):
    model = Ridge(1 if verb is kfold else None)
    given = {"X": X[:, 0], "y": y, "weights": weights, "folds": np.arange(6) % 3}
    expected = verb(model, **given).risk
    given |= {name: pd.Series(given[name], index=list("uvwxyz")) for name in (first, second)}
    assert verb(model, **given).risk == expected
    given[second] = given[second][::-1]
    with pytest.raises(ValueError, match=f"indexes of .* and {second} disagree"):
        verb(model, **given)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0)], ids=repr)
def test_prediction_needs_the_fitted_columns(library, model):
    frame = library.DataFrame(COLUMNS)
    fitted = model.fit(frame, y)
    assert_allclose(fitted.predict(frame), fitted.predict(X))
    for other in (frame[["b", "a"]], library.DataFrame({"a": X[:, 0], "c": X[:, 1]})):
        with pytest.raises(ValueError, match=r"fitted on \['a', 'b'\]"):
            fitted.predict(other)


ATTRIBUTES = [
    "toarray", "index", "columns", "column_names", "mask", "items", "split", "equals", "dtypes", "collect",
]  # fmt: skip


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_column_may_have_any_name(library, dtype, name):
    frame = library.DataFrame({name: X[:, 0].astype(dtype), "b": X[:, 1]})
    assert_allclose(loo(Ridge(1), frame, frame).losses, loo(Ridge(1), X, X).losses)
    assert_allclose(OLS().fit(frame, y).predict(frame), OLS().fit(X, y).predict(X))


@pytest.mark.parametrize("labels", [*([name] for name in ATTRIBUTES), ["columns", "dtypes"]], ids="-".join)
def test_a_row_may_have_any_label(labels):
    given = {"X": X[:, 0], "y": y, "weights": weights, "folds": np.arange(6) % 3}
    index = [*labels, *"uvwxyz"][:6]
    series = {name: pd.Series(values, index) for name, values in given.items()}
    assert_array_equal(kfold(OLS(), **series).losses, kfold(OLS(), **given).losses)
    assert_array_equal(OLS().fit(series["X"], y).predict(series["X"]), OLS().fit(X[:, 0], y).predict(X[:, 0]))


class Wrapped:
    def __init__(self, values, **attributes):
        self.values = values
        vars(self).update(attributes)

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_a_coordinate_named_index_is_no_pandas_index():
    """As in an xarray.DataArray."""
    labelled = Wrapped(y, index=pd.Series(range(6)))
    assert loo(OLS(), pd.DataFrame(X), labelled).risk == pytest.approx(loo(OLS(), X, y).risk)


class ArrowTable(Wrapped):
    columns = property(lambda self: list(self.values.T))
    column_names = property(lambda self: self.names)


def test_an_arrow_table_is_known_by_its_column_names():
    fitted = OLS().fit(ArrowTable(X, names=["a", "b"]), y)
    assert_array_equal(fitted.predict(ArrowTable(X + 1, names=["a", "b"])), fitted.predict(X + 1))
    with pytest.raises(ValueError, match=r"fitted on \['a', 'b'\]"):
        fitted.predict(ArrowTable(X, names=["b", "a"]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["X", "y", "weights", "folds"])
def test_a_lazy_frame_is_refused_by_name(name):
    given = {"X": X, "y": y, "weights": weights, "folds": np.arange(6) % 3}
    with pytest.raises(TypeError, match=rf"^{name} is a LazyFrame.*pass {name}.collect\(\)"):
        kfold(OLS(), **given | {name: pl.LazyFrame(given[name])})


@pytest.mark.parametrize("sequence", [list, tuple])
def test_masked_rows_in_a_sequence_are_refused(sequence):
    with pytest.raises(ValueError, match="X has a masked value in row 4"):
        loo(OLS(), sequence(np.ma.masked_equal(X, 5)), y)
    assert loo(OLS(), sequence(np.ma.masked_equal(X, 9)), y).risk == loo(OLS(), X, y).risk
