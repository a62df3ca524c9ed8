"""Random hard problems for Loess: every held-out row, and predictions, against refits from the definition.

`python tests/loess_differential.py SECONDS [FIRST_SEED]` runs them for as long as you like.
"""

import sys

import numpy as np
from linear_differential import main
from loess_oracle import fitted, held_out, worst_error

from loocore import Loess, kfold, loo

TOLERANCE = 1e-10

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(-2, 2, n),
    "grid": lambda rng, n: np.arange(n) * 0.1,
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "lognormal": lambda rng, n: np.exp(3 * rng.normal(size=n)),
    "rounded": lambda rng, n: np.round(rng.normal(size=n) * rng.uniform(1, 30)) / 10,
    "few values": lambda rng, n: rng.integers(rng.integers(1, 6), size=n).astype(float),
    "zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.3),
    "clusters": lambda rng, n: (
        rng.integers(rng.integers(2, 5), size=n) + 10.0 ** -rng.integers(2, 11) * rng.normal(size=n)
    ),
    "far rows": lambda rng, n: np.r_[
        rng.normal(size=n - 2), 10.0 ** rng.integers(2, 14, 2) * rng.choice([-1, 1], 2)
    ],
}


def draw(seed):
    rng, traits = np.random.default_rng(seed), []

    def has(trait, chance=0.15):
        if rng.random() < chance:
            traits.append(trait)
        return trait in traits

    n = int(rng.integers(300, 2500) if has("long", 0.4) else rng.integers(14, 150))
    traits.append(rng.choice(list(SHAPES)).item())
    x = SHAPES[traits[-1]](rng, n)
    y = np.sin(3 * x) + rng.normal(size=n) * 10.0 ** -rng.integers(3)
    if has("sorted", 0.3):
        x = np.sort(x)
    if has("offsets"):
        x, y = x + 10.0 ** rng.integers(10), y + 10.0 ** rng.integers(10)
    if has("huge response"):
        y[rng.integers(n)] = 1e12
    if has("zero over a region"):
        y[x < np.median(x)] = 0
    if has("extreme units"):
        x, y = x * 2.0 ** rng.integers(-800, 800), y * 2.0 ** rng.integers(-500, 500)
    w = rng.uniform(0.1, 3, n) if has("weights", 0.3) else np.ones(n)
    if has("graded weights", 0.1):
        w *= 10.0 ** rng.integers(-8, 8, n)
    if has("dominant weights", 0.1):
        w[rng.choice(n, 2)] *= 10.0 ** rng.integers(3, 40)
    if has("zero weights"):
        w[rng.choice(n, n // 7)] = 0
    labels, gap = np.arange(n), 0
    if has("folds", 0.25):
        labels = rng.permutation(n) % rng.integers(3, n)
    elif has("regions", 0.1):
        labels = np.argsort(np.argsort(x)) * rng.integers(3, 12) // n
    elif has("gap", 0.3):
        gap = int(rng.integers(1, n // 8 + 1))
    fewest = min(np.count_nonzero(w * (np.abs(labels - own) > gap)) for own in np.unique(labels))
    span = min(np.exp(rng.uniform(np.log(4.1 / fewest), 0.3)), 1.0)
    return x, y, w, labels, gap, span, int(rng.integers(3)), traits


def fault(seed):
    """What is wrong at this seed, if anything."""
    x, y, w, labels, gap, span, degree, traits = draw(seed)
    model, options = Loess(span, degree), {"weights": None if (w == 1).all() else w, "loss": "absolute"}
    if len(set(labels)) == len(x):
        values = loo(model, x, y, gap=gap, **options).predictions
    else:
        values = kfold(model, x, y, folds=labels, **options).predictions
    shares = np.random.default_rng(seed).uniform(-0.3, 1.3, 30)
    points = np.r_[x[:5], x[:30].take(range(30), mode="wrap") * shares + x[-1] * (1 - shares)]
    values = np.r_[values, model.fit(x, y, weights=options["weights"]).predict(points)]

    def refits(places, *number):
        rows = [
            held_out(x, y, w, labels, gap, span, degree, *number, only=[i])[:, 0]
            for i in places
            if i < len(x)
        ]
        return np.transpose(
            rows + [fitted(x, y, w, points[i - len(x)], span, degree, *number) for i in places if i >= len(x)]
        )

    # Exact refits are slow, and are needed only where long doubles disagree with the engine.
    with np.errstate(all="ignore"):
        quick = refits(range(len(values)), np.longdouble)
        errors = np.array([worst_error(value, own, y) for value, own in zip(values, quick.T, strict=True)])
    disputed = np.flatnonzero(~(errors < TOLERANCE / 10))
    disputed = np.sort(np.random.default_rng(0).permutation(disputed)[: 20_000 // len(x)])
    if len(disputed) == 0 or (error := worst_error(values[disputed], refits(disputed), y)) <= TOLERANCE:
        return None
    return f"seed {seed}: error {error:.1e}; n = {len(x)}, span {span:.3g}, degree {degree}, {traits}"


if __name__ == "__main__":
    sys.exit(main(fault, *map(int, sys.argv[1:])) > 0)
