"""Checks on what goes into a user's own model, and on what comes out."""

from typing import Any

import numpy as np

from loocore.core.inputs import as_floats, require_finite
from loocore.core.types import Floats
from loocore.fitted import Fitted, FittedDensity


def read_only(array: Any) -> Any:
    """The arrays may be the caller's, and later refits read them again."""
    if array is None:
        return None
    view = array.view()
    view.flags.writeable = False
    return view


def checked(values: Any, source: str, rows: int, is_log: bool) -> Floats:
    """A float64 copy of what a user's code returned. The log of a density may be minus infinity."""
    name = f"the result of {source}"
    array = np.array(as_floats(values, name))
    if len(array) != rows:
        raise ValueError(f"{name} has {len(array)} rows, for {rows} rows of X")
    require_finite(np.maximum(array, 0) if is_log else array, name)
    return array


class OwnFit(Fitted):
    """Whatever a user's `fit` returned, with its answers checked."""

    _method = "predict"

    def __init__(self, fitted: Any, model: str, n_columns: int) -> None:
        if not hasattr(fitted, self._method):
            raise TypeError(f"{model}.fit must return an object with {self._method}(X), not {fitted!r}")
        self._answer, self._model, self.n_columns = getattr(fitted, self._method), model, n_columns

    def _ask(self, X: Floats, threads: int) -> Floats:
        source = f"{self._model}'s {self._method}"
        return checked(self._answer(read_only(X)), source, len(X), is_log=self._method == "log_density")

    values_at = _ask


class OwnDensity(FittedDensity, OwnFit):
    _method = "log_density"

    def log_values_at(self, X: Floats, threads: int) -> Floats:
        return self._ask(X, threads)
