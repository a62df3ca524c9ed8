"""The differences between cross-validated risks."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, overload

import numpy as np

from loocore.chunked.result import ChunkedResult
from loocore.core.extras import require
from loocore.core.folds import Folds, numbered
from loocore.core.printing import aligned, brief, label, listed
from loocore.core.schemes import Scheme
from loocore.core.threads import thread_count
from loocore.crossval import cross_validate
from loocore.error_bars import CHANGED, DIFFERENT_FOLDS, require_same_responses
from loocore.intervals.doubts import IntervalWarning
from loocore.intervals.estimate import ErrorBar, Estimate, describe
from loocore.losses import EXPONENTIAL
from loocore.results import Result, checked_evidence, leverage_one, serial_note
from loocore.selection import Selection

_ROUNDING = 1e-10  # risks this close, relative to their size, are equal
_MOST_RANKED = 30  # rows of a printed table
_NO_DIFFERENCE = ErrorBar([Estimate(0.0, 0.0, 0.0, 1.0)], 0.0, 0.0, [])


class _Entry(NamedTuple):
    """What a comparison keeps of a result, which is none of its arrays."""

    name: str  # in a table
    mention: str  # in a sentence
    model: str
    columns: list[Any] | None
    risk: float
    merit: float  # higher is better
    was_selected: bool
    leverage_one_share: float | None  # None if it has no such rows
    serial_note: list[str]

    @classmethod
    def of(cls, result: Result, name: str, mention: str) -> "_Entry":
        ones = leverage_one(result)
        return cls(
            name,
            mention,
            brief(result.model),
            result.columns,
            result.risk,
            _merit(result),
            result.tuning is not None,
            ones.share if ones.rows else None,
            serial_note(result),
        )


class _Setting(NamedTuple):
    """What the compared results share."""

    title: str
    loss: str

    @classmethod
    def of(cls, result: Result) -> "_Setting":
        about = "" if result.responses is None else f" of {listed(result.responses)}"
        return cls(f"{result.method} comparison on {result.n:,} rows{about}", result.loss)


class Comparison:
    """Two models' held-out losses, paired row by row. `compare` returns it.

    Its print says which did better, if the 95% interval leaves out 0.

    Attributes
    ----------
    difference : float
        The first model's risk minus the second's: negative if the first did better.
    pvalue : float
        Two-sided, for equal risks.

    Examples
    --------
    >>> from loocore import OLS, Ridge, compare, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> pair = compare(loo(OLS(), X, y), loo(Ridge(20.0), X, y))
    >>> print(f"{pair.difference:.3f}, p = {pair.pvalue:.2f}")
    -0.038, p = 0.18
    """

    def __init__(self, setting: _Setting, first: _Entry, second: _Entry, error_bar: ErrorBar) -> None:
        self.difference = first.risk - second.risk
        self._setting, self._entries = setting, (first, second)
        self.error_bar = error_bar

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate interval for the difference between the fitted models' risks.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : float

        Warns
        -----
        IntervalWarning
            If the interval may be too narrow.

        Examples
        --------
        >>> from loocore import OLS, compare, laws, loo
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> low, high = compare(loo(OLS(), X, y), loo(OLS(), X[:, :1], y)).interval(0.9)
        >>> print(f"{low:.2f} to {high:.2f}")
        -4.81 to -2.79
        """
        interval = self.error_bar.interval(level)
        self.error_bar.warn()
        return interval

    @property
    def pvalue(self) -> float:
        """Two-sided, for equal risks. It is below `1 - level` when `interval(level)` leaves out 0."""
        self.error_bar.warn()
        return self.error_bar.pvalue

    def __repr__(self) -> str:
        first, second = self._entries
        risks = aligned([(entry.name, "risk", f"{entry.risk:.6g}") for entry in self._entries])
        lines = [self._setting.title, f"{risks[0]}  {first.model}", f"{risks[1]}  {second.model}"]
        for entry, other in (first, second), (second, first):
            if own := _own_columns(entry, other):
                lines.append(f"only {entry.mention} has {listed(own)}")
        lines += [
            f"{self._setting.loss} risk, {first.mention} minus {second.mention}  "
            f"{self.difference:.6g}, p = {self.error_bar.pvalue:.3g}",
            describe(lambda: self.error_bar),
            _verdict(first, second, self.error_bar),
        ]
        return "\n  ".join(lines + _notes([first] if first is second else [first, second]))


