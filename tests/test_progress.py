import io
import sys

import pytest

from loocore.core import progress


@pytest.mark.parametrize(
    ("terminal", "delay", "shown"), [(True, 0.0, True), (False, 0.0, False), (True, 1e9, False)]
)
def test_the_bar_needs_a_terminal_and_a_wait(monkeypatch, terminal, delay, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "DELAY", delay)
    with progress.Progress("Counting") as report:
        for fraction in (0.25, 0.5, 1.0):
            report(fraction)
    assert ("Counting:  25%" in stream.getvalue()) if shown else not stream.getvalue()
