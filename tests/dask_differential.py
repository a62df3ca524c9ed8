"""The random hard problems of linear_differential.py, in Dask chunks of random sizes.

python tests/dask_differential.py SECONDS [FIRST_SEED]
"""

import sys

import dask
import dask.array as da
import linear_differential
import numpy as np


def fault(seed):
    rng = np.random.default_rng(seed)

    def chunked(values):
        return da.from_array(values, (int(rng.integers(1, len(values) + 1)), -1)[: values.ndim])

    with dask.config.set(scheduler="synchronous"):
        return linear_differential.fault(seed, chunked)


if __name__ == "__main__":
    sys.exit(linear_differential.main(fault, *map(int, sys.argv[1:])) > 0)
