"""Gather the runs that an error bar needs, and hand them to the recipe in `intervals`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loocore.core.folds import Folds, contiguous_folds, random_folds
from loocore.core.inputs import Data, common_index
from loocore.core.lazy import cached_property
from loocore.core.schemes import Gap, Scheme
from loocore.intervals.estimate import ErrorBar
from loocore.intervals.recipe import Run, Side, find_error_bar
from loocore.intervals.terms import Effect
from loocore.losses import HeldOut, Loss
from loocore.models import Model

OUTER_FOLDS = 5
CHANGED = "X, y, weights or the result's own arrays have changed since it was computed; compute it again"
DIFFERENT_FOLDS = "the results have different folds: give them the same labels, rng or gap"


class Tuning(NamedTuple):
    """How a model was selected."""

    parameters: int  # that each response's fit depends on
    # It cross-validates the whole search on some outer folds. One parameter never needs that.
    retuned: Callable[[Folds], HeldOut] | None


@dataclass(eq=False)
class Evidence:
    """One cross-validation, and the further runs made for it, which serve every error bar that it enters.

    It trusts the data to be unchanged, so it should not outlive the call that checked them.
    """

    model: Model
    data: Data
    scheme: Scheme
    units: Folds | None  # that are independent, if single rows are not
    loss: Loss
    own: Run
    tuning: Tuning | None
    threads: int
    _effects: list[Effect] | None = field(default=None, init=False)
    _nested_runs: dict[bytes, Run] = field(default_factory=dict, init=False)

    @property
    def needs_nesting(self) -> bool:
        """Each tuned parameter makes the risk optimistic by about 1 / n, beside an error of 1 / sqrt(n)."""
        if self.tuning is None or self.tuning.parameters < 2:
            return False
        count = len(self.data.X) if self.units is None else self.units.count
        return self.tuning.parameters > 0.05 * math.sqrt(count)

    def error_bar(self, *other: "Evidence") -> ErrorBar:
        """Of its risk, or of that less the other's."""
        return _error_bar_of(self, *other)

    def run(self, scheme: Scheme) -> Run:
        return self._scored(self.model.hold_out(self.data, scheme, self.loss, self.threads))

    def side(self, with_finer_runs: bool) -> Side:
        runs = [*self._finer_runs, self.own] if with_finer_runs else [self.own]
        return Side(self.data, self.loss, runs, self._loo_effects)

    def nested_side(self, outer: Folds) -> Side:
        """With any search repeated in each of the outer folds."""
        key = outer.labels.tobytes()
        if key not in self._nested_runs:
            retuned = None if self.tuning is None else self.tuning.retuned
            run = self.run(outer) if retuned is None else self._scored(retuned(outer))
            self._nested_runs[key] = run
        return Side(self.data, self.loss, [self._nested_runs[key]], self.model.effects)

    @cached_property
    def _finer_runs(self) -> list[Run]:
        """Those whose fits are closer to the full one than its own."""
        scheme, units = self.scheme, self.units
        if scheme is None:
            return []
        if (
            self.data.groups is not None
            and isinstance(scheme, Folds)
            and units
            and units.count > scheme.count
        ):
            return [self.run(None), self.run(units)]
        return [self.run(None)]

    def _loo_effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        """The recipe asks only about the leave-one-out run, so one answer serves."""
        if self._effects is None:
            self._effects = self.model.effects(data, held, loss, threads)
        return self._effects

    def _scored(self, held: HeldOut) -> Run:
        return Run(held, self.loss.risk(held, self.data, self.threads))


def require_same_responses(a: Data, b: Data) -> None:
    """And weights, in as many rows. Densities have X in their place."""
    common_index(**{"one result": a.index, "the other": b.index})
    name = "X" if a.y is None else "y"
    first, second = getattr(a, name), getattr(b, name)
    if second is None or not np.array_equal(np.atleast_2d(first.T), np.atleast_2d(second.T)):
        raise ValueError(f"the results are from different data: their {name} differ")
    first, second = (1.0 if data.weights is None else data.weights for data in (a, b))
    if np.any(first != second):
        raise ValueError("the results are from different data: their weights differ")


def _error_bar_of(*compared: Evidence) -> ErrorBar:
    first = compared[0]
    units = next((one.units for one in compared if one.units is not None), None)
    need_no_refits = all(one.own.held.optimism is None for one in compared)
    loo_leaks = first.data.groups is not None or isinstance(first.scheme, Gap)
    try:
        bar = find_error_bar([one.side(need_no_refits) for one in compared], units, loo_leaks, first.threads)
        if any(one.needs_nesting for one in compared):
            outer = _outer_folds(len(first.data.X), units)
            nested = [one.nested_side(outer) for one in compared]
            bar = bar.joined(find_error_bar(nested, units, False, first.threads))
        elif len(compared) == 1 and first.tuning is not None:
            bar = bar.raised(first.tuning.parameters)
    except FloatingPointError:
        raise first.data.diagnosis() from None
    return bar


def _outer_folds(rows: int, units: Folds | None) -> Folds:
    if units is None:
        return random_folds(min(OUTER_FOLDS, rows), rows, 0)
    blocks = contiguous_folds(min(OUTER_FOLDS, units.count), units.count)
    return Folds(blocks.labels[units.labels], blocks.count)
