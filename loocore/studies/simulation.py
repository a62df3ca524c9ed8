"""Plan a study, hand out its replications and collect them."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np
import proclimits

from loocore.core.inputs import MAX_ROWS, check_count
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.threads import thread_count
from loocore.core.types import Floats, Seed
from loocore.laws import Law, as_law
from loocore.losses import LossLike
from loocore.models import Model, check_model
from loocore.studies import storage
from loocore.studies.checkpoint import Checkpoint, open_checkpoint
from loocore.studies.experiment import Experiment, Piece
from loocore.studies.streams import STREAM_ROWS, as_seed
from loocore.studies.study import Study

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

MAX_SIZES = 100_000

_LEAST_TASKS = 64  # so that workers share a small study, whose sampler may be slow
_IN_FLIGHT = 2048  # tasks at an executor; enough for hundreds of workers
_WAIT_SECONDS = 0.1  # on Windows, Ctrl-C takes effect only when a wait ends

Batch = tuple[int, int, int]  # n, start, stop


@quietly
def simulate(
    model: Model,
    law: Law | Callable[[int, "np.random.Generator"], Any],
    sizes: int | Iterable[int],
    replications: int,
    *,
    loss: LossLike = None,
    risk: str = "exact",
    rng: Seed = None,
    executor: "Executor | None" = None,
    checkpoint: str | os.PathLike[str] | None = None,
    n_threads: int | None = None,
) -> Study:
    """Measure the distribution of H, a fit's true risk minus its leave-one-out estimate, in repeated samples.

    Parameters
    ----------
    model : Model
        Such as `OLS()` or `KernelDensity(0.3)`. Wrap any other estimator in `Refit`.
    law : Law or callable
        One of `loocore.laws`, or a function `sampler(n, rng)` that returns `x` or `(X, y)`.
    sizes : int or iterable of int
        The sample sizes, all different and at least 2.
    replications : int
        The number of independent samples of each size.
    loss : str or callable, optional
        For regression and the mean: "squared" (the default), "absolute", or a function
        `f(y, prediction)` that takes whole arrays and returns each row's loss. For densities: "ise"
        (integrated squared error up to a constant; the default), "log" or "density".
    risk : {"exact", "monte-carlo"}, default "exact"
        How the true risk is found. "exact", by a closed form or quadrature, needs a built-in model and
        law. "monte-carlo" averages the loss over 10 n fresh points.
    rng : int or numpy.random.Generator, optional
        A seed or generator. By default a study takes its checkpoint's seed, or else a fresh one.
    executor : concurrent.futures.Executor, optional
        Runs batches of replications: a process pool, say, or a Dask client's. It never changes the result.
    checkpoint : str or path, optional
        A file that receives results as they come. The same call resumes from it. It ends as a saved study.
    n_threads : int, optional
        By default, the CPUs that the process may use, or 1 for each task of an executor.

    Returns
    -------
    Study
        Every replication's estimate and true risk, with summaries of H.

    Raises
    ------
    ValueError
        If the exact risk is not available, or the checkpoint is damaged, in use or has other settings.
    OSError
        If the checkpoint cannot be written.
    MemoryError
        Before it starts, if the study cannot fit in memory.

    Notes
    -----
    Each replication costs a `loo` and a true risk. With a built-in model and law and a named loss, the
    loop is compiled. Otherwise it runs in Python, and a process pool as `executor` helps.

    Examples
    --------
    >>> from loocore import OLS, laws, simulate
    >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), sizes=[100, 400], replications=500, rng=0)
    >>> study.sd.round(2)
    array([0.15, 0.07])
    """
    check_model(model)
    sizes, replications = _check_sizes(sizes), check_count(replications, "replications", 1)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    threads = 1 if executor is not None and n_threads is None else thread_count(n_threads)
    with ExitStack() as stack:
        journal = None if checkpoint is None else stack.enter_context(open_checkpoint(Path(checkpoint)))
        seed = int(journal.settings["seed"]) if rng is None and journal and journal.settings else as_seed(rng)
        experiment = Experiment(model, as_law(law), loss, risk, seed)
        experiment.check()
        _check_memory(experiment, sizes, replications, threads if executor is None else 0)

        results = _Results(sizes, replications)
        stored = storage.Stored(storage.settings_of(experiment, sizes, replications), *results.values)
        if journal is not None:
            _resume(journal, experiment, stored.settings, results, threads)
        most = replications if executor is None else math.ceil(len(sizes) * replications / _LEAST_TASKS)
        batches = results.missing(lambda n: min(experiment.batch_size(n, threads), most))
        if executor is None:
            pieces = (piece for batch in batches for piece in experiment.run(*batch, threads))
        else:
            pieces = _farm_out(executor, experiment, batches, threads)
        report = stack.enter_context(Progress(f"Simulating {type(model).__name__}"))
        for piece in stack.enter_context(closing(pieces)):
            if journal is not None:
                journal.append(piece)
            report(results.add(piece))
        if journal is not None:
            journal.finish(stored)
    return Study(stored, experiment)


class _Results:
    """Estimates and risks, NaN until they arrive."""

    def __init__(self, sizes: list[int], replications: int) -> None:
        self.values: Floats = np.full((2, len(sizes), replications), np.nan)
        self._rows = {n: row for row, n in enumerate(sizes)}
        self._done, self._total = 0, sum(sizes) * replications

    def add(self, piece: Piece) -> float:
        """Returns the share of the work that is done."""
        length = len(piece.estimates)
        self.values[:, self._rows[piece.n], piece.start : piece.start + length] = piece.estimates, piece.risks
        self._done += piece.n * length
        return self._done / self._total

    def clear(self) -> None:
        self.values[:] = np.nan
        self._done = 0

    def missing(self, batch_size: Callable[[int], int]) -> Iterator[Batch]:
        for n, row in self._rows.items():
            edges = np.flatnonzero(np.diff(np.isnan(self.values[0, row]), prepend=False, append=False))
            step = batch_size(n)
            for start, stop in edges.reshape(-1, 2).tolist():
                for first in range(start - start % step, stop, step):
                    yield n, max(first, start), min(first + step, stop)


def _resume(
    journal: Checkpoint, experiment: Experiment, settings: storage.Settings, results: _Results, threads: int
) -> None:
    cheapest = None
    for piece in journal.claim(settings):
        results.add(piece)
        cheapest = piece if cheapest is None or piece.n < cheapest.n else cheapest
    if cheapest is None:
        return
    same_estimate, same_risk = experiment.repeats(cheapest, threads)
    if same_estimate and not same_risk and experiment.risk == "exact" and not journal.is_finished:
        # The same samples and losses, so the stored risks came from a coarser quadrature.
        journal.start_again()
        results.clear()
    elif not (same_estimate and same_risk):
        raise journal.refusal(
            "a replication no longer repeats, so the sampler, the loss or loocore has changed"
        )


@quietly
def _run_batch(experiment: Experiment, batch: Batch, threads: int, token: bytes) -> Piece:
    """`token` makes a task unique: Dask would share equal ones among studies, and cancel them for all."""
    _, _, estimates, risks = zip(*experiment.run(*batch, threads), strict=True)
    return Piece(*batch[:2], np.concatenate(estimates), np.concatenate(risks))


def _farm_out(
    executor: "Executor", experiment: Experiment, batches: Iterator[Batch], threads: int
) -> Generator[Piece, None, None]:
    finished: SimpleQueue[Future[Piece]] = SimpleQueue()
    pending: dict[Future[Piece], Batch] = {}
    retried: set[Batch] = set()

    def submit(batch: Batch) -> None:
        future = executor.submit(_run_batch, experiment, batch, threads, os.urandom(16))
        pending[future] = batch
        future.add_done_callback(finished.put)

    try:
        while True:
            # One at a time, so that results are recorded while tasks are still being handed out.
            if finished.empty() and len(pending) < _IN_FLIGHT and (batch := next(batches, None)):
                submit(batch)
            elif pending:
                future = _wait_for(finished)
                batch = pending.pop(future)
                # Dask's executor raises ValueError if a worker dies while a result is being fetched from it.
                if isinstance(future.exception(), ValueError) and batch not in retried:
                    retried.add(batch)
                    submit(batch)
                else:
                    yield future.result()
            else:
                return
    finally:
        for future in pending:
            future.cancel()


def _wait_for(finished: "SimpleQueue[Future[Piece]]") -> "Future[Piece]":
    while True:
        with suppress(Empty):
            return finished.get(timeout=_WAIT_SECONDS)


def _check_sizes(sizes: Any) -> list[int]:
    given = islice(sizes if np.iterable(sizes) else [sizes], MAX_SIZES + 1)
    checked = [check_count(n, "each of sizes", 2, MAX_ROWS) for n in given]
    if not 1 <= len(checked) <= MAX_SIZES or len(set(checked)) < len(checked):
        raise ValueError(f"sizes must hold from 1 to {MAX_SIZES:,} sizes, all different")
    return checked


def _check_memory(experiment: Experiment, sizes: list[int], replications: int, threads: int) -> None:
    """Results take three doubles each, and as much again for one size while it is summarised."""
    rows = max(n * (threads if n <= STREAM_ROWS else min(threads, 1)) for n in sizes)
    needed = 24 * replications * (len(sizes) + 1) + 8 * rows * (
        experiment.copies * (experiment.columns + 1) + 8
    )
    if needed > 1e7 and needed > (limit := _memory_limit()):  # asking would outlast a small study
        gigabytes = Decimal(needed) / 10**9  # it may be too large for a float
        raise MemoryError(
            f"the study needs about {gigabytes:,.1f} GB of memory and there is {limit / 1e9:.1f} GB; "
            "use fewer replications, or fewer or smaller sizes"
        )


def _memory_limit() -> float:
    """The share of a container or a batch job, or else the whole machine's."""
    if (budget := proclimits.get_memory_budget()) is not None:
        return budget.limit
    return proclimits.get_machine_memory_bytes() or math.inf
