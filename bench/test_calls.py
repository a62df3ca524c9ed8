"""Every public call at three sizes, on data unlike the jobs', so that slow corners show."""

import functools
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas
import pytest

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Loess,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    bound,
    choose_folds,
    compare,
    kfold,
    laws,
    loo,
    select,
    simulate,
    sklearn,
)


@functools.lru_cache(maxsize=1)
def sample(n):
    rng = np.random.default_rng(7)
    X = rng.gamma(3, size=(n, 7)) * np.geomspace(1, 500, 7) + 100
    d = SimpleNamespace(n=n, X=X, x=X[:, 0].copy(), h=n**-0.2, w=rng.exponential(size=n))
    d.y = np.cos(d.x) + X[:, 1] / 9 + rng.standard_t(5, n)
    d.Y, d.groups = d.y[:, None] + rng.normal(size=(n, 4)), rng.integers(n // 5, size=n)
    d.X32, d.frame, d.series = X.astype(np.float32), pandas.DataFrame(X), pandas.Series(d.y)
    d.collinear = np.c_[X[:, :4], np.eye(3)[rng.integers(3, size=n)]]
    d.blocks = np.digitize(d.x, np.quantile(d.x, [0.2, 0.4, 0.6, 0.8]))
    return d


MODELS = {
    "Mean": lambda d: (Mean(), d.x),
    "OLS": lambda d: (OLS(), d.X, d.y),
    "Ridge": lambda d: (Ridge(2.0), d.X, d.y),
    "StabilizedOLS": lambda d: (StabilizedOLS(15, 0.1), d.x, d.y),
    "Truncated OLS": lambda d: (Truncated(OLS(), 2000), d.X, d.y),
    "loess": lambda d: (Loess(0.3), d.x, d.y),
    "density": lambda d: (KernelDensity(d.h), d.x),
    "kernel regression": lambda d: (KernelRegression(d.h), d.x, d.y),
    "local linear": lambda d: (KernelRegression(d.h, degree=1), d.x, d.y),
    "2-D kernel regression": lambda d: (KernelRegression((2 * d.h, 6 * d.h)), d.X[:, :2], d.y),
}
VERBS = {
    "loo": lambda d, *setting: loo(*setting),
    "loo with weights": lambda d, *setting: loo(*setting, weights=d.w),
    "loo and interval": lambda d, *setting: loo(*setting).interval(),
    "kfold": lambda d, *setting: kfold(*setting, rng=0),
    "fit and predict": lambda d, model, *data: model.fit(*data).predict(data[0]),
}
CALLS = {
    f"{name}: {action}": lambda d, verb=verb, model=model: verb(d, *model(d))
    for name, model in MODELS.items()
    for action, verb in VERBS.items()
} | {
    "OLS: absolute loss": lambda d: loo(OLS(), d.X, d.y, loss="absolute"),
    "OLS: a loss function": lambda d: loo(OLS(), d.X, d.y, loss=lambda y, p: np.abs(y - p)),
    "OLS: 4 responses": lambda d: loo(OLS(), d.X, d.Y),
    "OLS: float32": lambda d: loo(OLS(), d.X32, d.y),
    "OLS: strided": lambda d: loo(OLS(), d.X[:, ::2], d.Y[:, 1]),
    "OLS: data frame": lambda d: loo(OLS(), d.frame, d.series),
    "OLS: rank deficient": lambda d: loo(OLS(), d.collinear, d.y),
    "OLS: groups of 5": lambda d: kfold(OLS(), d.X, d.y, folds=d.groups),
    "OLS against Ridge: compare": lambda d: compare(loo(OLS(), d.X, d.y), loo(Ridge(9), d.X, d.y)).interval(),
    "density: log loss": lambda d: loo(KernelDensity(d.h), d.x, loss="log"),
    "density: strided float32": lambda d: loo(KernelDensity(d.h), d.X32[:, 0]),
    "kernel regression: 4 responses": lambda d: loo(KernelRegression(d.h), d.x, d.Y),
    "kernel regression: step response": lambda d: loo(KernelRegression(d.h), d.x, d.x > 103),
    "kernel regression: groups of 5": lambda d: kfold(KernelRegression(d.h), d.x, d.y, folds=d.groups),
    "kernel regression: 5 blocks of x": lambda d: kfold(KernelRegression(d.h), d.x, d.y, folds=d.blocks),
    "select: Ridge": lambda d: select(Ridge(), d.X, d.y),
    "select: density": lambda d: select(KernelDensity(), d.x),
    "select: density by log": lambda d: select(KernelDensity(), d.x, loss="log"),
    "select: kernel regression": lambda d: select(KernelRegression(), d.x, d.y),
    "select: local linear": lambda d: select(KernelRegression(degree=1), d.x, d.y),
    "sklearn.RidgeCV": lambda d: sklearn.RidgeCV().fit(d.X, d.y),
    "sklearn.KernelDensityCV": lambda d: sklearn.KernelDensityCV().fit(d.x[:, None]),
    "sklearn.KernelRegressionCV": lambda d: sklearn.KernelRegressionCV().fit(d.x[:, None], d.y),
    "choose_folds: Ridge": lambda d: choose_folds(Ridge(2.0), d.X, d.y, rng=0),
    "simulate: OLS, 20 replications": lambda d: simulate(
        OLS(), laws.GaussianLinear([1, 2]), [d.n], 20, rng=0
    ),
    "bound: OLS": lambda d: bound(OLS(), laws.GaussianLinear(2), d.n, loss="absolute").radius(0.95),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("n", [100, 10_000, 1_000_000])
def test_call(measure, call, n):
    _, notes = measure(
        f"Calls at n = {n}", CALLS[call], sample(n), once=n > 10_000 and "choose_folds" in call
    )
    notes.update(call=call, n=n)


def test_command_line(measure, tmp_path):
    command = [sys.executable, "-m", "loocore", "study", "--output", tmp_path]
    measure("Command line", functools.partial(subprocess.run, check=True, capture_output=True), command)
