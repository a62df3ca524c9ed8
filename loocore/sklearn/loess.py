"""Loess that chooses its span."""

from typing import Any

from numpy.typing import ArrayLike

from loocore.core.quiet import quiet_methods
from loocore.core.types import Floats
from loocore.loess.model import Loess
from loocore.losses import LossLike
from loocore.sklearn.base import Regressor, Selector
from loocore.sklearn.reading import naming_columns, read_data
from loocore.sklearn.routing import gather


@quiet_methods
class LoessCV(Regressor, Selector):
    """`Loess` on one column, whose span is chosen by cross-validation.

    Parameters
    ----------
    spans : array_like of shape (k,), optional
        The values to try. By default `select` searches for one.
    degree : {0, 1, 2}, default 1
        Of the local polynomial.
    loss : str or callable, default "squared"
        Or "absolute", or a function `f(y, prediction)` that returns each row's loss.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds.

    Attributes
    ----------
    span_ : float
        The chosen share of the rows.
    best_score_ : float
        Minus its cross-validated risk.

    Examples
    --------
    >>> from loocore import laws
    >>> from loocore.sklearn import LoessCV
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> LoessCV([0.02, 0.1, 0.8]).fit(x[:, None], y).span_
    0.1
    """

    _learned = "span_"

    def __init__(
        self, spans: ArrayLike | None = None, *, degree: int = 1, loss: LossLike = "squared", cv: Any = None
    ) -> None:
        self.spans = spans
        self.degree = degree
        self.loss = loss
        self.cv = cv

    @naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> "LoessCV":
        """Choose the span by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like of shape (n, 1)
            Dense and finite.
        y : array_like of shape (n,) or (n, m)
            The response, or m responses that share the span.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.
        **params : dict
            Under metadata routing, what the splitter asks for.

        Returns
        -------
        LoessCV
            This estimator.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import LoessCV
        >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> print(f"{LoessCV().fit(x[:, None], y).best_score_:.2f}")
        -0.10
        """
        model = Loess(degree=self.degree)
        data = read_data(self._training_table(X, y, sample_weight), y, sample_weight, min_rows=2)
        splits = self._splits(data, X, y, gather(self, params, groups=groups))
        self.span_ = self._select(model, self.spans, data, splits)
        return self

    @naming_columns
    def predict(self, X: ArrayLike) -> Floats:
        """The fitted value at each row.

        Parameters
        ----------
        X : array_like of shape (k, 1)

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import LoessCV
        >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> LoessCV().fit(x[:, None], y).predict([[-1], [1]]).round()
        array([-1.,  1.])
        """
        points = self._points(X)
        return self._fitted.predict(points)
