"""Seeded random kernel problems, with every row checked against a literal refit.

python tests/differential.py --minutes 10      # from a fresh seed, which it prints
python tests/differential.py --seed 1234       # that problem alone
python tests/differential.py --variants ...    # with supports, periods and bandwidth matrices

The environment variable LOOCORE_INSTRUCTION_SET picks the build that is checked.
"""

import argparse
import itertools
import sys
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from kernel_oracle import SHAPES as TIDY_SHAPES
from kernel_oracle import Refits, assert_refits, telling_rows

from loocore import KernelDensity, KernelRegression, kfold, loo, native


def _on_a_line(rng, n, d):
    """Exactly, as the products are small integers."""
    return np.round(rng.normal(size=(n, 1)) * 4096) / 4096 * rng.integers(-3, 4, size=d)


def _line_and_strays(rng, n, d):
    X = _on_a_line(rng, n, d)
    X[:3] += rng.normal(size=(3, d))[:n]
    return X


def _lonely_pairs(rng, n, d):
    """Rows far out, each with one neighbour at any distance up to where its kernel underflows."""
    X, count = rng.normal(size=(n, d)), min(n // 4, 20)
    X[:count] *= 1000
    X[count : 2 * count] = X[:count] + rng.normal(size=(count, d)) * rng.uniform(0, 20, size=(count, 1))
    return X


SHAPES = {name: draw for name, draw in TIDY_SHAPES.items() if name != "rounded"} | {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "student": lambda rng, n, d: rng.standard_t(2, (n, d)),
    # Binary steps, so that the rows of a grid line are collinear in floats too.
    "rounded": lambda rng, n, d: np.round(rng.normal(size=(n, d)) * 8) / 8,
    "counts": lambda rng, n, d: rng.poisson(2, (n, d)).astype(float),
    "zeros": lambda rng, n, d: rng.lognormal(size=(n, d)) * (rng.random((n, d)) < 0.3),
    "resampled": lambda rng, n, d: rng.normal(size=(n // 3 + 1, d))[rng.integers(n // 3 + 1, size=n)],
    "dummy": lambda rng, n, d: np.c_[rng.normal(size=(n, d - 1)), rng.random(n) < 0.3],
    "scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-3, 3, size=(n, 1)),
    "line": _on_a_line,
    "line and strays": _line_and_strays,
    "near a line": lambda rng, n, d: (
        _on_a_line(rng, n, d) + rng.normal(size=(n, d)) * 0.1 ** rng.uniform(1, 7)
    ),
    "lonely pairs": _lonely_pairs,
}

RESPONSES = {
    "smooth": lambda rng, x: np.sin(3 * x) + rng.normal(size=len(x)),
    "linear": lambda rng, x: 2 * x + 1,
    "step": lambda rng, x: 1.0 * (x > np.median(x)),
    "hinge": lambda rng, x: np.maximum(x - np.median(x), 0),
    "mostly zero": lambda rng, x: rng.normal(size=len(x)) * (rng.random(len(x)) < 0.02),
    "growth": lambda rng, x: np.exp(np.clip(x * rng.choice([3, 10, 30]), -100, 100)),
    "spike": lambda rng, x: np.r_[10 ** rng.uniform(4, 30), rng.normal(size=len(x) - 1)],
    "offset": lambda rng, x: 1e9 + rng.normal(size=len(x)),
    "heavy": lambda rng, x: rng.standard_cauchy(len(x)) ** 3,
}

WEIGHTS = {
    "exponential": lambda rng, x: rng.exponential(size=len(x)),
    "some zero": lambda rng, x: rng.random(len(x)) * (rng.random(len(x)) < 0.6),
    "zero region": lambda rng, x: 1.0 * (x <= np.median(x)),
    "dominant": lambda rng, x: np.r_[10 ** rng.uniform(3, 30), np.ones(len(x) - 1)],
    "graded": lambda rng, x: 10 ** (rng.uniform(-1, 1, len(x)) * rng.choice([3, 12, 45])),
}

FOLDS = {
    "few": lambda rng, x: rng.integers(rng.integers(2, 11), size=len(x)),
    "many": lambda rng, x: rng.integers(len(x) // 3 + 2, size=len(x)),
    "regions": lambda rng, x: np.argsort(np.argsort(x)) * rng.integers(2, 9) // len(x),
    "ties": lambda rng, x: np.unique(np.round(x * 4), return_inverse=True)[1],
    "lopsided": lambda rng, x: rng.integers(3, size=len(x)) * (rng.random(len(x)) < 0.02),
}

ORDERS = {  # of the rows, for a gap
    "shuffled": lambda rng, x: rng.permutation(len(x)),
    "sorted": lambda rng, x: np.argsort(x),
    "drifting": lambda rng, x: np.argsort(x + rng.normal(size=len(x)) / 10),
}

TARGETS = {
    "training rows": lambda rng, X, h: X[rng.integers(len(X), size=len(X))],
    "nearby": lambda rng, X, h: X + h * rng.normal(size=X.shape) * 10 ** rng.uniform(-1, 1.5, (len(X), 1)),
    "midpoints": lambda rng, X, h: (X + X[rng.permutation(len(X))]) / 2,
    "outside": lambda rng, X, h: X.max(axis=0) + h * (rng.normal(size=X.shape) + 10 ** rng.uniform(0, 4)),
    "remote": lambda rng, X, h: X[:20] + h * rng.normal(size=X[:20].shape) * 10 ** rng.uniform(2, 9),
}

# Rows, and their odds. Each range reaches routes that the one before it does not.
SIZES = {(3, 12): 2, (12, 200): 4, (200, 2000): 3, (2000, 7000): 3, (7000, 14_000): 1}


@dataclass
class Problem:
    title: str
    model: KernelDensity | KernelRegression
    X: np.ndarray
    y: np.ndarray | None
    weights: np.ndarray | None
    labels: np.ndarray | None
    targets: np.ndarray | None
    gap: int = 0
    rows: list[int] | None = None  # that are checked, if not all

    def solve(self):
        model, X, y = self.model, self.X, self.y
        if self.targets is not None:
            fitted = model.fit(X, y, weights=self.weights)
            return fitted.log_density(self.targets) if y is None else fitted.predict(self.targets)
        verb = partial(loo, gap=self.gap) if self.labels is None else partial(kfold, folds=self.labels)
        result = verb(model, X, y, weights=self.weights, loss="log" if y is None else "absolute")
        return result.log_density if y is None else result.predictions

    def is_slow_to_check(self):
        refits = Refits(
            self.X, self.y, self.model.bandwidth, self.weights, self.labels, self.targets, self.gap
        )
        step = len(refits.targets) // 30 + 1
        for row in range(step // 2, len(refits.targets), step):
            refits.regression(row, degree=1)
        return refits.integer_terms * step > 1e7

    def check(self):
        setting = {"weights": self.weights, "labels": self.labels, "targets": self.targets, "gap": self.gap}
        assert_refits(self.model, self.solve(), self.X, self.y, rows=self.rows, **setting)


def draw(seed, most_rows=None, gaps=True):
    rng, names = np.random.default_rng(seed), []

    def pick(options, *arguments):
        names.append(list(options)[rng.integers(len(options))])
        return options[names[-1]](rng, *arguments)

    odds = np.array(list(SIZES.values()))
    n = int(rng.integers(*list(SIZES)[rng.choice(len(SIZES), p=odds / odds.sum())]))
    d, kind = rng.choice([1, 1, 1, 2, 2, 2, 3, 3, 5]), rng.choice(["density", "mean", "stabilized", "line"])
    n = min(n, most_rows or n)
    X = pick(SHAPES, n, d)
    x = X[:, 0].copy()
    h = 10 ** (rng.uniform(-1.5, 0.3) if rng.random() < 0.7 else rng.uniform(-6, 3)) * np.ones(d)
    if rng.random() < 0.4:
        h *= 10 ** rng.uniform(-1, 1, d)
    if rng.random() < 0.2:
        units = 2.0 ** rng.integers(-40, 40, d)
        X, h = X * units, h * units
    y = weights = labels = targets = None
    gap = 0
    if kind == "density":
        model = KernelDensity(h)
    else:
        stabilizer = 10 ** rng.uniform(-12, 0) if kind == "stabilized" else 0
        model = KernelRegression(h, stabilizer, degree=int(kind == "line"))
        y = np.column_stack([pick(RESPONSES, x) for _ in range(rng.choice([1, 1, 2]))])
    if rng.random() < 0.4:
        weights = pick(WEIGHTS, x)
        weights[-2:] = 1  # with the labels below, every training set has weight
    if (scheme := rng.random()) < 0.4:
        labels = pick(FOLDS, x)
        labels[-2:] = 0, 1
    elif scheme < 0.65:
        targets = pick(TARGETS, X, h)[: rng.choice([5, 3000])]
    elif gaps and scheme < 0.85 and n > 4:
        gap = int((n // 2 - 1) ** rng.random())
        names.append(f"gap {gap}")
        order = pick(ORDERS, x)
        X, y, weights = (None if values is None else values[order] for values in (X, y, weights))
        if weights is not None:
            weights[[0, -1]] = 1
    verb = "loo" if labels is None and targets is None else "kfold" if targets is None else "predict"
    title = f"seed {seed}: {verb} of a {kind}, {n} x {d}, bandwidth {h[0]:.2g}, {', '.join(names)}"
    problem = Problem(title, model, X, y, weights, labels, targets, gap)
    return draw(seed, 2 * n // 3, gaps) if kind == "line" and problem.is_slow_to_check() else problem


def _ends(rng, column, bandwidth):
    """Each on a row, near one, far off or absent."""
    margins = rng.choice([0, 0, 1, 100], 2) * rng.random(2) * bandwidth
    low, high = column.min() - margins[0], column.max() + margins[1]
    return (
        [(low, None), (None, high), (low, high), (low, high)][rng.integers(4)] if low < high else (low, None)
    )


def draw_variant(seed, most_rows=None):
    """The same problem with a support, a period or a bandwidth matrix. Only telling rows are checked."""
    problem, rng = draw(seed, most_rows), np.random.default_rng([seed, 1])
    model, X, (n, d) = problem.model, problem.X, problem.X.shape
    h, is_density = np.array(model.bandwidth), problem.y is None
    if is_density and d > 1 and rng.random() < 0.35:
        shape = rng.normal(size=(d, d)) * 0.1 ** (rng.choice([0, 0, 7]) * rng.random(d))
        model = KernelDensity(h[:, None] * (shape @ np.linalg.qr(rng.normal(size=(d, d)))[0]))
    else:
        periods, supports = [None] * d, [None] * d
        for axis in rng.permutation(d)[: rng.choice([1, 2, 3] if is_density and n < 2000 else [1, 1, 2])]:
            span = np.ptp(X[:, axis]) or h[axis]
            if rng.random() < 0.3:
                h[axis] = span * 10 ** rng.uniform(-2, 0.7 if is_density else 0)
            if is_density and rng.random() < 0.6:
                supports[axis] = _ends(rng, X[:, axis], h[axis])
                h[axis] = min(h[axis], 30 * span)
            else:
                periods[axis] = span * rng.choice([1, 1 + rng.random(), rng.uniform(0.1, 1)])
                h[axis] = min(h[axis], (30 if d == 1 else 2) * periods[axis])
        support = {"support": supports} if any(supports) else {}
        model = replace(model, bandwidth=h, period=periods if any(periods) else None, **support)
    points = X if problem.targets is None else problem.targets
    rows = np.unique([*telling_rows(points, h, rng, 3), *points.argmin(axis=0), *points.argmax(axis=0)])
    return replace(problem, title=f"variant of {problem.title}: {model}", model=model, rows=rows.tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(10**9)))
    parser.add_argument("--most-rows", type=int, help="smaller problems are checked faster")
    parser.add_argument("--variants", action="store_true", help="with supports, periods and matrices")
    options = parser.parse_args()
    deadline, rows, failures = time.monotonic() + 60 * options.minutes, 0, 0
    print(f"{native.instruction_set}, from seed {options.seed}", flush=True)
    for count in itertools.count(1):
        problem = (draw_variant if options.variants else draw)(options.seed + count - 1, options.most_rows)
        rows += len(problem.rows or (problem.X if problem.targets is None else problem.targets))
        try:
            problem.check()
        except Exception as error:
            failures += 1
            print(f"{problem.title}\n    {error!r}", flush=True)
        if time.monotonic() > deadline:
            print(f"{count:,} problems, {rows:,} rows, {failures} failed")
            return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
