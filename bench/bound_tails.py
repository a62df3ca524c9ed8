"""Check every inequality of `bound` against the tails that splitting measures, in random settings.

python -m bench.bound_tails [--settings 4] [--sizes 10 100] [--down-to 1e-12] [--seed 0] [--only kernel]
"""

import argparse
import sys
import warnings

import numpy as np

from bench.bound_looseness import FAMILIES, settings
from loocore import simulate_tails
from loocore.bounds import Bound

CONFIDENCE = 0.9999  # of the measured lower limits, of which there are thousands


def check(tails, inequality):
    """The least ratio of its radius to the measured one, and whether it is ever below a measured tail."""
    bound = Bound((inequality,))
    probabilities = np.geomspace(0.5, min(max(tails.depth, tails.down_to), 0.5), 25)
    radii = tails.threshold(probabilities)
    one_side = np.maximum(tails.upper(radii, CONFIDENCE).low, tails.lower(radii, CONFIDENCE).low)
    fails = (bound.probability(radii) < tails.exceedance(radii, CONFIDENCE).low).any()
    fails |= (bound.probability(radii, sides=1) < one_side).any()
    return (bound.radius(1 - probabilities) / radii).min(), fails


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--settings", type=int, default=4, help="how many for each family")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 100])
    parser.add_argument("--down-to", type=float, default=1e-12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES)[:-1])
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # each line shows its depth
    checked = failed = 0
    for family in options.only:
        for model, law, loss in settings(family, options.settings, options.seed):
            for n in options.sizes:
                tails = simulate_tails(model, law, n, loss=loss, down_to=options.down_to, rng=options.seed)
                if (bound := tails.bound()) is None:
                    continue
                ratios, fails = np.transpose([check(tails, one) for one in bound.inequalities])
                checked, failed = checked + len(fails), failed + int(fails.sum())
                verdict = "BELOW THE TRUTH" if fails.any() else "holds"
                print(
                    f"{verdict}, least ratio {ratios.min():.3g}, to {tails.depth:.0e}: {tails.title}",
                    flush=True,
                )
    print(f"{checked} inequalities checked, {failed} below the truth")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