class Ranking(Mapping[Any, Comparison]):
    """Named results from best to worst, each against the best. `compare` returns it for a mapping.

    It is a mapping in that order: `ranking[name]` is the `Comparison` of that result minus the best.

    Attributes
    ----------
    best : str
        The name of the best result. Of equal risks, the one that was given first wins.
    risks : dict
        Each name's risk, the best first.

    Notes
    -----
    Each interval and p-value is that of one pair. None allows for the number of pairs, or for the best
    having been picked on the same rows.

    Examples
    --------
    >>> from loocore import OLS, compare, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> ranking = compare({"small": loo(OLS(), X[:, :1], y), "large": loo(OLS(), X, y)})
    >>> ranking.best, list(ranking)
    ('large', ['large', 'small'])
    >>> print(f"{ranking['small'].difference:.2f}")
    3.63
    """

    def __init__(self, setting: _Setting, entries: dict[Any, _Entry], bars: dict[Any, ErrorBar]) -> None:
        self.best = next(iter(entries))
        self.risks = {name: entry.risk for name, entry in entries.items()}
        self._setting, self._entries = setting, entries
        self._pairs = {
            name: Comparison(setting, entry, entries[self.best], bars[name])
            for name, entry in entries.items()
        }

    def __getitem__(self, name: Any) -> Comparison:
        return self._pairs[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)

    def to_frame(self, level: float = 0.95) -> Any:
        """The table as a pandas data frame, indexed by name, the best first.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            The `risk`, its `difference` from the best, the ends `low` and `high` of that difference's
            interval, and the `pvalue`. The best has a difference of 0 and a p-value of 1.

        Warns
        -----
        IntervalWarning
            If an interval may be too narrow.

        Examples
        --------
        >>> from loocore import OLS, compare, laws, loo
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> ranking = compare({"small": loo(OLS(), X[:, :1], y), "large": loo(OLS(), X, y)})
        >>> ranking.to_frame(0.9).round(2)
               risk  difference   low  high  pvalue
        large  1.01        0.00  0.00  0.00     1.0
        small  4.64        3.63  2.79  4.81     0.0
        """
        pandas = require("pandas", "pandas")
        rows = [
            (self.risks[name], pair.difference, *pair.error_bar.interval(level), pair.error_bar.pvalue)
            for name, pair in self.items()
        ]
        for doubt in self._doubts():
            warnings.warn(doubt, stacklevel=2)
        index = pandas.Index(list(self), dtype=object, tupleize_cols=False)
        return pandas.DataFrame(rows, index, ["risk", "difference", "low", "high", "pvalue"])

    def __repr__(self) -> str:
        best, *others = self._entries.values()
        pairs = list(self.values())[1:]
        rows = [
            ["", f"{self._setting.loss} risk", "difference", "95% interval", "p"],
            [best.name, f"{best.risk:.6g}", "best", "", ""],
        ]
        for entry, pair in list(zip(others, pairs, strict=True))[: _MOST_RANKED - 1]:
            (low, high), pvalue = pair.error_bar.interval(0.95), pair.error_bar.pvalue
            numbers = (
                f"{entry.risk:.6g}",
                f"{pair.difference:.4g}",
                f"[{low:.4g}, {high:.4g}]",
                f"{pvalue:.2g}",
            )
            rows.append([entry.name, *numbers])
        lines = [self._setting.title, *aligned(rows)]
        if len(self) > _MOST_RANKED:
            lines.append(f"and {len(self) - _MOST_RANKED:,} more, which to_frame() has")
        lines += _verdicts(best, others, [pair.error_bar for pair in pairs])
        return "\n  ".join([*lines, *map(str, self._doubts()), *_notes([best, *others])])

    def _doubts(self) -> list[IntervalWarning]:
        """One for each cause, with the names that it concerns."""
        names: dict[tuple[type[IntervalWarning], str], list[str]] = {}
        for name, pair in self.items():
            for doubt in pair.error_bar.distinct_doubts:
                names.setdefault((type(doubt), str(doubt)), []).append(self._entries[name].mention)
        return [
            kind(f"the interval may be too narrow for {listed(mentions)}: {cause}")
            for (kind, cause), mentions in names.items()
        ]


