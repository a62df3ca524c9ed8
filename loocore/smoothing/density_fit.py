"""A fitted kernel density."""

from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.models import FittedDensity
from loocore.smoothing.sums import density_sums


class KernelDensityFit(FittedDensity):
    def __init__(self, data: Data, bandwidths: Floats) -> None:
        self.n_columns = data.X.shape[1]
        self._data = data
        self._bandwidths = bandwidths

    def log_values_at(self, X: Floats, threads: int) -> Floats:
        return density_sums(self._data, X, None, self._bandwidths, False, threads)[0]

    def squared_integral(self, threads: int) -> float:
        return density_sums(self._data, None, None, self._bandwidths, True, threads)[1]
