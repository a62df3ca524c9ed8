"""Plan the splitting runs for both tails, hand them out and collect them."""

import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from loocore.core.inputs import MAX_ROWS, check_count, check_number
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.types import Seed
from loocore.laws import Law
from loocore.losses import LossLike
from loocore.models import Model
from loocore.studies.experiment import Experiment, models_by_size
from loocore.studies.farming import farm_out, threads_of_a_task
from loocore.studies.integrals import RegressionLaw, ScalarLaw
from loocore.studies.simulation import require_memory
from loocore.studies.splitting import STATES, Report, Side, Stage, part_of
from loocore.studies.streams import as_seed
from loocore.studies.tails import MAX_RUNS, Tail, Tails

if TYPE_CHECKING:
    from concurrent.futures import Executor

LEAST_PROBABILITY = 1e-30

_FIRST_RUNS, _MORE_RUNS = 20, 100
_GROUP_BYTES = 1 << 25  # for the states of runs that move in step
_TASK_BYTES = 1 << 21  # the same at an executor, which wants many tasks


@quietly
def simulate_tails(
    model: Model | Callable[[int], Model],
    law: Law,
    n: int,
    *,
    down_to: float = 1e-12,
    loss: LossLike = None,
    runs: int | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
    n_threads: int | None = None,
) -> Tails:
    """Measure the far tails of H, a fit's true risk minus its leave-one-out estimate, by splitting.

    Parameters
    ----------
    model : Model or callable
        Such as `OLS()` or `KernelDensity(0.3)`, or a function of n that returns one.
    law : Law
        A built-in law of `loocore.laws`.
    n : int
        The sample size, at least 2.
    down_to : float, default 1e-12
        The least probability to measure on each side. It may be as small as 1e-30.
    loss : str or callable, optional
        As for `simulate`.
    runs : int, optional
        Independent runs on each side, from 20 to 1,000. Errors fall as the root of their number. By default
        there are 20, or 100 on a side that 20 do not measure as far as `down_to`.
    rng : int or numpy.random.Generator, optional
        A seed or generator. By default a fresh seed is taken.
    executor : concurrent.futures.Executor, optional
        Runs the runs: a process pool, say, or a Dask client's. It never changes the result.
    n_threads : int, optional
        By default, the CPUs that the process may use, or 1 for each task of an executor.

    Returns
    -------
    Tails
        The probability of each tail at any threshold, with its confidence interval.

    Raises
    ------
    ValueError
        If the model has no exact risk under the law.
    MemoryError
        Before it starts, if a run's samples cannot fit in memory.

    Warns
    -----
    UserWarning
        If a tail could not be measured as far as `down_to`. The result's `depth` says how far it was.

    Notes
    -----
    Each power of ten in `down_to` costs about 100,000 replications of `simulate`.

    Examples
    --------
    >>> from loocore import Mean, laws, simulate_tails
    >>> tails = simulate_tails(Mean(), laws.Normal(), 100, down_to=1e-6, rng=0)
    >>> print(f"{tails.radius(1 - 1e-6):.1f}")
    0.8
    """
    n = check_count(n, "n", 2, MAX_ROWS)
    runs = None if runs is None else check_count(runs, "runs", _FIRST_RUNS, MAX_RUNS)
    if not LEAST_PROBABILITY <= (down_to := check_number(down_to, "down_to")) < 1:
        raise ValueError(f"down_to must be a probability of at least {LEAST_PROBABILITY:g}, not {down_to:g}")
    if not isinstance(law, ScalarLaw | RegressionLaw):
        raise ValueError(f"splitting needs an exact risk, and so a law such as laws.Normal(), not {law!r}")
    threads = threads_of_a_task(executor, n_threads)
    experiment = Experiment(models_by_size(model, [n])[n], law, loss, "exact", as_seed(rng))
    experiment.check()
    run_bytes = 8 * STATES * n * (experiment.columns + 1)
    require_memory(2 * run_bytes if executor is None else 0, "use a smaller n")

    together = (_GROUP_BYTES if executor is None else _TASK_BYTES) // run_bytes
    together = max(together, 1) if experiment.is_compiled else 1
    sides = [Side(experiment, n, sign, threads) for sign in (1, -1)]
    name = type(experiment.model).__name__
    with Progress(f"Choosing levels for {name}") as report:
        plans = _results([partial(side.pilot, down_to) for side in sides], executor, report)
    with Progress(f"Splitting {name}") as report:
        found = [
            _tail(side, plan, range(runs or _FIRST_RUNS), together, executor, part_of(report, place, 2))
            for place, (side, plan) in enumerate(zip(sides, plans, strict=True))
        ]
    for place, (side, plan) in enumerate(zip(sides, plans, strict=True)):
        if runs is None and found[place].depth > down_to:
            with Progress(f"Splitting {name} further") as report:
                more = _tail(side, plan, range(_FIRST_RUNS, _MORE_RUNS), together, executor, report)
            found[place] = found[place].joined(more)
    tails = Tails(experiment, n, down_to, *found)
    if shortfall := tails.shortfall:
        warnings.warn(shortfall, stacklevel=3)
    return tails


def _tail(
    side: Side, plan: list[Stage], runs: range, together: int, executor: "Executor | None", report: Report
) -> Tail:
    tasks = [
        partial(side.run, plan, runs[first : first + together]) for first in range(0, len(runs), together)
    ]
    return Tail([stage.level for stage in plan], np.concatenate(_results(tasks, executor, report)))


def _results(tasks: list[Any], executor: "Executor | None", report: Report) -> list[Any]:
    """In the tasks' order. A task that runs here also reports its own progress."""
    if executor is None:
        return [task(part_of(report, place, len(tasks))) for place, task in enumerate(tasks)]
    found: dict[int, Any] = {}

    def show() -> None:
        report(len(found) / len(tasks))

    with closing(
        farm_out(executor, (partial(_placed, *pair) for pair in enumerate(tasks)), show)
    ) as finished:
        for place, result in finished:
            found[place] = result
            show()
    return [found[place] for place in range(len(tasks))]


def _placed(place: int, task: Callable[[], Any]) -> tuple[int, Any]:
    return place, task()
