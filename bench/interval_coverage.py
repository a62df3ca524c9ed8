"""Measure how often `interval()` covers the fitted model's risk, beside mean +- 1.96 sd / sqrt(n).

python -m bench.interval_coverage [--replications 1000] [--sizes 30 100 1000] [--only ridge] [--verbose]
"""

import argparse
import re
import warnings
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy import signal as filters
from scipy import special, stats

from loocore import (
    OLS,
    IntervalWarning,
    KernelDensity,
    KernelRegression,
    Model,
    Ridge,
    StabilizedOLS,
    Truncated,
    compare,
    kfold,
    loo,
    select,
)

NOISES = [("normal", "squared"), ("normal", "absolute"), ("t5", "squared"), ("uneven", "squared")]
DENSITIES = {"normal": stats.norm(), "uniform": stats.uniform(-2, 4), "t5": stats.t(5, scale=0.6**0.5)}


def noise(kind, x, rng):
    """Of variance 1 on average, for a standard normal x."""
    if kind == "t5":
        return rng.standard_t(5, len(x)) * 0.6**0.5
    return rng.normal(size=len(x)) * (np.sqrt((1 + x**2) / 2) if kind == "uneven" else 1)


@dataclass(frozen=True)
class Miss:
    """A 0/1 loss."""

    margin: float

    def __call__(self, y, prediction):
        return np.abs(y - prediction) > self.margin


def expected_loss(loss, bias, variance):
    """Other losses than the squared are for Gaussian errors."""
    if isinstance(loss, Miss):
        return special.ndtr((np.array([bias, -bias]) - loss.margin) / np.sqrt(variance)).sum(axis=0)
    if loss == "squared":
        return bias**2 + variance
    z = bias / np.sqrt(2 * variance)
    return np.sqrt(2 * variance / np.pi) * np.exp(-z * z) + bias * special.erf(z)


@dataclass(frozen=True)
class Linear:
    """Standard normal covariates. A model is paired with the columns that it uses."""

    slope: tuple
    noise: str = "normal"
    loss: str = "squared"

    def sample(self, n, rng):
        X = rng.normal(size=(n, len(self.slope)))
        return X, X @ self.slope + noise(self.noise, X[:, 0], rng)

    def risk(self, fit, columns):
        error = np.array(self.slope, float)
        error[columns] -= fit.slope
        return expected_loss(self.loss, fit.intercept, 1 + error @ error)


@dataclass(frozen=True)
class Curve:
    """y = sin(2x) + noise, for a standard normal x."""

    noise: str = "normal"
    loss: str = "squared"
    grid = np.linspace(-6, 6, 601)
    masses = stats.norm.pdf(grid) * 0.02

    def sample(self, n, rng):
        x = rng.normal(size=n)
        return x[:, None], np.sin(2 * x) + noise(self.noise, x, rng)

    def risk(self, fit, columns):
        return self.masses @ expected_loss(self.loss, fit.predict(self.grid) - np.sin(2 * self.grid), 1)


@dataclass(frozen=True)
class Dependent:
    """A `Linear` or `Curve` law whose X and noise are each correlated within groups, or along time."""

    law: Linear | Curve
    declared: str  # "groups", "unequal groups", "gap" or "blocks"
    correlation: float
    count: int = 10  # of groups or blocks
    loss = "squared"

    def labels(self, n):
        places = np.arange(n) / n
        return (self.count * (places**3 if self.declared == "unequal groups" else places)).astype(int)

    def scheme(self, n):
        if self.declared == "gap":  # the correlation across it is under 0.05
            return {"gap": 1 + int(-3 / np.log(self.correlation or 0.5))}
        return {"folds" if self.declared == "blocks" else "groups": self.labels(n)}

    def sample(self, n, rng):
        r, columns = self.correlation, len(self.law.slope) if isinstance(self.law, Linear) else 1
        draws = rng.normal(size=(n, columns + 1))
        if self.declared in ("gap", "blocks"):
            draws[1:] *= (1 - r * r) ** 0.5
            draws = filters.lfilter([1], [1, -r], draws, axis=0)
        else:
            draws = (1 - r) ** 0.5 * draws + r**0.5 * rng.normal(size=(self.count, columns + 1))[
                self.labels(n)
            ]
        X = draws[:, 1:]
        return X, draws[:, 0] + (X @ self.law.slope if isinstance(self.law, Linear) else np.sin(2 * X[:, 0]))

    def risk(self, fit, columns):
        return self.law.risk(fit, columns)


@dataclass(frozen=True)
class Surface:
    """`Curve`, with further columns that do not matter. The risk is taken over 4,000 fixed points."""

    columns: int
    loss = "squared"

    def sample(self, n, rng):
        X = rng.normal(size=(n, self.columns))
        return X, np.sin(2 * X[:, 0]) + rng.normal(size=n)

    def risk(self, fit, columns):
        X = self.sample(4000, np.random.default_rng(0))[0]
        return 1 + np.mean((fit.predict(X) - np.sin(2 * X[:, 0])) ** 2)


