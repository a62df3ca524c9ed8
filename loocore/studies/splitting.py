"""Multilevel splitting for one tail of H. docs/tails.md describes the method.

A state is the standard normals behind a sample, and its score is H or -H. At each level, Markov chains
start from the states that score above it, and spread out without falling below it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.native.studies.moves import Mover
from loocore.native.studies.sampling import sample_of_state
from loocore.studies import integrals
from loocore.studies.experiment import Experiment
from loocore.studies.streams import Purpose, Streams, new_stream

CHAINS = 25  # in a run
_MOVES = 100  # of a chain at each level
_THINNING = 5
_KEPT = _MOVES // _THINNING + 1
STATES = CHAINS * _KEPT  # of a run at each level

_SURVIVING = 0.1  # the share of the pilot's states above each new level
_LAST_LEVEL = 3.3  # times the target: the last states reach well beyond their level
_ACCEPTANCE = 0.35  # what the pilot tunes its steps to
_GAIN = 0.2

Report = Callable[[float], None]  # takes the share that is done


def _ignore(done: float) -> None:
    pass


def part_of(report: Report, place: int, parts: int) -> Report:
    """For one of so many equal parts of the work."""
    return lambda done: report(min((place + done) / parts, 1))


class Stage(NamedTuple):
    level: float
    shake: float  # the share of fresh noise in every row
    redraw: float  # the root of the share of rows that are drawn again


@dataclass(frozen=True)
class Side:
    """One tail of one experiment. This is what travels to a worker."""

    experiment: Experiment
    n: int
    sign: int  # 1 for the upper tail and -1 for the lower
    threads: int

    def pilot(self, down_to: float, report: Report = _ignore) -> list[Stage]:
        """Choose the levels and tune the steps. It stops early if no state gets any further."""
        walk = _Walk(self, [0])
        stages: list[Stage] = []
        stage, reached = Stage(0.0, 0.5, 0.5), 1.0
        expected = math.ceil(math.log(down_to, _SURVIVING))
        while reached >= _LAST_LEVEL * down_to:
            level = float(np.quantile(walk.scores, 1 - _SURVIVING))
            reached *= float((walk.scores > level).mean())
            if reached == 0:
                break
            stage = walk.climb(
                stage._replace(level=level), part_of(report, len(stages), expected), tunes=True
            )
            stages.append(stage)
        return stages

    def run(self, stages: list[Stage], runs: Sequence[int], report: Report = _ignore) -> Floats:
        """Sorted scores, of shape (runs, 1 + stages, STATES). Frozen stages make each run unbiased."""
        walk = _Walk(self, [1 + run for run in runs])
        scores = [walk.scores]
        for place, stage in enumerate(stages):
            walk.climb(stage, part_of(report, place, len(stages)), tunes=False)
            scores.append(walk.scores)
        return np.sort(np.stack(scores, axis=1), axis=2)


class _Walk:
    """Some runs, which move in step so that the compiled loop gets many states at once."""

    def __init__(self, side: Side, numbers: list[int]) -> None:
        experiment, n = side.experiment, side.n
        self._side, self._streams = side, Streams(experiment.law, experiment.seed, n)
        self._replicator = experiment.replicator(n) if experiment.is_compiled else None
        assert self._streams.recipe is not None

        def stream(number: int, chain: int) -> np.random.BitGenerator:
            return new_stream(experiment.seed, n, Purpose.SPLITTING, int(side.sign < 0), number, chain)

        self._resamplers = [np.random.Generator(stream(number, CHAINS)) for number in numbers]
        generators = [stream(number, chain) for number in numbers for chain in range(CHAINS)]
        self._mover = Mover(generators, n, self._streams.recipe.coordinates, side.threads)
        fresh = [self._mover.fresh() for _ in range(_KEPT)]
        self._states = np.stack(fresh, axis=1)
        self._scores = np.stack([self._score(states) for states in fresh], axis=1)

    @property
    def scores(self) -> Floats:
        """Of shape (runs, STATES)."""
        return self._scores.reshape(-1, STATES).copy()

    def climb(self, stage: Stage, report: Report, *, tunes: bool) -> Stage:
        """Replace the states by new ones above the stage's level. Returns the stage with its last steps."""
        level, shake, redraw = stage
        n = self._side.n
        states, scores = self._survivors(level)
        self._keep(0, states, scores)
        for move in range(1, _MOVES + 1):
            is_shake = move % 2 == 1
            if is_shake:
                proposals = self._mover.shaken(states, shake)
            else:
                proposals = self._mover.redrawn(states, max(round(n * redraw**2), 1))
            proposed = self._score(proposals)
            accepted = np.flatnonzero(proposed > level)
            states[accepted], scores[accepted] = proposals[accepted], proposed[accepted]
            if move % _THINNING == 0:
                self._keep(move // _THINNING, states, scores)
            report(move / _MOVES)
            factor = math.exp(_GAIN * (len(accepted) / len(states) - _ACCEPTANCE))
            if tunes and is_shake:
                shake = min(shake * factor, 1.0)
            elif tunes:
                redraw = min(max(redraw * factor, n**-0.5), 1.0)
        return Stage(level, shake, redraw)

    def _keep(self, place: int, states: Floats, scores: Floats) -> None:
        self._states[:, place], self._scores[:, place] = states, scores

    def _survivors(self, level: float) -> tuple[Floats, Floats]:
        """By systematic resampling. A run with none goes on from any state, as it counts for 0 from here."""
        picked = []
        for run, (scores, resampler) in enumerate(zip(self.scores, self._resamplers, strict=True)):
            alive = np.flatnonzero(scores > level) if scores.max() > level else np.arange(STATES)
            places = (resampler.integers(len(alive)) + len(alive) * np.arange(CHAINS)) // CHAINS
            picked.append(run * STATES + alive[places])
        chains, kept = np.divmod(np.concatenate(picked), _KEPT)
        return self._states[chains, kept], self._scores[chains, kept]

    def _score(self, states: Floats) -> Floats:
        experiment, n, threads = self._side.experiment, self._side.n, self._side.threads

        def by_the_verbs(places: Iterable[int]) -> Iterator[tuple[float, float]]:
            for place in places:
                columns = sample_of_state(self._streams.recipe, n, states[place], _normal_cdf())
                yield experiment.measure(self._streams.as_pair(columns), 0, threads)

        if self._replicator is None:
            estimates, risks = np.transpose(list(by_the_verbs(range(len(states)))))
        else:
            loop = partial(self._replicator.measure, states, _normal_cdf(), threads)
            estimates, risks = experiment.completed(loop, by_the_verbs)
        return self._side.sign * (risks - estimates)


@cache
def _normal_cdf() -> integrals.Table:
    return integrals.tabulate(scipy.special.ndtr, -integrals.NORMAL_REACH, integrals.NORMAL_REACH, 0.5)
