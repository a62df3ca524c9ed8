"""Measure how far the 95% radius of `bound` exceeds the simulated 95% quantile of |H|, in random settings.

python -m bench.bound_looseness [--settings 40] [--seed 0] [--only kernel] [--truths FILE] [--verbose]
"""

import argparse
import json
import math
import zlib
from pathlib import Path

import numpy as np

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    bound,
    laws,
    simulate,
)
from loocore.bounds import NoBoundError

# n: replications, and the share of the settings that is run
SIZES = {10**3: (1000, 1), 10**4: (400, 1), 10**5: (200, 0.5), 10**6: (100, 0.25)}


def between(low, high, rng):
    """Uniform on a log scale, to two digits."""
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}")


def scalar_law(rng):
    centre, scale = round(rng.normal(), 1), between(0.3, 3, rng)
    sine = laws.SineOfUniform(between(1, 30, rng))
    return rng.choice([laws.Normal(centre, scale), laws.Uniform(centre - scale, centre + scale), sine])


def line(rng, columns=1):
    slope = [between(0.1, 10, rng) * rng.choice([-1, 1]) for _ in range(columns)]
    return laws.GaussianLinear(slope, round(rng.normal(), 1), between(0.1, 3, rng))


def curve(rng):
    return rng.choice([line(rng), laws.NoisySine(between(0.5, 30, rng), between(0.1, 3, rng))])


def sometimes_truncated(model, rng):
    return Truncated(model, between(0.5, 5, rng)) if rng.random() < 1 / 3 else model


def smoother(rng, narrowest=0.02):
    return KernelRegression(between(narrowest, 2, rng), between(1e-4, 1, rng))


FAMILIES = {
    "mean": lambda rng: (sometimes_truncated(Mean(), rng), scalar_law(rng)),
    "density": lambda rng: (sometimes_truncated(KernelDensity(between(0.02, 2, rng)), rng), scalar_law(rng)),
    "least squares": lambda rng: (
        rng.choice([OLS(), Ridge(between(0.01, 10, rng))]),
        line(rng, rng.integers(1, 6)),
    ),
    "stabilized": lambda rng: (StabilizedOLS(between(0.5, 20, rng), between(1e-3, 3, rng)), curve(rng)),
    "kernel": lambda rng: (sometimes_truncated(smoother(rng), rng), curve(rng)),
    "kernel in 2-D": lambda rng: (smoother(rng, narrowest=0.1), line(rng, columns=2)),
}
SHARES = {"kernel in 2-D": 0.3}  # of the settings, where the true risk is slow to compute


def settings(family, count, seed):
    """Models, laws and losses. A larger count keeps the earlier ones."""
    rng = np.random.default_rng([seed, zlib.crc32(family.encode())])
    losses = ["density", "ise"] if family == "density" else ["absolute", "squared"]
    return [(*FAMILIES[family](rng), losses[i % 2]) for i in range(count)]


def ratio(model, law, loss, n, truths):
    """Infinite where there is no bound. `truths` remembers the simulations."""
    key = f"{model} {law} {loss} {n}"
    if key not in truths:
        study = simulate(model, law, n, SIZES[n][0], loss=loss, rng=zlib.crc32(key.encode()))
        truths[key] = float(np.quantile(np.abs(study.errors), 0.95))
    try:
        return bound(model, law, n, loss=loss).radius(0.95) / truths[key]
    except NoBoundError:
        return math.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--settings", type=int, default=40, help="how many for each family")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=SIZES)
    parser.add_argument("--truths", type=Path, help="a JSON file that keeps the simulations between runs")
    parser.add_argument("--verbose", action="store_true", help="print each setting")
    options = parser.parse_args()
    truths = json.loads(options.truths.read_text()) if options.truths and options.truths.exists() else {}
    print(f"{'family':14}{'n':>9}{'settings':>10}{'no bound':>10}{'least':>9}{'median':>9}{'worst':>9}")
    for n in options.sizes:
        for family in options.only:
            count = math.ceil(options.settings * SIZES[n][1] * SHARES.get(family, 1))
            cases = settings(family, count, options.seed)
            ratios = np.array([ratio(*case, n, truths) for case in cases])
            if options.truths:
                options.truths.write_text(json.dumps(truths))
            if options.verbose:
                for value, case in zip(ratios, cases, strict=True):
                    print(f"{value:12.3g}", *case)
            found = ratios[np.isfinite(ratios)]
            figures = "".join(f"{value:9.3g}" for value in np.quantile(found, [0, 0.5, 1]))
            print(f"{family:14}{n:9}{len(cases):10}{len(cases) - len(found):10}{figures}", flush=True)


if __name__ == "__main__":
    main()
