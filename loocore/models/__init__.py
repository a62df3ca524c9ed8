"""The models, one family a file."""

from loocore.models.base import Fitted, Model
from loocore.models.kernel import KernelDensity, KernelRegression
from loocore.models.linear import OLS, Ridge
from loocore.models.mean import Mean
from loocore.models.stabilized import StabilizedOLS
from loocore.models.truncated import Truncated

__all__ = [
    "OLS",
    "Fitted",
    "KernelDensity",
    "KernelRegression",
    "Mean",
    "Model",
    "Ridge",
    "StabilizedOLS",
    "Truncated",
]
