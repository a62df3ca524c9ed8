"""Rows that Dask holds in chunks, and passes over them.

A pass is one task for each chunk, and a tree of merges whose shape depends only on the number of chunks.
So no scheduler, and no loss of a worker, changes a bit.
"""

import copy
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from loocore.core.gathering import (
    Graph,
    NeedsAllRows,
    compute,
    gather,
    is_dask,
    is_dask_array,
    lone_loads,
    measured,
    new_name,
    tasks_of,
    unwrapped,
    without_rows,
)
from loocore.core.inputs import (
    Data,
    as_floats,
    column_names,
    common_index,
    is_frame,
    response_names,
    row_index,
    wrong_shape_of_weights,
)
from loocore.core.lazy import load
from loocore.core.quiet import quietly

T = TypeVar("T")
Labels = NDArray[np.int32]
Reader = Callable[[Any, Any, Any], Data]  # checks some rows of X, y and the weights

_FAN_IN = 8  # summaries that one task merges


class Chunk(NamedTuple):
    """Consecutive rows, in memory."""

    data: Data
    start: int  # the place of the first in the whole data
    labels: Labels | None = None  # each row's fold

    @property
    def rows(self) -> range:
        return range(self.start, self.start + len(self.data.X))


class Source(Protocol):
    """Something with a value for each row."""

    @property
    def graph(self) -> Graph: ...

    def task(self, start: int, stop: int) -> tuple[Any, ...]:
        """A Dask task that gives those rows."""


class InMemory(NamedTuple):
    """An array, frame or series of the caller's. Each task carries its own rows."""

    values: Any

    @property
    def graph(self) -> Graph:
        return {}

    def task(self, start: int, stop: int) -> tuple[Any, ...]:
        return (partial(_same, None if self.values is None else _cut(self.values, start, stop)),)


class InDask(NamedTuple):
    """A Dask array, frame or series, which can be cut at any rows."""

    graph: Graph
    keys: list[list[Any]]  # for each run of rows, those of its blocks of columns
    edges: list[int]  # where each run starts, and then the number of rows

    def task(self, start: int, stop: int) -> tuple[Any, ...]:
        runs = range(bisect_right(self.edges, start) - 1, bisect_right(self.edges, stop - 1))
        spans = {run: self.edges[run : run + 2] for run in runs if self.edges[run] < self.edges[run + 1]}
        cuts = [(max(start - first, 0), stop - first, last - first) for first, last in spans.values()]
        return partial(_joined, cuts), [self.keys[run] for run in spans]


def sources_of(inputs: list[Any]) -> list[InDask | InMemory]:
    """It takes a pass over those whose chunks have unknown sizes, to count their rows."""
    lazy = {place: one for place, one in enumerate(inputs) if is_dask(one)}
    tasks = dict(zip(lazy, tasks_of(list(lazy.values())), strict=True))
    unknown = [place for place, one in lazy.items() if not is_dask_array(one) or math.isnan(one.shape[0])]
    keys = [row[0] for place in unknown for row in tasks[place].keys]
    counts = iter(measured(len, [tasks[place].graph for place in unknown], keys) if keys else [])
    sources: list[InDask | InMemory] = [InMemory(one) for one in inputs]
    for place, (graph, rows) in tasks.items():
        sizes = [next(counts) for _ in rows] if place in unknown else lazy[place].chunks[0]
        sources[place] = InDask(graph, rows, list(accumulate(map(int, sizes), initial=0)))
    return sources


def length_of(source: InDask | InMemory) -> int:
    return source.edges[-1] if isinstance(source, InDask) else len(source.values)


def _same(values: T) -> T:
    return values


def _cut(values: Any, start: int, stop: int) -> Any:
    return values.iloc[start:stop] if hasattr(type(values), "iloc") else values[start:stop]


def _joined(cuts: list[tuple[int, int, int]], runs: list[list[Any]]) -> Any:
    """Rows that lie in one block are not copied."""
    parts = []
    for (start, stop, size), blocks in zip(cuts, runs, strict=True):
        if any(len(block) != size for block in blocks):
            raise ValueError(f"a Dask chunk has {len(blocks[0])} rows, where it had or declared {size}")
        parts.append(_concatenated([_cut(block, start, stop) for block in blocks], axis=1))
    return _concatenated(parts, axis=0)


def _concatenated(parts: list[Any], axis: int) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(type(parts[0]), "iloc"):
        return load("pandas").concat(parts)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts, axis)


