"""Balls of linear predictors and of Gaussian-kernel functions.

Their complexity is bounded by contraction (Ledoux and Talagrand). Their learner is least squares constrained
to the ball, under either loss: the bounds hold for any fit that lies in the ball.
"""

import math
from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.arrays import norms
from loocore.core.blas import algebra, svd
from loocore.core.inputs import as_data, check_number
from loocore.core.lazy import scipy
from loocore.core.quiet import quiet_methods
from loocore.core.types import Floats, Seed
from loocore.stability.report import plug_in_if
from loocore.stability.sources import Hypotheses, Rows, training_rows

POWERS = {"squared": 2, "absolute": 1}
MAX_KERNEL_ROWS = 2000  # fits take cubic time
_MAX_PRODUCT = 1e290


@quiet_methods
class Ball(Hypotheses):
    """Predictors of norm at most `radius`, scored by the "squared" or "absolute" loss.

    An intercept is a constant column of X. Pass `estimated=True` if the radius, or a centring or scaling
    of the data, came from these rows: that voids guarantees.
    """

    def __init__(
        self, X: ArrayLike, y: ArrayLike, radius: float, *, loss: str = "squared", estimated: bool = False
    ) -> None:
        data = as_data(X, y, None, min_rows=1)
        data.require_finite()
        if data.y is None or data.y.ndim != 1:
            raise ValueError("y must be 1-D, one response a row")
        if not isinstance(loss, str) or loss not in POWERS:
            raise ValueError(f"loss for a ball must be 'squared' or 'absolute', not {loss!r}")
        self.X, self.y, self.n = data.X.copy(), data.y.copy(), len(data.y)
        self.radius, self.loss = check_number(radius, "radius", zero=True), loss
        self.plug_ins = plug_in_if(estimated, "the radius")
        self._power = POWERS[loss]
        with np.errstate(over="ignore"):
            self._reach = self.radius * self._dual_norms()  # the largest prediction at each row
            residuals = np.abs(self.y) + self._reach
            self.envelope = residuals**self._power
        if not self.envelope.max() <= _MAX_PRODUCT:
            raise OverflowError("the losses in this ball overflow float64: rescale X, y or the radius")
        self._lipschitz = self._power * residuals ** (self._power - 1)
        self._zero_losses = np.abs(self.y) ** self._power
        self._widest_gap = float(np.ptp(self._zero_losses))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(radius={self.radius:g})"

    @abstractmethod
    def _dual_norms(self) -> Floats: ...

    @abstractmethod
    def _predictions(self, training: Rows) -> Floats:
        """At every row, of the fit on the given ones."""

    def _widths(self, split: Rows) -> Floats:
        return norms((self._lipschitz * self._reach)[split], axis=-1)

    def _complexity(self, split: Rows, draws: int | None, rng: Seed) -> tuple[float, float]:
        return float(
            2 * (2 * self._widths(split) + norms(self._zero_losses[split], axis=-1)).sum() / split.size
        ), 0.0

    def _block_complexity(self, blocks: Rows, draws: int | None, rng: Seed) -> tuple[float, float]:
        subsequences = np.moveaxis(blocks, 1, -1).reshape(-1, blocks.shape[1])
        return self._complexity(subsequences, draws, rng)

    @algebra
    def _losses(self, training: Rows) -> Floats:
        return np.abs(self.y - self._predictions(training)) ** self._power

    def _rounds(self, split: Rows) -> tuple[Floats, Floats, Floats]:
        training, test = np.empty((2, len(split)))
        for fold, held in enumerate(split):
            rows = training_rows(split, fold)
            losses = self._losses(rows)
            training[fold], test[fold] = losses[rows].mean(), losses[held].mean()
        return training, test, np.abs(test - training)

    def _final_error(self) -> float:
        return float(self._losses(np.arange(self.n)).mean())


class L2Ball(Ball):
    """The linear predictors X @ b with |b|_2 <= `radius`. An intercept is a constant column of X.

    Parameters
    ----------
    X : array_like of shape (n, p) or (n,)
        The covariates.
    y : array_like of shape (n,)
        The responses.
    radius : float
        The largest norm of a predictor.
    loss : {"squared", "absolute"}, default "squared"
        How predictions are scored. The fit is least squares in the ball under either loss.
    estimated : bool, default False
        True if the radius, or a centring or scaling, came from these rows. That voids guarantees.

    Attributes
    ----------
    envelope : ndarray of shape (n,)
        At each row, a bound on the loss of every predictor, for a tail's `estimate`.

    Examples
    --------
    >>> from loocore import laws, stability
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> round(stability.rounds(stability.L2Ball(X, y, radius=2), folds=5, rng=0).test.mean().item(), 2)
    0.92
    """

    def _dual_norms(self) -> Floats:
        return norms(self.X, axis=-1)

    def _predictions(self, training: Rows) -> Floats:
        left, singular, right = svd(self.X[training], full_matrices=False)
        kept = singular > 1e-14 * singular[0]
        return self.X @ (_shrunk(singular[kept], self.y[training] @ left[:, kept], self.radius) @ right[kept])


