"""The data of each replication, which depend only on the seed, the law, n and the replication's number."""

from __future__ import annotations  # naming numpy.random would import it

import numbers
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from loocore import laws
from loocore.core.folds import Folds, contiguous_folds, random_folds
from loocore.core.lazy import cached_property
from loocore.core.types import Floats, Seed
from loocore.native.studies.sampling import Family, draw_sample
from loocore.studies.integrals import ScalarLaw

STREAM_ROWS = 1 << 18  # as in pyx/studies/sampling.pxd: seeding a stream costs 1% of using this much of it
MAX_BLOCK = 1024
TEST_SETS = 10  # a Monte Carlo risk averages this many fresh samples of size n
_ROUNDING = 1e-13  # a sampler's matrix products may not repeat to the bit


Pair = tuple[Floats, Floats | None]


class Purpose(IntEnum):
    """Of a stream. Stored studies depend on these numbers."""

    TRAINING = 0
    TESTING = 1
    FOLDS = 2
    SPLITTING = 3


def new_stream(seed: int, n: int, purpose: Purpose, *place: int) -> np.random.BitGenerator:
    return np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(n, int(purpose), *place)))


class Recipe(NamedTuple):
    """A built-in law as the kernels draw it. For regression, `location` and `scale` are the noise's."""

    kind: Family
    location: float = 0.0
    scale: float = 1.0
    frequency: float = 0.0
    slope: Floats | None = None

    @property
    def columns(self) -> int:
        return 1 if self.slope is None else len(self.slope)

    @property
    def coordinates(self) -> int:
        """A regression law also draws the noise."""
        return self.columns + 1 if self.kind >= Family.GAUSSIAN_LINEAR else self.columns


_RECIPES: dict[type, Callable[[Any], Recipe]] = {
    laws.Normal: lambda law: Recipe(Family.NORMAL, law.mean, law.sd),
    laws.Uniform: lambda law: Recipe(Family.UNIFORM, law.low, law.high - law.low),
    laws.SineOfUniform: lambda law: Recipe(Family.SINE_OF_UNIFORM, frequency=law.frequency),
    laws.GaussianLinear: lambda law: Recipe(
        Family.GAUSSIAN_LINEAR, law.intercept, law.noise, slope=np.array(law.slope, ndmin=1)
    ),
    laws.NoisySine: lambda law: Recipe(Family.NOISY_SINE, 0.0, law.noise, law.frequency),
}


def as_seed(rng: Seed) -> int:
    """One integer that stands for `rng`, so that a study can record it."""
    if isinstance(rng, numbers.Integral):
        if int(rng) < 0:
            raise ValueError(f"rng must not be negative, but it is {rng}")
        return int(rng)
    return int.from_bytes(np.random.default_rng(rng).bytes(16), "little")


@dataclass(frozen=True)
class Streams:
    """The training samples of size n, or with `testing` the fresh ones that score each fit.

    Replications of a built-in law share a stream in blocks, and a large sample has one for each
    STREAM_ROWS rows. A user's sampler takes an unknown number of words, so it gets a stream each time.
    """

    law: laws.Law
    seed: int
    n: int
    testing: bool = False

    @cached_property
    def recipe(self) -> Recipe | None:
        return _RECIPES[type(self.law)](self.law) if type(self.law) in _RECIPES else None

    @property
    def block(self) -> int:
        return 1 if self.recipe is None else min(max(STREAM_ROWS // self.n, 1), MAX_BLOCK)

    def generators(self, start: int, stop: int) -> list[np.random.BitGenerator]:
        """The streams of replications `start` to `stop`, block by block, each at its first needed word."""
        blocks = range(start // self.block, (stop - 1) // self.block + 1)
        parts = range(1 if self.recipe is None else -(-self.n // STREAM_ROWS))
        purpose = Purpose.TESTING if self.testing else Purpose.TRAINING
        streams = [new_stream(self.seed, self.n, purpose, block, part) for block in blocks for part in parts]
        self._skip(streams[0], start % self.block)
        return streams

    def samples(self, replications: Iterable[int], threads: int) -> Iterator[Pair]:
        """`(X, y)` for each of some ascending replications: TEST_SETS of them each, when testing."""
        last = -1
        for number in replications:
            if number // self.block != last // self.block:
                streams = self.generators(number, number + 1)
            else:
                self._skip(streams[0], number - last - 1)
            last = number
            for _ in range(self._draws):
                sample = self._draw(streams, threads)
                if self.recipe is None and number == 0 and not self.testing:
                    _check_same(sample, self._draw(self.generators(0, 1), threads))
                yield sample

    def folds(self, count: int, replication: int) -> Folds:
        """A built-in law's rows come in random order, so blocks are a random split. A sampler's may not."""
        if self.recipe is not None:
            return contiguous_folds(count, self.n)
        stream = new_stream(self.seed, self.n, Purpose.FOLDS, replication)
        return random_folds(count, self.n, np.random.Generator(stream))

    def as_pair(self, columns: Floats) -> Pair:
        """`(X, y)` from the columns that the kernels draw."""
        if isinstance(self.law, ScalarLaw):
            return columns[:, 0], None
        is_vector = isinstance(getattr(self.law, "slope", None), tuple)
        return columns[:, :-1] if is_vector else columns[:, 0], columns[:, -1]

    @property
    def _draws(self) -> int:
        return TEST_SETS if self.testing else 1

    def _skip(self, stream: np.random.BitGenerator, replications: int) -> None:
        if replications and self.recipe is not None:
            words = self.recipe.coordinates * (self.n + self.n % 2)
            stream.random_raw(replications * self._draws * words, output=False)

    def _draw(self, streams: list[np.random.BitGenerator], threads: int) -> Pair:
        if self.recipe is None:
            drawn = self.law.sample(self.n, np.random.Generator(streams[0]))
            return drawn if isinstance(drawn, tuple) else (drawn, None)
        return self.as_pair(draw_sample(self.recipe, self.n, streams, threads))


def _check_same(sample: Pair, again: Pair) -> None:
    """With other randomness, no sample could be drawn again, and forked workers would repeat each other."""
    first, second = (
        np.concatenate([np.ravel(part) for part in one if part is not None]) for one in (sample, again)
    )
    if first.shape != second.shape or (abs(first - second) > _ROUNDING * abs(first).max(initial=0)).any():
        raise ValueError(
            "the sampler gave two different samples from the same generator: it must take all its "
            "randomness from its argument rng"
        )
