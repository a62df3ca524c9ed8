"""A fitted kernel regression."""

import numpy as np

from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.fitted import FittedSmoother, require_rows_to_hold_out
from loocore.smoothing.sums import Smoothing, regression_sums
from loocore.smoothing.variation import Noise, slopes, standard_errors


class KernelRegressionFit(FittedSmoother):
    def __init__(self, smoothing: Smoothing, data: Data) -> None:
        self.n_columns = data.X.shape[1]
        self._smoothing = smoothing
        self.data = data
        self._noises: list[Noise] | None = None

    def values_at(self, X: Floats, threads: int) -> Floats:
        return regression_sums(self._smoothing, self.data, X, None, threads)[0]

    def errors_at(self, X: Floats, threads: int) -> Floats:
        if len(X) == 0:
            return np.empty((0, *self._responses))
        if self._noises is None:
            require_rows_to_hold_out(self.data)
            residuals = np.asarray(regression_sums(self._smoothing, self.data, None, None, threads)[1])
            columns = residuals.reshape(len(residuals), -1).T
            self._noises = [Noise.of(column, self.data.weights) for column in columns]
        errors = standard_errors(self._smoothing, self.data, self._noises, X, threads)
        return errors if self._responses else errors[:, 0]

    def slopes_at(self, X: Floats, threads: int) -> Floats:
        if len(X) == 0:
            return np.empty((*X.shape, *self._responses))
        found = slopes(self._smoothing, self.data, X, threads)
        return found if self._responses else found[:, :, 0]

    @property
    def _responses(self) -> tuple[int, ...]:
        """Their count, or nothing if y is 1-D."""
        return np.asarray(self.data.y).shape[1:]
