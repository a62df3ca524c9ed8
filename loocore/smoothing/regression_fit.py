"""A fitted kernel regression."""

from dataclasses import replace

import numpy as np

from loocore.core.inputs import Data
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.fitted import FittedSmoother, require_rows_to_hold_out
from loocore.smoothing.domain import as_domain, cycles_of
from loocore.smoothing.periodic_errors import errors_by_rows, feels_two_images
from loocore.smoothing.sums import Smoothing, regression_sums, unwrapped
from loocore.smoothing.variation import Noise, slopes, standard_errors


class KernelRegressionFit(FittedSmoother):
    def __init__(self, smoothing: Smoothing, data: Data) -> None:
        self.n_columns = data.X.shape[1]
        self._smoothing = smoothing
        self._domain = as_domain(None, smoothing.period, self.n_columns)
        self.data = data
        self._noises: list[Noise] | None = None

    def values_at(self, X: Floats, threads: int) -> Floats:
        return regression_sums(self._smoothing, self.data, X, None, threads)[0]

    def cycles(self) -> dict[int, tuple[float, float]]:
        return cycles_of(self._domain, self.data.X)

    def errors_at(self, X: Floats, threads: int) -> Floats:
        if len(X) == 0:
            return np.empty((0, *self._responses))
        if self._noises is None:
            require_rows_to_hold_out(self.data)
            residuals = np.asarray(regression_sums(self._smoothing, self.data, None, None, threads)[1])
            columns = residuals.reshape(len(residuals), -1).T
            self._noises = [Noise.of(column, self.data.weights) for column in columns]
        if self._domain is None:
            errors = standard_errors(self._smoothing, self.data, self._noises, X, threads)
        else:
            errors = self._periodic_errors(self._noises, X, threads)
        return errors if self._responses else errors[:, 0]

    @quietly
    def _periodic_errors(self, noises: list[Noise], X: Floats, threads: int) -> Floats:
        assert self._domain is not None
        plain, images, rows, points = self._unwrapped(X)
        is_shared = feels_two_images(self._domain, plain.bandwidths, images, points, threads)
        errors = np.empty((len(X), len(noises)))
        if not is_shared.all():
            copies = [Noise.of(noise.residuals[rows], images.weights) for noise in noises]
            errors[~is_shared] = standard_errors(plain, images, copies, points[~is_shared], threads)
        if is_shared.any():
            residuals = np.column_stack([noise.residuals for noise in noises])
            errors[is_shared] = errors_by_rows(
                self._smoothing, self._domain, self.data, residuals, X[is_shared]
            )
        return errors

    def slopes_at(self, X: Floats, threads: int) -> Floats:
        if len(X) == 0:
            return np.empty((*X.shape, *self._responses))
        if self._domain is None:
            found = slopes(self._smoothing, self.data, X, threads)
        else:
            plain, images, _, points = self._unwrapped(X)
            found = slopes(plain, images, points, threads)
        return found if self._responses else found[:, :, 0]

    @quietly
    def _unwrapped(self, X: Floats) -> tuple[Smoothing, Data, np.ndarray, Floats]:
        """The same fit with no period: its settings, its sources, the row of each, and the points."""
        plain, images, rows, points = unwrapped(self._smoothing, self.data, X)
        return plain, replace(self.data.take(rows), X=images), rows, points

    @property
    def _responses(self) -> tuple[int, ...]:
        """Their count, or nothing if y is 1-D."""
        return np.asarray(self.data.y).shape[1:]
