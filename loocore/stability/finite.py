"""A finite class of predictors, given by their losses."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.arrays import norms
from loocore.core.blas import algebra
from loocore.core.inputs import check_count
from loocore.core.quiet import quiet_methods
from loocore.core.types import Floats, Seed
from loocore.stability.arguments import finite_array
from loocore.stability.report import plug_in_if
from loocore.stability.sources import Hypotheses, Rows
from loocore.stability.tails import envelope_of

MAX_ENUMERATED = 16  # rows a fold, by default
DRAWS = 1000
MAX_LOSS = 1e290  # sums over the rows and signs stay finite
_BATCH = 1 << 20  # numbers held at a time


@quiet_methods
class FiniteClass(Hypotheses):
    """Predictors fixed before these rows were seen. Each round picks the one of least training error.

    Parameters
    ----------
    losses : array_like of shape (n, predictors) or (n,)
        The loss of each predictor at each row.
    center : float, default 0
        A constant, fixed in advance, that the complexity subtracts from every loss.
        For a loss in [0, M], M / 2 is best.
    estimated : bool, default False
        True if the predictors or `center` came from these rows. That voids guarantees.

    Attributes
    ----------
    envelope : ndarray of shape (n,)
        At each row, a bound on the loss of every predictor, for a tail's `estimate`.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random((600, 1))
    >>> labels = (x > 0.5) ^ (rng.random((600, 1)) < 0.2)
    >>> thresholds = stability.FiniteClass((x > np.linspace(0.1, 0.9, 9)) != labels, center=0.5)
    >>> print(f"{stability.rounds(thresholds, folds=5, rng=0).test.mean():.3f}")
    0.207
    """

    _supremum = True

    def __init__(self, losses: ArrayLike, center: float = 0.0, *, estimated: bool = False) -> None:
        values = finite_array(losses, "losses")
        if not isinstance(center, numbers.Real) or not math.isfinite(center):
            raise ValueError(f"center must be a finite number, not {center!r}")
        self.n = len(values)
        self.center: float = float(center)
        if max(np.abs(values).max(), abs(self.center)) > MAX_LOSS:
            raise ValueError(f"losses and center must be at most {MAX_LOSS:g} in size: rescale them")
        self.losses: Floats = values.reshape(self.n, -1).copy()
        self.plug_ins = plug_in_if(estimated, "the class")
        self.envelope = envelope_of(self.losses)
        self._widest_gap = float(np.ptp(self.losses, axis=0).max())

    def __repr__(self) -> str:
        return f"FiniteClass({self.losses.shape[1]} predictors)"

    def _rounds(self, split: Rows) -> tuple[Floats, Floats, Floats]:
        sums = self.losses[split].sum(axis=1)
        # Add the other folds up: subtracting one from the total would let its outliers leak into training.
        others = np.zeros_like(sums)
        others[1:] += np.cumsum(sums[:-1], axis=0)
        others[:-1] += np.cumsum(sums[:0:-1], axis=0)[::-1]
        training, test = others / (split.size - split.shape[1]), sums / split.shape[1]
        chosen = np.arange(len(split)), training.argmin(axis=1)
        return training[chosen], test[chosen], np.abs(test - training).max(axis=1)

    def _final_error(self) -> float:
        return float(self.losses.mean(axis=0).min())

    def _complexity(self, split: Rows, draws: int | None, rng: Seed) -> tuple[float, float]:
        return _signed_supremum(self.losses[split] - self.center, draws, rng)

    def _block_complexity(self, blocks: Rows, draws: int | None, rng: Seed) -> tuple[float, float]:
        means = self.losses[blocks].mean(axis=3) - self.center
        odd, even = (_signed_supremum(means[:, :, parity], draws, rng) for parity in range(2))
        return (odd[0] + even[0]) / 2, (odd[1] + even[1]) / 2


@algebra
def _signed_supremum(losses: Floats, draws: int | None, rng: Seed) -> tuple[float, float]:
    """(2/n) sum over folds of E max_j |sum_i sign_i losses_ij|, for losses shaped (fold, i, j)."""
    folds, size, predictors = losses.shape
    count = DRAWS if draws is None else check_count(draws, "draws")
    exact = size <= (MAX_ENUMERATED if draws is None else count.bit_length())
    if exact:
        count = 2 ** (size - 1)  # flipping every sign changes nothing
    generator = np.random.default_rng(rng)
    step, total = max(1, _BATCH // (folds * max(size, predictors))), 0.0
    for start in range(0, count, step):
        batch = np.arange(start, min(start + step, count))
        if exact:
            bits = (batch >> np.arange(size)[:, None] & 1).astype(bool)
        else:
            bits = generator.integers(2, size=(folds, size, len(batch)), dtype=bool)
        total += np.abs(losses.swapaxes(1, 2) @ (2.0 * bits - 1)).max(axis=1).sum()
    margin = 0.0 if exact else math.sqrt(8 / count) * norms(np.abs(losses).max(axis=2).ravel())
    return float(2 * total / (count * folds * size)), float(margin / (folds * size))
