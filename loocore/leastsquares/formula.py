"""Held-out residuals in closed form, without the cancellation in 1 - h."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.leastsquares.design import norms
from loocore.types import Floats

_MAX_AMPLIFICATION = 1e4  # of rounding errors


class Formula(NamedTuple):
    """For groups of one size. A group's held-out residuals solve (I - H) r = (I - H) y on its own rows.

    I - H is a sum of non-negative terms: the null space, and alpha / (s^2 + alpha) along each singular
    vector. Essential rows have no part in the null space, so alpha cancels and may be 0.
    """

    values: Floats  # the singular values s
    coordinates: Floats  # (axes, responses): y along the singular vectors, then the null space
    vectors: Floats  # (groups, size, axes): the rows along the same
    errors: Floats  # (groups, axes): of `vectors`, in units of rounding
    essential: NDArray[np.bool_]  # (groups, 1)
    roots: Floats  # (groups, size, 1): of the weights
    y: Floats  # (groups, size, responses), shifted
    others: (
        Floats  # (groups, 1, responses): the norm of y outside the group, which a refit's error scales with
    )

    def residuals(self, alphas: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Shaped like y, and whether to trust each group's."""
        root = np.sqrt(alphas)[:, None]
        damped = np.hypot(self.values, root)
        least = damped.min(axis=1, keepdims=True, initial=np.inf)
        factors = np.repeat(1.0 - self.essential, len(self.coordinates), axis=1)
        factors[:, : len(self.values)] = (np.where(self.essential, least, root) / damped) ** 2
        scaled = self.vectors * factors[:, None]
        squares, axes = np.linalg.eigh(scaled @ self.vectors.transpose(0, 2, 1))
        right = (scaled.reshape(-1, scaled.shape[2]) @ self.coordinates).reshape(self.y.shape)
        weighted = axes @ (axes.transpose(0, 2, 1) @ right / squares[:, :, None])
        residuals = weighted / self.roots

        # The rounding error, to first order.
        reach = norms(scaled.reshape(len(scaled), -1), axis=1)[:, None]
        error = (factors * self.errors) @ np.abs(self.coordinates)
        error += reach * (norms(self.coordinates) + norms(weighted, axis=1))
        error = (error / np.abs(squares[:, :1]))[:, None] / self.roots
        size = np.minimum(np.abs(residuals), np.abs(self.y - residuals)) + self.others
        trusted = (np.isfinite(residuals) & (error <= _MAX_AMPLIFICATION * size)).all(axis=(1, 2))
        return residuals, trusted & (squares[:, 0] > 1e-250)
