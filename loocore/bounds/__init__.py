"""Proved bounds on H, the conditional risk minus its leave-one-out estimate.

`bound` serves the built-in models. The theorems take your own constants. Numbered results are those of
"Concentration inequalities for leave-one-out cross-validation".
"""

from loocore.bounds import log_sobolev
from loocore.bounds.arguments import NoBoundError
from loocore.bounds.empirical import density_radius
from loocore.bounds.gradient import GradientBound, theorem4
from loocore.bounds.lookup import bandwidth_sequence, bound
from loocore.bounds.restricted import extension, restricted_constant, theorem3
from loocore.bounds.result import Bound, Inequality, difference, sample_size, smallest
from loocore.bounds.sharp import linearised, remainder
from loocore.bounds.stability import Stability, truncation
from loocore.bounds.theorems import (
    corollary1,
    holder,
    moment_bound,
    stability_bound,
    sub_gamma,
    theorem1,
    theorem2,
)

__all__ = [
    "Bound",
    "GradientBound",
    "Inequality",
    "NoBoundError",
    "Stability",
    "bandwidth_sequence",
    "bound",
    "corollary1",
    "density_radius",
    "difference",
    "extension",
    "holder",
    "linearised",
    "log_sobolev",
    "moment_bound",
    "remainder",
    "restricted_constant",
    "sample_size",
    "smallest",
    "stability_bound",
    "sub_gamma",
    "theorem1",
    "theorem2",
    "theorem3",
    "theorem4",
    "truncation",
]