@dataclass(frozen=True)
class Density:
    name: str
    loss: str
    step = 0.02

    @cached_property
    def quadrature(self):
        reach = 20 if self.name == "t5" else 8
        grid = np.arange(-reach, reach, self.step) + self.step / 2
        return grid, DENSITIES[self.name].pdf(grid) * self.step

    def sample(self, n, rng):
        return DENSITIES[self.name].rvs((n, 1), random_state=rng), None

    def risk(self, fit, columns):
        grid, masses = self.quadrature
        if self.loss == "log":
            return -masses @ fit.log_density(grid)
        density = fit.predict(grid)
        return density @ (density * self.step - 2 * masses)


@dataclass(frozen=True)
class Refitted(Model):
    """A built-in model without its closed forms, as `Refit` sees an estimator."""

    model: Model

    def fit(self, X, y, weights=None, n_threads=1):
        return self.model.fit(X, y, weights=weights, n_threads=n_threads)


@dataclass(frozen=True)
class Setting:
    law: Linear | Curve | Density | Dependent | Surface
    models: tuple  # one, or two to compare
    columns: tuple = (slice(None), slice(None))
    weighted: bool = False
    folds: int | None = None
    share: float = 1  # of the usual number of samples, for slow settings

    def validate(self, model, X, y, options):
        options = {**options, "loss": self.law.loss}
        if isinstance(self.law, Dependent):
            options |= self.law.scheme(len(X))
        if model.tunable and getattr(model, model.tunable) is None:
            return select(model, X, y, **options).result
        if self.folds or "folds" in options:
            return kfold(model, X, y, **{"folds": self.folds, **options}, rng=0)
        return loo(model, X, y, **options)

    def trial(self, n, rng):
        """Whether the plain and the default interval cover, and the ratio of their widths."""
        X, y = self.law.sample(n, rng)
        w = rng.exponential(size=n) if self.weighted else np.ones(n)
        options = {"weights": w if self.weighted else None, "n_threads": 1}
        results, truth, losses = [], 0, 0
        for model, columns, sign in zip(self.models, self.columns, (1, -1), strict=False):
            results.append(self.validate(model, X[:, columns], y, options))
            truth += sign * self.law.risk(results[-1].model.fit(X[:, columns], y, **options), columns)
            losses += sign * results[-1].losses
        low, high = (compare(*results) if len(results) == 2 else results[0]).interval()
        mean = w @ losses / w.sum()
        radius = 1.96 * np.linalg.norm(w * (losses - mean)) / w.sum() * (n / (n - 1)) ** 0.5
        return abs(mean - truth) <= radius, low <= truth <= high, (high - low) / (2 * radius or np.nan)


