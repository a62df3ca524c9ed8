"""Ways to say which rows are held out together."""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data, common_index, is_missing, require_collected, require_unmasked, row_index
from loocore.core.lazy import cached_property, load
from loocore.core.types import Seed
from loocore.native.common.folds import deal_folds, group_rows

_FEW_FOLDS = 256  # beyond this, evening out dealt folds costs more than a shuffle


@dataclass(frozen=True)
class Folds:
    """A partition of the rows into `count` folds, none empty."""

    labels: NDArray[np.int32]  # from 0 to count - 1
    count: int

    @cached_property
    def groups(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """`(order, starts)`: fold k holds rows `order[starts[k]:starts[k + 1]]`, ascending."""
        return group_rows(self.labels, self.count)


def as_folds(folds: Any, data: Data, rng: Seed) -> Folds | None:
    """The partition that `folds` describes, or None if that is leave-one-out."""
    rows = len(data.X)
    if isinstance(folds, numbers.Integral):
        result = _random_folds(int(folds), rows, rng)
    elif _is_splitter(folds):
        result = _split_folds(folds, data)
    else:
        common_index(X=data.index, folds=row_index(folds))
        result = _labelled_folds(folds, rows)
    if result.count < 2:
        raise ValueError("folds puts every row in one fold, which leaves nothing to fit on")
    if data.weights is not None and np.count_nonzero(np.bincount(result.labels, data.weights)) < 2:
        raise ValueError("one fold holds all rows of positive weight, which leaves nothing to fit on")
    return None if result.count == rows else result


def _is_splitter(folds: Any) -> bool:
    """Text, tensors and a series with the label "split" have that attribute too."""
    if isinstance(folds, str | bytes | type) or hasattr(folds, "__array__"):
        return False
    return hasattr(folds, "split")


def _random_folds(count: int, rows: int, rng: Seed) -> Folds:
    if not 2 <= count <= rows:
        raise ValueError(f"folds must be from 2 to the number of rows, {rows}, not {count}")
    generator = load("numpy.random").default_rng(rng)
    if count <= _FEW_FOLDS:
        return Folds(deal_folds(rows, count, generator.bit_generator), count)
    return Folds((generator.permutation(rows) % count).astype(np.int32), count)


def _labelled_folds(given: Any, rows: int) -> Folds:
    require_collected(given, "folds")
    require_unmasked(given, "folds")
    try:
        labels = np.asarray(given)
    except ValueError as error:
        raise ValueError(
            "folds must hold one label a row, not lists of rows; or pass the splitter"
        ) from error
    if labels.shape != (rows,):
        found = f"its shape is {labels.shape}" if labels.ndim else f"it is {given!r}"
        raise ValueError(
            f"folds must be an integer, a splitter or one label for each of the {rows} rows; {found}"
        )
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < rows:  # no need to sort
        small = labels.astype(np.int32)
        present = np.bincount(small) > 0
        renumbered = small if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[small]
        return Folds(renumbered, int(present.sum()))
    if labels.dtype.kind == "O" or (labels.dtype.kind in "USf" and isinstance(given, list | tuple)):
        # From the caller's own list, since NumPy turns NaN among strings into "nan", and can round
        # distinct large integers to one float.
        return _object_folds(labels.tolist() if labels.dtype.kind == "O" else given)
    if (missing := labels != labels).any():
        raise ValueError(f"folds has a missing label in row {np.argmax(missing)}")
    distinct, numbers = np.unique(labels, return_inverse=True)
    return Folds(numbers.astype(np.int32), len(distinct))


def _object_folds(labels: Sequence[Any]) -> Folds:
    """Hashing spares a sort of n Python objects."""
    distinct = dict.fromkeys(labels)
    if any(map(is_missing, distinct)):
        raise ValueError(f"folds has a missing label in row {list(map(is_missing, labels)).index(True)}")
    try:
        number = {label: place for place, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise TypeError(f"folds mixes labels of different kinds: {error}") from None
    return Folds(np.fromiter(map(number.get, labels), np.int32, len(labels)), len(number))


def _splits(splitter: Any, data: Data) -> Iterator[Any]:
    try:
        yield from splitter.split(data.X, data.y)
    except ValueError as error:
        if "'groups'" not in str(error):
            raise
        name = type(splitter).__name__
        raise ValueError(f"{name} needs groups; pass one group label a row as folds instead") from error


def _split_folds(splitter: Any, data: Data) -> Folds:
    rows = len(data.X)
    labels = np.full(rows, -1, np.int32)
    count = 0
    for train, test in _splits(splitter, data):
        held, trained = np.zeros((2, rows), bool)
        held[test] = trained[train] = True
        if (labels[test] >= 0).any() or (held == trained).any() or len(train) + len(test) != rows:
            raise ValueError(
                f"folds must partition the rows and train on all the others; split {count} of "
                f"{type(splitter).__name__} does not"
            )
        labels[test] = count
        if len(test) > 0:
            count += 1
    if (labels < 0).any():
        raise ValueError(f"folds must partition the rows, but no test set holds row {np.argmin(labels)}")
    return Folds(labels, count)
