"""Kernel density and regression by leave-one-out."""

from functools import partial

import numpy as np
import peers
from kernel_oracle import SHAPES, Refits, telling_rows

from jobs import OURS, Job, power
from loocore import KernelDensity, KernelRegression, loo


def sample(n, d=1, shape="normal", h=None, response=False):
    rng = np.random.default_rng(n + d)
    X = SHAPES[shape](rng, n, d)
    h = h or (4 / (d + 2) / n) ** (1 / (d + 4))  # the normal reference
    y = [np.sin(3 * X[:, 0]) + rng.normal(size=n)] if response else []
    return X[:, 0] if d == 1 else X, *y, h


def series(n, h):
    time = np.arange(n, dtype=float)
    return time, np.sin(time / 500) + np.random.default_rng(n).normal(size=n), h


def our_density(X, h):
    result = loo(KernelDensity(h), X, loss="log")
    return result.risk, result.log_density


def our_regression(X, y, h):
    result = loo(KernelRegression(h), X, y)
    return result.risk, result.predictions


def worst_row(answer, X, *rest):
    """The error as the promise measures it, at the most isolated rows and a few others."""
    (*y, h), worst = rest, 0.0
    refits = Refits(X, y[0] if y else None, h)
    for row in telling_rows(X, h, np.random.default_rng(0), 2):
        if y:
            (exact,), (size,) = refits.regression(row)
        else:
            size = 1 + abs(exact := refits.log_density(row))
        worst = max(worst, np.nan_to_num(abs(answer[1][row] - exact) / size, nan=np.inf, posinf=np.inf))
    return float(worst)


def job(name, inputs, contenders, floor, n, values):
    error = worst_row if n <= 1_000_000 else None
    return Job("Kernel models", name, inputs, contenders, floor, error, least_bytes=8 * n * values)


def jobs():
    densities = {OURS: our_density, "FINUFFT": peers.finufft_density, "KDEpy": peers.kdepy_density}
    regressions = {OURS: our_regression, "FINUFFT": peers.finufft_regression, "KDEpy": peers.kdepy_regression}
    yield job(
        "density, n = 100", partial(sample, 100), {OURS: our_density, "NumPy": peers.numpy_density}, 1, 100, 0
    )
    for n, floor in [(2000, 3), (30_000, 4), (10**6, 5), (10**7, 5)]:
        yield job(f"density, n = {power(n)}", partial(sample, n), densities, floor, n, 2)
    small = {OURS: our_regression, "NumPy": peers.numpy_regression}
    yield job("regression, n = 100", partial(sample, 100, response=True), small, 1, 100, 0)
    for n, floor in [(2000, 2), (30_000, 3), (10**6, 4), (10**7, 4)]:
        yield job(f"regression, n = {power(n)}", partial(sample, n, response=True), regressions, floor, n, 4)
    for d, n in [(2, 10**6), (3, 200_000)]:
        contenders = {OURS: our_density, "FINUFFT": peers.finufft_density}
        yield job(f"{d}-D density, n = {power(n)}", partial(sample, n, d), contenders, 2, n, d + 1)
    for d in (4, 5, 10):
        contenders = {OURS: our_density, "NumPy": peers.numpy_block_density}
        name, flops = f"{d}-D density, n = 1e4", 1e8 / 2 * 2 * (d + 13)  # multiply-adds: distance, exp, sums
        yield Job(
            "Kernel models", name, partial(sample, 10_000, d), contenders, 3, worst_row, least_flops=flops
        )

    numbers = np.random.default_rng(0).random(10**6)
    yardstick = {OURS: our_density, "np.argsort": lambda *_: (np.argsort(numbers), None)}
    hard = {
        shape: partial(sample, 10**6, 1, shape)
        for shape in ("cauchy", "lognormal", "rounded", "sorted", "clusters")
    }
    for shape, inputs in {**hard, "bandwidth below the spacing": partial(sample, 10**6, h=1e-7)}.items():
        yield Job("Hard shapes: density, n = 1e6", shape, inputs, yardstick, 1 / 6, worst_row)

    with_gap = {**yardstick, OURS: lambda x, y, h: (loo(KernelRegression(h), x, y, gap=30).risk, None)}
    gapped = {"normal x": partial(sample, 10**6, response=True)}
    gapped |= {f"x is time, bandwidth {h}": partial(series, 10**6, h) for h in (3, 100)}
    for name, inputs in gapped.items():
        yield Job("A gap of 30, n = 1e6", f"kernel regression, {name}", inputs, with_gap, 1 / 6)
