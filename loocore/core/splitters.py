"""Training and test sets that come from a scikit-learn splitter, or from a list of pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property

Pair: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]  # the rows to train on, and those to test

MAX_LISTED_ROWS = 500_000_000  # over all splits that are kept


@dataclass(frozen=True)
class Splits:
    """Pairs that need not partition the rows. A row is scored once for each test set that holds it."""

    pairs: list[Pair]

    @cached_property
    def tested(self) -> NDArray[np.intp]:
        """The test sets, end to end."""
        return np.concatenate([test for _, test in self.pairs])

    @cached_property
    def folds(self) -> Folds:
        """The split of each entry of `tested`."""
        sizes = [len(test) for _, test in self.pairs]
        labels = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return Folds(labels, len(sizes), may_be_dependent=len(sizes) > 1)


def stacked(data: Data, splits: Splits) -> Data:
    """The rows of the test sets, end to end. The copies of a row are a group."""
    tested = splits.tested
    rows = data.take(tested)
    if rows.groups is None and np.bincount(tested).max() > 1:
        rows.groups = tested.astype(np.int32)
    rows.index = None if data.index is None else data.index[tested]
    return rows


def is_splitter(folds: Any) -> bool:
    """Or pairs. Text, tensors and a series with the label "split" have that attribute too."""
    if isinstance(folds, str | bytes | type) or hasattr(folds, "__array__"):
        return False
    if isinstance(folds, list | tuple) and folds and isinstance(folds[0], list | tuple):
        return len(folds[0]) == 2 and np.ndim(folds[0][0]) == 1
    return hasattr(folds, "split") or isinstance(folds, Iterator)


def read_splitter(splitter: Any, data: Data, must_partition: bool) -> Folds | Splits:
    """As folds if they are a partition, which has faster routes."""
    remaining = _pairs(splitter, data)
    labels, count, misfit = _read_partition(remaining, len(data.X))
    if misfit is None and labels.min() >= 0:
        if hasattr(splitter, "split"):
            is_shuffled = bool(getattr(splitter, "shuffle", False))
        else:  # scattered test sets were probably shuffled
            is_shuffled = int(np.count_nonzero(np.diff(labels))) >= count
        return Folds(labels, count, may_be_dependent=not is_shuffled)
    if must_partition:
        reason = f"no test set holds row {np.argmin(labels)}" if misfit is None else f"split {count} does not"
        raise ValueError(f"folds must partition the rows and train on all the others, but {reason}")
    read = ((np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)) for fold in range(count))
    pairs: list[Pair] = []
    listed = 0
    for train, test in chain(read, [] if misfit is None else [misfit], remaining):
        _check_pair(train, test, len(pairs), data)
        pairs.append((train, test))
        listed += len(train) + len(test)
        if listed > MAX_LISTED_ROWS:
            raise ValueError(f"the splits list more than {MAX_LISTED_ROWS:,} rows in all")
    if not pairs:
        raise ValueError("folds gave no split with rows to test")
    if data.weights is not None and not any(data.weights[test].any() for _, test in pairs):
        raise ValueError("every row that folds tests has a weight of zero")
    return Splits(pairs)


def _pairs(splitter: Any, data: Data) -> Iterator[Pair]:
    """Those that test anything."""
    rows = np.arange(len(data.X))
    for place, pair in enumerate(_split(splitter, data)):
        try:
            train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in pair)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"split {place} of folds is not a pair of lists of rows: {error}") from None
        if len(test) > 0:
            yield train, test


def _split(splitter: Any, data: Data) -> Iterator[Any]:
    if not hasattr(splitter, "split"):
        yield from splitter
        return
    groups = [] if data.groups is None else [data.groups]
    try:
        yield from splitter.split(data.X, data.y, *groups)
    except ValueError as error:
        if "'groups'" not in str(error):
            raise
        raise ValueError(f"{type(splitter).__name__} needs groups; pass one label a row as groups") from error


def _read_partition(pairs: Iterator[Pair], rows: int) -> tuple[NDArray[np.int32], int, Pair | None]:
    """Each row's fold or -1, and their count, up to the first pair that does not fit a partition."""
    labels = np.full(rows, -1, np.int32)
    count = 0
    for train, test in pairs:
        held, trained = np.zeros((2, rows), bool)
        held[test] = trained[train] = True
        if (labels[test] >= 0).any() or (held == trained).any() or len(train) + len(test) != rows:
            return labels, count, (train, test)
        labels[test] = count
        count += 1
    return labels, count, None


def _check_pair(train: NDArray[np.intp], test: NDArray[np.intp], place: int, data: Data) -> None:
    if len(train) == 0 or (data.weights is not None and not data.weights[train].any()):
        raise ValueError(f"split {place} of folds leaves nothing to fit on")
    if data.groups is not None and np.isin(data.groups[test], data.groups[train]).any():
        raise ValueError(f"split {place} of folds trains and tests on one group")
