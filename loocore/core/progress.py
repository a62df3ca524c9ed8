"""A progress bar that appears only when someone is waiting for it."""

import functools
import sys
import time
from typing import Any

from loocore.core.forks import between_forks

DELAY = 2.0  # seconds


class Progress:
    """A context manager, to be called with the fraction done. Silent outside a terminal or notebook."""

    __slots__ = ("_bar", "_description", "_start")

    def __init__(self, description: str) -> None:
        self._description = description
        self._start = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __call__(self, fraction: float) -> None:
        if self._bar is not None or (fraction < 1 and time.monotonic() - self._start >= DELAY and _watched()):
            self._draw(min(fraction, 1.0))

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            between_forks(self._bar.close)()

    @between_forks  # drawing takes tqdm's lock
    def _draw(self, fraction: float) -> None:
        if self._bar is None:
            layout = "{l_bar}{bar}| {remaining} left"
            self._bar = _bar_type()(
                desc=self._description, total=1, initial=fraction, leave=False, bar_format=layout
            )
        else:
            self._bar.update(fraction - self._bar.n)


@functools.cache
def _bar_type() -> Any:
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    class Bar(tqdm):
        monitor_interval = 0  # or a thread would outlive the call

    # The default lock also has a part for processes, and making that fixes multiprocessing's start method.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    return Bar


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
