"""Dask arrays and frames: the tasks that give their chunks, and loading them whole if they fit in memory."""

import math
import re
import uuid
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from loocore.core.lazy import load
from loocore.core.memory import memory_limit

_MEMORY_SHARE = 1 / 3  # joining the chunks takes as much again, and so may the work on them
_FIRST_WAVE = 16  # chunks of unknown size that are measured at once
_ARRAY = np.ndarray
_MEMBERS = ("__dask_graph__", "ndim")
# Dask has no public test for a shuffle. These name the inner tasks of each kind, which `persist` leaves out.
_SHUFFLE = re.compile("zpartd-|group-(task|simple)shuffle|(shuffle|hash-join)-transfer|inter-broadcastjoin")

Graph = dict[Any, Any]


class NeedsAllRows(Exception):
    """The job cannot be done chunk by chunk. The message is the cause, as the subject of a sentence."""


def is_dask(values: Any) -> bool:
    """An array, a frame or a series, or an xarray DataArray that holds a Dask array."""
    kind = type(values)
    if kind is _ARRAY or not all(hasattr(kind, name) for name in _MEMBERS):
        return False
    if _is_xarray(values):  # without chunks, asking for its data could read a file
        return values.chunks is not None and is_dask(values.data)
    return hasattr(kind, "npartitions")


def _is_xarray(values: Any) -> bool:
    return hasattr(type(values), "dims")


def unwrapped(collection: Any) -> Any:
    """Dask's own array, frame or series."""
    return collection.data if _is_xarray(collection) else collection


def holds_dask(X: Any, y: Any, weights: Any) -> bool:
    """The first test spares small calls on NumPy arrays the others."""
    if (
        type(X) is _ARRAY
        and (type(y) is _ARRAY or y is None)
        and (weights is None or type(weights) is _ARRAY)
    ):
        return False
    return is_dask(X) or is_dask(y) or is_dask(weights)


def is_dask_array(values: Any) -> bool:
    return is_dask(values) and hasattr(type(values), "chunks")


def without_rows(collection: Any) -> Any:
    """An array, frame or series of no rows that is otherwise like the chunks."""
    if _is_xarray(collection):
        return load("xarray").DataArray(without_rows(collection.data), name=collection.name)
    if is_dask_array(collection):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    return load("dask.dataframe.utils").make_meta(collection)


class Tasks(NamedTuple):
    """What computes the chunks of one collection."""

    graph: Graph
    keys: list[list[Any]]  # for each run of rows, those of its blocks of columns


def tasks_of(collections: list[Any]) -> list[Tasks]:
    """Arrays are optimised together, so that a chunk that serves both X and y is loaded once."""
    collections = [unwrapped(one) for one in collections]
    arrays = [one for one in collections if is_dask_array(one)]
    shared = _optimised(arrays) if arrays else {}
    flatten, found = load("dask.core").flatten, []
    for one in collections:
        if is_dask_array(one):
            found.append(Tasks(shared, [list(flatten([keys])) for keys in one.__dask_keys__()]))
        else:  # optimising a frame can join its partitions, so only these tell how many there are
            parts = one.to_delayed()
            found.append(Tasks(dict(parts[0].dask), [[part.key] for part in parts]))
    for graph, _ in found:
        _require_fixed_order(graph)
    return found


def _require_fixed_order(graph: Graph) -> None:
    """X and y would each be shuffled anew in every pass. Their indexes can agree though their rows do not."""
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    if any(_SHUFFLE.search(str(name)) for name in names):
        raise ValueError(
            "the Dask data come from a shuffle, such as merge, set_index, sort_values or drop_duplicates, "
            "whose rows can come in another order each time, so that they cannot be paired. Call persist() "
            "on the whole frame, or save it and read it back, and then pick X and y from that"
        )


def _optimised(arrays: list[Any]) -> Graph:
    merged = load("dask.highlevelgraph").HighLevelGraph.merge(*(one.__dask_graph__() for one in arrays))
    keys = list(load("dask.core").flatten([one.__dask_keys__() for one in arrays]))
    graph = dict(arrays[0].__dask_optimize__(merged, keys))
    # Optimising drops the futures of persisted chunks, which must stay known and alive.
    needed = chain(keys, *(getattr(task, "dependencies", ()) for task in graph.values()))
    return graph | {key: merged[key] for key in needed if key not in graph}


