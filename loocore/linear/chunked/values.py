"""The held-out values of one chunk, from fits to all chunks."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from loocore.core.chunks import Chunk
from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.intervals.terms import Effect, Smoother, Term
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.effects import HatSums, Thin
from loocore.linear.path import Axes
from loocore.linear.solving import Penalty, responses_by_penalty
from loocore.linear.spectrum import shrinks_of
from loocore.losses import HeldOut
from loocore.native.common.folds import group_rows
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.leverage import transformed_loo

FIELDS = ("predictions", "residuals", "leverage")


class Setting(NamedTuple):
    """How the kernels read a chunk."""

    columns: int  # of X that are used: all, or none for the mean
    intercept: bool
    threads: int

    def design(self, data: Data, shift: Floats) -> Design:
        return Design(data.X[:, : self.columns], data.y, data.weights, self.intercept, shift)


@dataclass(frozen=True)
class LooValues:
    """By e / (1 - h), but for the suspect rows, whose values it carries once they are known."""

    setting: Setting
    shift: Floats
    axes: Axes
    alpha: Penalty
    coefficients: Floats  # of each response
    factor: Floats | None = None  # a triangular transform for this one penalty, which halves the work
    suspects: Rows | None = None  # their places in the whole data, ascending
    repaired: HeldOut | None = None

    def held_out(self, chunk: Chunk) -> HeldOut:
        held = self.swept(chunk.data)[0]
        if self.suspects is not None:
            inside = slice(*np.searchsorted(self.suspects, [chunk.rows.start, chunk.rows.stop]))
            for name in FIELDS:
                getattr(held, name)[self.suspects[inside] - chunk.start] = getattr(self.repaired, name)[
                    inside
                ]
        return held

    def swept(self, data: Data) -> tuple[HeldOut, Rows]:
        """With the suspects among these rows, whose values are not to be used."""
        design = self.setting.design(data, self.shift)
        if isinstance(self.alpha, float):
            return self._swept(design, self.alpha, slice(None))
        held = design.new_outputs()
        held.leverage = np.empty_like(held.residuals)
        suspects = []
        for alpha, columns in responses_by_penalty(np.array(self.alpha)):
            own, rows = self._swept(for_responses(design, columns), alpha, columns)
            set_responses(held, columns, own, FIELDS)
            suspects.append(rows)
        return held, np.unique(np.concatenate(suspects))

    def _swept(self, design: Design, alpha: float, columns: Rows | slice) -> tuple[HeldOut, Rows]:
        held = replace(design.new_outputs(), leverage=np.empty(len(design.X)))
        solution, spread = np.vstack([self._transform(alpha), self.coefficients[columns]]), self.axes.spread
        spread = spread._replace(centre=spread.centre[columns], scale=spread.scale[columns])
        triangular = self.factor is not None
        return held, transformed_loo(design, solution, spread, held, self.setting.threads, triangular)

    def _transform(self, alpha: float) -> Floats:
        if self.factor is not None:
            return self.factor
        transform, values = self.axes.transform.copy(), self.axes.values
        transform[len(transform) - len(values) :] *= np.sqrt(shrinks_of(values, alpha))[:, None]
        return transform

    def effects(self, data: Data, held: HeldOut) -> list[Effect]:
        terms = self.setting.design(data, self.shift[: self.setting.columns])._replace(y=None)
        residuals = np.reshape(np.asarray(held.residuals), (len(data.X), -1))
        effects = []
        for alpha, columns in responses_by_penalty(np.broadcast_to(self.alpha, residuals.shape[1])):
            hat = _ChunkHat(
                Thin(terms, self._transform(alpha), self.factor is not None, self.setting.threads)
            )
            has_all = len(columns) == residuals.shape[1]
            effects.append(Effect(hat, residuals if has_all else residuals[:, columns], columns))
        return effects


class _ChunkHat(Smoother):
    """One chunk's rows of the hat matrix's factor."""

    def __init__(self, form: Thin) -> None:
        self.form = form

    def cross_sums(self, a: Term, b: Term) -> HatSums:
        return self.form.sums(a, b, b.smoother.form)

    def cross(self, a: Term, b: Term) -> float:
        return self.cross_sums(a, b).total()


def for_responses(design: Design, columns: Rows) -> Design:
    shift = np.r_[design.shift[: design.X.shape[1]], design.response_shift[columns]]
    return design._replace(y=design.responses[:, columns], shift=shift)


def set_responses(held: HeldOut, columns: Rows, own: HeldOut, names: tuple[str, ...]) -> None:
    for name in names:
        target, values = getattr(held, name), getattr(own, name)
        np.atleast_2d(target.T)[columns] = values.T


class FoldValues(NamedTuple):
    """Each fold's rows are predicted by the fit to the others."""

    setting: Setting
    shifts: Floats  # of each fold's fit
    coefficients: Any  # for each fold, those of each response

    def held_out(self, chunk: Chunk) -> HeldOut:
        held: Any = self.setting.design(chunk.data, self.shifts[0]).new_outputs()
        for fold, design in fold_designs(self.setting, self.shifts, chunk):
            linear_predict(
                design, self.coefficients[fold], held.predictions, held.residuals, self.setting.threads
            )
        return held

    def effects(self, data: Data, held: HeldOut) -> list[Effect]:
        return []


def fold_designs(setting: Setting, shifts: Floats, chunk: Chunk) -> list[tuple[int, Design]]:
    """The rows of each fold that the chunk has."""
    assert chunk.labels is not None
    order, starts = group_rows(np.ascontiguousarray(chunk.labels), len(shifts))
    return [
        (
            fold,
            setting.design(chunk.data, shifts[fold])._replace(order=order[starts[fold] : starts[fold + 1]]),
        )
        for fold in np.flatnonzero(np.diff(starts)).tolist()
    ]
