"""What the rounds of cross-validation are run on, and the equal folds that they use."""

from abc import ABC, abstractmethod
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import check_count
from loocore.core.types import Floats, Seed

Rows: TypeAlias = NDArray[np.intp]


class Source(ABC):
    """Data, with a learner that picks a predictor from the training rows of each round."""

    n: int
    plug_ins: tuple[str, ...] = ()
    _supremum: ClassVar[bool] = False  # whether `_rounds` gives U itself, or only the realised gap
    _learns = True

    @abstractmethod
    def _rounds(self, split: Rows) -> tuple[Floats, Floats, Floats]:
        """Each round's training error, test error and gap. `split` has one fold a row."""


class Hypotheses(Source):
    """A class of predictors whose Rademacher complexity can be bounded from the data."""

    envelope: Floats  # at each row, a bound on the loss of every predictor
    _widest_gap: float  # between two losses of one predictor

    @abstractmethod
    def _complexity(self, split: Rows, draws: int | None, rng: Seed) -> tuple[float, float]:
        """The complexity or a bound on it, and its Monte Carlo margin at varpi = 1/e."""

    @abstractmethod
    def _block_complexity(self, blocks: Rows, draws: int | None, rng: Seed) -> tuple[float, float]:
        """The same for rows arranged as (fold, pair of blocks, parity, place in the block)."""

    @abstractmethod
    def _final_error(self) -> float:
        """The mean loss of the fit on all rows."""


def check_source(source: object, name: str = "source") -> None:
    if not isinstance(source, Source):
        raise TypeError(f"{name} must be a FiniteClass, a ball or a Learner, not {type(source).__name__}")


def check_hypotheses(hypotheses: object) -> None:
    if not isinstance(hypotheses, Hypotheses):
        raise TypeError(
            f"hypotheses must be a FiniteClass, L2Ball, L1Ball or KernelBall, not {type(hypotheses).__name__}"
        )


def equal_folds(n: int, folds: int, rng: Seed, shuffle: bool = True, least: int = 2) -> Rows:
    """Row numbers, one fold a row. n mod `folds` rows are dropped: random ones, or the last."""
    folds = check_count(folds, "folds", least, n)
    order = np.random.default_rng(rng).permutation(n) if shuffle else np.arange(n)
    return order[: n - n % folds].reshape(folds, -1)


def training_rows(split: Rows, fold: int) -> Rows:
    return np.delete(split, fold, axis=0).ravel()
