"""See which route of the Gaussian engine served each row, and why. For tests and diagnosis; it may change."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.native.gauss.entry import TRACE
from loocore.native.gauss.plan import Setting, route_names

ROUTES = route_names()


class Step(NamedTuple):
    """One route's turn. Costs are estimates in nanoseconds, and NaN where they were not needed."""

    route: str
    outcome: str
    offered: int
    left: int
    cost: float
    direct_cost: float


class Trace:
    """Of the last kernel sum: its `steps`, and in `rows` the name of the route that served each row."""

    def __init__(self, off: Collection[str], force: Collection[str]) -> None:
        if unknown := {*off, *force} - {*ROUTES}:
            raise ValueError(f"the routes are {ROUTES}, not {sorted(unknown)}")
        self.settings = np.full(len(ROUTES), Setting.AS_PLANNED, np.uint8)
        self.settings[np.isin(ROUTES, list(force))] = Setting.FORCED
        self.settings[np.isin(ROUTES, list(off))] = Setting.OFF
        self.steps: list[Step] = []
        self.rows: NDArray[np.str_] = np.array([], str)

    def add(self, steps: list[dict[str, Any]], route_of_row: NDArray[np.int8], is_second_try: bool) -> None:
        """The engine calls this. A second try serves only the rows that the first left."""
        found = [self._step(**step) for step in steps]
        names = np.array(ROUTES)[route_of_row]
        if is_second_try:
            self.steps, self.rows = self.steps + found, np.where(route_of_row < 0, self.rows, names)
        else:
            self.steps, self.rows = found, names

    @property
    def served(self) -> dict[str, int]:
        """The number of rows for each route that served any."""
        return {name: count for name in ROUTES if (count := int(np.count_nonzero(self.rows == name)))}

    def _step(self, route: int, applies: bool, ran: bool, **numbers: Any) -> Step:
        if ran:
            outcome = f"served {numbers['offered'] - numbers['left']:,} of {numbers['offered']:,}"
        elif self.settings[route] == Setting.OFF:
            outcome = "is switched off"
        elif not applies:
            outcome = "does not apply"
        elif np.isinf(numbers["cost"]):
            outcome = "would not pay on these data"
        else:
            outcome = f"costs {numbers['cost'] / numbers['direct_cost']:.2g} times as much as direct sums"
        return Step(ROUTES[route], outcome, **numbers)

    def __repr__(self) -> str:
        return "\n".join(f"{step.route:12} {step.outcome}" for step in self.steps)


@contextmanager
def tracing(*, off: Collection[str] = (), force: Collection[str] = ()) -> Iterator[Trace]:
    """Trace this thread's kernel sums. The trace keeps the last one, and printing a result runs more.

    `off` names routes to switch off, and `force` those to run whatever direct sums would cost. Both also
    hold within subtraction, whose inner routes are not listed. pyx/gauss/README.md has an example.
    """
    trace = Trace(*([names] if isinstance(names, str) else names for names in (off, force)))
    token = TRACE.set(trace)
    try:
        yield trace
    finally:
        TRACE.reset(token)
