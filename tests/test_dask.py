import itertools
import os
import pickle
import threading
import tracemalloc
import warnings
from collections import Counter
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray as xr
from dask_differential import fault
from linear_oracle import assert_matches, qr_fit, refits
from linear_samples import SAMPLES, refitted
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from loocore import (
    OLS,
    IntervalWarning,
    KernelDensity,
    KernelRegression,
    Loess,
    Mean,
    Refit,
    Ridge,
    StabilizedOLS,
    Truncated,
    Tuned,
    compare,
    kfold,
    loo,
    select,
)
from loocore.core import dealing, gathering
from loocore.core.folds import random_folds
from loocore.sklearn import RidgeClassifierCV, RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")

N = 300
UNEVEN = (0, 2, 70, 0, 1, 90, 3, 4, 30, 20, 25, 54, 1)


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def sample(responses=0, singletons=(), rows=N, columns=4):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=(columns, responses or 1)) / 4 + rng.normal(size=(rows, responses or 1))
    X = np.c_[X, np.equal.outer(np.arange(rows), singletons)]
    weights = rng.uniform(0.2, 3, rows) * (np.arange(rows) % 7 != 3)
    return X, y if responses else y[:, 0], weights


def lazy(values, rows=UNEVEN, columns=-1):
    return None if values is None else da.from_array(values, (rows, columns)[: values.ndim])


def computed(result):
    return SimpleNamespace(predictions=result.predictions.compute(), residuals=result.residuals.compute())


def assert_same(ours, expected, tolerance=1e-10):
    """Everything that a result offers."""
    assert ours.n == expected.n
    for name in "risk", "rmse", "r_squared":
        assert getattr(ours, name) == pytest.approx(getattr(expected, name), rel=tolerance)
    for name in "losses", "predictions", "residuals", "folds", "leverage":
        assert hasattr(ours, name) == hasattr(expected, name)
        if hasattr(expected, name):
            values, right = getattr(ours, name), getattr(expected, name)
            assert isinstance(values, da.Array) and (values.shape, values.dtype) == (right.shape, right.dtype)
            np.testing.assert_allclose(values.compute(), right, rtol=tolerance, atol=tolerance)
    assert ours.interval() == pytest.approx(expected.interval(), rel=10 * tolerance)
    assert repr(ours) == repr(expected)


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), -0.2 * (y - prediction))


def worst(y, prediction):
    return np.abs(y - prediction).reshape(len(y), -1).max(axis=1)


def far_miss(y, prediction):
    return np.abs(y - prediction) > 2.5


@pytest.mark.parametrize("fold_size", [1, 7])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (2, True), (0, False)])
@pytest.mark.parametrize("name", SAMPLES)
def test_hard_samples_equal_literal_refits(name, alpha, intercept, fold_size):
    X, y, options, expected = refitted(name, fold_size, alpha=alpha, intercept=intercept)
    for rows in 2, 11:
        result = kfold(Ridge(alpha, intercept), lazy(X, rows), lazy(y, 5), **options)
        assert_matches(computed(result), expected)


def test_random_hard_problems():
    assert not list(filter(None, map(fault, range(40))))


