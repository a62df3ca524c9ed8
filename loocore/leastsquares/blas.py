"""Hold BLAS to one thread, since its results depend on how many it has."""

import functools
import importlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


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