def cases(n):
    """Each row of the table, with its settings."""
    half = min(n // 2, 50)  # p / n = 0.5 at the smaller sizes
    linear = [Linear((p**-0.5,) * p, *kind) for p, kind in product((3, half), NOISES)]
    curves = [Curve(*kind) for kind in NOISES]
    good = 0.6 * n**-0.2
    smooth = list(product(curves[:1], (good / 4, 4 * good))) + list(product(curves, [good]))
    ise = [(Density(name, "ise"), 1.8 * good * by) for name, by in product(DENSITIES, (0.25, 1, 4))]
    log = [(Density(name, "log"), 1.8 * good * by) for name, by in product(("normal", "uniform"), (1, 4))]
    signals = [0, n**-0.5, 3 * n**-0.5, 1]
    table = {
        "OLS": [Setting(law, (OLS(),)) for law in linear],
        "ridge": [Setting(law, (Ridge(len(law.slope)),)) for law in linear],
        "kernel regression": [Setting(law, (KernelRegression(h),)) for law, h in smooth],
        "density, ise": [Setting(law, (KernelDensity(h),)) for law, h in ise],
        "density, log": [Setting(law, (KernelDensity(h),)) for law, h in log],
        "nested OLS pair": [
            Setting(Linear((1, signal, *[0] * more)), (OLS(), OLS()), (slice(None), slice(1)))
            for signal, more in product(signals, (0, 8))
        ],
        "non-nested OLS pair": [
            Setting(Linear((signal, signal)), (OLS(), OLS()), (slice(1), slice(1, 2))) for signal in signals
        ],
        "ridge penalties 5% apart": [Setting(law, (Ridge(10), Ridge(10.5))) for law in linear[::2]],
        "kernel regression, bandwidths 10% apart": [
            Setting(law, (KernelRegression(h), KernelRegression(1.1 * h))) for law, h in smooth[:3]
        ],
        **{
            f"density, {name}, bandwidths 10% apart": [
                Setting(law, (KernelDensity(h), KernelDensity(1.1 * h))) for law, h in laws
            ]
            for name, laws in [("ise", ise[:3]), ("log", log)]
        },
        "local linear": [Setting(law, (KernelRegression(2 * h, degree=1),)) for law, h in smooth[1:4]],
        "stabilized OLS": [Setting(law, (StabilizedOLS(1.5, 0.1),)) for law in linear[::2]],
        "truncated": [Setting(curves[0], (Truncated(m, 1.5),)) for m in (OLS(), KernelRegression(good))],
    }
    picks = [("OLS", 0), ("OLS", 4), ("kernel regression", 2), ("density, ise", 1), ("nested OLS pair", 2)]
    assorted = [table[name][place] for name, place in picks]
    table["exponential weights"] = [replace(setting, weighted=True) for setting in assorted]
    table |= {f"{k}-fold": [replace(setting, folds=k) for setting in assorted] for k in (2, 10)}
    table["0/1 loss"] = [
        Setting(Linear((1, 1), loss=Miss(margin)), (OLS(),)) for margin in (0.7, 2, 2.6, 3.3)
    ]
    table["0/1 loss, pair"] = [
        Setting(Linear((1, 0.3), loss=Miss(margin)), (OLS(), OLS()), (slice(None), slice(1)))
        for margin in (1, 2.6)
    ]
    table["one tuned parameter"] = [
        Setting(linear[4], (Ridge(),), share=0.3),
        Setting(curves[0], (KernelRegression(),), share=0.3),
    ]
    table["tuned ridge against OLS"] = [Setting(law, (Ridge(), OLS()), share=0.3) for law in linear[::4]]
    if n >= 100:
        table |= dependent_cases(n, good)
    if n == 100:
        table["2 and 8 tuned bandwidths"] = [
            Setting(Surface(columns), (KernelRegression(),), share=0.15) for columns in (2, 8)
        ]
    if n <= 100:  # refits are slow, and matter most here
        picks = [("OLS", 0), ("OLS", 4), ("ridge", 4), ("kernel regression", 0), ("nested OLS pair", 1)]
        refitted = [table[name][place] for name, place in picks]
        refitted = [replace(setting, models=tuple(map(Refitted, setting.models))) for setting in refitted]
        table["refitted"] = refitted
        table["refitted, 10-fold"] = [replace(setting, folds=10) for setting in refitted]
    return table


def dependent_cases(n, bandwidth):
    def settings(*dependence):
        line, flat, curve = (
            Dependent(law, *dependence) for law in (Linear((1, 1, 1)), Linear((1, 0)), Curve())
        )
        return [
            Setting(line, (OLS(),)),
            Setting(curve, (KernelRegression(2 * bandwidth),)),
            Setting(flat, (OLS(), OLS()), (slice(None), slice(1))),
        ]

    serial = 0.9 if n >= 1000 else 0.5
    return {
        "10 groups": settings("groups", 0.64),
        "40 groups": settings("groups", 0.64, 40),
        "60 unequal groups": settings("unequal groups", 0.5, 60),
        "10 groups of independent rows": settings("groups", 0),
        "time series, gap": settings("gap", serial),
        "time series, 10 blocks": settings("blocks", serial),
    }


def measure(setting, n, replications):
    rng = np.random.default_rng([n, zlib.crc32(repr(setting).encode())])
    plain, default, widths = np.transpose(
        [setting.trial(n, rng) for _ in range(round(replications * setting.share))]
    )
    return plain.mean(), default.mean(), np.nanmedian(widths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000, help="half as many from n = 1000")
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 100, 1000])
    parser.add_argument("--only", default="", help="cases whose name matches this pattern")
    parser.add_argument("--verbose", action="store_true", help="print every setting")
    options = parser.parse_args()
    warnings.simplefilter("ignore", IntervalWarning)
    tables, sizes = {n: cases(n) for n in options.sizes}, " / ".join(map(str, options.sizes))
    print(f"| Case | Plain: worst / median | Default: worst / median / best | Width at n = {sizes} |")
    print("|---|---|---|---|")
    names = dict.fromkeys(name for table in tables.values() for name in table)
    for name in (name for name in names if re.search(options.only, name)):
        measured = {n: [] for n, table in tables.items() if name in table}
        for n in measured:
            for setting in tables[n][name]:
                measured[n].append(measure(setting, n, options.replications // (2 if n >= 1000 else 1)))
                if options.verbose:
                    print(n, np.round(measured[n][-1], 3), setting)
        plain, default, _ = np.vstack(list(measured.values())).T
        widths = (f"{np.median(measured[n], axis=0)[2]:.2f}" if n in measured else "-" for n in tables)
        quantiles = np.quantile(plain, [0, 0.5]), np.quantile(default, [0, 0.5, 1])
        cells = [" / ".join(f"{value:.2f}" for value in cell) for cell in quantiles]
        print(f"| {name} | {' | '.join(cells)} | {' / '.join(widths)} |", flush=True)


if __name__ == "__main__":
    main()
