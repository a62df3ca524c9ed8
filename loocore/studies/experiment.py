"""One replication after another: draw, cross-validate, take the true risk."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.bounds import Bound, NoBoundError, bound
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.crossval import kfold, loo
from loocore.laws import Law
from loocore.losses import FunctionLoss, Loss, LossLike, as_loss
from loocore.models import Form, Model, check_model
from loocore.native.studies.replicate import Replicator, RiskKind
from loocore.results import Result
from loocore.studies import risks
from loocore.studies.integrals import RegressionLaw, ScalarLaw
from loocore.studies.other_risks import AnyFitRule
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
    folds: Any = None  # a count, or whatever else `kfold` takes

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Experiment, tuple(getattr(self, field.name) for field in fields(self))  # without the tables

    def check(self) -> None:
        """Raise at once whatever the first replication would, if that needs no call of a user's sampler."""
        if self.risk not in RISKS:
            raise ValueError(f'risk must be "exact" or "monte-carlo", not {self.risk!r}')
        probe = Streams(self.law, 0, 8)
        if probe.recipe is not None:
            X, y = next(probe.samples([0], 1))
            try:
                self.model.read(X, y, None)
                if self._form is not None:  # other models may need more rows
                    loo(self.model, X, y, n_threads=1)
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
        """The samples that a replication holds at once: its own, and perhaps fresh, clipped or split ones."""
        copies = 1
        if self._rule is None:
            copies += 1
        if self._form is None or self._form.level < math.inf:
            copies += 1
        if self.folds is not None:
            copies += 2
        return copies

    def batch_size(self, n: int, threads: int) -> int:
        """How many replications take about a tenth of a second, in whole blocks where they are compiled."""
        targets = TEST_SETS * n if self._rule is None else len(self._rule.nodes.weights)
        is_kernel = self._form is not None and self._form.name in ("density", "regression")
        per_row = n / 2 if is_kernel and self.columns > 1 else 10 * self.columns
        seconds = 1e-9 * per_row * (n + targets)
        if self.folds is not None:
            seconds *= 3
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
        training, testing = Streams(self.law, self.seed, n), Streams(self.law, self.seed, n, testing=True)
        generators = (
            training.generators(start, stop),
            testing.generators(start, stop) if self._rule is None else [],
        )
        draw = partial(self.replicator(n).draw, training.block, start % training.block, stop - start)
        estimates, true_risks = self.completed(
            lambda: draw(*generators, threads), lambda places: self._interpreted(n, start + places, threads)
        )
        yield Piece(n, start, estimates, true_risks)

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def replicator(self, n: int) -> Replicator:
        """The compiled loop."""
        streams = Streams(self.law, self.seed, n)
        folds = None if self.folds in (None, n) else streams.folds(self.folds, 0)
        return Replicator(streams.recipe, self._form, self.scoring, self._compiled, n, folds)

    def completed(
        self,
        loop: Callable[[], tuple[Floats, Floats, Floats]],
        redo: Callable[[NDArray[np.intp]], Iterable[tuple[float, float]]],
    ) -> tuple[Floats, Floats]:
        """The estimates and risks of the compiled loop. `redo` gives those at the places that it doubts."""
        try:
            estimates, true_risks, coefficients = loop()
        except FloatingPointError:
            raise ValueError(_OVERFLOW) from None
        if isinstance(self._rule, risks.ClosedForm):
            true_risks = self._rule.of_coefficients(coefficients)
        untrusted = np.flatnonzero(~(np.isfinite(estimates) & np.isfinite(true_risks)))
        if len(untrusted) > 0:
            estimates[untrusted], true_risks[untrusted] = np.transpose(list(redo(untrusted)))
        return estimates, true_risks

    def cross_validate(self, sample: Pair, number: int, threads: int) -> Result:
        if self.folds is None:
            return loo(self.model, *sample, loss=self.loss, n_threads=threads)
        folds = self.folds_of(len(sample[0]), number)
        return kfold(self.model, *sample, folds=folds, loss=self.loss, n_threads=threads)

    def folds_of(self, n: int, number: int) -> Any:
        """What `kfold` gets for a replication."""
        if isinstance(self.folds, int):
            return Streams(self.law, self.seed, n).folds(self.folds, number).labels
        return self.folds

    def measure(
        self, sample: Pair, number: int, threads: int, tests: Iterator[Pair] | None = None
    ) -> tuple[float, float]:
        """A sample's estimate and true risk by the public verbs, which serve every model, loss and law."""
        result = self.cross_validate(sample, number, threads)
        fitted: Any = self.model.refit(result.data, threads)
        if self._rule is not None:
            risk = self._rule.risk(fitted, np.reshape(sample[0], (len(sample[0]), -1)), threads)
        else:
            assert tests is not None
            risk = sum(self._test(fitted, next(tests), threads) for _ in range(TEST_SETS)) / TEST_SETS
        if not math.isfinite(risk):
            raise ValueError(_OVERFLOW)
        if self.scoring.adds_integral and self._form is None:  # each refit may have had another
            return result.risk, fitted.squared_integral(threads) + risk
        return result.risk, result.held.offset + risk

    def bound(self, n: int, method: str) -> Bound | None:
        """None where there is none. They are all for leave-one-out."""
        if self.folds is not None:
            return None
        try:
            return bound(self.model, self.law, n, loss=self.loss, method=method)
        except NoBoundError:
            return None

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
        predictions = self.cross_validate((X, y), number, threads).predictions.reshape(response.shape)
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
        if self.risk != "exact":
            return None
        if not isinstance(self.law, ScalarLaw | RegressionLaw):
            raise ValueError('risk="exact" needs a built-in law; use risk="monte-carlo"')
        if self._form is None:
            return AnyFitRule(self.law, self.scoring)
        return risks.exact_rule(self._form, self.law, self.scoring)

    @cached_property
    def _compiled(self) -> risks.Scoring | None:
        """None unless the whole loop is compiled."""
        if (
            self._form is None
            or not isinstance(self.folds, int | None)
            or isinstance(self.scoring, FunctionLoss)
            or Streams(self.law, self.seed, 1).recipe is None
        ):
            return None
        return risks.Scoring(RiskKind.TEST_SETS) if self._rule is None else self._rule.scoring()

    def _interpreted(self, n: int, numbers: Iterable[int], threads: int) -> Iterator[tuple[float, float]]:
        numbers = list(map(int, numbers))
        tests = Streams(self.law, self.seed, n, testing=True).samples(numbers, threads)
        for number, sample in zip(
            numbers, Streams(self.law, self.seed, n).samples(numbers, threads), strict=True
        ):
            yield self.measure(sample, number, threads, tests)

    def _test(self, fitted: Any, sample: Pair, threads: int) -> float:
        data = self.model.read(*sample, None)
        return self.scoring.risk(fitted.test_on(data, threads), data, threads)


Experiments = dict[int, Experiment]  # by sample size


def models_by_size(model: Any, sizes: list[int]) -> dict[int, Model]:
    models = {n: model(n) if is_sequence(model) else model for n in sizes}
    for n, one in models.items():
        try:
            check_model(one)
        except TypeError as error:
            raise (TypeError(f"for n = {n}: {error}") if is_sequence(model) else error) from None
    return models


def experiments_of(models: dict[int, Model], *settings: Any) -> Experiments:
    """Sizes with one model share an experiment, and so its tables."""
    shared = {id(model): Experiment(model, *settings) for model in models.values()}
    return {n: shared[id(model)] for n, model in models.items()}


def is_sequence(model: Any) -> bool:
    """Whether it is a function of n that returns a model."""
    return callable(model) and not isinstance(model, type) and not hasattr(model, "fit")
