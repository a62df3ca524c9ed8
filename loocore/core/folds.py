"""Partitions of the rows: at random, in blocks or by labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data, collected, common_index, is_missing, require_unmasked, row_index
from loocore.core.lazy import cached_property, load
from loocore.core.types import Seed
from loocore.native.common.folds import deal_folds, group_rows

FEW_FOLDS = 256  # beyond this, evening out dealt folds costs more than a shuffle


@dataclass(frozen=True)
class Folds:
    """A partition of the rows into `count` folds, none empty."""

    labels: NDArray[np.int32]  # from 0 to count - 1
    count: int
    may_be_dependent: bool = False  # the caller chose them, so a fold's rows may resemble each other

    @cached_property
    def groups(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """`(order, starts)`: fold k holds rows `order[starts[k]:starts[k + 1]]`, ascending."""
        return group_rows(self.labels, self.count)


def numbered(labels: NDArray[np.integer]) -> Folds:
    """The partition by labels that are small and not negative. It needs no sort."""
    small = labels.astype(np.int32)
    present = np.bincount(small) > 0
    renumbered = small if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[small]
    return Folds(renumbered, int(present.sum()))


def require_fold_count(count: int, rows: int, unit: str = "rows") -> None:
    if not 2 <= count <= rows:
        raise ValueError(f"folds must be from 2 to the number of {unit}, {rows}, not {count}")


def random_folds(count: int, rows: int, rng: Seed, unit: str = "rows") -> Folds:
    require_fold_count(count, rows, unit)
    generator = load("numpy.random").default_rng(rng)
    if count <= FEW_FOLDS:
        return Folds(deal_folds(rows, count, generator.bit_generator), count)
    return Folds((generator.permutation(rows) % count).astype(np.int32), count)


def contiguous_folds(count: int, rows: int) -> Folds:
    return Folds((np.arange(rows) * count // rows).astype(np.int32), count)


def labelled_folds(given: Any, name: str, data: Data) -> Folds:
    """From the argument `name`, which has a label of any kind for each row."""
    rows = len(data.X)
    given = collected(given, name)
    common_index(X=data.index, **{name: row_index(given)})
    require_unmasked(given, name)
    try:
        labels = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} must hold one label a row, not lists of rows") from error
    if labels.shape != (rows,):
        found = f"its shape is {labels.shape}" if labels.ndim else f"it is {given!r}"
        others = "an integer, a splitter or " if name == "folds" else ""
        raise ValueError(f"{name} must be {others}one label for each of the {rows} rows; {found}")
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < rows:
        return numbered(labels)
    if labels.dtype.kind == "O" or (labels.dtype.kind in "USf" and isinstance(given, list | tuple)):
        # From the caller's own list, since NumPy turns NaN among strings into "nan", and can round
        # distinct large integers to one float.
        return _object_folds(labels.tolist() if labels.dtype.kind == "O" else given, name)
    if (missing := labels != labels).any():
        raise ValueError(f"{name} has a missing label in row {np.argmax(missing)}")
    distinct, numbers = np.unique(labels, return_inverse=True)
    return Folds(numbers.astype(np.int32), len(distinct))


def _object_folds(labels: Sequence[Any], name: str) -> Folds:
    """Hashing spares a sort of n Python objects."""
    distinct = dict.fromkeys(labels)
    if any(map(is_missing, distinct)):
        raise ValueError(f"{name} has a missing label in row {list(map(is_missing, labels)).index(True)}")
    try:
        number = {label: place for place, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise TypeError(f"{name} mixes labels of different kinds: {error}") from None
    return Folds(np.fromiter(map(number.get, labels), np.int32, len(labels)), len(number))
