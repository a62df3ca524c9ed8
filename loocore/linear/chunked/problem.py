"""What the passes over the chunks tell of a least-squares problem, whatever its penalty."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loocore.chunk_protocol import Census, ChunkedRows
from loocore.core.arrays import norms, raise_unless_finite
from loocore.core.blas import algebra
from loocore.core.chunks import Chunk
from loocore.core.inputs import Data, require_like_weights, require_weighty_rows
from loocore.core.lazy import cached_property
from loocore.core.quiet import quiet_methods
from loocore.core.schemes import require_two_weighty_folds
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.chunked.summary import StandIns, Summary, complements
from loocore.linear.chunked.values import FIELDS, FoldValues, LooValues, Setting, for_responses, set_responses
from loocore.linear.design import Design
from loocore.linear.path import Axes
from loocore.linear.routes import Validation
from loocore.linear.solving import Penalty, responses_by_penalty
from loocore.linear.spectrum import Spectrum
from loocore.linear.underflow import require_fit_in_range
from loocore.losses import HeldOut
from loocore.native.linear.gram import gram_solution


class Solver:
    """The fit to the rows that some stand-ins replace, at any penalty."""

    @algebra
    def __init__(self, rows: StandIns, setting: Setting) -> None:
        self.shift, self._threads = rows.shift(setting.intercept), setting.threads
        self._design = rows.design(self.shift, setting.intercept)
        self._rows = self._design.weighted_rows()
        self.spectrum = Spectrum(self._rows, self._design, setting.threads)

    @algebra
    def path(self, alphas: Floats) -> Floats:
        """The coefficients of each response, a row for each penalty."""
        require_fit_in_range(self._design, self._rows, float(alphas.min()), self._threads)
        coefficients = self.spectrum.coefficients(alphas)
        raise_unless_finite(coefficients)
        return np.ascontiguousarray(coefficients)

    def coefficients(self, alpha: Penalty) -> Floats:
        responses = self._design.responses.shape[1]
        alphas, places = np.unique(np.broadcast_to(alpha, responses), return_inverse=True)
        return self.path(alphas).reshape(responses, len(alphas), -1)[np.arange(responses), places]

    def inverse_factor(self, alpha: Penalty) -> Floats | None:
        """Of Cholesky's, if there is one penalty and the Gram matrix can be trusted."""
        terms = self._design._replace(y=None)
        return gram_solution(terms, alpha, self._threads) if isinstance(alpha, float) else None

    @cached_property
    @algebra
    def axes(self) -> Axes:
        return Axes.of(self.spectrum)


class Suspects(NamedTuple):
    """Rows where e / (1 - h) would cancel. All chunks together have about p at most."""

    places: Rows  # in the whole data
    data: Data  # its index has their labels, or else their places
    leverage: Floats | None

    @classmethod
    def of(cls, chunk: Chunk, rows: Any, leverage: Floats | None = None) -> list["Suspects"]:
        if len(rows) == 0:
            return []
        places, index = np.add(rows, chunk.start), chunk.data.index
        data = replace(chunk.data.take(rows), index=(places if index is None else index[rows]).tolist())
        return [cls(places, data, None if leverage is None else leverage[rows])]

    @classmethod
    def joined(cls, parts: list["Suspects"]) -> "Suspects":
        def stack(arrays: Any) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        places, sets, leverages = zip(*parts, strict=True)
        X, y, weights = (stack([getattr(data, name) for data in sets]) for name in ("X", "y", "weights"))
        index = np.fromiter((label for data in sets for label in data.index), object)
        return cls(stack(places), Data(X, y, weights, index), stack(leverages))


