"""A model that chooses its own parameter, so that cross-validating it is nested."""

import inspect
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from loocore.core.inputs import Data
from loocore.losses import Loss
from loocore.models import Fitted, Model, check_model
from loocore.selection import select, select_on

_OPTIONS = list(inspect.signature(select).parameters)[3:]
_FROM_THE_VERB = ("weights", "groups", "n_threads")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Tuned(Model):
    """A model that runs `select` whenever it is fitted, and then fits the choice.

    Cross-validating it repeats the search without each held-out set, so its risk is not optimistic as a
    selection's is. A fit's `model` is the choice.

    Parameters
    ----------
    model : Model
        With its parameter left as None, such as `Ridge()`.
    **options : dict
        Any of `loss`, `grid`, `folds`, `gap`, `rng` and `per_response`, for `select`. `folds` must be a
        count or a splitter. Of the verb's arguments, only `weights` and `groups` reach the search.

    Notes
    -----
    `loo` takes n searches, and `kfold` takes K.

    Examples
    --------
    >>> from loocore import KernelRegression, Tuned, kfold, laws
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> tuned = Tuned(KernelRegression(), grid=[0.03, 0.1, 0.3])
    >>> print(f"{kfold(tuned, x, y, folds=5, rng=0).risk:.3f}")
    0.094
    >>> tuned.fit(x, y).model.bandwidth
    0.1
    """

    model: Model
    options: tuple[tuple[str, Any], ...]

    def __init__(self, model: Model, **options: Any) -> None:
        check_model(model)
        model.free_parameter()
        for name in options:
            if name not in _OPTIONS or name in _FROM_THE_VERB:
                known = ", ".join(option for option in _OPTIONS if option not in _FROM_THE_VERB)
                raise TypeError(f"Tuned takes the options {known}, not {name}")
        if hasattr(options.get("folds"), "__len__"):
            raise TypeError("the folds of Tuned must be a count or a splitter, as each fit has other rows")
        object.__setattr__(self, "model", model)
        object.__setattr__(self, "options", tuple(options.items()))

    @property
    def takes_y(self) -> bool:  # type: ignore[override]
        return self.model.takes_y

    @property
    def losses(self) -> dict[str, Loss]:
        return self.model.losses

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        return self.model.read(X, y, weights, min_rows + 1)  # the search holds out a row of its own

    def fit_data(self, data: Data, threads: int) -> Fitted:
        choice = select_on(self.model, data, threads, **dict(self.options)).model
        fitted: Any = choice.refit(data, threads)
        fitted.model = choice
        return fitted

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options)
        return f"Tuned({self.model!r}{options})"
