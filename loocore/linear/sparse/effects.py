"""Cross terms of a table's fit, from a hat matrix that is a sum of sparse and thin parts."""

from typing import Any, NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.linear.sparse.solution import Solution
from loocore.linear.sparse.table import as_matrix, one_hot

_DENSE_SHARE = 0.05  # of entries, from which dense products are faster


class Part(NamedTuple):
    """E M E', where E is `rows @ mix`. Either may be sparse."""

    rows: Any
    mix: Any  # None is the identity
    middle: Floats  # M, or its diagonal

    def whole(self) -> Floats:
        mixed = self.rows if self.mix is None else self.rows @ self.mix
        return np.asarray(
            mixed @ _dense(mixed * self.middle if self.middle.ndim == 1 else mixed @ self.middle).T
        )


def parts_of(solution: Solution) -> list[Part]:
    """They add up to Z S Z', where S inverts the penalised Gram matrix of all columns Z."""
    solver, levels, transform = solution.solver, solution.design.levels, solution.transform
    parts = []
    if transform.size > 0:
        parts.append(Part(solution.mapped_rows(transform), None, np.ones(transform.shape[1])))
    if levels.codes is None:
        return [*parts, Part(levels.others, None, solver.inverse)]
    absorbed, means = one_hot(levels.codes[:, None], levels.count), solver.sums.means
    parts.append(Part(absorbed, None, solver.inverses))
    if means is not None:
        centring = scipy.sparse.vstack([means * -solver.kept[:, None], scipy.sparse.identity(means.shape[1])])
        parts.append(Part(as_matrix(levels), _compact(scipy.sparse.csr_array(centring)), solver.inverse))
        if solver.alpha > 0 and solver.null is not None:
            parts.append(
                Part(absorbed, _compact(means * solver.inverses[:, None]), solver.alpha * solver.null)
            )
    return parts


def trace_of(a: Part, b: Part, u: Floats, v: Floats) -> float:
    """The sum over all i and j of `u_i A_ij B_ij v_j`."""
    if a.middle.ndim > b.middle.ndim:
        a, b = b, a
    left = _between(a, b, u)
    right = left if v is u else _between(a, b, v)
    if b.middle.ndim == 1:
        return float(a.middle @ ((left * right) @ b.middle))
    if a.middle.ndim == 1:
        return float((_dense(_times(left.T, right * a.middle[:, None])) * b.middle).sum())
    first = _times(a.middle, _dense(left))
    return float(np.einsum("ij,ij", first, first.T if a is b and v is u else _times(_dense(right), b.middle)))


def _between(a: Part, b: Part, scales: Floats) -> Any:
    """E_a' diag(scales) E_b."""
    if isinstance(a.rows, np.ndarray) and not isinstance(b.rows, np.ndarray):
        return _between(b, a, scales).T
    product = _times(_scaled(a.rows, scales).T, b.rows)
    if b.mix is not None:
        product = _times(product, b.mix)
    return product if a.mix is None else _times(a.mix.T, product)


def _scaled(rows: Any, scales: Floats) -> Any:
    if isinstance(rows, np.ndarray):
        return rows * scales[:, None]
    values = rows.data * np.repeat(scales, np.diff(rows.indptr))
    return scipy.sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)


def _times(left: Any, right: Any) -> Any:
    are_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return lapack.product(left, right) if are_dense else _compact(left @ right)


def _compact(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray) or matrix.nnz < _DENSE_SHARE * matrix.shape[0] * matrix.shape[1]:
        return matrix
    return matrix.toarray()


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
