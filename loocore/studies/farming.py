"""Hand tasks to an executor, and take their results as they finish."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from loocore.core.quiet import quietly
from loocore.core.threads import thread_count

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")

_IN_FLIGHT = 2048  # tasks at an executor; enough for hundreds of workers
_WAIT_SECONDS = 0.1  # on Windows, Ctrl-C takes effect only when a wait ends


def threads_of_a_task(executor: Any, n_threads: int | None) -> int:
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    return 1 if executor is not None and n_threads is None else thread_count(n_threads)


def farm_out(
    executor: "Executor", tasks: Iterator[Callable[[], T]], waiting: Callable[[], None]
) -> Generator[T, None, None]:
    """It calls `waiting` now and then while no task ends. Closing it cancels what has not started."""
    finished: SimpleQueue[Future[T]] = SimpleQueue()
    pending: dict[Future[T], Callable[[], T]] = {}
    retried: set[Callable[[], T]] = set()

    def submit(task: Callable[[], T]) -> None:
        future = executor.submit(_run, task, os.urandom(16))
        pending[future] = task
        future.add_done_callback(finished.put)

    try:
        while True:
            # One at a time, so that results are recorded while tasks are still being handed out.
            if finished.empty() and len(pending) < _IN_FLIGHT and (task := next(tasks, None)):
                submit(task)
            elif pending:
                future = _wait_for(finished, waiting)
                task = pending.pop(future)
                # Dask's executor raises ValueError if a worker dies while a result is being fetched from it.
                if isinstance(future.exception(), ValueError) and task not in retried:
                    retried.add(task)
                    submit(task)
                else:
                    yield future.result()
            else:
                return
    finally:
        for future in pending:
            future.cancel()


@quietly
def _run(task: Callable[[], T], token: bytes) -> T:
    """`token` makes a task unique: Dask would share equal ones among studies, and cancel them for all."""
    return task()


def _wait_for(finished: "SimpleQueue[Future[T]]", waiting: Callable[[], None]) -> "Future[T]":
    while True:
        with suppress(Empty):
            return finished.get(timeout=_WAIT_SECONDS)
        waiting()
