"""What a fit offers beyond `predict`, which is the yardstick."""

import copy
from functools import partial

import numpy as np

from jobs import OURS, Job
from jobs.kernels import sample
from loocore import KernelRegression


def fitted(degree):
    x, y, h = sample(10**6, response=True)
    return KernelRegression(h, degree=degree).fit(x, y), np.random.default_rng(0).normal(size=10**6)


def member(name, fit, points):
    """A copy has no leave-one-out residuals yet, so every call is a first one."""
    return getattr(copy.copy(fit), name)(points), None


def jobs():
    for degree in (0, 1):
        for name in ("standard_error", "derivative"):
            contenders = {OURS: partial(member, name), "predict": partial(member, "predict")}
            title = f"{name}, degree {degree}"
            yield Job("Fits: 1e6 rows and 1e6 points", title, partial(fitted, degree), contenders, 1 / 5)
