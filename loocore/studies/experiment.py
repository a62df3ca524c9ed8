"""One replication after another: draw, leave one out, take the true risk."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.crossval import loo
from loocore.laws import Law
from loocore.losses import FunctionLoss, Loss, LossLike, as_loss
from loocore.models import Form, Model
from loocore.native.studies.replicate import RiskKind, replicate
from loocore.studies import risks
from loocore.studies.streams import TEST_SETS, Pair, Streams

RISKS = ("exact", "monte-carlo")

_BATCH_SECONDS = 0.1
_AGREEMENT = 1e-9  # of a replication on two CPUs, relative to its values
_QUADRATURE_AGREEMENT = 1e-4  # of a loss function's exact risk, as other versions place their nodes elsewhere
_ROUNDING = 1e-13  # of a prediction on two CPUs, relative to the largest response
_OVERFLOW = "the risk overflows float64: rescale the law or the model's parameters"


class Piece(NamedTuple):
    """Consecutive finished replications at one size."""

    n: int
    start: int
    estimates: Floats
    risks: Floats


@dataclass(frozen=True)
class Experiment:
    """All that a replication depends on, besides n and its number. This is what travels to a worker."""

    model: Model
    law: Law
    loss: LossLike
    risk: str
    seed: int

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Experiment, tuple(getattr(self, field.name) for field in fields(self))  # without the tables

    def check(self) -> None:
        """Raise at once whatever the first replication would, if that needs no call of a user's sampler."""
        if self.risk not in RISKS:
            raise ValueError(f'risk must be "exact" or "monte-carlo", not {self.risk!r}')
        probe = Streams(self.law, 0, 8)
        if probe.recipe is not None:
            try:
                loo(self.model, *next(probe.samples([0], 1)), n_threads=1)
            except TypeError as error:
                raise ValueError(f"{self.law!r} does not fit the model: {error}") from None
        try:
            _ = self.scoring, self._rule
        except OverflowError:
            raise ValueError(_OVERFLOW) from None

    @cached_property
    def scoring(self) -> Loss:
        return as_loss(self.loss, self.model.losses)

    @cached_property
    def columns(self) -> int:
        recipe = Streams(self.law, self.seed, 1).recipe
        return 1 if recipe is None else recipe.columns

    @property
    def copies(self) -> int:
        """The samples that a replication holds at once: its own, and perhaps a fresh and a clipped one."""
        copies = 1
        if self._rule is None:
            copies += 1
        if self._form is None or self._form.level < math.inf:
            copies += 1
        return copies

    def batch_size(self, n: int, threads: int) -> int:
        """How many replications take about a tenth of a second, in whole blocks where they are compiled."""
        targets = TEST_SETS * n if self._rule is None else len(self._rule.nodes.weights)
        is_kernel = self._form is not None and self._form.name in ("density", "regression")
        per_row = n / 2 if is_kernel and self.columns > 1 else 10 * self.columns
        seconds = 1e-9 * per_row * (n + targets)
        if self._compiled is None:
            return math.ceil(_BATCH_SECONDS / (seconds + 1e-3))
        block = Streams(self.law, self.seed, n).block
        count = _BATCH_SECONDS / (seconds + 3e-7)
        if count < block / 4:  # whole blocks would keep Ctrl-C and the checkpoint waiting
            return math.ceil(count)
        return math.ceil(count / block) * block * threads

    def run(self, n: int, start: int, stop: int, threads: int) -> Iterator[Piece]:
        """Replications `start` to `stop`, as soon as they are done."""
        if self._compiled is None:
            for number, values in enumerate(self._interpreted(n, range(start, stop), threads), start):
                yield Piece(n, number, *np.array(values)[:, None])
            return
        try:
            estimates, true_risks = self._run_compiled(n, start, stop, threads)
        except FloatingPointError:
            raise ValueError(_OVERFLOW) from None
        untrusted = np.flatnonzero(~(np.isfinite(estimates) & np.isfinite(true_risks)))
        for place, values in zip(
            untrusted, self._interpreted(n, (start + untrusted).tolist(), threads), strict=True
        ):
            estimates[place], true_risks[place] = values
        yield Piece(n, start, estimates, true_risks)

    def repeats(self, piece: Piece, threads: int) -> tuple[bool, bool]:
        """Whether the piece's first replication still gives its estimate, and its risk, up to rounding.

        Settings define a built-in experiment, but they only name a user's function, which may have changed.
        """
        if self._compiled is not None:
            return True, True
        again = next(self.run(piece.n, piece.start, piece.start + 1, threads))
        before = np.array([piece.estimates[0], piece.risks[0]])
        allowed = np.full(2, _AGREEMENT * abs(before).max())
        if self._rule is not None:
            allowed[1] += _QUADRATURE_AGREEMENT * abs(before[1])
        excess = abs(np.array([again.estimates[0], again.risks[0]]) - before) - allowed
        rounding = self._rounding(piece.n, piece.start, threads) if excess.max() > 0 else 0.0
        return bool(excess[0] <= rounding), bool(excess[1] <= rounding)

    def _rounding(self, n: int, number: int, threads: int) -> float:
        """How far rounding can move a replication's mean loss. It follows the size of y, not of the loss."""
        X, y = next(Streams(self.law, self.seed, n).samples([number], threads))
        response = self.model.read(X, y, None).y
        if response is None:
            return 0.0
        predictions = loo(self.model, X, y, n_threads=threads).predictions.reshape(response.shape)
        step = _ROUNDING * np.abs(response).max()
        below, at, above = (
            self.scoring.evaluate(response, predictions + shift) for shift in (-step, 0, step)
        )
        return float(np.maximum(abs(below - at), abs(above - at)).mean())

    @cached_property
    def _form(self) -> Form | None:
        return self.model.form()

    @cached_property
    def _rule(self) -> risks.Rule | None:
        return risks.exact_rule(self._form, self.law, self.scoring) if self.risk == "exact" else None

    @cached_property
    def _compiled(self) -> risks.Scoring | None:
        """None unless the whole loop is compiled."""
        if (
            self._form is None
            or isinstance(self.scoring, FunctionLoss)
            or Streams(self.law, self.seed, 1).recipe is None
        ):
            return None
        return risks.Scoring(RiskKind.TEST_SETS) if self._rule is None else self._rule.scoring()

    def _run_compiled(self, n: int, start: int, stop: int, threads: int) -> tuple[Floats, Floats]:
        training, testing = Streams(self.law, self.seed, n), Streams(self.law, self.seed, n, testing=True)
        estimates, true_risks, coefficients = replicate(
            training.recipe,
            self._form,
            self.scoring,
            self._compiled,
            n,
            training.block,
            start % training.block,
            stop - start,
            training.generators(start, stop),
            testing.generators(start, stop) if self._rule is None else [],
            threads,
        )
        if isinstance(self._rule, risks.ClosedForm):
            with np.errstate(over="ignore", invalid="ignore"):  # untrusted replications, to be redone
                true_risks = self._rule.of_coefficients(coefficients)
        return estimates, true_risks

    def _interpreted(self, n: int, numbers: Iterable[int], threads: int) -> Iterator[tuple[float, float]]:
        """The same through the public verbs, which serve every model, loss and law."""
        tests = Streams(self.law, self.seed, n, testing=True).samples(numbers, threads)
        for X, y in Streams(self.law, self.seed, n).samples(numbers, threads):
            result = loo(self.model, X, y, loss=self.loss, n_threads=threads)
            fitted = self.model.refit(result.data, threads)
            with np.errstate(over="ignore", invalid="ignore"):
                if self._rule is None:
                    risk = sum(self._test(fitted, next(tests), threads) for _ in range(TEST_SETS)) / TEST_SETS
                else:
                    risk = self._rule.risk(fitted, threads)
            if not math.isfinite(risk):
                raise ValueError(_OVERFLOW)
            yield result.risk, result.held.offset + risk

    def _test(self, fitted: Any, sample: Pair, threads: int) -> float:
        data = self.model.read(*sample, None)
        return self.scoring.risk(fitted.test_on(data, threads), data, threads)