@overload
def compare(a: Result | Selection, b: Result | Selection) -> Comparison: ...
@overload
def compare(a: Mapping[Any, Result | Selection]) -> Ranking: ...
def compare(a: Any, b: Any = None) -> Comparison | Ranking:
    """Compare two or more models' cross-validated risks, pairing their losses row by row.

    Parameters
    ----------
    a : Result, Selection or mapping
        A result of `loo` or `kfold`, or a mapping from names to two or more results. A selection stands
        for its `result`. All must share their response (for densities, X), weights, folds and loss.
        Regression models may use different columns.
    b : Result or Selection, optional
        The second result, if `a` is the first.

    Returns
    -------
    Comparison or Ranking
        For two results, the `difference`, `a.risk - b.risk`, with its `interval()` and `pvalue`. For a
        mapping, a table from best to worst, with each result's comparison against the best.

    Raises
    ------
    ValueError
        If the results differ in data, folds or loss, or their data have changed since.

    Examples
    --------
    >>> from loocore import OLS, Ridge, compare, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> small, large = loo(OLS(), X[:, :1], y), loo(OLS(), X, y)
    >>> pair = compare(large, small)
    >>> print(f"{pair.difference:.2f}", pair.pvalue < 0.05)  # the second column helps
    -3.63 True
    >>> list(compare({"small": small, "large": large, "ridge": loo(Ridge(20.0), X, y)}))
    ['large', 'ridge', 'small']
    """
    if isinstance(a, Mapping) == (b is not None):
        raise TypeError('compare takes two results, or one mapping such as {"small": a, "large": b}')
    return _rank(a) if b is None else _pair(a, b)


def _pair(a: Result | Selection, b: Result | Selection) -> Comparison:
    first, second = _held_alike([_as_result(a, "the first"), _as_result(b, "the second")])
    _require_comparable(first, second)
    with _blaming("the first result"):
        first_evidence = checked_evidence(first)
    with _blaming("the second result"):
        second_evidence = checked_evidence(second)
    entries = _Entry.of(first, "first", "the first"), _Entry.of(second, "second", "the second")
    return Comparison(_Setting.of(first), *entries, first_evidence.error_bar(second_evidence))


def _rank(named: Mapping[Any, Result | Selection]) -> Ranking:
    if len(named) < 2:
        raise ValueError(f"compare needs at least two results, but the mapping has {len(named)}")
    alike = _held_alike([_as_result(given, f"entry {name!r}") for name, given in named.items()])
    results = dict(zip(named, alike, strict=True))
    # A result with no index agrees with any other's, so the standard has one if any does.
    standard = next((name for name in results if results[name].data.index is not None), next(iter(results)))
    for name, result in results.items():
        with _blaming(f"entries {standard!r} and {name!r}"):
            _require_comparable(results[standard], result)
    best, *others = ranked = sorted(results, key=lambda name: -_merit(results[name]))
    with _blaming(f"entry {best!r}"):
        best_evidence = checked_evidence(results[best])
    bars = {best: _NO_DIFFERENCE}
    for name in others:
        with _blaming(f"entry {name!r}"):
            evidence = checked_evidence(results[name])
        with _blaming(f"entry {name!r} against {best!r}"):
            bars[name] = evidence.error_bar(best_evidence)
    labels = _labels(ranked)
    entries = {name: _Entry.of(results[name], *labels[name]) for name in ranked}
    return Ranking(_Setting.of(results[standard]), entries, bars)


def _labels(names: list[Any]) -> dict[Any, tuple[str, str]]:
    """For a table and for a sentence. Text stays whole; numbers are rounded if they stay distinct."""
    labels = {}
    for name in names:
        if isinstance(name, str):
            labels[name] = label(name), repr(str(name))
        else:
            short = brief(name.item() if isinstance(name, np.number) else name)
            labels[name] = short, short
    if len({in_table for in_table, _ in labels.values()}) < len(names):
        return {name: (repr(name), repr(name)) for name in names}
    return labels


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{culprit}: {error}") from error


def _as_result(given: object, mention: str) -> Result:
    if isinstance(given, Selection):
        with _blaming(mention):
            return given.result
    if not isinstance(given, Result):
        kind = type(given).__name__
        raise TypeError(f"compare takes results of loo, kfold or select, but {mention} is of type {kind}")
    return given


