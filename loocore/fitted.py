"""What a built-in model's `fit` returns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.chunks import Chunk, Chunks
from loocore.core.gathering import NeedsAllRows, gather
from loocore.core.inputs import Data, as_data, as_matrix, collected, column_names, response_names
from loocore.core.threads import thread_count
from loocore.core.types import Floats
from loocore.losses import HeldOut
from loocore.plots.fits import plot_density, plot_regression


class Fitted:
    """A built-in model fitted to data. It keeps no reference to the caller's arrays.

    The fit of your own model needs only `predict`, and no base class.

    Attributes
    ----------
    n_columns : int
        The number of columns of X.
    columns : list or None
        Their names, if it was fitted on a data frame.
    responses : list or None
        The names of the responses, if they came in a data frame or a named series.

    Examples
    --------
    >>> from loocore import OLS
    >>> OLS().fit([0, 1, 2], [1, 3, 5]).n_columns
    1
    """

    n_columns: int
    columns: list[Any] | None = None  # their names, if it was fitted on a data frame
    responses: list[Any] | None = None
    _series: list[Any] | None = None  # the name of a series X. It labels plots, and binds no later input.

    def predict(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The fitted value, or the density, at each row of X.

        Parameters
        ----------
        X : array_like of shape (k, p) or (k,)
            The points, with the columns that the model was fitted on.
        n_threads : int, optional
            By default, the CPUs that the process may use. It never changes the result.

        Returns
        -------
        ndarray of shape (k,) or (k, m)
            A linear fit without factors gives a Dask array for a Dask X.

        Raises
        ------
        ValueError
            If X holds NaN or infinity, or its columns differ in number, names or order from those of the fit.

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().fit([0, 1, 2], [1, 3, 5]).predict([3, 4]).round(2)
        array([7., 9.])
        """
        return self._at(self.values_at, X, n_threads)

    def values_at(self, X: Floats, threads: int) -> Floats:
        """Family hook: `predict` on a float64 matrix. NaN or infinity in it raises FloatingPointError.

        Parameters
        ----------
        X : ndarray of shape (k, p)
        threads : int

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> import numpy as np
        >>> from loocore import OLS
        >>> OLS().fit([0, 1, 2], [1, 3, 5]).values_at(np.array([[3.0]]), 1).round(2)
        array([7.])
        """
        raise NotImplementedError

    def test_on(self, data: Data, threads: int) -> HeldOut:
        """Family hook: the values at some rows that a loss needs to score them.

        Parameters
        ----------
        data : Data
        threads : int

        Returns
        -------
        HeldOut

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().fit([0, 1, 2], [1, 3, 5]).test_on(OLS().read([3, 4], [8, 8], None), 1).residuals.round(2)
        array([ 1., -1.])
        """
        return HeldOut.of(self.values_at(data.X, threads), data)

    def keep_input(self, X: ArrayLike, data: Data, threads: int) -> None:
        """Family hook: keep what only users ask for. `Model.fit` calls it, and the loops that refit do not.

        Parameters
        ----------
        X : array_like
            As it was given.
        data : Data
        threads : int

        Examples
        --------
        >>> from loocore import OLS
        >>> data = OLS().read([0, 1, 2], [1, 3, 5], None)
        >>> fit = OLS().refit(data, 1)
        >>> fit.keep_input(data.X, data, 1)
        >>> fit.data.y
        array([1., 3., 5.])
        """
        if data.columns is not None:
            self.columns = list(data.columns)
        elif type(X) is not np.ndarray:
            self._series = response_names(X)
        if data.responses is not None:
            self.responses = list(data.responses)

    def cycles(self) -> dict[int, tuple[float, float]]:
        """Family hook: the period to draw of each periodic column, by its place.

        Returns
        -------
        dict
            Of (low, high).

        Examples
        --------
        >>> from loocore import KernelDensity
        >>> KernelDensity(1, period=24).fit([3, 30]).cycles()
        {0: (0.0, 24.0)}
        """
        return {}

    def _at(self, evaluate: Callable[[Floats, int], Floats], X: ArrayLike, n_threads: int | None) -> Floats:
        if type(X) is not np.ndarray:
            X = collected(X, "X")
        points = as_matrix(np.atleast_1d(X) if np.isscalar(X) else X, "X")
        columns = column_names(X)
        self._require_columns(points.shape[1], columns)
        try:
            return evaluate(points, thread_count(n_threads))
        except FloatingPointError:
            raise Data(points, columns=columns).diagnosis() from None

    def _predict_lazily(self, X: Any, n_threads: int | None) -> Any:
        """A Dask array, for a fit that is small enough to go to every task."""
        threads = 1 if n_threads is None else thread_count(n_threads)
        try:
            chunks = Chunks(partial(as_data, min_rows=0), X)
        except NeedsAllRows as cause:
            return self.predict(gather(cause, X=X)[0], n_threads=n_threads)
        self._require_columns(chunks.header.X.shape[1], chunks.header.columns)
        return chunks.array(partial(_predict_chunk, self, threads), self.values_at(chunks.header.X, 1))

    def _require_columns(self, count: int, names: Any) -> None:
        if count != self.n_columns:
            raise ValueError(f"X has {count} columns but the model was fitted on {self.n_columns}")
        if names is not None and self.columns not in (None, list(names)):
            raise ValueError(f"X has the columns {list(names)} but the model was fitted on {self.columns}")


