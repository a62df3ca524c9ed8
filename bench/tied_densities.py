"""Measure the default density's integrated squared error on tied samples, over the least possible.

python -m bench.tied_densities [--replications 3] [--sizes 200 2000 20000]
"""

import argparse
from itertools import product

import numpy as np
from scipy import optimize

from loocore import KernelDensity, loo, select

# Normal mixtures, as shares, means and standard deviations: normal, skewed, bimodal and peaked.
LAWS = [
    ([1], [0], [1]),
    ([0.2, 0.2, 0.6], [0, 0.5, 13 / 12], [1, 2 / 3, 5 / 9]),
    ([0.5, 0.5], [-1.5, 1.5], [0.5, 0.5]),
    ([2 / 3, 1 / 3], [0, 0], [1, 0.25]),
]


def rounded(x, step):
    return np.round(x / step) * step


def heaped(x, rng):
    return rounded(x, rng.choice([0.25, 0.05, 0.001], (len(x), 1), p=[0.3, 0.3, 0.4]))


def atom(share, place):
    """The first column of some rows is replaced. The error is that of the other rows' fit."""

    def spoil(x, rng):
        hit, spoilt = rng.random(len(x)) < share, x.copy()
        spoilt[hit, 0] = place(x[:, 0])
        return spoilt, x[~hit]

    return spoil


def capped(x, rng):
    """The error is that of the uncapped rows' fit."""
    return np.minimum(x, np.quantile(x, 0.9, axis=0)), x


def imputed(x, rng):
    return atom(0.05, np.mean)(rounded(x, 0.1), rng)


KINDS = {
    "clean": lambda x, rng: x,
    "rounded to 0.1": lambda x, rng: rounded(x, 0.1),
    "rounded, after arithmetic": lambda x, rng: (
        (rounded(x, 0.1) + (s := rng.random(x.shape).round(1) * 100)) - s
    ),
    "heaped": heaped,
    "capped": capped,
    "40% zeros": atom(0.4, lambda x: 0),
    "rounded, 5% imputed": imputed,
    "bootstrap resample": lambda x, rng: x[rng.integers(len(x), size=len(x))],
    "each row repeated": lambda x, rng: np.repeat(x, rng.geometric(0.4, len(x)), axis=0),
}


def normal(x, variance):
    return np.exp(-(x**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


def error(X, bandwidths, law):
    """Of a fit against a law with independent columns, in closed form."""
    shares, means, sds = map(np.array, law)
    result = loo(KernelDensity(bandwidths), X)
    squared_fit = result.losses[0] + 2 * result.predictions[0]
    cross = np.prod(
        [normal(x[:, None] - means, h**2 + sds**2) @ shares for x, h in zip(X.T, bandwidths, strict=True)],
        axis=0,
    )
    squared_law = shares @ normal(means - means[:, None], sds**2 + sds[:, None] ** 2) @ shares
    return squared_fit - 2 * cross.mean() + squared_law ** X.shape[1]


def ratios(spoil, law, n, columns, rng):
    parts = rng.choice(len(law[0]), (n, columns), p=law[0])
    spoilt = spoil(rng.normal(np.take(law[1], parts), np.take(law[2], parts)), rng)
    given, scored = spoilt if isinstance(spoilt, tuple) else (spoilt, spoilt)
    least = optimize.minimize_scalar(
        lambda log: error(scored, np.full(columns, np.exp(log)), law),
        bounds=(-4, 0.5),
        options={"xatol": 0.02},
    ).fun
    chosen = [select(KernelDensity(), given, loss=loss).model.bandwidth for loss in ("ise", "log")]
    return [error(scored, np.atleast_1d(bandwidth), law) / least for bandwidth in chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=3, help="for each law and size")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[200, 2000, 20_000], help="two columns skip the last"
    )
    options = parser.parse_args()
    print("| Sample | One column: ise / log | Two columns: ise / log |\n|---|---|---|")
    for name, spoil in KINDS.items():
        rng, cells = np.random.default_rng(0), []
        for columns, sizes in (1, options.sizes), (2, options.sizes[:-1]):
            trials = product(LAWS, sizes, range(options.replications))
            medians = np.median([ratios(spoil, law, n, columns, rng) for law, n, _ in trials], axis=0)
            cells.append(" / ".join(f"{median:.2f}" for median in medians))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
