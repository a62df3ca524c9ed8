"""BLAS and LAPACK, with results that do not depend on their thread count, and open to Ctrl-C."""

import atexit
import ctypes
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np

from loocore.types import Floats

P = ParamSpec("P")
T = TypeVar("T")

_LONG_WORK = 400**3  # a factorisation of about a tenth of a second

_lock = threading.Lock()
_limit = ExitStack()
_users = 0
_WORKER = "loocore algebra"


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")  # the controller sees only libraries that are loaded
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_algebra() -> Iterator[None]:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it.

    Overflow is silent inside: callers look at the results.
    """
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_controller().limit(limits=1))
        _users += 1
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


def interruptible(shape: tuple[int, ...], function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function`, whose cost is like that of factoring a matrix of this shape.

    LAPACK cannot be stopped, so long work goes to a thread that Ctrl-C abandons. It must change nothing.
    """
    if min(shape) ** 2 * max(shape) < _LONG_WORK:
        return function(*args, **kwargs)
    future: Future[T] = Future()

    def work() -> None:
        try:
            with serial_algebra():
                result = function(*args, **kwargs)
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name=_WORKER, daemon=True).start()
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


@functools.cache
def _dgejsv() -> Callable[..., None]:
    capsule, api = (
        importlib.import_module("scipy.linalg.cython_lapack").__pyx_capi__["dgejsv"],
        ctypes.pythonapi,
    )
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 19)(pointer(capsule, name(capsule)))


def jacobi_svd(square: Floats) -> tuple[Floats, Floats, Floats]:
    """Left vectors, values and right vectors. SciPy's own wrapper of this routine holds the GIL."""
    n = len(square)
    matrix, left, right = (
        np.array(square, order="F"),
        np.empty((n, n), order="F"),
        np.empty((n, n), order="F"),
    )
    values, work, integers = np.empty(n), np.empty(2 * n * n + 6 * n + 7), np.empty(4 * n + 3, np.intc)
    size, room, info = (np.array(value, np.intc) for value in (n, len(work), 0))
    arrays = size, size, matrix, size, values, left, size, right, size, work, room, integers, info
    _dgejsv()(b"F", b"U", b"V", b"N", b"N", b"N", *(array.ctypes.data for array in arrays))
    if info != 0:
        raise FloatingPointError
    return left, values * (work[0] / work[1]), right