def new_name(kind: str) -> str:
    """For a layer of tasks. It is random, so that no two calls share a task, or cancel one."""
    return f"loocore-{kind}-{uuid.uuid4().hex}"


def compute(graph: Graph, key: Any) -> Any:
    """On the caller's scheduler."""
    return load("dask.delayed").Delayed(key, graph).compute()


def lone_loads(graph: Graph, wanted: list[Any]) -> Graph:
    """The tasks of those keys that wait for no other task, and serve one of the `wanted` and nothing else.

    Such a load should be part of the task that needs it. Apart, a scheduler would go on loading chunks of X
    while they wait for a slow chunk of y, and fill the memory.
    """
    core = load("dask.core")
    needs = {key: core.get_dependencies(graph, key) for key in graph}
    uses = Counter(chain(wanted, *needs.values()))

    def is_load(key: Any) -> bool:
        return core.istask(graph[key]) and not any(core.istask(graph.get(need)) for need in needs[key])

    return {key: graph[key] for key in wanted if uses[key] == 1 and is_load(key)}


def measured(measure: Callable[[Any], float], graphs: list[Graph], keys: list[Any]) -> list[Any]:
    """A number for each of these chunks, which are loaded one by one and not kept."""
    name = new_name("measure")
    graph = {key: task for one in graphs for key, task in one.items()}
    places = [(name, place) for place in range(len(keys))]
    graph.update({place: (measure, key) for place, key in zip(places, keys, strict=True)})
    graph[name] = (list, places)
    return compute(graph, name)


def gather(cause: object, **inputs: Any) -> list[Any]:
    """The inputs, with those of Dask in this process. It refuses before it loads what would not fit."""
    names = [name for name, values in inputs.items() if is_dask(values)]
    collections, limit = [unwrapped(inputs[name]) for name in names], _MEMORY_SHARE * memory_limit()
    if (size := _size_up_to(limit, collections)) > limit:
        raise ValueError(
            f"{cause} needs all rows in one process, but the Dask data in {' and '.join(names)} take at "
            f"least {size / 1e9:.3g} GB, and the limit is {limit / 1e9:.3g} GB, a third of the memory. "
            "Take a sample of the rows, or see docs/dask.md for what runs chunk by chunk"
        )
    for name, whole in zip(names, _whole(collections), strict=True):
        inputs[name] = inputs[name].copy(deep=False, data=whole) if _is_xarray(inputs[name]) else whole
    return list(inputs.values())


def _size_up_to(limit: float, collections: list[Any]) -> float:
    """In bytes. Chunks of unknown size are measured in growing waves, until the total passes the limit."""
    known = [one for one in collections if is_dask_array(one) and not math.isnan(one.size)]
    size = sum(one.size * max(one.dtype.itemsize, 8) for one in known)
    for graph, rows in tasks_of([one for one in collections if not any(one is other for other in known)]):
        keys, start = [key for row in rows for key in row], 0
        while start < len(keys) and size <= limit:
            stop = max(2 * start, _FIRST_WAVE)
            size, start = size + sum(measured(_size_as_floats, [graph], keys[start:stop])), stop
    return size


def _size_as_floats(chunk: Any) -> float:
    own = np.sum(chunk.memory_usage(deep=True)) if hasattr(type(chunk), "memory_usage") else 0
    return max(int(own), 8 * chunk.size)


def _whole(collections: list[Any]) -> list[Any]:
    """The chunks are joined here. `compute` would join them on one worker, which may have less memory."""
    dask = load("dask")
    if any(one.ndim == 0 for one in collections):
        return list(dask.compute(*collections))
    delayed, tasks = load("dask.delayed").Delayed, tasks_of(collections)
    parts = dask.compute(*([[delayed(key, graph) for key in row] for row in rows] for graph, rows in tasks))
    joined = []
    for one, rows in zip(collections, parts, strict=True):
        join, arguments = one.__dask_postcompute__()
        blocks = [block for row in rows for block in row]
        joined.append(join(_nested(blocks, one.numblocks) if is_dask_array(one) else blocks, *arguments))
    return joined


def _nested(items: list[Any], shape: tuple[int, ...]) -> list[Any]:
    if len(shape) == 1:
        return items
    step = len(items) // shape[0]
    return [_nested(items[start : start + step], shape[1:]) for start in range(0, len(items), step)]
