"""A progress bar that appears only when someone is waiting for it."""

import sys
import time
from typing import Any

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
        if self._bar is not None:
            self._bar.update(min(fraction, 1.0) - self._bar.n)
        elif fraction < 1 and time.monotonic() - self._start >= DELAY and _watched():
            from tqdm import tqdm

            layout = "{l_bar}{bar}| {remaining} left"
            self._bar = tqdm(
                desc=self._description, total=1, initial=fraction, leave=False, bar_format=layout
            )

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
