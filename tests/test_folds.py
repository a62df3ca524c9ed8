from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_array_equal
from sklearn import model_selection

from loocore.core.inputs import Data
from loocore.core.schemes import as_folds


def split(folds, rows=6, rng=None, weights=None):
    return as_folds(folds, Data(np.zeros((rows, 1)), np.arange(rows) % 2.0, weights), rng)


class Splits:
    def __init__(self, *splits):
        self.split = lambda X, y: splits


class Tensor:
    def __array__(self, dtype=None, copy=None):
        return np.array([2, 0, 2, 1, 0, 1])

    def split(self, size):
        return np.split(np.asarray(self), size)


@pytest.mark.parametrize(("rows", "count"), [(3, 2), (10, 9), (1003, 10), (1003, 256), (1003, 257)])
def test_random_folds_are_balanced_and_seeded(rows, count):
    folds = split(count, rows, rng=1)
    sizes = np.bincount(folds.labels)
    assert len(sizes) == folds.count == count and np.ptp(sizes) <= 1
    assert_array_equal(folds.labels, split(np.int64(count), rows, np.random.default_rng(1)).labels)


@pytest.mark.parametrize(("rows", "count", "splits"), [(5, 2, 10), (5, 3, 30), (6, 3, 90)])
def test_every_balanced_split_is_equally_likely(rng, rows, count, splits):
    seen = Counter(split(count, rows, rng).labels.tobytes() for _ in range(100 * splits))
    assert len(seen) == splits
    assert scipy.stats.chisquare(list(seen.values())).pvalue > 1e-3


def test_one_row_a_fold_is_leave_one_out():
    assert split(6) is split(list("fedcba")) is split(model_selection.LeaveOneOut()) is None


@pytest.mark.parametrize(
    "labels",
    [
        [2, 0, 2, 1, 0, 1],
        [5, 0, 5, 3, 0, 3],
        [10**12, -1, 10**12, 7, -1, 7],
        [2.5, 0.1, 2.5, 1.0, 0.1, 1.0],
        [2**63 + 2, 1, 2**63 + 2, 2**63 + 1, 1, 2**63 + 1],
        Tensor(),
        np.char.array(list("cacbab")),
        pd.Series([2, 0, 2, 1, 0, 1], index=["split", *"vwxyz"]),
        list("cacbab"),
        np.array(list("cacbab")),
        np.array([2, 0, 2, 1, 0, 1], "datetime64[D]"),
        pd.Series(list("cacbab"), dtype="category"),
        pd.Series([2, 0, 2, 1, 0, 1], dtype="Int64"),
        pl.Series(list("cacbab"), dtype=pl.Categorical),
    ],
)
def test_labels_of_any_kind(labels):
    folds = split(labels)
    assert folds.count == 3
    assert_array_equal(folds.labels, [2, 0, 2, 1, 0, 1])
    assert_array_equal(np.concatenate(folds.groups), [1, 4, 3, 5, 0, 2, 0, 2, 4, 6])


def test_labels_are_copied():
    labels = np.arange(6, dtype=np.int32) % 2
    assert not np.shares_memory(split(labels).labels, labels)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, np.nan, 0, 1, 0],
        [0, 1, None, 0, 1, 0],
        ["a", "b", np.nan, "a", "b", "a"],
        np.array([0, 1, "NaT", 0, 1, 0], "datetime64[D]"),
        np.ma.masked_equal([0, 1, 9, 0, 1, 0], 9),
        pd.Series(["a", "b", None, "a", "b", "a"], dtype="string"),
        pd.Series(["a", "b", None, "a", "b", "a"], dtype="category"),
        pl.Series(["a", "b", None, "a", "b", "a"]),
    ],
)
def test_missing_labels(labels):
    with pytest.raises(ValueError, match=r"folds has a (missing label|masked value) in row 2"):
        split(labels)


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(4, shuffle=True, random_state=0),
        model_selection.StratifiedKFold(3),
        model_selection.PredefinedSplit(np.arange(14) // 5),
    ],
)
def test_splitters(splitter):
    labels = split(splitter, 14).labels
    for fold, (_, test) in enumerate(splitter.split(np.zeros(14), np.arange(14) % 2)):
        assert_array_equal(np.flatnonzero(labels == fold), test)


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "from 2 to the number of rows"),
        (7, "from 2 to the number of rows"),
        (3.0, "must be an integer.*it is 3.0"),
        (model_selection.KFold, "must be an integer.*it is <class"),
        (model_selection.GroupKFold(2), "GroupKFold needs groups; pass one label a row as groups"),
        ("loo", "must be an integer"),
        (b"loo", "must be an integer"),
        (pd.DataFrame({"split": [0, 1] * 3}), r"its shape is \(6, 1\)"),
        (None, "must be an integer"),
        ([0, 1], "one label for each of the 6 rows"),
        ([[0, 1], [2, 3, 4, 5]], "not lists of rows"),
        ([4] * 6, "every row in one fold"),
        (model_selection.TimeSeriesSplit(2), "must partition"),
        (model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), "must partition"),
        (model_selection.PredefinedSplit([0, 0, 1, 1, -1, 1]), "no test set holds row 4"),
        (Splits(([0, 1, 2], [0, 1, 2]), ([3, 4, 5], [3, 4, 5])), "train on all the others"),
    ],
)
def test_what_is_no_partition_is_refused(folds, message):
    with pytest.raises(ValueError, match=message):
        split(folds)


def test_mixed_labels_are_refused():
    with pytest.raises(TypeError, match="folds mixes labels"):
        split([1, "1", 2, 2, 1, "1"])


def test_every_fold_needs_weight_outside_it():
    with pytest.raises(ValueError, match="one fold holds all rows of positive weight"):
        split([0, 0, 1, 1, 2, 2], weights=np.array([1.0, 1, 0, 0, 0, 0]))