@pytest.mark.parametrize("folds", [None, 5, np.arange(N) // 70], ids=["loo", "count", "labels"])
@pytest.mark.parametrize(
    ("model", "responses", "is_weighted", "loss", "singletons"),
    [
        (OLS(), 0, False, None, ()),
        (OLS(), 1, True, "absolute", (0, 1, 72, 299)),
        (OLS(intercept=False), 3, True, pinball, (5,)),
        (Ridge(3.0), 3, False, worst, ()),
        (Ridge(3.0), 0, True, far_miss, (100,)),
        (Ridge((0.0, 30.0, 0.0)), 3, True, None, (2, 200)),
    ],
)
def test_results_equal_those_in_memory(model, responses, is_weighted, loss, singletons, folds):
    X, y, weights = sample(responses, singletons)
    weights = weights if is_weighted else None
    verb, options = (loo, {}) if folds is None else (kfold, {"folds": folds, "rng": 3})
    ours = verb(model, lazy(X, columns=3), lazy(y, 47), weights=lazy(weights, 200), loss=loss, **options)
    expected = verb(model, X, y, weights=weights, loss=loss, **options)
    assert_same(ours, expected)
    pd.testing.assert_frame_equal(ours.to_frame().compute(), expected.to_frame())
    if folds is None:
        assert ours.leverage_one_rows == expected.leverage_one_rows


@pytest.mark.parametrize("columns", [0, slice(3)])
def test_the_mean(columns):
    X, _, weights = sample()
    X = X[:, columns] + 1e9
    assert_same(loo(Mean(), lazy(X), weights=weights), loo(Mean(), X, weights=weights))
    assert_same(kfold(Mean(), lazy(X), rng=0), kfold(Mean(), X, rng=0))
    fit = Mean().fit(lazy(X))
    assert fit.mean == pytest.approx(X.mean(axis=0), rel=1e-14)
    assert np.array_equal(fit.predict(lazy(X)).compute(), fit.predict(X))
    assert fit.standard_error(X[:2]) == pytest.approx(Mean().fit(X).standard_error(X[:2]))


def test_the_interval_of_many_responses():
    X, y, _ = sample(40)
    y *= np.arange(1, 41)
    assert loo(OLS(), lazy(X, 100), y).interval() == pytest.approx(loo(OLS(), X, y).interval(), rel=1e-10)


def test_many_rows_at_an_offset_with_dependent_columns_and_leverage_one():
    rows, ones = 40_000, [0, 17_000, 17_001, 39_999]
    X, y, _ = sample(singletons=ones, rows=rows)
    X = np.round(X * 2**16) / 2**16
    X = np.c_[X, X[:, 0] - X[:, 1]] + 1e9
    result = loo(OLS(), lazy(X, 900), y + 1e9)
    assert_matches(computed(result), refits(X, y + 1e9, only=[*ones, 5, 30_000], fit=qr_fit), 1e-6)
    assert_same(result, loo(OLS(), X, y + 1e9))
    assert sorted(result.leverage_one_rows) == ones


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_other_types_of_number(dtype):
    X, y, _ = sample()
    X, y = (np.round(X * 2).astype(dtype), (y * 50).astype(np.int64))
    assert_same(loo(OLS(), lazy(X), lazy(y)), loo(OLS(), X, y))


def test_inputs_of_mixed_kinds_and_unknown_sizes():
    X, y, _ = sample()
    kept = X[:, 0] > -0.5
    frame = dd.from_pandas(pd.DataFrame(np.c_[X, y], columns=list("abcdy")), 7)
    frame = frame[frame.a > -0.5]
    X_kept, y_kept = lazy(X)[lazy(kept)], lazy(y, 31)[lazy(kept, 31)]
    expected = loo(OLS(), X[kept], y[kept]).residuals
    for given in [
        (X_kept, y_kept),
        (X_kept, y[kept].tolist()),
        (X_kept, pd.Series(y[kept])),
        (X[kept], y_kept),
        (pl.DataFrame(X[kept]), y_kept),
        (pd.DataFrame(X[kept]), frame.y.to_dask_array()),
        (frame[list("abcd")], y[kept]),
        (frame[list("abcd")].to_dask_array(), frame.y.repartition(npartitions=2)),
    ]:
        assert loo(OLS(), *given).residuals.compute() == pytest.approx(expected, abs=1e-12)
    assert_same(loo(OLS(), frame.a, frame.y), loo(OLS(), frame.a.compute(), frame.y.compute()))


def test_parquet_keeps_names(tmp_path):
    X, y, weights = sample(singletons=[120])
    names = ["age", "size", "rooms", "floor", "odd"]
    table = pd.DataFrame(X, columns=names, index=np.arange(N) + 1000).assign(price=y, w=weights)
    table = table.assign(rooms=table.rooms.round().astype("Int64"), town=[f"t{k % 4}" for k in range(N)])
    dd.from_pandas(table, 9).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    ours, expected = (loo(OLS(), t[names], t.price, weights=t.w) for t in (frame, table))
    assert_same(ours, expected)
    assert ours.leverage_one_rows == [1120]
    pd.testing.assert_frame_equal(ours.to_frame().compute(), expected.to_frame())
    assert_same(*(kfold(OLS(), t[names], t.price, folds=t.town) for t in (frame, table)))
    fit, right = (Ridge(1.0).fit(t[names], t.price) for t in (frame, table))
    assert repr(fit) == repr(right) and fit.names == names
    assert fit.predict(frame[names]).compute() == pytest.approx(right.predict(table[names]))
    with pytest.raises(ValueError, match="X has the columns"):
        fit.predict(frame[names[::-1]])
    spoilt = frame[names].assign(size=frame["size"].where(frame.age != X[250, 0]))
    with pytest.raises(ValueError, match="X has NaN or a missing value in row 250, column 'size'"):
        loo(OLS(), spoilt, frame.price)
    with pytest.raises(ValueError, match="the indexes of X and y disagree"):
        loo(OLS(), frame[names], table.price[::-1])
    for labels in table.town[::-1], frame.town.reset_index(drop=True):
        with pytest.raises(ValueError, match="the indexes of X and folds disagree"):
            kfold(OLS(), frame[names], frame.price, folds=labels)


@pytest.mark.parametrize(("rows", "count"), [(2, 2), (37, 36), (1001, 3), (4097, 256), (20_000, 10)])
@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937])
def test_a_count_of_folds_is_dealt_as_in_memory(rows, count, kind, monkeypatch):
    monkeypatch.setattr(dealing, "_BLOCK", 1024)
    monkeypatch.setattr(dealing, "_CANDIDATES", 8)
    ours, theirs = (np.random.Generator(kind(rows)) for _ in range(2))
    dealt, edges = dealing.deal(count, rows, ours), sorted({*range(0, rows, 777), rows})
    labels = np.concatenate([dealt.task(*span)[0]() for span in itertools.pairwise(edges)])
    assert np.array_equal(labels, random_folds(count, rows, theirs).labels)
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("folds", [N, 280, np.arange(N) % 3 * 0.5])
def test_other_folds(folds):
    X, y, _ = sample()
    given = lazy(folds, 41) if np.ndim(folds) else folds
    assert_same(kfold(OLS(), lazy(X, 150), y, folds=given, rng=0), kfold(OLS(), X, y, folds=folds, rng=0))


