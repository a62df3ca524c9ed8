"""A partition of rows that Dask holds."""

import numbers
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.chunks import Chunks, InDask, InMemory, Labels, Source, length_of, reduce_one, sources_of
from loocore.core.dealing import deal
from loocore.core.folds import FEW_FOLDS, Folds, labelled_folds, require_fold_count
from loocore.core.gathering import Graph, NeedsAllRows, is_dask
from loocore.core.inputs import Data, check_count, row_index
from loocore.core.lazy import load
from loocore.core.schemes import as_folds, require_two_folds
from loocore.core.splitters import is_splitter
from loocore.core.types import Seed

MAX_FOLDS = 4096  # each has a summary in every chunk, and a fit of its own


@dataclass(frozen=True)
class ChunkFolds:
    """As `Folds`, whose labels each chunk gets for its own rows."""

    labels: Source
    count: int
    may_be_dependent: bool = False

    def without_rows(self) -> Folds:
        return Folds(np.zeros(0, np.int32), self.count, self.may_be_dependent)


def require_chunked_scheme(folds: Any, groups: Any, gap: Any) -> None:
    """Before any pass."""
    if groups is not None:
        raise NeedsAllRows("groups=")
    if check_count(gap, "gap", 0):
        raise NeedsAllRows("gap=")
    if is_splitter(folds):
        raise NeedsAllRows("a splitter as folds")
    if isinstance(folds, numbers.Integral):
        _require_few(int(folds))


def as_chunk_folds(folds: Any, chunks: Chunks, rng: Seed) -> ChunkFolds | None:
    """As `as_folds`, and the same split."""
    if is_dask(folds):
        partition = _labelled(folds, chunks.n)
    elif isinstance(folds, numbers.Integral) and int(folds) <= FEW_FOLDS:
        require_fold_count(int(folds), chunks.n)
        partition = ChunkFolds(deal(int(folds), chunks.n, rng), int(folds))
    elif (own := as_folds(folds, _rows(chunks.n), rng)) is not None:
        partition = ChunkFolds(InMemory(_indexed_like(folds, own.labels)), own.count, own.may_be_dependent)
    else:
        return None
    _require_few(partition.count)
    return None if partition.count == chunks.n else partition


def _require_few(count: int) -> None:
    if count > MAX_FOLDS:
        raise NeedsAllRows(f"a split into over {MAX_FOLDS:,} folds")


def _rows(count: int) -> Data:
    """Data that only have a length."""
    return Data(np.empty((count, 0)))


class _Numbered(NamedTuple):
    """A `Source` that gives each label's place among the distinct ones."""

    given: InDask
    distinct: NDArray[Any]

    @property
    def graph(self) -> Graph:
        return self.given.graph

    def task(self, start: int, stop: int) -> tuple[Any, ...]:
        return partial(_numbered, self.distinct), self.given.task(start, stop)


def _labelled(labels: Any, rows: int) -> ChunkFolds:
    """It takes a pass over the labels alone."""
    source = sources_of([labels])[0] if labels.ndim == 1 else None
    if not isinstance(source, InDask) or length_of(source) != rows:
        found = f"{labels.ndim} dimensions" if source is None else length_of(source)
        raise ValueError(f"folds must hold one label for each of the {rows} rows; it has {found}")
    distinct = reduce_one(source, _distinct, lambda parts: _distinct(np.concatenate(parts)))
    require_two_folds(len(distinct))
    return ChunkFolds(_Numbered(source, distinct), len(distinct), may_be_dependent=True)


def _as_numbered(labels: Any, count: int) -> Labels | None:
    """Labels that are whole numbers below the count need no sort or search."""
    values = np.asanyarray(labels)
    is_plain = type(values) is np.ndarray and values.dtype.kind in "iu"
    return values.astype(np.int32) if is_plain and 0 <= values.min() <= values.max() < count else None


def _own_folds(labels: Any) -> tuple[Folds, NDArray[Any]]:
    """Of some rows, and the label of each, ascending."""
    folds = labelled_folds(labels, "folds", _rows(len(labels)))
    holders = np.empty(folds.count, np.intp)
    holders[folds.labels] = np.arange(len(labels))
    return folds, np.asarray(labels)[holders]


def _distinct(labels: Any) -> NDArray[Any]:
    if (numbers := _as_numbered(labels, MAX_FOLDS)) is not None:
        return np.flatnonzero(np.bincount(numbers)).astype(np.asarray(labels).dtype)
    distinct = _own_folds(labels)[1]
    _require_few(len(distinct))
    return distinct


def _indexed_like(labels: Any, numbers: Labels) -> Any:
    """A series keeps its index, which must be that of X."""
    index = row_index(labels)
    return numbers if index is None else load("pandas").Series(numbers, index, copy=False)


def _numbered(distinct: NDArray[Any], labels: Any) -> Any:
    return _indexed_like(labels, _places(distinct, labels))


def _places(distinct: NDArray[Any], labels: Any) -> Labels:
    count = len(distinct)
    if np.array_equal(distinct, range(count)) and (numbers := _as_numbered(labels, count)) is not None:
        return numbers
    folds, own = _own_folds(labels)
    places = np.searchsorted(distinct, own).clip(max=count - 1)
    if not np.array_equal(distinct[places], own):
        raise ValueError("folds has labels that it did not have when it was first computed")
    return places.astype(np.int32)[folds.labels]
