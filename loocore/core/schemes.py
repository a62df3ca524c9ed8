"""Who is held out with whom, and which rows are independent of each other."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from loocore.core.folds import Folds, contiguous_folds, labelled_folds, numbered, random_folds
from loocore.core.inputs import Data, check_count
from loocore.core.splitters import Splits, is_splitter, read_splitter
from loocore.core.types import Seed

_SERIAL_BLOCKS = 20  # few long blocks allow for dependence that outlasts the gap, at little cost in width


@dataclass(frozen=True)
class Gap:
    """Row i is held out with the rows from i - width to i + width. Each row keeps some weight to fit on."""

    width: int  # at least 1


Scheme: TypeAlias = Folds | Gap | None  # None is leave-one-out


def set_groups(data: Data, groups: Any) -> None:
    if groups is None:
        return
    labelled = labelled_folds(groups, "groups", data)
    _require_training_rows(labelled, "groups", "group", data)
    data.groups = None if labelled.count == len(data.X) else labelled.labels


def leave_out(data: Data, gap: Any) -> Scheme:
    """One row at a time with the `gap` rows on each side, or one of the data's groups."""
    width = check_count(gap, "gap", 0)
    if width == 0:
        return None if data.groups is None else _usable(numbered(data.groups), data)
    if data.groups is not None:
        raise ValueError("give groups or a gap, not both")
    counted = range(len(data.X)) if data.weights is None else np.flatnonzero(data.weights)
    first, last = int(counted[0]), int(counted[-1])
    if last - first <= 2 * width:
        raise ValueError(f"a gap of {width} leaves no rows to fit on for row {(first + last) // 2}")
    return Gap(width)


def as_folds(folds: Any, data: Data, rng: Seed) -> Folds | None:
    """The partition that `folds` describes, or None if that is leave-one-out."""
    if isinstance(folds, numbers.Integral):
        return _usable(_dealt(int(folds), data, rng), data)
    if is_splitter(folds):
        partition = read_splitter(folds, data, must_partition=True)
        assert isinstance(partition, Folds)
    else:
        partition = replace(labelled_folds(folds, "folds", data), may_be_dependent=True)
    return _usable(_keeping_groups(partition, data), data)


def as_scheme(folds: Any, gap: Any, data: Data, rng: Seed) -> Scheme | Splits:
    """All that `select` takes."""
    if folds is None:
        return leave_out(data, gap)
    if check_count(gap, "gap", 0):
        raise ValueError("give folds or a gap, not both")
    if not is_splitter(folds):
        return as_folds(folds, data, rng)
    splits = read_splitter(folds, data, must_partition=False)
    return splits if isinstance(splits, Splits) else _usable(_keeping_groups(splits, data), data)


def independent_units(data: Data, scheme: Scheme) -> Folds | None:
    """Sets of rows that may be taken as independent of each other, or None if single rows may."""
    if data.groups is not None:
        return numbered(data.groups)
    if isinstance(scheme, Gap):
        rows = len(data.X)
        return contiguous_folds(min(max(rows // (2 * scheme.width + 1), 2), _SERIAL_BLOCKS), rows)
    return scheme if scheme is not None and scheme.may_be_dependent else None


def describe_scheme(data: Data, scheme: Scheme | Splits) -> str:
    if scheme is None:
        return "leave-one-out"
    if isinstance(scheme, Gap):
        return f"leave-one-out (gap {scheme.width})"
    if isinstance(scheme, Splits):
        return f"{len(scheme.pairs)}-split"
    if data.groups is not None and numbered(data.groups).count == scheme.count:
        return f"leave-one-group-out ({scheme.count:,} groups)"
    return f"{scheme.count}-fold"


def _dealt(count: int, data: Data, rng: Seed) -> Folds:
    if data.groups is None:
        return random_folds(count, len(data.X), rng)
    groups = numbered(data.groups)
    return Folds(random_folds(count, groups.count, rng, "groups").labels[groups.labels], count)


def _keeping_groups(folds: Folds, data: Data) -> Folds:
    if data.groups is not None:
        fold_of_group = np.empty(data.groups.max() + 1, np.int32)
        fold_of_group[data.groups] = folds.labels
        if (is_parted := fold_of_group[data.groups] != folds.labels).any():
            raise ValueError(f"folds splits the group of row {np.argmax(is_parted)}")
    return folds


def _usable(folds: Folds, data: Data) -> Folds | None:
    _require_training_rows(folds, "folds", "fold", data)
    return None if folds.count == len(data.X) else folds


def _require_training_rows(folds: Folds, name: str, part: str, data: Data) -> None:
    require_two_folds(folds.count, name, part)
    if data.weights is not None:
        require_two_weighty_folds(int(np.count_nonzero(np.bincount(folds.labels, data.weights))), part)


def require_two_folds(count: int, name: str = "folds", part: str = "fold") -> None:
    if count < 2:
        raise ValueError(f"{name} puts every row in one {part}, which leaves nothing to fit on")


def require_two_weighty_folds(count: int, part: str = "fold") -> None:
    if count < 2:
        raise ValueError(f"one {part} holds all rows of positive weight, which leaves nothing to fit on")