def _require_numbers(values: Any, name: str) -> None:
    """Dense ones, which any rows give without a look at the others."""
    if hasattr(type(values), "tocsr"):
        raise NeedsAllRows(f"a sparse {name}")
    if is_dask_array(values):
        if values.ndim not in (1, 2) or math.isnan(sum(values.shape[1:])):
            raise NeedsAllRows(f"{name} of shape {values.shape}")
        if not isinstance(load("dask.array.utils").meta_from_array(unwrapped(values)), np.ndarray):
            raise NeedsAllRows(f"{name} in chunks that are not NumPy arrays")
    if is_frame(values):
        kinds = [
            (f"{name} column {c!r}", kind) for c, kind in zip(values.columns, values.dtypes, strict=True)
        ]
    else:
        kinds = [(name, values.dtype)] if hasattr(type(values), "dtype") else []
    for part, kind in kinds:
        if not (kind.is_numeric() if hasattr(kind, "is_numeric") else getattr(kind, "kind", "O") in "fiub"):
            raise NeedsAllRows(f"{part}, of type {kind},")


def _with_rows(values: Any, name: str) -> Any:
    """As something whose rows can be cut, with its names."""
    if values is None or is_dask(values):
        return values
    has_names = row_index(values) is not None or column_names(values) is not None or response_names(values)
    return values if has_names else as_floats(values, name)


def _read_as_declared(read: Reader, header: Data, X: Any, y: Any, weights: Any) -> Data:
    """Dask only infers the columns. Those of a chunk can come in another order, or be others altogether."""
    data = read(_in_order(X, header.columns, "X"), _in_order(y, header.responses, "y"), weights)
    for name, own, declared in ("X", data.X, header.X), ("y", data.y, header.y):
        if own is not None and declared is not None and own.shape[1:] != declared.shape[1:]:
            raise ValueError(
                f"a Dask chunk of {name} has numbers in rows of shape {own.shape[1:]}, where it declared "
                f"{declared.shape[1:]}; give map_blocks or map_partitions the right chunks or meta"
            )
    return data


def _in_order(values: Any, declared: Any, name: str) -> Any:
    if declared is None or not is_frame(values) or (own := list(values.columns)) == list(declared):
        return values
    if Counter(own) != Counter(list(declared)):
        raise ValueError(f"a Dask chunk of {name} has the columns {own}, where it declared {list(declared)}")
    return values[list(declared)]


@contextmanager
def numbered_as(rows: Sequence[int] | NDArray[np.intp]) -> Iterator[None]:
    """Make an error that names a row of a part of the data name that row's place in the whole."""

    def renumbered(found: re.Match[str]) -> str:
        return f"{found[1]} row {rows[int(found[2])]}" if int(found[2]) < len(rows) else found[0]

    try:
        yield
    except (ValueError, TypeError) as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (re.sub(r"\b(in|but) row (\d+)", renumbered, error.args[0]),)
        raise


class Chunks:
    """X, y and the weights, all cut at the rows where the first of them that Dask holds is cut."""

    def __init__(self, read: Reader, X: Any, y: Any = None, weights: Any = None) -> None:
        self._inputs = {"X": X, "y": y, "weights": weights}
        for name, values in self._inputs.items():
            _require_numbers(values, name)
        if hasattr(type(weights), "ndim") and weights.ndim != 1:
            raise wrong_shape_of_weights(weights.shape)
        inputs = [_with_rows(values, name) for name, values in self._inputs.items()]
        empty = (
            one if one is None else without_rows(one) if is_dask(one) else _cut(one, 0, 0) for one in inputs
        )
        self.header = read(*empty)  # data of no rows, which have the shapes and names
        sources = sources_of(inputs)
        self.n = length_of(sources[0])
        for name, values, source in zip(self._inputs, inputs, sources, strict=True):
            if values is not None and length_of(source) != self.n:
                raise ValueError(f"X has {self.n} rows but {name} has {length_of(source)}")
        self.edges = sorted(set(next(source.edges for source in sources if isinstance(source, InDask))))
        self._read = partial(_read_as_declared, read, self.header)
        self._sources: list[Source] = [*sources, InMemory(None)]

    def with_labels(self, labels: Source) -> "Chunks":
        """The same rows, each with its fold."""
        other = copy.copy(self)
        other._sources = [*self._sources[:-1], labels]  # noqa: SLF001
        return other

    def gathered(self, cause: object) -> Data:
        """All rows in this process, if they fit."""
        return self._read(*gather(cause, **self._inputs))

    def reduce(self, work: Callable[..., T], merge: Callable[[list[T]], T], *beside: "Chunks") -> T:
        """One pass. `work` gets each `Chunk`, and the same rows of any data `beside` these.

        If the input is bad in several chunks, the error is that of the first.
        """
        name = new_name("pass")
        graph = self._graph(name, partial(_returning_errors, _on_rows), work, [self, *beside])
        return reduced(graph, [(name, place) for place in range(len(self.edges) - 1)], merge)

    def array(self, work: Callable[[Chunk], NDArray[Any]], like: NDArray[Any]) -> Any:
        """A Dask array of what `work` gives for each chunk. Its rows are like those of `like`."""
        name = new_name("rows")
        graph = self._graph(name, _on_rows, work, [self], (0,) * (like.ndim - 1))
        sizes = (tuple(np.diff(self.edges).tolist()) or (0,), *((size,) for size in like.shape[1:]))
        if self.n == 0:
            graph[(name, *(0,) * like.ndim)] = like[:0]
        return load("dask.array").Array(graph, name, sizes, meta=like[:0])

    def frame(self, work: Callable[[Chunk], Any], like: Any) -> Any:
        """A Dask frame of what `work` gives for each chunk. Its columns are those of `like`."""
        name, delayed = new_name("frame"), load("dask.delayed").Delayed
        graph = self._graph(name, _on_rows, work, [self])
        parts = [delayed((name, place), graph) for place in range(len(self.edges) - 1)]
        return load("dask.dataframe").from_delayed(parts, meta=like, verify_meta=False)

    def _graph(
        self, name: str, run: Any, work: Any, sets: list["Chunks"], suffix: tuple[int, ...] = ()
    ) -> Graph:
        graph: Graph = {}
        readers, sources = [one._read for one in sets], [one._sources for one in sets]  # noqa: SLF001
        for source in chain(*sources):
            graph.update(source.graph)
        spans = list(pairwise(self.edges))
        tasks = [[[source.task(*span) for source in own] for own in sources] for span in spans]
        core = load("dask.core")
        needs = [core.keys_in_tasks(graph, own) for own in tasks]
        loads = lone_loads(graph, [key for keys in needs for key in keys])
        for place, (span, own, keys) in enumerate(zip(spans, tasks, needs, strict=True)):
            inputs = _with_loads(own, {key: loads[key] for key in keys if key in loads})
            graph[(name, place, *suffix)] = partial(run, work, readers, range(*span)), inputs
        return graph


