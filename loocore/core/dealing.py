"""The random split of `deal_folds`, in a form that gives any rows' folds without an array of all.

That kernel draws 16 bits for each row, and then moves a few rows to even out the folds. So the split is known
from the generator's state at the start of each block of rows, and from the list of moves.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.chunks import Labels
from loocore.core.gathering import Graph
from loocore.core.lazy import load
from loocore.core.types import Seed

_BLOCK = 2**18  # rows
_DRAWS = 2**16  # that a row can have
_CANDIDATES = 2**14  # for a move that are drawn at first


class _Saved(NamedTuple):
    """A generator at some point of its stream."""

    kind: Any
    state: Any

    @classmethod
    def of(cls, generator: Any) -> "_Saved":
        return cls(type(generator.bit_generator), generator.bit_generator.state)

    def resumed(self) -> Any:
        bits = self.kind(0)
        bits.state = self.state
        return load("numpy.random").Generator(bits)


class Dealt(NamedTuple):
    """A `Source` of labels."""

    folds: int
    generators: list[_Saved]  # as they stand at the start of each block
    moved_rows: NDArray[np.intp]  # ascending
    moved_to: Labels

    @property
    def graph(self) -> Graph:
        return {}

    def task(self, start: int, stop: int) -> tuple[Any, ...]:
        first, moves = start // _BLOCK, slice(*np.searchsorted(self.moved_rows, [start, stop]))
        own = Dealt(
            self.folds, [self.generators[first]], self.moved_rows[moves] - start, self.moved_to[moves]
        )
        return (partial(own.labels, start - first * _BLOCK, stop - start),)

    def labels(self, skipped: int, rows: int) -> Labels:
        labels = _fold_of(_draws(self.generators[0].resumed(), skipped + rows)[skipped:], self.folds)
        labels[self.moved_rows] = self.moved_to
        return labels


def deal(count: int, rows: int, rng: Seed) -> Dealt:
    """It leaves the generator as `deal_folds` would."""
    generator = load("numpy.random").default_rng(rng)
    generators, drawn = [], np.zeros(_DRAWS, np.int64)
    for start in range(0, rows, _BLOCK):
        generators.append(_Saved.of(generator))
        drawn += np.bincount(_draws(generator, min(_BLOCK, rows - start)), minlength=_DRAWS)
    sizes = np.bincount(_fold_of(np.arange(_DRAWS), count), drawn).astype(np.int64)
    surplus = (sizes - (rows + np.arange(count)[::-1]) // count).tolist()
    moves: dict[int, int] = {}
    needy, batch = 0, _CANDIDATES
    while min(surplus) < 0:
        words = _words(_Saved.of(generator).resumed(), batch) & np.uint64(2 ** (rows - 1).bit_length() - 1)
        places = np.flatnonzero(words < rows)
        candidates, used = words[places].astype(np.intp), batch
        folds = _fold_of(_draws_at(generators, candidates), count)
        for place, row, fold in zip(places.tolist(), candidates.tolist(), folds.tolist(), strict=True):
            if surplus[fold] > 0 and row not in moves:
                needy = next(other for other in range(needy, count) if surplus[other] < 0)
                surplus[fold], surplus[needy], moves[row] = surplus[fold] - 1, surplus[needy] + 1, needy
                if not any(surplus):
                    used = place + 1
                    break
        _words(generator, used)
        batch *= 4
    moved = sorted(moves)
    return Dealt(count, generators, np.array(moved, np.intp), np.array([moves[r] for r in moved], np.int32))


def _words(generator: Any, count: int) -> NDArray[np.uint64]:
    """Over the whole range, NumPy hands on the bit generator's own words."""
    return generator.integers(2**64, size=count, dtype=np.uint64)


def _draws(generator: Any, rows: int) -> NDArray[np.uint16]:
    return _words(generator, -(-rows // 4)).view(np.uint16)[:rows]


def _draws_at(generators: list[_Saved], rows: NDArray[np.intp]) -> NDArray[np.uint16]:
    draws, order = np.empty(len(rows), np.uint16), np.argsort(rows)
    starts = np.searchsorted(rows[order], np.arange(1, len(generators)) * _BLOCK)
    for generator, places in zip(generators, np.split(order, starts), strict=True):
        if len(places) > 0:
            inside = rows[places] % _BLOCK
            draws[places] = _draws(generator.resumed(), int(inside[-1]) + 1)[inside]
    return draws


def _fold_of(draws: NDArray[Any], count: int) -> Labels:
    folds = np.multiply(draws, count, dtype=np.int32)
    folds >>= 16
    return folds
