"""What a study needs to know of each built-in model: the one place where it looks at a model's type."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from loocore.models import OLS, KernelDensity, KernelRegression, Mean, Ridge, StabilizedOLS, Truncated
from loocore.models.base import Model

MEAN, LINEAR, STABILIZED, DENSITY, SMOOTHER = range(5)  # as in pyx/studies/learners.pxi


class Form(NamedTuple):
    kind: int
    intercept: bool = True
    alpha: float = 0.0
    clip: float = math.inf
    stabilizer: float = 0.0
    bandwidth: float | tuple[float, ...] = math.inf
    degree: int = 0
    level: float = math.inf  # of truncation


def _truncated(model: Truncated) -> Form | None:
    inner = form_of(model.model)
    return inner and inner._replace(level=min(inner.level, model.level))


FORMS: dict[type, Callable[[Any], Form | None]] = {
    Mean: lambda model: Form(MEAN),
    OLS: lambda model: Form(LINEAR, model.intercept),
    Ridge: lambda model: Form(LINEAR, model.intercept, model.alpha),
    StabilizedOLS: lambda model: Form(STABILIZED, clip=model.clip, stabilizer=model.stabilizer),
    KernelDensity: lambda model: Form(DENSITY, bandwidth=model.bandwidth),
    KernelRegression: lambda model: Form(
        SMOOTHER, stabilizer=model.stabilizer, bandwidth=model.bandwidth, degree=model.degree
    ),
    Truncated: _truncated,
}


def form_of(model: Model) -> Form | None:
    return FORMS[type(model)](model) if type(model) in FORMS else None