def _with_loads(task: Any, loads: Graph) -> Any:
    """One of our own tasks, or a list of them, with these keys replaced by their tasks."""
    if isinstance(task, list):
        return [_with_loads(part, loads) for part in task]
    if isinstance(task, tuple) and callable(task[0]):
        return task[0], *(_with_loads(part, loads) for part in task[1:])
    return loads.get(task, task)


@quietly
def _on_rows(work: Callable[..., T], readers: list[Reader], rows: range, inputs: list[list[Any]]) -> T:
    with numbered_as(rows):
        chunks = [_chunk(read, rows.start, *own) for read, own in zip(readers, inputs, strict=True)]
        try:
            return work(*chunks)
        except FloatingPointError:
            raise chunks[0].data.diagnosis() from None


def _chunk(read: Reader, start: int, X: Any, y: Any, weights: Any, labels: Any) -> Chunk:
    data = read(X, y, weights)
    common_index(X=data.index, folds=row_index(labels))
    return Chunk(data, start, None if labels is None else np.asarray(labels))


def _returning_errors(function: Callable[..., T], *arguments: Any) -> T | Exception:
    try:
        return function(*arguments)
    except (ValueError, TypeError, FloatingPointError, NeedsAllRows) as error:
        return error.with_traceback(None)  # whose frames would keep the chunk in memory


def _merged(merge: Callable[[list[T]], T], parts: list[Any]) -> T | Exception:
    errors = (part for part in parts if isinstance(part, Exception))
    return next(errors, None) or _returning_errors(quietly(merge), parts)


def reduced(graph: Graph, keys: list[Any], merge: Callable[[list[T]], T]) -> T:
    """Add to the graph a tree of merges over these keys, and compute it."""
    while len(keys) > 1:
        name, groups = new_name("merge"), [keys[at : at + _FAN_IN] for at in range(0, len(keys), _FAN_IN)]
        keys = [(name, place) for place in range(len(groups))]
        graph.update({key: (partial(_merged, merge), group) for key, group in zip(keys, groups, strict=True)})
    if isinstance(result := compute(graph, keys[0]), Exception):
        raise result
    return result


def reduce_one(source: InDask, work: Callable[[Any], T], merge: Callable[[list[T]], T]) -> T:
    """One pass over a single input, without X."""
    name, spans = new_name("pass"), list(pairwise(sorted(set(source.edges))))
    layer = {
        (name, start): (
            partial(_returning_errors, _on_values, work, range(start, stop)),
            source.task(start, stop),
        )
        for start, stop in spans
    }
    return reduced({**source.graph, **layer}, list(layer), merge)


def _on_values(work: Callable[[Any], T], rows: range, values: Any) -> T:
    with numbered_as(rows):
        return work(values)
