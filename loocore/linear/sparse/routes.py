"""Choose how to solve a table: by its rows if it is wide, by absorbing if it is tall, or as dense columns."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from loocore.core.arrays import raise_unless_finite
from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.linear.design import MAX_SIDE
from loocore.linear.dual import Dual
from loocore.linear.sparse.absorbing import Absorbing
from loocore.linear.sparse.table import Table, as_matrix
from loocore.linear.trust import MAX_GAIN, Untrusted, require

T = TypeVar("T")
Solver = Absorbing | Dual

_MAX_GAIN_IF_LARGE = 1e10
_CHEAP_WORK = 2e9  # for the careful route on dense columns: about a second
_MAX_DENSE = 2**26  # numbers


@algebra
def run(
    data: Data, table: Table, threads: int, job: Callable[[Solver], T], dense_job: Callable[[Data], T]
) -> T:
    """The last resort is `dense_job`, on the dense columns and then the table's sparse ones made dense."""
    design = table.design
    rows, columns = len(design.X), design.terms + table.levels.columns
    is_small = rows * columns * min(rows, columns) <= _CHEAP_WORK and rows * columns <= _MAX_DENSE / 4
    most_gain = MAX_GAIN if is_small else _MAX_GAIN_IF_LARGE
    with suppress(Untrusted):
        require(not (is_small and design.has_bands))
        if table.is_wide:
            return job(Dual(design, as_matrix(table.levels), most_gain, threads))
        return job(Absorbing(table, most_gain, threads))
    raise_unless_finite(design.X, design.responses)
    if rows * columns > _MAX_DENSE or min(rows, columns) > MAX_SIDE:
        raise ValueError(
            "X is too large to be made dense, and too ill-conditioned to be solved otherwise: "
            "raise the penalty, or bring the scales of X, y and the weights closer to 1"
        )
    dense = np.hstack([data.X, as_matrix(table.levels).toarray()])
    return dense_job(replace(data, X=dense, sparse=None, columns=None))
