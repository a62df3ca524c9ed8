"""Factors and sparse X equal their dense one-hot columns."""

import pickle
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from linear_differential import qr_refit
from linear_oracle import assert_matches, qr_fit, refits
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit
from table_differential import fault

from loocore import OLS, KernelRegression, Ridge, StabilizedOLS, Truncated, Tuned, compare, kfold, loo, select
from loocore.linear.sparse import absorbing, products, routes

pytestmark = pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")


def panel(n=160, sizes=(40, 9, 3), seed=0):
    """With levels seen once, a column that is constant within levels, and two responses."""
    rng = np.random.default_rng(seed)
    codes = [(size * rng.random(n) ** 2).astype(int) for size in sizes]
    frame = pd.DataFrame({"x": rng.normal(size=n) + 2000, "firm": [f"firm {code:03}" for code in codes[0]]})
    frame["size"] = rng.integers(9, size=sizes[0])[codes[0]]
    for place, own in enumerate(codes[1:]):
        frame[f"f{place}"] = pd.Categorical(own)
    return frame, rng.normal(size=(n, 2)) + rng.normal(size=sizes[0])[codes[0], None]


def one_hot(frame):
    """In the order of the frame's columns, as `slope` is."""
    return np.hstack([pd.get_dummies(frame[[name]]).to_numpy(float) for name in frame])


def words(n, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(n, columns)) * (
        rng.random((n, columns)) < 0.9 / np.arange(1, columns + 1) ** 0.6
    )
    X[1], X[2] = X[0], 0
    return X, rng.normal(size=(n, 2))


def tables():
    frame, y = panel()
    yield "factors", (frame, one_hot(frame), y)
    yield "one factor alone", (frame[["firm"]], one_hot(frame[["firm"]]), y)
    X = one_hot(frame[["firm", "f0", "f1"]])
    yield "sparse one-hot", (scipy.sparse.csr_array(X), X, y)
    for name, (X, y) in ("tall text", words(150, 40)), ("wide text", words(60, 200)):
        yield name, (scipy.sparse.csc_matrix(X), X, y)


TABLES = dict(tables())
each_table = pytest.mark.parametrize(("table", "X", "y"), TABLES.values(), ids=TABLES)