def _predict_chunk(fit: Fitted, threads: int, chunk: Chunk) -> Floats:
    return fit.values_at(chunk.data.X, threads)


class FittedRegression(Fitted):
    """A fit that is a weighted sum of the responses, and so has standard errors.

    Attributes
    ----------
    data : Data
        Its own copy of X, y and the weights.

    Examples
    --------
    >>> from loocore import OLS
    >>> OLS().fit([0, 1, 2], [1, 3, 5]).data.y
    array([1., 3., 5.])
    """

    data: Data

    def standard_error(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The standard error of `predict` at each row of X. It ignores bias, and takes rows as independent.

        For a fit sum_j l_j(x) y_j, it is the root of sum_j l_j(x)^2 e_j^2, where e are the leave-one-out
        residuals. The first call computes those.

        Parameters
        ----------
        X : array_like of shape (k, p) or (k,)
            The points, with the columns that the model was fitted on.
        n_threads : int, optional
            By default, the CPUs that the process may use. It never changes the result.

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().fit([0, 1, 2, 3], [1, 3, 4, 8]).standard_error([1.5]).round(2)
        array([0.75])
        """
        return self._at(self.errors_at, X, n_threads)

    def errors_at(self, X: Floats, threads: int) -> Floats:
        """Family hook: `standard_error` on a float64 matrix. It raises as `values_at` does.

        Parameters
        ----------
        X : ndarray of shape (k, p)
        threads : int

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> import numpy as np
        >>> from loocore import OLS
        >>> OLS().fit([0, 1, 2, 3], [1, 3, 4, 8]).errors_at(np.array([[1.5]]), 1).round(2)
        array([0.75])
        """
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Any:
        """Draw the data, the curve and its pointwise 95% band; for two columns, filled contours.

        Each response gets a panel. It needs the `plot` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from loocore import KernelRegression, laws
        >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> figure = KernelRegression(0.2).fit(x, y).plot()
        """
        return plot_regression(self, self.columns or self._series, ax)


class FittedSmoother(FittedRegression):
    """A fitted curve or surface, with `standard_error`, `derivative` and `plot`.

    Attributes
    ----------
    data : Data
        Its own copy of X, y and the weights.

    Examples
    --------
    >>> from loocore import KernelRegression
    >>> KernelRegression(1, degree=1).fit([0, 1, 2], [1, 3, 5]).predict([1.5]).round(2)
    array([4.])
    """

    def derivative(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The local polynomial's slope at each row of X; for degree 0, the gradient of the fitted curve.

        Parameters
        ----------
        X : array_like of shape (k, p) or (k,)
            The points, with the columns that the model was fitted on.
        n_threads : int, optional
            By default, the CPUs that the process may use. It never changes the result.

        Returns
        -------
        ndarray
            Shaped like X. If y is 2-D, it has a last axis for the responses.

        Examples
        --------
        >>> from loocore import KernelRegression
        >>> KernelRegression(1, degree=1).fit([0, 1, 2], [1, 3, 5]).derivative([0.5, 1.5]).round(2)
        array([2., 2.])
        """
        slopes = self._at(self.slopes_at, X, n_threads)
        return slopes if np.ndim(X) == 2 else slopes[:, 0]

    def slopes_at(self, X: Floats, threads: int) -> Floats:
        """Family hook: `derivative` on a float64 matrix. It raises as `values_at` does.

        Parameters
        ----------
        X : ndarray of shape (k, p)
        threads : int

        Returns
        -------
        ndarray of shape (k, p) or (k, p, m)

        Examples
        --------
        >>> import numpy as np
        >>> from loocore import KernelRegression
        >>> KernelRegression(1, degree=1).fit([0, 1, 2], [1, 3, 5]).slopes_at(np.ones((1, 1)), 1).round(2)
        array([[2.]])
        """
        raise NotImplementedError


class FittedDensity(Fitted):
    """A density estimate fitted to data. `predict` gives the density, and `log_density` its logarithm.

    Attributes
    ----------
    n_columns : int
        The number of columns of X.
    columns : list or None
        Their names, if it was fitted on a data frame.

    Examples
    --------
    >>> from loocore import KernelDensity
    >>> KernelDensity(1).fit([0, 1, 2]).predict([1, 3]).round(3)
    array([0.294, 0.1  ])
    """

    def log_density(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The log of `predict`, right even where the density underflows.

        Parameters
        ----------
        X : array_like of shape (k, p) or (k,)
            The points, with the columns that the model was fitted on.
        n_threads : int, optional
            By default, the CPUs that the process may use. It never changes the result.

        Returns
        -------
        ndarray of shape (k,)

        Examples
        --------
        >>> from loocore import KernelDensity
        >>> KernelDensity(1).fit([0, 1, 2]).log_density([1, 50]).round(1).tolist()
        [-1.2, -1154.0]
        """
        return self._at(self.log_values_at, X, n_threads)

    def plot(self, ax: Any = None) -> Any:
        """Draw the density over its histogram; for two columns, contours. It needs the `plot` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from loocore import KernelDensity, laws
        >>> figure = KernelDensity(0.3).fit(laws.Normal().sample(500, rng=0)).plot()
        """
        return plot_density(self, self.columns or self._series, ax)

    def log_values_at(self, X: Floats, threads: int) -> Floats:
        """Family hook: `log_density` on a float64 matrix. NaN or infinity in it raises FloatingPointError.

        Parameters
        ----------
        X : ndarray of shape (k, p)
        threads : int

        Returns
        -------
        ndarray of shape (k,)

        Examples
        --------
        >>> import numpy as np
        >>> from loocore import KernelDensity
        >>> KernelDensity(1).fit([0, 1, 2]).log_values_at(np.array([[1.0]]), 1).round(2)
        array([-1.22])
        """
        raise NotImplementedError

    def squared_integral(self, threads: int) -> float:
        """Family hook: the integral of the squared density, which the "ise" loss adds.

        Parameters
        ----------
        threads : int

        Returns
        -------
        float

        Examples
        --------
        >>> from loocore import KernelDensity
        >>> print(f"{KernelDensity(1).fit([0, 1, 2]).squared_integral(1):.3f}")
        0.215
        """
        raise ValueError('this density does not know the integral of its square; use loss="log"')

    def values_at(self, X: Floats, threads: int) -> Floats:
        values = self.log_values_at(X, threads)
        with np.errstate(all="ignore", over="raise"):
            return np.exp(values, out=values)

    def test_on(self, data: Data, threads: int) -> HeldOut:
        return HeldOut(log_density=self.log_values_at(data.X, threads))


def require_rows_to_hold_out(data: Data) -> None:
    if (len(data.X) if data.weights is None else np.count_nonzero(data.weights)) < 2:
        raise ValueError("a standard error needs at least 2 rows with weight, to leave one out")
