"""A fitted kernel regression."""

from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.models import Fitted
from loocore.smoothing.sums import Smoothing, regression_sums


class KernelRegressionFit(Fitted):
    def __init__(self, smoothing: Smoothing, data: Data) -> None:
        self.n_columns = data.X.shape[1]
        self._smoothing = smoothing
        self._data = data

    def values_at(self, X: Floats, threads: int) -> Floats:
        return regression_sums(self._smoothing, self._data, X, None, threads)[0]