@pytest.fixture
def never_dense(monkeypatch):
    monkeypatch.setattr(routes, "raise_unless_finite", Mock(side_effect=AssertionError("it was made dense")))


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.vectorised
def test_random_tables_equal_their_refits(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(absorbing, "_FEW_FOLDS", 0)
    if seed % 3 == 0:  # as for thousands of levels
        monkeypatch.setattr(products, "_SMALL", 0)
    assert fault(seed) is None


@each_table
@pytest.mark.parametrize("alpha", [0, 1e-9, 0.7])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.vectorised
def test_every_scheme_equals_the_dense_one(table, X, y, alpha, weighted, rng, never_dense):
    weights = rng.uniform(0.2, 5, len(y)) * (rng.random(len(y)) > 0.05) if weighted else None
    groups = np.arange(len(y)) // 4
    for verb, options in (
        (loo, {}),
        (loo, {"groups": groups}),
        (loo, {"gap": 2}),
        (kfold, {"folds": groups % 5}),
    ):
        ours, dense = (verb(Ridge(alpha), given, y, weights=weights, **options) for given in (table, X))
        assert_matches(ours, np.array([dense.predictions, dense.residuals]), 1e-9)
        if alpha != 1e-9:  # there the two differ in which rows count as having leverage 1
            assert ours.interval() == pytest.approx(dense.interval(), rel=1e-6)
        if not options:
            assert ours.leverage == pytest.approx(dense.leverage, abs=1e-10)
    fitted, dense = (Ridge(alpha).fit(given, y, weights=weights) for given in (table, X))
    assert fitted.slope == pytest.approx(dense.slope, abs=1e-9)
    assert fitted.intercept == pytest.approx(dense.intercept, rel=1e-9)
    assert fitted.predict(table) == pytest.approx(dense.predict(X), abs=1e-9)


@each_table
@pytest.mark.parametrize("folds", [None, 4, 20, TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("grid", [[0, 0.3, 20], np.logspace(-2, 2, 14)])
def test_select_equals_the_dense_one(table, X, y, folds, grid, never_dense):
    ours, dense = (select(Ridge(), given, y, grid=grid, folds=folds, rng=0) for given in (table, X))
    assert ours.risks == pytest.approx(dense.risks, rel=1e-8)
    assert ours.result.residuals == pytest.approx(dense.result.residuals, abs=1e-8)


@each_table
def test_a_search_with_no_grid_is_as_good_as_the_dense_one(table, X, y):
    for options in {}, {"per_response": True}, {"loss": "absolute", "folds": 3, "rng": 0}:
        ours, dense = (select(Ridge(), given, y, **options) for given in (table, X))
        assert ours.risk == pytest.approx(dense.risk, rel=1e-4)
        assert ours.result.risk == pytest.approx(ours.risk, rel=1e-9)


@each_table
def test_a_penalty_for_each_response(table, X, y, rng):
    y, model = y @ rng.normal(size=(2, 7)), Ridge(np.logspace(-2, 2, 7)[::-1])
    assert loo(model, table, y).residuals == pytest.approx(refitted_by_response(model, X, y), abs=1e-9)
    assert model.fit(table, y).slope == pytest.approx(model.fit(X, y).slope, abs=1e-9)


def refitted_by_response(model, X, y):
    return np.column_stack([loo(Ridge(a), X, own).residuals for a, own in zip(model.alpha, y.T, strict=True)])


def test_tuning_can_be_nested():
    frame, y = panel()
    ours, dense = (
        kfold(Tuned(Ridge(), grid=[0.1, 9]), X, y, folds=3, rng=0) for X in (frame, one_hot(frame))
    )
    assert ours.residuals == pytest.approx(dense.residuals, abs=1e-9)


@pytest.mark.parametrize("alpha", [0, 2])
def test_comparisons_equal_the_dense_ones(alpha):
    frame, y = panel()
    wide = pd.concat([frame, pd.DataFrame(np.random.default_rng(1).normal(size=(len(y), 170)))], axis=1)
    for other in frame[["x"]], frame[["x", "f0", "f1"]], frame[["firm", "f1"]], wide:
        results = (
            [loo(Ridge(alpha), read(own), y) for own in (frame, other)] for read in (pd.DataFrame, one_hot)
        )
        ours, dense = (compare(*pair).interval() for pair in results)
        assert ours == pytest.approx(dense, rel=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-10])
@pytest.mark.parametrize("by_worker", [False, True])
def test_workers_who_alone_link_two_firms_need_no_refit(alpha, by_worker, rng, monkeypatch, never_dense):
    """A chain of firms. Each has two workers who stay, and one who moves on to the next."""
    worker, firm = np.repeat(np.arange(60), 2), np.repeat(np.arange(20), 6) + np.tile([0, 0, 0, 0, 0, 1], 20)
    frame = pd.DataFrame({"x": rng.normal(size=120), "worker": worker.astype(str), "firm": firm.astype(str)})
    y, weights = rng.normal(size=120), rng.uniform(0.5, 2, 120)
    monkeypatch.setattr(absorbing.Absorbing, "fitted", Mock(side_effect=AssertionError("it refitted")))
    labels = worker if by_worker else None
    result = loo(Ridge(alpha), frame, y, groups=labels, weights=weights)
    assert_matches(result, refits(one_hot(frame), y, weights, labels, fit=qr_fit), 1e-10 + 1e3 * alpha)


def test_a_level_seen_once_is_predicted_by_the_plain_mean_of_the_others():
    result = loo(OLS(), pd.Series(list("aaabbc")), [1, 2, 3, 10, 20, 99])
    assert result.predictions == pytest.approx([2.5, 2, 1.5, 20, 10, (2 + 15) / 2])
    assert result.leverage[-1] == 1


@pytest.mark.vectorised
def test_large_tables_equal_refits_and_keep_their_bits_at_any_thread_count(rng):
    frame, y = panel(60_000, (9000, 150))
    one, three = (loo(OLS(), frame, y, n_threads=count) for count in (1, 3))
    assert np.array_equal(one.residuals, three.residuals)
    for row in 0, 59_999, one.leverage.argmax():
        refit = OLS().fit(frame.drop(index=row), np.delete(y, row, axis=0))
        assert one.predictions[row] == pytest.approx(refit.predict(frame[row : row + 1])[0], abs=1e-10)
    fitted = OLS().fit(frame, y)
    left = y - fitted.predict(frame)
    assert one.residuals * (1 - one.leverage[:, None]) == pytest.approx(left, abs=1e-9)
    for name in "firm", "f0":  # the normal equations
        assert pd.DataFrame(left).groupby(frame[name], observed=True).sum().abs().max(axis=None) < 1e-8
    assert one.leverage.sum() == pytest.approx(1 + frame.firm.nunique() + 149)


@pytest.mark.allocator
def test_memory_follows_rows_plus_levels(rng):
    n = 100_000
    frame = pd.DataFrame(
        {name: pd.Categorical(rng.integers(size, size=n)) for name, size in [("a", n // 5), ("b", 300)]}
    )
    y = rng.normal(size=n)
    tracemalloc.start()
    loo(Ridge(1), frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * n


LETTERS = list("bcabcabcbb")


@pytest.mark.parametrize(
    "column",
    [
        pd.array(LETTERS, "string"),
        np.array(LETTERS, object),
        pd.Categorical(LETTERS),
        pd.Categorical([ord(letter) for letter in LETTERS]),
        pd.Categorical([pd.Timestamp(2020, 1, ord(letter) - 96) for letter in LETTERS]),
        pl.Series(LETTERS),
        pl.Series(LETTERS, dtype=pl.Categorical),
        pl.Series(LETTERS, dtype=pl.Enum(list("abc"))),
    ],
    ids=lambda column: str(column.dtype)[:12],
)
def test_every_kind_of_factor(column, rng):
    x, y = rng.normal(size=(2, 10))
    frame = (pl if isinstance(column, pl.Series) else pd).DataFrame({"g": column, "x": x})
    X = np.c_[pd.get_dummies(LETTERS), x]
    assert_matches(loo(OLS(), frame, y), refits(X, y))
    fitted = pickle.loads(pickle.dumps(OLS().fit(frame, y)))
    assert fitted.slope == pytest.approx(OLS().fit(X, y).slope)
    assert fitted.predict(frame[3:5]) == pytest.approx(OLS().fit(X, y).predict(X[3:5]))


def test_predict_matches_levels_by_label_and_gives_unseen_ones_zero():
    fitted = OLS().fit(pd.DataFrame({"g": pd.Categorical([7, 7, 5, 5], [9, 7, 5])}), [1, 3, 10, 12])
    assert fitted.names == [("g", 9), ("g", 7), ("g", 5)]
    assert fitted.slope == pytest.approx([0, -4.5, 4.5])
    for new in pd.DataFrame({"g": [5, 8, 7, 9]}), pl.DataFrame({"g": [5, 8, 7, 9]}):
        assert fitted.predict(new) == pytest.approx([11, 6.5, 2, 6.5])
    with pytest.raises(TypeError, match="column 'g' has levels such as '5', but the fit's are such as 9"):
        fitted.predict(pd.DataFrame({"g": ["5"]}))
    with pytest.raises(TypeError, match="must be a data frame"):
        fitted.predict([[5]])
    with pytest.raises(ValueError, match="has the columns"):
        fitted.predict(pd.DataFrame({"h": [5]}))


def test_dense_and_sparse_fits_predict_for_each_other():
    X, y = words(80, 20)
    X[:, 3] += 1e6
    expected = OLS().fit(X, y).predict(X)
    assert OLS().fit(X, y).predict(scipy.sparse.coo_array(X)) == pytest.approx(expected, abs=1e-9)
    assert OLS().fit(scipy.sparse.csr_array(X), y).predict(X) == pytest.approx(expected, abs=1e-9)


def test_repeated_entries_add_up_and_the_callers_matrix_is_untouched():
    X = scipy.sparse.csr_array(([1.0, 2, 0, 4, 5], [1, 1, 0, 0, 1], [0, 3, 4, 4, 4, 5, 5]), (6, 2))
    y = np.arange(6.0) ** 2
    assert_matches(loo(Ridge(1), X, y), refits(X.toarray(), y, alpha=1))
    assert X.data.tolist() == [1, 2, 0, 4, 5]


def test_a_matrix_of_zeros_predicts_the_mean():
    assert loo(OLS(), scipy.sparse.csr_array((4, 3)), [1, 2, 3, 6]).predictions == pytest.approx(
        [11 / 3, 10 / 3, 3, 2]
    )


def test_a_fit_prints_its_coefficients_by_name():
    frame, y = panel()
    text = repr(OLS().fit(frame, pd.Series(y[:, 0], name="wage")))
    fitted = OLS().fit(frame, y[:, 0])
    slopes = dict(zip(fitted.names, fitted.slope, strict=True))
    lines = {line.rsplit(None, 1)[0].strip(): line.split()[-1] for line in text.splitlines()}
    assert text.startswith("Linear fit of wage")
    assert float(lines["x"]) == pytest.approx(slopes["x"], rel=1e-4)
    assert float(lines["f1 = 2"]) == pytest.approx(slopes["f1", 2], rel=1e-4)
    assert f"firm: least of {frame.firm.nunique()} levels" in lines
    assert "do not determine the slope of size:" in text
    assert "factors and their levels  firm (" in repr(loo(OLS(), frame, y))
    assert len(repr(Ridge(1).fit(np.eye(300), np.eye(300))).splitlines()) < 36


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"g": ["a", "b", None, "a"]}), ValueError, "column 'g' has a missing value in row 2"),
        (pl.DataFrame({"g": ["a", "b", None, "a"]}), ValueError, "column 'g' has a missing value in row 2"),
        (pd.DataFrame({"g": ["a", "b", 3, "a"]}), TypeError, "column 'g' .* row 2 has 3"),
        (pd.DataFrame({"g": ["a", "b", [], "a"]}), TypeError, r"column 'g' .* row 2 has \[\]"),
        (pd.DataFrame({"g": [1, 2, "n/a", 3]}), TypeError, "column 'g' .* row 2 has 'n/a'"),
        (pd.DataFrame({"g": list("abab"), "x": [1, 2, np.inf, 3]}), ValueError, "value in row 2, column 'x'"),
        (scipy.sparse.csr_array(np.diag([1, 2, np.nan, 3])), ValueError, "missing value in row 2, column 2"),
        (scipy.sparse.csr_array(np.diag([1, 2, 1j, 3])), TypeError, "real numbers, not complex"),
    ],
)
def test_bad_input_is_named(X, error, message):
    with pytest.raises(error, match=message):
        loo(OLS(), X, np.arange(4.0))


def test_other_models_refuse_a_factor_by_name():
    class Shrunk(OLS):
        def fit(self, X, y):
            return OLS().fit(X, y / 2)

    frame = pd.DataFrame({"x": np.arange(6.0), "g": pd.Categorical([1, 2] * 3)})
    for model in KernelRegression(1), StabilizedOLS(1, 1), Truncated(OLS(), 9), Shrunk():
        with pytest.raises(TypeError, match=r"column 'g' .* is a factor"):
            loo(model, frame, frame.x)


def test_too_many_levels_or_columns_are_refused():
    rows = np.arange(20_000)
    frame = pd.DataFrame({"a": pd.Categorical(rows // 2), "b": pd.Categorical(rows % 7000)})
    with pytest.raises(ValueError, match=r"7,000 levels between them.*the limit is 6000"):
        loo(OLS(), frame, rows)
    with pytest.raises(ValueError, match="one side to be at most 5000"):
        loo(Ridge(1), scipy.sparse.identity(5001, format="csr"), rows[:5001])


@pytest.mark.parametrize("has_twins", [False, True])
@pytest.mark.parametrize("is_full", [False, True])
def test_a_column_in_raw_units_beside_wide_text(has_twins, is_full, rng, never_dense):
    X, y = words(60, 200)
    X = X if has_twins else X + np.eye(60, 200)
    y = X[:, :5].sum(axis=1) + y[:, 0] / 2
    X = np.c_[X, rng.lognormal(10, 1, (60, 2)) * (rng.random((60, 2)) < (1 if is_full else 0.3))]
    table, weights = scipy.sparse.csr_array(X), np.r_[np.ones(58), 0, 0]
    for labels in np.arange(60), np.arange(60) % 7:
        result = kfold(Ridge(0.5), table, y, folds=labels, weights=weights)
        assert_matches(result, refits(X, y, weights, labels, fit=qr_refit, alpha=0.5))
    expected = qr_refit(X, y[:, None], np.ones(60), X + 1, 0, 0.5)[0][:, 0]
    assert Ridge(0.5).fit(table, y).predict(X + 1) == pytest.approx(expected, abs=1e-9)
    on_grid = select(Ridge(), table, y, grid=np.logspace(-2, 14, 17)).risk
    assert select(Ridge(), table, y).risk <= on_grid * (1 + 1e-4)


def test_a_search_reaches_small_penalties_beside_nearly_dependent_columns(rng):
    codes = rng.integers(12, size=400)
    levels = np.eye(12)[codes]
    X = np.c_[levels, levels * (1000 + 300 * codes + (rng.random(400) < 0.1))[:, None]]
    y = X[:, 12:] @ rng.normal(size=12) + rng.normal(size=400)
    assert select(Ridge(), scipy.sparse.csr_array(X), y).risk == pytest.approx(
        select(Ridge(), X, y).risk, rel=1e-4
    )