@pytest.mark.parametrize("folds", [None, 4, np.arange(N) // 70], ids=["loo", "count", "labels"])
@pytest.mark.parametrize(
    ("responses", "singletons", "options"),
    [
        (0, (), {}),
        (0, (8, 250), {"loss": "absolute"}),
        (2, (8,), {"per_response": True}),
        (2, (8,), {"loss": worst, "grid": [0, 30, 3, 3000]}),
        (2, (), {"per_response": True, "loss": pinball, "grid": [1, 30, 300]}),
        (0, (8,), {"grid": np.geomspace(1e-3, 1e4, 70)}),
    ],
)
def test_selection_equals_that_in_memory(responses, singletons, options, folds):
    X, y, weights = sample(responses, singletons)
    options = {**options, "folds": folds, "rng": 0, "weights": weights}
    ours, expected = select(Ridge(), lazy(X, 110), lazy(y), **options), select(Ridge(), X, y, **options)
    has_corners = options.get("loss") == "absolute"
    assert ours.risk == pytest.approx(expected.risk, rel=1e-6 if has_corners else 1e-11)
    assert ours.model.alpha == pytest.approx(expected.model.alpha, rel=1e-2 if has_corners else 1e-4)
    assert ours.at_edge == expected.at_edge
    assert ours.one_standard_error.alpha == pytest.approx(expected.one_standard_error.alpha, rel=1e-4)
    assert isinstance(ours.result.residuals, da.Array)
    assert ours.result.interval() == pytest.approx(expected.result.interval(), rel=1e-4)
    if "grid" in options:
        pd.testing.assert_frame_equal(ours.to_frame(), expected.to_frame(), rtol=1e-10)
        assert repr(ours) == repr(expected)


def test_a_far_row_does_not_hide_the_best_penalty():
    X, y, _ = sample(columns=1)
    X[7], y[7] = 1e9, 1e8
    ours, expected = select(Ridge(), lazy(X), y), select(Ridge(), X, y)
    assert ours.grid[0] == pytest.approx(expected.grid[0])
    assert ours.model.alpha == pytest.approx(expected.model.alpha, rel=1e-2)


@pytest.mark.parametrize("folds", [None, np.arange(N) // 70], ids=["loo", "labels"])
def test_the_plot_of_a_selection_has_the_same_band(folds):
    matplotlib.use("Agg")
    X, y, _ = sample()
    figures = [select(Ridge(), one, y, grid=[1, 10, 100], folds=folds).plot() for one in (lazy(X, 99), X)]
    ours, expected = (figure.axes[0].collections[0].get_paths()[0].vertices for figure in figures)
    assert ours == pytest.approx(expected)


@pytest.mark.parametrize("folds", [N, 5, np.arange(N) // 70], ids=["loo", "count", "labels"])
def test_comparisons_equal_those_in_memory(folds):
    X, y, weights = sample(singletons=[40])

    def results(large, small, other):
        options = {"folds": folds, "rng": 0, "weights": weights}
        return {
            "large": kfold(OLS(), large, y, **options),
            "small": kfold(Ridge(5.0), small, y, **options),
            "mean": kfold(Mean(), other, **options),
        }

    expected = results(X, X[:, :1], y)
    for ours in results(lazy(X), lazy(X[:, :1], 64), lazy(y, 200)), results(lazy(X), X[:, :1], lazy(y)):
        assert repr(compare(ours)) == repr(compare(expected))
        pair, right = (compare(own["large"], own["small"]) for own in (ours, expected))
        assert pair.interval() == pytest.approx(right.interval(), rel=1e-9)


def test_results_that_cannot_be_compared():
    X, y, weights = sample()
    first = kfold(OLS(), lazy(X), y, rng=0)
    for other, cause in [
        (kfold(OLS(), lazy(X), y, rng=1), "different folds"),
        (loo(OLS(), lazy(X), y), "different folds"),
        (kfold(OLS(), lazy(X), np.r_[y[:-1], 0], rng=0), "their y differ"),
        (kfold(OLS(), lazy(X), y, rng=0, weights=weights), "their weights differ"),
    ]:
        with pytest.raises(ValueError, match=cause):
            compare(first, other)


def test_changed_data_give_no_interval():
    X, y, _ = sample()
    result = loo(OLS(), lazy(X), y)
    y[5] += 1
    with pytest.raises(ValueError, match="have changed"):
        result.interval()


def test_doubts_and_notes_are_kept():
    X, y, _ = sample()
    with pytest.warns(IntervalWarning, match="a few rows"), warnings.catch_warnings():
        warnings.simplefilter("always")
        loo(OLS(), lazy(X), np.r_[y[:-1], 100]).interval()
    assert "neighbouring residuals are correlated" in repr(loo(OLS(), lazy(X), y.cumsum()))


@pytest.mark.parametrize("model", [OLS(), OLS(intercept=False), Ridge((1.0, 50.0))])
def test_fits(model):
    X, y, weights = sample(2)
    X = np.c_[X, 2 * X[:, 0]]
    fit, expected = model.fit(lazy(X), lazy(y, 17), weights=weights), model.fit(X, y, weights=weights)
    assert fit.slope == pytest.approx(expected.slope, rel=1e-11)
    assert repr(fit) == repr(expected)
    for one in fit, expected, pickle.loads(pickle.dumps(fit)):
        predictions = one.predict(lazy(X, columns=2))
        assert isinstance(predictions, da.Array)
        assert predictions.compute() == pytest.approx(expected.predict(X))
    assert fit.predict(lazy(X)[:0]).compute().shape == (0, 2)
    assert fit.standard_error(X[:3]) == pytest.approx(expected.standard_error(X[:3]))
    assert model.fit(lazy(X[:3], 1), y[:3]).slope == pytest.approx(model.fit(X[:3], y[:3]).slope)


def counting(X, y, pieces):
    """X and y as columns of the same chunks, and how often each of those is loaded."""
    loads, parts = Counter(), np.array_split(np.c_[X, y], pieces)

    def load(block_id):
        loads[block_id] += 1
        return parts[block_id[0]]

    chunks = tuple(map(len, parts)), (X.shape[1] + 1,)
    table = da.map_blocks(load, chunks=chunks, meta=np.zeros((0, 0)), name=f"load{id(loads)}")
    return table[:, :-1], table[:, -1], loads


@pytest.mark.parametrize(("pieces", "size"), [(3, 2), (20, 70)])
@pytest.mark.parametrize(
    ("job", "singletons", "passes"),
    [
        (lambda X, y, size: OLS().fit(X, y), (), 1),
        (lambda X, y, size: loo(OLS(), X, y).r_squared, (), 2),
        (lambda X, y, size: loo(OLS(), X, y).interval(), (), 3),
        (lambda X, y, size: loo(OLS(), X, y), (4, 100, 200), 3),
        (lambda X, y, size: kfold(OLS(), X, y, folds=size), (4,), 2),
        (lambda X, y, size: kfold(OLS(), X, y, folds=size).interval(), (), 4),
        (lambda X, y, size: select(Ridge(), X, y, grid=np.arange(size)), (), 2),
        (lambda X, y, size: select(Ridge(), X, y, grid=np.arange(size), folds=size), (), 2),
        (lambda X, y, size: select(Ridge(), X, y), (), 4),
    ],
)
def test_the_number_of_passes_is_fixed(job, singletons, passes, pieces, size):
    X, y, loads = counting(*sample(singletons=singletons)[:2], pieces)
    job(X, y, size)
    assert len(loads) == pieces and set(loads.values()) == {passes}


def test_schedulers_and_threads_change_no_bit():
    X, y, _ = sample(singletons=[9], rows=30_000)

    def bits(scheduler, n_threads):
        with dask.config.set(scheduler=scheduler):
            result = loo(OLS(), lazy(X, (10_000, *[1000] * 20)), y, n_threads=n_threads)
            return result.risk, result.interval(), result.residuals.compute().tobytes()

    assert bits("synchronous", None) == bits("threads", None) == bits("threads", 3)


def spoilt(values, place, value):
    values = values.copy()
    values[place] = value
    return lazy(values)


def test_a_bad_value_is_named_by_its_row_in_the_whole_data():
    X, y, weights = sample(singletons=[165])
    labels = (np.arange(N) % 3).astype(float)
    for given, message in [
        ({"X": spoilt(X, ([171, 290], [2, 0]), np.nan)}, "X has NaN or a missing value in row 171, column 2"),
        (
            {"X": spoilt(X, (164, 1), np.inf), "weights": weights},
            "X has an infinite value in row 164, column 1",
        ),
        ({"y": spoilt(y, 72, -np.inf)}, "y has an infinite value in row 72"),
        ({"y": lazy(np.ma.masked_array(y, np.arange(N) == 201), 50)}, "y has a masked value in row 201"),
        ({"weights": spoilt(weights, 205, -1)}, "weights has a negative value in row 205"),
        ({"weights": spoilt(weights, [72, 299], [1e-60, 1e60])}, "weights has 1e-60 in row 72"),
        ({"weights": lazy(np.eye(N)[0])}, "weights is positive in 1 rows"),
        ({"weights": lazy(X)}, r"weights must be 1-D.*\(300, 5\)"),
        ({"y": lazy(y[1:], 50)}, "X has 300 rows but y has 299"),
        (
            {"loss": lambda a, b: np.where(a == y[165], np.nan, 0)},
            "loss has NaN or a missing value in row 165",
        ),
        ({"loss": lambda a, b: np.where(a == y[166], np.nan, 0), "X": lazy(X, 100)}, "value in row 166"),
        ({"y": y * 1e200}, "overflows"),
        ({"y": y * 1e-305}, "underflows"),
        ({"folds": spoilt(labels, 222, np.nan)}, "folds has a missing label in row 222"),
        ({"folds": lazy(0 * labels)}, "folds puts every row in one fold"),
        ({"folds": lazy(labels[1:], 50)}, "one label for each of the 300 rows"),
        ({"folds": labels, "weights": labels == 1}, "one fold holds all rows of positive weight"),
        ({"folds": 1}, "folds must be from 2"),
    ]:
        for verb in [kfold] if "folds" in given else [loo, kfold]:
            with pytest.raises(ValueError, match=message):
                verb(OLS(), **{"X": lazy(X), "y": y, **given})
    with pytest.raises(ValueError, match="in row 171, column 2"):
        OLS().fit(X, y).predict(spoilt(X, (171, 2), np.nan)).compute()
    with pytest.raises(ValueError, match="X has 0 rows"):
        loo(OLS(), lazy(X)[lazy(y) > 100], y[:0])
    with pytest.raises(ValueError, match="y is constant"):
        select(Ridge(), lazy(X), np.full(N, 0.1))
    with pytest.raises(ValueError, match="Ridge has no alpha"):
        loo(Ridge(), lazy(X), y)


class Shrunk(OLS):
    def fit(self, X, y):
        return OLS().fit(X, y / 2)


def with_factor(x):
    frame = pd.DataFrame({"x": x}) if isinstance(x, np.ndarray) else x.to_dask_dataframe(["x"]).iloc[:, :]
    return frame.assign(kind=(frame.x > 0).astype(int).astype("category"))


def as_sparse(x):
    return (
        scipy.sparse.csr_array(x[:, None])
        if isinstance(x, np.ndarray)
        else x[:, None].map_blocks(scipy.sparse.csr_array)
    )


NEED_ALL_ROWS = [
    ("KernelRegression", lambda x, y: loo(KernelRegression(0.3), x, y).risk),
    ("KernelDensity", lambda x, y: select(KernelDensity(), x, grid=[0.2, 1]).risk),
    ("Loess", lambda x, y: Loess(0.5).fit(x, y).predict(x)),
    ("Refit", lambda x, y: kfold(Refit(LinearRegression()), x, y, folds=2, rng=0).risk),
    ("StabilizedOLS", lambda x, y: loo(StabilizedOLS(1, 1), x, y).risk),
    ("Truncated", lambda x, y: loo(Truncated(OLS(), 1), x, y).risk),
    ("Tuned", lambda x, y: kfold(Tuned(Ridge(), grid=[1, 2]), x, y, folds=2, rng=0).risk),
    ("Shrunk", lambda x, y: kfold(Shrunk(), x, y, folds=2, rng=0).risk),
    ("groups=", lambda x, y: loo(OLS(), x, y, groups=y > 0).residuals),
    ("gap=", lambda x, y: select(Ridge(), x, y, gap=2, grid=[1, 2]).result.residuals),
    ("a splitter", lambda x, y: kfold(OLS(), x, y, folds=KFold(3)).risk),
    ("X column 'kind'", lambda x, y: OLS().fit(with_factor(x), y).predict(with_factor(x))),
    ("not NumPy arrays", lambda x, y: loo(OLS(), as_sparse(x), y).risk),
    ("this call", lambda x, y: RidgeCV().fit(x[:, None], y).predict(x[:, None])),
    ("this call", lambda x, y: RidgeClassifierCV().fit(np.arange(N)[:, None], y > 0).coef_),
    ("this call", lambda x, y: KernelDensity(1).fit([0, 1]).log_density(x)),
    ("a standard error", lambda x, y: OLS().fit(x, y).standard_error([0.5])),
    ("a comparison", lambda x, y: compare(loo(OLS(), x, y), loo(Mean(), sample()[1])).pvalue),
]


@pytest.mark.parametrize(("cause", "job"), NEED_ALL_ROWS, ids=[cause for cause, _ in NEED_ALL_ROWS])
def test_other_jobs_gather_what_fits_and_refuse_the_rest(cause, job, monkeypatch):
    X, y, _ = sample()
    assert np.asarray(job(lazy(X[:, 0], 70), lazy(y, 70))) == pytest.approx(job(X[:, 0], y))
    monkeypatch.setattr(gathering, "memory_limit", lambda: 5000)
    with pytest.raises(ValueError, match=f"{cause}.* needs all rows in one process"):
        job(lazy(X[:, 0], 70), lazy(y, 70))


def test_a_refusal_loads_little_or_nothing(monkeypatch):
    with pytest.raises(ValueError, match=r"KernelDensity needs all rows .* at least 8e\+04 GB"):
        loo(KernelDensity(1), da.zeros(10**13, chunks=10**12))
    monkeypatch.setattr(gathering, "memory_limit", lambda: 600)
    X, y, loads = counting(*sample()[:2], 100)
    with pytest.raises(ValueError, match="needs all rows"):
        loo(OLS(), X, y, gap=1)
    assert not loads
    with pytest.raises(ValueError, match="needs all rows"):
        loo(KernelDensity(1), y[y > -9])
    assert sum(loads.values()) == 16


def test_a_linear_model_gives_dask_arrays_even_if_it_gathers():
    X, y, _ = sample()
    assert_same(loo(OLS(), lazy(X), y, gap=2), loo(OLS(), X, y, gap=2))
    assert_same(loo(Ridge(1.0), lazy(X[:5], 2), y[:5]), loo(Ridge(1.0), X[:5], y[:5]))
    assert isinstance(loo(OLS(), lazy(X), y, gap=2).to_frame(), dd.DataFrame)
    assert isinstance(loo(KernelRegression(1), lazy(X), y).residuals, np.ndarray)


def test_labels_that_change_between_passes_are_refused():
    X, y, _ = sample()
    calls = itertools.count()
    labels = lazy(np.arange(N) % 2, N).map_blocks(lambda own: own + 2 * next(calls), meta=np.zeros(0, int))
    with pytest.raises(ValueError, match="folds has labels that it did not have"):
        kfold(OLS(), lazy(X), y, folds=labels)


SHUFFLES = {
    "merge": lambda frame, other, **how: frame.merge(other, on="key", broadcast=False, **how),
    "broadcast": lambda frame, other, **how: frame.merge(other, on="key", broadcast=True, **how),
    "set_index": lambda frame, _, **how: frame.set_index("key", divisions=[0, 3, 6, 8], **how),
    "shuffle": lambda frame, _, **how: frame.shuffle("key", **how),
}


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("name", SHUFFLES)
def test_shuffled_frames_are_refused_until_they_are_persisted(name, method):
    X, y, _ = sample()
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": y, "key": np.arange(N) * 5 % 9}), 4)
    other = dd.from_pandas(pd.DataFrame({"key": range(9), "z": range(9)}), 2)
    frame = SHUFFLES[name](frame, other, shuffle_method=method)
    for model, given in itertools.product([OLS(), KernelRegression(1)], [frame.x, frame.x.values + 1]):
        with pytest.raises(ValueError, match="come from a shuffle"):
            loo(model, given, frame.y)
    if method != "p2p":  # which needs a cluster
        frame = frame.persist()
        assert loo(OLS(), frame.x, frame.y).risk == pytest.approx(loo(OLS(), X[:, 0], y).risk)


def test_arrays_may_be_reordered():
    X, y, _ = sample()
    order = np.random.default_rng(0).permutation(N)
    assert_same(loo(OLS(), lazy(X, 70)[order], lazy(y, 90)[order]), loo(OLS(), X[order], y[order]))


def test_columns_keep_their_names_if_chunks_have_them_in_another_order():
    X, y, _ = sample(2)
    table, responses = pd.DataFrame(X, columns=list("dcba")), pd.DataFrame(y, columns=list("vu"))

    def turned(frame):  # as Dask's own (frame - frame.mean()) / frame.std() can be
        parts = [frame[:100], frame[100:].iloc[:, ::-1]]
        return dd.from_map(lambda k: parts[k], range(2), meta=frame[:0], enforce_metadata=False)

    fit, expected = OLS().fit(turned(table), turned(responses)), OLS().fit(table, responses)
    assert repr(fit) == repr(expected)
    assert fit.predict(turned(table)).compute() == pytest.approx(expected.predict(table))
    assert fit.standard_error(table[:3]) == pytest.approx(expected.standard_error(table[:3]))


def test_chunks_with_other_columns_than_declared_are_refused():
    X, y, _ = sample(2)
    fit, frame = OLS().fit(X, y), dd.from_pandas(pd.DataFrame(X, columns=list("abcd")), 3)
    for wrong in [
        lazy(X).map_blocks(lambda own: np.c_[own, own**2]),
        lazy(X).map_blocks(lambda own: own[:, :1]),
        frame.map_partitions(lambda own: own.add_prefix("x"), meta=frame, enforce_metadata=False),
    ]:
        with pytest.raises(ValueError, match=r"a Dask chunk of X has .* where it declared"):
            loo(OLS(), wrong, y)
        with pytest.raises(ValueError, match=r"a Dask chunk of X has .* where it declared"):
            fit.predict(wrong).compute()
    with pytest.raises(ValueError, match=r"a Dask chunk of y has .* where it declared"):
        loo(OLS(), X, lazy(y).map_blocks(lambda own: own[:, 0]))


def test_xarray_is_not_loaded_whole(monkeypatch):
    X, y, weights = sample()
    given = xr.DataArray(X), xr.DataArray(y, name="price"), xr.DataArray(weights), xr.DataArray(y > 0)
    chunked = [one.chunk(dim_0=70 + 9 * place) for place, one in enumerate(given)]
    ours, expected = (loo(KernelRegression(1), X[:, 0], y) for X, y, *_ in (chunked, given))
    assert ours.risk == expected.risk and repr(ours) == repr(expected)
    monkeypatch.setattr(gathering, "memory_limit", lambda: 5000)
    assert_same(*(kfold(OLS(), X, y, weights=w, folds=folds) for X, y, w, folds in (chunked, given)))
    assert_same(loo(Mean(), chunked[1]), loo(Mean(), given[1]))
    predictions = OLS().fit(*chunked[:2]).predict(chunked[0])
    assert predictions.compute() == pytest.approx(OLS().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="KernelDensity needs all rows"):
        loo(KernelDensity(1), chunked[0])


@pytest.mark.allocator
def test_memory_is_that_of_a_few_chunks():
    table = da.random.default_rng(0).normal(size=(2_000_000, 5), chunks=(40_000, 5))
    X, y = table[:, 1:], table[:, 0]
    loo(OLS(), X[:100], y[:100]).interval()  # late imports
    tracemalloc.start()
    try:
        result = kfold(OLS(), X, y, folds=3, rng=0)
        result.interval(), result.residuals.max().compute()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * table.blocks[0].nbytes


def test_chunks_of_X_do_not_pile_up_behind_a_slow_y():
    X, y, _ = sample()
    loaded, early = threading.Event(), []

    def load_X(block_id):
        loaded.set()
        return X[30 * block_id[0] :][:30]

    def load_y():
        early.append(loaded.wait(0.1))
        return y

    slow = da.from_delayed(dask.delayed(load_y)(), (N,), float)
    with dask.config.set(scheduler="threads", num_workers=3):
        OLS().fit(da.map_blocks(load_X, chunks=((30,) * 10, (4,)), meta=np.zeros((0, 0))), slow)
    assert early == [False]


def on_persisted(X, y, labels):
    result = kfold(OLS(), X, y, folds=labels)
    rows = (
        result.residuals,
        result.to_frame().loss,
        OLS().fit(X + 1, y).predict(X),
        loo(Mean(), X[X[:, 0] > 0]).losses,
    )
    return [np.asarray(values).tobytes() for values in rows], loo(KernelDensity(1), X).risk


def test_a_cluster_gives_the_same_bits_though_a_worker_dies(tmp_path):
    from distributed import Client, LocalCluster

    X, y, _ = sample(singletons=[150])
    dd.from_pandas(pd.DataFrame(X, columns=list("abcde")).assign(y=y), 12).to_parquet(tmp_path / "data")
    frame, flag, parent = dd.read_parquet(tmp_path / "data"), tmp_path / "killed", os.getpid()

    def fatal_once(observed, prediction):
        if y[200] in observed and os.getpid() != parent and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), 9)
        return np.abs(observed - prediction)

    def bits():
        X, y = frame[list("abcde")], frame.y
        result = loo(OLS(), X, y, loss=fatal_once)
        best = select(Ridge(), X, y, grid=[1, 10], folds=3, rng=0)
        gathered = loo(KernelRegression(0.5), frame.a, y).risk
        persisted = on_persisted(lazy(sample()[0]).persist(), y.persist(), lazy(np.arange(N) % 3).persist())
        rows = result.residuals.compute().tobytes()
        return result.risk, result.interval(), rows, best.risk, gathered, persisted

    expected = bits()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "local_directory": str(tmp_path)}
    brief = dask.config.set({"distributed.comm.timeouts.connect": "5s"})  # a peer may dial the dead worker
    with brief, LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster):
        assert bits() == expected
    assert flag.exists()
