"""Exact leave-one-out cross-validation in linear time."""

import pkgutil
from typing import TYPE_CHECKING

# A source checkout on sys.path hides the installed copy, which holds the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from loocore.comparison import Comparison, Ranking, compare
from loocore.core import lazy
from loocore.core.threads import show_config
from loocore.crossval import kfold, loo
from loocore.intervals import IntervalWarning
from loocore.linear.mean import Mean
from loocore.linear.ridge import OLS, Ridge
from loocore.linear.stabilized import StabilizedOLS
from loocore.loess.model import Loess
from loocore.models import Model
from loocore.results import Result
from loocore.selection import Selection, select
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.wrappers.refit import Refit
from loocore.wrappers.truncated import Truncated
from loocore.wrappers.tuned import Tuned

# The module behind each name that loads on first use, which keeps `import loocore` quick.
_LAZY = {
    "bounds": "bounds",
    "bound": "bounds",
    "laws": "laws",
    "stability": "stability",
    "choose_folds": "stability",
    "studies": "studies",
    "Study": "studies",
    "load_study": "studies",
    "simulate": "studies",
    "Tails": "studies",
    "simulate_tails": "studies",
}

if TYPE_CHECKING:
    from loocore import bounds, laws, stability
    from loocore.bounds import bound
    from loocore.stability import choose_folds
    from loocore.studies import Study, Tails, load_study, simulate, simulate_tails
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return lazy.load("importlib.metadata").version(__name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = lazy.load(f"{__name__}.{_LAZY[name]}")
        globals()[name] = module if name == _LAZY[name] else getattr(module, name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


__all__ = [
    "OLS",
    "Comparison",
    "IntervalWarning",
    "KernelDensity",
    "KernelRegression",
    "Loess",
    "Mean",
    "Model",
    "Ranking",
    "Refit",
    "Result",
    "Ridge",
    "Selection",
    "StabilizedOLS",
    "Study",
    "Tails",
    "Truncated",
    "Tuned",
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
    "simulate_tails",
    "stability",
]