def _held_alike(results: list[Result]) -> list[Result]:
    """All with their rows in Dask, or else all with them in memory."""
    if all(isinstance(result, ChunkedResult) for result in results):
        return results
    return [_in_memory(result) if isinstance(result, ChunkedResult) else result for result in results]


def _in_memory(result: ChunkedResult) -> Result:
    data, folds = result.gathered("a comparison with a result in memory")
    repeated = cross_validate(result.model, data, folds, result.scoring, thread_count(None))
    moved = np.abs(np.subtract(repeated.rmse, result.rmse))
    if (moved > 1e-6 * (result.rmse + result.chunked.census.deviations)).any():
        raise ValueError(CHANGED)
    repeated.tuning = result.tuning
    return repeated


def _merit(result: Result) -> float:
    """Minus the risk, unless the loss is the held-out density itself, of which more is better."""
    loss = result.scoring
    return result.risk if loss.score == EXPONENTIAL and loss.factor > 0 else -result.risk


def _are_tied(a: _Entry, b: _Entry) -> bool:
    return math.isclose(a.risk, b.risk, rel_tol=_ROUNDING)


def _differ_clearly(a: _Entry, b: _Entry, error_bar: ErrorBar) -> bool:
    low, high = error_bar.interval(0.95)
    return (low > 0 or high < 0) and not _are_tied(a, b)


def _verdict(a: _Entry, b: _Entry, error_bar: ErrorBar) -> str:
    ahead, behind = (a, b) if a.merit >= b.merit else (b, a)
    if _are_tied(a, b):
        return "no winner: the risks are equal to within rounding"
    if _differ_clearly(a, b, error_bar):
        return f"{ahead.mention} did better than {behind.mention}: the interval leaves out 0"
    return f"no clear winner: {ahead.mention} is ahead, but the interval includes 0"


def _verdicts(best: _Entry, others: list[_Entry], bars: list[ErrorBar]) -> list[str]:
    if len(others) == 1:
        return [_verdict(best, others[0], bars[0])]
    close = [
        one.mention for one, bar in zip(others, bars, strict=True) if not _differ_clearly(best, one, bar)
    ]
    verdict = f"{best.mention} did better than each of the others: every interval leaves out 0"
    if close:
        verdict = f"{best.mention} ranks first, but is not clearly better than {listed(close)}"
    return [
        verdict,
        f"each interval is for one pair, and does not allow for picking the best of {len(others) + 1}",
    ]


def _own_columns(entry: _Entry, other: _Entry) -> list[Any]:
    if entry.columns is None or other.columns is None:
        return []
    shared = set(other.columns)
    return [column for column in entry.columns if column not in shared]


def _notes(entries: list[_Entry]) -> list[str]:
    notes = []
    if selected := [entry.mention for entry in entries if entry.was_selected]:
        notes.append(f"selection on these rows makes the risk optimistic for {listed(selected)}")
    shares = [
        f"{entry.leverage_one_share:.1%} for {entry.mention}"
        for entry in entries
        if entry.leverage_one_share is not None
    ]
    if shares:
        notes.append(f"rows of leverage 1 have a share of the risk: {listed(shares)}")
    return notes + next((entry.serial_note for entry in entries if entry.serial_note), [])


def _require_comparable(a: Result, b: Result) -> None:
    if a.scoring != b.scoring:
        raise ValueError(f"the results have different losses: {a.loss!r} and {b.loss!r}")
    if a.n != b.n:
        raise ValueError(f"the results are from different data: they have {a.n} and {b.n} rows")
    require_same_responses(a.data, b.data)  # of rows in Dask, the pass for the error bar checks the values
    if not _are_same(*(None if r.data.groups is None else numbered(r.data.groups) for r in (a, b))):
        raise ValueError("the results have different groups")
    if not _are_same(a.partition, b.partition):
        raise ValueError(DIFFERENT_FOLDS)


def _are_same(a: Scheme, b: Scheme) -> bool:
    """Whether they hold out the same sets of rows, however those are numbered."""
    if not (isinstance(a, Folds) and isinstance(b, Folds)):
        return a == b
    renumbered = np.empty(a.count, np.int32)
    renumbered[a.labels] = b.labels
    return a.count == b.count and np.array_equal(renumbered[a.labels], b.labels)