class Repair:
    """The suspects beside stand-ins for all other rows: a small problem, which the careful route solves."""

    @algebra
    def __init__(self, suspects: Suspects, others: Summary, setting: Setting) -> None:
        self.suspects, self._threads = suspects, setting.threads
        self.rows = list(range(len(suspects.places)))
        stack = StandIns.real(setting.design(suspects.data, np.zeros(0)), np.array(self.rows))
        shift = np.zeros(stack.origins.shape[1])
        if others.folds:
            rest = others.whole(setting.threads)
            stack, shift = StandIns.stacked([stack, rest]), rest.shift(setting.intercept)
        self._response_shift, small = shift[setting.columns :], stack.design(shift, setting.intercept)
        design = Design.of(small.X, small.y, small.weights, setting.intercept)
        self.validation = Validation(design, None, setting.threads)

    @algebra
    def held_out(self, alpha: Penalty) -> HeldOut:
        design = self.validation.design
        held: Any = design.new_outputs()
        if isinstance(alpha, float):
            self.validation.refit(held, self.rows, alpha)
        else:
            for one, columns in responses_by_penalty(np.array(alpha)):
                part = Validation(for_responses(design, columns), None, self._threads)
                part.refit(own := part.design.new_outputs(), self.rows, one)
                set_responses(held, columns, own, FIELDS[:2])
        held, shape = held.take(self.rows), np.shape(self.suspects.data.y)  # type: ignore[arg-type]
        predictions = held.predictions + self._response_shift
        return HeldOut(predictions.reshape(shape), held.residuals.reshape(shape), self.suspects.leverage)

    @algebra
    def losses(self, alphas: Floats, score: int) -> Floats:
        """The suspects' summed weighted losses, for each penalty and response."""
        self.validation.require_no_underflow(alphas)
        return self.validation.deletions(self.rows).losses(alphas, score)

    @algebra
    def spectra_of_others(self) -> list[Spectrum]:
        """One, if there are other rows."""
        deletions = self.validation.deletions(self.rows)
        return [Spectrum(deletions.core, deletions.design, self._threads)] if len(deletions.core) else []


def _summarise(setting: Setting, left_out: Rows | None, chunk: Chunk) -> Summary:
    data = chunk.data
    X, weights = data.X[:, : setting.columns], data.weights
    if left_out is not None:
        chunk = chunk._replace(labels=None)
        if len(own := left_out[(left_out >= chunk.start) & (left_out < chunk.rows.stop)]) > 0:
            weights = np.ones(len(X)) if weights is None else weights.copy()
            weights[own - chunk.start] = 0
    return Summary.of(Design.of(X, data.y, weights, True), chunk, setting.threads)


@quiet_methods
class Problem:
    """It makes each pass on first need, and once."""

    def __init__(self, rows: ChunkedRows, setting: Setting) -> None:
        self.rows, self.setting = rows, setting
        self._others: dict[bytes, Summary] = {}

    def _summarised(self, left_out: Rows | None) -> Summary:
        merge = partial(Summary.merged, threads=self.setting.threads)
        return self.rows.chunks.reduce(partial(_summarise, self.setting, left_out), merge)

    @cached_property
    def summary(self) -> Summary:
        summary = self._summarised(None)
        require_weighty_rows(summary.rows, self.rows.min_rows)
        if weights := summary.weights:
            require_like_weights(min(weights), max(weights), weights.__getitem__)
        return summary

    @cached_property
    def stand_ins(self) -> StandIns:
        return self.summary.whole(self.setting.threads)

    @cached_property
    def centred(self) -> Design:
        """Stand-ins for all rows, in which a constant column is all zeros."""
        return self.stand_ins.design(self.stand_ins.shift(True), True)

    @cached_property
    def census(self) -> Census:
        y, weights = self.centred.responses, self.stand_ins.weights[:, None]
        shares = weights / weights.sum()
        deviations = norms(np.sqrt(shares) * (y - (shares * y).sum(axis=0)))
        return Census(self.summary.rows, float(weights.sum()), deviations)

    @cached_property
    def whole(self) -> Solver:
        return Solver(self.stand_ins, self.setting)

    @cached_property
    def without_folds(self) -> list[Solver]:
        assert self.rows.folds is not None
        require_two_weighty_folds(len(self.summary.folds))
        folds = [self.summary.folds.get(fold, {}) for fold in range(self.rows.folds.count)]
        training = complements(folds, self.setting.threads)
        return [Solver(StandIns.stacked(bands.values()), self.setting) for bands in training]

    def loo_values(self, alpha: Penalty) -> LooValues:
        whole = self.whole
        return LooValues(self.setting, whole.shift, whole.axes, alpha, whole.coefficients(alpha))

    def fold_values(self, alpha: Penalty) -> FoldValues:
        return FoldValues(self.setting, self.fold_shifts, [f.coefficients(alpha) for f in self.without_folds])

    @cached_property
    def fold_shifts(self) -> Floats:
        return np.array([fit.shift for fit in self.without_folds])

    def repair(self, found: list[Suspects]) -> Repair:
        suspects = Suspects.joined(found)
        if (key := suspects.places.tobytes()) not in self._others:
            self._others[key] = self._summarised(suspects.places)
        return Repair(suspects, self._others[key], self.setting)
