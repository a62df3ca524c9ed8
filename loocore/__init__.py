"""Exact leave-one-out cross-validation in linear time."""

import pkgutil

# A source checkout on sys.path hides the installed copy, which holds the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from loocore import bounds, laws, stability
from loocore.bounds import bound
from loocore.comparison import Comparison, compare
from loocore.crossval import kfold, loo
from loocore.intervals import IntervalWarning
from loocore.models import OLS, KernelDensity, KernelRegression, Mean, Ridge, StabilizedOLS, Truncated
from loocore.native import show_config
from loocore.results import Result
from loocore.selection import Selection, select
from loocore.stability import choose_folds
from loocore.studies import Study, load_study, simulate

__all__ = [
    "OLS",
    "Comparison",
    "IntervalWarning",
    "KernelDensity",
    "KernelRegression",
    "Mean",
    "Result",
    "Ridge",
    "Selection",
    "StabilizedOLS",
    "Study",
    "Truncated",
    "bound",
    "bounds",
    "choose_folds",
    "compare",
    "kfold",
    "laws",
    "load_study",
    "loo",
    "select",
    "show_config",
    "simulate",
    "stability",
]
