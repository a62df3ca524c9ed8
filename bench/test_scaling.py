"""Time and memory against n, and the limits of this machine that the jobs are measured against."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from jobs import kernels, linear

from loocore import OLS

CURVES = {
    "1-D density": (kernels.our_density, kernels.sample, 8),
    "1-D regression": (kernels.our_regression, lambda n: kernels.sample(n, response=True), 8),
    "2-D density": (kernels.our_density, lambda n: kernels.sample(n, 2), 7),
    "OLS, 3 columns": (lambda X, y: linear.ours(OLS(), X, y), lambda n: linear.sample(n, 3), 8),
}


def peak_bytes(function, *arguments):
    """How far a call raises the resident set. It needs Linux with glibc."""

    def read(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    function(*arguments)
    return read("VmHWM") - before


@pytest.mark.parametrize(
    ("curve", "n"), [(name, 10**k) for name in CURVES for k in range(2, CURVES[name][2] + 1)]
)
def test_scaling(measure, curve, n):
    function, sample, _ = CURVES[curve]
    inputs = sample(n)
    _, notes = measure(f"Scaling: {curve}", function, *inputs)
    notes.update(curve=curve, n=n, bytes_per_row=peak_bytes(function, *inputs) / n)


def test_memory_limit(measure):
    """Every core reads its own array, far larger than the cache."""
    from loocore.core.threads import thread_count

    parts = [np.ones(30_000_000) for _ in range(thread_count(None))]
    with ThreadPoolExecutor(len(parts)) as pool:
        _, notes = measure("Limits", lambda: list(pool.map(np.max, parts)))
    notes["bytes"] = sum(part.nbytes for part in parts)


def test_arithmetic_limit(measure):
    square = np.ones((2000, 2000))
    _, notes = measure("Limits", np.matmul, square, square)
    notes["flops"] = 2 * len(square) ** 3
