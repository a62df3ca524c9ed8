"""scikit-learn estimators that choose their parameter by exact cross-validation."""

from typing import TYPE_CHECKING

from loocore.core.extras import require

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from loocore.sklearn.classifier import RidgeClassifierCV
from loocore.sklearn.kernels import KernelDensityCV, KernelRegressionCV
from loocore.sklearn.loess import LoessCV
from loocore.sklearn.ridge import RidgeCV

__all__ = ["KernelDensityCV", "KernelRegressionCV", "LoessCV", "RidgeCV", "RidgeClassifierCV"]
