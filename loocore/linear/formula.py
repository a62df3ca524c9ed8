"""Held-out residuals in closed form, without the cancellation in 1 - h."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import norms
from loocore.core.blas import interruptible
from loocore.core.types import Floats

_MAX_AMPLIFICATION = 1e4  # of rounding errors


class Formula(NamedTuple):
    """For groups of one kind. A group's held-out residuals solve (I - H) r = (I - H) y on its own rows.

    I - H is a sum of non-negative terms: the null space, and alpha / (s^2 + alpha) along each singular
    vector. Essential rows have no part in the null space, so alpha cancels and may be 0.
    """

    values: Floats  # the singular values s
    coordinates: Floats  # (axes, responses): y along the singular vectors, then the null space
    vectors: Floats  # (groups, size, axes): the rows along the same
    errors: Floats  # (groups, axes): of `vectors`, in units of rounding
    essential: bool
    roots: Floats  # (groups, size, 1): of the weights
    y: Floats  # (groups, size, responses), shifted
    others: Floats  # (groups, responses): the norm of y outside the group, which a refit's error scales with

    def residuals(self, alphas: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Shaped (groups, penalties, size, responses), and whether to trust each group's at each penalty.

        `alphas` has a row for each group, or one row for all.
        """
        groups, size, axes = self.vectors.shape
        return interruptible((size, groups * axes), self._residuals, alphas)

    def _residuals(self, alphas: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        root, vectors = np.sqrt(alphas)[..., None], self.vectors
        damped = np.hypot(self.values, root)
        least = damped.min(axis=2, keepdims=True, initial=np.inf)
        factors = np.full((*alphas.shape, len(self.coordinates)), 0.0 if self.essential else 1.0)
        factors[..., : len(self.values)] = ((least if self.essential else root) / damped) ** 2
        energy = np.einsum("gsa,gsa->ga", vectors, vectors)[:, None]
        if vectors.shape[1] == 1:
            squares = _sums(energy, factors[:, :, None])[..., 0]
            axes = np.ones((1, 1, 1, 1))
        else:
            squares, axes = _eigh(vectors[:, None] * factors[:, :, None] @ vectors[:, None].swapaxes(2, 3))
        damped_y = factors[:, :, None] * self.coordinates.T
        weighted = axes @ (axes.swapaxes(2, 3) @ _sums(vectors, damped_y) / squares[..., None])
        residuals = weighted / self.roots[:, None]

        # The rounding error, to first order.
        error = _sums(self.errors[:, None], np.abs(damped_y))
        reach = np.sqrt(_sums(energy, factors[:, :, None] ** 2))
        error += reach * (norms(self.coordinates) + norms(weighted, axis=2)[:, :, None])
        if self.essential:  # their part in the null space shows how far that has mixed with a tiny value
            null = slice(len(self.values), None)
            mixing = np.sqrt(energy[:, :, null].sum(axis=2)) / np.finfo(float).eps
            error += reach * mixing[..., None, None] * norms(self.coordinates[null])
        error = error / np.abs(squares[..., :1, None]) / self.roots[:, None]
        size = np.minimum(np.abs(residuals), np.abs(self.y[:, None] - residuals)) + self.others[:, None, None]
        trusted = (np.isfinite(residuals) & (error <= _MAX_AMPLIFICATION * size)).all(axis=(2, 3))
        return residuals, trusted & (squares[..., 0] > 1e-140)  # or `reach` would underflow


def _eigh(matrices: Floats) -> tuple[Floats, Floats]:
    """If it does not converge, the values are 0. Those are not trusted, so the groups are refitted."""
    try:
        return np.linalg.eigh(matrices)
    except np.linalg.LinAlgError:
        return np.zeros(matrices.shape[:-1]), matrices


def _sums(rows: Floats, columns: Floats) -> Floats:
    """(groups, i, axes) and (groups or 1, penalties, j, axes) give (groups, penalties, i, j)."""
    if len(columns) == 1:
        return np.tensordot(rows, columns[0], (2, 2)).swapaxes(1, 2)
    return rows[:, None] @ columns.swapaxes(2, 3)
