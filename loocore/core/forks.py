"""Make a fork wait for work that cannot survive one.

A fork during an import leaves the child with a locked module. A fork during a threaded OpenBLAS call ends
the threads that the call waits for.
"""

# Its fork handlers, and those of `logging`, take locks that an import may need. Registered first, they run
# after ours.
import contextlib
import functools
import os
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")

_door = threading.RLock()  # a fork holds it, so that no new work starts
_running: "WeakSet[threading.RLock]" = WeakSet()  # each call holds a lock of its own, so calls wait for none
_admitted = ContextVar("admitted", default=False)


def between_forks(function: Callable[P, T]) -> Callable[P, T]:
    """Forks in other threads wait for `function`, which should therefore call no code of the user's.

    If it waits for a thread, it must run that in a copy of its context.
    """

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        own = threading.RLock()
        with own:  # unlike a count, this cannot be left behind by Ctrl-C
            if _admitted.get():  # a fork may be holding the door already, and waiting for our caller
                _running.add(own)
            else:
                with _door:
                    _running.add(own)
            context = copy_context()
            context.run(_admitted.set, True)
            return context.run(function, *args, **kwargs)

    return guarded


def _await_running_work() -> None:
    _door.acquire()
    with contextlib.suppress(KeyError):  # none is left
        while True:
            with _running.pop():
                pass


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_await_running_work, after_in_parent=_door.release, after_in_child=_door.release
    )
