"""Read input by the verbs' rules for numbers, and by scikit-learn's for shapes and frames."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from loocore.core.inputs import (
    Data,
    as_data,
    as_numbers,
    column_names,
    common_index,
    require_finite,
    row_index,
)
from loocore.core.types import Floats
from loocore.linear.ridge import Ridge

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _without_categories(values: Any) -> Any:
    """A pandas categorical stands for its values here, not for a factor."""
    if row_index(values) is None:
        return values
    if values.ndim == 1:
        return np.asarray(values) if values.dtype.name == "category" else values
    places = [place for place, dtype in enumerate(values.dtypes) if dtype.name == "category"]
    if places:
        values = values.copy(deep=False)
    for place in places:
        values.isetitem(place, np.asarray(values.iloc[:, place]))
    return values


def _read(values: Any, name: str) -> Floats:
    """Convert as the verbs do: scikit-learn would read dates, text and masked values as numbers.

    The errors add the words that scikit-learn's estimator checks look for.
    """
    try:
        return as_numbers(_without_categories(values), name)
    except TypeError as error:
        raise TypeError(f"{error}. The argument must be dense: no strings or dates, only numbers") from None
    except ValueError as error:
        if isinstance(values, np.ndarray) and values.dtype.kind == "c":
            raise ValueError(f"{error}. Complex data not supported") from None
        raise


def read_table(X: Any, min_rows: int, accept_sparse: bool) -> Any:
    """A float64 array, or sparse rows. NaN and infinity are left to the kernels, which need no extra pass."""
    checks = {"ensure_min_samples": min_rows, "ensure_all_finite": False, "input_name": "X"}
    if accept_sparse and issparse(X):
        return check_array(X, accept_sparse="csr", **checks)
    table = _read(X, "X")
    if table.ndim != 2 or len(table) < min_rows or table.size == 0:
        check_array(table, **checks)  # for its error alone: it costs more than a small fit
    return table


def read_data(table: Any, y: Any, weights: Any, min_rows: int) -> Data:
    """`table` is from `read_table`."""
    response = None if y is None else _read(y, "y")
    if weights is not None:
        weights = np.full(table.shape[0], weights) if np.isscalar(weights) else weights
        weights = _read(weights, "sample_weight")
        if not weights.any():
            raise ValueError("sample_weight is zero in every row")
    read = Ridge().read if issparse(table) else as_data
    return read(table, response, weights, min_rows)


def require_aligned(**inputs: Any) -> None:
    common_index(**{name: row_index(values) for name, values in inputs.items()})


def naming_columns(method: _Method) -> _Method:
    """On failure, name the frame's column at fault, which the converted array cannot."""

    @functools.wraps(method)
    def checked(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        try:
            return method(self, X, *args, **options)
        except ValueError:
            if (columns := column_names(X)) is not None:
                require_finite(_read(X, "X"), "X", columns)
            raise

    return cast(_Method, checked)
