"""Plan a study, hand out its replications and collect them."""

import math
import numbers
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from loocore.core.inputs import MAX_ROWS, check_count
from loocore.core.memory import memory_limit
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.types import Floats, Seed
from loocore.laws import Law, as_law
from loocore.losses import LossLike
from loocore.models import Model
from loocore.studies import storage
from loocore.studies.checkpoint import Checkpoint, open_checkpoint
from loocore.studies.experiment import Experiment, Experiments, Piece, experiments_of, models_by_size
from loocore.studies.farming import farm_out, threads_of_a_task
from loocore.studies.streams import STREAM_ROWS, as_seed
from loocore.studies.study import Study

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_SIZES = 100_000

_LEAST_TASKS = 64  # so that workers share a small study, whose sampler may be slow

Batch = tuple[int, int, int]  # n, start, stop


@quietly
def simulate(
    model: Model | Callable[[int], Model],
    law: Law | Callable[[int, "np.random.Generator"], Any],
    sizes: int | Iterable[int],
    replications: int,
    *,
    folds: Any = None,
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
    model : Model or callable
        Such as `OLS()` or `KernelDensity(0.3)`. Wrap any other estimator in `Refit`. A function of n that
        returns a model gives each size its own, as for a bandwidth that shrinks.
    law : Law or callable
        One of `loocore.laws`, or a function `sampler(n, rng)` that returns `x` or `(X, y)`.
    sizes : int or iterable of int
        The sample sizes, all different and at least 2.
    replications : int
        The number of independent samples of each size.
    folds : int or splitter, optional
        The estimate is that of `kfold` with these folds. By default it is that of `loo`.
    loss : str or callable, optional
        For regression and the mean: "squared" (the default), "absolute", or a function
        `f(y, prediction)` that takes whole arrays and returns each row's loss. For densities: "ise"
        (integrated squared error up to a constant; the default), "log" or "density".
    risk : {"exact", "monte-carlo"}, default "exact"
        How the true risk is found. "exact", by a closed form or quadrature, needs a built-in law.
        "monte-carlo" averages the loss over 10 n fresh points.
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
    Each replication costs a `loo` or `kfold` and a true risk. For linear and plain kernel models with a
    built-in law and a named loss, the loop is compiled. Otherwise a process pool as `executor` helps.

    Examples
    --------
    >>> from loocore import OLS, laws, simulate
    >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), sizes=[100, 400], replications=500, rng=0)
    >>> study.sd.round(2)
    array([0.15, 0.07])
    """
    sizes, replications = _check_sizes(sizes), check_count(replications, "replications", 1)
    models, folds = models_by_size(model, sizes), _check_folds(folds, sizes)
    threads = threads_of_a_task(executor, n_threads)
    with ExitStack() as stack:
        journal = None if checkpoint is None else stack.enter_context(open_checkpoint(Path(checkpoint)))
        seed = int(journal.settings["seed"]) if rng is None and journal and journal.settings else as_seed(rng)
        experiments = experiments_of(models, as_law(law), loss, risk, seed, folds)
        for experiment in {id(one): one for one in experiments.values()}.values():
            experiment.check()
        _check_memory(experiments, replications, threads if executor is None else 0)

        results = _Results(sizes, replications)
        stored = storage.Stored(storage.settings_of(model, experiments, replications), *results.values)
        if journal is not None:
            _resume(journal, experiments, stored.settings, results, threads)
        most = replications if executor is None else math.ceil(len(sizes) * replications / _LEAST_TASKS)
        batches = results.missing(lambda n: min(experiments[n].batch_size(n, threads), most))
        report = stack.enter_context(Progress(f"Simulating {type(models[sizes[0]]).__name__}"))
        if executor is None:
            pieces = (piece for batch in batches for piece in experiments[batch[0]].run(*batch, threads))
        else:
            tasks = (partial(_run_batch, experiments[batch[0]], batch, threads) for batch in batches)
            pieces = farm_out(executor, tasks, lambda: report(results.share_done))
        for piece in stack.enter_context(closing(pieces)):
            if journal is not None:
                if journal.is_empty:
                    _warn_if_not_repeatable(experiments[piece.n], piece, threads)
                journal.append(piece)
            results.add(piece)
            report(results.share_done)
        if journal is not None:
            journal.finish(stored)
    return Study(stored, experiments)


class _Results:
    """Estimates and risks, NaN until they arrive."""

    def __init__(self, sizes: list[int], replications: int) -> None:
        self.values: Floats = np.full((2, len(sizes), replications), np.nan)
        self._rows = {n: row for row, n in enumerate(sizes)}
        self._done, self._total = 0, sum(sizes) * replications

    def add(self, piece: Piece) -> None:
        length = len(piece.estimates)
        self.values[:, self._rows[piece.n], piece.start : piece.start + length] = piece.estimates, piece.risks
        self._done += piece.n * length

    @property
    def share_done(self) -> float:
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
    journal: Checkpoint, experiments: Experiments, settings: storage.Settings, results: _Results, threads: int
) -> None:
    firsts: dict[int, Piece] = {}
    for piece in journal.claim(settings):
        results.add(piece)
        firsts.setdefault(piece.n, piece)
    agreements = [experiments[n].repeats(piece, threads) for n, piece in firsts.items()]
    same_estimate = all(estimate for estimate, _ in agreements)
    same_risk = all(risk for _, risk in agreements)
    has_integrals = settings["risk"] == "exact" or settings["loss"] == "ise"
    if same_estimate and not same_risk and has_integrals and not journal.is_finished:
        # The same samples and losses, so the stored risks came from integrals that have been mended since.
        journal.start_again()
        results.clear()
    elif not (same_estimate and same_risk):
        raise journal.refusal(
            "a replication no longer repeats, so the model, the sampler, the loss or loocore has changed"
        )


def _warn_if_not_repeatable(experiment: Experiment, first: Piece, threads: int) -> None:
    """Before the work that a checkpoint could not save."""
    if not all(experiment.repeats(first, threads)):
        message = (
            "the model or the folds are random, so this checkpoint cannot be resumed; seed them with "
            "rng or random_state"
        )
        warnings.warn(message, stacklevel=4)


def _run_batch(experiment: Experiment, batch: Batch, threads: int) -> Piece:
    _, _, estimates, risks = zip(*experiment.run(*batch, threads), strict=True)
    return Piece(*batch[:2], np.concatenate(estimates), np.concatenate(risks))


def _check_folds(folds: Any, sizes: list[int]) -> Any:
    if isinstance(folds, numbers.Number):
        return check_count(folds, f"folds, with a size of {min(sizes)},", 2, min(sizes))
    if isinstance(folds, Iterator):
        raise TypeError("folds must be a count or a splitter; an iterator would serve only one replication")
    return folds


def _check_sizes(sizes: Any) -> list[int]:
    given = islice(sizes if np.iterable(sizes) else [sizes], MAX_SIZES + 1)
    checked = [check_count(n, "each of sizes", 2, MAX_ROWS) for n in given]
    if not 1 <= len(checked) <= MAX_SIZES or len(set(checked)) < len(checked):
        raise ValueError(f"sizes must hold from 1 to {MAX_SIZES:,} sizes, all different")
    return checked


def _check_memory(experiments: Experiments, replications: int, threads: int) -> None:
    """Results take three doubles each, and as much again for one size while it is summarised."""
    samples = max(
        n * (threads if n <= STREAM_ROWS else min(threads, 1)) * (one.copies * (one.columns + 1) + 8)
        for n, one in experiments.items()
    )
    needed = 24 * replications * (len(experiments) + 1) + 8 * samples
    require_memory(needed, "use fewer replications, or fewer or smaller sizes")


def require_memory(needed: int, advice: str) -> None:
    if needed > 1e7 and needed > (limit := memory_limit()):  # asking would outlast a small study
        gigabytes = Decimal(needed) / 10**9  # it may be too large for a float
        raise MemoryError(
            f"the study needs about {gigabytes:,.1f} GB of memory and there is {limit / 1e9:.1f} GB; {advice}"
        )
