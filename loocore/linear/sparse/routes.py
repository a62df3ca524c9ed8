"""Choose how to solve a table: by its rows if it is wide, by absorbing if it is tall, or as dense columns."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from loocore.core.arrays import raise_unless_finite
from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.linear.design import MAX_SIDE
from loocore.linear.sparse.absorbing import Absorbing
from loocore.linear.sparse.table import Table, as_matrix
from loocore.linear.trust import LAST_RESORT_GAIN, MAX_GAIN, Untrusted, require
from loocore.linear.wide.dual import Dual

T = TypeVar("T")
Solver = Absorbing | Dual

# The careful route needs dense columns. The more that would cost, the more rounding errors may grow instead.
_CHEAP_WORK = 2e9  # about a second
_MAX_DENSE = 2**27  # numbers
_MAX_GAIN_IF_COSTLY = 1e7
_MAX_WEIGHT_RATIO = 1e12  # beyond it, light rows are lost among heavy ones


def _sides(table: Table) -> tuple[int, int]:
    return len(table.design.X), table.design.terms + table.levels.columns


def can_be_dense(table: Table) -> bool:
    return math.prod(_sides(table)) <= _MAX_DENSE and min(_sides(table)) <= MAX_SIDE


def _most_gain(table: Table) -> float:
    if not can_be_dense(table):
        return LAST_RESORT_GAIN
    return MAX_GAIN if math.prod(_sides(table)) * min(_sides(table)) <= _CHEAP_WORK else _MAX_GAIN_IF_COSTLY


@algebra
def run(
    data: Data, table: Table, threads: int, job: Callable[[Solver], T], dense_job: Callable[[Data], T]
) -> T:
    """The last resort is `dense_job`, on the dense columns and then the table's sparse ones made dense."""
    design, weights = table.design, table.design.weights
    with suppress(Untrusted):
        if weights is not None and can_be_dense(table):
            require(weights.max() <= _MAX_WEIGHT_RATIO * weights.min(where=weights > 0, initial=np.inf))
        if table.is_wide:
            return job(Dual(design, as_matrix(table.levels), _most_gain(table), threads))
        return job(Absorbing(table, _most_gain(table), threads))
    raise_unless_finite(design.X, design.responses)
    if not can_be_dense(table):
        raise ValueError(
            "X has nearly dependent columns or rows, or values or weights of hugely different sizes. That "
            f"needs dense columns, with over {_MAX_DENSE:,} entries. Raise the penalty, or drop such columns"
        )
    dense = np.hstack([data.X, as_matrix(table.levels).toarray()])
    return dense_job(replace(data, X=dense, sparse=None, columns=None))
