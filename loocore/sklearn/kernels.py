"""Kernel estimators that choose their bandwidth."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.quiet import quiet_methods
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.losses import LossLike
from loocore.models import Model
from loocore.sklearn.base import Regressor, Selector
from loocore.sklearn.reading import naming_columns, read_data
from loocore.sklearn.routing import gather
from loocore.smoothing.models import KernelDensity, KernelRegression


class _KernelEstimator(Selector):
    bandwidths: ArrayLike | None
    _learned = "bandwidth_"

    def _select_bandwidth(self, model: Model, data: Data, splits: Folds | Splits | None) -> None:
        bandwidth = self._select(model, self.bandwidths, data, splits)
        self.bandwidth_ = np.array(bandwidth) if isinstance(bandwidth, tuple) else bandwidth


@quiet_methods
class KernelDensityCV(DensityMixin, _KernelEstimator):
    """A Gaussian kernel density whose bandwidth is chosen by cross-validation.

    Parameters
    ----------
    bandwidths : array_like of shape (k,) or (k, p), optional
        The values to try. By default `select` searches for a bandwidth for each column.
    loss : {"ise", "log"}, default "ise"
        Integrated squared error, or minus the log likelihood that `score` measures.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds.
    support : (low, high), or one such pair or None for each column, optional
        The kernel is reflected at each end that is not None, and the density is 0 outside.
    period : float, or one float or None for each column, optional
        The kernel wraps, as for angles or times of day.
    correlated : bool, default False
        Whether to choose a bandwidth matrix. It cannot be combined with a support or a period.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (p,) or (p, p)
        The chosen standard deviation of the kernel, in the data's units, or B for the covariance B B'.
    best_score_ : float
        Minus its cross-validated risk.

    Examples
    --------
    >>> from loocore import laws
    >>> from loocore.sklearn import KernelDensityCV
    >>> X = laws.Normal().sample(500, rng=0)[:, None]
    >>> print(f"{KernelDensityCV().fit(X).bandwidth_:.2f}")
    0.35
    """

    def __init__(
        self,
        bandwidths: ArrayLike | None = None,
        *,
        loss: str = "ise",
        cv: Any = None,
        support: Any = None,
        period: Any = None,
        correlated: bool = False,
    ) -> None:
        self.bandwidths = bandwidths
        self.loss = loss
        self.cv = cv
        self.support = support
        self.period = period
        self.correlated = correlated

    @naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> "KernelDensityCV":
        """Choose the bandwidth by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like of shape (n, p)
            Dense and finite.
        y : array_like, optional
            Only `cv` sees it.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.
        **params : dict
            Under metadata routing, what the splitter asks for.

        Returns
        -------
        KernelDensityCV
            This estimator.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> KernelDensityCV([0.03, 0.3, 3]).fit(X).bandwidth_
        0.3
        """
        data = read_data(self._training_table(X, None, sample_weight), None, sample_weight, min_rows=2)
        model = KernelDensity(support=self.support, period=self.period, correlated=self.correlated)
        self._select_bandwidth(model, data, self._splits(data, X, y, gather(self, params, groups=groups)))
        return self

    @naming_columns
    def score_samples(self, X: ArrayLike) -> Floats:
        """The log density at each row.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> KernelDensityCV().fit(X).score_samples([[0], [2]]).round(1)
        array([-1. , -2.8])
        """
        points = self._points(X)
        return self._fitted.log_density(points)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The total log likelihood of some rows.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The test rows.
        y : None
            Ignored.

        Returns
        -------
        float

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> print(f"{KernelDensityCV().fit(X[:400]).score(X[400:]):.0f}")
        -148
        """
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Independent draws from the density.

        Parameters
        ----------
        n_samples : int, default 1
        random_state : int or numpy.random.RandomState, optional
            By default, NumPy's global generator.

        Returns
        -------
        ndarray of shape (n_samples, p)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> KernelDensityCV().fit(X).sample(3, random_state=0).shape
        (3, 1)
        """
        check_is_fitted(self, self._learned)
        seed = check_random_state(random_state).randint(2**31, size=4)
        return self._fitted.sample(n_samples, seed).reshape(-1, self._fitted.n_columns)


@quiet_methods
class KernelRegressionCV(Regressor, _KernelEstimator):
    """Gaussian kernel regression whose bandwidth is chosen by cross-validation.

    Parameters
    ----------
    bandwidths : array_like of shape (k,) or (k, p), optional
        The values to try. By default `select` searches for a bandwidth for each column.
    stabilizer : float, default 0
        Shrinks predictions to 0 where rows are sparse, as in `KernelRegression`.
    degree : {0, 1}, default 0
        0 fits a kernel-weighted mean. 1 fits a line, and takes no stabilizer.
    loss : str or callable, default "squared"
        Or "absolute", or a function `f(y, prediction)` that returns each row's loss.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds.
    period : float, or one float or None for each column, optional
        The kernel wraps, as for angles or times of day.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (p,)
        The chosen standard deviation of the kernel, in the data's units.
    best_score_ : float
        Minus its cross-validated risk.

    Examples
    --------
    >>> from loocore import laws
    >>> from loocore.sklearn import KernelRegressionCV
    >>> X, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> X = X[:, None]
    >>> print(f"{KernelRegressionCV().fit(X, y).bandwidth_:.2f}")
    0.14
    """

    def __init__(
        self,
        bandwidths: ArrayLike | None = None,
        *,
        stabilizer: float = 0.0,
        degree: int = 0,
        loss: LossLike = "squared",
        cv: Any = None,
        period: Any = None,
    ) -> None:
        self.bandwidths = bandwidths
        self.stabilizer = stabilizer
        self.degree = degree
        self.loss = loss
        self.cv = cv
        self.period = period

    @naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> "KernelRegressionCV":
        """Choose the bandwidth by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like of shape (n, p)
            Dense and finite.
        y : array_like of shape (n,) or (n, m)
            The response, or m responses that share the bandwidth.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.
        **params : dict
            Under metadata routing, what the splitter asks for.

        Returns
        -------
        KernelRegressionCV
            This estimator.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelRegressionCV
        >>> X, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> X = X[:, None]
        >>> KernelRegressionCV([0.01, 0.1, 1]).fit(X, y).bandwidth_
        0.1
        """
        model = KernelRegression(stabilizer=self.stabilizer, degree=self.degree, period=self.period)
        data = read_data(self._training_table(X, y, sample_weight), y, sample_weight, min_rows=2)
        self._select_bandwidth(model, data, self._splits(data, X, y, gather(self, params, groups=groups)))
        return self

    @naming_columns
    def predict(self, X: ArrayLike) -> Floats:
        """The fitted value at each row.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelRegressionCV
        >>> X, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> X = X[:, None]
        >>> KernelRegressionCV().fit(X, y).predict([[-1], [1]]).round(1)
        array([-0.8,  1. ])
        """
        points = self._points(X)
        return self._fitted.predict(points)
