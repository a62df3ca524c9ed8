"""Densities with a support or a period, and distribution functions, beside the plain calls."""

from functools import partial

import numpy as np

from jobs import OURS, Job
from loocore import KernelDensity, loo

ROWS = 10**6
LAWS = {  # how to draw, the options, and a good and a wide bandwidth
    "exponential, support": (lambda rng: rng.exponential(size=ROWS), {"support": (0, None)}, (0.02, 1.0)),
    "beta, support": (lambda rng: rng.beta(2, 5, ROWS), {"support": (0, 1)}, (0.005, 0.3)),
    "uniform, support": (lambda rng: rng.random(ROWS), {"support": (0, 1)}, (0.05, 3.0)),
    "von Mises, period": (lambda rng: rng.vonmises(1, 2, ROWS), {"period": 2 * np.pi}, (0.05, 2.0)),
    "timestamps, period": (lambda rng: 1e9 + 1e8 * rng.random(ROWS), {"period": 86_400}, (600.0,)),
}


def sample(draw, options, h):
    x = draw(np.random.default_rng(0))
    return x, KernelDensity(h, **options), x % options["period"] if "period" in options else x


def ours(x, model, _):
    result = loo(model, x)
    return result.risk, result.log_density


def plain(_, model, x):
    return loo(KernelDensity(model.bandwidth), x).risk, None


def fitted(draw, options, h):
    return draw(np.random.default_rng(0)), KernelDensity(h, **options), draw(np.random.default_rng(1))


def jobs():
    # Each call fits afresh, as a fit keeps the boxes of its first `cdf`.
    evaluations = {
        OURS: lambda x, model, points: (model.fit(x).cdf(points)[0], None),
        "predict": lambda x, model, points: (model.fit(x).predict(points)[0], None),
    }
    for name, (draw, options, bandwidths) in LAWS.items():
        for h in bandwidths:
            inputs, contenders = partial(sample, draw, options, h), {OURS: ours, "plain density": plain}
            yield Job("Supports and periods, n = 1e6", f"{name}, bandwidth {h:g}", inputs, contenders, 1 / 2)
        inputs = partial(fitted, draw, options, bandwidths[0])
        yield Job("cdf at 1e6 points, n = 1e6", name, inputs, evaluations, 1 / 5)
