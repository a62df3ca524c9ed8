"""BLAS and LAPACK: open to Ctrl-C, safe beside a fork, and on the threads that the process gives them."""

import atexit
import math
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import ParamSpec, TypeVar

import numpy as np

from loocore.core.forks import between_forks
from loocore.core.lazy import scipy
from loocore.core.quiet import quietly
from loocore.core.types import Floats

P = ParamSpec("P")
T = TypeVar("T")

_LONG_WORK = 400**3  # a factorisation of about a tenth of a second
_WORKER = "loocore algebra"


def algebra(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that calls BLAS or LAPACK. Overflow is silent inside: callers look at the results."""
    return between_forks(quietly(function))


def interruptible(shape: tuple[int, ...], function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function`. `shape` is that of the matrix that it factors, or the three sides of its product.

    LAPACK cannot be stopped, so long work goes to a thread that Ctrl-C abandons. It must change nothing.
    """
    if math.prod(shape) * (min(shape) if len(shape) == 2 else 1) < _LONG_WORK:
        return function(*args, **kwargs)
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(algebra(function)(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[work], name=_WORKER, daemon=True).start()
    while not future.done():
        wait([future], 0.1)  # not every platform lets a signal end a wait
    return future.result()


@atexit.register
def _await_abandoned_work() -> None:
    """Unloading BLAS under a running call would crash. A script that dies of Ctrl-C unloads nothing."""
    if hasattr(sys, "ps1") or getattr(sys, "last_type", None) is not KeyboardInterrupt:
        for thread in threading.enumerate():
            if thread.name == _WORKER:
                thread.join()


def svd(matrix: Floats, full_matrices: bool = True) -> tuple[Floats, Floats, Floats]:
    """As NumPy's, with a second try by a slower method if that does not converge."""
    try:
        return np.linalg.svd(matrix, full_matrices)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices, check_finite=False, lapack_driver="gesvd")


def solve_upper(triangle: Floats, right: Floats) -> Floats:
    """SciPy's `solve_triangular` wakes OpenBLAS's threads at any size, and they then spin against ours."""
    return scipy.linalg.blas.dtrsm(1.0, triangle, right)
