"""Loess, beside statsmodels' interpolated lowess, which holds nothing out."""

from functools import partial

import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess

from jobs import OURS, Job
from loocore import Loess, loo, select

ROWS = 10**6
LAWS = {
    "uniform": lambda rng: rng.uniform(0, 6, ROWS),
    "lognormal": lambda rng: np.exp(1.5 * rng.normal(size=ROWS)),
    "tied": lambda rng: np.round(rng.gamma(2, size=ROWS), 1) * (rng.random(ROWS) < 0.6),
}


def sample(draw):
    rng = np.random.default_rng(0)
    x = draw(rng)
    return x, np.sin(3 * np.log1p(x)) + rng.normal(size=ROWS) / 2


def ours(x, y):
    result = loo(Loess(0.3), x, y)
    return result.risk, result.predictions


def interpolated(x, y):
    return lowess(y, x, 0.3, it=0, delta=np.ptp(x) / 100, return_sorted=False)


def jobs():
    section = "Loess, n = 1e6"
    for name, draw in LAWS.items():
        inputs = partial(sample, draw)
        yield Job(section, f"span 0.3, {name} x", inputs, {OURS: ours, "lowess": interpolated}, 4)
        search = {OURS: lambda x, y: select(Loess(), x, y), "our loo": ours}
        yield Job(section, f"choosing the span, {name} x", inputs, search, 1 / 15)