class L1Ball(Ball):
    """The linear predictors X @ b with |b|_1 <= `radius`. An intercept is a constant column of X.

    Parameters
    ----------
    X : array_like of shape (n, p) or (n,)
        The covariates.
    y : array_like of shape (n,)
        The responses.
    radius : float
        The largest norm of a predictor.
    loss : {"squared", "absolute"}, default "squared"
        How predictions are scored. The fit is least squares in the ball under either loss.
    estimated : bool, default False
        True if the radius, or a centring or scaling, came from these rows. That voids guarantees.

    Attributes
    ----------
    envelope : ndarray of shape (n,)
        At each row, a bound on the loss of every predictor, for a tail's `estimate`.

    Examples
    --------
    >>> from loocore import laws, stability
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> round(stability.rademacher(stability.L1Ball(X, y, radius=2, loss="absolute")).upper, 2)
    1.07
    """

    def _dual_norms(self) -> Floats:
        return np.abs(self.X).max(axis=1)

    def _widths(self, split: Rows) -> Floats:
        columns = norms((self.radius * self.X * self._lipschitz[:, None])[split], axis=1)
        return math.sqrt(2 * math.log(2 * self.X.shape[1])) * columns.max(axis=1)  # Massart's lemma

    def _predictions(self, training: Rows) -> Floats:
        # The best residual is the point nearest 0 in the hull of the vertices' residuals. Non-negative
        # least squares, with a last row that pulls the weights' sum towards 1, finds it up to scale.
        reduced = np.asarray(np.linalg.qr(np.column_stack([self.radius * self.X, self.y])[training], "r"))
        vertices = np.hstack([reduced[:, :-1], -reduced[:, :-1]]) - reduced[:, -1:]
        system = np.vstack([vertices / (np.abs(vertices).max() or 1.0), np.ones(vertices.shape[1])])
        target = np.append(np.zeros(len(vertices)), 1.0)
        weights = scipy.optimize.nnls(system, target, maxiter=100 * system.shape[1])[0]
        positive, negative = np.split(weights / weights.sum(), 2)
        return self.X @ (self.radius * (positive - negative))


@quiet_methods
class KernelBall(Ball):
    """Functions of norm at most `radius` in the RKHS of the kernel exp(-|u|^2 / (2 bandwidth^2)).

    Parameters
    ----------
    X : array_like of shape (n, p) or (n,)
        The covariates.
    y : array_like of shape (n,)
        The responses.
    radius : float
        The largest norm of a predictor.
    bandwidth : float, optional
        Only fits need it: without it, bounds have no training error. The complexity ignores it, and so
        cannot choose one.
    loss : {"squared", "absolute"}, default "squared"
        How predictions are scored. The fit is least squares in the ball under either loss.
    estimated : bool, default False
        True if the radius, or a centring or scaling, came from these rows. That voids guarantees.

    Attributes
    ----------
    envelope : ndarray of shape (n,)
        At each row, a bound on the loss of every predictor, for a tail's `estimate`.

    Raises
    ------
    ValueError
        If a bandwidth is given with more than 2,000 rows.

    Examples
    --------
    >>> from loocore import laws, stability
    >>> X, y = laws.NoisySine().sample(200, rng=0)
    >>> round(stability.rademacher(stability.KernelBall(X, y, radius=1, loss="absolute")).upper, 2)
    0.45
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        radius: float,
        *,
        bandwidth: float | None = None,
        loss: str = "squared",
        estimated: bool = False,
    ) -> None:
        super().__init__(X, y, radius, loss=loss, estimated=estimated)
        self._learns = bandwidth is not None
        if bandwidth is None:
            return
        if self.n > MAX_KERNEL_ROWS:
            raise ValueError(
                f"a KernelBall fits at most {MAX_KERNEL_ROWS} rows, not {self.n}; "
                "without a bandwidth it gives beta at any size"
            )
        with np.errstate(over="ignore"):
            distances = scipy.spatial.distance.cdist(self.X, self.X) / check_number(bandwidth, "bandwidth")
            self._gram = np.exp(-(distances**2) / 2)

    def _dual_norms(self) -> Floats:
        return np.ones(self.n)

    def _predictions(self, training: Rows) -> Floats:
        if not self._learns:
            raise ValueError("a KernelBall needs a bandwidth to be fitted")
        values, vectors = np.linalg.eigh(self._gram[np.ix_(training, training)])
        kept = values > 1e-12 * values[-1]
        singular, vectors = np.sqrt(values[kept]), vectors[:, kept]
        coordinates = _shrunk(singular, self.y[training] @ vectors, self.radius)
        return self._gram[:, training] @ (vectors @ (coordinates / singular))


def _shrunk(singular: Floats, target: Floats, radius: float) -> Floats:
    """The b that minimises |singular * b - target| in the ball: ridge, with the penalty that reaches it."""
    if radius == 0 or not target.any():
        return np.zeros_like(target)
    relative, target = singular / singular.max(), target / singular.max()

    def ridge(penalty: float) -> Floats:
        return relative * target / (relative**2 + penalty)

    def excess(penalty: float) -> float:
        return float(norms(ridge(penalty))) - radius

    if excess(0.0) <= 0:
        return ridge(0.0)
    enough = 2 * float(norms(target)) / radius
    return ridge(scipy.optimize.brentq(excess, 0, enough, xtol=1e-300, maxiter=2000))
