import time

import pytest


@pytest.fixture
def measure(benchmark):
    """Time a call for about half a second, after a first that loads and compiles what it needs."""

    def measure(group, function, *arguments, once=False):
        benchmark.group = group
        if once:
            return benchmark.pedantic(function, arguments), benchmark.extra_info
        start = time.perf_counter()
        function(*arguments)
        rounds = min(int(0.5 / (time.perf_counter() - start)), 2000)
        rounds = max(rounds, 5 if time.perf_counter() - start < 4 else 1)
        return benchmark.pedantic(function, arguments, rounds=rounds), benchmark.extra_info

    return measure
